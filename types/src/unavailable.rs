//! What Debezium sends in place of a large value that an update has not changed.

use arrow::array::{ArrayData, ArrayRef};
use memchr::memmem;

use crate::{Type, Value};

const PLACEHOLDER: &[u8] = b"__debezium_unavailable_value";

/// `None` for a type that has none.
pub fn placeholder(kind: &Type) -> Option<Value<'static>> {
    match kind {
        Type::String => str::from_utf8(PLACEHOLDER).ok().map(Value::from),
        Type::Bytes => Some(Value::Bytes(PLACEHOLDER.into())),
        Type::Array(element) if element.element().is_none() => Some(Value::List(vec![placeholder(element)?])),
        _ => None,
    }
}

/// Text or bytes are the placeholder itself. An array or a map has it for its only element.
pub fn is_placeholder(value: &Value) -> bool {
    match value.items() {
        [] => value.bytes() == Some(PLACEHOLDER),
        [only] => only.bytes().or_else(|| only.items().first()?.bytes()) == Some(PLACEHOLDER),
        _ => false,
    }
}

/// False if no value of the column is one, which is quick to tell.
pub fn may_be_in(column: &ArrayRef) -> bool {
    fn search(data: &ArrayData) -> bool {
        data.buffers().get(1).is_some_and(|bytes| may_be_among(bytes)) || data.child_data().iter().any(search)
    }
    search(&column.to_data())
}

/// The same for values in the encoding of keys.
pub fn may_be_among(bytes: &[u8]) -> bool {
    memmem::find(bytes, PLACEHOLDER).is_some()
}

/// Says that no earlier value of the column is known.
pub fn explain(column: &str) -> String {
    format!(
        "the change leaves out the unchanged value of {column}, which the job has not seen; read the table from its \
         snapshot and declare its PRIMARY KEY, or in PostgreSQL set REPLICA IDENTITY FULL"
    )
}
