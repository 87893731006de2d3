//! Joins each row of a batch with the other side's rows of its key, and then keeps it.
//!
//! One call looks at a bounded number of pairs and puts the rest off, if need be in the middle of a row. So its output
//! is bounded however many rows a key has.

use std::ops::Range;
use std::time::Duration;

use arrow::array::AsArray;
use arrow::buffer::BooleanBuffer;
use isobar_dataflow::{
    Batch, Bolt, Context, Converter, Divert, Emit, KeyGroup, Result, RowKind, RowsByKey, Watermark,
};
use isobar_operator_state::{KeyedState, List, Runs, Table};
use isobar_types::time;

use super::emitter::Emitter;
use super::pairs::Pairs;
use super::state::{BufferedRow, JoinState};
use super::{Join, JoinInput, JoinRetention, LEFT, RIGHT};
use crate::Expr;
use crate::rows::{self, BATCH_BYTES, Reader};

pub const PAIRS_PER_CALL: usize = 1 << 16;
/// A stored row counts as one more pair for each time that it has this many bytes. One call thus gathers 4 MiB at
/// most, of which several copies are alive at once.
const BYTES_PER_PAIR: usize = 64;
/// A timer drops this many of a side's rows at most, and is then due again.
const EXPIRED_PER_VISIT: usize = 256;

/// The bolt of a [`Join`].
pub struct Joiner {
    join: Join,
    /// How far the first of the rows that were put off has come.
    resumed: Begun,
}

/// A row that has met some of its candidates, which are the other side's rows of the right times.
#[derive(Clone, Copy, Default)]
struct Begun {
    candidates: usize,
    matches: u64,
}

/// Counts the pairs of one call. Both passes over a batch go by one, and so see the same pairs.
struct Budget {
    pairs: usize,
    /// The same, with large rows counted several times.
    spent: usize,
    /// How far the next row has come.
    begun: Begun,
}

impl Budget {
    fn new(begun: Begun) -> Self {
        Self { pairs: 0, spent: 0, begun }
    }

    fn is_spent(&self) -> bool {
        self.spent >= PAIRS_PER_CALL
    }

    /// The next of a row's candidates, which are at these positions among the `stored` rows.
    #[inline]
    fn choose(&mut self, stored: &List, all: &Range<usize>) -> Range<usize> {
        let cost = 1 + stored.first().map_or(0, <[u8]>::len) / BYTES_PER_PAIR;
        let start = all.start + std::mem::take(&mut self.begun.candidates);
        let mut chosen = start..all.end;
        if self.spent + chosen.len() * cost > PAIRS_PER_CALL {
            chosen.end = start + PAIRS_PER_CALL.saturating_sub(self.spent).div_ceil(cost);
        }
        self.pairs += chosen.len();
        self.spent += chosen.len() * cost;
        chosen
    }
}

/// One call's pass over a batch.
struct Probing<'a> {
    join: &'a Join,
    input: &'a JoinInput<'a>,
    reader: Reader<'a>,
    emitter: Emitter<'a>,
    budget: Budget,
    /// Whether the residual condition holds for each pair of the call.
    holds: Option<BooleanBuffer>,
    /// The time, if rows have a time-to-live.
    now: Option<i64>,
}

impl Joiner {
    pub fn new(mut join: Join) -> Result<Self> {
        if let Some((_, condition)) = &mut join.residual {
            *condition = condition.prepared();
        }
        Ok(Self { join, resumed: Begun::default() })
    }

    /// Evaluates the residual condition ahead, a column at a time. A batch changes only its own side, so the results
    /// stay right while its rows are joined.
    fn evaluate_residual(
        &self,
        (read, condition): &(Vec<bool>, Expr),
        input: &JoinInput,
        by_key: &RowsByKey,
        context: &mut Context<JoinState>,
    ) -> Result<BooleanBuffer> {
        let other = 1 - input.side;
        let mut budget = Budget::new(self.resumed);
        let mut pairs = Pairs::new(&self.join.sides, Some(input));
        for (key, rows) in by_key.iter() {
            if budget.is_spent() {
                break;
            }
            let Some((buffers, runs)) = context.state.table_of(key).get_with_runs(key) else { continue };
            pairs.next_key();
            for row in rows.iter().filter(|row| input.can_match(**row as usize)) {
                let all = buffers.within(runs, other, self.join.matching_times(input, *row as usize));
                for position in pairs.copy_all(
                    other,
                    &buffers.rows[other],
                    runs,
                    budget.choose(&buffers.rows[other], &all),
                ) {
                    pairs.push(input.side, *row, position);
                }
            }
        }
        let count = pairs.len();
        if count == 0 {
            return Ok(BooleanBuffer::new_unset(0));
        }
        let results = condition.evaluate(&Batch::new(pairs.into_columns(read)?, count))?;
        Ok(crate::expression::rows_where(results.as_boolean(), true))
    }
}

