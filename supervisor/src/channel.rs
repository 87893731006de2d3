//! An ordered queue from one task to another, bounded by credit.
//!
//! Sending never blocks, so a task can always flush and send a marker. Instead, a task takes no new
//! rows while one of its channels is out of credit. Rows use credit until the receiver has processed
//! them, and the receiver allows only as many as it can process in a short time.

use std::collections::VecDeque;
use std::sync::Arc;

use isobar_dataflow::{Batch, Due};
use isobar_protocol::Signal;
use parking_lot::Mutex;

use crate::mailbox::Mailbox;

/// A channel always has credit for this many batches, so that both its ends can work at once.
const MIN_BATCHES: usize = 2;
const MAX_BYTES: usize = 2 << 20;

pub enum Message {
    Rows(Box<Batch>, Credit),
    /// With the due time of the rows that caused it.
    Signal(Signal, Due),
}

pub struct Channel {
    queue: Mutex<VecDeque<Message>>,
    account: Arc<Account>,
    receiver: Arc<Mailbox>,
}

struct Account {
    used: Mutex<Used>,
    sender: Arc<Mailbox>,
}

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
    rows: usize,
    bytes: usize,
}

impl Channel {
    pub fn new(sender: &Arc<Mailbox>, receiver: &Arc<Mailbox>) -> Arc<Self> {
        let account = Arc::new(Account { used: Mutex::default(), sender: sender.clone() });
        Arc::new(Self { queue: Mutex::default(), account, receiver: receiver.clone() })
    }

    /// If there is no credit, the sender is woken when some comes back.
    pub fn has_credit(&self) -> bool {
        let mut used = self.account.used.lock();
        let full = used.batches >= MIN_BATCHES
            && (used.rows >= self.receiver.allowance() || used.bytes >= MAX_BYTES);
        // Only a wake-up clears this. The allowance can rise unannounced, after the sender chose to sleep.
        used.sender_waits |= full;
        !full
    }

    pub fn send_rows(&self, batch: Batch) {
        let credit = Credit { account: self.account.clone(), rows: batch.rows, bytes: batch.bytes() };
        {
            let mut used = self.account.used.lock();
            used.batches += 1;
            used.rows += credit.rows;
            used.bytes += credit.bytes;
        }
        self.send(Message::Rows(Box::new(batch), credit));
    }

    pub fn send(&self, message: Message) {
        self.queue.lock().push_back(message);
        self.receiver.ring();
    }

    pub fn receive(&self) -> Option<Message> {
        self.queue.lock().pop_front()
    }

    pub fn queued_rows(&self) -> usize {
        self.account.used.lock().rows
    }
}

impl Drop for Credit {
    fn drop(&mut self) {
        let mut used = self.account.used.lock();
        used.batches -= 1;
        used.rows -= self.rows;
        used.bytes -= self.bytes;
        if std::mem::take(&mut used.sender_waits) {
            self.account.sender.ring();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    #[test]
    fn a_sender_that_found_no_credit_is_woken_even_if_it_looks_again() {
        let (sender, receiver, woken): (Arc<Mailbox>, Arc<Mailbox>, Arc<AtomicBool>) = Default::default();
        let bell = woken.clone();
        sender.connect(Arc::new(move || bell.store(true, Ordering::Relaxed)));
        let channel = Channel::new(&sender, &receiver);
        (0..MIN_BATCHES).for_each(|_| channel.send_rows(Batch::new(Vec::new(), 1)));
        assert!(!channel.has_credit());

        receiver.allow(100);
        assert!(channel.has_credit());
        drop(channel.receive());
        assert!(woken.load(Ordering::Relaxed));
    }
}
