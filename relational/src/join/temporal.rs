//! `FOR SYSTEM_TIME AS OF` an event time: each left row meets the version of its key that held at that time.

use std::time::Duration;

use isobar_dataflow::{Batch, Bolt, Context, Divert, Emit, Result, RowKind, Watermark};
use isobar_operator_state::Stored;
use serde::{Deserialize, Serialize};

use super::{JoinInput, JoinSide, LEFT, RIGHT, pair_kinds};
use crate::StateTtl;
use crate::rows::{self, Output, Row, Timeline};

/// A join with a versioned table.
///
/// A row of its output is the kept columns of the left side, and then those of the right.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TemporalJoin {
    /// Whether a left row with no version is emitted too.
    pub outer: bool,
    /// The rows to join, and the changes to the table. Both have event time, and neither has sort keys.
    pub sides: [JoinSide; 2],
    /// How many of the bolt's inputs make up the left side.
    pub left_inputs: usize,
    /// How long a key that gets no rows is kept.
    pub lifetime: StateTtl,
}

impl TemporalJoin {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "temporal-join";
}

/// One key's rows of both sides.
#[derive(Clone, Default)]
pub struct TemporalState {
    /// Left rows that wait until all versions up to their time have come.
    pub(crate) waiting: Timeline,
    /// The first is dropped when the watermark passes the second. A deletion is a tombstone.
    pub(crate) versions: Timeline,
}

impl TemporalState {
    /// When the first version is of no more use. A tombstone that nothing follows needs no successor.
    fn obsolete_at(&self) -> Option<i64> {
        let deleted = || self.versions.front().filter(|(_, row)| row.is_tombstone()).map(|(time, _)| *time);
        self.versions.time(1).or_else(deleted)
    }
}

impl Stored for TemporalState {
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
    type Entry = TemporalState;

    fn poll(&mut self, context: &mut Context<TemporalState>) -> Result<Option<Duration>> {
        self.lifetime.poll(context.state)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<TemporalState>) -> Result<()> {
        let input = JoinInput::new(&batch, &self.sides, self.left_inputs, context.watermark);
        let times = input.times.expect("invariant: both sides have event time");
        let mut reader = self.sides[input.side].keeping.reader(&batch);
        let mut incomplete = Vec::new();
        context.state.update_each(batch.rows_by_key().iter(), |_, rows, state| {
            for row in rows.iter().map(|row| *row as usize) {
                match input.side {
                    LEFT if input.is_late(row) => context.effects.drop_late([row as u32]),
                    LEFT => state.waiting.insert(times[row], reader.row(row)),
                    _ if !input.has_key(row) => {}
                    // A late version still counts, or every row after it would be wrong.
                    _ => match batch.kind(row) {
                        RowKind::UpdateBefore => {}
                        RowKind::Delete => state.versions.append(times[row], Row::tombstone()),
                        _ => {
                            let last = state
                                .versions
                                .back()
                                .map(|(_, last)| last)
                                .filter(|last| !last.is_tombstone());
                            match self.sides[RIGHT].keeping.completed(reader.row(row), last) {
                                Some(whole) => state.versions.append(times[row], whole),
                                None => incomplete.push(row),
                            }
                        }
                    },
                }
            }
        });
        rows::reject_incomplete(&batch, &incomplete, context.effects)
    }

    fn advance(&mut self, context: &mut Context<TemporalState>) -> Result<()> {
        let mut output = Output::new(pair_kinds(&self.sides), context.effects.batches());
        let nulls = vec![0; self.sides[RIGHT].keeping.kinds.len()];
        let has_more = context.state.fire(context.watermark.0, |_, state| {
            let obsolete_at = state.obsolete_at();
            let TemporalState { waiting, versions } = state;
            let next = waiting.front().filter(|(time, _)| obsolete_at.is_none_or(|newer| *time < newer));
            let Some((time, row)) = next else { return versions.forget(1) };
            let version = versions.front().filter(|(since, row)| since <= time && !row.is_tombstone());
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
