//! Reads a table's `WITH (…)` options, and refuses any that nothing asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use isobar_dataflow::{OptionError, Sandbox, TableSpec, nearest};

use crate::Planned;

/// What Flink called these options before 1.11. Scripts that use them are still about.
const OLDER_NAMES: [(&str, &str); 3] =
    [("connector", "connector.type"), ("path", "connector.path"), ("format", "format.type")];

pub struct Options<'a> {
    given: &'a BTreeMap<String, String>,
    asked: BTreeSet<String>,
    /// Set if a server will run the job.
    pub sandbox: Option<&'a Sandbox>,
}

pub fn error(option: &str, message: String) -> OptionError {
    OptionError { option: option.to_owned(), message }
}

impl<'a> Options<'a> {
    pub fn new(table: &'a TableSpec, sandbox: Option<&'a Sandbox>) -> Self {
        Self { given: &table.options, asked: BTreeSet::new(), sandbox }
    }

    pub fn text(&mut self, key: &str) -> Option<&'a str> {
        self.asked.insert(key.to_owned());
        let older = OLDER_NAMES.iter().find(|(name, _)| *name == key && !self.given.contains_key(key));
        let (key, value) = self.given.get_key_value(older.map_or(key, |(_, older)| older))?;
        self.asked.insert(key.clone());
        Some(value)
    }

    pub fn required(&mut self, key: &str) -> Planned<&'a str> {
        self.text(key)
            .ok_or_else(|| error(key, format!("the table needs the option '{key}'; add it to WITH (…)")))
    }

    /// `expected` completes "must be".
    pub fn read<T>(
        &mut self,
        key: &str,
        expected: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Planned<Option<T>> {
        let wrong = |value| error(key, format!("'{key}' must be {expected}, and is '{value}'"));
        self.text(key).map(|value| read(value).ok_or_else(|| wrong(value))).transpose()
    }

    pub fn count<T: FromStr>(&mut self, key: &str) -> Planned<Option<T>> {
        self.read(key, "a whole number, not negative", |value| value.trim().parse().ok())
    }

    pub fn flag(&mut self, key: &str) -> Planned<bool> {
        Ok(self.read(key, "'true' or 'false'", |value| value.to_lowercase().parse().ok())?.unwrap_or(false))
    }

    pub fn finish(self) -> Planned<()> {
        let Some(unknown) = self.given.keys().find(|key| !self.asked.contains(*key)) else { return Ok(()) };
        let advice = match nearest(unknown, self.asked.iter().map(String::as_str)) {
            Some((known, true)) => format!("did you mean '{known}'?"),
            _ => format!("this table takes {}", self.asked.into_iter().collect::<Vec<_>>().join(", ")),
        };
        Err(error(unknown, format!("the option '{unknown}' is not supported; {advice}")))
    }
}
