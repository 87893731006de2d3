//! The partial matches from one start: each way in which the rows so far can be shared among the variables.

use std::ops::Range;

use isobar_dataflow::{Batch, Error, Result};
use isobar_operator_state::Runs;
use isobar_types::{Value, column};
use smallvec::{SmallVec, smallvec};

use super::{Pick, Probe, Repeat, Shortcuts, Variable};
use crate::RowLayout;
use crate::aggregate::Accumulator;
use crate::rows::Timeline;

/// Several reluctant variables that all fit the same rows multiply the partial matches.
const MAX_PARTIAL_MATCHES: usize = 10_000;

/// One key's rows, from the start of the attempt.
pub struct Rows<'a> {
    pub keeping: &'a RowLayout,
    pub timeline: &'a Timeline,
    pub runs: &'a mut Runs,
}

impl Rows<'_> {
    #[inline]
    fn value(&mut self, row: usize, column: usize) -> Value<'_> {
        self.keeping.value(self.timeline.at(self.runs, row).row.values, column)
    }
}

/// How many rows each variable has taken, up to the one that took the last.
#[derive(Clone)]
pub struct RowsTaken(pub(crate) SmallVec<[u32; 4]>);

/// The search for a match that starts at one row.
#[derive(Clone, Default)]
pub struct Attempt {
    /// How many rows it has read.
    pub(crate) length: usize,
    /// The preferred come first.
    pub(crate) partials: Vec<RowsTaken>,
}

/// Where an attempt stands after a row.
pub enum Progress {
    Open,
    Failed,
    Matched(RowsTaken),
}

impl RowsTaken {
    /// The positions of a variable's rows, or of all.
    pub fn rows(&self, variable: Option<usize>) -> Range<usize> {
        let before = |variable: usize| self.0.iter().take(variable).sum::<u32>() as usize;
        variable.map_or(0..before(self.0.len()), |variable| before(variable)..before(variable + 1))
    }

    pub fn read(&self, probe: &Probe, rows: &mut Rows) -> Value<'static> {
        let mut positions = self.rows(probe.variable);
        match &probe.pick {
            Pick::Row { column, from_last, offset, .. } => {
                let at = if *from_last { positions.nth_back(*offset) } else { positions.nth(*offset) };
                at.map(|at| rows.value(at, *column).into_owned()).into()
            }
            Pick::Aggregate(aggregate) => {
                let mut accumulator = Accumulator::new(aggregate, false);
                for row in positions {
                    let values = rows.timeline.at(rows.runs, row).row.values;
                    if let Some(value) = aggregate.argument_of(|at| rows.keeping.value(values, at)) {
                        accumulator.add(aggregate, value, 1);
                    }
                }
                accumulator.result(aggregate)
            }
        }
    }

    /// Adds the partial matches in which the next row goes to the current variable or a later one.
    fn branch(mut self, variables: &[Variable], rows: &mut Rows, partials: &mut Vec<Self>) -> Result<()> {
        let current = self.0.len() - 1;
        let Some(variable) = variables.get(current) else { return Ok(()) };
        let Repeat { least, most, reluctant } = variable.repeat;
        let count = self.0[current];
        let mut longer = self.clone();
        longer.0[current] += 1;
        let mut taken = (count < most && longer.fits(variable, rows)?).then_some(longer);
        // As in Flink, a greedy loop never gives a row back.
        let can_leave = count >= least && (reluctant || most == 1 || taken.is_none());
        if !reluctant {
            partials.extend(taken.take());
        }
        if can_leave {
            self.0.push(0);
            self.branch(variables, rows, partials)?;
        }
        partials.extend(taken);
        Ok(())
    }

    /// Whether the last row meets the variable's condition.
    fn fits(&self, variable: &Variable, rows: &mut Rows) -> Result<bool> {
        let last = self.rows(None).end - 1;
        if variable.admits.is_some_and(|column| rows.value(last, column).boolean() != Some(true)) {
            return Ok(false);
        }
        let Some((condition, probes)) = &variable.condition else { return Ok(true) };
        let column = |probe: &Probe| column::build(probe.kind(), std::iter::once(self.read(probe, rows)));
        let holds = condition.evaluate(&Batch::new(probes.iter().map(column).collect(), 1))?;
        Ok(Value::at(&holds, 0) == true.into())
    }

    fn is_complete(&self, variables: &[Variable]) -> bool {
        let count = |at: usize| self.0.get(at).copied().unwrap_or(0);
        variables.iter().enumerate().all(|(at, variable)| count(at) >= variable.repeat.least)
    }
}

impl Attempt {
    pub fn length(&self) -> usize {
        self.length
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(self.partials.as_slice())
    }

    /// Makes it the attempt from another start.
    pub fn restart(&mut self) {
        self.length = 0;
        self.partials.clear();
    }

    /// The variable that took the last row and how many it has, if there is only one partial match.
    fn lone_variable(&self) -> Option<(usize, u32)> {
        let [RowsTaken(counts)] = &self.partials[..] else { return None };
        Some((counts.len() - 1, *counts.last()?))
    }

    /// Reads the next row, or all of those that a loop is known to take.
    pub fn extend(
        &mut self,
        variables: &[Variable],
        rows: &mut Rows,
        shortcuts: &mut Shortcuts,
    ) -> Result<Progress> {
        let looping =
            self.lone_variable().filter(|(at, count)| Shortcuts::applies(&variables[*at..], *at, *count));
        if let Some((variable, _)) = looping
            && let Some(end) = shortcuts.end_of(variable, self.length)
        {
            self.partials[0].0[variable] += (end - self.length) as u32;
            self.length = end;
            return Ok(Progress::Open);
        }
        let progress = self.read_row(variables, rows)?;
        if let (Some((variable, count)), Progress::Open) = (looping, &progress)
            && self.lone_variable() == Some((variable, count + 1))
        {
            shortcuts.note(variable, self.length - 1);
        }
        Ok(progress)
    }

    fn read_row(&mut self, variables: &[Variable], rows: &mut Rows) -> Result<Progress> {
        let earlier: SmallVec<[_; 2]> = if self.length == 0 {
            smallvec![RowsTaken(smallvec![0])]
        } else {
            self.partials.drain(..).collect()
        };
        self.length += 1;
        for partial in earlier {
            partial.branch(variables, rows, &mut self.partials)?;
            if self.partials.len() > MAX_PARTIAL_MATCHES {
                return Err(Error::Final(format!(
                    "a pattern can be matched in over {MAX_PARTIAL_MATCHES} ways at once, which is the limit; add WITHIN, or DEFINE its variables more narrowly"
                )));
            }
        }
        Ok(match self.partials.iter().find(|partial| partial.is_complete(variables)) {
            Some(partial) => Progress::Matched(partial.clone()),
            None if self.partials.is_empty() => Progress::Failed,
            None => Progress::Open,
        })
    }
}
