//! The statements that a shell has been told, which come before each query in its script.

use std::collections::BTreeMap;

use isobar_connectors::{Catalog, table};
use isobar_sql::{Position, Script, SqlError};
use isobar_types::Field;

use crate::failure::Failure;
use crate::planning::settings::Settings;
use crate::planning::source::Source;

const NAME: &str = "the statement";

#[derive(Default)]
pub struct Session {
    /// It is empty, or ends with a line.
    declared: String,
}

fn place(line: usize) -> String {
    format!("{NAME}, line {line}")
}

impl Session {
    pub fn declare(&mut self, statement: &str) -> Result<(), Failure> {
        self.declared = self.with(statement)?;
        Ok(())
    }

    /// The whole script that ends in this statement, if nothing is wrong with it.
    pub fn with(&self, statement: &str) -> Result<String, Failure> {
        self.check(statement).map(|()| format!("{}{statement}\n", self.declared))
    }

    /// Refuses a statement that is wrong after those before it. Its own first fault is preferred to theirs.
    pub fn check(&self, statement: &str) -> Result<(), Failure> {
        let text = format!("{}{statement}", self.declared);
        Source::check_length(NAME, &text)?;
        let script = Script::parse(&text);
        let (settings, mut faults) = Settings::of_script(&script, place, &BTreeMap::new());
        faults.extend(script.faults(&settings.planning, &Catalog::default()));
        let earlier = self.declared.lines().count();
        // The statement may be the first to show that a table cannot be read, or cannot be written.
        match faults.into_iter().max_by_key(|fault| (fault.at.line > earlier, std::cmp::Reverse(fault.at))) {
            Some(SqlError { at, message }) if at.line > earlier => {
                let at = Position { line: at.line - earlier, ..at };
                Err(Source::new(NAME, statement)?.refuse(&SqlError { at, message }))
            }
            Some(fault) => Err(Source::new("the earlier statements", &text)?.refuse(&fault)),
            None => Ok(()),
        }
    }

    pub fn names(&self) -> String {
        let rows = self.relations().into_iter().map(|(name, columns)| [name, columns.len().to_string()]);
        table(["name", "columns"], rows)
    }

    /// What a `DESCRIBE` statement prints.
    pub fn describe(&self, statement: &str) -> Result<String, Failure> {
        Ok(Source::new(NAME, &self.with(statement)?)?.descriptions(&BTreeMap::new())?.0)
    }

    fn relations(&self) -> Vec<(String, Vec<Field>)> {
        let script = Script::parse(&self.declared);
        let (settings, _) = Settings::of_script(&script, place, &BTreeMap::new());
        script.relations(&settings.planning, &Catalog::default())
    }
}
