//! The workers of one attempt: how they are launched, join the others, and leave.

use std::collections::{BTreeMap, BTreeSet};

use isobar_coordination::{Order, Usage, WorkerAssignment};
use isobar_dataflow::Epoch;
use isobar_optimizer::counted;
use isobar_protocol::WorkerId;
use isobar_types::units::spell_bytes;

use crate::Plan;
use crate::scheduling::cluster::{Cluster, Seat, Survivor};

pub struct WorkerSet {
    pub members: BTreeMap<WorkerId, Member>,
    next: WorkerId,
}

pub struct Member {
    pub seat: Seat,
    pub stage: Stage,
    /// Its tasks are moving to the others.
    pub leaving: bool,
    pub usage: Usage,
    address: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Launched,
    Ready,
    Restoring,
    Restored,
    Working,
}

impl WorkerSet {
    /// `claim` is the number of the master's claim, which no other crew has.
    pub fn new(claim: Epoch, survivors: Vec<Survivor>) -> Self {
        let members = survivors
            .into_iter()
            .map(|(id, seat, address)| (id, Member { address, ..Member::new(seat, Stage::Working) }));
        Self { members: members.collect(), next: WorkerId { epoch: claim, index: 0 } }
    }

    /// Those that may be given tasks, each with its supervisor's name.
    pub fn staying(&self) -> Vec<(WorkerId, String)> {
        let staying = self.members.iter().filter(|(_, member)| !member.leaving);
        staying.map(|(id, member)| (*id, member.seat.supervisor.clone())).collect()
    }

    /// Launches workers, and marks others to leave, to come as near to the plan as the cluster allows.
    /// Returns the reason, if it did either.
    pub fn staff(&mut self, plan: &Plan, cluster: &mut dyn Cluster) -> Option<String> {
        let (before, mut evicted) = (self.staying(), None);
        let (mut needed, asked) = (BTreeSet::new(), plan.job.workers);
        cluster.ask_for(asked, &plan.job.limits);
        let allowed = cluster.room(&plan.job.limits).slots.max(plan.job.limits.min_workers).min(asked);
        for pin in BTreeSet::from_iter(plan.pins.values()) {
            let there = self.staying().into_iter().find(|(_, supervisor)| supervisor == pin);
            needed.extend(there.map(|(id, _)| id).or_else(|| self.launch(Some(pin), cluster)));
        }
        let unwanted: Vec<_> =
            before.iter().filter(|(id, _)| !needed.contains(id) && cluster.must_leave(*id)).collect();
        while self.staying().len() < allowed + unwanted.len() && self.launch(None, cluster).is_some() {}
        if self.staying().len() > unwanted.len() {
            unwanted.iter().for_each(|(id, _)| self.dismiss(*id));
            evicted = unwanted.first().map(|(_, supervisor)| format!("work must leave {supervisor}"));
        }
        let staying = self.staying();
        let spare = staying.iter().rev().filter(|(id, _)| !needed.contains(id));
        spare.take(staying.len().saturating_sub(allowed)).for_each(|(id, _)| self.dismiss(*id));
        let reason = || match allowed < asked.min(before.len()) {
            true => "a job of a higher priority needs the slots".into(),
            false => format!("the job asks for {}", counted(asked, "worker")),
        };
        (self.staying() != before).then(|| evicted.unwrap_or_else(reason))
    }

    pub fn on_ready(&mut self, worker: WorkerId, address: String) {
        if let Some(member) = self.members.get_mut(&worker).filter(|it| it.stage == Stage::Launched) {
            (member.stage, member.address) = (Stage::Ready, address);
        }
    }

    pub fn on_restored(&mut self, worker: WorkerId) {
        self.members.entry(worker).and_modify(|member| member.stage = member.stage.max(Stage::Restored));
    }

    /// The stage of those that are furthest behind.
    pub fn stage(&self) -> Stage {
        self.members.values().map(|member| member.stage).min().unwrap_or(Stage::Working)
    }

