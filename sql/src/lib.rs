//! Turns a Flink SQL script into a topology.
//!
//! `parse` reads statements. `bind` resolves their names and types into a `plan` of relational
//! operators, `optimize` improves the plans, and `lower` turns them into components. Whatever is wrong or not supported is
//! refused on the way, with its place in the script, as `error` has it.

mod bind;
mod error;
mod lower;
mod optimize;
mod parse;
mod plan;
#[cfg(test)]
mod testing;

use std::time::Duration;

use isobar_dataflow::{ComponentId, Connectors, Topology};

pub use error::{Position, SqlError};
pub use parse::{Filled, Piece, Purpose, Setting, Unset, fill_variables, pieces};

/// Parsing and planning recurse, and need a thread with this much stack for the deepest script allowed.
pub const STACK_BYTES: usize = 256 << 20;

/// A script's statements, read but not yet checked against each other or the connectors.
#[derive(Default)]
pub struct Script {
    statements: Vec<parse::Statement>,
    attachments: parse::Attachments,
    /// One for each statement that could not be read.
    faults: Vec<SqlError>,
    /// What the script's `SET` statements leave in force. They apply to the whole job.
    pub settings: Vec<Setting>,
}

/// The settings that planning depends on.
#[derive(Clone, Debug, Default)]
pub struct PlanOptions {
    /// How long a silent table holds back the watermark, unless its own option says. `None` is for ever.
    pub idle_timeout: Option<Duration>,
    /// The script's time zone, unless it is UTC.
    pub other_time_zone: Option<String>,
    /// How long state that no watermark removes is kept after its last update. `None` is for ever.
    pub state_ttl: Option<Duration>,
    /// The name of the table that takes bad rows.
    pub dead_letter_table: Option<String>,
    /// The name of the table that takes late rows.
    pub late_table: Option<String>,
    /// Whether a row with NULL for a sink's `NOT NULL` column is left out, and is not a bad row.
    pub drops_nulls: bool,
    /// Whether all input ends, no row is late, and only final results are emitted.
    pub is_batch: bool,
    /// Whether each `INSERT` is meant to run only when the one before it has ended.
    pub is_sequential: bool,
    /// Whether timestamps have six fraction digits at most, as in the state of format 1.
    pub in_micros: bool,
    /// Whether `COLLECT` and `PERCENTILE` keep a list of all their values, as in the state of format 1.
    pub lists_values: bool,
}

impl PlanOptions {
    /// Text that differs if they do. A job's stored digest is made from it, so its form must stay.
    pub fn fingerprint(&self) -> String {
        let Self {
            idle_timeout,
            other_time_zone,
            state_ttl,
            dead_letter_table,
            late_table,
            drops_nulls,
            is_batch,
            is_sequential: _,
            in_micros: _,
            lists_values: _,
        } = self;
        format!(
            "PlanOptions {{ idle_timeout: {idle_timeout:?}, other_time_zone: {other_time_zone:?}, state_ttl: {state_ttl:?}, \
             dead_letter_table: {dead_letter_table:?}, late_table: {late_table:?} }}{}{}",
            if *drops_nulls { " dropping NULLs" } else { "" },
            if *is_batch { " in batch mode" } else { "" }
        )
    }
}

/// A job that is ready to run.
pub struct Planned {
    /// The components of all the script's queries.
    pub topology: Topology,
    /// The spouts whose rows are all there from the start.
    pub backlogged: Vec<ComponentId>,
    /// Other ways to run it, which the state of an earlier job may fit better: with its joins and views as they are
    /// written, with microseconds for its nanoseconds, and with lists for its counts of values.
    pub alternatives: Vec<Planned>,
}

impl Planned {
    /// Itself and then its alternatives, none of which has any.
    pub fn into_all(mut self) -> Vec<Self> {
        let mut all = std::mem::take(&mut self.alternatives);
        all.insert(0, self);
        all
    }
}

