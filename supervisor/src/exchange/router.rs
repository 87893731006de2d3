//! A worker's mailboxes and channels by name, so that a frame from any worker finds the one that it is for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use isobar_coordination::{Notice, WorkerKey, store_prefix};
use isobar_dataflow::{ComponentId, Receipt};
use isobar_operator_state::{InProcess, StateError, Transit};
use isobar_protocol::{TaskId, WorkerId};
use parking_lot::{Mutex, RwLock};

use crate::exchange::channel::{Channel, FarEnd, Span};
use crate::exchange::frame::{Frame, Link};
use crate::host::Host;
use crate::task::mailbox::{Command, Mailbox};

pub struct Router {
    pub key: WorkerKey,
    host: Arc<dyn Host>,
    mailboxes: Mutex<BTreeMap<TaskId, Arc<Mailbox>>>,
    channels: RwLock<BTreeMap<Link, Arc<Channel>>>,
    /// Holds the chunks that were sent here, where the workers share no store.
    own_store: InProcess,
    chunks_sent: AtomicU64,
    /// The peers that frames may have been lost to or from.
    cut_off: Mutex<BTreeSet<WorkerId>>,
}

impl Router {
    pub fn new(key: WorkerKey, host: Arc<dyn Host>) -> Arc<Self> {
        Arc::new(Self {
            key,
            host,
            mailboxes: Mutex::default(),
            channels: RwLock::default(),
            own_store: InProcess::default(),
            chunks_sent: AtomicU64::new(0),
            cut_off: Mutex::default(),
        })
    }

    /// Made on first use, since another worker can hear of a new task before this one does.
    pub fn mailbox(&self, task: TaskId) -> Arc<Mailbox> {
        self.mailboxes.lock().entry(task).or_default().clone()
    }

    /// The channel between tasks on these two workers, one of which is this one.
    pub fn channel(&self, link: Link, from: WorkerId, to: WorkerId) -> Arc<Channel> {
        let far = |worker| FarEnd { host: self.host.clone(), worker, link };
        let span = match (from == self.key.worker, to == self.key.worker) {
            (true, true) => Span::Local,
            (true, false) => Span::To(far(to)),
            (false, _) => Span::From(far(from)),
        };
        let endpoint = |task| self.mailbox(task).endpoint.clone();
        let new = || Channel::new(endpoint(link.sender), endpoint(link.receiver), span);
        self.channels.write().entry(link).or_insert_with(new).clone()
    }

    /// Drops the task's mailbox and channels.
    pub fn forget(&self, retired: TaskId) {
        self.mailboxes.lock().remove(&retired);
        self.channels.write().retain(|link, _| link.sender != retired && link.receiver != retired);
    }

    /// Never blocks. Credit can come for a channel that has been closed since, and is dropped.
    pub fn receive(&self, frame: Frame) {
        let channel = |link| self.channels.read().get(&link).cloned();
        match frame {
            Frame::Rows(link, cost, batch) => {
                if let Some(channel) = channel(link) {
                    channel.send_costed(cost, batch);
                }
            }
            Frame::Signal(link, signal, due) => {
                if let Some(channel) = channel(link) {
                    channel.send_signal(signal, due);
                }
            }
            Frame::Credit { link, cost, allowance } => {
                if let Some(channel) = channel(link) {
                    channel.refund(cost, allowance);
                }
            }
            Frame::Chunk(key, chunk) => drop(self.own_store.put(&key, chunk)),
            Frame::Shipment(task, shipment) => self.mailbox(task).send(Command::Shipment(shipment)),
            Frame::Reader { to, from, status } => self.mailbox(to).send(Command::Reader(from, status)),
            Frame::Position(task, task_progress) => self.mailbox(task).send(Command::Position(task_progress)),
            Frame::Receipts(spout, receipts) => {
                let mailbox = self.mailboxes.lock().get(&spout).cloned();
                if let Some(mailbox) = mailbox {
                    mailbox.send(Command::Receipts(receipts));
                }
            }
        }
    }

    /// A spout that has moved since has no use for them.
    pub fn send_receipts(&self, mut receipts: Vec<Receipt>) {
        receipts.sort_by_key(|receipt| receipt.tree.spout);
        for run in receipts.chunk_by(|a, b| a.tree.spout == b.tree.spout) {
            let spout = run[0].tree.spout;
            let task = TaskId { component: ComponentId(spout.component), index: spout.task };
            self.send(
                WorkerId { index: spout.worker, ..self.key.worker },
                Frame::Receipts(task, run.to_vec()),
            );
        }
    }

    /// To any worker, this one included.
    pub fn send(&self, to: WorkerId, frame: Frame) {
        if to == self.key.worker { self.receive(frame) } else { self.host.send(to, frame) }
    }

    /// Tells nimbus that the connection with a peer has broken.
    pub fn on_cut(&self, peer: WorkerId, reason: String) {
        self.cut_off.lock().insert(peer);
        self.host.notify(Notice::PeerDisconnected(peer, reason));
    }

    pub fn is_cut_off_from(&self, peer: WorkerId) -> bool {
        self.cut_off.lock().contains(&peer)
    }

    /// Leaves a chunk where worker `to` can fetch it, and returns its key. The key names this worker,
    /// and so its epoch: what an aborted attempt left behind is never asked for.
    pub fn deposit(&self, to: WorkerId, chunk: Vec<u8>) -> Result<String, StateError> {
        let number = self.chunks_sent.fetch_add(1, Ordering::Relaxed);
        let key = format!("{}{}:{number}", store_prefix(&self.key.job), self.key.worker);
        match self.host.shared_store() {
            Some(store) => store.put(&key, chunk)?,
            None => self.host.send(to, Frame::Chunk(key.clone(), chunk)),
        }
        Ok(key)
    }

    /// Takes a chunk that was deposited for this worker.
    pub fn fetch(&self, key: &str) -> Result<Vec<u8>, StateError> {
        self.host.shared_store().unwrap_or(&self.own_store).take(key)
    }
}
