//! Joins two streams by key. Each side's rows are kept for those of the other that are still to come.
//!
//! Regular, interval, window and lookup joins differ only in their [`JoinRetention`]. If rows are kept for
//! ever, a row with no match is emitted at once and retracted when one comes. Otherwise it is emitted when
//! it can have no match any more, so the result is final.
//!
//! `input` tells which rows of a batch can match, `state` holds one key's rows, and `emitter` knows which rows each
//! [`JoinKind`] gives. `temporal` is a bolt of its own, for joins with a versioned table.

mod emitter;
mod input;
pub(crate) mod state;
pub(crate) mod temporal;

use std::ops::RangeInclusive;
use std::time::Duration;

use arrow::array::{AsArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use isobar_dataflow::{Batch, Bolt, Context, Divert, Emit, Result, RowKind, RowsByKey, Watermark};
use isobar_types::{Type, time};
use serde::{Deserialize, Serialize};

use crate::rows::{self, Output};
use crate::{Expr, RowLayout, StateTtl};
use emitter::Emitter;
use input::JoinInput;
use state::{BufferedRow, JoinState};
pub use temporal::TemporalJoin;

/// After this many pairs of rows, the rest of a batch is put off.
const PAIRS_PER_CALL: usize = 1 << 16;
const LEFT: usize = 0;
const RIGHT: usize = 1;

/// Which rows a join gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinKind {
    /// The pairs that match.
    Inner,
    /// Those, and the left rows with no match beside NULLs.
    Left,
    /// Those, and the right rows with no match beside NULLs.
    Right,
    /// Those, and the rows of both sides with no match beside NULLs.
    Full,
    /// The left rows that have a match.
    Semi,
    /// Every left row, and whether it has a match.
    Mark,
}

impl JoinKind {
    /// Whether the result has the right side's columns.
    pub fn gives_pairs(self) -> bool {
        !matches!(self, Self::Semi | Self::Mark)
    }

    /// Whether the rows of that side, 0 or 1, are in the result even without a match.
    pub fn preserves(self, side: usize) -> bool {
        matches!((self, side), (Self::Full, _) | (Self::Left | Self::Mark, LEFT) | (Self::Right, RIGHT))
    }
}

/// How long a join keeps a row for the other side's rows to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinRetention {
    /// Until it is retracted or outlives the time-to-live, as in a regular join.
    Forever,
    /// A right row's time, less a left row's, must be within these bounds.
    Interval {
        /// The least difference, in microseconds. It is included.
        lower: i64,
        /// The greatest difference, in microseconds. It is included.
        upper: i64,
    },
    /// The right side ends and has no watermark. So once there is one, left rows need not be kept.
    Lookup,
}

/// What a join needs to know of its left or its right rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JoinSide {
    /// The columns that it keeps of them.
    pub keeping: RowLayout,
    /// The key columns in which NULL matches nothing.
    pub strict: Vec<usize>,
    /// The column of event time, for [`JoinRetention::Interval`] and a [`TemporalJoin`].
    pub time: Option<usize>,
    /// Whether rows may be retracted.
    pub updating: bool,
}

/// A regular, interval, window or lookup join.
///
/// A row of its output is the kept columns of the left side, and then those of the right or the mark.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    /// Which rows it gives.
    pub kind: JoinKind,
    /// How long it keeps rows.
    pub retention: JoinRetention,
    /// The left and the right.
    pub sides: [JoinSide; 2],
    /// How many of the bolt's inputs make up the left side.
    pub left_inputs: usize,
    /// Which kept columns the rest of the condition reads, and that condition over them alone.
    pub residual: Option<(Vec<bool>, Expr)>,
    /// Which columns of the output are emitted.
    pub wanted: Vec<bool>,
    /// How long a row is kept at most.
    pub lifetime: StateTtl,
}

/// What the residual condition says of the pairs that the first rows of a batch could make.
struct ResidualResults {
    /// Whether it holds for each pair, in the order in which they will be visited.
    holds: BooleanBuffer,
    /// How many of the batch's rows those pairs are of.
    rows_covered: usize,
}

/// A row of a batch, as it is looked up among the other side's.
struct ProbeRow<'a> {
    input: &'a JoinInput<'a>,
    row: usize,
    /// Its kept columns, in the encoding of keys.
    values: &'a [u8],
    /// See [`BufferedRow::time`].
    time: i64,
}

