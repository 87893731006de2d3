//! One stage's executors: grow at once, shrink after a calm, and undo growth that did not help.

use std::time::Duration;

use crate::load::{Load, StageLoad};
use crate::peaks::Peaks;
use crate::wording::{count, span};
use crate::{Rules, Stage};

/// A stage grows when its executors would be busier than this.
pub const OVERLOADED: f64 = 0.85;
/// How busy executors should be after a move.
const TARGET: f64 = 0.7;
/// How long growth has to show its worth.
const TRIAL: Duration = Duration::from_secs(2);
/// It has shown it in half that time if a row takes at most this many times as long, and the work is as well shared.
const UNHURT: f64 = 1.15;
/// The worth of growth by less than this factor cannot be told from noise.
const TELLING: f64 = 1.25;
/// How long a stage stays at a size after growth past it proved useless.
const CEILING_LASTS: Duration = Duration::from_secs(120);
/// No count of cores bounds a stage that waits, so one move multiplies its executors by this at most.
const BOLDEST: usize = 8;
/// One executor doing this share of the work cannot be relieved by more of them.
const HOT: f64 = 0.85;

#[derive(Default)]
pub struct Scaler {
    /// Of the lasting load.
    peaks: Peaks,
    trial: Option<Trial>,
    /// The most executors that help, and until when that is believed.
    ceiling: Option<(usize, Duration)>,
}

/// Growth that is on probation, with what the stage managed before it.
struct Trial {
    began: Duration,
    executors: usize,
    capacity: f64,
    usable_cores: f64,
    seconds_per_row: f64,
}

pub enum Verdict {
    Keep,
    Resize {
        executors: usize,
        because: String,
    },
    /// The stage is overloaded and more executors would not help, for this reason.
    Stuck(String),
}

fn needed(load: f64) -> usize {
    ((load / TARGET).ceil() as usize).max(1)
}

/// The rows a second at which the busiest executor would be fully busy.
fn capacity(load: &StageLoad, executors: usize) -> f64 {
    1.0 / (load.seconds_per_row * load.hottest.max(1.0 / executors as f64))
}

/// The cores that the stage would keep working at that rate. Unless the stage mostly waits, growth is
/// judged by this and not by the rate, which also falls when rows become dearer.
fn usable_cores(load: &StageLoad, executors: usize) -> f64 {
    capacity(load, executors) * load.seconds_per_row * load.on_core
}

impl Scaler {
    pub fn observe(&mut self, at: Duration, load: &StageLoad) {
        if !load.unobserved {
            self.peaks.observe(at, load.lasting);
        }
    }

    /// Puts growth on trial. `before` is the stage's load on its old executors.
    pub fn on_resize(&mut self, at: Duration, before: &StageLoad, from: usize, to: usize) {
        let (capacity, usable_cores) = (capacity(before, from), usable_cores(before, from));
        let seconds_per_row = before.seconds_per_row;
        let trial = Trial { began: at, executors: from, capacity, usable_cores, seconds_per_row };
        self.trial = (to as f64 >= from as f64 * TELLING).then_some(trial);
    }

    /// What did not help on fewer machines may help now.
    pub fn lift_ceiling(&mut self) {
        self.ceiling = None;
    }

    /// The highest lasting load over the last `calm`, once the stage has been watched for that long.
    pub fn peak(&self, at: Duration, calm: Duration) -> Option<f64> {
        self.peaks.over(at, calm)
    }

    /// Ends a trial that has run its time. If the growth did not help, gives the executors to go back to, and why.
    pub fn review(&mut self, case: &Case) -> Option<(usize, String)> {
        let Case { at, stage, load, executors, .. } = *case;
        if load.unobserved {
            return None;
        }
        // A load that is still rising must not wait for a verdict that is already plain.
        let unevenness = if stage.keyed { (load.hottest * executors as f64).max(1.0) } else { 1.0 };
        self.trial.take_if(|trial| {
            at - trial.began >= TRIAL / 2
                && load.seconds_per_row * unevenness <= UNHURT * trial.seconds_per_row
        });
        let trial = self.trial.take_if(|trial| at - trial.began >= TRIAL)?;
        let has_helped = usable_cores(load, executors) - trial.usable_cores
            >= 0.1 * trial.usable_cores.max(1.0)
            || (load.on_core < 0.5 && capacity(load, executors) >= 1.1 * trial.capacity);
        (case.job.is_behind() && !has_helped).then(|| {
            self.ceiling = Some((trial.executors, at + CEILING_LASTS));
            let futile = || format!("more executors left {} at {} rows/s", stage.name, count(load.achieved));
            (trial.executors, case.hot_key().unwrap_or_else(futile))
        })
    }

