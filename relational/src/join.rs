//! Joins two streams by key. Each side's rows are kept for those of the other that are still to come.
//!
//! Regular, interval, window and lookup joins differ only in their [`Retention`]. If rows are kept for
//! ever, a row with no match is emitted at once and retracted when one comes. Otherwise it is emitted when
//! it can have no match any more, so the result is final.

mod arrival;
mod emitter;
pub(crate) mod sides;
pub(crate) mod temporal;

use std::ops::RangeInclusive;
use std::time::Duration;

use arrow::array::{AsArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use isobar_dataflow::{Batch, Bolt, Context, Divert, Emit, Result, RowKind, RowsByKey, Watermark};
use isobar_types::{Type, time};
use serde::{Deserialize, Serialize};

use crate::rows::{self, Output};
use crate::{Expr, Lifetime, RowLayout};
use arrival::Arrival;
use emitter::Emitter;
use sides::{Kept, Sides};
pub use temporal::TemporalJoin;

/// After this many pairs of rows, the rest of a batch is put off.
const PAIRS_PER_CALL: usize = 1 << 16;
const LEFT: usize = 0;
const RIGHT: usize = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    /// The left rows that have a match.
    Semi,
    /// Every left row, and whether it has a match.
    Mark,
}

impl JoinKind {
    pub fn gives_pairs(self) -> bool {
        !matches!(self, Self::Semi | Self::Mark)
    }

    /// Whether the rows of that side, 0 or 1, are in the result even without a match.
    pub fn preserves(self, side: usize) -> bool {
        matches!((self, side), (Self::Full, _) | (Self::Left | Self::Mark, LEFT) | (Self::Right, RIGHT))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Retention {
    Forever,
    /// A right row's time, less a left row's, must be within these bounds.
    Interval {
        lower: i64,
        upper: i64,
    },
    /// The right side ends and has no watermark. So once there is one, left rows need not be kept.
    Lookup,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JoinSide {
    pub keeping: RowLayout,
    /// The key columns in which NULL matches nothing.
    pub strict: Vec<usize>,
    /// For [`Retention::Interval`].
    pub time: Option<usize>,
    pub updating: bool,
}

/// A row of its output is the kept columns of the left side, and then those of the right or the mark.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    pub kind: JoinKind,
    pub retention: Retention,
    pub sides: [JoinSide; 2],
    /// How many of the bolt's inputs make up the left side.
    pub left_inputs: usize,
    /// Which kept columns the rest of the condition reads, and that condition over them alone.
    pub residual: Option<(Vec<bool>, Expr)>,
    /// Which columns of the output are emitted.
    pub wanted: Vec<bool>,
    pub lifetime: Lifetime,
}

fn pair_kinds(sides: &[JoinSide; 2]) -> Vec<Type> {
    sides.iter().flat_map(|side| side.keeping.kinds.clone()).collect()
}

fn in_order<'a>(side: usize, own: &'a [u8], other: &'a [u8]) -> [&'a [u8]; 2] {
    if side == LEFT { [own, other] } else { [other, own] }
}

impl Join {
    pub const KIND: &str = "join";

    /// The times of the other side's rows that this row can match, if that is limited.
    fn reach(&self, arrival: &Arrival, row: usize) -> Option<RangeInclusive<i64>> {
        let (Retention::Interval { lower, upper }, time) = (self.retention, arrival.times?[row]) else {
            return None;
        };
        let (lower, upper) = if arrival.side == LEFT { (lower, upper) } else { (-upper, -lower) };
        Some(time.saturating_add(lower)..=time.saturating_add(upper))
    }

    /// The watermark from which a row can have no more matches.
    fn expiry(&self, side: usize, time: i64) -> Option<i64> {
        match (self.retention, side) {
            (Retention::Interval { upper, .. }, LEFT) => Some(rows::passed(time.saturating_add(upper))),
            (Retention::Interval { lower, .. }, _) => Some(rows::passed(time.saturating_sub(lower))),
            (Retention::Lookup, LEFT) => Some(rows::passed(Watermark::START.0)),
            _ => None,
        }
    }

    fn reset_timer(&self, sides: &mut Sides) {
        let expiry = |side: usize| self.expiry(side, sides.rows[side].front()?.time);
        sides.timer = [LEFT, RIGHT].into_iter().filter_map(expiry).min();
    }

    /// Evaluates the residual condition for all the pairs that the first rows could make, in the order in
    /// which they will be visited. A batch changes only its own side, so these stay right. Also returns how
    /// many rows they cover.
    fn judge(
        &self,
        (read, condition): &(Vec<bool>, Expr),
        arrival: &Arrival,
        by_key: &RowsByKey,
        context: &mut Context<Sides>,
    ) -> Result<(BooleanBuffer, usize)> {
        let (mut batches, mut pairs, mut covered) = (Vec::new(), 0, 0);
        let mut output = Output::new(pair_kinds(&self.sides), &mut batches).only(read);
        let mut reader = self.sides[arrival.side].keeping.reader(arrival.batch);
        'keys: for (key, rows) in by_key.iter() {
            let others = context.state.table(key.group()).get(key).map(|sides| &sides.rows[1 - arrival.side]);
            for row in rows.iter().map(|row| *row as usize) {
                if pairs >= PAIRS_PER_CALL {
                    break 'keys;
                }
                covered += 1;
                let Some(others) = others.filter(|it| !it.is_empty() && arrival.can_match(row)) else {
                    continue;
                };
                let values = reader.values(row);
                for other in others.range(sides::within(others, self.reach(arrival, row))) {
                    output.push(RowKind::Insert, &in_order(arrival.side, values, &other.values));
                    pairs += 1;
                }
            }
        }
        output.flush();
        let mut verdicts = BooleanBufferBuilder::new(pairs);
        for batch in batches {
            let holds = condition.evaluate(&batch)?;
            holds.as_boolean().iter().for_each(|verdict| verdicts.append(verdict == Some(true)));
        }
        Ok((verdicts.finish(), covered))
    }

