//! The supervisors that have reached this leader, and the workers on each.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use isobar_coordination::{Instruction, Launch, Notice, SupervisorResources, Usage, WorkerKey};
use isobar_optimizer::{Elasticity, Room};

use super::need;
use super::packing::{self, Load, SupervisorState, SupervisorStatus};
use super::sharing::{self, SlotDemand};
use crate::cluster::{SurvivingWorker, WorkerSlot};

/// A worker's use of cores is an average over about this long.
const SMOOTHING: Duration = Duration::from_secs(20);
/// This share of a neighbour's load is still believed in after each repacking, unless a worker has measured it again.
const NEIGHBOUR_KEPT: f64 = 0.8;

/// Sends an instruction to one supervisor, without waiting.
pub type Instruct = Box<dyn Fn(Instruction) + Send>;

/// Tells a supervisor's connection from every other, including its own earlier ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConnectionId(pub u64);

/// The machines that a leader's jobs share. Jobs are known to it by their ids.
#[derive(Default)]
pub struct SupervisorPool {
    connections: BTreeMap<ConnectionId, Instruct>,
    /// Those that have said hello.
    supervisors: BTreeMap<ConnectionId, SupervisorState>,
    /// The names of those that take no work, whether or not they are connected.
    drained: BTreeSet<String>,
    /// For those that are leaving, until when their work may wait for a place elsewhere.
    stop_times: BTreeMap<ConnectionId, Instant>,
    /// Set if machines are asked for as they are needed.
    pub elasticity: Option<Elasticity>,
    /// What each running job asks for.
    demands: BTreeMap<String, SlotDemand>,
    /// The worker that is being moved, to pack the machines better.
    evicted: Option<WorkerKey>,
    /// The surviving workers that no master has asked for yet, with their addresses.
    unclaimed: BTreeMap<WorkerKey, String>,
    last_readings: BTreeMap<WorkerKey, CpuReading>,
}

/// The CPU time that a worker had used when it was measured.
struct CpuReading {
    at: Instant,
    cpu: Duration,
}

impl SupervisorPool {
    /// Notes the way to a supervisor that has connected. It gets no work until it is registered.
    pub fn connect(&mut self, connection: ConnectionId, instruct: Instruct) {
        self.connections.insert(connection, instruct);
    }

    /// Takes a supervisor that has said hello, with the workers that it still runs and their addresses.
    /// Returns false, having told it why, if its name is in use.
    ///
    /// Nobody can take over the workers of one that is not compatible, so they are ended.
    pub fn register(
        &mut self,
        connection: ConnectionId,
        offer: SupervisorResources,
        workers: Vec<(WorkerKey, String)>,
        is_compatible: bool,
    ) -> bool {
        if self.supervisors().any(|supervisor| supervisor.offer.name == offer.name) {
            let why = format!("another is called {}; give each its own --name", offer.name);
            if let Some(instruct) = self.connections.remove(&connection) {
                instruct(Instruction::Refused(why));
            }
            return false;
        }
        let status = match is_compatible {
            false => SupervisorStatus::Incompatible,
            true if self.is_drained(&offer.name) => SupervisorStatus::Drained,
            true => SupervisorStatus::Active,
        };
        let loads = workers.iter().map(|(key, _)| (key.clone(), Load::UNKNOWN)).collect();
        self.supervisors
            .insert(connection, SupervisorState { status, workers: loads, ..SupervisorState::new(offer) });
        if is_compatible {
            self.unclaimed.extend(workers);
        } else {
            workers.iter().for_each(|(key, _)| self.kill(key));
        }
        true
    }

    /// The supervisor goes within `time`. Where a machine could still come, its work waits for one for half of that.
    pub fn note_leaving(&mut self, connection: ConnectionId, time: Duration) -> Option<&SupervisorState> {
        let may_come = |elasticity: Elasticity| elasticity.most_machines > self.supervisors.len();
        let wait = if self.elasticity.is_some_and(may_come) { time / 2 } else { Duration::ZERO };
        self.connections.get(&connection)?(Instruction::Farewell);
        let supervisor = self.supervisors.get_mut(&connection)?;
        supervisor.status = SupervisorStatus::Leaving;
        self.stop_times.insert(connection, Instant::now() + wait);
        Some(supervisor)
    }

