//! Keeps each row with the probability that is in force, and appends its weight: one over that probability.

use std::sync::Arc;

use arrow::array::Float64Array;
use isobar_dataflow::{AccuracyValue, Batch, Bolt, Context, Emit, Gauge, Result, TaskInfo};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde::{Deserialize, Serialize};

/// Bernoulli sampling, at the rate that the component's accuracy parameter has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    /// Makes each task's draws the same in every run.
    pub seed: Option<u64>,
}

impl Sample {
    /// Its name in a topology and in the registry.
    pub const KIND: &str = "sample";
}

/// One task of a [`Sample`].
pub struct Sampler {
    seed: u64,
    random: SmallRng,
    rate: AccuracyValue,
}

impl Sampler {
    pub fn new(Sample { seed }: Sample) -> Result<Self> {
        let seed = seed.unwrap_or_else(rand::random);
        Ok(Self { seed, random: SmallRng::seed_from_u64(seed), rate: AccuracyValue::default() })
    }
}

impl Bolt for Sampler {
    type Entry = ();

    fn open(&mut self, task_info: TaskInfo) -> Result<Option<Gauge>> {
        // A task's number goes in the high half, so that tasks draw differently from each other and from nearby seeds.
        let task_bits = (task_info.address.task as u64) << u32::BITS;
        self.random = SmallRng::seed_from_u64(self.seed ^ task_bits);
        self.rate = task_info.accuracy_value;
        Ok(None)
    }

    fn process(&mut self, mut batch: Batch, context: &mut Context<()>) -> Result<()> {
        let rate = self.rate.get();
        if rate < 1.0 {
            let kept = (0..batch.rows as u32).filter(|_| self.random.random::<f64>() < rate);
            batch = batch.take(kept.collect())?;
        }
        batch.columns.push(Arc::new(Float64Array::from_value(rate.recip(), batch.rows)));
        context.effects.emit(batch);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Task, for_each_seed, inserts};

    #[test]
    fn each_row_is_kept_by_one_draw_and_weighed_by_the_rate() {
        for_each_seed(|random| {
            let records = inserts(random);
            let seed = random.random();
            for rate in [0.25, 1.0] {
                let mut draws = SmallRng::seed_from_u64(seed);
                let kept = records.iter().filter(|_| draws.random::<f64>() < rate);
                let expected = kept.map(|row| (row.kind, [row.cells(), vec![(1.0 / rate).into()]].concat()));

                let task = Task::new(Sample::KIND, &Sample { seed: Some(seed) }).with_accuracy(rate);
                task.run(&records, random).assert_changes(expected);
            }
        });
    }
}
