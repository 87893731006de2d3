//! Gives a master the calling thread, and the real clock.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use isobar_coordination::Notice;
use isobar_protocol::WorkerId;

use crate::cluster::Cluster;
use crate::master::{Master, Request};
use crate::{Refusal, Report};

/// A job that is down is judged this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// Where the answer to a request goes, once it has been carried out or refused.
pub type Reply = Sender<Result<(), Refusal>>;

/// What other threads send to a master that is being driven.
pub enum MasterEvent {
    /// From one of its workers.
    Notice(WorkerId, Notice),
    /// From a user, who waits for the reply.
    Request(Request, Reply),
    /// Return at once, and leave the workers running for the next leader.
    StepDown,
}

impl MasterEvent {
    /// A request whose answer nobody waits for.
    pub fn unanswered(request: Request) -> Self {
        Self::Request(request, mpsc::channel().0)
    }
}

/// The system's time since the Unix epoch, which may be set back.
pub fn unix_time() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// The time of day as it was read once, and a clock that is never set back since.
pub struct Clock {
    unix_time_at_start: Duration,
    started: Instant,
}

impl Clock {
    /// Reads the time of day.
    pub fn start() -> Self {
        Self { unix_time_at_start: unix_time(), started: Instant::now() }
    }

    /// The time since the Unix epoch.
    pub fn now(&self) -> Duration {
        self.unix_time_at_start + self.started.elapsed()
    }
}

/// Runs the job until it is over, or left to another. `publish` sees each change before any request is answered.
pub fn drive(
    master: &mut Master,
    cluster: &mut dyn Cluster,
    events: &Receiver<MasterEvent>,
    mut publish: impl FnMut(&Report),
) {
    let mut waiting: Option<Reply> = None;
    let mut next = events.try_recv().ok();
    loop {
        match next {
            Some(MasterEvent::Notice(worker, notice)) => master.on_notice(worker, notice, cluster),
            Some(MasterEvent::Request(request, reply)) => match master.on_request(request, cluster) {
                Ok(()) => {
                    if let Some(earlier) = waiting.replace(reply) {
                        let why = "a later request has taken the place of this one";
                        let _ = earlier.send(Err(Refusal::Conflict(why.into())));
                    }
                }
                Err(refusal) => drop(reply.send(Err(refusal))),
            },
            Some(MasterEvent::StepDown) => return,
            None => {}
        }
        let wake = master.advance(cluster);
        master.judge(cluster);
        if std::mem::take(&mut master.report_changed) {
            publish(master.report());
        }
        if let Some(answer) = master.answer.take()
            && let Some(reply) = waiting.take()
        {
            let _ = reply.send(answer);
        }
        let Some(wake) = wake else { return };
        next = events.recv_timeout(wake.saturating_sub(cluster.now()).min(LONGEST_SLEEP)).ok();
    }
}
