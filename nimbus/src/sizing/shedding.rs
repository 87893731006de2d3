//! Gives up the accuracy that a job's components offer, but only once the job can grow no more.
//!
//! The policy goes first. While any accuracy is shed it may still grow the job, and may not shrink it,
//! so that spare capacity goes to accuracy before it is given back.

use std::time::Duration;

use isobar_adaptation::{Controller, Observation, StageObservation};
use isobar_coordination::Measurement;
use isobar_dataflow::ComponentId;
use isobar_optimizer::{Sample, Sizing};

use crate::report::AccuracyReport;
use crate::scheduling::cluster::{Cluster, Level};
use crate::{Plan, PolicyChoice};

/// A job that uses this share of all the cores that it could have gains nothing by growing.
const FULL: f64 = 0.85;
/// How long past its cooldown the policy has to make a move, and how long growth has to show its worth.
const POLICY_ANSWERS: Duration = Duration::from_millis(500);
const GROWTH_SHOWS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Shedding {
    controllers: Vec<(ComponentId, Controller)>,
    /// Since when the job has been behind, or if it is later, when its last growth will have shown.
    behind_since: Option<Duration>,
    sizing: Option<Sizing>,
}

/// One round's measurements, and the job that they are of.
pub struct Scene<'a> {
    pub plan: &'a Plan,
    pub sizing: &'a Sizing,
    pub sample: &'a Sample,
    pub measurement: &'a Measurement,
}

impl Shedding {
    pub fn new(plan: &Plan) -> Self {
        let controllers = plan.topology.iter().filter_map(|(id, component)| {
            let controller = Controller::new(
                component.traits.adaptation.clone()?,
                plan.accuracy.strategy.unwrap_or_default(),
            );
            Some((id, controller.with_period(plan.accuracy.period)))
        });
        Self { controllers: controllers.collect(), ..Self::default() }
    }

    pub fn values(&self) -> impl Iterator<Item = (ComponentId, f64)> {
        self.controllers.iter().map(|(id, controller)| (*id, controller.status().value))
    }

    /// Whether some accuracy has been given up, which would come back if there were room.
    pub fn is_active(&self, plan: &Plan) -> bool {
        let is_lowered = |it: &Controller| it.status().value != it.parameter().most_accurate();
        plan.accuracy.strategy.is_some()
            && self.controllers.iter().any(|(_, controller)| is_lowered(controller))
    }

    /// Whether an overload is this one's to mend and to tell of, and not the policy's.
    pub fn has_more_to_give(&self, plan: &Plan) -> bool {
        plan.accuracy.strategy.is_some() && self.controllers.iter().any(|(_, it)| !it.status().exhausted)
    }

    pub fn observe(&mut self, scene: &Scene, cluster: &mut dyn Cluster) {
        let Scene { plan, sample, .. } = scene;
        if self.controllers.is_empty() || plan.accuracy.strategy.is_none() {
            return;
        }
        let may_shed = (self.is_at_limit(scene) || self.is_active(plan)) && !sample.is_unlimited();
        for (id, controller) in &mut self.controllers {
            let (before, after) =
                (controller.status(), controller.observe(&scene.observation(*id, may_shed)));
            let (parameter, at) = (controller.parameter(), sample.at.as_secs_f64());
            let what = format!("{} of {}", parameter.name(), plan.topology[*id].name);
            let [from, to] = [before.value, after.value].map(spell);
            if after.value != before.value {
                let because = match parameter.accuracy(after.value) > parameter.accuracy(before.value) {
                    true if sample.is_unlimited() => "a backfill gives up no accuracy",
                    true => "there is room for more accuracy",
                    false => "the job cannot keep up and cannot grow",
                };
                cluster.say(
                    Level::Info,
                    &format!("[{at:6.1} s] Changed {what} from {from} to {to}, because {because}."),
                );
            } else if after.exhausted && !before.exhausted {
                let advice = "its input waits and nothing is dropped; give it more cores, or widen the range";
                cluster.say(
                    Level::Warning,
                    &format!("The job cannot keep up even with {what} at {to}, so {advice}."),
                );
            }
        }
    }

