//! A job's policy and what it has learned, which outlast its attempts. Nothing that goes wrong here stops the job.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use isobar_dataflow::{Error, Moment};
use isobar_optimizer::{Decision, Insight, Off, Past, Policy, Sample, Sizing};

use crate::scheduling::cluster::{Cluster, Level};
use crate::{Plan, PolicyChoice, SampleStore};

const SAVE_EVERY: Duration = Duration::from_secs(60);

pub struct Advisor {
    /// What is in charge, which after a failure is simpler than what the plan asks for.
    pub choice: PolicyChoice,
    policy: Box<dyn Policy>,
    past: Past,
    store: Option<SampleStore>,
    /// Of the plan that `past` is for.
    digest: Option<String>,
    next_save: Duration,
}

impl Default for Advisor {
    fn default() -> Self {
        Self {
            choice: PolicyChoice::Off,
            policy: Box::new(Off),
            past: Past::default(),
            store: None,
            digest: None,
            next_save: Duration::ZERO,
        }
    }
}

impl Advisor {
    /// Gives an attempt a new policy, which knows what the last one learned.
    pub fn begin(&mut self, plan: &Plan, cluster: &mut dyn Cluster) {
        self.save(cluster);
        let learns = matches!(plan.policy, PolicyChoice::Learned | PolicyChoice::Tour);
        if learns && self.digest.replace(plan.digest.clone()).as_ref() != Some(&plan.digest) {
            let load = |store: SampleStore| {
                Ok((store.load(|warning| cluster.say(Level::Warning, &warning))?, Some(store)))
            };
            let loaded = SampleStore::open(plan).and_then(|store| store.map(load).transpose());
            (self.past, self.store) = loaded.map(Option::unwrap_or_default).unwrap_or_else(|error| {
                cluster.say(
                    Level::Warning,
                    &format!("The optimizer starts afresh, and keeps no samples: {error}."),
                );
                Default::default()
            });
        }
        (self.choice, self.next_save) = (plan.policy, cluster.now() + SAVE_EVERY);
        self.guard(plan, cluster, |it| it.policy = plan.policy.build(plan.job.clone(), &it.past));
    }

    /// Where earlier runs say that the job should start, unless its user has said or its input is all there.
    pub fn first_sizing(&mut self, plan: &Plan, cluster: &mut dyn Cluster) -> Option<Sizing> {
        let (job, room) = (&plan.job, cluster.room(&plan.job.limits));
        let is_given = job.initial_executors.is_some()
            || !job.candidates.is_empty()
            || job.stages.iter().any(|stage| stage.backlogged);
        if is_given || plan.advises || plan.frozen || self.choice != PolicyChoice::Learned {
            return None;
        }
        let rate = plan.pace.as_ref().map(|pace| pace.rows_due(Moment(Duration::from_secs(1))) as f64);
        let sizing = self.guard(plan, cluster, |it| it.past.first_sizing(job, &room, rate))??;
        let change = job.describe_change(&job.initial_sizing(), &sizing);
        if !change.is_empty() {
            cluster.say(Level::Info, &format!("Starting from what earlier runs taught: {change}."));
        }
        Some(sizing)
    }

    pub fn decide(
        &mut self,
        sample: &Sample,
        current: &Sizing,
        plan: &Plan,
        cluster: &mut dyn Cluster,
    ) -> Option<Decision> {
        if cluster.now() >= self.next_save {
            self.next_save = cluster.now() + SAVE_EVERY;
            self.save(cluster);
        }
        self.guard(plan, cluster, |it| it.policy.decide(sample, current))?
    }

    pub fn insight(&mut self, plan: &Plan, cluster: &mut dyn Cluster) -> Option<Insight> {
        self.guard(plan, cluster, |it| it.policy.insight())?
    }

    pub fn adapt(&mut self, plan: &Plan) {
        self.policy.adapt(&plan.job);
    }

    pub fn interval(&self) -> Duration {
        self.policy.interval()
    }

    pub fn save(&mut self, cluster: &mut dyn Cluster) {
        let Some(experience) = self.policy.take_experience() else { return };
        self.past.own = experience;
        if let Some(Err(error)) = self.store.as_ref().map(|store| store.save(&self.past.own, cluster.now())) {
            cluster.say(Level::Warning, &format!("What the optimizer learned is not kept: {error}."));
        }
    }

    /// If `work` panics, the next simpler policy takes over.
    fn guard<T>(
        &mut self,
        plan: &Plan,
        cluster: &mut dyn Cluster,
        work: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        let mut fall_back = |advisor: &mut Self, why: Error| {
            let simpler =
                if advisor.choice == PolicyChoice::Learned { PolicyChoice::Rates } else { PolicyChoice::Off };
            let (failed, next) = (advisor.choice.name(), simpler.name());
            cluster.say(
                Level::Warning,
                &format!("The policy '{failed}' has failed, so the job goes on with '{next}': {why}."),
            );
            (advisor.choice, advisor.policy) = (simpler, simpler.build(plan.job.clone(), &Past::default()));
        };
        catch_unwind(AssertUnwindSafe(|| work(self)))
            .map_err(|panic| fall_back(self, Error::from_panic(&*panic)))
            .ok()
    }
}
