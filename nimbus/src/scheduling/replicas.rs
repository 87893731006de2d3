//! How many pods a StatefulSet of supervisors should have. It has no clock, and makes no request.
//!
//! Kubernetes adds and removes pods at the highest ordinals, so those are emptied before the count is lowered.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::time::Duration;

use isobar_optimizer::Elasticity;
use isobar_types::display::span;

use super::packing::{SupervisorState, SupervisorStatus};
use super::{SupervisorPool, need};

/// A pod is expected to take as long as the slowest of the last few, or this long until one has been timed.
const TIMED_PODS: usize = 5;
const FIRST_START_TIME: Duration = Duration::from_secs(10);
/// One that took longer was waiting for something else.
const LONGEST_START_TIME: Duration = Duration::from_secs(900);
/// A pod is overdue after so many start times, and at least this long.
const OVERDUE_STARTS: u32 = 3;
const LEAST_OVERDUE: Duration = Duration::from_secs(20);
/// A machine stays for as long as it would take to get back, and at least this long.
const LEAST_HOLD: Duration = Duration::from_secs(3);

/// Chooses the count for one StatefulSet, for one term of a leader.
pub struct ReplicaPlanner {
    name: String,
    bounds: RangeInclusive<usize>,
    /// How long the last pods took to come.
    pub start_times: VecDeque<Duration>,
    /// By ordinal, the pods that should be there and are not.
    absences: BTreeMap<usize, Absence>,
    /// The counts that were needed lately, with the last time for each. Each is higher than all that follow.
    recent: VecDeque<(Duration, usize)>,
    has_planned: bool,
}

struct Absence {
    since: Duration,
    /// Whether this leader asked for it then, so that its coming can be timed.
    was_requested: bool,
}

impl ReplicaPlanner {
    /// `name` is the StatefulSet's.
    pub fn new(name: &str, bounds: RangeInclusive<usize>, start_times: VecDeque<Duration>) -> Self {
        Self {
            name: name.into(),
            bounds,
            start_times,
            absences: BTreeMap::new(),
            recent: VecDeque::new(),
            has_planned: false,
        }
    }

    /// Of a supervisor that is named after its pod. By default, the process id follows that.
    fn ordinal(&self, supervisor: &str) -> Option<usize> {
        let numbers = supervisor.strip_prefix(&self.name)?.strip_prefix('-')?;
        numbers.split('-').next()?.parse().ok()
    }

    /// How long a pod takes to come.
    pub fn start_time(&self) -> Duration {
        self.start_times.iter().copied().max().unwrap_or(FIRST_START_TIME)
    }

    /// Retires the supervisors that are surplus, and returns the count that the set should have now. It has `replicas`.
    pub fn plan(&mut self, now: Duration, replicas: usize, pool: &mut SupervisorPool) -> usize {
        let (own, others): (Vec<_>, Vec<_>) = pool
            .supervisors()
            .cloned()
            .partition(|supervisor| self.ordinal(&supervisor.offer.name).is_some());
        // One of another release is as good as absent, until its pod has been replaced.
        let own = own.iter().filter(|pod| pod.status != SupervisorStatus::Incompatible);
        let pods = BTreeMap::from_iter(own.filter_map(|pod| Some((self.ordinal(&pod.offer.name)?, pod))));
        self.follow_absences(now, replicas, &pods);
        let others = others.iter().filter(|other| other.is_active()).count();
        pool.elasticity =
            Some(Elasticity { most_machines: others + self.bounds.end(), start_time: self.start_time() });

        let for_jobs = self.count_for(pool.machines_needed().saturating_sub(others), now, replicas, &pods);
        let for_pins = pool.pins().filter_map(|pin| self.ordinal(pin)).max().map_or(0, |highest| highest + 1);
        let kept =
            self.hold(now, for_jobs.max(for_pins), replicas).clamp(*self.bounds.start(), *self.bounds.end());
        pool.retire(|name| self.ordinal(name).is_some_and(|ordinal| ordinal >= kept));
        let occupied =
            pods.iter().rfind(|(_, pod)| !pod.workers.is_empty()).map_or(0, |(highest, _)| highest + 1);
        kept.max(occupied.min(replicas))
    }

    /// The count has been set from `before` to `replicas`.
    pub fn on_scaled(&mut self, now: Duration, before: usize, replicas: usize) {
        self.absences
            .extend((before..replicas).map(|ordinal| (ordinal, Absence { since: now, was_requested: true })));
    }

