//! `GROUP BY` without a window: keeps every group, and emits its net change for each batch.

use std::time::Duration;

use isobar_dataflow::{Batch, Bolt, Context, Result, RowKind};
use isobar_operator_state::Stored;
use serde::{Deserialize, Serialize};

use super::{Aggregation, Arguments, Group};
use crate::Lifetime;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupAggregate(pub Aggregation, pub Lifetime);

impl GroupAggregate {
    pub const KIND: &str = "group-aggregate";
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    /// A group whose rows have all been retracted disappears.
    rows: i64,
    group: Group,
}

impl Stored for Tally {
    fn is_vacant(&self) -> bool {
        self.rows == 0
    }

    fn heap_bytes(&self) -> usize {
        self.group.heap_bytes()
    }
}

impl Bolt for GroupAggregate {
    type Entry = Tally;

    fn poll(&mut self, context: &mut Context<Tally>) -> Result<Option<Duration>> {
        self.1.poll(context.state)
    }

    fn process(&mut self, batch: Batch, context: &mut Context<Tally>) -> Result<()> {
        let aggregation = &self.0;
        let arguments = Arguments::new(aggregation, &batch);
        let mut results = aggregation.output(false, &mut context.effects.batches);
        let (mut before, mut after) = (Vec::new(), Vec::new());
        context.state.update_each(batch.rows_by_key().iter(), |key, rows, tally| {
            before.clear();
            after.clear();
            let existed = !tally.is_vacant();
            if existed {
                before.extend(tally.group.results(aggregation));
            } else {
                tally.group = Group::new(aggregation);
            }
            let weight = |row: &u32| batch.kind(*row as usize).weight();
            if aggregation.retracting && self.1.ttl().is_some() {
                // A group that has outlived its time-to-live has nothing to retract.
                for row in rows {
                    if tally.rows + weight(row) >= 0 {
                        tally.rows += weight(row);
                        tally.group.add(&arguments, &[*row]);
                    }
                }
            } else {
                tally.rows += rows.iter().map(weight).sum::<i64>();
                assert!(tally.rows >= 0, "invariant: a retraction follows the row that it retracts");
                tally.group.add(&arguments, rows);
            }
            after.extend(tally.group.results(aggregation));
            match (existed, !tally.is_vacant()) {
                (false, true) => results.push_values(RowKind::Insert, key.bytes, after.drain(..)),
                (true, false) => results.push_values(RowKind::Delete, key.bytes, before.drain(..)),
                (true, true) if before != after => {
                    results.push_values(RowKind::UpdateBefore, key.bytes, before.drain(..));
                    results.push_values(RowKind::UpdateAfter, key.bytes, after.drain(..));
                }
                _ => {}
            }
        });
        results.flush();
        Ok(())
    }
}
