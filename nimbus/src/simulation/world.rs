//! A made-up cluster. Each connection keeps its messages in order, and nothing else is promised.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use isobar_coordination::{Notice, Order, WorkerKey};
use isobar_dataflow::{Error, Result};
use isobar_operator_state::{Storage, Transit};
use isobar_optimizer::{Limits, Room};
use isobar_protocol::WorkerId;
use isobar_supervisor::simulation::{Packet, SimulatedWorker, Surroundings};
use parking_lot::Mutex;
use rand::prelude::*;

use super::job;
use super::sink::CommittedOutput;
use super::store::Store;
use crate::cluster::{Cluster, LogLevel, SurvivingWorker, WorkerSlot};

const SUPERVISORS: [&str; 3] = ["east", "north", "west"];
const TICK: Duration = Duration::from_micros(100);

pub struct World {
    pub random: StdRng,
    pub now: Duration,
    pub leads: bool,
    pub surroundings: Surroundings,
    pub store: Arc<Store>,
    pub output: Arc<Mutex<CommittedOutput>>,
    pub log: Vec<String>,
    workers: BTreeMap<WorkerId, Process>,
    /// By sender and receiver.
    wires: BTreeMap<(WorkerId, WorkerId), Wire>,
    /// What supervisors have to say of dead workers.
    unreported_deaths: Vec<WorkerId>,
    drained: Option<&'static str>,
}

struct Wire {
    packets: VecDeque<Packet>,
    /// How likely it is to deliver when it is chosen.
    speed: f64,
}

impl Wire {
    fn new(speed: f64) -> Self {
        Self { packets: VecDeque::new(), speed }
    }
}

struct Process {
    worker: SimulatedWorker,
    supervisor: &'static str,
    orders: VecDeque<Order>,
    notices: VecDeque<Notice>,
    /// Nimbus has let it go, but the order to end has not reached it.
    is_zombie: bool,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let output = Arc::default();
        let store = Arc::<Store>::default();
        let surroundings = Surroundings {
            registry: job::registry(seed, &output).into(),
            storage: Storage::in_memory(),
            store: random.random_bool(0.7).then(|| store.clone() as _),
        };
        Self {
            random,
            now: Duration::from_secs(1),
            leads: true,
            surroundings,
            store,
            output,
            log: Vec::new(),
            workers: BTreeMap::new(),
            wires: BTreeMap::new(),
            unreported_deaths: Vec::new(),
            drained: None,
        }
    }

    /// Lets one thing happen. Returns a notice if that was its reaching nimbus.
    pub fn act(&mut self) -> Option<(WorkerId, Notice)> {
        self.now += TICK;
        if let Some(dead) = self.unreported_deaths.pop_if(|_| self.random.random_ratio(1, 100)) {
            return Some((dead, Notice::Lost("it was killed".into())));
        }
        let id = *self.workers.keys().choose(&mut self.random)?;
        let process = self.workers.get_mut(&id)?;
        let random = &mut self.random;
        match random.random_range(0..400) {
            0 => process.worker.shuffle_speeds(),
            1..3 if process.is_zombie => drop(self.workers.remove(&id)),
            3..30 => {
                if let Some(order) = process.orders.pop_front() {
                    process.worker.obey(order);
                }
            }
            30..90 => {
                return process.notices.pop_front().filter(|_| !process.is_zombie).map(|notice| (id, notice));
            }
            90..170 => {
                let waiting =
                    self.wires.iter_mut().filter(|((_, to), wire)| *to == id && !wire.packets.is_empty());
                if let Some((_, wire)) = waiting.choose(random)
                    && random.random_bool(wire.speed)
                {
                    for packet in wire.packets.drain(..random.random_range(1..=wire.packets.len())) {
                        process.worker.receive(packet);
                    }
                }
            }
            _ => {
                for _ in 0..4 {
                    process.worker.act_at_random(random);
                }
            }
        }
        let process = self.workers.get_mut(&id)?;
        process.notices.extend(process.worker.take_notices());
        for (to, packet) in process.worker.take_packets() {
            let new = || Wire::new(if self.random.random_ratio(1, 4) { 0.1 } else { 1.0 });
            self.wires.entry((id, to)).or_insert_with(new).packets.push_back(packet);
        }
        None
    }

    pub fn survivors(&self) -> Vec<SurvivingWorker> {
        let living = self.workers.iter().filter(|(_, process)| !process.is_zombie);
        living
            .map(|(id, process)| SurvivingWorker {
                id: *id,
                slot: slot_on(process.supervisor),
                address: String::new(),
            })
            .collect()
    }

    pub fn kill_a_worker(&mut self) {
        let Some(SurvivingWorker { id, .. }) = self.survivors().into_iter().choose(&mut self.random) else {
            return;
        };
        self.workers.remove(&id);
        self.unreported_deaths.push(id);
        self.wires.retain(|(from, _), _| *from != id || self.random.random());
    }

    pub fn cut_a_connection(&mut self) {
        let is_live = |(from, to): &&(WorkerId, WorkerId)| {
            self.workers.contains_key(from) && self.workers.contains_key(to)
        };
        let Some(&(from, to)) = self.wires.keys().filter(is_live).choose(&mut self.random) else { return };
        self.wires.insert((from, to), Wire::new(0.0));
        self.workers[&to].worker.cut_off_from(from);
    }

    pub fn drain_a_supervisor(&mut self) {
        self.drained = SUPERVISORS.choose(&mut self.random).copied();
    }

    /// Some of its last orders are never sent. Returns the notices that were on their way to it.
    pub fn lose_the_leader(&mut self) -> Vec<(WorkerId, Notice)> {
        self.unreported_deaths.clear();
        let mut unheard = Vec::new();
        for (id, process) in &mut self.workers {
            if self.random.random_ratio(1, 4) {
                process.orders.truncate(self.random.random_range(0..=process.orders.len()));
            }
            let old = self.random.random_range(0..=process.notices.len());
            unheard.extend(process.notices.drain(..old).map(|notice| (*id, notice)));
        }
        unheard
    }

    pub fn corrupt_the_newest_manifest(&self) {
        let manifests = self.surroundings.storage.folder("manifests");
        let newest = self.surroundings.storage.list("manifests").unwrap().pop().unwrap();
        manifests.put(&newest, manifests.get(&newest, None).unwrap().split_off(1)).unwrap();
    }
}