    /// Forgets a connection that has ended. Returns its supervisor, if that was registered.
    pub fn disconnect(&mut self, connection: ConnectionId) -> Option<SupervisorState> {
        self.connections.remove(&connection);
        self.stop_times.remove(&connection);
        let supervisor = self.supervisors.remove(&connection)?;
        for key in supervisor.workers.keys() {
            self.forget(key);
        }
        Some(supervisor)
    }

    /// Those that are registered, in the order in which they connected.
    pub fn supervisors(&self) -> impl ExactSizeIterator<Item = &SupervisorState> + Clone {
        self.supervisors.values()
    }

    /// Whether a supervisor of this name takes no work, even if none is connected.
    pub fn is_drained(&self, name: &str) -> bool {
        self.drained.contains(name)
    }

    /// Has the supervisor of this name give up its workers and take no more, or take work again.
    pub fn set_drained(&mut self, name: &str, drained: bool) {
        if drained {
            self.drained.insert(name.to_owned());
        } else {
            self.drained.remove(name);
        }
        for supervisor in self.supervisors.values_mut().filter(|supervisor| supervisor.offer.name == name) {
            supervisor.status = match supervisor.status {
                SupervisorStatus::Active | SupervisorStatus::Retiring if drained => SupervisorStatus::Drained,
                SupervisorStatus::Drained if !drained => SupervisorStatus::Active,
                other => other,
            };
        }
    }

    /// Has the supervisors whose machines are surplus give up their workers, and any others take work again.
    pub fn retire(&mut self, is_surplus: impl Fn(&str) -> bool) {
        for supervisor in self.supervisors.values_mut().filter(|supervisor| need::is_usable(supervisor)) {
            supervisor.status = match is_surplus(&supervisor.offer.name) {
                true => SupervisorStatus::Retiring,
                false => SupervisorStatus::Active,
            };
        }
    }

    /// Notes what a running job asks for, so that jobs of a lower priority make room.
    pub fn set_demand(&mut self, job: &str, demand: SlotDemand) {
        self.demands.insert(job.to_owned(), demand);
    }

    /// The job has ended, and asks for nothing more.
    pub fn remove_demand(&mut self, job: &str) {
        self.demands.remove(job);
    }

    /// The supervisors that the job with this id is pinned to.
    pub fn pins_of(&self, job: &str) -> &[String] {
        self.demands.get(job).map_or(&[], |demand| &demand.pins)
    }

    /// The supervisors that any job is pinned to, whether it runs or waits for them.
    pub(super) fn pins(&self) -> impl Iterator<Item = &String> {
        self.demands.values().flat_map(|demand| &demand.pins)
    }

    /// The resources that a job of this priority could have, beside the others.
    pub fn available_to(&self, job: &str, priority: i32) -> Room {
        let compatible =
            self.supervisors().filter(|supervisor| supervisor.status != SupervisorStatus::Incompatible);
        let room = sharing::share(&Vec::from_iter(compatible), &self.demands, job, priority);
        Room { elasticity: self.elasticity, ..room }
    }

    /// How many machines like the present ones the jobs need. Those that are not asked for in time need a margin.
    pub fn machines_needed(&self) -> usize {
        match self.elasticity {
            Some(_) => need::ahead(&Vec::from_iter(self.supervisors()), &self.demands),
            None => {
                need::with_margin(self.supervisors(), self.demands.values().map(|demand| demand.wanted).sum())
            }
        }
    }

