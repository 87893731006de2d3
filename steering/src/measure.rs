//! The optimizer's sample, from the difference of two readings.

use std::collections::BTreeMap;
use std::time::Duration;

use isobar_optimizer::{Room, Sample, StageSample, Supply};

use crate::trial::{Observation, Trial};
use crate::{Counters, JobReading, Vertex};

/// A vertex that is this busy holds the sources back, and so does one of the next if they wait this much of their time.
const SATURATED: f64 = 0.95;
const BUSY: f64 = 0.8;
const HELD_BACK: f64 = 0.1;
/// A source that is held back and tells no lag is taken to have this many times the rows that it gave.
pub const ASSUMED_BACKLOG_FACTOR: f64 = 3.0;
/// Slots are bounded vertex by vertex, so the optimizer's own limits are put out of reach.
pub const CORES: usize = 1 << 20;
/// Counters that have advanced by less than this are too coarse to divide, and by more than that make no sense.
const MIN_SPAN_SECONDS: f64 = 0.1;
const MAX_SPAN_SECONDS: f64 = 1e9;

/// What two readings come to.
pub enum Measured {
    Sample(Box<Sample>),
    /// The earlier reading is still the one to compare with.
    Stale,
    /// The counters have started again.
    Reset,
}

/// One vertex's counters at two readings.
struct Change {
    before: Counters,
    now: Counters,
}

impl Change {
    /// `None` if either reading has no counters, or if they have started again in between.
    fn of(before: &Vertex, now: &Vertex) -> Option<Self> {
        if before.parallelism != now.parallelism {
            return None;
        }
        let before = before.counters?;
        let now = now.counters?;
        let has_fallen =
            now.age < before.age || now.rows_in < before.rows_in || now.rows_out < before.rows_out;
        (!has_fallen).then_some(Self { before, now })
    }

    /// The seconds between the two by the vertex's own clock, which is not the others'.
    fn span(&self) -> f64 {
        self.now.age - self.before.age
    }

    /// How much a counter would have grown in so many seconds.
    fn growth(&self, seconds: f64, counter: fn(&Counters) -> f64) -> f64 {
        (counter(&self.now) - counter(&self.before)).max(0.0) * seconds / self.span()
    }

    /// What the vertex would have done in so many seconds.
    fn sample(&self, vertex: &Vertex, seconds: f64) -> StageSample {
        let executors = vertex.parallelism as f64;
        let rows_in = self.growth(seconds, |counters| counters.rows_in);
        let rows_out = self.growth(seconds, |counters| counters.rows_out);
        let busy = self.growth(seconds, |counters| counters.busy.unwrap_or_default().total);
        let busy = busy.min(executors * seconds);
        let busiest = self.growth(seconds, |counters| counters.busy.unwrap_or_default().busiest);
        let busiest = busiest.min(seconds).min(busy).max(busy / executors);
        let supply = vertex.inputs.is_empty().then(|| self.supply(rows_in, seconds));
        StageSample { rows_in, rows_out, busy, busiest, supply, ..StageSample::default() }
    }

    /// The share of its time that the vertex has waited to send.
    fn waiting(&self, vertex: &Vertex) -> f64 {
        self.growth(1.0, |counters| counters.backpressured) / vertex.parallelism as f64
    }

    /// What arrived for a source that has read `rows_in`, by how its lag has changed.
    fn supply(&self, rows_in: f64, seconds: f64) -> Supply {
        let (lag_before, lag_now) = self.before.pending.zip(self.now.pending).unwrap_or_default();
        let rows = (rows_in + (lag_now - lag_before) * seconds / self.span()).max(0.0);
        // A source that keeps up has some rows on their way, too.
        Supply::Arriving { rows, backlog: (lag_now - rows / seconds).max(0.0) }
    }
}

/// Takes the samples of one job.
#[derive(Default)]
pub struct Meter {
    /// By position, for the sources that tell no busy time.
    trials: BTreeMap<usize, Trial>,
}