    pub fn report(&self, plan: &Plan) -> Vec<AccuracyReport> {
        let report = |(id, controller): &(ComponentId, Controller)| AccuracyReport {
            component: plan.topology[*id].name.clone(),
            name: controller.parameter().name().to_owned(),
            value: controller.status().value,
            most_accurate: controller.parameter().most_accurate(),
            least_accurate: controller.parameter().least_accurate(),
            exhausted: controller.status().exhausted,
            steps: controller.status().steps,
        };
        self.controllers.iter().map(report).collect()
    }

    /// Whether the job is behind, and either has all its cores busy or has had no help from its policy.
    fn is_at_limit(&mut self, Scene { plan, sizing, sample, .. }: &Scene) -> bool {
        let has_grown =
            self.sizing.replace((*sizing).clone()).is_some_and(|before| before.gives_back(sizing));
        let since =
            if has_grown { Some(sample.at + GROWTH_SHOWS) } else { self.behind_since.or(Some(sample.at)) };
        self.behind_since = since.filter(|_| sample.overdue(sizing.linger) > 0.0 && !sample.is_unlimited());
        let is_sized = plan.policy != PolicyChoice::Off && !plan.advises && !plan.frozen;
        let is_full = sample.cpu >= FULL * sample.room.most_cores(&plan.job) * sample.interval.as_secs_f64();
        self.behind_since.is_some_and(|since| {
            !is_sized || is_full || sample.at >= since + plan.job.cooldown + POLICY_ANSWERS
        })
    }
}

impl Scene<'_> {
    fn observation(&self, id: ComponentId, may_shed: bool) -> Observation {
        let Self { plan, sizing, sample, .. } = self;
        let (seconds, (arriving, taking)) = (sample.interval.as_secs_f64(), sample.rates());
        let mut after = vec![id];
        for (later, component) in plan.topology.iter().skip(id.0 + 1) {
            after.extend(component.inputs.iter().any(|input| after.contains(&input.from)).then_some(later));
        }
        // Time on a thread counts, and not only on a core, since other programs may be taking those.
        let threads = plan.job.stages.iter().zip(&sample.stages).filter(|(stage, _)| !stage.waits);
        let busy = threads.map(|(_, stage)| stage.busy).sum::<f64>().max(sample.cpu);
        Observation {
            elapsed: sample.interval,
            arrived: arriving * seconds,
            taken: taking * seconds,
            backlog: sample.overdue(sizing.linger),
            bolt: self.stage(id),
            successor: after[1..]
                .iter()
                .map(|later| self.stage(*later))
                .max_by(|a, b| a.busy.total_cmp(&b.busy)),
            cpu: busy / seconds / plan.job.cores as f64,
            may_shed,
        }
    }

    /// Of the executor that runs the component, with all that are fused into it.
    fn stage(&self, id: ComponentId) -> StageObservation {
        let Self { plan, sizing, sample, measurement } = self;
        let input = |id: &ComponentId| {
            plan.topology[*id].inputs.first().map(|it| it.from).filter(|_| sizing.fused[id.0])
        };
        let head = |id| std::iter::successors(Some(id), input).last().unwrap_or(id);
        let (first, seconds) = (head(id), sample.interval.as_secs_f64());
        let held_back = |by: &dyn Fn(ComponentId) -> bool| {
            let tasks = measurement.tasks.iter().filter(|it| by(it.task.component));
            tasks.map(|it| it.counters.backpressured.as_secs_f64() / seconds).fold(0.0, f64::max).min(1.0)
        };
        // The queue of a source, and so of all that is fused with it, is the job's backlog.
        let queue = match plan.topology[first].is_spout() {
            true => {
                sample.overdue(sizing.linger)
                    / (sample.rates().0 * plan.job.objective.latency.as_secs_f64()).max(1.0)
            }
            false => {
                held_back(&|sender| plan.topology[first].inputs.iter().any(|input| input.from == sender))
            }
        };
        let chain = plan.topology.iter().filter(|(other, _)| head(*other) == first);
        StageObservation {
            queue: queue.min(1.0),
            busy: chain.map(|(other, _)| sample.stages[other.0].busiest).sum::<f64>() / seconds,
            backpressured: held_back(&|other| head(other) == first),
        }
    }
}

impl std::fmt::Display for AccuracyReport {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            formatter,
            "{} {}{}",
            self.name,
            spell(self.value),
            if self.exhausted { ", its limit" } else { "" }
        )
    }
}

/// To three significant digits.
fn spell(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}
