//! The partial matches from one start: each way in which the rows so far can be shared among the variables.

use std::ops::Range;

use isobar_dataflow::{Batch, Error, Result};
use isobar_types::{Value, column};
use smallvec::{SmallVec, smallvec};

use super::{Pick, Probe, Recognize, Repeat, Variable};
use crate::RowLayout;
use crate::aggregate::Accumulator;
use crate::rows::Timeline;

/// Several reluctant variables that all fit the same rows multiply the partial matches.
const MAX_PARTIAL_MATCHES: usize = 10_000;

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

    pub fn read<'a>(&self, probe: &Probe, keeping: &RowLayout, rows: &'a Timeline) -> Value<'a> {
        let mut positions = self.rows(probe.variable);
        match &probe.pick {
            Pick::Row { column, from_last, offset, .. } => {
                let at = if *from_last { positions.nth_back(*offset) } else { positions.nth(*offset) };
                at.map(|at| keeping.value(&rows[at].1, *column)).into()
            }
            Pick::Aggregate(aggregate) => {
                let mut accumulator = Accumulator::new(aggregate, false);
                for row in positions {
                    accumulator.add_row(aggregate, |at| keeping.value(&rows[row].1, at), 1);
                }
                accumulator.result(aggregate)
            }
        }
    }

    /// Adds the partial matches in which the next row goes to the current variable or a later one.
    fn branch(mut self, recognize: &Recognize, rows: &Timeline, partials: &mut Vec<Self>) -> Result<()> {
        let current = self.0.len() - 1;
        let Some(variable) = recognize.pattern.variables.get(current) else { return Ok(()) };
        let Repeat { least, most, reluctant } = variable.repeat;
        let count = self.0[current];
        let mut longer = self.clone();
        longer.0[current] += 1;
        let mut taken = (count < most && longer.fits(variable, &recognize.keeping, rows)?).then_some(longer);
        // As in Flink, a greedy loop never gives a row back.
        let can_leave = count >= least && (reluctant || most == 1 || taken.is_none());
        if !reluctant {
            partials.extend(taken.take());
        }
        if can_leave {
            self.0.push(0);
            self.branch(recognize, rows, partials)?;
        }
        partials.extend(taken);
        Ok(())
    }

    /// Whether the last row meets the variable's condition.
    fn fits(&self, variable: &Variable, keeping: &RowLayout, rows: &Timeline) -> Result<bool> {
        let last = &rows[self.rows(None).end - 1].1;
        if variable.admits.is_some_and(|column| keeping.value(last, column) != true.into()) {
            return Ok(false);
        }
        let Some((condition, probes)) = &variable.condition else { return Ok(true) };
        let column =
            |probe: &Probe| column::build(probe.kind(), std::iter::once(self.read(probe, keeping, rows)));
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

    /// Reads the next row.
    pub fn extend(&mut self, recognize: &Recognize, rows: &Timeline) -> Result<Progress> {
        let earlier =
            if self.length == 0 { vec![RowsTaken(smallvec![0])] } else { std::mem::take(&mut self.partials) };
        self.length += 1;
        for partial in earlier {
            partial.branch(recognize, rows, &mut self.partials)?;
            if self.partials.len() > MAX_PARTIAL_MATCHES {
                return Err(Error::Final(format!(
                    "a pattern can be matched in over {MAX_PARTIAL_MATCHES} ways at once, which is the limit; add WITHIN, or DEFINE its variables more narrowly"
                )));
            }
        }
        Ok(match self.partials.iter().find(|partial| partial.is_complete(&recognize.pattern.variables)) {
            Some(partial) => Progress::Matched(partial.clone()),
            None if self.partials.is_empty() => Progress::Failed,
            None => Progress::Open,
        })
    }
}
