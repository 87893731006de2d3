//! The workers of one attempt: how they are launched, join the others, and leave.

use std::collections::{BTreeMap, BTreeSet};

use isobar_coordination::{Order, Usage, WorkerAssignment};
use isobar_dataflow::Epoch;
use isobar_protocol::WorkerId;
use isobar_types::display::{counted, whole_megabytes};

use super::core_gauge::CoreGauge;
use crate::Plan;
use crate::cluster::{Cluster, SurvivingWorker, WorkerSlot};
use crate::scheduling::placement::PlacedWorker;

/// Workers that get this share of the cores of the best are as good as it is.
const ALIKE: f64 = 0.85;

pub struct WorkerSet {
    pub members: BTreeMap<WorkerId, Member>,
    next_id: WorkerId,
    /// A machine that is about to go, with a worker for which the last reconciling found no other place.
    pub stranded_on: Option<String>,
}

pub struct Member {
    pub slot: WorkerSlot,
    /// As of its last measurement.
    pub usage: Usage,
    pub gauge: CoreGauge,
    phase: WorkerPhase,
    /// Its tasks are moving to the others.
    leaving: bool,
    /// Where its peers reach it, once it is ready.
    address: String,
}

/// How far a worker has come on its way to running tasks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkerPhase {
    Launched,
    Ready,
    Restoring,
    Restored,
    Working,
}

impl WorkerSet {
    /// `epoch` is the number of the master's claim, so no other attempt's workers have the same ids.
    pub fn new(epoch: Epoch, survivors: Vec<SurvivingWorker>) -> Self {
        let members = survivors.into_iter().map(|SurvivingWorker { id, slot, address }| {
            (id, Member { address, ..Member::new(slot, WorkerPhase::Working) })
        });
        Self { members: members.collect(), next_id: WorkerId { epoch, index: 0 }, stranded_on: None }
    }

    /// Those that may be given tasks.
    pub fn staying(&self) -> Vec<PlacedWorker> {
        let staying = self.members.iter().filter(|(_, member)| !member.leaving);
        staying
            .map(|(id, member)| PlacedWorker { id: *id, supervisor: member.slot.supervisor.clone() })
            .collect()
    }

    /// Launches workers, and marks others to leave, to come as near to the plan as the cluster allows.
    /// Returns the reason, if it did either.
    pub fn reconcile(&mut self, plan: &Plan, cluster: &mut dyn Cluster) -> Option<String> {
        let before = self.staying();
        let doomed =
            BTreeSet::from_iter(before.iter().map(|worker| worker.id).filter(|id| cluster.must_stop(*id)));
        let wanted = plan.job.workers;
        let limits = &plan.job.limits;
        cluster.request_slots(plan);
        let allowed = cluster.available(limits).slots.max(limits.min_workers).min(wanted);
        let pinned = self.launch_pinned(plan, cluster);

        let evicted: Vec<_> = before
            .iter()
            .filter(|worker| !pinned.contains(&worker.id) && cluster.must_leave(worker.id))
            .collect();
        while self.staying().len() < allowed + evicted.len() && self.launch(None, cluster).is_some() {}
        let mut eviction = None;
        // Tasks stay where they are while there is no other worker to take them.
        if self.staying().len() > evicted.len() {
            for worker in &evicted {
                self.mark_leaving(worker.id);
            }
            eviction = evicted.first().map(|worker| format!("work must leave {}", worker.supervisor));
        }
        self.shrink_to(allowed, &pinned);
        let stranded = self.staying().into_iter().find(|worker| doomed.contains(&worker.id));
        self.stranded_on = stranded.map(|worker| worker.supervisor);

        if self.staying() == before {
            return None;
        }
        Some(match eviction {
            Some(reason) => reason,
            None if allowed < wanted.min(before.len()) => "a job of a higher priority needs the slots".into(),
            None => format!("the job asks for {}", counted(wanted, "worker")),
        })
    }

    /// Returns one worker on each supervisor that a component is pinned to, which it launches if need be and if it can.
    fn launch_pinned(&mut self, plan: &Plan, cluster: &mut dyn Cluster) -> BTreeSet<WorkerId> {
        let mut pinned = BTreeSet::new();
        for pin in BTreeSet::from_iter(plan.pins.values()) {
            let there = self.staying().into_iter().find(|worker| worker.supervisor == *pin);
            if let Some(id) = there.map(|worker| worker.id).or_else(|| self.launch(Some(pin), cluster)) {
                pinned.insert(id);
            }
        }
        pinned
    }

    /// Those that get the fewest cores leave first, then the newest, and the pinned never.
    fn shrink_to(&mut self, count: usize, pinned: &BTreeSet<WorkerId>) {
        let mut staying = self.staying();
        let surplus = staying.len().saturating_sub(count);
        let cores = |worker: &PlacedWorker| self.members[&worker.id].gauge.cores();
        let most = staying.iter().map(cores).fold(0.0, f64::max);
        let strength = |worker: &PlacedWorker| cores(worker).min(ALIKE * most);
        staying.sort_by(|a, b| strength(a).total_cmp(&strength(b)).then(b.id.cmp(&a.id)));
        for worker in staying.iter().filter(|worker| !pinned.contains(&worker.id)).take(surplus) {
            self.mark_leaving(worker.id);
        }
    }

    pub fn on_ready(&mut self, worker: WorkerId, address: String) {
        if let Some(member) = self.members.get_mut(&worker)
            && member.phase == WorkerPhase::Launched
        {
            member.phase = WorkerPhase::Ready;
            member.address = address;
        }
    }

