//! Spike detection, which keeps each sensor's latest readings and so has large keyed state.

use std::collections::VecDeque;

use isobar_datasets::sensors;
use serde::{Deserialize, Serialize};

use crate::api::{Bolt, Component, Context, Declaration, Next, Output, Result, Row, Spout};

/// Each reading goes through its key's whole history, and that is all state.
const MAX_HISTORY: usize = 100_000;

/// Made-up readings from many sensors, which take turns.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Readings {
    sensors: u32,
    readings: u64,
}

impl Component for Readings {
    const CLASS: &'static str = "isobar.sensors.Readings";

    fn declare(&self, declaration: &mut Declaration) {
        declaration.emits(["sensor BIGINT", "value DOUBLE"]);
        if self.sensors == 0 {
            declaration.refuse("it needs at least one of `sensors`");
        }
    }
}

impl Spout for Readings {
    type Position = u64;

    fn next(&mut self, number: &mut u64, out: &mut Output) -> Result<Next> {
        if *number >= self.readings {
            return Ok(Next::Ended);
        }
        out.emit(sensors::reading(self.sensors.into(), *number));
        *number += 1;
        Ok(Next::More)
    }
}

/// Emits a value that is further from the mean of its key's last `history` than `deviations` standard ones.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spikes {
    history: usize,
    deviations: f64,
}

impl Component for Spikes {
    const CLASS: &'static str = "isobar.sensors.Spikes";

    fn declare(&self, declaration: &mut Declaration) {
        let fields = declaration.key().into_iter().chain(["value DOUBLE".into(), "mean DOUBLE".into()]);
        declaration.reads(["value DOUBLE"]).emits(fields);
        if !(2..=MAX_HISTORY).contains(&self.history) {
            declaration.refuse("its `history` must be from 2 to 100,000");
        }
    }
}

impl Bolt for Spikes {
    type State = VecDeque<f64>;

    fn process(&mut self, row: Row, context: &mut Context<Self::State>) -> Result {
        let Some(value) = row.get::<Option<f64>>("value")? else { return Ok(()) };
        let latest = context.state();
        let count = self.history as f64;
        latest.drain(..latest.len().saturating_sub(self.history));
        if latest.len() < self.history {
            latest.push_back(value);
            return Ok(());
        }
        let mean = latest.iter().sum::<f64>() / count;
        let deviation =
            (latest.iter().map(|earlier| (earlier - mean).powi(2)).sum::<f64>() / (count - 1.0)).sqrt();
        latest.pop_front();
        latest.push_back(value);
        if (value - mean).abs() > self.deviations * deviation {
            let mut values = context.key();
            values.extend([value.into(), ((mean * 100.0).round() / 100.0).into()]);
            context.emit(values);
        }
        Ok(())
    }
}