    fn follow_absences(&mut self, now: Duration, replicas: usize, pods: &BTreeMap<usize, &SupervisorState>) {
        for ordinal in 0..replicas {
            match pods.get(&ordinal) {
                None => {
                    _ = self.absences.entry(ordinal).or_insert(Absence { since: now, was_requested: false })
                }
                // It was still there when it was asked for again.
                Some(pod) if pod.status != SupervisorStatus::Active => drop(self.absences.remove(&ordinal)),
                Some(_) => {
                    let timed = self.absences.remove(&ordinal).filter(|absence| absence.was_requested);
                    self.start_times
                        .extend(timed.map(|absence| (now - absence.since).min(LONGEST_START_TIME)));
                }
            }
        }
        self.start_times.drain(..self.start_times.len().saturating_sub(TIMED_PODS));
        self.absences.retain(|ordinal, _| *ordinal < replicas);
    }

    fn is_overdue(&self, ordinal: usize, now: Duration) -> bool {
        let patience = LEAST_OVERDUE.max(OVERDUE_STARTS * self.start_time());
        self.absences.get(&ordinal).is_some_and(|absence| now - absence.since > patience)
    }

    /// The count that brings so many usable machines.
    ///
    /// Pods that are on their way are enough not to ask for more, but not to give up one that is here. One that is
    /// overdue is passed over only if a later one has come, since otherwise the cluster is probably full.
    fn count_for(
        &self,
        machines: usize,
        now: Duration,
        replicas: usize,
        pods: &BTreeMap<usize, &SupervisorState>,
    ) -> usize {
        let is_here = |ordinal: &usize| pods.get(ordinal).is_some_and(|pod| need::is_usable(pod));
        let is_coming = |ordinal: &usize| match pods.get(ordinal) {
            Some(pod) => pod.status == SupervisorStatus::Leaving && pod.workers.is_empty(),
            None => !self.is_overdue(*ordinal, now) || pods.range(ordinal..).next().is_none(),
        };
        let Some(last) = machines.checked_sub(1) else { return 0 };
        let expected = (0..).filter(|ordinal| is_here(ordinal) || is_coming(ordinal)).nth(last);
        let here = (0..replicas).filter(is_here).take(machines).last();
        expected.max(here).map_or(0, |highest| highest + 1)
    }

    /// The highest count that was needed lately. A new leader knows nothing of the past, and starts from `replicas`.
    fn hold(&mut self, now: Duration, needed: usize, replicas: usize) -> usize {
        let needed =
            if std::mem::replace(&mut self.has_planned, true) { needed } else { needed.max(replicas) };
        let hold = LEAST_HOLD.max(self.start_time());
        self.recent.retain(|(then, count)| *count > needed && now - *then < hold);
        self.recent.push_back((now, needed));
        self.recent[0].1
    }

    /// Names the first pod that is overdue, and what to do.
    pub fn trouble(&self, now: Duration) -> Option<String> {
        let ordinal = self.absences.keys().find(|ordinal| self.is_overdue(**ordinal, now))?;
        let pod = format!("{}-{ordinal}", self.name);
        Some(format!(
            "the pod {pod} has not joined, though one usually takes {}; see `kubectl describe pod {pod}`, and check that its supervisor is of this release and has --name {pod}",
            span(self.start_time())
        ))
    }
}

#[cfg(test)]
mod tests {
    use isobar_coordination::{SupervisorResources, WorkerKey};
    use isobar_protocol::WorkerId;

    use super::super::{ConnectionId, SlotDemand};
    use super::*;

    /// A set of up to six pods with a slot each, and one job.
    struct Set {
        planner: ReplicaPlanner,
        pool: SupervisorPool,
        replicas: usize,

        now: Duration,
    }

    fn worker(index: usize) -> WorkerKey {
        WorkerKey { job: "job".into(), worker: WorkerId { index, ..WorkerId::default() } }
    }

    impl Set {
        /// With whether each pod has a worker.
        fn new(pods: &[bool]) -> Self {
            let planner = ReplicaPlanner::new("set", 1..=6, VecDeque::new());
            let mut set =
                Self { planner, pool: SupervisorPool::default(), replicas: pods.len(), now: Duration::ZERO };
            for (ordinal, has_worker) in pods.iter().enumerate() {
                set.join(ordinal, *has_worker);
            }
            set.want(pods.iter().filter(|has_worker| **has_worker).count());
            set
        }

        fn join(&mut self, ordinal: usize, has_worker: bool) {
            let offer = SupervisorResources {
                name: format!("set-{ordinal}"),
                slots: 1,
                cores: 1.0,
                memory_bytes: 1 << 30,
            };
            let workers = Vec::from_iter(has_worker.then(|| (worker(ordinal), String::new())));
            self.pool.register(ConnectionId(ordinal as u64), offer, workers, true);
        }

