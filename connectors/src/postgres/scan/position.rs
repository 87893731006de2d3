//! Where a scan is, as it is stored, and the statement that goes on from there.

use isobar_dataflow::{Bookmark, Error, Result};
use postgres::types::Type as SqlType;
use serde::{Deserialize, Serialize};

use super::filters;
use crate::postgres::Parameters;
use crate::postgres::connection::Connection;

/// What has been read, by the values of the last row, so that it stays right when rows come and go.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position {
    /// It stays as it was when the scan began, whatever a changed script declares.
    order: Option<Order>,
    /// What the last row was ordered by, as text, and how many rows have had just that.
    last: Option<Vec<Option<String>>>,
    ties: u64,
    /// Before the first key is known, this alone is the position.
    pub rows: u64,
}

/// What the scan's `ORDER BY` has.
#[derive(Clone, Serialize, Deserialize)]
enum Order {
    /// Each column's quoted name, and its type.
    Key(Vec<(String, String)>),
    /// A table without a key goes by this expression for the text of its declared columns.
    Text(String),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    /// A count of rows, in the order of the key or else of the wanted columns' text.
    Version1(u64),
    Version2(Position),
}

impl Position {
    /// From a bookmark of any version.
    pub fn read(bookmark: &Bookmark) -> Result<Self> {
        Ok(match bookmark.read()? {
            Stored::Version1(rows) => Self { rows, order: Some(Order::Key(Vec::new())), ..Self::default() },
            Stored::Version2(position) => position,
        })
    }

    /// The position after more rows, given what each is ordered by.
    pub fn after(&self, keys: &[Vec<Option<String>>]) -> Self {
        let Some(last) = keys.last() else { return self.clone() };
        let ties = keys.iter().rev().take_while(|key| *key == last).count();
        let earlier_ties = if ties == keys.len() && self.last.as_ref() == Some(last) { self.ties } else { 0 };
        Self {
            order: self.order.clone(),
            last: Some(last.clone()),
            ties: earlier_ties + ties as u64,
            rows: self.rows + keys.len() as u64,
        }
    }

    /// Declares `isobar_scan` for the rest of the table: a row as JSON, and then what it is ordered by.
    pub fn declare_cursor(
        &mut self,
        connection: &mut Connection,
        table: &Parameters,
        range: usize,
        wanted: &[usize],
    ) -> Result<()> {
        let row = connection.as_json(&table.columns, wanted);
        let key = Vec::from_iter(
            table
                .key
                .iter()
                .map(|at| &connection.columns[*at])
                .map(|column| (column.name.clone(), column.kind.clone())),
        );
        let all = connection.as_json(&table.columns, &Vec::from_iter(0..table.columns.len()));
        let order = match self.order.take() {
            Some(Order::Key(columns)) if columns.is_empty() && key.is_empty() => Order::Text(row.clone()),
            None if key.is_empty() => Order::Text(all),
            Some(Order::Key(columns)) if columns.is_empty() => Order::Key(key),
            None => Order::Key(key),
            Some(known) => known,
        };
        let terms = match self.order.insert(order) {
            Order::Text(text) => vec![(text.clone(), "text".to_owned())],
            Order::Key(columns) => {
                if let Some((name, _)) = columns.iter().find(|(name, _)| !connection.names.contains(name)) {
                    return Err(Error::Final(format!(
                        "{} has lost the column {name}, by which the job reads it",
                        table.name()
                    )));
                }
                columns.iter().map(|(name, kind)| (format!("t.{name}"), kind.clone())).collect()
            }
        };
        let last = self.last.as_deref().unwrap_or_default();
        let list =
            |write: fn(&str) -> String| Vec::from_iter(terms.iter().map(|(term, _)| write(term))).join(", ");
        let texts = list(|term| format!("{term}::text AS \"isobar order\""));
        let order = list(str::to_owned);
        let mut within = table.ranges.as_ref().map_or("true".into(), |ranges| {
            ranges.condition(range, &format!("t.{}", connection.columns[ranges.column].name))
        });
        let mut parameters = last.to_vec();
        // A position that is only a count of rows is among all of them.
        for filter in table.filters.iter().filter(|_| self.last.is_some() || self.rows == 0) {
            let Some(at) = table.columns.iter().position(|column| *column == filter.column) else { continue };
            let column = &connection.columns[at];
            let condition =
                filters::condition(filter, &format!("t.{}", column.name), &column.kind, &mut parameters);
            within.extend(condition.map(|condition| format!(" AND {condition}")));
        }
        let table = &connection.table;
        let (ties, later) = conditions(&terms, last.len());
        // Rows that tied may have been deleted since, so no more of them are passed than are still there.
        let passed = match &self.last {
            None => self.rows.to_string(),
            Some(_) => {
                format!("(SELECT least(count(*), {}) FROM {table} t WHERE {within} AND {ties})", self.ties)
            }
        };
        let statement = format!(
            "DECLARE isobar_scan NO SCROLL CURSOR FOR SELECT {row}, {texts} FROM {table} t WHERE {within} AND {later} \
             ORDER BY {order} OFFSET {passed}"
        );
        connection
            .query(&statement, &Vec::from_iter(parameters.iter().map(|value| (value as _, SqlType::TEXT))))
            .map(drop)
    }
}

/// What holds for the rows that tie with the bound values, and what for those and all later ones. NULL comes
/// last.
fn conditions(terms: &[(String, String)], bound: usize) -> (String, String) {
    let mut ties = "true".to_owned();
    let mut later = "true".to_owned();
    for (at, (term, kind)) in terms.iter().enumerate().take(bound).rev() {
        let value = format!("${}::{kind}", at + 1);
        let same = format!("({term} = {value} OR {term} IS NULL AND {value} IS NULL)");
        later = format!("({term} > {value} OR {term} IS NULL AND {value} IS NOT NULL OR {same} AND {later})");
        ties = format!("{same} AND {ties}");
    }
    (ties, later)
}
