//! `FOR SYSTEM_TIME AS OF` an event time: each left row meets the version of its key that held at that time.

use std::time::Duration;

use isobar_dataflow::{Batch, Bolt, Context, Divert, Emit, Result, RowKind, Watermark};
use isobar_operator_state::Stored;
use serde::{Deserialize, Serialize};

use super::{Arrival, JoinSide, LEFT, RIGHT, pair_kinds};
use crate::Lifetime;
use crate::rows::{self, Output, Row, Timeline};

/// A row of its output is the kept columns of the left side, and then those of the right.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TemporalJoin {
    /// Whether a left row with no version is emitted too.
    pub outer: bool,
    pub sides: [JoinSide; 2],
    pub left_inputs: usize,
    pub lifetime: Lifetime,
}

impl TemporalJoin {
    pub const KIND: &str = "temporal-join";
}

#[derive(Clone, Default)]
pub struct History {
    /// Left rows that wait until all versions up to their time have come.
    pub(crate) waiting: Timeline,
    /// The first is dropped when the watermark passes the second. A deletion is a tombstone.
    pub(crate) versions: Timeline,
}

impl History {
    /// When the first version is of no more use. A tombstone that nothing follows needs no successor.
    fn obsolete_at(&self) -> Option<i64> {
        let deleted =
            || self.versions.front().filter(|(_, row)| !row.key().is_empty()).map(|(time, _)| *time);
        self.versions.time(1).or_else(deleted)
    }
}

impl Stored for History {
    fn is_vacant(&self) -> bool {
        self.waiting.is_empty() && self.versions.is_empty()
    }

    fn heap_bytes(&self) -> usize {
        self.waiting.heap_bytes() + self.versions.heap_bytes()
    }

    fn timer(&self) -> Option<i64> {
        self.waiting.time(0).into_iter().chain(self.obsolete_at()).min().map(rows::passed)
    }
}

impl Bolt for TemporalJoin {
    type Entry = History;

    fn poll(&mut self, context: &mut Context<History>) -> Result<Option<Duration>> {
        self.lifetime.poll(context.state)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<History>) -> Result<()> {
        let arrival = Arrival::new(&batch, &self.sides, self.left_inputs, context.watermark);
        let times = arrival.times.expect("invariant: both sides have event time");
        let mut reader = self.sides[arrival.side].keeping.reader(&batch);
        let mut incomplete = Vec::new();
        context.state.update_each(batch.rows_by_key().iter(), |_, rows, history| {
            for row in rows.iter().map(|row| *row as usize) {
                match arrival.side {
                    LEFT if arrival.is_late(row) => context.effects.drop_late([row as u32]),
                    LEFT => history.waiting.insert(times[row], reader.row(row)),
                    _ if !arrival.has_key(row) => {}
                    // A late version still counts, or every row after it would be wrong.
                    _ => match batch.kind(row) {
                        RowKind::UpdateBefore => {}
                        RowKind::Delete => history.versions.append(times[row], Row::tombstone()),
                        _ => {
                            let last = history
                                .versions
                                .back()
                                .map(|(_, last)| last)
                                .filter(|last| last.key().is_empty());
                            match self.sides[RIGHT].keeping.completed(reader.row(row), last) {
                                Some(whole) => history.versions.append(times[row], whole),
                                None => incomplete.push(row),
                            }
                        }
                    },
                }
            }
        });
        rows::reject_incomplete(&batch, &incomplete, context.effects)
    }

    fn advance(&mut self, context: &mut Context<History>) -> Result<()> {
        let mut output = Output::new(pair_kinds(&self.sides), context.effects.batches());
        let nulls = vec![0; self.sides[RIGHT].keeping.kinds.len()];
        let has_more = context.state.fire(context.watermark.0, |_, history| {
            let (obsolete_at, History { waiting, versions }) = (history.obsolete_at(), history);
            let next = waiting.front().filter(|(time, _)| obsolete_at.is_none_or(|newer| *time < newer));
            let Some((time, row)) = next else { return versions.forget(1) };
            let version = versions.front().filter(|(since, row)| since <= time && row.key().is_empty());
            let version = version.map(|(_, row)| row.values());
            if let Some(version) = version.or(self.outer.then_some(&nulls)) {
                output.push(RowKind::Insert, &[row.values(), version]);
            }
            waiting.forget(1);
        });
        output.flush();
        context.effects.set_has_more(has_more);
        Ok(())
    }

    fn output_watermark(&self, input: Watermark) -> Watermark {
        rows::held_back(input, 0)
    }
}
