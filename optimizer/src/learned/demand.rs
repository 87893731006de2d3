//! What a sizing must be ready for, and the bounds within which it may change.

use std::time::Duration;

use super::anchor::Anchor;
use super::choice::TARGET;
use super::forecast::Forecast;
use crate::load::Load;
use crate::{Job, Rates, Room, Sizing, ratio};

/// Moving state between workers is dear, so they are given back only after a calm this long.
const WORKER_CALM: Duration = Duration::from_secs(15);

pub struct Demand {
    /// Rows a second: those to be ready for, and those that are expected, at which costs are compared.
    pub rate: f64,
    pub expected: f64,
    pub stages: Vec<StageDemand>,
    /// Whether the job has been calm for long enough to give back workers.
    pub may_release_workers: bool,
    /// Why the rate is more than arrives, such as ` with room for 20% more`.
    pub remark: String,
}

#[derive(Clone, Copy)]
pub struct StageDemand {
    /// The executors that it would keep fully busy.
    pub busy: f64,
    pub seconds_per_row: f64,
    pub on_core: f64,
    /// The executors that it may have.
    pub least: usize,
    pub most: usize,
}

impl Demand {
    /// A rate that has stood for long, with the costs of the anchor.
    pub fn steady(job: &Job, anchor: &Anchor, rate: f64) -> Self {
        let stages = job.stages.iter().zip(&anchor.stages).zip(&anchor.sizing.executors).map(
            |((stage, cost), now)| {
                let useful =
                    if stage.waits { stage.max_executors } else { stage.max_executors.min(job.cores) };
                let (least, most) = if stage.is_free() { (1, useful) } else { (*now, *now) };
                let (busy, on_core) = (rate * cost.reach * cost.busy, ratio(cost.cpu, cost.busy));
                StageDemand { busy, seconds_per_row: cost.busy, on_core, least, most }
            },
        );
        Self {
            rate,
            expected: rate,
            stages: stages.collect(),
            may_release_workers: true,
            remark: String::new(),
        }
    }

    /// What the current sizing must bear now, and the greater demand that a new one is chosen for.
    pub fn observed(
        at: Duration,
        rates: &mut Rates,
        load: &Load,
        forecast: &Forecast,
        anchor: &Anchor,
        current: &Sizing,
        room: &Room,
    ) -> [Self; 2] {
        let (calm, rise) = (rates.calm, forecast.rise(load.arriving));
        let (mut stages, mut peaks) = (Vec::new(), Vec::new());
        for (scaler, case) in rates.cases(at, load, current) {
            let (peak, now, load) = (scaler.peak(at, calm), case.executors, case.load);
            let (least, most) =
                if case.stage.is_free() { (peak.map_or(now, |_| 1), scaler.most(&case)) } else { (now, now) };
            stages.push(StageDemand {
                busy: 0.0,
                seconds_per_row: load.seconds_per_row,
                on_core: load.on_core,
                least,
                most,
            });
            peaks.push(peak.unwrap_or(0.0).max(load.lasting));
        }

        // A margin is a wish, and takes no more than there is to have.
        let cores = TARGET * room.cores_for(&rates.job, room.most_workers(&rates.job));
        let padded = |rate: f64, busy: Vec<f64>, margin: f64| {
            let needed: f64 = stages.iter().zip(&busy).map(|(stage, busy)| busy * stage.on_core).sum();
            let margin = margin.min(cores / needed.max(ratio(anchor.cores, anchor.rate) * rate)).max(1.0);
            let stages = stages.iter().zip(busy).zip(&load.stages).zip(&anchor.stages).map(
                |(((stage, busy), load), cost)| {
                    let bearable = TARGET / cost.share(stage.most);
                    StageDemand { busy: (busy * margin).min(bearable).max(busy).max(load.urgent), ..*stage }
                },
            );
            Self {
                rate: (rate * margin).max(load.demand + load.backlog / load.drain_seconds),
                expected: load.arriving,
                stages: stages.collect(),
                may_release_workers: forecast
                    .peak(at, calm.max(WORKER_CALM))
                    .is_some_and(|peak| peak <= rate * margin),
                remark: remark(load, rise, margin),
            }
        };
        let margin = |headroom: f64, of: f64| {
            ratio((of * headroom).max(load.arriving * rise * headroom), of.max(load.demand))
        };
        let peak = forecast.peak(at, calm).unwrap_or(0.0).max(load.arriving);
        [
            padded(
                load.demand,
                load.stages.iter().map(|it| it.lasting).collect(),
                margin(forecast.alarm(load.arriving), load.arriving),
            ),
            padded(peak.max(load.demand), peaks, margin(forecast.headroom(peak), peak)),
        ]
    }

    /// The cores that the stages would use, without what the process needs beside them.
    pub fn cores(&self) -> f64 {
        self.stages.iter().map(|stage| stage.busy * stage.on_core).sum()
    }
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
