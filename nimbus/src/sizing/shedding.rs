//! Gives up the accuracy that a job's components offer, but only once the job can grow no more.
//!
//! The policy goes first. While any accuracy is shed it may still grow the job, and may not shrink it,
//! so that spare capacity goes to accuracy before it is given back.

use std::time::Duration;

use isobar_adaptation::{Controller, Observation, StageObservation};
use isobar_coordination::Measurement;
use isobar_dataflow::ComponentId;
use isobar_optimizer::{Sample, Sizing};

use crate::cluster::{Cluster, LogLevel};
use crate::report::{AccuracyReport, three_digits};
use crate::{Plan, PolicyChoice};

/// A job that uses this share of all the cores that it could have gains nothing by growing.
const FULL_CPU_SHARE: f64 = 0.85;
/// How long past its cooldown the policy has to make a move.
const POLICY_GRACE: Duration = Duration::from_millis(500);
/// How long growth has to show its worth.
const GROWTH_GRACE: Duration = Duration::from_secs(2);

/// Has a controller for each component that offers a parameter of accuracy.
#[derive(Default)]
pub struct LoadShedder {
    controllers: Vec<(ComponentId, Controller)>,
    /// Since when the job has been behind, or if it is later, when its last growth will have shown.
    behind_since: Option<Duration>,
    /// As of the last round, to tell when the job has grown.
    sizing: Option<Sizing>,
}

/// One round's measurements, and the job that they are of.
pub struct MeasuredJob<'a> {
    pub plan: &'a Plan,
    pub sizing: &'a Sizing,
    pub sample: &'a Sample,
    pub measurement: &'a Measurement,
}

impl LoadShedder {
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

    /// The value in force of each component's parameter.
    pub fn values(&self) -> impl Iterator<Item = (ComponentId, f64)> {
        self.controllers.iter().map(|(id, controller)| (*id, controller.status().value))
    }

    /// Whether some accuracy has been given up, which would come back if there were room.
    pub fn is_active(&self, plan: &Plan) -> bool {
        let is_lowered =
            |controller: &Controller| controller.status().value != controller.parameter().most_accurate();
        plan.accuracy.strategy.is_some()
            && self.controllers.iter().any(|(_, controller)| is_lowered(controller))
    }

    /// Whether an overload is this one's to mend and to tell of, and not the policy's.
    pub fn has_more_to_give(&self, plan: &Plan) -> bool {
        plan.accuracy.strategy.is_some()
            && self.controllers.iter().any(|(_, controller)| !controller.status().exhausted)
    }

