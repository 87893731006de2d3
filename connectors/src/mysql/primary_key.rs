//! The order of a table's primary key, and a row's place in it. Only the server compares keys, by their collations.

use isobar_dataflow::Result;
use mysql::Value as Cell;

use super::column::{big_endian, write_bytes, write_string};
use super::connection::{Connection, Index};
use super::tokens::quote;

/// Each column's quoted name, and its type.
#[derive(Clone)]
pub struct PrimaryKey(pub Vec<(String, String)>);

impl PrimaryKey {
    /// `None` if the table has none of whole columns.
    pub fn of(connection: &mut Connection) -> Result<Option<Self>> {
        let indexes = connection.unique_indexes()?;
        Ok(indexes.iter().find(|index| index.is_primary).and_then(|index| Self::on(index, connection)))
    }

    pub fn on(index: &Index, connection: &Connection) -> Option<Self> {
        let column = |name: &Option<String>| {
            let found = connection.definitions.iter().find(|column| Some(&column.name) == name.as_ref())?;
            Some((quote(&found.name), found.kind.clone()))
        };
        index.columns.iter().map(column).collect::<Option<_>>().map(Self)
    }

    /// For `ORDER BY`.
    pub fn order(&self) -> String {
        Vec::from_iter(self.0.iter().map(|(name, _)| name.as_str())).join(", ")
    }

    /// What to select for [`PrimaryKey::literals`]. An `ENUM` is in the order of its numbers.
    pub fn terms(&self) -> String {
        let term = |(name, kind): &(String, String)| match kind.as_str() {
            "enum" | "set" => format!("CAST({name} + 0 AS UNSIGNED)"),
            _ => name.clone(),
        };
        Vec::from_iter(self.0.iter().map(term)).join(", ")
    }

    /// A row's place, from the values of the terms.
    pub fn literals(&self, cells: &[Cell]) -> Vec<String> {
        let literal = |((_, kind), cell): (&(String, String), &Cell)| {
            let mut literal = String::new();
            match (cell, kind.as_str()) {
                (Cell::Bytes(digits), "decimal") => literal += &String::from_utf8_lossy(digits),
                (Cell::Bytes(bits), "bit") => literal = big_endian(bits).to_string(),
                (Cell::Bytes(bytes), "binary" | "varbinary") => write_bytes(bytes, &mut literal),
                (Cell::Bytes(text), _) => write_string(&String::from_utf8_lossy(text), &mut literal),
                (Cell::Float(number), _) => literal = format!("{:e}", f64::from(*number)),
                (Cell::Double(number), _) => literal = format!("{number:e}"),
                _ => literal = cell.as_sql(true),
            }
            literal
        };
        self.0.iter().zip(cells).map(literal).collect()
    }

    /// Holds for the rows after this place, or for all if it is empty.
    pub fn after(&self, place: &[String]) -> String {
        self.compare(place, ">", ">")
    }

    /// Holds for the rows up to this place and at it, or for all if it is empty.
    pub fn up_to(&self, place: &[String]) -> String {
        self.compare(place, "<", "<=")
    }

    /// The server would not use an index to compare whole rows.
    fn compare(&self, place: &[String], operator: &str, last_operator: &str) -> String {
        let mut parts = self.0.iter().map(|(name, _)| name).zip(place).rev();
        let Some((name, value)) = parts.next() else { return "true".into() };
        parts.fold(format!("{name} {last_operator} {value}"), |later, (name, value)| {
            format!("({name} {operator} {value} OR {name} = {value} AND {later})")
        })
    }
}
