//! A seeded queueing model: a source, the adapted bolt, a link and a last stage, with backpressure.

use std::time::Duration;

use isobar_adaptation::{Controller, Observation, Parameter, StageObservation, Status};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

const TICK: f64 = 0.025;
const TICKS_PER_INTERVAL: u32 = 10;
const QUEUE_ROWS: f64 = 8_192.0;

/// Seconds a row, by the parameter's value.
#[derive(Clone, Copy)]
pub struct Costs {
    pub bolt: fn(f64) -> f64,
    pub link: fn(f64) -> f64,
    pub successor: fn(f64) -> f64,
}

pub struct Pipeline {
    pub controller: Controller,
    pub costs: Costs,
    pub rate: f64,
    pub may_shed: bool,
    /// Each interval's arrivals and costs are off by up to this share.
    pub noise: f64,
    /// The machine's speed wanders by about this share, over a few seconds.
    pub drift: f64,
    slowness: f64,
    pub backlog: f64,
    /// The rows before the bolt, and before its successor.
    queues: [f64; 2],
    in_force: f64,
    random: StdRng,
}

impl Pipeline {
    pub fn new(controller: Controller, costs: Costs, rate: f64, seed: u64) -> Self {
        let in_force = controller.status().value;
        let random = StdRng::seed_from_u64(seed);
        Self {
            controller,
            costs,
            rate,
            may_shed: true,
            noise: 0.05,
            drift: 0.0,
            slowness: 0.0,
            backlog: 0.0,
            queues: [0.0; 2],
            in_force,
            random,
        }
    }

    pub fn parameter(&self) -> &Parameter {
        self.controller.parameter()
    }

    /// The most accurate value that keeps up, by a sweep.
    pub fn best(&self) -> f64 {
        let most = self.parameter().most_accurate();
        let least = self.parameter().least_accurate();
        let Costs { bolt, link, successor } = self.costs;
        let keeps_up = |value: &f64| self.rate * bolt(*value).max(link(*value)).max(successor(*value)) <= 1.0;
        (0..=1_000).map(|at| most + (least - most) * f64::from(at) / 1_000.0).find(keeps_up).unwrap_or(least)
    }

    /// How far the value is from the best, as a share of the range.
    pub fn miss(&self) -> f64 {
        let accuracy = |value| self.parameter().accuracy(value);
        (accuracy(self.controller.status().value) - accuracy(self.best())).abs()
    }

    pub fn seconds_behind(&self) -> f64 {
        self.backlog / self.rate
    }

    /// The status after each quarter of a second.
    pub fn run(&mut self, seconds: u32) -> Vec<Status> {
        let step = |_| {
            let observation = self.interval();
            self.controller.observe(&observation)
        };
        (0..seconds * 4).map(step).collect()
    }

    fn interval(&mut self) -> Observation {
        let [rate, own, next] = [(); 3].map(|()| 1.0 + self.noise * self.random.random_range(-1.0..1.0));
        if self.drift > 0.0 {
            self.slowness = 0.9 * self.slowness + 0.75 * self.drift * self.random.random_range(-1.0..1.0);
        }
        let own = own * self.slowness.exp();
        let mut bolt = StageObservation::default();
        let mut successor = StageObservation::default();
        let mut arrived = 0.0;
        let mut taken = 0.0;
        let ticks = f64::from(TICKS_PER_INTERVAL);
        let seconds = TICK * f64::from(TICKS_PER_INTERVAL);
        for tick in 0..TICKS_PER_INTERVAL {
            // A new value takes a moment to reach the bolt.
            if tick == 2 {
                self.in_force = self.controller.status().value;
            }
            let own = own * (self.costs.bolt)(self.in_force);
            let next = next * (self.costs.successor)(self.in_force);
            let due = rate * self.rate * TICK;
            let released = (self.backlog + due).min(QUEUE_ROWS - self.queues[0]);
            arrived += due;
            taken += released;
            self.backlog = (self.backlog + due - released).max(0.0);
            self.queues[0] += released;
            bolt.queue += self.queues[0] / QUEUE_ROWS / ticks;

            let could = self.queues[0].min(TICK / own);
            let sent = could.min(TICK / (self.costs.link)(self.in_force)).min(QUEUE_ROWS - self.queues[1]);
            self.queues = [self.queues[0] - sent, self.queues[1] + sent];
            bolt.busy += sent * own / seconds;
            bolt.backpressured += if sent < could { (TICK - sent * own) / seconds } else { 0.0 };
            successor.queue += self.queues[1] / QUEUE_ROWS / ticks;

            let finished = self.queues[1].min(TICK / next);
            self.queues[1] -= finished;
            successor.busy += finished * next / seconds;
        }
        let elapsed = Duration::from_secs_f64(seconds);
        let backlog = self.backlog;
        let may_shed = self.may_shed;
        Observation { elapsed, arrived, taken, backlog, bolt, successor: Some(successor), cpu: 0.0, may_shed }
    }
}