        fn want(&mut self, wanted: usize) {
            self.pool.set_demand("job", SlotDemand { wanted, ..SlotDemand::default() });
        }

        fn after(&mut self, seconds: u64) -> usize {
            for _ in 0..seconds {
                self.now += Duration::from_secs(1);
                let count = self.planner.plan(self.now, self.replicas, &mut self.pool);
                self.planner.on_scaled(self.now, std::mem::replace(&mut self.replicas, count), count);
            }
            self.replicas
        }
    }

    #[test]
    fn the_highest_pod_is_emptied_before_the_count_is_lowered() {
        let mut set = Set::new(&[false, true, false]);
        assert_eq!((set.after(9), set.pool.must_leave(&worker(1))), (3, false));
        assert_eq!((set.after(60), set.pool.must_leave(&worker(1))), (2, true));
        set.pool.kill(&worker(1));
        assert_eq!(set.after(1), 1);
    }

    #[test]
    fn a_retiring_pod_takes_work_again_when_it_is_needed_and_a_pinned_one_stays() {
        let mut set = Set::new(&[false, true]);
        set.after(20);
        set.want(2);
        assert_eq!((set.after(1), set.pool.must_leave(&worker(1))), (2, false));
        let pinned_to = |pod: &str| SlotDemand { wanted: 1, pins: vec![pod.into()], ..SlotDemand::default() };
        set.pool.set_demand("job", pinned_to("set-1"));
        assert_eq!((set.after(60), set.pool.must_leave(&worker(1))), (2, false));
        set.pool.set_demand("waiting", pinned_to("set-4"));
        assert_eq!(set.after(1), 5);
    }

    #[test]
    fn a_machine_is_kept_for_as_long_as_it_took_to_come() {
        let mut set = Set::new(&[true]);
        set.want(2);
        assert_eq!(set.after(25), 2);
        set.join(1, false);
        set.after(1);
        assert_eq!(set.planner.start_time(), Duration::from_secs(25));
        set.want(1);
        assert_eq!([set.after(24), set.after(1)], [2, 1]);
    }

    #[test]
    fn pods_that_never_come_are_named_and_not_asked_for_again() {
        let mut set = Set::new(&[true]);
        set.want(3);
        assert_eq!((set.after(20), set.planner.trouble(set.now)), (3, None));
        assert_eq!(set.after(600), 3);
        assert!(set.planner.trouble(set.now).unwrap().contains("the pod set-1 has not joined"));
        set.join(2, false);
        assert_eq!(set.after(2000), 4);
        set.want(100);
        assert_eq!(set.after(1), 6);
    }

    #[test]
    fn workers_that_share_a_pod_spread_to_the_pods_that_were_asked_for() {
        let mut set = Set::new(&[]);
        let offer = SupervisorResources { name: "set-0".into(), slots: 4, cores: 1.0, memory_bytes: 1 << 30 };
        set.pool.register(
            ConnectionId(0),
            offer,
            [0, 1].map(|index| (worker(index), String::new())).into(),
            true,
        );
        set.pool.set_demand("job", SlotDemand { wanted: 2, foreseen: Some(2), ..SlotDemand::default() });
        let leaving = |set: &Set| [0, 1].map(|index| set.pool.must_leave(&worker(index)));
        assert_eq!((set.after(1), leaving(&set)), (2, [false, false]));
        set.join(1, false);
        assert_eq!(leaving(&set), [false, true]);
    }

    #[test]
    fn pods_of_another_release_do_not_bring_more() {
        let mut set = Set::new(&[]);
        set.want(1);
        assert_eq!(set.after(1), 1);
        let offer = SupervisorResources { name: "set-0".into(), slots: 1, cores: 1.0, memory_bytes: 1 << 30 };
        set.pool.register(ConnectionId(0), offer, Vec::new(), false);
        assert_eq!((set.after(600), set.planner.trouble(set.now).is_some()), (1, true));
    }

    #[test]
    fn the_work_of_a_pod_that_is_leaving_gets_another() {
        let mut set = Set::new(&[true, true]);
        set.after(20);
        set.pool.connect(ConnectionId(0), Box::new(drop));
        set.pool.note_leaving(ConnectionId(0), Duration::from_secs(600));
        assert_eq!(
            (set.after(1), set.pool.must_leave(&worker(0)), set.pool.must_stop(&worker(0))),
            (3, true, false)
        );
    }
}
