//! The latest samples of one sizing, from which a [`Measurement`](super::measurement::Measurement) is taken.

use std::collections::VecDeque;
use std::time::Duration;

use crate::models::slide;
use crate::{Job, Sample, Sizing, WorkerSample};

/// A window reaches back this far, or to the last change of the rate. It is never shorter than the second.
const LONGEST: Duration = Duration::from_secs(2);
const SHORTEST: Duration = Duration::from_millis(450);
/// One of this length is steady enough to learn from.
const WHOLE: Duration = Duration::from_millis(1700);
/// The rate has changed if it differs by this factor.
const CHANGE: f64 = 1.3;
/// A shorter first sample of a sizing is mostly of the move, or of warming up.
const SETTLING: Duration = Duration::from_secs(1);
/// A sizing is measured as well as it can be once it has stood for this long.
const SETTLED: Duration = Duration::from_millis(1900);
/// The workers' loads fade at this rate, and are known after the second.
const WORKER_HALF_LIFE: Duration = Duration::from_secs(5);
const SHORTEST_FOR_WORKERS: Duration = Duration::from_millis(1500);
/// Latency is what so many of the latest samples reached, since one pause of the machine is not the sizing's fault.
const REACHED_BY: usize = 3;
const LATENCIES: usize = 24;
/// Rows are a backlog once they have waited for this share of the objective.
const TOLERATED_WAIT: f64 = 0.25;

/// The rows that have waited for longer than a move or a batch explains.
pub fn backlog(job: &Job, sample: &Sample, sizing: &Sizing) -> f64 {
    sample.worst_overdue(sizing.linger.max(job.objective.latency.mul_f64(TOLERATED_WAIT)))
}

#[derive(Default)]
pub struct Window {
    /// The sizing, and since when it has stood.
    sizing: Option<(Sizing, Duration)>,
    /// The newest is first.
    samples: VecDeque<Sample>,
    /// In seconds, of samples that no backlog touched.
    latencies: VecDeque<f64>,
    was_behind: bool,
    /// Sums that fade, of the seconds and of each worker's CPU.
    seconds: f64,
    worker_cpu: Vec<f64>,
}

/// The sums over a window.
pub struct WindowTotals {
    pub sum: Sample,
    pub latency: Option<f64>,
    /// Whether each stage had any at its end.
    pub has_rows: Vec<bool>,
    /// Whether rows waited throughout, so that the job took all that it could.
    pub is_saturated: bool,
    /// Whether any waited at its end.
    pub is_behind: bool,
    /// How far it is to be believed, from 0 to 1. Just after a move it is short, and has caught work out of step.
    pub weight: f64,
    /// How full each worker has been, once there is enough to tell them apart.
    pub worker_loads: Option<Vec<f64>>,
}

impl Window {
    /// How long the sizing has stood.
    pub fn stood(&self, at: Duration) -> Duration {
        self.sizing.as_ref().map_or(Duration::ZERO, |(_, since)| at - *since)
    }

    /// Gives nothing until the sizing has been measured for long enough.
    pub fn add(&mut self, job: &Job, sample: &Sample, current: &Sizing) -> Option<WindowTotals> {
        let is_behind = |sample: &Sample| sample.is_unlimited() || backlog(job, sample, current) > 0.0;
        let was_behind = std::mem::replace(&mut self.was_behind, is_behind(sample));
        // An input that is all there may be read in a second, and is at full load from the start.
        let is_urgent = self.sizing.is_none() && sample.is_unlimited();
        if self.sizing.as_ref().is_none_or(|(sizing, _)| sizing != current) {
            self.sizing = Some((current.clone(), sample.at.saturating_sub(sample.interval)));
            self.samples.clear();
            self.latencies.clear();
            self.seconds = 0.0;
            self.worker_cpu.clear();
            if sample.interval < SETTLING && !is_urgent {
                return None;
            }
        }
        if let Some(latency) = sample.latency.filter(|_| !was_behind && !self.was_behind) {
            slide(&mut self.latencies, latency.as_secs_f64(), LATENCIES);
        }

        let worker_loads = self.worker_loads(sample);
        self.samples.push_front(sample.clone());
        let sum = self.keep_steady_samples();
        let mut latencies = Vec::from_iter(self.latencies.iter().copied());
        latencies.sort_by(|a, b| b.total_cmp(a));
        (sum.interval >= SHORTEST || is_urgent).then(|| WindowTotals {
            sum,
            latency: latencies.get(REACHED_BY - 1).copied(),
            has_rows: sample.stages.iter().map(|stage| stage.rows_in > 0.0).collect(),
            is_saturated: self.samples.iter().all(is_behind),
            is_behind: self.was_behind,
            weight: self.stood(sample.at).div_duration_f64(SETTLED).min(1.0).powi(2),
            worker_loads,
        })
    }

    /// Over longer than a window, since the busiest of a short time is so by chance.
    fn worker_loads(&mut self, sample: &Sample) -> Option<Vec<f64>> {
        let kept = 0.5_f64.powf(sample.interval.div_duration_f64(WORKER_HALF_LIFE));
        self.seconds = self.seconds * kept + sample.interval.as_secs_f64();
        self.worker_cpu.resize(sample.workers.len(), 0.0);
        let load = |(cpu, worker): (&mut f64, &WorkerSample)| {
            *cpu = *cpu * kept + worker.cpu;
            *cpu / self.seconds / worker.cores
        };
        let loads = self.worker_cpu.iter_mut().zip(&sample.workers).map(load).collect();
        (self.seconds >= SHORTEST_FOR_WORKERS.as_secs_f64()).then_some(loads)
    }

    /// Returns their sum.
    fn keep_steady_samples(&mut self) -> Sample {
        let mut sum = self.samples[0].clone();
        let mut kept = 1;
        for earlier in self.samples.iter().skip(1) {
            let rate = sum.rates().0;
            let is_alike = sum.is_unlimited() || (rate / CHANGE..=rate * CHANGE).contains(&earlier.rates().0);
            if sum.interval >= LONGEST || (sum.interval >= SHORTEST && !is_alike) {
                break;
            }
            sum.absorb(earlier);
            kept += 1;
        }
        self.samples.truncate(kept);
        sum
    }
}

impl WindowTotals {
    pub fn is_whole(&self) -> bool {
        self.sum.interval >= WHOLE
    }
}
