//! The optimizer's sample, from the difference of two readings.

use std::time::Duration;

use isobar_optimizer::{Room, Sample, StageSample, Supply};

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
    Sample {
        sample: Sample,
        /// Whether a source's rate was assumed, by [`ASSUMED_BACKLOG_FACTOR`].
        is_guess: bool,
    },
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

    /// What arrived for a source that has read `rows_in`, by how its lag has changed.
    fn supply(&self, rows_in: f64, seconds: f64) -> Supply {
        let (lag_before, lag_now) = self.before.pending.zip(self.now.pending).unwrap_or_default();
        let rows = (rows_in + (lag_now - lag_before) * seconds / self.span()).max(0.0);
        // A source that keeps up has some rows on their way, too.
        Supply::Arriving { rows, backlog: (lag_now - rows / seconds).max(0.0) }
    }
}

/// `throughput` is the rate that the user says the job must take.
pub fn measure(before: &JobReading, now: &JobReading, at: Duration, throughput: Option<f64>) -> Measured {
    let changes = before.vertices.iter().zip(&now.vertices).map(|(before, now)| Change::of(before, now));
    let Some(changes) = changes.collect::<Option<Vec<_>>>() else { return Measured::Reset };
    let seconds = changes.iter().map(Change::span).sum::<f64>() / changes.len() as f64;
    if !(0.0..MAX_SPAN_SECONDS).contains(&seconds)
        || changes.iter().any(|change| change.span() < MIN_SPAN_SECONDS)
    {
        return Measured::Stale;
    }

    let mut stages = Vec::new();
    // The largest share of its time that a source has waited to send.
    let mut waiting = 0.0_f64;
    for (vertex, change) in now.vertices.iter().zip(&changes) {
        stages.push(change.sample(vertex, seconds));
        if vertex.inputs.is_empty() {
            let backpressured = change.growth(seconds, |counters| counters.backpressured);
            waiting = waiting.max(backpressured / vertex.parallelism as f64 / seconds);
        }
    }

    let busiest = stages.iter().map(|stage| stage.busiest / seconds).fold(0.0, f64::max);
    let is_saturated = busiest >= SATURATED || busiest >= BUSY && waiting >= HELD_BACK;
    let taken: f64 = stages.iter().filter(|stage| stage.supply.is_some()).map(|stage| stage.rows_in).sum();
    if is_saturated && taken == 0.0 {
        // Full queues let rows in by the buffer, which may be less often than they are read.
        return Measured::Stale;
    }
    let mut is_guess = false;
    for (stage, change) in stages.iter_mut().zip(&changes) {
        if let Some(Supply::Arriving { rows, .. }) = &mut stage.supply
            && is_saturated
            && change.now.pending.is_none()
            && throughput.is_none_or(|rate| rate * seconds <= taken)
        {
            *rows *= ASSUMED_BACKLOG_FACTOR;
            is_guess = true;
        }
    }
    let cpu = now.parallelism().iter().sum::<usize>() as f64 * seconds;
    let interval = Duration::from_secs_f64(seconds);
    let room = Room::alone(CORES as f64, u64::MAX);
    Measured::Sample { sample: Sample { at, interval, stages, cpu, room, ..Sample::default() }, is_guess }
}
