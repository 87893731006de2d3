//! `MATCH_RECOGNIZE`: finds runs of one key's rows, in order of time, that fit a sequence of variables.
//!
//! Only the earliest row that could start a match is tried at any time. When that succeeds or fails, the
//! rows after it are read again from the next start. `attempt` follows the pattern from one start, and its
//! `shortcuts` pass over the rows that an earlier one has seen a loop take.

pub(crate) mod attempt;
mod shortcuts;

use isobar_dataflow::{
    Batch, Bolt, Context, Converter, Divert, Emit, Error, KeyGroup, Result, RowKind, Watermark,
};
use isobar_operator_state::{KeyedState, Runs, Stored};
use isobar_types::Type;
use serde::{Deserialize, Serialize};

use crate::rows::{self, Output, Timeline};
use crate::stored::version_1;
use crate::{Aggregate, Expr, RowLayout};
use attempt::{Attempt, Progress, Rows, RowsTaken};
pub(crate) use shortcuts::Shortcuts;

/// `MATCH_RECOGNIZE` with `ONE ROW PER MATCH`.
///
/// A row of its output is the key, and then one column for each measure.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recognize {
    /// The types of the columns of `PARTITION BY`.
    pub keys: Vec<Type>,
    /// The columns that the pattern reads, and the order of rows with the same time.
    pub keeping: RowLayout,
    /// The input's column of event time.
    pub time: usize,
    /// What it looks for.
    pub pattern: Pattern,
}

/// What a match is, and what is emitted of it. Its columns are positions among the kept ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pattern {
    /// `PATTERN`: in the order in which they take rows.
    pub variables: Vec<Variable>,
    /// The values that `MEASURES` is computed from.
    pub measures: Vec<Probe>,
    /// A match must take less than this many microseconds.
    pub within: Option<i64>,
    /// `AFTER MATCH`.
    pub skip: Skip,
}

/// One step of a pattern, with its `DEFINE`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    /// As in the script, for messages.
    pub name: String,
    /// How many rows it takes.
    pub repeat: Repeat,
    /// The column with the part of its condition that reads only the row itself.
    pub admits: Option<usize>,
    /// The rest of the condition, whose columns are these probes.
    pub condition: Option<(Expr, Vec<Probe>)>,
}

/// A variable's quantifier, such as `+` or `{2,4}?`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repeat {
    /// The fewest rows that it may take.
    pub least: u32,
    /// The most rows that it may take; `u32::MAX` for any number.
    pub most: u32,
    /// Whether it gives way to the next variable as soon as it can.
    pub reluctant: bool,
}

/// A value that is read from the rows of one variable, or of the whole match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    /// A position among the variables, or `None` for the whole match.
    pub variable: Option<usize>,
    /// What it reads from those rows.
    pub pick: Pick,
}

/// What a [`Probe`] reads from its rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pick {
    /// `FIRST` and `LAST`: a column of one row, or NULL if there is no such row.
    Row {
        /// A position among the kept columns.
        column: usize,
        /// That column's type.
        kind: Type,
        /// Whether rows are counted back from the last, and not on from the first.
        from_last: bool,
        /// How many rows it passes over.
        offset: usize,
    },
    /// An aggregate over all of them.
    Aggregate(Aggregate),
}

impl Probe {
    /// The type of the value that it reads.
    pub fn kind(&self) -> &Type {
        match &self.pick {
            Pick::Row { kind, .. } => kind,
            Pick::Aggregate(aggregate) => &aggregate.result,
        }
    }
}

/// Where the search goes on after a match.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Skip {
    /// After the match's last row.
    PastLastRow,
    /// At the match's second row.
    ToNextRow,
    /// At the first row of the variable at this position.
    ToFirst(usize),
    /// At the last row of the variable at this position.
    ToLast(usize),
}

/// One key's rows, and the attempt to match from the first of them.
#[derive(Clone, Default)]
pub struct MatchState {
    /// From the start of the attempt.
    pub(crate) rows: Timeline,
    pub(crate) attempt: Attempt,
    pub(crate) timer: Option<i64>,
    pub(crate) shortcuts: Shortcuts,
}

impl Stored for MatchState {
    fn is_vacant(&self) -> bool {
        self.rows.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.rows.heap_bytes() + self.attempt.heap_bytes()
    }

    fn timer(&self) -> Option<i64> {
        self.timer
    }

