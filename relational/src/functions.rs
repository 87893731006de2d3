//! The scalar functions, each a signature and a body that works on one row.
//!
//! To add one, add an entry to the list in the file for its subject. A name that starts with `$`
//! stands for syntax, such as `LIKE`, and cannot be called by name.

mod arrays;
mod collections;
mod encodings;
mod fitting;
mod java_regex;
mod json;
mod json_path;
mod math;
mod patterns;
mod printf;
mod signature;
mod strings;
mod summaries;
mod temporal;
mod user;

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::LazyLock;

use arrow::array::ArrayRef;
use isobar_dataflow::{Batch, Result};
use isobar_types::date_pattern::Pattern;
use isobar_types::{Type, Value, column};

use crate::expression::{Checked, Expr, Node};
use signature::Function;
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
        json_path::all(),
        summaries::all(),
        encodings::all(),
        math::all(),
        patterns::all(),
        printf::all(),
        strings::all(),
        temporal::all(),
    ];
    let named = |function: Function| function.names.split(' ').map(move |name| (name, function.clone()));
    all.into_iter().flatten().flat_map(named).collect()
});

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

fn find(name: &str) -> std::result::Result<&'static Function, String> {
    FUNCTIONS.get(name).ok_or_else(|| format!("this build of isobar has no function {name}"))
}

impl Expr {
    pub fn call(name: &str, arguments: Vec<Self>) -> Checked {
        let (kind, arguments) = match user::find(name) {
            Some(function) => function.check(arguments)?,
            None => find(name)?.check(name.trim_start_matches('$'), arguments)?,
        };
        Ok(Self::new(kind, Node::Call(name.to_owned()), arguments))
    }
}

pub(crate) fn evaluate(name: &str, call: &Expr, batch: &Batch) -> Result<ArrayRef> {
    if let Some(function) = user::find(name) {
        return function.evaluate(call, batch);
    }
    let function = find(name)?;
    let varying = call.arguments.iter().enumerate().filter(|(_, argument)| argument.as_literal().is_none());
    let columns: Vec<_> =
        varying.map(|(at, argument)| Ok((at, argument.evaluate(batch)?))).collect::<Result<_>>()?;
    let values =
        call.arguments.iter().map(|argument| argument.as_literal().map_or(Value::Null, Value::borrowed));
    let mut row = Row { values: values.collect(), call, pattern: Cell::new(None) };

    let mut problem = None;
    let mut built_bytes = 0;
    let results = (0..batch.rows).map(|number| {
        columns.iter().for_each(|(at, column)| row.values[*at] = Value::at(column, number));
        match problem.is_none() && (function.takes_nulls || !row.values.iter().any(Value::is_null)) {
            true => {
                let value = (function.body)(&row).map_err(|it| problem = Some(it)).unwrap_or_default();
                built_bytes += value.bytes().map_or(0, <[u8]>::len);
                if built_bytes > MAX_BATCH_BYTES {
                    problem =
                        Some("its results for one batch take over 1 GiB; set a lower 'batch.rows'".into());
                }
                value
            }
            false => Value::Null,
        }
    });
    let column = column::build(&call.kind, results);
    problem.map_or(Ok(column), |problem| Err(format!("{}: {problem}", name.trim_start_matches('$')).into()))
}

/// Refuses to build a value of this size.
fn check_value_size(bytes: usize) -> std::result::Result<(), String> {
    if bytes > MAX_VALUE_BYTES {
        Err("the result would be longer than the limit of 16 MiB".into())
    } else {
        Ok(())
    }
}

/// One row's arguments to a function. The signature has already given each its type.
pub(crate) struct Row<'a> {
    values: Vec<Value<'a>>,
    call: &'a Expr,
    /// The date pattern of the row before, which is nearly always this one's too.
    pattern: Cell<Option<(&'a str, Pattern)>>,
}

/// A function's value for one row, or why the job must fail.
type Outcome<'a> = std::result::Result<Value<'a>, String>;

impl<'a> Row<'a> {
    fn text(&self, at: usize) -> &'a str {
        self.text_or(at, "")
    }

    fn text_or(&self, at: usize, default: &'a str) -> &'a str {
        if let Some(Value::Text(std::borrow::Cow::Borrowed(text))) = self.values.get(at) {
            text
        } else {
            default
        }
    }

    fn integer(&self, at: usize) -> i64 {
        self.integer_or(at, 0)
    }

    fn integer_or(&self, at: usize, default: i64) -> i64 {
        self.values.get(at).and_then(Value::integer).unwrap_or(default)
    }

    /// A date, a time or a timestamp.
    fn nanos(&self, at: usize) -> i128 {
        self.values[at].nanos().unwrap_or_default()
    }

    fn micros(&self, at: usize) -> i64 {
        self.values[at].integer().unwrap_or_else(|| self.nanos(at).div_euclid(1000) as i64)
    }

    fn float(&self, at: usize) -> f64 {
        self.values[at].float().unwrap_or_default()
    }

    fn items(&self, at: usize) -> &[Value<'a>] {
        self.values[at].items()
    }

    fn with_pattern<T>(
        &self,
        text: &'a str,
        work: impl FnOnce(&Pattern) -> T,
    ) -> std::result::Result<T, String> {
        let known = self.pattern.take().filter(|(known, _)| *known == text);
        let pattern = known.map_or_else(|| Pattern::new(text), |(_, pattern)| Ok(pattern))?;
        let result = work(&pattern);
        self.pattern.set(Some((text, pattern)));
        Ok(result)
    }

    fn kind(&self, at: usize) -> &'a Type {
        &self.call.arguments[at].kind
    }
}

#[cfg(test)]
mod tests;
