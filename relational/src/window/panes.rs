//! Aggregates over fixed windows. A row is added once, to the pane of all rows with the same windows,
//! and a window's result is the merge of its panes.
//!
//! A row that is late for only some of its windows goes to a pane that belongs to only the others. So it
//! stays out of a window that its own watermark had closed, even if this task has yet to fire it.

use std::collections::VecDeque;

use isobar_dataflow::{Batch, Bolt, Context, Converter, Divert, Emit, KeyGroup, Result, RowKind};
use isobar_operator_state::{KeyedState, Runs, Stored};
use isobar_types::Value;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::fixed::{FixedWindows, WindowEnds, closing_time};
use crate::aggregate::{Aggregation, Arguments, Group, Partials};
use crate::rows;

/// An aggregate over tumbling, hopping or cumulative windows. It emits each window once, as it closes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PaneAggregate {
    /// What it computes for each key and window. Its input may only insert.
    pub aggregation: Aggregation,
    /// The input's column of event time.
    pub time: usize,
    /// Their size, step and offset.
    pub windows: FixedWindows,
}

impl PaneAggregate {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "pane-aggregate";

    /// Each row's windows that are still open. A row whose windows have all closed is reported as late.
    fn open_ends(&self, batch: &Batch, context: &mut Context<Panes>) -> Vec<WindowEnds> {
        let partials = Partials::of(batch, &self.aggregation);
        let open_ends_of = |(row, time): (usize, &i64)| {
            let all = self.windows.ends_of(*time);
            let open = self.windows.still_open(all, batch.watermark(row).max(context.watermark));
            if all.first <= all.last && open.first > open.last {
                context.effects.drop_late([row as u32]);
                context
                    .effects
                    .count_late(partials.map_or(0, |partials| partials.rows(row as u32) as u64 - 1));
            }
            open
        };
        rows::times(batch, self.time).iter().enumerate().map(open_ends_of).collect()
    }
}

/// One key's panes: each the windows that some rows share, and the aggregates of those rows.
#[derive(Clone, Default)]
pub struct Panes {
    /// In order. The front's `first` is the end of the next window to fire.
    pub(crate) panes: VecDeque<(WindowEnds, Group)>,
    pub(crate) group_bytes: usize,
}

impl Stored for Panes {
    fn is_vacant(&self) -> bool {
        self.panes.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.panes.len() * size_of::<(WindowEnds, Group)>() + self.group_bytes
    }

    fn timer(&self) -> Option<i64> {
        self.panes.front().map(|(ends, _)| closing_time(ends.first))
    }
}

impl Panes {
    /// Lets `change` edit the pane, which is made if it is not there.
    fn edit(
        &mut self,
        ends: WindowEnds,
        aggregation: &Aggregation,
        runs: &mut Runs,
        change: impl FnOnce(&mut Group, &mut Runs),
    ) {
        let at = match self.panes.binary_search_by_key(&ends, |(ends, _)| *ends) {
            Ok(at) => {
                self.group_bytes -= self.panes[at].1.heap_bytes();
                at
            }
            Err(at) => {
                if self.panes.is_empty() {
                    // Most keys never have a second.
                    self.panes.reserve_exact(1);
                }
                self.panes.insert(at, (ends, Group::new(aggregation)));
                at
            }
        };
        change(&mut self.panes[at].1, runs);
        self.group_bytes += self.panes[at].1.overflow_if_large(aggregation, runs);
    }

    /// Gives the end and the contents of the next window, and moves its panes on to the one after.
    fn fire(
        &mut self,
        aggregation: &Aggregation,
        step: i64,
        runs: &mut Runs,
        emit: impl FnOnce(i64, &Group),
    ) {
        let Some(end) = self.panes.front().map(|(ends, _)| ends.first) else { return };
        let fired: SmallVec<[_; 1]> =
            std::iter::from_fn(|| self.panes.pop_front_if(|(ends, _)| ends.first == end)).collect();
        if let [(_, only)] = &fired[..] {
            emit(end, only);
        } else {
            let mut window = fired[0].1.copy(aggregation, runs);
            for (_, group) in &fired[1..] {
                window.merge(aggregation, group, runs);
                window.overflow_if_large(aggregation, runs);
            }
            emit(end, &window);
            window.release(runs);
        }

        for (ends, mut group) in fired {
            self.group_bytes -= group.heap_bytes();
            if ends.last > end {
                // Panes that now have the same windows become one, so a cumulative window stays one pane.
                let ends = WindowEnds { first: end + step, ..ends };
                let at = self.panes.binary_search_by_key(&ends, |(ends, _)| *ends);
                if let Some((_, mut later)) = at.ok().and_then(|at| self.panes.remove(at)) {
                    self.group_bytes -= later.heap_bytes();
                    group.merge(aggregation, &later, runs);
                    later.release(runs);
                }
                self.group_bytes += group.overflow_if_large(aggregation, runs);
                self.panes.insert(at.unwrap_or_else(|at| at), (ends, group));
            } else {
                group.release(runs);
            }
        }
    }
}

impl Bolt for PaneAggregate {
    type Entry = Panes;
    const TAKES_DICTIONARIES: bool = true;

    fn process(&mut self, batch: Batch, context: &mut Context<Panes>) -> Result<()> {
        let partials = Partials::of(&batch, &self.aggregation);
        context.effects.count_merged(partials.map_or(0, Partials::merged_rows));
        let shared = self.windows.shared_ends(&batch, self.time, context.watermark);
        let row_ends = if shared.is_some() { Vec::new() } else { self.open_ends(&batch, context) };
        let ends_of = |row: &u32| row_ends[*row as usize];

        let arguments = Arguments::new(&self.aggregation, &batch);
        context.state.update_each_with_runs(batch.rows_by_key().iter(), |_, rows, panes, runs| {
            let mut add = |ends: WindowEnds, run| {
                if ends.first <= ends.last {
                    panes.edit(ends, &self.aggregation, runs, |group, runs| match partials {
                        Some(partials) => partials.add(group, &self.aggregation, &arguments, run, runs),
                        None => group.add(&arguments, run, runs),
                    });
                }
            };
            match shared {
                Some(ends) => add(ends, rows),
                None => {
                    for run in rows.chunk_by(|a, b| ends_of(a) == ends_of(b)) {
                        add(ends_of(&run[0]), run);
                    }
                }
            }
        });
        Ok(())
    }

    fn advance(&mut self, context: &mut Context<Panes>) -> Result<()> {
        let mut results = self.aggregation.output(true, context.effects.batches());
        let has_more = context.state.fire_with_runs(context.watermark.0, |key, panes, runs| {
            panes.fire(&self.aggregation, self.windows.step, runs, |end, window| {
                let bounds = [self.windows.start_of(end), end].map(Value::from);
                results.push_values(RowKind::Insert, key, window.results(&self.aggregation).chain(bounds));
            });
        });
        results.flush();
        context.effects.set_has_more(has_more);
        Ok(())
    }

    fn convert(
        &mut self,
        converter: &Converter,
        group: KeyGroup,
        state: &mut KeyedState<Panes>,
    ) -> Result<()> {
        let Some(sources) = &converter.accumulators else { return Ok(()) };
        state.table(group).rewrite_all(|Panes { panes, group_bytes }, runs| {
            *group_bytes = 0;
            for (_, group) in panes {
                group.convert(&self.aggregation, sources, runs);
                *group_bytes += group.heap_bytes();
            }
            Ok(())
        })
    }
}
