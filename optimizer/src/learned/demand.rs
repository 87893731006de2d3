//! The one rate that a sizing must be ready for, and where that comes from.

use std::time::Duration;

use isobar_types::display::count;

use super::forecast::Forecast;
use super::measurement::Measurement;
use super::planner::TARGET;
use crate::{Job, ratio};

/// While a move follows a sudden rise, rows may wait for this share of the objective.
const WAIT_SHARE: f64 = 0.7;
/// An input without end is taken to offer this many times what the job takes now.
const UNLIMITED: f64 = 64.0;
/// Catching up, and the peak of a climb, may use most of the margin.
const PEAK_SHARE: f64 = 0.92;

/// How far ahead a sizing must hold.
#[derive(Clone, Copy)]
pub struct Horizon {
    pub whole: Duration,
    /// A trend is followed only this far, since no climb lasts.
    pub trend: Duration,
}

#[derive(Clone, Copy)]
pub struct Demand {
    /// Rows a second, at which a sizing should still have its margin.
    pub rate: f64,
    /// Those that arrive, or that the user has asked the job to be ready for.
    pub present: f64,
    pub cause: Cause,
    /// The rows that are overdue, and the rows a second that would clear them in time.
    pub backlog: f64,
    pub drain_rate: f64,
    /// How many times the present state the job must have room for.
    pub state_growth: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    Arrivals,
    Required,
    Trend,
    /// The rate that a climb like this one reached.
    Precedent(f64),
    Cycle,

    /// The rate that may come at once.
    Rise(f64),
    Backlog,
    Unlimited,
}

impl Horizon {
    pub fn extended(self, by: Duration) -> Self {
        Self { whole: self.whole + by, trend: self.trend + by }
    }
}

impl Demand {
    /// A rate that has stood for long.
    pub fn steady(job: &Job, baseline: &Measurement, rate: f64) -> Self {
        let for_least_cores = ratio(job.limits.min_cores, baseline.cpu_per_row());
        let required = job.objective.throughput.unwrap_or(0.0).max(for_least_cores);
        let present = rate.max(required);
        let cause = if required > rate { Cause::Required } else { Cause::Arrivals };
        Self { rate: present, present, cause, backlog: 0.0, drain_rate: 0.0, state_growth: 1.0 }
    }

    pub fn unlimited(job: &Job, baseline: &Measurement) -> Self {
        let mut demand = Self::steady(job, baseline, baseline.rate);
        demand.raise(UNLIMITED * baseline.rate, Cause::Unlimited);
        Self { cause: Cause::Unlimited, ..demand }
    }

    /// Allows for what may come within the horizon, when so many rows arrive.
    ///
    /// Rows may wait while a move follows a rise. So a rise counts only as far as it would make them late.
    pub fn with_forecast(mut self, job: &Job, forecast: &Forecast, arriving: f64, horizon: Horizon) -> Self {
        let patience = job.objective.latency.mul_f64(WAIT_SHARE);
        let must_take = |rate: f64| TARGET * rate * horizon.whole.div_duration_f64(horizon.whole + patience);
        for (rate, cause) in foretold(forecast, horizon) {
            if must_take(rate) > self.present {
                self.raise(rate, cause);
            }
        }
        let rise = forecast.rise(arriving);
        self.raise(must_take(rise), Cause::Rise(rise));
        self
    }

    /// Allows for every climb within the horizon, since rows cannot wait for a machine to come.
    pub fn with_climbs(mut self, forecast: &Forecast, horizon: Horizon) -> Self {
        for (rate, cause) in foretold(forecast, horizon) {
            self.raise(rate, cause);
        }
        self
    }

    pub fn with_backlog(mut self, rows: f64, seconds: f64) -> Self {
        self.backlog = rows;
        self.drain_rate = self.present + rows / seconds;
        self.raise(PEAK_SHARE * self.drain_rate, Cause::Backlog);
        self
    }

    fn raise(&mut self, rate: f64, cause: Cause) {
        if rate > self.rate {
            self.rate = rate;
            self.cause = cause;
        }
    }

    pub fn is_behind(&self) -> bool {
        self.backlog > 0.0 || self.cause == Cause::Unlimited
    }

    /// Such as `at 2,000 rows/s, which the job must be ready for`.
    pub fn describe(&self) -> String {
        let present = count(self.present);
        let why = match self.cause {
            Cause::Arrivals => String::new(),
            Cause::Required => ", which the job must be ready for".into(),
            Cause::Trend => format!(", to which the input is climbing from {present}"),
            Cause::Precedent(peak) => {
                format!(", since a climb from {present} went on to {} before", count(peak))
            }
            Cause::Cycle => ", which came at this point of the last cycle".into(),
            Cause::Rise(rate) => format!(", which allows for a jump from {present} to {}", count(rate)),
            Cause::Backlog => {
                format!(", which takes the {present} that arrive and {} overdue rows", count(self.backlog))
            }
            Cause::Unlimited => return format!("at {present} rows/s, and more rows are waiting"),
        };
        format!("at {} rows/s{why}", count(self.rate))
    }
}

/// Where the present climb, and the cycles, lead within the horizon.
fn foretold(forecast: &Forecast, horizon: Horizon) -> [(f64, Cause); 2] {
    let climb = match forecast.precedent(horizon.whole) {
        Some(peak) => (PEAK_SHARE * peak, Cause::Precedent(peak)),
        None => (forecast.trend(horizon.trend), Cause::Trend),
    };
    [climb, (forecast.cycle(horizon.whole), Cause::Cycle)]
}