    /// Lets each controller change its value, and logs that.
    pub fn observe(&mut self, measured: &MeasuredJob, cluster: &mut dyn Cluster) {
        let MeasuredJob { plan, sample, .. } = measured;
        if self.controllers.is_empty() || plan.accuracy.strategy.is_none() {
            return;
        }
        let may_shed = (self.is_at_limit(measured) || self.is_active(plan)) && !sample.is_unlimited();
        for (id, controller) in &mut self.controllers {
            let before = controller.status();
            let after = controller.observe(&measured.observation(*id, may_shed));
            let parameter = controller.parameter();
            let at = sample.at.as_secs_f64();
            let what = format!("{} of {}", parameter.name(), plan.topology[*id].name);
            let from = three_digits(before.value);
            let to = three_digits(after.value);
            if after.value != before.value {
                let because = match parameter.accuracy(after.value) > parameter.accuracy(before.value) {
                    true if sample.is_unlimited() => "a backfill gives up no accuracy",
                    true => "there is room for more accuracy",
                    false => "the job cannot keep up and cannot grow",
                };
                cluster.log(
                    LogLevel::Info,
                    &format!("[{at:6.1} s] Changed {what} from {from} to {to}, because {because}."),
                );
            } else if after.exhausted && !before.exhausted {
                let advice = "its input waits and nothing is dropped; give it more cores, or widen the range";
                cluster.log(
                    LogLevel::Warning,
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
    fn is_at_limit(&mut self, MeasuredJob { plan, sizing, sample, .. }: &MeasuredJob) -> bool {
        let has_grown =
            self.sizing.replace((*sizing).clone()).is_some_and(|before| before.scales_down_from(sizing));
        let since =
            if has_grown { Some(sample.at + GROWTH_GRACE) } else { self.behind_since.or(Some(sample.at)) };
        self.behind_since = since.filter(|_| sample.overdue(sizing.linger) > 0.0 && !sample.is_unlimited());
        let policy_may_act = plan.policy != PolicyChoice::Off && !plan.advises && !plan.frozen;
        let is_full =
            sample.cpu >= FULL_CPU_SHARE * sample.room.most_cores(&plan.job) * sample.interval.as_secs_f64();
        self.behind_since.is_some_and(|since| {
            !policy_may_act || is_full || sample.at >= since + plan.job.cooldown + POLICY_GRACE
        })
    }
}

impl MeasuredJob<'_> {
    fn observation(&self, id: ComponentId, may_shed: bool) -> Observation {
        let Self { plan, sizing, sample, .. } = self;
        let seconds = sample.interval.as_secs_f64();
        let (arriving, taking) = sample.rates();
        // Time on a thread counts, and not only on a core, since other programs may be taking those.
        let threads = plan.job.stages.iter().zip(&sample.stages).filter(|(stage, _)| !stage.waits);
        let busy = threads.map(|(_, stage)| stage.busy).sum::<f64>().max(sample.cpu);
        Observation {
            elapsed: sample.interval,
            arrived: arriving * seconds,
            taken: taking * seconds,
            backlog: sample.overdue(sizing.linger),
            bolt: self.stage(id),
            successor: self
                .downstream_of(id)
                .into_iter()
                .map(|later| self.stage(later))
                .max_by(|a, b| a.busy.total_cmp(&b.busy)),
            cpu: busy / seconds / plan.job.cores as f64,
            may_shed,
        }
    }

    /// Every component that this one's rows reach.
    fn downstream_of(&self, id: ComponentId) -> Vec<ComponentId> {
        let mut downstream = Vec::new();
        for (later, component) in self.plan.topology.iter().skip(id.0 + 1) {
            if component.inputs.iter().any(|input| input.from == id || downstream.contains(&input.from)) {
                downstream.push(later);
            }
        }
        downstream
    }

    /// The first of the fused components that share this one's executor.
    fn chain_head(&self, mut id: ComponentId) -> ComponentId {
        while let Some(input) = self.plan.topology[id].inputs.first()
            && self.sizing.fused[id.0]
        {
            id = input.from;
        }
        id
    }

    /// The greatest share of the interval for which a task of the chosen components waited for room downstream.
    fn backpressure(&self, is_chosen: impl Fn(ComponentId) -> bool) -> f64 {
        let seconds = self.sample.interval.as_secs_f64();
        let tasks = self.measurement.tasks.iter().filter(|task| is_chosen(task.task.component));
        tasks.map(|task| task.counters.backpressured.as_secs_f64() / seconds).fold(0.0, f64::max).min(1.0)
    }

    /// Of the executor that runs the component, with all that are fused into it.
    fn stage(&self, id: ComponentId) -> StageObservation {
        let Self { plan, sizing, sample, .. } = self;
        let head = self.chain_head(id);
        let queue = if plan.topology[head].is_spout() {
            // The queue of a source, and so of all that is fused with it, is the job's backlog.
            let (arriving, _) = sample.rates();
            let tolerated_rows = (arriving * plan.job.objective.latency.as_secs_f64()).max(1.0);
            sample.overdue(sizing.linger) / tolerated_rows
        } else {
            self.backpressure(|sender| plan.topology[head].inputs.iter().any(|input| input.from == sender))
        };
        let chain = plan.topology.iter().filter(|(other, _)| self.chain_head(*other) == head);
        let busy_seconds: f64 = chain.map(|(other, _)| sample.stages[other.0].busiest).sum();
        StageObservation {
            queue: queue.min(1.0),
            busy: busy_seconds / sample.interval.as_secs_f64(),
            backpressured: self.backpressure(|other| self.chain_head(other) == head),
        }
    }
}
