//! Observations, added up.

use serde::{Deserialize, Serialize};

use crate::Observation;

/// Totals over some intervals, which may be weighted.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Sums {
    pub seconds: f64,
    /// Rows.
    pub arrived: f64,
    pub taken: f64,
    /// The seconds that the bolt worked and waited to send, that its successor worked, and that the job
    /// would have been at its limit of CPU.
    pub bolt: f64,
    pub waiting: f64,
    pub successor: f64,
    pub cpu: f64,
}

impl Sums {
    pub fn of(observation: &Observation) -> Self {
        let Observation { arrived, taken, bolt, cpu, .. } = *observation;
        let seconds = observation.elapsed.as_secs_f64();
        let successor = observation.successor.map_or(0.0, |stage| stage.busy);
        let [bolt, waiting, successor, cpu] =
            [bolt.busy, bolt.backpressured, successor, cpu].map(|share| share * seconds);
        Self { seconds, arrived, taken, bolt, waiting, successor, cpu }
    }

    pub fn plus(self, other: Self, weight: f64) -> Self {
        Self {
            seconds: self.seconds + weight * other.seconds,
            arrived: self.arrived + weight * other.arrived,
            taken: self.taken + weight * other.taken,
            bolt: self.bolt + weight * other.bolt,
            waiting: self.waiting + weight * other.waiting,
            successor: self.successor + weight * other.successor,
            cpu: self.cpu + weight * other.cpu,
        }
    }

    /// As if the work had cost this many times as much.
    pub fn costlier(self, factor: f64) -> Self {
        let [bolt, successor, cpu] = [self.bolt, self.successor, self.cpu].map(|seconds| seconds * factor);
        Self { bolt, successor, cpu, ..self }
    }

    /// Rows arriving a second.
    pub fn rate(self) -> f64 {
        self.arrived / self.seconds
    }
}
