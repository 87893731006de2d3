//! Reads a table's `WITH (…)` options, and refuses any that nothing asked for.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::time::Duration;

use isobar_dataflow::{OptionError, TableSpec};
use isobar_security::Sandbox;
use isobar_types::{nearest, units};

use crate::Planned;

/// What Flink called these options before 1.11. Scripts that use them are still about.
const OLDER_NAMES: [(&str, &str); 3] =
    [("connector", "connector.type"), ("path", "connector.path"), ("format", "format.type")];

/// A refusal lists the options that a table takes, if they are no more than this.
const MOST_LISTED: usize = 25;

pub struct Options<'a> {
    given: &'a BTreeMap<String, String>,
    /// Goes before each key that is asked for, as `value.` does before those of a message's format.
    scope: &'static str,
    /// A `METADATA` column that nothing has claimed.
    stray_metadata: Option<&'a str>,
    asked: BTreeSet<String>,
    /// Set if a server will run the job.
    pub sandbox: Option<&'a Sandbox>,
}

pub fn error(option: &str, message: String) -> OptionError {
    OptionError { option: option.to_owned(), message }
}

impl<'a> Options<'a> {
    pub fn new(table: &'a TableSpec, sandbox: Option<&'a Sandbox>) -> Self {
        let stray_metadata = table.metadata.keys().next().map(|at| table.columns[*at].name.as_str());
        Self { given: &table.options, scope: "", stray_metadata, asked: BTreeSet::new(), sandbox }
    }

    pub fn scoped<T>(&mut self, scope: &'static str, read: impl FnOnce(&mut Self) -> T) -> T {
        self.scope = scope;
        let found = read(self);
        self.scope = "";
        found
    }

    /// The key as the user writes it.
    pub fn spell(&self, key: &str) -> String {
        format!("{}{key}", self.scope)
    }

    pub fn error(&self, key: &str, message: String) -> OptionError {
        error(&self.spell(key), message)
    }

    /// The caller has checked the table's `METADATA` columns.
    pub fn claim_metadata(&mut self) {
        self.stray_metadata = None;
    }

    /// Flink's options that tune something which isobar does by itself.
    pub fn ignore(&mut self, keys: &[&str]) {
        keys.iter().for_each(|key| _ = self.text(key));
    }

    pub fn text(&mut self, key: &str) -> Option<&'a str> {
        let key = &self.spell(key);
        self.asked.insert(key.to_owned());
        let older = OLDER_NAMES.iter().find(|(name, _)| *name == key && !self.given.contains_key(key));
        let (key, value) = self.given.get_key_value(older.map_or(key.as_str(), |(_, older)| older))?;
        self.asked.insert(key.clone());
        Some(value)
    }

    pub fn required(&mut self, key: &str) -> Planned<&'a str> {
        let (value, key) = (self.text(key), self.spell(key));
        value.ok_or_else(|| error(&key, format!("the table needs the option '{key}'; add it to WITH (…)")))
    }

    /// `expected` completes "must be".
    pub fn read<T>(
        &mut self,
        key: &str,
        expected: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Planned<Option<T>> {
        let (value, key) = (self.text(key), self.spell(key));
        let wrong = |value| error(&key, format!("'{key}' must be {expected}, and is '{value}'"));
        value.map(|value| read(value).ok_or_else(|| wrong(value))).transpose()
    }

    pub fn count<T: FromStr>(&mut self, key: &str) -> Planned<Option<T>> {
        self.read(key, "a whole number, not negative", |value| value.trim().parse().ok())
    }

    pub fn duration(&mut self, key: &str) -> Planned<Option<Duration>> {
        self.read(key, "a duration such as '10 s'", |value| units::parse_duration(value).ok())
    }

    /// One of some names, in any case.
    pub fn choice<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Planned<Option<T>> {
        let names = Vec::from_iter(choices.iter().map(|(name, _)| format!("'{name}'")));
        let find =
            |value: &str| choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value)).map(|it| it.1);
        self.read(key, &names.join(" or "), find)
    }

    pub fn switch(&mut self, key: &str) -> Planned<Option<bool>> {
        self.choice(key, &[("true", true), ("false", false)])
    }

    pub fn flag(&mut self, key: &str) -> Planned<bool> {
        Ok(self.switch(key)?.unwrap_or(false))
    }

    pub fn finish(self) -> Planned<()> {
        if let Some(column) = self.stray_metadata {
            return Err(error(
                "",
                format!("this table has no METADATA to give `{column}`; remove that word"),
            ));
        }
        let Some(unknown) = self.given.keys().find(|key| !self.asked.contains(*key)) else { return Ok(()) };
        let advice = match nearest(unknown, self.asked.iter().map(String::as_str)) {
            Some((known, true)) => format!("did you mean '{known}'?"),
            Some((known, _)) if self.asked.len() > MOST_LISTED => {
                format!("the nearest is '{known}', and docs/connectors.md leads to them all")
            }
            _ => format!("this table takes {}", self.asked.into_iter().collect::<Vec<_>>().join(", ")),
        };
        Err(error(unknown, format!("the option '{unknown}' is not supported; {advice}")))
    }
}
