//! The optimizer's sample, from the difference of two readings.

use std::time::Duration;

use isobar_optimizer::{Room, Sample, StageSample, Supply};

use crate::{Counters, Reading};

/// A vertex that is this busy holds the sources back, and so does one of the next if they wait this much of their time.
const SATURATED: f64 = 0.95;
const BUSY: f64 = 0.8;
const HELD_BACK: f64 = 0.1;
/// A source that is held back and tells no lag is taken to have this many times the rows that it gave.
pub const BOLDNESS: f64 = 3.0;
/// Slots are bounded vertex by vertex, so the optimizer's own limits are put out of reach.
pub const CORES: usize = 1 << 20;

pub enum Measured {
    Sample {
        sample: Sample,
        is_guess: bool,
    },
    /// The earlier reading is still the one to compare with.
    Stale,
    /// The counters have started again.
    Reset,
}

/// `throughput` is the rate that the user says the job must take.
pub fn measure(before: &Reading, now: &Reading, at: Duration, throughput: Option<f64>) -> Measured {
    let pairs = before.vertices.iter().zip(&now.vertices).map(|(before, now)| {
        before.counters.zip(now.counters).filter(|_| before.parallelism == now.parallelism)
    });
    let Some(pairs) = pairs.collect::<Option<Vec<_>>>() else { return Measured::Reset };
    if pairs.iter().any(|(before, now)| {
        now.age < before.age || now.rows_in < before.rows_in || now.rows_out < before.rows_out
    }) {
        return Measured::Reset;
    }
    // Each vertex has a clock of its own.
    let spans = Vec::from_iter(pairs.iter().map(|(before, now)| now.age - before.age));
    let seconds = spans.iter().sum::<f64>() / spans.len() as f64;
    if !(0.0..1e9).contains(&seconds) || spans.iter().any(|span| *span < 0.1) {
        return Measured::Stale;
    }

    let (mut stages, mut waiting) = (Vec::new(), 0.0_f64);
    for ((vertex, (before, now)), span) in now.vertices.iter().zip(&pairs).zip(spans) {
        let grown = |part: fn(&Counters) -> f64| (part(now) - part(before)).max(0.0) * seconds / span;
        let (executors, rows_in) = (vertex.parallelism as f64, grown(|it| it.rows_in));
        let busy = grown(|it| it.busy.unwrap_or_default().0).min(executors * seconds);
        let busiest = grown(|it| it.busy.unwrap_or_default().1).min(seconds).min(busy).max(busy / executors);
        let lag = before.pending.zip(now.pending).unwrap_or_default();
        let rows = (rows_in + (lag.1 - lag.0) * seconds / span).max(0.0);
        // A source that keeps up has some rows on their way, too.
        let supply = vertex
            .inputs
            .is_empty()
            .then_some(Supply::Arriving { rows, backlog: (lag.1 - rows / seconds).max(0.0) });
        waiting = waiting.max(supply.map_or(0.0, |_| grown(|it| it.backpressured) / executors / seconds));
        stages.push(StageSample {
            rows_in,
            rows_out: grown(|it| it.rows_out),
            busy,
            busiest,
            supply,
            ..StageSample::default()
        });
    }

    let busiest = stages.iter().map(|stage| stage.busiest / seconds).fold(0.0, f64::max);
    let is_saturated = busiest >= SATURATED || busiest >= BUSY && waiting >= HELD_BACK;
    let taken: f64 = stages.iter().filter(|stage| stage.supply.is_some()).map(|stage| stage.rows_in).sum();
    if is_saturated && taken == 0.0 {
        // Full queues let rows in by the buffer, which may be less often than they are read.
        return Measured::Stale;
    }
    let mut is_guess = false;
    for (stage, (_, now)) in stages.iter_mut().zip(&pairs) {
        if let Some(Supply::Arriving { rows, .. }) = &mut stage.supply
            && is_saturated
            && now.pending.is_none()
            && throughput.is_none_or(|rate| rate * seconds <= taken)
        {
            (*rows, is_guess) = (*rows * BOLDNESS, true);
        }
    }
    let cpu = now.parallelism().iter().sum::<usize>() as f64 * seconds;
    let (interval, room) = (Duration::from_secs_f64(seconds), Room::alone(CORES, u64::MAX));
    Measured::Sample {
        sample: Sample { at, interval, stages, latency: None, cpu, memory_bytes: 0.0, room },
        is_guess,
    }
}