    /// The job's workers that an earlier leader left running. Each is handed out only once.
    pub fn claim_survivors(&mut self, job: &str) -> Vec<SurvivingWorker> {
        let claimed: Vec<_> = self.unclaimed.extract_if(.., |key, _| key.job == job).collect();
        let survivor = |(key, address): (WorkerKey, String)| {
            Some(SurvivingWorker { id: key.worker, slot: slot_on(self.supervisor_of(&key)?), address })
        };
        claimed.into_iter().filter_map(survivor).collect()
    }

    /// Ends the surviving workers that no master has claimed.
    pub fn kill_unclaimed(&mut self) {
        for key in std::mem::take(&mut self.unclaimed).keys() {
            self.kill(key);
        }
    }

    /// Ends all the job's workers.
    pub fn kill_job(&mut self, job: &str) {
        let workers = self.supervisors().flat_map(|supervisor| supervisor.workers.keys());
        let keys: Vec<_> = workers.filter(|key| key.job == job).cloned().collect();
        for key in &keys {
            self.kill(key);
        }
    }

    /// Ends a worker, and frees its slot at once.
    pub fn kill(&mut self, key: &WorkerKey) {
        self.instruct(key, Instruction::Kill(key.clone()));
        self.forget(key);
    }

    /// Learns a worker's load, or its loss, from a notice on the way to its master.
    pub fn observe(&mut self, key: &WorkerKey, notice: &Notice) {
        match notice {
            Notice::Measured(measurement) => self.update_load(key, measurement.usage),
            Notice::Lost(_) => self.forget(key),
            _ => {}
        }
    }

    fn update_load(&mut self, key: &WorkerKey, usage: Usage) {
        let Some(load) = self.supervisors.values_mut().find_map(|supervisor| supervisor.workers.get_mut(key))
        else {
            return;
        };
        load.memory_bytes = usage.rss_bytes;
        let reading = CpuReading { at: Instant::now(), cpu: usage.cpu };
        if let Some(last) = self.last_readings.insert(key.clone(), reading) {
            let cpu_seconds =
                load.cores * SMOOTHING.as_secs_f64() + usage.cpu.saturating_sub(last.cpu).as_secs_f64();
            load.cores = cpu_seconds / (SMOOTHING + last.at.elapsed()).as_secs_f64();
        }
    }

    /// What a worker cannot get, and other workers do not use, is taken by something else on its machine.
    pub fn note_cores(&mut self, key: &WorkerKey, cores: f64) {
        if let Some(supervisor) =
            self.supervisors.values_mut().find(|supervisor| supervisor.workers.contains_key(key))
        {
            let others = supervisor.load().cores - supervisor.workers[key].cores;
            supervisor.foreign_cores = (supervisor.offer.cores - cores - others).max(0.0);
        }
    }

    /// Whether a worker of the job could be launched now, on the named supervisor or else on any.
    pub fn has_free_slot(&self, job: &str, supervisor: Option<&str>) -> bool {
        self.choose(job, supervisor).is_some()
    }

    /// Starts a worker, on the named supervisor or else on the best. `None` if no slot is free there.
    pub fn launch(&mut self, launch: Launch, supervisor: Option<&str>) -> Option<WorkerSlot> {
        let (chosen, load) = self.choose(&launch.key.job, supervisor)?;
        let slot = slot_on(chosen);
        let key = launch.key.clone();
        let chosen = self.supervisors.values_mut().find(|other| other.offer.name == slot.supervisor)?;
        chosen.workers.insert(key.clone(), load);
        self.instruct(&key, Instruction::Launch(launch.into()));
        Some(slot)
    }

