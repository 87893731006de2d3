//! A row of a captured table, and a change to one.

use isobar_dataflow::encode_key;
use isobar_types::{Field, Type, Value, text};

use super::Captured;

/// The text of a value that does not fit its column's type.
pub struct Unreadable(pub String);

/// A value for each column that is read.
#[derive(Clone, Default)]
pub struct Row {
    /// NULL stands for one that could not be read.
    pub values: Vec<Value<'static>>,
    /// What is wrong with the first such, as it follows the row's position in a message.
    pub problem: Option<String>,
}

/// What one entry of the log, or one row of the snapshot, does to the table.
#[derive(Default)]
pub struct Change {
    /// The row that goes, if no other takes over its key. Only that key need be there.
    pub removed: Option<Row>,
    pub added: Option<Row>,
    /// When it was made, in microseconds since 1970. It is 0 in the snapshot.
    pub time: i64,
}

impl Row {
    pub fn new(columns: &[Field], read: impl Iterator<Item = Result<Value<'static>, Unreadable>>) -> Self {
        let mut problem = None;
        let value = |(Field { name, kind }, value): (&Field, Result<_, _>)| {
            value.unwrap_or_else(|Unreadable(text)| {
                let text = text.escape_debug().to_string();
                problem.get_or_insert(format!(
                    ", column `{name}`: '{text:.80}' is not a valid {kind}; declare a type that can hold it"
                ));
                Value::Null
            })
        };
        Self { values: columns.iter().zip(read).map(value).collect(), problem }
    }

    /// In the encoding of keys.
    pub fn key(&self, table: &Captured) -> Vec<u8> {
        let mut bytes = Vec::new();
        table.key.iter().for_each(|at| encode_key(&self.values[*at], &mut bytes));
        bytes
    }

    pub fn has_key_of(&self, other: &Self, table: &Captured) -> bool {
        table.key.iter().all(|at| self.values[*at] == other.values[*at])
    }
}

impl Change {
    /// From a row before and after it, where there is one.
    pub fn new(table: &Captured, before: Option<Row>, after: Option<Row>, time: i64) -> Self {
        let removed =
            before.filter(|before| after.as_ref().is_none_or(|after| !after.has_key_of(before, table)));
        Self { removed, added: after, time }
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.removed.iter().chain(&self.added)
    }

    /// About the memory that it holds.
    pub fn bytes(&self) -> usize {
        self.rows().flat_map(|row| &row.values).map(|value| size_of::<Value>() + value.heap_bytes()).sum()
    }
}

/// Reads a database's text of a value that is not nested.
pub fn parse(kind: &Type, text: &str) -> Result<Value<'static>, Unreadable> {
    match (kind, text) {
        (Type::Boolean, "t" | "1") => Ok(true.into()),
        (Type::Boolean, "f" | "0") => Ok(false.into()),
        (Type::Bytes, _) => Ok(Value::Bytes(text.as_bytes().to_vec().into())),
        _ => text::parse(kind, text).map(Value::into_owned).ok_or_else(|| Unreadable(text.to_owned())),
    }
}
