//! What the body of a function reads: one row's arguments, by their positions.
//!
//! The signature has given each argument its type, so a reader gives a default only for a NULL or an argument that is
//! left out.

use std::borrow::Cow;
use std::cell::Cell;

use isobar_types::date_pattern::Pattern;
use isobar_types::{Type, Value};

use crate::expression::NANOS_PER_MICRO;
use crate::{CallError, Expr};

/// One row's arguments to a function.
pub struct ArgumentRow<'a> {
    pub values: Vec<Value<'a>>,
    pub call: &'a Expr,
    /// The date pattern of the row before, which is nearly always this one's too.
    pattern: Cell<Option<(&'a str, Pattern)>>,
}

impl<'a> ArgumentRow<'a> {
    /// With the call's literals in their places, and NULL for the arguments that vary.
    pub fn of_literals(call: &'a Expr) -> Self {
        let values =
            call.arguments.iter().map(|argument| argument.as_literal().map_or(Value::Null, Value::borrowed));
        Self { values: values.collect(), call, pattern: Cell::new(None) }
    }

    pub fn text(&self, at: usize) -> &'a str {
        self.text_or(at, "")
    }

    pub fn text_or(&self, at: usize, default: &'a str) -> &'a str {
        match self.values.get(at) {
            Some(Value::Text(Cow::Borrowed(text))) => text,
            _ => default,
        }
    }

    pub fn integer(&self, at: usize) -> i64 {
        self.integer_or(at, 0)
    }

    pub fn integer_or(&self, at: usize, default: i64) -> i64 {
        self.values.get(at).and_then(Value::integer).unwrap_or(default)
    }

    /// A date, a time or a timestamp.
    pub fn nanos(&self, at: usize) -> i128 {
        self.values[at].nanos().unwrap_or_default()
    }

    pub fn micros(&self, at: usize) -> i64 {
        self.values[at].integer().unwrap_or_else(|| self.nanos(at).div_euclid(NANOS_PER_MICRO) as i64)
    }

    pub fn float(&self, at: usize) -> f64 {
        self.values[at].float().unwrap_or_default()
    }

    pub fn items(&self, at: usize) -> &[Value<'a>] {
        self.values[at].items()
    }

    /// Lets `work` use the date pattern that `text` spells.
    pub fn with_pattern<T>(&self, text: &'a str, work: impl FnOnce(&Pattern) -> T) -> Result<T, CallError> {
        let known = self.pattern.take().filter(|(known, _)| *known == text);
        let pattern = known.map_or_else(|| Pattern::new(text), |(_, pattern)| Ok(pattern))?;
        let result = work(&pattern);
        self.pattern.set(Some((text, pattern)));
        Ok(result)
    }

    pub fn kind(&self, at: usize) -> &'a Type {
        &self.call.arguments[at].kind
    }
}