    /// Joins one row that can match. `passes` tells whether the nth row in its reach does. Returns how many
    /// rows were in reach.
    fn meet(
        &self,
        (arrival, row, values): (&Arrival, usize, &[u8]),
        time: i64,
        passes: impl Fn(usize) -> bool,
        sides: &mut Sides,
        emitter: &mut Emitter,
    ) -> usize {
        let (side, change) = (arrival.side, arrival.batch.kind(row));
        let reach = sides::within(&sides.rows[1 - side], self.reach(arrival, row));
        let is_past = self.expiry(side, time).is_some_and(|expiry| expiry <= arrival.watermark.0);
        let was_kept = change.weight() < 0 && sides.remove(side, values);
        if change.weight() < 0 && !was_kept && !is_past {
            // The row has outlived its time-to-live, or never came.
            return reach.len();
        }
        let mut matches = 0;
        for (_, other) in
            sides.rows[1 - side].range_mut(reach.clone()).enumerate().filter(|(at, _)| passes(*at))
        {
            matches += 1;
            let was_matched = other.matches > 0;
            other.matches = other.matches.saturating_add_signed(change.weight());
            let turns = was_matched != (other.matches > 0);
            if turns {
                emitter.for_now(RowKind::Delete, 1 - side, &other.values, was_matched);
            }
            emitter.pair(change, in_order(side, values, &other.values));
            if turns {
                emitter.for_now(RowKind::Insert, 1 - side, &other.values, !was_matched);
            }
        }
        if is_past && !was_kept {
            emitter.alone(change, side, values, matches > 0);
        } else {
            emitter.for_now(change, side, values, matches > 0);
            if change.weight() > 0 {
                sides.insert(side, Kept { time, values: values.into(), matches }, &self.sides[side]);
            }
        }
        reach.len()
    }
}

impl Bolt for Join {
    type Entry = Sides;

    fn poll(&mut self, context: &mut Context<Sides>) -> Result<Option<Duration>> {
        self.lifetime.poll(context.state)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<Sides>) -> Result<()> {
        let arrival = Arrival::new(&batch, &self.sides, self.left_inputs, context.watermark);
        let by_key = batch.rows_by_key();
        let judged =
            self.residual.as_ref().map(|it| self.judge(it, &arrival, &by_key, context)).transpose()?;
        let has_done_enough =
            |rows, pairs| judged.as_ref().map_or(pairs >= PAIRS_PER_CALL, |it| rows == it.1);

        let mut late = Vec::new();
        let mut emitter = Emitter::new(self, context.effects.batches());
        let mut reader = self.sides[arrival.side].keeping.reader(&batch);
        let now = self.lifetime.ttl().map_or(0, |_| time::now());
        let (mut done, mut pairs, mut rest) = (0, 0, Vec::new());
        for (key, rows) in by_key.iter() {
            if has_done_enough(done, pairs) {
                rest.extend(rows);
                continue;
            }
            context.state.update(key, |sides| {
                for (at, row) in rows.iter().map(|row| *row as usize).enumerate() {
                    if has_done_enough(done, pairs) {
                        rest.extend(&rows[at..]);
                        break;
                    }
                    done += 1;
                    if arrival.can_match(row) {
                        let passes = |nth| judged.as_ref().is_none_or(|it| it.0.value(pairs + nth));
                        let time = arrival.times.map_or(now, |times| times[row]);
                        pairs +=
                            self.meet((&arrival, row, reader.values(row)), time, passes, sides, &mut emitter);
                    } else if arrival.is_late(row) {
                        late.push(row as u32);
                    } else {
                        emitter.alone(batch.kind(row), arrival.side, reader.values(row), false);
                    }
                }
                if let Some(ttl) = self.lifetime.ttl() {
                    sides.forget_the_old(now, ttl);
                }
                self.reset_timer(sides);
            });
        }
        emitter.flush();
        rest.sort_unstable();
        context.effects.drop_late(late);
        context.effects.put_off((!rest.is_empty()).then(|| batch.take(rest)).transpose()?);
        Ok(())
    }

    fn advance(&mut self, context: &mut Context<Sides>) -> Result<()> {
        let (mut emitter, watermark) = (Emitter::new(self, context.effects.batches()), context.watermark.0);
        let has_more = context.state.fire(watermark, |_, sides| {
            for side in [LEFT, RIGHT] {
                let is_past =
                    |kept: &Kept| self.expiry(side, kept.time).is_some_and(|expiry| expiry <= watermark);
                while let Some(kept) = sides.pop_if(side, is_past) {
                    if kept.matches == 0 {
                        emitter.alone(RowKind::Insert, side, &kept.values, false);
                    }
                }
            }
            self.reset_timer(sides);
        });
        emitter.flush();
        context.effects.set_has_more(has_more);
        Ok(())
    }

    fn output_watermark(&self, input: Watermark) -> Watermark {
        match self.retention {
            Retention::Interval { lower, upper } => rows::held_back(input, upper.max(-lower).max(0)),
            _ => input,
        }
    }
}

#[cfg(test)]
mod tests;
