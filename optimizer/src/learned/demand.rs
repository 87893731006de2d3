//! What a sizing must be ready for, and the bounds within which it may change.

use std::time::Duration;

use super::baseline::Baseline;
use super::choice::{LATENCY_SHARE, TARGET};
use super::forecast::{Forecast, HEADROOMS};
use super::single_thread::{self, FULL};
use crate::load::{Load, StageLoad};
use crate::{Job, Rates, Room, Sizing, ratio};

/// Moving state between workers is dear, so those with tasks are given back only once the load has been low for this long.
const WORKER_SHRINK_DELAY: Duration = Duration::from_secs(15);

/// How busy executors that mostly wait may be left under a level load. The machine's speed hardly bears on them.
const TIGHT: f64 = 0.9;
/// Input that has jumped by this factor may outrun any headroom, so the linger leaves more of the objective for queues.
const JUMPY: f64 = 2.0;
const JUMPY_LATENCY_SHARE: f64 = 0.6;

pub struct Demand {
    /// Rows a second: those to be ready for, and those that are expected, at which costs are compared.
    pub rate: f64,
    pub expected: f64,
    pub stages: Vec<StageDemand>,
    /// The workers that must stay, since the job has not had a low load for long enough to move off them.
    pub kept_workers: usize,
    /// The share of the objective that a new linger may fill.
    pub latency_share: f64,
    /// Whether the load has levelled off and has shown no habit of rising.
    pub is_certain: bool,
    /// Why the rate is more than arrives, such as ` with room for 20% more`.
    pub remark: String,
}

#[derive(Clone, Copy)]
pub struct StageDemand {
    /// The executors that it would keep fully busy.
    pub busy: f64,
    pub seconds_per_row: f64,
    pub on_core: f64,
    /// How busy a move may leave its executors.
    pub target: f64,
    /// The executors that it may have.
    pub least: usize,
    pub most: usize,
}

impl Demand {
    /// A rate that has stood for long, with the costs of the baseline.
    pub fn steady(job: &Job, baseline: &Baseline, rate: f64) -> Self {
        let stages = job.stages.iter().zip(&baseline.stages).zip(&baseline.sizing.executors).map(
            |((stage, cost), now)| {
                let useful =
                    if stage.waits { stage.max_executors } else { stage.max_executors.min(job.cores) };
                let (least, most) = if stage.is_free() { (1, useful) } else { (*now, *now) };
                let (busy, on_core) = (rate * cost.reach * cost.busy, ratio(cost.cpu, cost.busy));
                StageDemand { busy, seconds_per_row: cost.busy, on_core, target: TARGET, least, most }
            },
        );
        Self {
            rate,
            expected: rate,
            stages: stages.collect(),
            kept_workers: 0,
            latency_share: LATENCY_SHARE,
            is_certain: false,
            remark: String::new(),
        }
    }

    /// The cores that the stages would use, without what the process needs beside them.
    pub fn cores(&self) -> f64 {
        cores_of(&self.stages)
    }
}

/// What a running job's demand is worked out from.
pub struct DemandInputs<'a> {
    pub at: Duration,
    pub load: &'a Load,
    pub forecast: &'a Forecast,
    pub baseline: &'a Baseline,
    pub current: &'a Sizing,
    pub room: &'a Room,
}

impl DemandInputs<'_> {
    /// What the current sizing must bear.
    pub fn present(&self, rates: &mut Rates) -> Demand {
        let arriving = self.load.arriving;
        self.demand(rates, arriving, self.forecast.alarm(arriving), |now, _| now)
    }

    /// The greater demand that a new sizing is chosen for, with at least this headroom.
    pub fn ahead(&self, rates: &mut Rates, headroom: f64) -> Demand {
        let peak = self.forecast.peak(self.at, rates.shrink_delay).unwrap_or(0.0).max(self.load.arriving);
        self.demand(rates, peak, self.forecast.headroom(peak).max(headroom), f64::max)
    }

    /// `busy` chooses between a stage's present load and its recent peak.
    fn demand(&self, rates: &mut Rates, rate: f64, headroom: f64, busy: fn(f64, f64) -> f64) -> Demand {
        let Self { at, load, forecast, baseline, current, room } = *self;
        let (shrink_delay, rise) = (rates.shrink_delay, forecast.rise(load.arriving));
        let mut stages =
            Vec::from_iter(rates.scaling_contexts(at, load, current).map(|(scaler, context)| {
                let (peak, now, load) = (scaler.peak(at, shrink_delay), context.executors, context.load);
                let (least, most) = if context.stage.is_free() {
                    (peak.map_or(now, |_| 1), scaler.most(&context))
                } else {
                    (now, now)
                };
                let busy = busy(load.sustained, peak.unwrap_or(0.0));
                let StageLoad { seconds_per_row, on_core, .. } = *load;
                StageDemand { busy, seconds_per_row, on_core, target: TARGET, least, most }
            }));

        let limit = if current.threads() == 1 { single_thread::bearable(&rates.job, load) } else { TARGET };
        let fits_a_thread = single_thread::needs_no_margin(&rates.job, load)
            && stages.iter().map(|stage| stage.busy).sum::<f64>() * rise <= limit;
        let (usual, headroom) = if fits_a_thread { (limit.max(FULL), 1.0) } else { (TARGET, headroom) };

        // A margin is a wish, and takes no more than there is to have.
        let (wished, rate) = (rate.max(load.arriving * rise) * headroom, rate.max(load.demand));
        let cores = TARGET * room.cores_for(&rates.job, room.most_workers(&rates.job));
        let needed = cores_of(&stages).max(ratio(baseline.cores, baseline.rate) * rate);
        let margin = ratio(wished, rate).min(cores / needed).max(1.0);
        let is_certain = forecast.is_level() && wished <= rate * HEADROOMS.0;
        for ((stage, load), cost) in stages.iter_mut().zip(&load.stages).zip(&baseline.stages) {
            let (target, margin) =
                if is_certain && stage.on_core < 0.5 { (usual.max(TIGHT), 1.0) } else { (usual, margin) };
            let bearable = target / cost.share(stage.most);
            stage.target = target;
            stage.busy = (stage.busy * margin).min(bearable).max(stage.busy).max(load.with_backlog);
        }
        let is_low = |peak| peak <= rate * margin.max(HEADROOMS.0);
        let has_stayed_low = forecast.peak(at, shrink_delay.max(WORKER_SHRINK_DELAY)).is_some_and(is_low);
        Demand {
            rate: (rate * margin).max(load.demand + load.backlog / load.drain_seconds),
            expected: load.arriving,
            stages,
            kept_workers: if has_stayed_low { 0 } else { current.workers.min(current.threads()) },
            latency_share: if headroom >= JUMPY { JUMPY_LATENCY_SHARE } else { LATENCY_SHARE },
            is_certain,
            remark: remark(load, rise, margin),
        }
    }
}

fn cores_of(stages: &[StageDemand]) -> f64 {
    stages.iter().map(|stage| stage.busy * stage.on_core).sum()
}

fn remark(load: &Load, rise: f64, margin: f64) -> String {
    match () {
        () if load.backlog >= 1.0 => ", which would work off the backlog".into(),
        () if load.required => ", which the job must be ready for".into(),
        () if rise > 1.05 => ", which came at this point of the last cycle".into(),
        () if margin > 1.005 => format!(", which allows for a rise of {:.0}%", (margin - 1.0) * 100.0),
        () => String::new(),
    }
}
