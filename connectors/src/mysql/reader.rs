//! Looks rows up by key, and scans in the order of the primary key.

use std::collections::BTreeMap;
use std::ops::Bound;

use arrow::array::ArrayRef;
use isobar_dataflow::{ColumnFilter, Result, ValueRange};
use isobar_types::{Field, Layout, Type, Value, json};
use mysql::Value as Cell;

use super::column::Column;
use super::connection::Connection;
use super::primary_key::PrimaryKey;
use crate::cdc::row::Unreadable;
use crate::jdbc::Parameters;
use crate::jdbc::database::Reader;
use crate::jdbc::scan::position::{Order, Position};
use crate::jdbc::scan::{PAGE_ROWS, Page};

/// The most keys that one statement asks for.
const STATEMENT_KEYS: usize = 2000;

impl Reader for Connection {
    /// The server finds more than the job's `=` would, such as text in another case. Those are left out here.
    fn look_up(
        &mut self,
        table: &Parameters,
        key: &[usize],
        probes: &[ArrayRef],
        rows: &[usize],
    ) -> Result<Vec<Vec<String>>> {
        self.revive()?;
        let columns = self.columns.clone();
        let all = Vec::from_iter(0..columns.len());
        let values_of = |row: &usize| Vec::from_iter(probes.iter().map(|probe| Value::at(probe, *row)));
        let sought = Vec::from_iter(rows.iter().map(values_of));
        let mut matches = Vec::new();
        for some in sought.chunks(STATEMENT_KEYS) {
            let statement =
                format!("SELECT {} FROM {} WHERE {}", self.names(&all), self.table, self.has_any(key, some));
            let mut found = BTreeMap::<Vec<Value>, Vec<String>>::new();
            self.for_each_row(&statement, |cells| {
                if let Ok(values) = key.iter().map(|at| columns[*at].read(cells[*at].clone())).collect() {
                    found.entry(values).or_default().push(as_json(&table.columns, &columns, &all, cells));
                }
                true
            })?;
            matches.extend(some.iter().map(|values| found.remove(values).unwrap_or_default()));
        }
        Ok(matches)
    }

    fn scan(
        &mut self,
        table: &Parameters,
        range: usize,
        wanted: &[usize],
        position: &mut Position,
        deliver: &mut dyn FnMut(&mut Position, Page) -> bool,
    ) -> Result<()> {
        let order = position.order.take().map_or_else(|| self.scan_order(), Ok)?;
        let last = Vec::from_iter(position.last.iter().flatten().flatten().cloned());
        let (key, later, mut ties) = match position.order.insert(order) {
            Order::Key(columns) => {
                let key = PrimaryKey(columns.clone());
                let later = key.after(&last);
                (key, later, 0)
            }
            Order::Text(digest) => {
                let later = last.first().map_or("true".into(), |last| format!("{digest} >= {last}"));
                (PrimaryKey(vec![(digest.clone(), "char".into())]), later, position.ties)
            }
        };
        let columns = self.columns.clone();
        let within = table.ranges.iter().map(|ranges| ranges.condition(range, &columns[ranges.column].name));
        let filters = table.filters.iter().filter_map(|filter| condition(filter, &table.columns, &columns));
        let conditions = Vec::from_iter(within.chain(filters).chain([later])).join(" AND ");
        let selected =
            Vec::from_iter(wanted.iter().map(|at| columns[*at].name.clone()).chain([key.terms()])).join(", ");
        let statement =
            format!("SELECT {selected} FROM {} WHERE {conditions} ORDER BY {}", self.table, key.order());
        let mut page = Page::default();
        self.for_each_row(&statement, |cells| {
            let place = key.literals(&cells[wanted.len()..]);
            if ties > 0 && place == last {
                ties -= 1;
                return true;
            }
            page.payloads.push(Some(as_json(&table.columns, &columns, wanted, cells).as_bytes()));
            page.keys.push(place.into_iter().map(Some).collect());
            page.keys.len() < PAGE_ROWS || deliver(position, std::mem::take(&mut page))
        })?;
        if !page.keys.is_empty() {
            deliver(position, page);
        }
        Ok(())
    }
}

impl Connection {
    /// A table without a primary key goes by a digest of its declared columns.
    fn scan_order(&mut self) -> Result<Order> {
        if let Some(PrimaryKey(columns)) = PrimaryKey::of(self)? {
            return Ok(Order::Key(columns));
        }
        let all = Vec::from_iter(0..self.columns.len());
        Ok(Order::Text(format!("SHA2(JSON_ARRAY({}), 256)", self.names(&all))))
    }

    /// These of the job's columns, as a statement lists them.
    pub fn names(&self, columns: &[usize]) -> String {
        Vec::from_iter(columns.iter().map(|at| self.columns[*at].name.as_str())).join(", ")
    }

    /// Holds where the `key` has any of these values, by the server's idea of equality.
    pub fn has_any(&self, key: &[usize], sought: &[Vec<Value>]) -> String {
        let row = |values: &Vec<Value>| format!("({})", self.sought(key, values).join(", "));
        format!("({}) IN ({})", self.names(key), Vec::from_iter(sought.iter().map(row)).join(", "))
    }

    /// What each column of the `key` is compared with.
    pub fn sought(&self, key: &[usize], values: &[Value]) -> Vec<String> {
        let literal = |(at, value): (&usize, &Value)| {
            let mut literal = String::new();
            self.columns[*at].write_sought(value, &mut literal);
            literal
        };
        key.iter().zip(values).map(literal).collect()
    }
}

/// A value that does not fit its column stays text, for the decoder to refuse. A nested one is JSON already.
fn as_json(fields: &[Field], columns: &[Column], wanted: &[usize], cells: Vec<Cell>) -> String {
    let mut object = String::from("{");
    for (at, cell) in wanted.iter().zip(cells) {
        let Field { name, kind } = &fields[*at];
        object += if object.len() > 1 { "," } else { "" };
        json::write(&Type::String, &name.as_str().into(), &mut object);
        object.push(':');
        match columns[*at].read(cell) {
            Ok(value) => json::write(kind, &value, &mut object),
            Err(Unreadable(text))
                if kind.layout() == Layout::Nested && columns[*at].definition.kind == "json" =>
            {
                object += &text
            }
            Err(Unreadable(text)) => json::write(&Type::String, &text.into(), &mut object),
        }
    }
    object + "}"
}

/// It may let through more than the filter does, and never less.
fn condition(filter: &ColumnFilter, fields: &[Field], columns: &[Column]) -> Option<String> {
    let column = &columns[fields.iter().position(|field| *field == filter.column)?];
    let number = |bound: &Bound<Value>, otherwise| match bound {
        Bound::Included(value) | Bound::Excluded(value) => value.integer().map_or(otherwise, i128::from),
        Bound::Unbounded => otherwise,
    };
    let within = |(start, end): &ValueRange| {
        format!(
            "{} BETWEEN {} AND {}",
            column.name,
            number(start, i64::MIN.into()),
            number(end, u64::MAX.into())
        )
    };
    let ranges = Vec::from_iter(filter.ranges.iter().map(within).chain(["false".into()]));
    column.definition.is_integer().then(|| format!("({})", ranges.join(" OR ")))
}