/// The types of a left row's kept columns, and then of a right row's.
fn pair_kinds(sides: &[JoinSide; 2]) -> Vec<Type> {
    sides.iter().flat_map(|side| side.keeping.kinds.clone()).collect()
}

fn left_then_right<'a>(side: usize, own: &'a [u8], other: &'a [u8]) -> [&'a [u8]; 2] {
    if side == LEFT { [own, other] } else { [other, own] }
}

impl Join {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "join";

    /// The times of the other side's rows that this row can match, if that is limited.
    fn matching_times(&self, input: &JoinInput, row: usize) -> Option<RangeInclusive<i64>> {
        let time = input.times?[row];
        let JoinRetention::Interval { lower, upper } = self.retention else { return None };
        let (lower, upper) = if input.side == LEFT { (lower, upper) } else { (-upper, -lower) };
        Some(time.saturating_add(lower)..=time.saturating_add(upper))
    }

    /// The watermark from which a row can have no more matches.
    fn expiry(&self, side: usize, time: i64) -> Option<i64> {
        match (self.retention, side) {
            (JoinRetention::Interval { upper, .. }, LEFT) => Some(rows::passed(time.saturating_add(upper))),
            (JoinRetention::Interval { lower, .. }, _) => Some(rows::passed(time.saturating_sub(lower))),
            (JoinRetention::Lookup, LEFT) => Some(rows::passed(Watermark::START.0)),
            _ => None,
        }
    }

    fn reset_timer(&self, buffers: &mut JoinState) {
        let expiry = |side: usize| self.expiry(side, buffers.rows[side].front()?.time);
        buffers.timer = [LEFT, RIGHT].into_iter().filter_map(expiry).min();
    }

    /// Evaluates the residual condition ahead, a column at a time. A batch changes only its own side, so the results
    /// stay right while its rows are joined.
    fn evaluate_residual(
        &self,
        (read, condition): &(Vec<bool>, Expr),
        input: &JoinInput,
        by_key: &RowsByKey,
        context: &mut Context<JoinState>,
    ) -> Result<ResidualResults> {
        let mut batches = Vec::new();
        let mut pairs = 0;
        let mut rows_covered = 0;
        let mut output = Output::new(pair_kinds(&self.sides), &mut batches).only(read);
        let mut reader = self.sides[input.side].keeping.reader(input.batch);
        'keys: for (key, rows) in by_key.iter() {
            let others = context.state.table_of(key).get(key).map(|buffers| &buffers.rows[1 - input.side]);
            for row in rows.iter().map(|row| *row as usize) {
                if pairs >= PAIRS_PER_CALL {
                    break 'keys;
                }
                rows_covered += 1;
                let Some(others) = others.filter(|others| !others.is_empty() && input.can_match(row)) else {
                    continue;
                };
                let values = reader.values(row);
                for other in others.range(state::within(others, self.matching_times(input, row))) {
                    output.push(RowKind::Insert, &left_then_right(input.side, values, &other.values));
                    pairs += 1;
                }
            }
        }
        output.flush();
        let mut holds = BooleanBufferBuilder::new(pairs);
        for batch in batches {
            for truth in condition.evaluate(&batch)?.as_boolean() {
                holds.append(truth == Some(true));
            }
        }
        Ok(ResidualResults { holds: holds.finish(), rows_covered })
    }

    /// Joins one row that can match. Its candidates are the other side's rows of the right times, and `passes` tells
    /// whether the nth of them meets the residual condition. Returns how many candidates there were.
    fn probe(
        &self,
        ProbeRow { input, row, values, time }: ProbeRow,
        passes: impl Fn(usize) -> bool,
        buffers: &mut JoinState,
        emitter: &mut Emitter,
    ) -> usize {
        let side = input.side;
        let change = input.batch.kind(row);
        let candidates = state::within(&buffers.rows[1 - side], self.matching_times(input, row));
        let is_past = self.expiry(side, time).is_some_and(|expiry| expiry <= input.watermark.0);
        let was_kept = change.weight() < 0 && buffers.remove(side, values);
        if change.weight() < 0 && !was_kept && !is_past {
            // The row has outlived its time-to-live, or never came.
            return candidates.len();
        }
        let mut matches = 0;
        for (_, other) in
            buffers.rows[1 - side].range_mut(candidates.clone()).enumerate().filter(|(at, _)| passes(*at))
        {
            matches += 1;
            let was_matched = other.matches > 0;
            other.matches = other.matches.saturating_add_signed(change.weight());
            let is_first_or_last_match = was_matched != (other.matches > 0);
            if is_first_or_last_match {
                emitter.provisional(RowKind::Delete, 1 - side, &other.values, was_matched);
            }
            emitter.pair(change, left_then_right(side, values, &other.values));
            if is_first_or_last_match {
                emitter.provisional(RowKind::Insert, 1 - side, &other.values, !was_matched);
            }
        }
        if is_past && !was_kept {
            emitter.single(change, side, values, matches > 0);
        } else {
            emitter.provisional(change, side, values, matches > 0);
            if change.weight() > 0 {
                buffers.insert(side, BufferedRow { time, values: values.into(), matches }, &self.sides[side]);
            }
        }
        candidates.len()
    }
}

