//! Keeps a StatefulSet of supervisors at the count that the jobs need, for as long as the term lasts.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use isobar_coordination::RecordKind;
use isobar_nimbus::scheduling::ReplicaPlanner;
use isobar_nimbus::start_times;

use super::Term;
use crate::api::ScalingReport;
use crate::kubernetes::StatefulSet;

const PLAN_INTERVAL: Duration = Duration::from_millis(250);
/// The count is read this often, since others may set it too. A request that failed is tried again no sooner.
const REQUEST_INTERVAL: Duration = Duration::from_secs(2);

struct Scaler {
    planner: ReplicaPlanner,
    started: Instant,
    /// As Kubernetes last gave it.
    replicas: Option<usize>,
    next_request: Instant,
    /// Why the last request failed.
    failure: Option<String>,
}

impl Term {
    /// On a thread of its own, if the server has a StatefulSet to scale.
    pub(super) fn start_scaling(self: &Arc<Self>) {
        let Some(set) = &self.config.stateful_set else { return };
        let stored = self.directory.read(RecordKind::Scaling).unwrap_or_default();
        let own = stored.into_iter().find(|(name, _)| *name == set.name);
        let start_times = own.and_then(|(_, bytes)| start_times::read(&bytes).ok()).unwrap_or_default();
        let mut scaler = Scaler {
            planner: ReplicaPlanner::new(&set.name, set.bounds.clone(), start_times),
            started: Instant::now(),
            replicas: None,
            next_request: Instant::now(),
            failure: None,
        };
        scaler.publish(self, set);
        let term = Arc::downgrade(self);
        std::thread::spawn(move || scaler.run(&term));
    }
}

impl Scaler {
    fn run(&mut self, term: &Weak<Term>) {
        while let Some(term) = term.upgrade().filter(|term| !term.is_over())
            && let Some(set) = &term.config.stateful_set
        {
            self.step(&term, set);
            self.publish(&term, set);
            std::thread::sleep(PLAN_INTERVAL);
        }
    }

    /// It plans even while Kubernetes is away, so that a retiring supervisor takes work again if it is needed.
    fn step(&mut self, term: &Term, set: &StatefulSet) {
        let is_due = Instant::now() >= self.next_request;
        if is_due {
            self.note_answer(set.replicas().map_err(|error| error.to_string()));
        }
        let Some(replicas) = self.replicas else { return };
        let known_times = self.planner.start_times.clone();

        let wanted = self.planner.plan(self.started.elapsed(), replicas, &mut term.pool.lock());
        if self.planner.start_times != known_times {
            // It is written again before the next change of the count.
            let _ = self.record(term, set);
        }
        if wanted == replicas || self.failure.is_some() {
            return;
        }

        let answer =
            self.record(term, set).and_then(|()| set.set_replicas(wanted).map_err(|error| error.to_string()));
        if answer.is_ok() {
            tracing::info!("Scaled {} from {replicas} to {wanted}.", set.path());
            self.planner.on_scaled(self.started.elapsed(), replicas, wanted);
        }
        self.note_answer(answer);
    }

    /// Only the leader can write a record, so this also keeps one that has been deposed from scaling.
    fn record(&self, term: &Term, set: &StatefulSet) -> Result<(), String> {
        let bytes = start_times::write(&self.planner.start_times).map_err(|error| error.to_string())?;
        term.directory.put(RecordKind::Scaling, &set.name, &bytes).map_err(|error| error.to_string())
    }

    fn note_answer(&mut self, answer: Result<usize, String>) {
        self.next_request = Instant::now() + REQUEST_INTERVAL;
        self.replicas = answer.as_ref().ok().copied().or(self.replicas);
        self.failure = answer.err();
    }

    /// Logs a trouble when it begins.
    fn publish(&self, term: &Term, set: &StatefulSet) {
        let trouble = self.failure.clone().or_else(|| self.planner.trouble(self.started.elapsed()));
        let report = ScalingReport {
            stateful_set: set.path(),
            replicas: self.replicas,
            min_replicas: *set.bounds.start(),
            max_replicas: *set.bounds.end(),
            start_seconds: self.planner.start_time().as_secs_f64(),
            trouble: trouble.clone(),
        };
        let known = term.scaling.lock().replace(report).and_then(|earlier| earlier.trouble);
        if let Some(trouble) = trouble.filter(|trouble| known.as_ref() != Some(trouble)) {
            tracing::warn!("The jobs keep the supervisors that there are, because {trouble}.");
        }
    }
}
