//! The two ends of an in-process link.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use crate::{Notice, Order};

pub fn in_process() -> (NimbusEnd, SupervisorEnd) {
    let (orders, incoming_orders) = mpsc::channel();
    let (notices, incoming_notices) = mpsc::channel();
    (
        NimbusEnd { orders, notices: incoming_notices },
        SupervisorEnd { orders: incoming_orders, notifier: Notifier(notices) },
    )
}

pub struct NimbusEnd {
    orders: Sender<Order>,
    notices: Receiver<Notice>,
}

impl NimbusEnd {
    /// Never blocks. A supervisor that has gone shows in the next [`NimbusEnd::receive`].
    pub fn order(&self, order: Order) {
        let _ = self.orders.send(order);
    }

    pub fn receive(&self, timeout: Duration) -> Option<Notice> {
        match self.notices.recv_timeout(timeout) {
            Ok(notice) => Some(notice),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => {
                Some(Notice::Failed("the supervisor has gone".to_owned().into()))
            }
        }
    }
}

pub struct SupervisorEnd {
    orders: Receiver<Order>,
    pub notifier: Notifier,
}

impl SupervisorEnd {
    /// Waits for an order. There is none once nimbus has gone.
    pub fn receive(&self) -> Option<Order> {
        self.orders.recv().ok()
    }
}

#[derive(Clone)]
pub struct Notifier(Sender<Notice>);

impl Notifier {
    /// Never blocks. A nimbus that has gone needs no more notices.
    pub fn notify(&self, notice: Notice) {
        let _ = self.0.send(notice);
    }
}
