//! Reads a table's `WITH (…)` options by their declarations, and refuses any that nothing asked for.
//!
//! An option has one `declaration`, from which the `manual` is written too.

pub mod declaration;
#[cfg(test)]
mod manual;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use isobar_dataflow::{OptionError, TableSpec};
use isobar_security::Sandbox;
use isobar_types::nearest;

use declaration::{DefaultValue, NAME, OptionSpec, TableOption};

/// The outcome of planning a table.
pub type Planned<T> = Result<T, OptionError>;

/// A refusal lists the options that a table takes, if they are no more than this.
const MAX_LISTED: usize = 25;

/// One table's options, as they are being read.
pub struct Options<'a> {
    given: &'a BTreeMap<String, String>,
    /// Goes before each key, as `value.` does before those of a message's format.
    prefix: &'static str,
    /// Takes the place of [`NAME`] in a key.
    name: String,
    /// A `METADATA` column that nothing has claimed.
    stray_metadata: Option<&'a str>,
    asked: BTreeSet<String>,
    /// Older keys that are taken, and are not suggested.
    tolerated: BTreeSet<String>,
    /// Set if a server will run the job.
    pub sandbox: Option<&'a Sandbox>,
}

/// A fault of the table as a whole.
pub fn table_error(message: impl ToString) -> OptionError {
    OptionError { option: String::new(), message: message.to_string() }
}

impl<'a> Options<'a> {
    /// None of the table's options has been read yet.
    pub fn new(table: &'a TableSpec, sandbox: Option<&'a Sandbox>) -> Self {
        Self {
            given: &table.options,
            prefix: "",
            name: String::new(),
            stray_metadata: table.metadata.keys().next().map(|at| table.columns[*at].name.as_str()),
            asked: BTreeSet::new(),
            tolerated: BTreeSet::new(),
            sandbox,
        }
    }

    /// Its value, or else its default, if it has one.
    pub fn get<T: Clone>(&mut self, option: &TableOption<T>) -> Planned<Option<T>> {
        let text = match (self.given(option), option.default) {
            (Some(text), _) | (None, DefaultValue::Text(text)) => text,
            (None, DefaultValue::Required) => return Err(self.missing(option)),
            (None, _) => return Ok(None),
        };
        let value =
            option.kind.parse(text).ok_or_else(|| self.wrong(option, &option.kind.expected(), text))?;
        Ok(Some(value))
    }

    /// The same for one that must have a value.
    pub fn value<T: Clone>(&mut self, option: &TableOption<T>) -> Planned<T> {
        self.get(option)?.ok_or_else(|| self.missing(option))
    }

    /// For an option whose type depends on the table. `expected` completes "must be".
    pub fn get_as<T>(
        &mut self,
        option: &TableOption<String>,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Planned<Option<T>> {
        let text = self.get(option)?;
        text.map(|text| parse(&text).ok_or_else(|| self.wrong(option, expected, &text))).transpose()
    }

    /// Its text, if the table itself gives it.
    pub fn given<T>(&mut self, option: &TableOption<T>) -> Option<&'a str> {
        self.text(option.key, option.older_key, option.default)
    }

    /// The same by its entry in a list of options.
    pub fn given_for(&mut self, spec: &OptionSpec) -> Option<&'a str> {
        self.text(&spec.key, spec.older_key.as_deref(), spec.default)
    }

    /// Takes those of the options that have no effect.
    pub fn accept_ignored(&mut self, specs: &[OptionSpec]) {
        for spec in specs.iter().filter(|spec| !spec.has_effect) {
            self.given_for(spec);
        }
    }

    /// Takes options that the planner reads.
    pub(crate) fn tolerate(&mut self, keys: impl IntoIterator<Item = &'static str>) {
        self.tolerated.extend(keys.into_iter().map(String::from));
    }

    /// Reads options whose keys start with `prefix`.
    pub fn prefixed<T>(&mut self, prefix: &'static str, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.prefix, prefix);
        let found = read(self);
        self.prefix = outer;
        found
    }

    /// Reads options whose keys have `name` in place of [`NAME`].
    pub fn naming<T>(&mut self, name: &str, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.name, name.to_owned());
        let found = read(self);
        self.name = outer;
        found
    }

    /// The option's key, as the user writes it here.
    pub fn key<T>(&self, option: &TableOption<T>) -> String {
        self.spell(option.key)
    }

    /// A fault that is shown at the option.
    pub fn error<T>(&self, option: &TableOption<T>, message: impl ToString) -> OptionError {
        OptionError { option: self.key(option), message: message.to_string() }
    }

    /// Says that the table lacks the option.
    pub fn missing<T>(&self, option: &TableOption<T>) -> OptionError {
        self.error(option, format!("the table needs the option '{}'; add it to WITH (…)", self.key(option)))
    }

    /// The caller has checked the table's `METADATA` columns.
    pub fn claim_metadata(&mut self) {
        self.stray_metadata = None;
    }

    /// Refuses what nothing has asked for.
    pub(crate) fn finish(self) -> Planned<()> {
        if let Some(column) = self.stray_metadata {
            return Err(table_error(format!(
                "this table has no METADATA to give `{column}`; remove that word"
            )));
        }
        let is_known = |key: &String| self.asked.contains(key) || self.tolerated.contains(key);
        let Some(unknown) = self.given.keys().find(|key| !is_known(key)) else { return Ok(()) };
        let advice = match nearest(unknown, self.asked.iter().map(String::as_str)) {
            Some((known, true)) => format!("did you mean '{known}'?"),
            Some((known, _)) if self.asked.len() > MAX_LISTED => {
                format!("the nearest is '{known}', and docs/reference/options.md has them all")
            }
            _ => format!("this table takes {}", Vec::from_iter(self.asked).join(", ")),
        };
        let message = format!("the option '{unknown}' is not supported; {advice}");
        Err(OptionError { option: unknown.clone(), message })
    }

    fn spell(&self, key: &str) -> String {
        format!("{}{}", self.prefix, key.replace(NAME, &self.name))
    }

    fn text(&mut self, key: &str, older_key: Option<&str>, default: DefaultValue) -> Option<&'a str> {
        let key = self.spell(key);
        let older_key = older_key.map(|key| self.spell(key));
        let text = self.given.get(&key).or_else(|| self.given.get(older_key.as_ref()?));
        self.asked.insert(key);
        // A table with two paths, say, has no one meaning.
        let agrees =
            |older_key: &String| default != DefaultValue::Required || self.given.get(older_key) == text;
        self.tolerated.extend(older_key.filter(agrees));
        text.map(String::as_str)
    }

    fn wrong<T>(&self, option: &TableOption<T>, expected: &str, text: &str) -> OptionError {
        self.error(option, format!("'{}' must be {expected}, and is '{text}'", self.key(option)))
    }
}