impl Probing<'_> {
    /// Joins one row that can match. Returns false if it has candidates left for the next call.
    #[inline]
    fn probe(&mut self, row: u32, buffers: &mut JoinState, runs: &mut Runs) -> bool {
        let Self { join, input, .. } = *self;
        let side = input.side;
        let change = input.batch.kind(row as usize);
        let time = input.times.map(|times| times[row as usize]).or(self.now);
        let is_past = join.expiry(side, time).is_some_and(|expiry| expiry <= input.watermark.0);
        let retracted = (change.weight() < 0)
            .then(|| buffers.find(runs, side, self.reader.values(row as usize)))
            .flatten();
        // It has outlived its time-to-live, or never came.
        let is_unknown = change.weight() < 0 && retracted.is_none() && !is_past;

        let all = buffers.within(runs, 1 - side, join.matching_times(input, row as usize));
        let first_pair = self.budget.pairs;
        let chosen = self.budget.choose(&buffers.rows[1 - side], &all);
        let mut matches = std::mem::take(&mut self.budget.begun.matches);
        if !is_unknown && !chosen.is_empty() {
            matches += self.meet(row, chosen.clone(), first_pair, buffers, runs);
        }
        if chosen.end < all.end {
            self.budget.begun = Begun { candidates: chosen.end - all.start, matches };
            return false;
        }

        if let Some(at) = retracted {
            buffers.rows[side].remove(runs, at..at + 1);
            self.emitter.provisional(change, side, row, matches > 0);
        } else if is_past {
            self.emitter.single(change, side, row, matches > 0);
        } else if !is_unknown {
            self.emitter.provisional(change, side, row, matches > 0);
            let matches = join.kind.counts_matches(side).then_some(matches);
            let kept = BufferedRow { matches, time, values: self.reader.values(row as usize) };
            buffers.insert(runs, side, kept, &join.sides[side]);
        }
        true
    }

    /// Emits what a row gives with these candidates, of which the first makes the call's pair `first_pair`. Returns how
    /// many it matches.
    #[inline]
    fn meet(
        &mut self,
        row: u32,
        chosen: Range<usize>,
        first_pair: usize,
        buffers: &mut JoinState,
        runs: &mut Runs,
    ) -> u64 {
        let Self { join, input, emitter, holds, .. } = self;
        let side = input.side;
        let other = 1 - side;
        let change = input.batch.kind(row as usize);
        let mut passes = (first_pair..).map(|pair| holds.as_ref().is_none_or(|holds| holds.value(pair)));
        if !join.kind.gives_pairs() && side == LEFT {
            return passes.take(chosen.len()).filter(|passes| *passes).count() as u64;
        }
        let mut positions = emitter.pairs.copy_all(other, &buffers.rows[other], runs, chosen.clone());
        let mut matches = 0;
        if !join.kind.counts_matches(other) {
            for (position, _) in positions.zip(passes).filter(|(_, passes)| *passes) {
                matches += 1;
                emitter.pair(change, side, row, position);
            }
            return matches;
        }
        buffers.rows[other].for_each_mut(runs, chosen, |record| {
            let (Some(position), Some(true)) = (positions.next(), passes.next()) else { return };
            matches += 1;
            let (before, now) = BufferedRow::count_match(record, change.weight());
            let is_first_or_last_match = (before > 0) != (now > 0);
            if is_first_or_last_match {
                emitter.provisional(RowKind::Delete, other, position, before > 0);
            }
            emitter.pair(change, side, row, position);
            if is_first_or_last_match {
                emitter.provisional(RowKind::Insert, other, position, now > 0);
            }
        });
        matches
    }

    /// Joins as many of one key's rows as the budget allows, and returns how many those are.
    fn join_rows(
        &mut self,
        rows: &[u32],
        buffers: &mut JoinState,
        runs: &mut Runs,
        late: &mut Vec<u32>,
    ) -> usize {
        let input = self.input;
        self.emitter.pairs.next_key();
        let mut done = 0;
        for &row in rows {
            if input.is_late(row as usize) {
                late.push(row);
            } else if !input.has_key(row as usize) {
                self.emitter.single(input.batch.kind(row as usize), input.side, row, false);
            } else if !self.probe(row, buffers, runs) {
                break;
            }
            done += 1;
        }
        if let Some((now, ttl)) = self.now.zip(self.join.lifetime.ttl()).filter(|_| done == rows.len()) {
            buffers.expire_rows(runs, now, ttl);
        }
        self.join.reset_timer(buffers);
        done
    }
}

