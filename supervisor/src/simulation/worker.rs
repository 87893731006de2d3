//! A real worker in a made-up world, which acts only when it is told to, as a seed chooses.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use isobar_coordination::{Notice, Order, Usage, WorkerKey};
use isobar_dataflow::{Moment, Registry, Result};
use isobar_operator_state::{Storage, Transit};
use isobar_protocol::{ChannelId, TaskId, WorkerId};
use parking_lot::Mutex;
use rand::prelude::*;

use crate::exchange::frame::Frame;
use crate::exchange::router::Router;
use crate::host::{Host, Work, guarded};
use crate::task::context::Worked;
use crate::task::{Body, Task};
use crate::worker::Worker;

/// How far the clock moves each time that it is read.
const TICK: Duration = Duration::from_micros(100);
/// One channel in this many is slow.
const SLOW_ONE_IN: u32 = 4;
/// How likely a slow one is to be read when it is chosen.
const SLOW_SPEED: f64 = 0.03;

/// What a job's simulated workers share.
#[derive(Clone)]
pub struct Surroundings {
    /// The components that they can run.
    pub registry: Arc<Registry>,
    /// Where checkpoints go, whatever URL the job names.
    pub storage: Storage,
    /// The store that state moves through. With none, it travels in frames.
    pub store: Option<Arc<dyn Transit>>,
}

/// A frame on its way to another worker.
pub struct Packet(Frame);

pub(crate) struct FakeHost {
    pub now: Mutex<Moment>,
    surroundings: Surroundings,
    spawned: Mutex<Vec<Work>>,
    background: Mutex<VecDeque<Work>>,
    notices: Mutex<Vec<Notice>>,
    packets: Mutex<Vec<(WorkerId, Packet)>>,
}

impl Host for FakeHost {
    /// Time passes with each look at the clock, so that work has a cost and queues have a bound.
    fn now(&self) -> Moment {
        let mut now = self.now.lock();
        *now = *now + TICK;
        *now
    }

    fn thread_cpu(&self) -> Duration {
        Duration::ZERO
    }

    fn usage(&self) -> Usage {
        Usage::default()
    }

    fn spawn(&self, work: Work) {
        self.spawned.lock().push(work);
    }

    fn background(&self, _: TaskId, work: Work) {
        self.background.lock().push_back(work);
    }

    fn notify(&self, notice: Notice) {
        self.notices.lock().push(notice);
    }

    fn send(&self, to: WorkerId, frame: Frame) {
        self.packets.lock().push((to, Packet(frame)));
    }

    fn shared_store(&self) -> Option<&dyn Transit> {
        self.surroundings.store.as_deref()
    }

    fn open_storage(&self, _: &str) -> Result<Storage> {
        Ok(self.surroundings.storage.clone())
    }
}

/// A worker whose clock, threads and network are in the hands of its caller.
pub struct SimulatedWorker {
    pub(crate) host: Arc<FakeHost>,
    /// `None` before it is restored, and after an order has failed.
    pub(crate) worker: Option<Worker>,
    router: Arc<Router>,
    /// How likely each task is to read each channel, or its mailbox, when that is chosen.
    speeds: BTreeMap<(TaskId, Option<usize>), f64>,
}

impl SimulatedWorker {
    /// It has no tasks until it gets [`Order::Restore`].
    pub fn new(key: WorkerKey, surroundings: Surroundings) -> Self {
        let host = Arc::new(FakeHost {
            now: Mutex::default(),
            surroundings,
            spawned: Mutex::default(),
            background: Mutex::default(),
            notices: Mutex::default(),
            packets: Mutex::default(),
        });
        Self { router: Router::new(key, host.clone()), host, worker: None, speeds: BTreeMap::new() }
    }

    /// Carries out an order at once. If that fails, the worker loses its tasks and leaves a notice.
    pub fn obey(&mut self, order: Order) {
        let obeyed = guarded(|| match (order, &mut self.worker) {
            (Order::Restore(assignment), worker) => {
                let registry = self.host.surroundings.registry.clone();
                *worker =
                    Some(Worker::restore(*assignment, registry, self.host.clone(), self.router.clone())?);
                Ok(())
            }
            (order, Some(worker)) => worker.obey(order),
            (Order::Describe, None) => Err(isobar_dataflow::Error::Unavailable("it has no tasks".into())),
            (_, None) => Ok(()),
        });
        if let Err(error) = obeyed {
            self.worker = None;
            self.host.notify(Notice::Failed(error));
        }
    }

    /// Delivers what another worker sent.
    pub fn receive(&self, Packet(frame): Packet) {
        self.router.receive(frame);
    }

    /// Breaks the connection with a peer, as this worker sees it.
    pub fn cut_off_from(&self, peer: WorkerId) {
        self.router.on_cut(peer, "the simulation cut it".into());
    }

    /// What it has had for nimbus since this was last asked, in order.
    pub fn take_notices(&self) -> Vec<Notice> {
        std::mem::take(&mut self.host.notices.lock())
    }

    /// What it has sent since this was last asked, in order, with the worker that each is for.
    pub fn take_packets(&self) -> Vec<(WorkerId, Packet)> {
        std::mem::take(&mut self.host.packets.lock())
    }

    /// Lets other channels be the slow ones.
    pub fn shuffle_speeds(&mut self) {
        self.speeds.clear();
    }

    /// Does one thing, or nothing. Returns whether a row or a signal moved.
    pub fn act_at_random(&mut self, random: &mut StdRng) -> bool {
        let waiting = self.host.spawned.lock().len();
        let work = match random.random_range(0..8) {
            0 if waiting > 0 => Some(self.host.spawned.lock().swap_remove(random.random_range(0..waiting))),
            1 => self.host.background.lock().pop_front(),
            _ => None,
        };
        if let Some(work) = work {
            work();
            return true;
        }
        let running = self.worker.as_ref().filter(|worker| worker.is_running());
        let Some(&id) = running.and_then(|worker| worker.tasks.keys().choose(random)) else { return false };
        // One choice more than there are channels, which stands for the mailbox.
        let channels = self.channels(id).len().max(1);
        let channel = Some(random.random_range(0..=channels)).filter(|at| *at < channels);
        let speed = self
            .speeds
            .entry((id, channel))
            .or_insert_with(|| if random.random_ratio(1, SLOW_ONE_IN) { SLOW_SPEED } else { 1.0 });
        random.random_bool(*speed)
            && self.act(id, |task| {
                task.flush_if_due()?;
                if channel.is_some() {
                    return Ok(task.work(channel)? == Worked::Yes);
                }
                while task.obey()? {}
                Ok(!task.context.notices.is_empty())
            })
    }

    /// Lets one task do one thing. Returns whether it did anything.
    pub(crate) fn act(&self, id: TaskId, action: impl FnOnce(&mut Task) -> Result<bool>) -> bool {
        self.worker
            .as_ref()
            .and_then(|worker| worker.tasks[&id].task.lock().measured(action))
            .unwrap_or(false)
    }

    pub(crate) fn channels(&self, id: TaskId) -> Vec<ChannelId> {
        let channels = |worker: &Worker| match &worker.tasks[&id].task.lock().body {
            Body::Bolt(bolt) => bolt.channels(),
            Body::Spout(_) => Vec::new(),
        };
        self.worker.as_ref().map(channels).unwrap_or_default()
    }
}

/// Waiting work holds the host that holds it. It is dropped here, with no lock held.
impl Drop for SimulatedWorker {
    fn drop(&mut self) {
        let _spawned = std::mem::take(&mut *self.host.spawned.lock());
        let _background = std::mem::take(&mut *self.host.background.lock());
    }
}
