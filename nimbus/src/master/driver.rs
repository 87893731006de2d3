//! Gives a master the calling thread, and the real clock.

use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use isobar_coordination::Notice;
use isobar_protocol::WorkerId;

use crate::master::{Master, Request};
use crate::scheduling::cluster::Cluster;
use crate::{Refusal, Report};

pub type Reply = Sender<Result<(), Refusal>>;

pub enum Event {
    Notice(WorkerId, Notice),
    Ask(Request, Reply),
    /// Leave the workers running, for the next leader.
    Abdicate,
}

pub fn unix_time() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// The time of day as it was read once, and a clock that is never set back since.
pub struct Clock(Duration, Instant);

impl Clock {
    pub fn start() -> Self {
        Self(unix_time(), Instant::now())
    }

    pub fn now(&self) -> Duration {
        self.0 + self.1.elapsed()
    }
}

/// Runs the job until it is over, or left to another. `publish` sees each change before any request is answered.
pub fn drive(
    master: &mut Master,
    cluster: &mut dyn Cluster,
    events: &Receiver<Event>,
    mut publish: impl FnMut(&Report),
) {
    let (mut waiting, mut next) = (None::<Reply>, events.try_recv().ok());
    loop {
        match next {
            Some(Event::Notice(worker, notice)) => master.hear(worker, notice, cluster),
            Some(Event::Ask(request, reply)) => match master.ask(request, cluster) {
                Ok(()) => {
                    if let Some(earlier) = waiting.replace(reply) {
                        let why = "a later request has taken the place of this one";
                        let _ = earlier.send(Err(Refusal::Conflict(why.into())));
                    }
                }
                Err(refusal) => drop(reply.send(Err(refusal))),
            },
            Some(Event::Abdicate) => return,
            None => {}
        }
        let wake = master.advance(cluster);
        if master.take_news() {
            publish(master.report());
        }
        if let Some(answer) = master.take_answer()
            && let Some(reply) = waiting.take()
        {
            let _ = reply.send(answer);
        }
        let Some(wake) = wake else { return };
        next = events.recv_timeout(wake.saturating_sub(cluster.now())).ok();
    }
}
