//! `JSON_EXISTS`, `JSON_VALUE` and `JSON_QUERY`. The planner adds what they do `ON EMPTY` and `ON ERROR`.

use std::cell::RefCell;

use isobar_types::Type;

use super::ArgumentRow;
use super::json_path::{Miss, Path};
use super::signature::Takes::{self, Text};
use super::signature::{Function, function};
use crate::CallError;

/// Each takes the document, the path, and `VALUE`, `EXISTS` or the wrapper of a query.
pub fn all() -> Vec<Function> {
    const PARAMETERS: &[Takes] = &[Text, Takes::JsonPath, Text];
    vec![
        function("$JSON_READ", PARAMETERS, Type::String, |row| Ok(read(row)?.ok().into())),
        function("$JSON_FAULT", PARAMETERS, Type::String, |row| {
            Ok(read(row)?.err().map(Miss::clause).into())
        }),
    ]
}

/// The outer error is a path that is wrong, which fails the job. The path of the row before is not parsed again.
fn read(row: &ArgumentRow) -> Result<Result<String, Miss>, CallError> {
    thread_local!(static LAST: RefCell<Option<Path>> = const { RefCell::new(None) });
    LAST.with_borrow_mut(|last| {
        let written = row.text(1);
        let path = match last.take() {
            Some(path) if path.written == written => path,
            _ => Path::new(written)?,
        };
        Ok(last.insert(path).read(row.text(0), row.text(2)))
    })
}
