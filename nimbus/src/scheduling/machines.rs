//! The supervisors that have reached this leader, and the workers on each.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use isobar_coordination::{Instruction, Launch, Notice, Offer, WorkerKey};

use super::packing::{self, FreeCapacity, Load};
use super::sharing::Claim;
use crate::scheduling::cluster::{Seat, Survivor};

/// A worker's use of cores is an average over about this long.
const SMOOTHING: Duration = Duration::from_secs(20);

pub type Instruct = Box<dyn Fn(Instruction) + Send>;

#[derive(Default)]
pub struct Machines {
    /// Every connection, by a number of its own.
    pub links: BTreeMap<u64, Instruct>,
    /// Those that have said hello.
    pub rooms: BTreeMap<u64, FreeCapacity>,
    pub drained: BTreeSet<String>,
    /// What each running job asks for, by its id.
    pub claims: BTreeMap<String, Claim>,
    /// The worker that is being moved, to pack the machines better.
    pub evicted: Option<WorkerKey>,
    /// The workers that no master has asked for yet, with their addresses.
    unclaimed: BTreeMap<WorkerKey, String>,
    /// When each worker was last measured, and the CPU time that it had used.
    measured: BTreeMap<WorkerKey, (Instant, Duration)>,
}

impl Machines {
    /// Returns false, having told it why, if the supervisor is not taken.
    pub fn welcome(&mut self, link: u64, offer: Offer, workers: Vec<(WorkerKey, String)>) -> bool {
        if self.rooms.values().any(|room| room.offer.name == offer.name) {
            let why = format!("another is called {}; give each its own --name", offer.name);
            if let Some(instruct) = self.links.remove(&link) {
                instruct(Instruction::Refused(why));
            }
            return false;
        }
        let loads = workers.iter().map(|(key, _)| (key.clone(), Load::UNKNOWN)).collect();
        self.rooms.insert(
            link,
            FreeCapacity { drained: self.drained.contains(&offer.name), offer, workers: loads },
        );
        self.unclaimed.extend(workers);
        true
    }

    pub fn lose(&mut self, link: u64) -> Option<FreeCapacity> {
        self.links.remove(&link);
        let room = self.rooms.remove(&link)?;
        room.workers.keys().for_each(|key| self.forget(key));
        Some(room)
    }

    pub fn set_drained(&mut self, name: &str, drained: bool) {
        self.drained.retain(|other| other != name);
        self.drained.extend(drained.then(|| name.to_owned()));
        self.rooms.values_mut().for_each(|room| room.drained = self.drained.contains(&room.offer.name));
    }

    pub fn claim_survivors(&mut self, job: &str) -> Vec<Survivor> {
        let theirs: Vec<_> = self.unclaimed.extract_if(.., |key, _| key.job == job).collect();
        theirs
            .into_iter()
            .filter_map(|(key, address)| Some((key.worker, seat(self.room_of(&key)?.1), address)))
            .collect()
    }

    pub fn kill_unclaimed(&mut self) {
        std::mem::take(&mut self.unclaimed).keys().for_each(|key| self.kill(key));
    }

    pub fn kill_job(&mut self, job: &str) {
        let keys = self.rooms.values().flat_map(|room| room.workers.keys()).filter(|key| key.job == job);
        keys.cloned().collect::<Vec<_>>().iter().for_each(|key| self.kill(key));
    }

    pub fn observe(&mut self, key: &WorkerKey, notice: &Notice) {
        let load = self.rooms.values_mut().find_map(|room| room.workers.get_mut(key));
        match (notice, load) {
            (Notice::Measured(measurement), Some(load)) => {
                load.memory_bytes = measurement.usage.rss_bytes;
                if let Some((then, cpu)) =
                    self.measured.insert(key.clone(), (Instant::now(), measurement.usage.cpu))
                {
                    let (elapsed, used) = (then.elapsed(), measurement.usage.cpu.saturating_sub(cpu));
                    load.cores = (load.cores * SMOOTHING.as_secs_f64() + used.as_secs_f64())
                        / (SMOOTHING + elapsed).as_secs_f64();
                }
            }
            (Notice::Lost(_), _) => self.forget(key),
            _ => {}
        }
    }

    /// Where a new worker of the job would go. If it takes an evicted one's place, it needs as much.
    pub fn choose(&self, job: &str, supervisor: Option<&str>) -> Option<(&FreeCapacity, Load)> {
        let leaving = self
            .evicted
            .as_ref()
            .filter(|key| key.job == job)
            .and_then(|key| Some((key, self.room_of(key)?.1)));
        let need = leaving.map_or(Load::UNKNOWN, |(key, room)| room.workers[key]);
        let rooms = self.rooms.values().filter(|room| match supervisor {
            Some(name) => room.offer.name == name,
            None => leaving.is_none_or(|(_, left)| left.offer.name != room.offer.name),
        });
        packing::choose(rooms, job, need).map(|room| (room, need))
    }

    pub fn needed(&self) -> usize {
        packing::machines_needed(self.rooms.values(), self.claims.values().map(|claim| claim.wanted).sum())
    }

    pub fn launch(&mut self, launch: Launch, supervisor: Option<&str>) -> Option<Seat> {
        let (room, need) = self.choose(&launch.key.job, supervisor)?;
        let (seat, key) = (seat(room), launch.key.clone());
        self.rooms
            .values_mut()
            .find(|room| room.offer.name == seat.supervisor)?
            .workers
            .insert(key.clone(), need);
        self.instruct(&key, Instruction::Launch(launch.into()));
        Some(seat)
    }

    /// Tells the worker's supervisor.
    pub fn instruct(&self, key: &WorkerKey, instruction: Instruction) {
        if let Some(instruct) = self.room_of(key).and_then(|(link, _)| self.links.get(&link)) {
            instruct(instruction);
        }
    }

    pub fn kill(&mut self, key: &WorkerKey) {
        self.instruct(key, Instruction::Kill(key.clone()));
        self.forget(key);
    }

    pub fn room_of(&self, key: &WorkerKey) -> Option<(u64, &FreeCapacity)> {
        self.rooms.iter().find(|(_, room)| room.workers.contains_key(key)).map(|(link, room)| (*link, room))
    }

    fn forget(&mut self, key: &WorkerKey) {
        self.rooms.values_mut().for_each(|room| _ = room.workers.remove(key));
        self.unclaimed.remove(key);
        self.measured.remove(key);
        self.evicted.take_if(|evicted| evicted == key);
    }
}

fn seat(room: &FreeCapacity) -> Seat {
    Seat { supervisor: room.offer.name.clone(), cores: room.offer.cores }
}
