//! An ordered queue from one task to another, bounded by credit.
//!
//! Sending never blocks, so a task can always flush and send a marker. Instead, a task takes no new
//! rows while one of its channels is out of credit. Rows use credit until the receiver has processed
//! them, and the receiver allows only as many as it can process in a short time.
//!
//! A channel between workers has a half in each. The sender's keeps the account, the receiver's keeps
//! the queue, and frames carry rows one way and credit the other.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use isobar_dataflow::{Batch, Due, Wake};
use isobar_protocol::{ChannelId, Signal, WorkerId};
use parking_lot::Mutex;

use crate::exchange::frame::{Cost, Frame, Link};
use crate::host::Host;

/// A channel always has credit for this many batches, so that both its ends can work at once.
const MIN_BATCHES: usize = 2;
/// Past those batches, it has none once it holds this much, however few the rows.
const MAX_BYTES: usize = 2 << 20;

pub enum Message {
    Rows(Box<Batch>, Credit),
    /// With the due time of the rows that caused it.
    Signal(Signal, Due),
}

/// A channel as its receiver holds it.
pub struct InputChannel {
    pub id: ChannelId,
    pub channel: Arc<Channel>,
}

/// Where a channel's ends are.
pub enum Span {
    Local,
    /// The receiver is in another worker.
    To(FarEnd),
    /// The sender is.
    From(FarEnd),
}

pub struct FarEnd {
    pub host: Arc<dyn Host>,
    pub worker: WorkerId,
    pub link: Link,
}

/// What all the channels of one task know of it.
#[derive(Default)]
pub struct Endpoint {
    /// Wakes the executor that runs the task now.
    waker: Mutex<Option<Wake>>,
    /// How many rows each of the task's incoming channels may hold.
    allowance: AtomicUsize,
}

impl Endpoint {
    pub fn wake(&self) {
        if let Some(wake) = &*self.waker.lock() {
            wake();
        }
    }

    pub fn set_waker(&self, wake: Wake) {
        *self.waker.lock() = Some(wake);
    }

    pub fn allowance(&self) -> usize {
        self.allowance.load(Ordering::Relaxed)
    }

    pub fn allow(&self, rows: usize) {
        self.allowance.store(rows, Ordering::Relaxed);
    }
}

pub struct Channel {
    queue: Mutex<VecDeque<Message>>,
    account: Arc<Account>,
}

/// The credit of a channel. The endpoint of a task in another worker is a stand-in, which holds its last known allowance.
struct Account {
    used: Mutex<Used>,
    sender: Arc<Endpoint>,
    receiver: Arc<Endpoint>,
    span: Span,
}

/// The batches that have been sent, and not yet processed.
#[derive(Default)]
struct Used {
    batches: usize,
    rows: usize,
    bytes: usize,
    sender_waits: bool,
}

/// A batch's share of its channel, given back on drop.
pub struct Credit {
    account: Arc<Account>,
    cost: Cost,
}

impl Channel {
    pub fn new(sender: Arc<Endpoint>, receiver: Arc<Endpoint>, span: Span) -> Arc<Self> {
        let account = Arc::new(Account { used: Mutex::default(), sender, receiver, span });
        Arc::new(Self { queue: Mutex::default(), account })
    }

    /// If there is no credit, the sender is woken when some comes back.
    pub fn has_credit(&self) -> bool {
        let mut used = self.account.used.lock();
        let full = used.batches >= MIN_BATCHES
            && (used.rows >= self.account.receiver.allowance() || used.bytes >= MAX_BYTES);
        // Only a wake-up clears this. The allowance can rise unannounced, after the sender chose to sleep.
        used.sender_waits |= full;
        !full
    }

    pub fn send_rows(&self, batch: Batch) {
        self.send_costed(Cost { rows: batch.rows, bytes: batch.bytes() }, batch.into());
    }

    /// Both halves of a channel count the cost that the sender's worked out.
    pub fn send_costed(&self, cost: Cost, batch: Box<Batch>) {
        {
            let mut used = self.account.used.lock();
            used.batches += 1;
            used.rows += cost.rows;
            used.bytes += cost.bytes;
        }
        match &self.account.span {
            Span::To(far) => far.host.send(far.worker, Frame::Rows(far.link, cost, batch)),
            _ => self.enqueue(Message::Rows(batch, Credit { account: self.account.clone(), cost })),
        }
    }

    pub fn send_signal(&self, signal: Signal, due: Due) {
        match &self.account.span {
            Span::To(far) => far.host.send(far.worker, Frame::Signal(far.link, signal, due)),
            _ => self.enqueue(Message::Signal(signal, due)),
        }
    }

    /// The receiver, in another worker, has processed a batch.
    pub fn refund(&self, cost: Cost, allowance: usize) {
        self.account.receiver.allow(allowance);
        drop(Credit { account: self.account.clone(), cost });
    }

    fn enqueue(&self, message: Message) {
        self.queue.lock().push_back(message);
        self.account.receiver.wake();
    }

    pub fn receive(&self) -> Option<Message> {
        self.queue.lock().pop_front()
    }

    pub fn is_local(&self) -> bool {
        matches!(self.account.span, Span::Local)
    }

    pub fn queued_rows(&self) -> usize {
        self.account.used.lock().rows
    }
}

impl Drop for Credit {
    fn drop(&mut self) {
        let mut used = self.account.used.lock();
        used.batches -= 1;
        used.rows -= self.cost.rows;
        used.bytes -= self.cost.bytes;
        if let Span::From(far) = &self.account.span {
            let allowance = self.account.receiver.allowance();
            far.host.send(far.worker, Frame::Credit { link: far.link, cost: self.cost, allowance });
        }
        if std::mem::take(&mut used.sender_waits) {
            self.account.sender.wake();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;

    #[test]
    fn a_sender_that_found_no_credit_is_woken_even_if_it_looks_again() {
        let sender = Arc::<Endpoint>::default();
        let receiver = Arc::<Endpoint>::default();
        let woken = Arc::<AtomicBool>::default();
        let flag = woken.clone();
        sender.set_waker(Arc::new(move || flag.store(true, Ordering::Relaxed)));
        let channel = Channel::new(sender, receiver.clone(), Span::Local);
        for _ in 0..MIN_BATCHES {
            channel.send_rows(Batch::new(Vec::new(), 1));
        }
        assert!(!channel.has_credit());

        receiver.allow(100);
        assert!(channel.has_credit());
        drop(channel.receive());
        assert!(woken.load(Ordering::Relaxed));
    }
}