impl Script {
    /// A statement that cannot be read is reported by [`Script::plan`] and [`Script::faults`].
    pub fn parse(text: &str) -> Self {
        parse::script(text)
    }

    /// One topology for all the script's queries, which read each table once.
    pub fn plan(&self, options: &PlanOptions, connectors: &dyn Connectors) -> Result<Planned, SqlError> {
        let bound = bind::script(self, options, connectors);
        if let Some(fault) = self.faults.iter().chain(&bound.faults).next() {
            return Err(fault.clone());
        }
        if bound.queries.is_empty() {
            return error::wrong(
                Position::START,
                "the script has nothing to run; add a SELECT or an INSERT INTO",
            );
        }
        let mut planned = lower::lower(&bound.queries, &optimize::Sharing::default(), options, connectors)?;
        if let Some((queries, sharing)) = optimize::rewrite(&bound.queries) {
            planned = Planned {
                alternatives: vec![planned],
                ..lower::lower(&queries, &sharing, options, connectors)?
            };
        }
        if !options.in_micros
            && bound.queries.iter().any(|query| query.has_nanos())
            && let Ok(coarser) = self.plan(&PlanOptions { in_micros: true, ..options.clone() }, connectors)
        {
            planned.alternatives.extend(coarser.into_all());
        }
        if bound.counts_values
            && let Ok(listing) = self.plan(&PlanOptions { lists_values: true, ..options.clone() }, connectors)
        {
            planned.alternatives.extend(listing.into_all());
        }
        Ok(planned)
    }

    /// Everything in the script that cannot run, in order. It need have no query.
    pub fn faults(&self, options: &PlanOptions, connectors: &dyn Connectors) -> Vec<SqlError> {
        let bound = bind::script(self, options, connectors);
        let lowering = lower::faults(&bound, options, connectors);
        let mut faults = [self.faults.clone(), bound.faults, lowering].concat();
        faults.sort();
        faults.dedup();
        faults
    }

    /// The declarations that its `DESCRIBE` statements ask for, and whether it has nothing to run besides.
    pub fn descriptions(
        &self,
        options: &PlanOptions,
        connectors: &dyn Connectors,
    ) -> Result<(Vec<String>, bool), SqlError> {
        if !self.statements.iter().any(|statement| matches!(statement, parse::Statement::Describe(_))) {
            return Ok((Vec::new(), false));
        }
        let bound = bind::script(self, options, connectors);
        match self.faults.iter().chain(&bound.faults).next() {
            Some(fault) => Err(fault.clone()),
            None => Ok((bound.descriptions, bound.queries.is_empty())),
        }
    }

    /// The names of the tables and views that the script leaves declared, with their columns.
    pub fn relations(
        &self,
        options: &PlanOptions,
        connectors: &dyn Connectors,
    ) -> Vec<(String, Vec<isobar_types::Field>)> {
        let relations = bind::script(self, options, connectors).relations.into_iter();
        relations.map(|(name, plan)| (name, plan.fields())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_cases;

    #[test]
    fn reset_takes_back_earlier_settings() {
        let cases = [
            ("SET 'a' = '1'; SET 'b' = '2'", "a b"),
            ("SET 'a' = '1'; SET 'b' = '2'; RESET 'a'", "b"),
            ("SET 'a' = '1'; RESET; SET 'c' = '3'", "c"),
        ];
        assert_cases(&cases, |text| {
            Ok(Vec::from_iter(Script::parse(text).settings.into_iter().map(|setting| setting.key)).join(" "))
        });
    }

    #[test]
    fn the_fingerprint_keeps_its_stored_form() {
        let options = PlanOptions {
            state_ttl: Some(Duration::from_secs(5)),
            drops_nulls: true,
            ..PlanOptions::default()
        };
        assert_eq!(
            options.fingerprint(),
            "PlanOptions { idle_timeout: None, other_time_zone: None, state_ttl: Some(5s), \
             dead_letter_table: None, late_table: None } dropping NULLs"
        );
    }
}
