//! `MATCH_RECOGNIZE`: finds runs of one key's rows, in order of time, that fit a sequence of variables.
//!
//! Only the earliest row that could start a match is tried at any time. When that succeeds or fails, the
//! rows after it are read again from the next start.

pub(crate) mod attempt;

use isobar_dataflow::{Batch, Bolt, Context, Divert, Emit, Error, Result, RowKind, Watermark};
use isobar_operator_state::Stored;
use isobar_types::Type;
use serde::{Deserialize, Serialize};

use crate::rows::{self, Output, Timeline};
use crate::{Aggregate, Expr, RowLayout};
use attempt::{Attempt, RowsTaken, Verdict};

/// A row of its output is the key, and then one column for each measure.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recognize {
    pub keys: Vec<Type>,
    pub keeping: RowLayout,
    pub time: usize,
    pub pattern: Pattern,
}

/// Its columns are positions among the kept ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pattern {
    pub variables: Vec<Variable>,
    pub measures: Vec<Probe>,
    /// A match must take less than this many microseconds.
    pub within: Option<i64>,
    pub skip: Skip,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub repeat: Repeat,
    /// The column with the part of its condition that reads only the row itself.
    pub admits: Option<usize>,
    /// The rest of the condition, whose columns are these probes.
    pub condition: Option<(Expr, Vec<Probe>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repeat {
    pub least: u32,
    pub most: u32,
    /// Whether it gives way to the next variable as soon as it can.
    pub reluctant: bool,
}

/// A value that is read from the rows of one variable, or of the whole match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub variable: Option<usize>,
    pub pick: Pick,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pick {
    /// A column of the row that is `offset` rows from the first or the last.
    Row {
        column: usize,
        kind: Type,
        from_last: bool,
        offset: usize,
    },
    Aggregate(Aggregate),
}

impl Probe {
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
    PastLastRow,
    ToNextRow,
    ToFirst(usize),
    ToLast(usize),
}

#[derive(Clone, Default)]
pub struct Search {
    /// From the start of the attempt.
    pub(crate) rows: Timeline,
    pub(crate) attempt: Attempt,
    pub(crate) timer: Option<i64>,
}

impl Stored for Search {
    fn is_vacant(&self) -> bool {
        self.rows.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.rows.heap_bytes() + self.attempt.heap_bytes()
    }

    fn timer(&self) -> Option<i64> {
        self.timer
    }
}

impl Recognize {
    pub const KIND: &str = "recognize";

    /// The time from which no row can be in the attempt's match.
    fn deadline(&self, search: &Search) -> i64 {
        self.pattern
            .within
            .zip(search.rows.time(0))
            .map_or(i64::MAX, |(within, start)| start.saturating_add(within))
    }

    fn reset_timer(&self, search: &mut Search) {
        let next = search.rows.time(search.attempt.length()).map_or(i64::MAX, rows::passed);
        search.timer = Some(next.min(self.deadline(search)));
    }

    /// Reads one more row, or gives up the attempt if it has run out of time.
    fn step(&self, key: &[u8], search: &mut Search, output: &mut Output) -> Result<()> {
        let verdict = match search.rows.time(search.attempt.length()) {
            Some(time) if time < self.deadline(search) => search.attempt.extend(self, &search.rows)?,
            _ => Verdict::Failed,
        };
        let skipped = match verdict {
            Verdict::Open => return Ok(()),
            Verdict::Failed => 1,
            Verdict::Matched(counts) => {
                let measures =
                    self.pattern.measures.iter().map(|probe| counts.read(probe, &self.keeping, &search.rows));
                output.push_values(RowKind::Insert, key, measures);
                self.next_start(&counts)?
            }
        };
        search.rows.forget(skipped);
        search.attempt = Attempt::default();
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
    type Entry = Search;

    fn process(&mut self, batch: Batch, context: &mut Context<Search>) -> Result<()> {
        let (mut reader, times) = (self.keeping.reader(&batch), rows::times(&batch, self.time));
        context.state.update_each(batch.rows_by_key().iter(), |_, rows, search| {
            for row in rows.iter().map(|row| *row as usize) {
                match rows::is_late(&batch, row, times[row], context.watermark) {
                    true => context.effects.drop_late([row as u32]),
                    false => search.rows.insert(times[row], reader.row(row)),
                }
            }
            self.reset_timer(search);
        });
        Ok(())
    }

    fn advance(&mut self, context: &mut Context<Search>) -> Result<()> {
        let kinds = self.keys.iter().chain(self.pattern.measures.iter().map(Probe::kind));
        let (mut output, mut outcome) =
            (Output::new(kinds.cloned().collect(), context.effects.batches()), Ok(()));
        let has_more = context.state.fire(context.watermark.0, |key, search| {
            match self.step(key, search, &mut output) {
                Ok(()) => self.reset_timer(search),
                failure => (outcome, search.timer) = (failure, None),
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
}

#[cfg(test)]
mod tests;
