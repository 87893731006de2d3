//! How many cores a worker can really get, after its machine's quota, its neighbours and its host.
//!
//! A worker that holds its threads for most of the time shows that by the CPU which it gets meanwhile. One that is
//! mostly idle shows nothing, and is slowly believed to have all that its machine offers again.

use std::time::Duration;

/// The seconds after which a measurement counts half as much, and after which half of a shortage is forgotten.
const HALF_LIFE: f64 = 1.0;
const RECOVERY_HALF_LIFE: f64 = 30.0;
/// The share of the time for which the threads must be held.
const TELLING_OCCUPANCY: f64 = 0.45;
/// A worker is taken to get at least this share of the offer.
const LEAST_SHARE: f64 = 0.02;

pub struct CoreGauge {
    offered: f64,
    /// Sums that fade.
    seconds: f64,
    cpu_seconds: f64,
    occupied_seconds: f64,
    cores: f64,
}

impl CoreGauge {
    pub fn new(offered: f64) -> Self {
        Self { offered, seconds: 0.0, cpu_seconds: 0.0, occupied_seconds: 0.0, cores: offered }
    }

    /// `occupied` is how long the mean thread was held in the interval.
    pub fn observe(&mut self, interval: Duration, cpu: Duration, occupied: Duration) {
        let seconds = interval.as_secs_f64();
        let kept = 0.5_f64.powf(seconds / HALF_LIFE);
        self.seconds = self.seconds * kept + seconds;
        self.cpu_seconds = self.cpu_seconds * kept + cpu.as_secs_f64();
        self.occupied_seconds = self.occupied_seconds * kept + occupied.as_secs_f64();
        let cores = match self.occupied_seconds > TELLING_OCCUPANCY * self.seconds {
            true => self.cpu_seconds / self.occupied_seconds.min(self.seconds),
            false => self.offered - (self.offered - self.cores) * 0.5_f64.powf(seconds / RECOVERY_HALF_LIFE),
        };
        self.cores = cores.clamp(LEAST_SHARE * self.offered, self.offered);
    }

    pub fn cores(&self) -> f64 {
        self.cores
    }

    /// The part of a core that one thread gets.
    pub fn speed(&self) -> f64 {
        (self.cores / self.offered.floor().max(1.0)).min(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_worker_shows_what_its_neighbour_takes_and_an_idle_one_forgets_that() {
        let mut gauge = CoreGauge::new(0.25);
        let mut run = |seconds, cpu_ms, occupied_ms| {
            for _ in 0..seconds {
                gauge.observe(
                    Duration::from_secs(1),
                    Duration::from_millis(cpu_ms),
                    Duration::from_millis(occupied_ms),
                );
            }
            (gauge.cores() * 1000.0).round()
        };
        assert_eq!(run(20, 10, 200), 250.0, "short waits at a low load say nothing");
        assert_eq!(run(20, 200, 700), 250.0, "throttling alone leaves the whole quota");
        assert_eq!(run(20, 100, 800), 125.0);
        assert_eq!(run(300, 10, 100), 250.0);
    }
}