    fn from_version_1(bytes: &[u8]) -> postcard::Result<(Self, &[u8])> {
        version_1::match_state(bytes)
    }
}

impl Recognize {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "recognize";

    /// The time from which no row can be in the attempt's match.
    fn deadline(&self, state: &MatchState) -> i64 {
        let start = state.rows.first().map(|first| first.time);
        self.pattern.within.zip(start).map_or(i64::MAX, |(within, start)| start.saturating_add(within))
    }

    fn reset_timer(&self, state: &mut MatchState, runs: &mut Runs) {
        let next = state.rows.time(runs, state.attempt.length()).map_or(i64::MAX, rows::passed);
        state.timer = Some(next.min(self.deadline(state)));
    }

    /// Reads one more row, or gives up the attempt if it has run out of time.
    fn step(&self, key: &[u8], state: &mut MatchState, runs: &mut Runs, output: &mut Output) -> Result<()> {
        let is_in_time =
            state.rows.time(runs, state.attempt.length()).is_some_and(|time| time < self.deadline(state));
        let rows = &mut Rows { keeping: &self.keeping, timeline: &state.rows, runs };
        let progress = match is_in_time {
            true => state.attempt.extend(&self.pattern.variables, rows, &mut state.shortcuts)?,
            false => Progress::Failed,
        };
        let skipped = match progress {
            Progress::Open => return Ok(()),
            Progress::Failed => 1,
            Progress::Matched(counts) => {
                let measures = self.pattern.measures.iter().map(|probe| counts.read(probe, rows));
                output.push_values(RowKind::Insert, key, measures);
                self.next_start(&counts)?
            }
        };
        state.rows.forget(runs, skipped);
        state.shortcuts.forget(skipped);
        state.attempt.restart();
        Ok(())
    }

    fn next_start(&self, counts: &RowsTaken) -> Result<usize> {
        let (variable, start) = match self.pattern.skip {
            Skip::PastLastRow => return Ok(counts.rows(None).end),
            Skip::ToNextRow => return Ok(1),
            Skip::ToFirst(variable) => (variable, counts.rows(Some(variable)).next()),
            Skip::ToLast(variable) => (variable, counts.rows(Some(variable)).next_back()),
        };
        start.filter(|start| *start > 0).ok_or_else(|| {
            Error::Final(format!(
                "AFTER MATCH cannot skip to `{}`, which had no row or was the match's first; use SKIP TO NEXT ROW",
                self.pattern.variables[variable].name
            ))
        })
    }
}

impl Bolt for Recognize {
    type Entry = MatchState;
    const TAKES_DICTIONARIES: bool = true;

    fn process(&mut self, batch: Batch, context: &mut Context<MatchState>) -> Result<()> {
        let mut reader = self.keeping.reader(&batch);
        let times = rows::times(&batch, self.time);
        context.state.update_each_with_runs(batch.rows_by_key().iter(), |_, rows, state, runs| {
            for row in rows.iter().map(|row| *row as usize) {
                match rows::is_late(&batch, row, times[row], context.watermark) {
                    true => context.effects.drop_late([row as u32]),
                    false => state.rows.insert(runs, times[row], reader.row(row)),
                }
            }
            self.reset_timer(state, runs);
        });
        Ok(())
    }

    fn advance(&mut self, context: &mut Context<MatchState>) -> Result<()> {
        let kinds = self.keys.iter().chain(self.pattern.measures.iter().map(Probe::kind));
        let mut output = Output::new(kinds.cloned().collect(), context.effects.batches());
        let mut outcome = Ok(());
        let has_more = context.state.fire_with_runs(context.watermark.0, |key, state, runs| {
            match self.step(key, state, runs, &mut output) {
                Ok(()) => self.reset_timer(state, runs),
                failure => {
                    outcome = failure;
                    state.timer = None;
                }
            }
        });
        output.flush();
        context.effects.set_has_more(has_more);
        outcome
    }

    /// A match may wait for an attempt that started earlier to fail.
    fn output_watermark(&self, input: Watermark) -> Watermark {
        rows::held_back(input, self.pattern.within.unwrap_or(0))
    }

    fn convert(
        &mut self,
        converter: &Converter,
        group: KeyGroup,
        state: &mut KeyedState<MatchState>,
    ) -> Result<()> {
        state.table(group).rewrite_all(|state, runs| state.rows.convert(runs, converter.rows(0), |_| true))
    }
}

#[cfg(test)]
mod tests;