impl Meter {
    /// `throughput` is the rate that the user says the job must take.
    pub fn measure(
        &mut self,
        before: &JobReading,
        now: &JobReading,
        at: Duration,
        throughput: Option<f64>,
    ) -> Measured {
        let changes = before.vertices.iter().zip(&now.vertices).map(|(before, now)| Change::of(before, now));
        let Some(changes) = changes.collect::<Option<Vec<_>>>() else { return Measured::Reset };
        let seconds = changes.iter().map(Change::span).sum::<f64>() / changes.len() as f64;
        if !(0.0..MAX_SPAN_SECONDS).contains(&seconds)
            || changes.iter().any(|change| change.span() < MIN_SPAN_SECONDS)
        {
            return Measured::Stale;
        }

        let stages = now.vertices.iter().zip(&changes).map(|(vertex, change)| change.sample(vertex, seconds));
        let mut sample = Sample {
            at,
            interval: Duration::from_secs_f64(seconds),
            stages: stages.collect(),
            cpu: now.parallelism().iter().sum::<usize>() as f64 * seconds,
            room: Room::alone(CORES as f64, u64::MAX),
            ..Sample::default()
        };
        let sources = now.vertices.iter().zip(&changes).filter(|(vertex, _)| vertex.inputs.is_empty());
        let waiting = sources.map(|(vertex, change)| change.waiting(vertex)).fold(0.0, f64::max);
        let is_held_back = is_saturated(&sample, waiting);
        let taken = sample.rates().1;
        if is_held_back && taken == 0.0 {
            // Full queues let rows in by the buffer, which may be less often than they are read.
            return Measured::Stale;
        }

        for (position, (vertex, change)) in now.vertices.iter().zip(&changes).enumerate() {
            if change.now.busy.is_none() {
                self.estimate_busy_time(&mut sample, position, vertex, is_held_back);
            }
        }
        if is_saturated(&sample, waiting) && throughput.is_none_or(|rate| rate <= taken) {
            self.assume_arrivals(&mut sample, &changes);
        }
        Measured::Sample(sample.into())
    }

    fn estimate_busy_time(
        &mut self,
        sample: &mut Sample,
        position: usize,
        vertex: &Vertex,
        is_held_back: bool,
    ) {
        let seconds = sample.interval.as_secs_f64();
        let stage = &mut sample.stages[position];
        let tells_lag = vertex.counters.is_some_and(|counters| counters.pending.is_some());
        let arriving = match stage.supply {
            // A lag of less than a second comes and goes by chance.
            Some(Supply::Arriving { rows, backlog }) if tells_lag => {
                Some(if backlog > 0.0 { rows } else { stage.rows_in } / seconds)
            }
            _ => None,
        };
        let rate = stage.rows_in / seconds;
        let observation = Observation { at: sample.at, parallelism: vertex.parallelism, rate, arriving };
        let trial = self.trials.entry(position).or_default();
        let load = if is_held_back { trial.pass_over(observation) } else { trial.observe(observation) };
        stage.busiest = load * seconds;
        stage.busy = stage.busiest * vertex.parallelism as f64;
    }

    /// For the sources of a saturated job that tell no lag.
    fn assume_arrivals(&self, sample: &mut Sample, changes: &[Change]) {
        let seconds = sample.interval.as_secs_f64();
        for (position, (stage, change)) in sample.stages.iter_mut().zip(changes).enumerate() {
            let Some(Supply::Arriving { rows, .. }) = &mut stage.supply else { continue };
            if let Some(rate) = self.trials.get(&position).and_then(Trial::lost_rate) {
                *rows = rate * seconds;
            } else if change.now.pending.is_none() {
                *rows *= ASSUMED_BACKLOG_FACTOR;
                sample.is_guess = true;
            }
        }
    }
}

/// `waiting` is the largest share of its time that a source has waited to send.
fn is_saturated(sample: &Sample, waiting: f64) -> bool {
    let busiest = sample.stages.iter().map(|stage| stage.busiest).fold(0.0, f64::max);
    let load = busiest / sample.interval.as_secs_f64();
    load >= SATURATED || (load >= BUSY && waiting >= HELD_BACK)
}
