//! `GROUP BY` without a window: keeps every group, and emits its net change for each batch.

use std::time::Duration;

use isobar_dataflow::{Batch, Bolt, Context, Converter, Emit, KeyGroup, Result, RowKind, Watermark};
use isobar_operator_state::{Key, KeyedState, Runs, Stored, Table};
use serde::{Deserialize, Serialize};

use super::{Aggregation, Arguments, Group, Partials};
use crate::StateTtl;

/// An updating aggregate: what it computes, how long it keeps a group that gets no rows, and what it makes of none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupAggregate(pub Aggregation, pub StateTtl, #[serde(default)] pub WhenEmpty);

/// What an aggregate with no key gives if its input ends with no rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum WhenEmpty {
    /// No row, as in a stream.
    #[default]
    Nothing,
    /// Its one row, with counts of zero, as in standard SQL.
    OneRow,
}

impl GroupAggregate {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "group-aggregate";
}

/// One key's accumulators, and how many rows are in them.
#[derive(Clone, Default)]
pub struct GroupState {
    /// A group whose rows have all been retracted disappears.
    pub(crate) rows: i64,
    pub(crate) group: Group,
}

impl GroupState {
    /// Applies changes in order. A group that is absent has nothing to retract, and one that empties starts afresh.
    fn apply_changes(
        &mut self,
        aggregation: &Aggregation,
        arguments: &Arguments,
        batch: &Batch,
        rows: &[u32],
        runs: &mut Runs,
    ) {
        let mut start = 0;
        for (at, row) in rows.iter().enumerate() {
            self.rows = (self.rows + batch.kind(*row as usize).weight()).max(0);
            if self.rows == 0 {
                std::mem::replace(&mut self.group, Group::new(aggregation)).release(runs);
                start = at + 1;
            }
        }
        self.group.add(arguments, &rows[start..], runs);
    }
}

impl Stored for GroupState {
    fn is_vacant(&self) -> bool {
        self.rows == 0
    }

    fn heap_bytes(&self) -> usize {
        self.group.heap_bytes()
    }

    fn release(&mut self, runs: &mut Runs) {
        self.group.release(runs);
    }
}

impl Bolt for GroupAggregate {
    type Entry = GroupState;
    const TAKES_DICTIONARIES: bool = true;

    fn poll(&mut self, context: &mut Context<GroupState>) -> Result<Option<Duration>> {
        let Self(_, lifetime, _) = self;
        lifetime.poll(context.state)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<GroupState>) -> Result<()> {
        let Self(aggregation, lifetime, _) = &*self;
        let arguments = Arguments::new(aggregation, &batch);
        let partials = Partials::of(&batch, aggregation);
        context.effects.count_merged(partials.map_or(0, Partials::merged_rows));
        let mut results = aggregation.output(false, context.effects.batches());
        let mut before = Vec::new();
        let mut after = Vec::new();
        context.state.update_each_with_runs(batch.rows_by_key().iter(), |key, rows, state, runs| {
            before.clear();
            after.clear();
            let existed = !state.is_vacant();
            if existed {
                before.extend(state.group.results(aggregation));
            } else {
                state.group = Group::new(aggregation);
            }
            if aggregation.retracting {
                state.apply_changes(aggregation, &arguments, &batch, rows, runs);
            } else if let Some(partials) = partials {
                state.rows += rows.iter().map(|row| partials.rows(*row) as i64).sum::<i64>();
                partials.add(&mut state.group, aggregation, &arguments, rows, runs);
            } else {
                state.rows += rows.len() as i64;
                state.group.add(&arguments, rows, runs);
            }
            state.group.overflow_if_large(aggregation, runs);
            after.extend(state.group.results(aggregation));
            match (existed, !state.is_vacant()) {
                (false, true) => results.push_values(RowKind::Insert, key.bytes, after.drain(..)),
                (true, false) => results.push_values(RowKind::Delete, key.bytes, before.drain(..)),
                // Under a time-to-live, what follows must hear that the group is alive.
                (true, true) if before != after || lifetime.ttl().is_some() => {
                    results.push_values(RowKind::UpdateBefore, key.bytes, before.drain(..));
                    results.push_values(RowKind::UpdateAfter, key.bytes, after.drain(..));
                }
                _ => {}
            }
        });
        results.flush();
        Ok(())
    }

    fn advance(&mut self, context: &mut Context<GroupState>) -> Result<()> {
        let Self(aggregation, _, when_empty) = &*self;
        let key = Key::new(b"");
        let is_owner = context.state.owns(context.state.key_groups().of(key));
        if *when_empty == WhenEmpty::Nothing || context.watermark != Watermark::END || !is_owner {
            return Ok(());
        }
        let mut results = aggregation.output(false, context.effects.batches());
        context.state.update(key, |state| {
            if state.is_vacant() {
                // It counts as a row, so that a resumed job does not emit it again.
                *state = GroupState { rows: 1, group: Group::new(aggregation) };
                results.push_values(RowKind::Insert, key.bytes, state.group.results(aggregation));
            }
        });
        results.flush();
        Ok(())
    }

    fn convert(
        &mut self,
        converter: &Converter,
        group: KeyGroup,
        state: &mut KeyedState<GroupState>,
    ) -> Result<()> {
        let Some(sources) = &converter.accumulators else { return Ok(()) };
        let Self(aggregation, ..) = self;
        state.table(group).rewrite_all(|state, runs| {
            state.group.convert(aggregation, sources, runs);
            Ok(())
        })
    }

    fn list_rows(&self, table: &mut Table<GroupState>) -> Result<Vec<Batch>> {
        let mut batches = Vec::new();
        let mut output = self.0.output(false, &mut batches);
        table
            .for_each(|key, state, _| output.push_values(RowKind::Insert, key, state.group.results(&self.0)));
        output.flush();
        Ok(batches)
    }
}
