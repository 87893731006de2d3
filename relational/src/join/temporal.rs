//! `FOR SYSTEM_TIME AS OF` an event time: each left row meets the version of its key that held at that time.

use std::time::Duration;

use isobar_dataflow::{Batch, Bolt, Context, Converter, Divert, Emit, KeyGroup, Result, RowKind, Watermark};
use isobar_operator_state::{KeyedState, Runs, Stored};
use serde::{Deserialize, Serialize};

use super::{JoinInput, JoinSide, LEFT, RIGHT};
use crate::StateTtl;
use crate::rows::{self, Output, Row, Timeline};
use crate::stored::version_1;

/// Stands where a version was deleted. It has no values, and a sort key, which no version has.
const TOMBSTONE: Row = Row { key: &[0], values: &[] };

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
    /// When the first version is of no more use. A tombstone that nothing follows needs no successor.
    pub(crate) obsolete_at: Option<i64>,
}

impl TemporalState {
    /// Must follow any change to the versions.
    pub(crate) fn note_versions(&mut self, runs: &mut Runs) {
        let deleted = self.versions.first().filter(|first| first.row == TOMBSTONE).map(|first| first.time);
        self.obsolete_at = self.versions.time(runs, 1).or(deleted);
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
        self.waiting
            .first()
            .map(|first| first.time)
            .into_iter()
            .chain(self.obsolete_at)
            .min()
            .map(rows::passed)
    }

    fn release(&mut self, runs: &mut Runs) {
        self.waiting.clear(runs);
        self.versions.clear(runs);
    }

    fn from_version_1(bytes: &[u8]) -> postcard::Result<(Self, &[u8])> {
        version_1::temporal_state(bytes)
    }
}

impl Bolt for TemporalJoin {
    type Entry = TemporalState;
    const TAKES_DICTIONARIES: bool = true;

    fn poll(&mut self, context: &mut Context<TemporalState>) -> Result<Option<Duration>> {
        self.lifetime.poll(context.state)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<TemporalState>) -> Result<()> {
        let input = JoinInput::new(&batch, &self.sides, self.left_inputs, context.watermark);
        let times = input.times.expect("invariant: both sides have event time");
        let mut reader = self.sides[input.side].keeping.reader(&batch);
        let mut incomplete = Vec::new();
        context.state.update_each_with_runs(batch.rows_by_key().iter(), |_, rows, state, runs| {
            for row in rows.iter().map(|row| *row as usize) {
                match input.side {
                    LEFT if input.is_late(row) => context.effects.drop_late([row as u32]),
                    LEFT => state.waiting.insert(runs, times[row], reader.row(row)),
                    _ if !input.has_key(row) => {}
                    // A late version still counts, or every row after it would be wrong.
                    _ => match batch.kind(row) {
                        RowKind::UpdateBefore => {}
                        RowKind::Delete => state.versions.append(runs, times[row], TOMBSTONE),
                        _ => {
                            let last = state.versions.last(runs).filter(|last| last.row != TOMBSTONE);
                            let last = last.map(|last| last.row.values);
                            match self.sides[RIGHT].keeping.completed(reader.values(row), last) {
                                Some(values) => {
                                    state.versions.append(runs, times[row], Row { key: &[], values: &values })
                                }
                                None => incomplete.push(row),
                            }
                        }
                    },
                }
            }
            state.note_versions(runs);
        });
        rows::reject_incomplete(&batch, &incomplete, context.effects)
    }

    fn advance(&mut self, context: &mut Context<TemporalState>) -> Result<()> {
        let kinds = self.sides.iter().flat_map(|side| side.keeping.kinds.clone()).collect();
        let mut output = Output::new(kinds, context.effects.batches());
        let nulls = vec![0; self.sides[RIGHT].keeping.kinds.len()];
        let has_more = context.state.fire_with_runs(context.watermark.0, |_, state, runs| {
            let next =
                state.waiting.first().filter(|next| state.obsolete_at.is_none_or(|newer| next.time < newer));
            let Some(next) = next else {
                state.versions.forget(runs, 1);
                return state.note_versions(runs);
            };
            let version =
                state.versions.first().filter(|first| first.time <= next.time && first.row != TOMBSTONE);
            let version = version.map(|version| version.row.values);
            if let Some(version) = version.or(self.outer.then_some(&nulls)) {
                output.push(RowKind::Insert, &[next.row.values, version]);
            }
            state.waiting.forget(runs, 1);
        });
        output.flush();
        context.effects.set_has_more(has_more);
        Ok(())
    }

    fn output_watermark(&self, input: Watermark) -> Watermark {
        rows::held_back(input, 0)
    }

    fn convert(
        &mut self,
        converter: &Converter,
        group: KeyGroup,
        state: &mut KeyedState<TemporalState>,
    ) -> Result<()> {
        state.table(group).rewrite_all(|state, runs| {
            state.waiting.convert(runs, converter.rows(LEFT), |_| true)?;
            state.versions.convert(runs, converter.rows(RIGHT), |row| row != TOMBSTONE)
        })
    }
}
