//! One stage's executors: grow at once, shrink after a delay, and undo growth that did not help.

use std::time::Duration;

use isobar_types::display::{count, percent, span};

use crate::job::OVERLOADED;
use crate::load::{Load, StageLoad};
use crate::peaks::Peaks;
use crate::{Rules, Stage};

/// How busy executors should be after a move.
const TARGET_UTILISATION: f64 = 0.7;
/// How long growth has to show its worth.
const TRIAL: Duration = Duration::from_secs(2);
/// It has shown it in half that time if a row takes at most this many times as long, and the work is as well shared.
const MAX_SLOWDOWN: f64 = 1.15;
/// The worth of growth by less than this factor cannot be told from noise.
const MIN_TRIAL_GROWTH: f64 = 1.25;
/// How long a stage stays at a size after growth past it proved useless.
const CEILING_LASTS: Duration = Duration::from_secs(120);
/// No count of cores bounds a stage that waits, so one move multiplies its executors by this at most.
const MAX_GROWTH: usize = 8;
/// One executor doing this share of the work cannot be relieved by more of them.
const HOT_KEY_SHARE: f64 = 0.85;
/// Growth has helped if the stage can use this share more cores, and at least this share of one core.
const MIN_CORE_GAIN: f64 = 0.1;
/// Or, if it is on a core for less than the first share of its time, if its capacity rose by the factor.
const MOSTLY_WAITING: f64 = 0.5;
const MIN_CAPACITY_GAIN: f64 = 1.1;

/// Decides one stage's executors.
#[derive(Default)]
pub struct StageScaler {
    /// Of the sustained load.
    peaks: Peaks,
    trial: Option<Trial>,
    ceiling: Option<Ceiling>,
}

/// The most executors that help, and until when that is believed.
#[derive(Clone, Copy)]
struct Ceiling {
    executors: usize,
    until: Duration,
}

/// Growth that has yet to show its worth, with what the stage managed before it.
struct Trial {
    began: Duration,
    executors: usize,
    capacity: f64,
    usable_cores: f64,
    seconds_per_row: f64,
}

pub enum ScalingAction {
    Keep,
    Resize {
        executors: usize,
        because: String,
    },
    /// The stage is overloaded and more executors would not help, for this reason.
    Stuck(String),
}

