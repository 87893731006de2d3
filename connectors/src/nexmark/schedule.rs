//! When each Nexmark event happens: at one rate, or at rates that swing between two.

use std::f64::consts::TAU;
use std::time::Duration;

use isobar_dataflow::Pace;
use isobar_types::time;
use serde::{Deserialize, Serialize};

use super::options::{FIRST_RATE, NEXT_RATE, PERIOD_SECONDS, SHAPE, Shape};
use crate::{Options, Planned};

/// A sine is made of this many steady rates.
const SINE_STEPS: u32 = 10;
/// The pace is given for this many steps, and then stays at the last.
const PACED_STEPS: usize = 100_000;
const MILLIS_PER_SECOND: u64 = 1000;

/// The rate of events, which repeats after a period.
#[derive(Serialize, Deserialize)]
pub struct Schedule {
    /// Events a second, for each step of a period.
    rates: Vec<u64>,
    step_seconds: u64,
}

impl Schedule {
    pub fn plan(options: &mut Options) -> Planned<Self> {
        let first = options.value(&FIRST_RATE)?;
        let next = options.value(&NEXT_RATE)?;
        let shape = options.value(&SHAPE)?;
        let mean = (first + next) as f64 / 2.0;
        let amplitude = (first as f64 - next as f64) / 2.0;
        let sine = |step| mean + amplitude * (TAU * f64::from(step) / f64::from(SINE_STEPS)).cos();
        let rates = match shape {
            _ if first == next => vec![first],
            Shape::Sine => (0..SINE_STEPS).map(|step| sine(step).round() as u64).collect(),
            Shape::Square => vec![first, next],
        };
        let period = options.value(&PERIOD_SECONDS)?;
        Ok(Self { step_seconds: period.div_ceil(rates.len() as u64), rates })
    }

    /// Microseconds from the first event to this one, in whole milliseconds.
    pub fn offset(&self, number: u64) -> i64 {
        let in_period = self.rates.iter().sum::<u64>() * self.step_seconds;
        let first_step = number / in_period * self.rates.len() as u64;
        let mut rest = number % in_period;
        for (steps, rate) in (first_step..).zip(&self.rates) {
            if rest < rate * self.step_seconds {
                let milliseconds =
                    steps * self.step_seconds * MILLIS_PER_SECOND + rest * MILLIS_PER_SECOND / rate;
                return milliseconds as i64 * time::MILLISECOND;
            }

            rest -= rate * self.step_seconds;
        }
        unreachable!("invariant: the rest is less than a period")
    }

    /// The same rates, for the runtime to release events by.
    pub fn pace(&self) -> Pace {
        let rates = self.rates.iter().cycle().take(if self.rates.len() == 1 { 1 } else { PACED_STEPS });
        Pace::stepped(
            (0..)
                .zip(rates)
                .map(|(step, rate)| (Duration::from_secs(step * self.step_seconds), *rate as f64)),
        )
    }
}