impl Bolt for Joiner {
    type Entry = JoinState;
    const TAKES_DICTIONARIES: bool = true;

    fn poll(&mut self, context: &mut Context<JoinState>) -> Result<Option<Duration>> {
        self.join.lifetime.poll(context.state)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<JoinState>) -> Result<()> {
        let join = &self.join;
        let input = &JoinInput::new(&batch, &join.sides, join.left_inputs, context.watermark);
        let by_key = batch.rows_by_key();
        let evaluate = |residual| self.evaluate_residual(residual, input, &by_key, context);
        let mut probing = Probing {
            join,
            input,
            holds: join.residual.as_ref().map(evaluate).transpose()?,
            reader: join.sides[input.side].keeping.reader(&batch),
            emitter: Emitter::new(join, Some(input)),
            budget: Budget::new(self.resumed),
            now: join.lifetime.ttl().map(|_| time::now()),
        };
        let mut late = Vec::new();
        // A row that is half done comes first.
        let mut rest = Vec::new();
        context.state.update_each_with_runs(by_key.iter(), |_, rows, buffers, runs| {
            let done = if rest.is_empty() { probing.join_rows(rows, buffers, runs, &mut late) } else { 0 };
            rest.extend_from_slice(&rows[done..]);
        });
        self.resumed = probing.budget.begun;
        probing.emitter.finish(context.effects.batches())?;
        context.effects.drop_late(late);
        context.effects.defer((!rest.is_empty()).then(|| batch.take(rest)).transpose()?);
        Ok(())
    }

    fn advance(&mut self, context: &mut Context<JoinState>) -> Result<()> {
        let join = &self.join;
        let mut emitter = Emitter::new(join, None);
        let mut full = Vec::new();
        let watermark = context.watermark.0;
        let has_more = context.state.fire_with_runs(watermark, |_, buffers, runs| {
            for side in [LEFT, RIGHT] {
                let is_past = |record: &[u8]| {
                    join.expiry(side, BufferedRow::read(record).time)
                        .is_some_and(|expiry| expiry <= watermark)
                };
                let rows = &mut buffers.rows[side];
                let past = 0..rows.partition_point(runs, is_past).min(EXPIRED_PER_VISIT);
                if join.kind.preserves(side) {
                    rows.for_each(runs, past.clone(), |record| {
                        let kept = BufferedRow::read(record);
                        if kept.matches == Some(0) {
                            let position = emitter.pairs.copy(side, kept.values);
                            emitter.single(RowKind::Insert, side, position, false);
                        }
                    });
                }
                rows.remove(runs, past);
            }
            join.reset_timer(buffers);
            if emitter.pairs.copied_bytes() > BATCH_BYTES {
                full.push(std::mem::replace(&mut emitter, Emitter::new(join, None)));
            }
        });
        for emitter in full.into_iter().chain([emitter]) {
            emitter.finish(context.effects.batches())?;
        }
        context.effects.set_has_more(has_more);
        Ok(())
    }

    fn list_rows(&self, table: &mut Table<JoinState>) -> Result<Vec<Batch>> {
        self.join.list_rows(table)
    }

    fn output_watermark(&self, input: Watermark) -> Watermark {
        match self.join.retention {
            JoinRetention::Interval { lower, upper } => rows::held_back(input, upper.max(-lower).max(0)),
            _ => input,
        }
    }

    fn convert(
        &mut self,
        converter: &Converter,
        group: KeyGroup,
        state: &mut KeyedState<JoinState>,
    ) -> Result<()> {
        for side in [LEFT, RIGHT] {
            let Some(converter) = converter.rows(side) else { continue };
            let is_sorted = self.join.sides[side].updating;
            state
                .table(group)
                .rewrite_all(|buffers, runs| buffers.convert(runs, side, converter, is_sorted))?;
        }
        Ok(())
    }
}