impl Bolt for Join {
    type Entry = JoinState;

    fn poll(&mut self, context: &mut Context<JoinState>) -> Result<Option<Duration>> {
        self.lifetime.poll(context.state)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<JoinState>) -> Result<()> {
        let input = JoinInput::new(&batch, &self.sides, self.left_inputs, context.watermark);
        let by_key = batch.rows_by_key();
        let evaluate = |residual| self.evaluate_residual(residual, &input, &by_key, context);
        let residual = self.residual.as_ref().map(evaluate).transpose()?;
        let has_done_enough = |rows, pairs| match &residual {
            Some(residual) => rows == residual.rows_covered,
            None => pairs >= PAIRS_PER_CALL,
        };

        let mut late = Vec::new();
        let mut emitter = Emitter::new(self, context.effects.batches());
        let mut reader = self.sides[input.side].keeping.reader(&batch);
        let now = self.lifetime.ttl().map_or(0, |_| time::now());
        let mut done = 0;
        let mut pairs = 0;
        let mut rest = Vec::new();
        for (key, rows) in by_key.iter() {
            if has_done_enough(done, pairs) {
                rest.extend(rows);
                continue;
            }
            context.state.update(key, |buffers| {
                for (at, row) in rows.iter().map(|row| *row as usize).enumerate() {
                    if has_done_enough(done, pairs) {
                        rest.extend(&rows[at..]);
                        break;
                    }
                    done += 1;
                    if input.can_match(row) {
                        let passes =
                            |nth| residual.as_ref().is_none_or(|results| results.holds.value(pairs + nth));
                        let time = input.times.map_or(now, |times| times[row]);
                        let probe_row = ProbeRow { input: &input, row, values: reader.values(row), time };
                        pairs += self.probe(probe_row, passes, buffers, &mut emitter);
                    } else if input.is_late(row) {
                        late.push(row as u32);
                    } else {
                        emitter.single(batch.kind(row), input.side, reader.values(row), false);
                    }
                }
                if let Some(ttl) = self.lifetime.ttl() {
                    buffers.expire_rows(now, ttl);
                }
                self.reset_timer(buffers);
            });
        }
        emitter.flush();
        rest.sort_unstable();
        context.effects.drop_late(late);
        context.effects.defer((!rest.is_empty()).then(|| batch.take(rest)).transpose()?);
        Ok(())
    }

    fn advance(&mut self, context: &mut Context<JoinState>) -> Result<()> {
        let mut emitter = Emitter::new(self, context.effects.batches());
        let watermark = context.watermark.0;
        let has_more = context.state.fire(watermark, |_, buffers| {
            for side in [LEFT, RIGHT] {
                let is_past = |kept: &BufferedRow| {
                    self.expiry(side, kept.time).is_some_and(|expiry| expiry <= watermark)
                };
                while let Some(kept) = buffers.pop_if(side, is_past) {
                    if kept.matches == 0 {
                        emitter.single(RowKind::Insert, side, &kept.values, false);
                    }
                }
            }
            self.reset_timer(buffers);
        });
        emitter.flush();
        context.effects.set_has_more(has_more);
        Ok(())
    }

    fn output_watermark(&self, input: Watermark) -> Watermark {
        match self.retention {
            JoinRetention::Interval { lower, upper } => rows::held_back(input, upper.max(-lower).max(0)),
            _ => input,
        }
    }
}

#[cfg(test)]
mod tests;
