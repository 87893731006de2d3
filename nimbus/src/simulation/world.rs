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

use super::job::{self, Outside};
use super::store::Store;
use crate::scheduling::cluster::{Cluster, Level, Seat, Survivor};

const SUPERVISORS: [&str; 3] = ["east", "north", "west"];
const TICK: Duration = Duration::from_micros(100);

pub struct World {
    pub random: StdRng,
    pub now: Duration,
    pub leads: bool,
    pub surroundings: Surroundings,
    pub store: Arc<Store>,
    pub outside: Arc<Mutex<Outside>>,
    pub log: Vec<String>,
    workers: BTreeMap<WorkerId, Process>,
    /// By sender and receiver, each with how likely it is to deliver when it is chosen.
    wires: BTreeMap<(WorkerId, WorkerId), (VecDeque<Packet>, f64)>,
    /// What supervisors have to say of dead workers.
    obituaries: Vec<WorkerId>,
    drained: Option<&'static str>,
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
        let (mut random, outside) = (StdRng::seed_from_u64(seed), Arc::default());
        let store = Arc::<Store>::default();
        let surroundings = Surroundings {
            registry: job::registry(seed, &outside).into(),
            storage: Storage::in_memory(),
            store: random.random_bool(0.7).then(|| store.clone() as _),
        };
        Self {
            random,
            now: Duration::from_secs(1),
            leads: true,
            surroundings,
            store,
            outside,
            log: Vec::new(),
            workers: BTreeMap::new(),
            wires: BTreeMap::new(),
            obituaries: Vec::new(),
            drained: None,
        }
    }

    /// Lets one thing happen. Returns a notice if that was its reaching nimbus.
    pub fn act(&mut self) -> Option<(WorkerId, Notice)> {
        self.now += TICK;
        if let Some(dead) = self.obituaries.pop_if(|_| self.random.random_ratio(1, 100)) {
            return Some((dead, Notice::Lost("it was killed".into())));
        }
        let id = *self.workers.keys().choose(&mut self.random)?;
        let (process, random) = (self.workers.get_mut(&id)?, &mut self.random);
        match random.random_range(0..400) {
            0 => process.worker.shuffle_speeds(),
            1..3 if process.is_zombie => drop(self.workers.remove(&id)),
            3..30 => process.orders.pop_front().into_iter().for_each(|order| process.worker.obey(order)),
            30..90 => {
                return process.notices.pop_front().filter(|_| !process.is_zombie).map(|notice| (id, notice));
            }
            90..170 => {
                let waiting =
                    self.wires.iter_mut().filter(|((_, to), (packets, _))| *to == id && !packets.is_empty());
                if let Some((_, (packets, _))) =
                    waiting.choose(random).filter(|(_, (_, speed))| random.random_bool(*speed))
                {
                    packets
                        .drain(..random.random_range(1..=packets.len()))
                        .for_each(|packet| process.worker.receive(packet));
                }
            }
            _ => (0..4).for_each(|_| _ = process.worker.act_at_random(random)),
        }
        let process = self.workers.get_mut(&id)?;
        process.notices.extend(process.worker.take_notices());
        for (to, packet) in process.worker.take_packets() {
            let new = || (VecDeque::new(), if self.random.random_ratio(1, 4) { 0.1 } else { 1.0 });
            self.wires.entry((id, to)).or_insert_with(new).0.push_back(packet);
        }
        None
    }

    pub fn survivors(&self) -> Vec<Survivor> {
        let living = self.workers.iter().filter(|(_, process)| !process.is_zombie);
        living.map(|(id, process)| (*id, seat(process.supervisor), String::new())).collect()
    }

    pub fn kill_a_worker(&mut self) {
        let Some((id, ..)) = self.survivors().into_iter().choose(&mut self.random) else { return };
        self.workers.remove(&id);
        self.obituaries.push(id);
        self.wires.retain(|(from, _), _| *from != id || self.random.random());
    }

    pub fn cut_a_connection(&mut self) {
        let is_live = |(from, to): &&(WorkerId, WorkerId)| {
            self.workers.contains_key(from) && self.workers.contains_key(to)
        };
        let Some(&(from, to)) = self.wires.keys().filter(is_live).choose(&mut self.random) else { return };
        self.wires.insert((from, to), (VecDeque::new(), 0.0));
        self.workers[&to].worker.cut_off_from(from);
    }

    pub fn drain_a_supervisor(&mut self) {
        self.drained = SUPERVISORS.choose(&mut self.random).copied();
    }

    /// Some of its last orders are never sent. Returns the notices that were on their way to it.
    pub fn lose_the_leader(&mut self) -> Vec<(WorkerId, Notice)> {
        self.obituaries.clear();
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

fn seat(supervisor: &str) -> Seat {
    Seat { supervisor: supervisor.into(), cores: 1 }
}

impl Cluster for World {
    fn now(&self) -> Duration {
        self.now
    }

    fn nonce(&mut self) -> u64 {
        self.random.random()
    }

    fn say(&mut self, _: Level, sentence: &str) {
        self.log.push(sentence.to_owned());
    }

    fn check_lead(&mut self) -> Result<()> {
        if self.leads { Ok(()) } else { Err(Error::Unavailable("another leads".into())) }
    }

    fn has_room(&self, _: Option<&str>) -> bool {
        self.leads
    }

    fn launch(&mut self, id: WorkerId, _: Option<&str>) -> Option<Seat> {
        let supervisor =
            SUPERVISORS.into_iter().filter(|it| Some(*it) != self.drained).choose(&mut self.random)?;
        let worker =
            SimulatedWorker::new(WorkerKey { job: "job".into(), worker: id }, self.surroundings.clone());
        let notices = [Notice::Ready(String::new())].into();
        let process = Process { worker, supervisor, orders: VecDeque::new(), notices, is_zombie: false };
        assert!(self.workers.insert(id, process).is_none(), "two workers are called {id}");
        Some(seat(supervisor))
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

    fn room(&self, limits: &Limits) -> Room {
        Room { slots: limits.max_workers, ..Room::default() }
    }

    fn memory_room(&self, _: WorkerId) -> u64 {
        u64::MAX
    }

    fn sweep(&mut self) {
        self.store.sweep("").unwrap();
    }
}