    /// Where a new worker of the job would go, and its expected load: that of an evicted one, if it takes its place.
    /// Otherwise the job is growing, and wants a machine as large as those that it has.
    fn choose(&self, job: &str, name: Option<&str>) -> Option<(&SupervisorState, Load)> {
        let evicted = self.evicted.as_ref().filter(|key| key.job == job);
        let leaving = evicted.and_then(|key| Some((key, self.supervisor_of(key)?)));
        let others = self.supervisors().filter(|supervisor| supervisor.runs(job));
        let cores = others.map(|supervisor| supervisor.offer.cores).fold(Load::UNKNOWN.cores, f64::max);
        let load = leaving.map_or(Load { cores, ..Load::UNKNOWN }, |(key, left)| left.workers[key]);
        let candidates = self.supervisors().filter(|supervisor| match name {
            Some(name) => supervisor.offer.name == name,
            None => leaving.is_none_or(|(_, left)| left.offer.name != supervisor.offer.name),
        });
        Some((packing::choose(candidates, job, load)?, leaving.map_or(Load::UNKNOWN, |_| load)))
    }

    /// Evicts the one worker that is most worth moving, if any is. Those of jobs with pins stay.
    pub fn repack(&mut self) {
        for supervisor in self.supervisors.values_mut() {
            supervisor.foreign_cores *= NEIGHBOUR_KEPT;
        }
        let pinned = self.demands.iter().filter(|(_, demand)| !demand.pins.is_empty());
        let pinned_jobs = pinned.map(|(job, _)| job.as_str()).collect();
        self.evicted = packing::worth_moving(&Vec::from_iter(self.supervisors().cloned()), &pinned_jobs);
    }

    /// Whether the worker's supervisor takes no work, or there is a better place for the worker.
    pub fn must_leave(&self, key: &WorkerKey) -> bool {
        let is_evicted = self.evicted.as_ref() == Some(key) && self.has_free_slot(&key.job, None);
        is_evicted
            || self.should_spread(key)
            || self.supervisor_of(key).is_some_and(|supervisor| !supervisor.is_active())
    }

    /// Whether the job wants more machines than it is on, one stands empty, and this is the first of its workers
    /// that shares a machine with another.
    fn should_spread(&self, key: &WorkerKey) -> bool {
        let hosts = self.supervisors().filter(|supervisor| supervisor.runs(&key.job));
        let foreseen = self.demands.get(&key.job).and_then(|demand| demand.foreseen);
        foreseen.is_some_and(|machines| machines > hosts.clone().count())
            && self.supervisors().any(|supervisor| supervisor.has_slot() && supervisor.workers.is_empty())
            && hosts.filter_map(|host| host.workers.keys().filter(|own| own.job == key.job).nth(1)).next()
                == Some(key)
    }

    /// Whether the worker's supervisor is leaving, and there is no more time to wait for a place elsewhere.
    pub fn must_stop(&self, key: &WorkerKey) -> bool {
        let mut due = self.stop_times.iter().filter(|(_, time)| **time <= Instant::now());
        due.any(|(connection, _)| self.supervisors[connection].workers.contains_key(key))
    }

    /// The bytes that the worker's machine can spare it. There is no limit for one that is gone.
    pub fn memory_limit(&self, key: &WorkerKey) -> u64 {
        self.supervisor_of(key).map_or(u64::MAX, |supervisor| supervisor.memory_for(key))
    }

    /// Tells the worker's supervisor, unless the worker is gone.
    pub fn instruct(&self, key: &WorkerKey, instruction: Instruction) {
        if let Some((connection, _)) =
            self.supervisors.iter().find(|(_, supervisor)| supervisor.workers.contains_key(key))
            && let Some(instruct) = self.connections.get(connection)
        {
            instruct(instruction);
        }
    }

    fn supervisor_of(&self, key: &WorkerKey) -> Option<&SupervisorState> {
        self.supervisors().find(|supervisor| supervisor.workers.contains_key(key))
    }

    fn forget(&mut self, key: &WorkerKey) {
        for supervisor in self.supervisors.values_mut() {
            supervisor.workers.remove(key);
        }
        self.unclaimed.remove(key);
        self.last_readings.remove(key);
        self.evicted.take_if(|evicted| evicted == key);
    }
}

fn slot_on(supervisor: &SupervisorState) -> WorkerSlot {
    WorkerSlot { supervisor: supervisor.offer.name.clone(), cores: supervisor.offer.cores }
}
