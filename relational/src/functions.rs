//! The scalar functions, each a signature and a body that works on one row or on whole columns.
//!
//! To add one, add an entry to the list in the file for its subject. A name that starts with `$`
//! stands for syntax, such as `LIKE`, and cannot be called by name.
//!
//! `signature` checks a call, `argument_row` is what a body reads, and `user` holds a program's own functions. The subjects:
//!
//! - numbers and times: `math`, `temporal`, `time_fields`;
//! - text: `strings`, `printf`, `encodings`, and `patterns`, which rests on `regex_cache` and `java_regex`;
//! - arrays and maps: `collections`, `arrays`;
//! - JSON: `json`, and `json_query`, which rests on `json_path` and `json_steps`;
//! - what only the planner calls: `fitting`, `summaries`.

mod argument_row;
mod arrays;
mod collections;
mod encodings;
mod fitting;
mod java_regex;
mod json;
mod json_path;
mod json_query;
mod json_steps;
mod math;
mod patterns;
mod printf;
mod regex_cache;
mod signature;
mod strings;
mod summaries;
mod temporal;
mod time_fields;
mod user;

use std::collections::HashMap;
use std::sync::LazyLock;

use arrow::array::ArrayRef;
use isobar_dataflow::{Batch, Error, Result};
use isobar_types::column::ColumnReader;
use isobar_types::{Value, column};

use crate::expression::{Checked, Expr, Node};
use crate::{CallError, ExprError};
use argument_row::ArgumentRow;
use signature::{Body, Function, RowBody};
pub use user::UserFunction;

/// The longest text that a function may build by replacing or joining, and the most that it may build for a batch.
const MAX_VALUE_BYTES: usize = 16 << 20;
const MAX_BATCH_BYTES: usize = 1 << 30;

static FUNCTIONS: LazyLock<HashMap<&str, Function>> = LazyLock::new(|| {
    let all = [
        arrays::all(),
        collections::all(),
        fitting::all(),
        json::all(),
        json_query::all(),
        summaries::all(),
        encodings::all(),
        math::all(),
        patterns::all(),
        printf::all(),
        strings::all(),
        temporal::all(),
        time_fields::all(),
    ];
    let named = |function: Function| function.names.split(' ').map(move |name| (name, function.clone()));
    all.into_iter().flatten().flat_map(named).collect()
});

/// The built-in functions that a script may call by name, in no order.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.keys().copied().filter(|name| !name.contains(['$', '.']))
}

/// Whether a name in capitals is that of a built-in function or a user's.
pub fn is_function(name: &str) -> bool {
    FUNCTIONS.contains_key(name) || user::find(name).is_some()
}

/// `UNIX_TIMESTAMP` reads the clock only when it has no text to read.
pub(crate) fn is_volatile(name: &str, arguments: usize) -> bool {
    FUNCTIONS.get(name).is_some_and(|function| function.volatile)
        || (name, arguments) == ("UNIX_TIMESTAMP", 0)
}

fn find(name: &str) -> std::result::Result<&'static Function, ExprError> {
    FUNCTIONS.get(name).ok_or_else(|| ExprError::UnknownFunction(name.to_owned()))
}

impl Expr {
    /// A call of the function with this name in capitals, with the casts that its arguments need.
    pub fn call(name: &str, arguments: Vec<Self>) -> Checked {
        let (kind, arguments) = match user::find(name) {
            Some(function) => function.check(arguments)?,
            None => find(name)?.check(name.trim_start_matches('$'), arguments)?,
        };
        Ok(Self::new(kind, Node::Call(name.to_owned()), arguments))
    }
}

/// Runs a function's body. The first row that it refuses fails the batch.
pub(crate) fn evaluate(name: &str, call: &Expr, batch: &Batch) -> Result<ArrayRef> {
    if let Some(function) = user::find(name) {
        return function.evaluate(call, batch);
    }
    let function = find(name).map_err(|unknown| Error::Failed(unknown.to_string()))?;
    let arguments = call.arguments.iter();
    let values = match function.body {
        Body::ByColumn(body) => {
            body(call, &arguments.map(|argument| argument.evaluate_coded(batch)).collect::<Result<Vec<_>>>()?)
        }
        Body::ByRow(body) => {
            let varying = arguments.enumerate().filter(|(_, argument)| argument.as_literal().is_none());
            let columns = varying.map(|(at, argument)| Ok((at, argument.evaluate_coded(batch)?)));
            by_row(body, function.takes_nulls, call, &columns.collect::<Result<Vec<_>>>()?, batch.rows)
        }
    };
    values.map_err(|error| Error::Failed(format!("{}: {error}", name.trim_start_matches('$'))))
}

/// `columns` are the arguments that are no literals, with their positions.
fn by_row(
    body: RowBody,
    takes_nulls: bool,
    call: &Expr,
    columns: &[(usize, ArrayRef)],
    rows: usize,
) -> std::result::Result<ArrayRef, CallError> {
    let columns = Vec::from_iter(columns.iter().map(|(at, column)| (*at, ColumnReader::new(column))));
    let mut row = ArgumentRow::of_literals(call);

    let has_null_literal = call.arguments.iter().any(|argument| argument.as_literal() == Some(&Value::Null));

    let mut failure = None;
    let mut built_bytes = 0;
    let results = (0..rows).map(|number| {
        let mut has_null = has_null_literal;
        for (at, column) in &columns {
            has_null |= column.is_null(number);
            row.values[*at] = column.get(number);
        }
        if failure.is_some() || (has_null && !takes_nulls) {
            return Value::Null;
        }
        let value = body(&row).unwrap_or_else(|error| {
            failure = Some(error);
            Value::Null
        });
        built_bytes += value.bytes().map_or(0, <[u8]>::len);
        if let Err(error) = check_batch_size(built_bytes) {
            failure = Some(error);
        }
        value
    });
    let column = column::build(&call.kind, results);
    failure.map_or(Ok(column), Err)
}

/// Refuses to build this much text for one batch.
#[inline]
fn check_batch_size(bytes: usize) -> std::result::Result<(), CallError> {
    if bytes > MAX_BATCH_BYTES {
        Err(CallError::new("its results for one batch take over 1 GiB; set a lower 'batch.rows'"))
    } else {
        Ok(())
    }
}

/// Refuses to build a value of this size.
fn check_value_size(bytes: usize) -> std::result::Result<(), CallError> {
    if bytes > MAX_VALUE_BYTES {
        Err(CallError::new("the result would be longer than the limit of 16 MiB"))
    } else {
        Ok(())
    }
}

/// A function's value for one row, or why the job must fail.
type Outcome<'a> = std::result::Result<Value<'a>, CallError>;

#[cfg(test)]
mod tests;
