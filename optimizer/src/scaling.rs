//! One stage's executors: grow at once, shrink after a calm, and undo growth that did not help.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Stage;
use crate::load::{Load, StageLoad};
use crate::wording::{count, span};

/// A stage grows when its executors would be busier than this.
pub const OVERLOADED: f64 = 0.85;
/// How busy executors should be after a move.
const TARGET: f64 = 0.7;
/// How long growth has to show its worth.
const TRIAL: Duration = Duration::from_secs(2);
/// How long a stage stays at a size after growth past it proved useless.
const CEILING_LASTS: Duration = Duration::from_secs(120);
/// No count of cores bounds a stage that waits, so one move multiplies its executors by this at most.
const BOLDEST: usize = 8;
/// One executor doing this share of the work cannot be relieved by more of them.
const HOT: f64 = 0.85;

#[derive(Default)]
pub struct Scaler {
    /// When each recent sample was taken, and the lasting load in it.
    history: VecDeque<(Duration, f64)>,
    trial: Option<Trial>,
    /// The most executors that help, and until when that is believed.
    ceiling: Option<(usize, Duration)>,
}

/// Growth that is on probation, with what the stage managed before it.
struct Trial {
    began: Duration,
    executors: usize,
    usable_cores: f64,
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

/// The cores that the stage would keep working at that rate. Growth is judged by this and not by the
/// rate, which also falls when rows become dearer.
fn usable_cores(load: &StageLoad, executors: usize) -> f64 {
    capacity(load, executors) * load.seconds_per_row * load.on_core
}

impl Scaler {
    pub fn observe(&mut self, at: Duration, load: &StageLoad, remember: Duration) {
        if load.unobserved {
            return;
        }
        self.history.push_back((at, load.lasting));
        while self.history.get(1).is_some_and(|(then, _)| at - *then >= remember) {
            self.history.pop_front();
        }
    }

    /// The highest lasting load over the last `calm`, once the stage has been watched for that long.
    pub fn peak(&self, at: Duration, calm: Duration) -> Option<f64> {
        self.history.front().filter(|(then, _)| at - *then >= calm)?;
        let recent = self.history.iter().rev().take_while(|(then, _)| at - *then <= calm);
        recent.map(|(_, load)| *load).reduce(f64::max)
    }

    pub fn judge(&mut self, case: &Case) -> Verdict {
        let Case { at, stage, load, executors, .. } = *case;
        let name = &stage.name;
        let share = load.hottest.max(1.0 / executors as f64);
        let overloaded = load.urgent / executors as f64 > OVERLOADED;
        let hot = stage.keyed && executors > 1 && share >= HOT && load.urgent * share > OVERLOADED;
        let hot_key =
            || format!("one executor of {name} does {:.0}% of its work, so a key is hot", share * 100.0);

        if let Some(trial) = self.trial.take_if(|trial| at - trial.began >= TRIAL && !load.unobserved) {
            let behind = case.job.backlog > 0.0 || case.job.unlimited;
            if behind && usable_cores(load, executors) < trial.usable_cores * 1.1 {
                self.ceiling = Some((trial.executors, at + CEILING_LASTS));
                let futile = || format!("more executors left {name} at {} rows/s", count(load.achieved));
                return Verdict::Resize {
                    executors: trial.executors,
                    because: if hot { hot_key() } else { futile() },
                };
            }
        }
        if hot {
            return Verdict::Stuck(format!("{}, and more executors cannot share one key", hot_key()));
        }

        if overloaded {
            let ceiling = self.ceiling.filter(|(_, until)| at < *until).map(|(ceiling, _)| ceiling);
            let useful = if stage.waits { case.cores.max(executors * BOLDEST) } else { case.cores };
            let target = needed(load.urgent).min(stage.max_executors).min(ceiling.unwrap_or(useful));
            if target > executors && self.trial.is_none() {
                self.trial =
                    Some(Trial { began: at, executors, usable_cores: usable_cores(load, executors) });
                return Verdict::Resize { executors: target, because: case.overload() };
            }
            let limited = ceiling.is_some() || executors == stage.max_executors;
            if limited && load.lasting > executors as f64 {
                let most = count(capacity(load, executors));
                return Verdict::Stuck(format!(
                    "{name} takes at most {most} rows/s, and more executors do not help it"
                ));
            }
        }

        match self.peak(at, case.calm).filter(|_| !load.unobserved && self.trial.is_none()) {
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
}

impl Case<'_> {
    fn overload(&self) -> String {
        let (name, rate, most) =
            (&self.stage.name, count(self.load.rate), count(1.0 / self.load.seconds_per_row));
        let source = match (self.job.unlimited, self.job.required) {
            (true, _) => "the cores could bring",
            (_, true) => "the throughput objective would bring",
            _ => "the input brings",
        };
        let backlog = (self.job.backlog >= 1.0).then(|| format!(" with {} overdue", count(self.job.backlog)));
        format!("{source} {name} {rate} rows/s{}, and one executor takes {most}", backlog.unwrap_or_default())
    }
}