fn needed(load: f64) -> usize {
    ((load / TARGET_UTILISATION).ceil() as usize).max(1)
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

impl StageScaler {
    pub fn observe(&mut self, at: Duration, load: &StageLoad) {
        if !load.unobserved {
            self.peaks.observe(at, load.sustained);
        }
    }

    /// Puts growth on trial. `before` is the stage's load on its old executors.
    pub fn on_resize(&mut self, at: Duration, before: &StageLoad, from: usize, to: usize) {
        let capacity = capacity(before, from);
        let usable_cores = usable_cores(before, from);
        let seconds_per_row = before.seconds_per_row;
        let trial = Trial { began: at, executors: from, capacity, usable_cores, seconds_per_row };
        self.trial = (to as f64 >= from as f64 * MIN_TRIAL_GROWTH).then_some(trial);
    }

    /// What did not help on fewer machines may help now.
    pub fn lift_ceiling(&mut self) {
        self.ceiling = None;
    }

    /// The highest sustained load over the last `shrink_delay`, once the stage has been watched for that long.
    pub fn peak(&self, at: Duration, shrink_delay: Duration) -> Option<f64> {
        self.peaks.over(at, shrink_delay)
    }

    /// Ends a trial that has run its time. If the growth did not help, gives the executors to go back to, and why.
    pub fn review(&mut self, context: &ScalingContext) -> Option<(usize, String)> {
        let ScalingContext { at, stage, load, executors, .. } = *context;
        if load.unobserved {
            return None;
        }
        // A load that is still rising must not wait for a verdict that is already plain.
        let unevenness = if stage.keyed { (load.hottest * executors as f64).max(1.0) } else { 1.0 };
        self.trial.take_if(|trial| {
            at - trial.began >= TRIAL / 2
                && load.seconds_per_row * unevenness <= MAX_SLOWDOWN * trial.seconds_per_row
        });
        let trial = self.trial.take_if(|trial| at - trial.began >= TRIAL)?;
        let core_gain = usable_cores(load, executors) - trial.usable_cores;
        let has_helped = core_gain >= MIN_CORE_GAIN * trial.usable_cores.max(1.0)
            || (load.on_core < MOSTLY_WAITING
                && capacity(load, executors) >= MIN_CAPACITY_GAIN * trial.capacity);
        (context.job.is_behind() && !has_helped).then(|| {
            self.ceiling = Some(Ceiling { executors: trial.executors, until: at + CEILING_LASTS });
            let futile = || format!("more executors left {} at {} rows/s", stage.name, count(load.achieved));
            (trial.executors, context.hot_key().unwrap_or_else(futile))
        })
    }

    /// The most executors that the stage may grow to now.
    pub fn most(&self, context: &ScalingContext) -> usize {
        let ScalingContext { stage, executors, cores, .. } = *context;
        if self.trial.is_some() || context.hot_key().is_some() {
            return executors;
        }
        let useful = if stage.waits { cores.max(executors * MAX_GROWTH) } else { cores };
        self.ceiling(context.at).unwrap_or(useful).min(stage.max_executors).max(executors)
    }

    fn ceiling(&self, at: Duration) -> Option<usize> {
        self.ceiling.filter(|ceiling| at < ceiling.until).map(|ceiling| ceiling.executors)
    }

    /// Undoes useless growth, grows an overloaded stage or shrinks an idle one, in that order.
    pub fn judge(&mut self, context: &ScalingContext) -> ScalingAction {
        let ScalingContext { at, stage, load, executors, .. } = *context;
        let name = &stage.name;
        if let Some((executors, because)) = self.review(context) {
            return ScalingAction::Resize { executors, because };
        }
        if let Some(hot_key) = context.hot_key() {
            return ScalingAction::Stuck(format!("{hot_key}, and more executors cannot share one key"));
        }

        if context.is_overloaded() {
            let target = context.executors_for(load.with_backlog).min(self.most(context));
            if target > executors {
                return ScalingAction::Resize { executors: target, because: context.overload() };
            }
            let limited = self.ceiling(at).is_some() || executors == stage.max_executors;
            if limited && load.sustained > executors as f64 {
                let most = count(capacity(load, executors));
                return ScalingAction::Stuck(format!(
                    "{name} takes at most {most} rows/s, and more executors do not help it"
                ));
            }
        }

        let is_slack = |peak: &f64| *peak < context.rules.shrink_below * executors as f64;
        match self
            .peak(at, context.shrink_delay)
            .filter(is_slack)
            .filter(|_| !load.unobserved && self.trial.is_none())
        {
            Some(peak) if context.executors_for(peak.max(load.with_backlog)) < executors => {
                ScalingAction::Resize {
                    executors: context.executors_for(peak.max(load.with_backlog)),
                    because: format!(
                        "{name} has kept at most {peak:.2} executors busy for {}",
                        span(context.shrink_delay)
                    ),
                }
            }
            _ => ScalingAction::Keep,
        }
    }
}

/// All that a decision on one stage rests on.
#[derive(Clone, Copy)]
pub struct ScalingContext<'a> {
    pub at: Duration,
    pub stage: &'a Stage,
    pub load: &'a StageLoad,
    pub job: &'a Load,
    pub executors: usize,
    pub cores: usize,
    /// The fewest executors that the stage may be left with.
    pub least: usize,
    /// How long load must stay low before the stage shrinks.
    pub shrink_delay: Duration,
    pub rules: Rules,
}

impl ScalingContext<'_> {
    /// A stage that is on every worker has as many executors on each.
    fn executors_for(&self, load: f64) -> usize {
        needed(load).next_multiple_of(self.least)
    }

    pub fn is_overloaded(&self) -> bool {
        self.load.with_backlog / self.executors as f64 > self.rules.grow_above
    }

    fn hot_key(&self) -> Option<String> {
        let Self { stage, load, executors, .. } = self;
        let is_hot = stage.keyed
            && *executors > 1
            && load.hottest >= HOT_KEY_SHARE
            && load.with_backlog * load.hottest > OVERLOADED;
        is_hot.then(|| {
            format!(
                "one executor of {} does {} of its work, so a key is hot",
                stage.name,
                percent(load.hottest)
            )
        })
    }

    /// The reason for growing, as words that follow "because".
    pub fn overload(&self) -> String {
        let name = &self.stage.name;
        let rate = count(self.load.rate);
        let most = count(1.0 / self.load.seconds_per_row);
        let source = match (self.job.unlimited, self.job.required) {
            (true, _) => "the cores could bring",
            (_, true) => "the job must be ready to bring",
            _ => "the input brings",
        };
        let backlog = (self.job.backlog >= 1.0).then(|| format!(" with {} overdue", count(self.job.backlog)));
        format!("{source} {name} {rate} rows/s{}, and one executor takes {most}", backlog.unwrap_or_default())
    }
}