    /// The most executors that the stage may grow to now.
    pub fn most(&self, case: &Case) -> usize {
        let Case { stage, executors, cores, .. } = *case;
        if self.trial.is_some() || case.hot_key().is_some() {
            return executors;
        }
        let useful = if stage.waits { cores.max(executors * BOLDEST) } else { cores };
        self.ceiling(case.at).unwrap_or(useful).min(stage.max_executors).max(executors)
    }

    fn ceiling(&self, at: Duration) -> Option<usize> {
        self.ceiling.filter(|(_, until)| at < *until).map(|(ceiling, _)| ceiling)
    }

    pub fn judge(&mut self, case: &Case) -> Verdict {
        let Case { at, stage, load, executors, .. } = *case;
        let name = &stage.name;
        if let Some((executors, because)) = self.review(case) {
            return Verdict::Resize { executors, because };
        }
        if let Some(hot_key) = case.hot_key() {
            return Verdict::Stuck(format!("{hot_key}, and more executors cannot share one key"));
        }

        if case.is_overloaded() {
            let target = needed(load.urgent).min(self.most(case));
            if target > executors {
                return Verdict::Resize { executors: target, because: case.overload() };
            }
            let limited = self.ceiling(at).is_some() || executors == stage.max_executors;
            if limited && load.lasting > executors as f64 {
                let most = count(capacity(load, executors));
                return Verdict::Stuck(format!(
                    "{name} takes at most {most} rows/s, and more executors do not help it"
                ));
            }
        }

        let is_slack = |peak: &f64| *peak < case.rules.shrink_below * executors as f64;
        match self.peak(at, case.calm).filter(is_slack).filter(|_| !load.unobserved && self.trial.is_none()) {
            Some(peak) if needed(peak.max(load.urgent)) < executors => Verdict::Resize {
                executors: needed(peak.max(load.urgent)),
                because: format!("{name} has kept at most {peak:.2} executors busy for {}", span(case.calm)),
            },
            _ => Verdict::Keep,
        }
    }
}

/// All that a verdict on one stage rests on.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub at: Duration,
    pub stage: &'a Stage,
    pub load: &'a StageLoad,
    pub job: &'a Load,
    pub executors: usize,
    pub cores: usize,
    /// How long load must stay low before the stage shrinks.
    pub calm: Duration,
    pub rules: Rules,
}

impl Case<'_> {
    pub fn is_overloaded(&self) -> bool {
        self.load.urgent / self.executors as f64 > self.rules.grow_above
    }

    fn hot_key(&self) -> Option<String> {
        let Self { stage, load, executors, .. } = self;
        let is_hot =
            stage.keyed && *executors > 1 && load.hottest >= HOT && load.urgent * load.hottest > OVERLOADED;
        is_hot.then(|| {
            format!(
                "one executor of {} does {:.0}% of its work, so a key is hot",
                stage.name,
                load.hottest * 100.0
            )
        })
    }

    pub fn overload(&self) -> String {
        let (name, rate, most) =
            (&self.stage.name, count(self.load.rate), count(1.0 / self.load.seconds_per_row));
        let source = match (self.job.unlimited, self.job.required) {
            (true, _) => "the cores could bring",
            (_, true) => "the job must be ready to bring",
            _ => "the input brings",
        };
        let backlog = (self.job.backlog >= 1.0).then(|| format!(" with {} overdue", count(self.job.backlog)));
        format!("{source} {name} {rate} rows/s{}, and one executor takes {most}", backlog.unwrap_or_default())
    }
}