    pub fn restore(&mut self, assignment: &WorkerAssignment, plan: &Plan, cluster: &mut dyn Cluster) {
        let share = plan.job.limits.max_memory.unwrap_or(u64::MAX) / self.members.len().max(1) as u64;
        for (id, member) in self.members.iter_mut().filter(|(_, member)| member.stage == Stage::Ready) {
            let memory_bytes = cluster.memory_room(*id).min(share);
            let threads = plan.job.limits.max_cores.unwrap_or(member.seat.cores);
            cluster.order(
                *id,
                Order::Restore(WorkerAssignment { threads, memory_bytes, ..assignment.clone() }.into()),
            );
            member.stage = Stage::Restoring;
        }
    }

    /// No worker runs before all are restored, so that nothing is sent to a task that is not there.
    pub fn run(&mut self, plan: &Plan, cluster: &mut dyn Cluster) {
        self.introduce(cluster);
        self.limit_memory(plan, cluster);
        for (id, member) in self.members.iter_mut().filter(|(_, member)| member.stage == Stage::Restored) {
            cluster.order(*id, Order::Run);
            member.stage = Stage::Working;
        }
    }

    pub fn working(&self) -> impl Iterator<Item = WorkerId> {
        self.members.iter().filter(|(_, member)| member.stage == Stage::Working).map(|(id, _)| *id)
    }

    pub fn order(&self, order: &Order, cluster: &mut dyn Cluster) {
        self.working().for_each(|worker| cluster.order(worker, order.clone()));
    }

    /// Each worker may hold what the job's limit leaves beside the others, and what its machine can spare.
    pub fn limit_memory(&self, plan: &Plan, cluster: &mut dyn Cluster) {
        let total: u64 = self.members.values().map(|member| member.usage.rss_bytes).sum();
        for (id, member) in self.members.iter().filter(|(_, member)| member.stage >= Stage::Restored) {
            let (room, others) = (cluster.memory_room(*id), total - member.usage.rss_bytes);
            let (bytes, reason) =
                match plan.job.limits.max_memory.filter(|max| max.saturating_sub(others) < room) {
                    Some(max) => (
                        max.saturating_sub(others),
                        format!("raise 'resources.max-memory' from {}", spell_bytes(max)),
                    ),
                    None => (
                        room,
                        format!("give it more than the {} that its machine can spare", spell_bytes(room)),
                    ),
                };
            cluster.order(*id, Order::Limit { bytes, reason });
        }
    }

    /// The cores of the machines that it is on.
    pub fn cores(&self) -> usize {
        let seats = self.members.values().filter(|member| !member.leaving).map(|member| &member.seat);
        BTreeMap::from_iter(seats.map(|seat| (&seat.supervisor, seat.cores))).values().sum()
    }

    pub fn has_leavers(&self) -> bool {
        self.members.values().any(|member| member.leaving)
    }

    pub fn release_leavers(&mut self, cluster: &mut dyn Cluster) {
        self.members.extract_if(.., |_, member| member.leaving).for_each(|(id, _)| cluster.release(id));
        self.introduce(cluster);
    }

    pub fn release_all(self, cluster: &mut dyn Cluster) {
        self.members.into_keys().for_each(|worker| cluster.release(worker));
    }

    /// Such as `worker 3.0 on east`.
    pub fn name(&self, worker: WorkerId) -> Option<String> {
        self.members.get(&worker).map(|member| format!("worker {worker} on {}", member.seat.supervisor))
    }

    pub fn introduce(&self, cluster: &mut dyn Cluster) {
        let peers: Vec<_> = self.members.iter().map(|(id, member)| (*id, member.address.clone())).collect();
        peers.iter().for_each(|(id, _)| cluster.order(*id, Order::Peers(peers.clone())));
    }

    fn launch(&mut self, supervisor: Option<&str>, cluster: &mut dyn Cluster) -> Option<WorkerId> {
        let id = self.next;
        self.members.insert(id, Member::new(cluster.launch(id, supervisor)?, Stage::Launched));
        self.next.index += 1;
        Some(id)
    }

    fn dismiss(&mut self, worker: WorkerId) {
        self.members.entry(worker).and_modify(|member| member.leaving = true);
    }
}

impl Member {
    fn new(seat: Seat, stage: Stage) -> Self {
        Self { seat, stage, leaving: false, usage: Usage::default(), address: String::new() }
    }
}
