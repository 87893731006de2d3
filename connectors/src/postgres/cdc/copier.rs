//! Reads ranges of a table's key, and single rows by it.

use isobar_dataflow::Result;
use isobar_types::{Field, Value};
use postgres::SimpleQueryRow;

use super::catalog::{self, Ordering};
use super::{PostgresCapture, values};
use crate::cdc::row::Row;
use crate::cdc::{Capture, Copier, Cursor};
use crate::postgres::Connection;

pub struct PostgresCopier {
    pub connection: Connection,
    columns: Vec<Field>,
    ordering: Ordering,
    /// The position of each column of the index among those that are read.
    key: Vec<usize>,
}

impl PostgresCopier {
    pub fn open(capture: &PostgresCapture) -> Result<Self> {
        let mut connection = capture.connect()?;
        let ordering = catalog::ordering(&mut connection, capture.table())?;
        let position = |name: &String| connection.columns.iter().position(|column| column.name == *name);
        let key = ordering.key.iter().filter_map(position).collect();
        Ok(Self { connection, columns: capture.table().columns.clone(), ordering, key })
    }

    /// The row as it is now. `text_of` gives the text of each column of its key, by position.
    pub fn find(&mut self, text_of: impl Fn(usize) -> String) -> Result<Option<Row>> {
        let condition = self.compare("=", &self.key.iter().copied().map(text_of).collect());
        Ok(self.select(&condition, "")?.first().map(|found| self.row(found)))
    }

    /// Holds for every row if the place is empty.
    fn compare(&self, operator: &str, place: &Cursor) -> String {
        if place.is_empty() {
            return "true".into();
        }
        let literals = Vec::from_iter(place.iter().map(|text| format!("'{}'", text.replace('\'', "''"))));
        format!("({}) {operator} ({})", self.ordering.key.join(", "), literals.join(", "))
    }

    fn select(&mut self, condition: &str, limit: &str) -> Result<Vec<SimpleQueryRow>> {
        let names =
            Vec::from_iter(self.connection.columns.iter().map(|column| column.name.as_str())).join(", ");
        let Ordering { source, key } = &self.ordering;
        self.connection.query_text(&format!(
            "SELECT {names} FROM {source} WHERE {condition} ORDER BY {} {limit}",
            key.join(", ")
        ))
    }

    fn row(&self, found: &SimpleQueryRow) -> Row {
        let value = |(at, field): (usize, &Field)| {
            found.get(at).map_or(Ok(Value::Null), |text| values::read(&field.kind, text))
        };
        Row::new(&self.columns, self.columns.iter().enumerate().map(value))
    }

    fn cursor(&self, found: &SimpleQueryRow) -> Cursor {
        self.key.iter().map(|at| found.get(*at).unwrap_or_default().to_owned()).collect()
    }
}

impl Copier for PostgresCopier {
    fn skip(&mut self, start: &Cursor, rows: usize) -> Result<Cursor> {
        let found = self.select(&self.compare(">", start), &format!("OFFSET {} LIMIT 1", rows - 1))?;
        Ok(found.first().map(|found| self.cursor(found)).unwrap_or_default())
    }

    fn copy(&mut self, start: &Cursor, end: &Cursor) -> Result<Vec<(Cursor, Row)>> {
        let found =
            self.select(&format!("{} AND {}", self.compare(">", start), self.compare("<=", end)), "")?;
        Ok(found.into_iter().map(|found| (self.cursor(&found), self.row(&found))).collect())
    }
}
