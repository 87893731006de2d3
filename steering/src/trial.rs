//! Finds by trial how full a source is that tells no busy time.
//!
//! It is said to be less than half full, so the policy halves it. If it then gives fewer rows, or its lag grows, what
//! an executor takes is known. A source that has been cut and tells no lag is tried the other way at each record.

use std::time::Duration;

/// How full it is taken to be at the highest rate that it is known to bear.
const UNTRIED_LOAD: f64 = 0.4;
/// Until a trial shows otherwise, an executor is taken to give at least so many rows a second.
const LEAST_CAPACITY: f64 = 100.0;

/// Rates within this factor are the same.
const ALIKE: f64 = 1.15;
/// The input may have changed during a trial, so a limit that it found is believed only for this long.
const LIMIT_LIFETIME: Duration = Duration::from_secs(6 * 3600);

/// What a source did in one interval.
#[derive(Clone, Copy)]
pub struct Observation {
    pub at: Duration,
    pub parallelism: usize,
    /// Rows a second: those that it gave, and those that arrived if its lag shows them.
    pub rate: f64,
    pub arriving: Option<f64>,
}

impl Observation {
    fn per_executor(&self) -> f64 {
        self.rate / self.parallelism as f64
    }
}

#[derive(Default)]
pub struct Trial {
    /// The parallelism that it had at first, which is taken to be enough.
    given: Option<usize>,
    last: Option<Observation>,
    /// The rows a second that an executor has given without being the limit.
    borne: f64,
    /// When it was the limit.
    limit: Option<Observation>,
    /// The rows a second that it gave with more executors than it has, if it has been cut too far.
    lost_rate: Option<f64>,
}

impl Trial {
    /// Learns from an interval in which nothing else held the source back. Returns how full it was.
    pub fn observe(&mut self, now: Observation) -> f64 {
        let given = *self.given.get_or_insert(now.parallelism);
        let last = self.last.replace(now).unwrap_or(now);
        self.limit.take_if(|limit| {
            now.at - limit.at > LIMIT_LIFETIME || now.per_executor() > ALIKE * limit.per_executor()
        });
        match now.arriving {
            Some(arriving) => self.record(now, arriving),
            None if last.parallelism > now.parallelism => {
                self.record(now, last.rate);
                self.lost_rate = (last.rate > ALIKE * now.rate).then_some(last.rate);
            }
            None if last.parallelism < now.parallelism => {
                self.record(last, now.rate);
                self.lost_rate = None;
            }
            None if now.parallelism >= given => self.record(now, now.rate),
            None => {}
        }

        let is_at_limit = self.limit.is_some_and(|limit| ALIKE * now.per_executor() >= limit.per_executor());
        self.lost_rate = self.lost_rate.filter(|_| is_at_limit);

        let is_level = now.rate <= ALIKE * last.rate && last.rate <= ALIKE * now.rate;
        let is_suspect = self.limit.is_none() && is_level && now.per_executor() > ALIKE * self.borne;
        if is_suspect { 1.0 } else { self.load(now) }
    }

    /// The same for an interval in which another vertex held it back, which shows nothing of its own limit.
    pub fn pass_over(&mut self, now: Observation) -> f64 {
        self.lost_rate = None;
        self.load(now)
    }

    /// `possible` is the rate that the source is known to have had to give.
    fn record(&mut self, observed: Observation, possible: f64) {
        if possible > ALIKE * observed.rate && observed.rate > 0.0 {
            self.limit = Some(observed);
        } else {
            self.borne = self.borne.max(observed.per_executor());
        }
    }

    /// The rate that it would give with its earlier executors, while it stands at its limit.
    pub fn lost_rate(&self) -> Option<f64> {
        self.lost_rate
    }

    /// How full it is believed to be, from 0 to 1.
    fn load(&self, now: Observation) -> f64 {
        let untried = (self.borne.max(now.per_executor()) / UNTRIED_LOAD).max(LEAST_CAPACITY);
        (now.per_executor() / self.limit.map_or(untried, |limit| limit.per_executor())).min(1.0)
    }
}
