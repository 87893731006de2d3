//! Holds a spout back while it is ahead, in event time, of the others in its group.
//!
//! Each tells the others its floor: the watermark that they should not run far past. The lowest floor
//! holds nobody at or below it, so the group always moves.

use std::collections::BTreeMap;

use isobar_dataflow::{Alignment, Watermark};
use isobar_protocol::{TaskId, WorkerId};

use crate::exchange::frame::Frame;
use crate::task::context::TaskContext;

pub struct Aligner {
    pub rule: Alignment,
    peers: Vec<(TaskId, WorkerId)>,
    /// By task, so that the last word of one that has moved cannot replace its successor's first.
    floors: BTreeMap<TaskId, Watermark>,
    /// The floor that the peers were last told.
    announced: Option<Watermark>,
}

impl Aligner {
    pub fn new(rule: Alignment) -> Self {
        Self { rule, peers: Vec::new(), floors: BTreeMap::new(), announced: None }
    }

    pub fn set_peers(&mut self, peers: Vec<(TaskId, WorkerId)>) {
        if peers != self.peers {
            self.peers = peers;
            self.announced = None;
        }
    }

    pub fn set_floor(&mut self, from: TaskId, floor: Watermark) {
        self.floors.insert(from, floor);
    }

    /// A floor of [`Watermark::END`] holds nobody.
    pub fn announce(&mut self, floor: Watermark, task: &TaskContext) {
        if self.announced.replace(floor) != Some(floor) {
            for (peer, worker) in &self.peers {
                task.router.send(*worker, Frame::Floor { to: *peer, from: task.id, floor });
            }
        }
    }

    /// The watermark past which the spout, or one of its partitions, must wait.
    pub fn limit(&self, own_floor: Watermark) -> Watermark {
        let others = self.peers.iter().filter_map(|(peer, _)| self.floors.get(peer));
        let lowest = others.copied().fold(own_floor, Watermark::min);
        Watermark(lowest.0.saturating_add(self.rule.drift.as_micros() as i64))
    }
}
