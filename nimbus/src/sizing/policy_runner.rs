//! A job's policy and what it has learned, which outlast its attempts. Nothing that goes wrong here stops the job.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use isobar_dataflow::{Error, Moment};
use isobar_optimizer::{Decision, Insight, Off, Policy, Sample, SampleHistory, Sizing};

use crate::cluster::{Cluster, LogLevel};
use crate::{Plan, PolicyChoice, SampleStore};

const SAVE_INTERVAL: Duration = Duration::from_secs(60);

pub struct PolicyRunner {
    /// What is in charge, which after a failure is simpler than what the plan asks for.
    pub choice: PolicyChoice,
    policy: Box<dyn Policy>,
    /// What the policy has learned, in this job and in earlier ones.
    past: SampleHistory,
    store: Option<SampleStore>,
    /// Of the plan that `past` is for.
    digest: Option<String>,
    next_save: Duration,
}

impl Default for PolicyRunner {
    fn default() -> Self {
        Self {
            choice: PolicyChoice::Off,
            policy: Box::new(Off),
            past: SampleHistory::default(),
            store: None,
            digest: None,
            next_save: Duration::ZERO,
        }
    }
}

impl PolicyRunner {
    /// Gives an attempt a new policy, which knows what the last one learned.
    pub fn begin(&mut self, plan: &Plan, cluster: &mut dyn Cluster) {
        self.save(cluster);
        let learns = matches!(plan.policy, PolicyChoice::Learned | PolicyChoice::Tour);
        if learns && self.digest.replace(plan.digest.clone()).as_ref() != Some(&plan.digest) {
            self.load_samples(plan, cluster);
        }
        self.choice = plan.policy;
        self.next_save = cluster.now() + SAVE_INTERVAL;
        self.or_fall_back(plan, cluster, |runner| {
            runner.policy = plan.policy.build(plan.job.clone(), &runner.past)
        });
    }

    fn load_samples(&mut self, plan: &Plan, cluster: &mut dyn Cluster) {
        self.past = SampleHistory::default();
        self.store = None;
        let loaded = SampleStore::open(plan).and_then(|store| {
            if let Some(store) = store {
                self.past = store.load(|warning| cluster.log(LogLevel::Warning, &warning))?;
                self.store = Some(store);
            }
            Ok(())
        });
        if let Err(error) = loaded {
            cluster.log(
                LogLevel::Warning,
                &format!("The optimizer starts afresh, and keeps no samples: {error}."),
            );
        }
    }

    /// Where earlier runs say that the job should start, unless its user has said or its input is all there.
    pub fn first_sizing(&mut self, plan: &Plan, cluster: &mut dyn Cluster) -> Option<Sizing> {
        let job = &plan.job;
        let available = cluster.available(&job.limits);
        let is_given = job.initial_executors.is_some()
            || !job.candidates.is_empty()
            || job.stages.iter().any(|stage| stage.backlogged);
        if is_given || plan.advises || plan.frozen || self.choice != PolicyChoice::Learned {
            return None;
        }
        let rate = plan.pace.as_ref().map(|pace| pace.rows_due(Moment(Duration::from_secs(1))) as f64);
        let sizing =
            self.or_fall_back(plan, cluster, |runner| runner.past.first_sizing(job, &available, rate))??;
        let change = job.describe_change(&job.initial_sizing(), &sizing);
        if !change.is_empty() {
            cluster.log(LogLevel::Info, &format!("Starting from what earlier runs taught: {change}."));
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
            self.next_save = cluster.now() + SAVE_INTERVAL;
            self.save(cluster);
        }
        let decision = self.or_fall_back(plan, cluster, |runner| runner.policy.decide(sample, current))?;
        cluster.foresee_workers(self.policy.workers_ahead().filter(|_| !plan.advises && !plan.frozen));
        decision
    }

    pub fn insight(&mut self, plan: &Plan, cluster: &mut dyn Cluster) -> Option<Insight> {
        self.or_fall_back(plan, cluster, |runner| runner.policy.insight())?
    }

    /// Tells the policy that the job's objective, pins or cores have changed.
    pub fn adapt(&mut self, plan: &Plan) {
        self.policy.adapt(&plan.job);
    }

    /// How often the policy wants a sample.
    pub fn interval(&self) -> Duration {
        self.policy.interval()
    }

    /// Stores what the policy has learned since the last time, if anything.
    pub fn save(&mut self, cluster: &mut dyn Cluster) {
        let Some(training_data) = self.policy.take_training_data() else { return };
        self.past.own = training_data;
        if let Some(store) = &self.store
            && let Err(error) = store.save(&self.past.own, cluster.now())
        {
            cluster.log(LogLevel::Warning, &format!("What the optimizer learned is not kept: {error}."));
        }
    }

    /// If `work` panics, the next simpler policy takes over.
    fn or_fall_back<T>(
        &mut self,
        plan: &Plan,
        cluster: &mut dyn Cluster,
        work: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        match catch_unwind(AssertUnwindSafe(|| work(self))) {
            Ok(outcome) => Some(outcome),
            Err(panic) => {
                self.fall_back(&Error::from_panic(&*panic), plan, cluster);
                None
            }
        }
    }

    fn fall_back(&mut self, why: &Error, plan: &Plan, cluster: &mut dyn Cluster) {
        let simpler =
            if self.choice == PolicyChoice::Learned { PolicyChoice::Rates } else { PolicyChoice::Off };
        let failed = self.choice.name();
        let next = simpler.name();
        cluster.log(
            LogLevel::Warning,
            &format!("The policy '{failed}' has failed, so the job goes on with '{next}': {why}."),
        );
        self.choice = simpler;
        self.policy = simpler.build(plan.job.clone(), &SampleHistory::default());
    }
}