    pub fn on_restored(&mut self, worker: WorkerId) {
        if let Some(member) = self.members.get_mut(&worker) {
            member.phase = member.phase.max(WorkerPhase::Restored);
        }
    }

    /// The phase of those that are furthest behind.
    pub fn phase(&self) -> WorkerPhase {
        self.members.values().map(|member| member.phase).min().unwrap_or(WorkerPhase::Working)
    }

    /// Gives the assignment to each worker that is ready, with its own threads and memory.
    pub fn restore(&mut self, assignment: &WorkerAssignment, plan: &Plan, cluster: &mut dyn Cluster) {
        let share = plan.job.limits.max_memory.unwrap_or(u64::MAX) / self.members.len().max(1) as u64;
        for (id, member) in self.members.iter_mut().filter(|(_, member)| member.phase == WorkerPhase::Ready) {
            let memory_bytes = cluster.memory_limit(*id).min(share);
            let threads = member.threads(plan);
            let own = WorkerAssignment { threads, memory_bytes, ..assignment.clone() };
            cluster.order(*id, Order::Restore(own.into()));
            member.phase = WorkerPhase::Restoring;
        }
    }

    /// No worker runs before all are restored, so that nothing is sent to a task that is not there.
    pub fn run(&mut self, plan: &Plan, cluster: &mut dyn Cluster) {
        self.send_peers(cluster);
        self.limit_memory(plan, cluster);
        for (id, member) in
            self.members.iter_mut().filter(|(_, member)| member.phase == WorkerPhase::Restored)
        {
            cluster.order(*id, Order::Run);
            member.phase = WorkerPhase::Working;
        }
    }

    pub fn working(&self) -> impl Iterator<Item = WorkerId> {
        self.members.iter().filter(|(_, member)| member.phase == WorkerPhase::Working).map(|(id, _)| *id)
    }

    /// Sends the order to every worker that is working.
    pub fn order(&self, order: &Order, cluster: &mut dyn Cluster) {
        for worker in self.working() {
            cluster.order(worker, order.clone());
        }
    }

    /// Each worker may hold what the job's limit leaves beside the others, and what its machine can spare.
    pub fn limit_memory(&self, plan: &Plan, cluster: &mut dyn Cluster) {
        let total: u64 = self.members.values().map(|member| member.usage.rss_bytes).sum();
        for (id, member) in self.members.iter().filter(|(_, member)| member.phase >= WorkerPhase::Restored) {
            let spare = cluster.memory_limit(*id);
            let others = total - member.usage.rss_bytes;
            let limit = match plan.job.limits.max_memory {
                Some(max) if max.saturating_sub(others) < spare => Order::Limit {
                    bytes: max.saturating_sub(others),
                    reason: format!("raise 'resources.max-memory' from {}", whole_megabytes(max)),
                },
                _ => Order::Limit {
                    bytes: spare,
                    reason: format!(
                        "give it more than the {} that its machine can spare",
                        whole_megabytes(spare)
                    ),
                },
            };
            cluster.order(*id, limit);
        }
    }

    /// The cores of the machines that the staying workers are on, where a fraction of one counts as one.
    pub fn cores(&self) -> usize {
        let slots = self.members.values().filter(|member| !member.leaving).map(|member| &member.slot);
        BTreeMap::from_iter(slots.map(|slot| (&slot.supervisor, slot.cores.ceil() as usize))).values().sum()
    }

    pub fn has_leaving(&self) -> bool {
        self.members.values().any(|member| member.leaving)
    }

    pub fn release_leaving(&mut self, cluster: &mut dyn Cluster) {
        for (id, _) in self.members.extract_if(.., |_, member| member.leaving) {
            cluster.release(id);
        }
        self.send_peers(cluster);
    }

    pub fn release_all(self, cluster: &mut dyn Cluster) {
        for id in self.members.into_keys() {
            cluster.release(id);
        }
    }

    /// Such as `worker 3.0 on east`.
    pub fn name(&self, worker: WorkerId) -> Option<String> {
        self.members.get(&worker).map(|member| format!("worker {worker} on {}", member.slot.supervisor))
    }

    /// Tells every worker the addresses of all.
    pub fn send_peers(&self, cluster: &mut dyn Cluster) {
        let peers: Vec<_> = self.members.iter().map(|(id, member)| (*id, member.address.clone())).collect();
        for id in self.members.keys() {
            cluster.order(*id, Order::Peers(peers.clone()));
        }
    }

    fn launch(&mut self, supervisor: Option<&str>, cluster: &mut dyn Cluster) -> Option<WorkerId> {
        let id = self.next_id;
        self.members.insert(id, Member::new(cluster.launch(id, supervisor)?, WorkerPhase::Launched));
        self.next_id.index += 1;
        Some(id)
    }

    fn mark_leaving(&mut self, worker: WorkerId) {
        if let Some(member) = self.members.get_mut(&worker) {
            member.leaving = true;
        }
    }
}

impl Member {
    fn new(slot: WorkerSlot, phase: WorkerPhase) -> Self {
        Self {
            gauge: CoreGauge::new(slot.cores),
            slot,
            phase,
            leaving: false,
            usage: Usage::default(),
            address: String::new(),
        }
    }

    /// Those that its tasks share.
    pub fn threads(&self, plan: &Plan) -> usize {
        plan.job.limits.max_cores.unwrap_or(self.slot.cores.ceil() as usize)
    }
}
