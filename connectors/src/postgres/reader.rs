//! Looks rows up by key, and scans through a cursor.

use arrow::array::ArrayRef;
use isobar_dataflow::{Error, Result};
use isobar_types::Value;
use postgres::types::Type as SqlType;

use super::connection::Connection;
use super::filters;
use super::literal::{bound, to_array};
use crate::jdbc::Parameters;
use crate::jdbc::database::Reader;
use crate::jdbc::scan::position::{Order, Position};
use crate::jdbc::scan::{PAGE_ROWS, Page};

impl Reader for Connection {
    /// A key that its column's type cannot hold, such as text that is no UUID, matches nothing.
    fn look_up(
        &mut self,
        table: &Parameters,
        key: &[usize],
        probes: &[ArrayRef],
        rows: &[usize],
    ) -> Result<Vec<Vec<String>>> {
        let array = |(probe, at): (&ArrayRef, &usize)| {
            to_array(&table.columns[*at].kind, rows.iter().map(|row| Value::at(probe, *row)))
        };
        let arrays = Vec::from_iter(probes.iter().zip(key).map(array));
        let (from, values) = self.unnest(key, |column| &column.kind);
        let row = self.as_json(&table.columns, &Vec::from_iter(0..table.columns.len()));
        let join =
            format!("SELECT u.n, {row} FROM {from} JOIN {} t ON {}", self.table, self.matching(key, &values));
        let mut ask = |statement: &str| {
            self.begin()?;
            let answer = self.query(statement, &bound(&arrays));
            self.run("ROLLBACK").and(answer)
        };
        let mut found = vec![Vec::new(); rows.len()];
        let failure = match ask(&join) {
            Ok(matches) => {
                for row in matches {
                    found[row.get::<_, i64>(0) as usize - 1].push(row.get(1));
                }
                return Ok(found);
            }
            Err(Error::Failed(why)) => why,
            Err(other) => return Err(other),
        };
        let casts = Vec::from_iter(values.iter().map(|value| format!("count({value})"))).join(", ");
        match ask(&format!("SELECT {casts} FROM {from}")) {
            Ok(_) => Err(format!("cannot look up {}: {failure}", table.name()).into()),
            Err(Error::Failed(_)) if rows.len() == 1 => Ok(found),
            Err(Error::Failed(_)) => {
                let (first, second) = rows.split_at(rows.len() / 2);
                Ok([self.look_up(table, key, probes, first)?, self.look_up(table, key, probes, second)?]
                    .concat())
            }
            Err(other) => Err(other),
        }
    }

    fn scan(
        &mut self,
        table: &Parameters,
        range: usize,
        wanted: &[usize],
        position: &mut Position,
        deliver: &mut dyn FnMut(&mut Position, Page) -> bool,
    ) -> Result<()> {
        self.begin()?;
        declare_cursor(self, position, table, range, wanted)?;
        loop {
            let mut page = Page::default();
            for row in self.query(&format!("FETCH {PAGE_ROWS} FROM isobar_scan"), &[])? {
                page.payloads.push(Some(row.get::<_, &str>(0).as_bytes()));
                page.keys.push((1..row.len()).map(|at| row.get(at)).collect());
            }
            if page.keys.is_empty() || !deliver(position, page) {
                return Ok(());
            }
        }
    }
}

/// Declares `isobar_scan` for the rest of the table: a row as JSON, and then what it is ordered by.
fn declare_cursor(
    connection: &mut Connection,
    position: &mut Position,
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
    let order = match position.order.take() {
        Some(Order::Key(columns)) if columns.is_empty() && key.is_empty() => Order::Text(row.clone()),
        None if key.is_empty() => Order::Text(all),
        Some(Order::Key(columns)) if columns.is_empty() => Order::Key(key),
        None => Order::Key(key),
        Some(known) => known,
    };
    let terms = match position.order.insert(order) {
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
    let last = position.last.as_deref().unwrap_or_default();
    let list =
        |write: fn(&str) -> String| Vec::from_iter(terms.iter().map(|(term, _)| write(term))).join(", ");
    let texts = list(|term| format!("{term}::text AS \"isobar order\""));
    let order = list(str::to_owned);
    let mut within = table.ranges.as_ref().map_or("true".into(), |ranges| {
        ranges.condition(range, &format!("t.{}", connection.columns[ranges.column].name))
    });
    let mut parameters = last.to_vec();
    // A position that is only a count of rows is among all of them.
    for filter in table.filters.iter().filter(|_| position.last.is_some() || position.rows == 0) {
        let Some(at) = table.columns.iter().position(|column| *column == filter.column) else { continue };
        let column = &connection.columns[at];
        let condition =
            filters::condition(filter, &format!("t.{}", column.name), &column.kind, &mut parameters);
        within.extend(condition.map(|condition| format!(" AND {condition}")));
    }
    let table = &connection.table;
    let (ties, later) = conditions(&terms, last.len());
    // Rows that tied may have been deleted since, so no more of them are passed than are still there.
    let passed = match &position.last {
        None => position.rows.to_string(),
        Some(_) => {
            format!("(SELECT least(count(*), {}) FROM {table} t WHERE {within} AND {ties})", position.ties)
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
