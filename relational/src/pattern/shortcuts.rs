//! The stretches of rows that a loop has taken with no other way for a match to go on.
//!
//! A later attempt that is in the same loop at such a row would do the same, and so goes straight to the stretch's
//! end. Without that, `A B* C` would read a long run of `B`s once for each of its rows.

use std::ops::Range;

use super::{Pick, Probe, Variable};

/// For each variable, the positions of its latest stretch. They are not stored, since they can be found again.
#[derive(Clone, Default)]
pub struct Shortcuts(Vec<Range<usize>>);

impl Shortcuts {
    /// Whether what a loop with `count` rows does with the next is the same wherever the match began. `variables`
    /// are the loop, which is at position `first`, and those after it.
    pub fn applies(variables: &[Variable], first: usize, count: u32) -> bool {
        let repeat = variables[0].repeat;
        let is_recent = |probe: &Probe| {
            let is_near =
                matches!(probe.pick, Pick::Row { from_last: true, offset, .. } if offset < count as usize);
            is_near && probe.variable.is_none_or(|variable| variable >= first)
        };
        let reads_recent_rows = |variable: &Variable| {
            let mut conditions = variable.condition.iter();
            conditions.all(|(condition, probes)| !condition.is_volatile() && probes.iter().all(is_recent))
        };
        // A greedy loop that takes a row asks no other variable about it.
        let asked = if repeat.reluctant { variables } else { &variables[..1] };
        repeat.most == u32::MAX && count >= repeat.least && asked.iter().all(reads_recent_rows)
    }

    /// The end of the variable's stretch, if this row is in it.
    pub fn end_of(&self, variable: usize, row: usize) -> Option<usize> {
        self.0.get(variable).filter(|stretch| stretch.contains(&row)).map(|stretch| stretch.end)
    }

    /// The variable has taken this row.
    pub fn note(&mut self, variable: usize, row: usize) {
        if self.0.len() <= variable {
            self.0.resize(variable + 1, 0..0);
        }
        let stretch = &mut self.0[variable];
        *stretch = if stretch.end == row { stretch.start } else { row }..row + 1;
    }

    /// The first `count` rows are gone.
    pub fn forget(&mut self, count: usize) {
        for stretch in &mut self.0 {
            *stretch = stretch.start.saturating_sub(count)..stretch.end.saturating_sub(count);
        }
    }
}
