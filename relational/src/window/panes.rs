//! Aggregates over fixed windows. A row is added once, to the pane of all rows with the same windows,
//! and a window's result is the merge of its panes.
//!
//! A row that is late for only some of its windows goes to a pane that reaches only the others. So it
//! stays out of a window that its own watermark had closed, even if this task has yet to fire it.

use std::borrow::Cow;
use std::collections::VecDeque;

use isobar_dataflow::{Batch, Bolt, Context, Divert, Emit, Result, RowKind, Watermark};
use isobar_operator_state::Stored;
use isobar_types::Value;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::fixed::{FixedWindows, Reach, closing_time};
use crate::aggregate::{Aggregation, Arguments, Group};
use crate::rows;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PaneAggregate {
    pub aggregation: Aggregation,
    pub time: usize,
    pub windows: FixedWindows,
}

impl PaneAggregate {
    pub const KIND: &str = "pane-aggregate";

    /// The windows of all of the rows, if they have the same and are late for none. In a fast stream most batches do.
    fn shared_reach(&self, batch: &Batch, watermark: Watermark) -> Option<Reach> {
        let times = rows::times(batch, self.time);
        let (earliest, latest) =
            times.iter().fold((*times.first()?, i64::MIN), |(earliest, latest), time| {
                (earliest.min(*time), latest.max(*time))
            });
        let watermark = batch.watermarks.iter().flatten().copied().fold(watermark, Ord::max);
        let reach = self.windows.reach(earliest);
        (reach == self.windows.reach(latest) && reach == self.windows.still_open(reach, watermark))
            .then_some(reach)
    }

    /// Each row's windows that are still open. A row whose windows have all closed is reported as late.
    fn reaches(&self, batch: &Batch, context: &mut Context<Panes>) -> Vec<Reach> {
        let reach = |(row, time): (usize, &i64)| {
            let all = self.windows.reach(*time);
            let open = self.windows.still_open(all, batch.watermark(row).max(context.watermark));
            if all.first <= all.last && open.first > open.last {
                context.effects.drop_late([row as u32]);
            }
            open
        };
        rows::times(batch, self.time).iter().enumerate().map(reach).collect()
    }
}

#[derive(Clone, Default)]
pub struct Panes {
    /// In order. The front's `first` is the end of the next window to fire.
    pub(crate) panes: VecDeque<(Reach, Group)>,
    pub(crate) group_bytes: usize,
}

impl Stored for Panes {
    fn is_vacant(&self) -> bool {
        self.panes.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.panes.len() * size_of::<(Reach, Group)>() + self.group_bytes
    }

    fn timer(&self) -> Option<i64> {
        self.panes.front().map(|(reach, _)| closing_time(reach.first))
    }
}

impl Panes {
    /// Lets `change` edit the pane, which is made if it is not there.
    fn edit(&mut self, reach: Reach, aggregation: &Aggregation, change: impl FnOnce(&mut Group)) {
        let at = match self.panes.binary_search_by_key(&reach, |(reach, _)| *reach) {
            Ok(at) => {
                self.group_bytes -= self.panes[at].1.heap_bytes();
                at
            }
            Err(at) => {
                if self.panes.is_empty() {
                    // Most keys never have a second.
                    self.panes.reserve_exact(1);
                }
                self.panes.insert(at, (reach, Group::new(aggregation)));
                at
            }
        };
        change(&mut self.panes[at].1);
        self.group_bytes += self.panes[at].1.heap_bytes();
    }

    /// Gives the end and the contents of the next window, and moves its panes on to the one after.
    fn fire(&mut self, aggregation: &Aggregation, step: i64, emit: impl FnOnce(i64, &Group)) {
        let Some(end) = self.panes.front().map(|(reach, _)| reach.first) else { return };
        let fired: SmallVec<[_; 1]> =
            std::iter::from_fn(|| self.panes.pop_front_if(|(reach, _)| reach.first == end)).collect();
        let mut window = Cow::Borrowed(&fired[0].1);
        fired[1..].iter().for_each(|(_, group)| window.to_mut().merge(aggregation, group));
        emit(end, &window);

        for (reach, mut group) in fired {
            self.group_bytes -= group.heap_bytes();
            if reach.last > end {
                // Panes that now have the same windows become one, so a cumulative window stays one pane.
                let reach = Reach { first: end + step, ..reach };
                let at = self.panes.binary_search_by_key(&reach, |(reach, _)| *reach);
                if let Some((_, later)) = at.ok().and_then(|at| self.panes.remove(at)) {
                    self.group_bytes -= later.heap_bytes();
                    group.merge(aggregation, &later);
                }
                self.group_bytes += group.heap_bytes();
                self.panes.insert(at.unwrap_or_else(|at| at), (reach, group));
            }
        }
    }
}

impl Bolt for PaneAggregate {
    type Entry = Panes;

    fn process(&mut self, batch: Batch, context: &mut Context<Panes>) -> Result<()> {
        let shared = self.shared_reach(&batch, context.watermark);
        let reaches = if shared.is_some() { Vec::new() } else { self.reaches(&batch, context) };
        let reach_of = |row: &u32| reaches[*row as usize];

        let arguments = Arguments::new(&self.aggregation, &batch);
        context.state.update_each(batch.rows_by_key().iter(), |_, rows, panes| {
            let mut add = |reach: Reach, run| {
                if reach.first <= reach.last {
                    panes.edit(reach, &self.aggregation, |group| group.add(&arguments, run));
                }
            };
            match shared {
                Some(reach) => add(reach, rows),
                None => rows
                    .chunk_by(|a, b| reach_of(a) == reach_of(b))
                    .for_each(|run| add(reach_of(&run[0]), run)),
            }
        });
        Ok(())
    }

    fn advance(&mut self, context: &mut Context<Panes>) -> Result<()> {
        let mut results = self.aggregation.output(true, context.effects.batches());
        let has_more = context.state.fire(context.watermark.0, |key, panes| {
            panes.fire(&self.aggregation, self.windows.step, |end, window| {
                let bounds = [self.windows.start_of(end), end].map(Value::from);
                results.push_values(RowKind::Insert, key, window.results(&self.aggregation).chain(bounds));
            });
        });
        results.flush();
        context.effects.set_has_more(has_more);
        Ok(())
    }
}