fn slot_on(supervisor: &str) -> WorkerSlot {
    WorkerSlot { supervisor: supervisor.into(), cores: 1.0 }
}

impl Cluster for World {
    fn now(&self) -> Duration {
        self.now
    }

    fn nonce(&mut self) -> u64 {
        self.random.random()
    }

    fn log(&mut self, _: LogLevel, sentence: &str) {
        self.log.push(sentence.to_owned());
    }

    fn check_leadership(&mut self) -> Result<()> {
        if self.leads { Ok(()) } else { Err(Error::Unavailable("another leads".into())) }
    }

    fn has_free_slot(&self, _: Option<&str>) -> bool {
        self.leads
    }

    fn launch(&mut self, id: WorkerId, _: Option<&str>) -> Option<WorkerSlot> {
        let supervisor =
            SUPERVISORS.into_iter().filter(|name| Some(*name) != self.drained).choose(&mut self.random)?;
        let worker =
            SimulatedWorker::new(WorkerKey { job: "job".into(), worker: id }, self.surroundings.clone());
        let notices = [Notice::Ready(String::new())].into();
        let process = Process { worker, supervisor, orders: VecDeque::new(), notices, is_zombie: false };
        assert!(self.workers.insert(id, process).is_none(), "two workers are called {id}");
        Some(slot_on(supervisor))
    }

    fn order(&mut self, worker: WorkerId, order: Order) {
        self.workers.entry(worker).and_modify(|process| process.orders.push_back(order));
    }

    fn release(&mut self, worker: WorkerId) {
        self.workers.entry(worker).and_modify(|process| process.is_zombie = true);
    }

    fn must_leave(&self, worker: WorkerId) -> bool {
        self.workers.get(&worker).is_some_and(|process| Some(process.supervisor) == self.drained)
    }

    fn available(&self, limits: &Limits) -> Room {
        Room { slots: limits.max_workers, ..Room::default() }
    }

    fn memory_limit(&self, _: WorkerId) -> u64 {
        u64::MAX
    }

    fn clear_state_store(&mut self) {
        self.store.sweep("").unwrap();
    }
}
