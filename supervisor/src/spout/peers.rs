//! What a spout's task knows of its siblings, which read the same input, and of the spouts that it is aligned with.
//!
//! They tell each other how they stand. Nothing that they say is state, and hearing it late only costs time.

use std::collections::BTreeMap;

use isobar_dataflow::{Moment, Watermark};
use isobar_protocol::{TaskId, WorkerId};

use crate::exchange::frame::{Frame, ReaderStatus};
use crate::task::context::TaskContext;
use crate::task::mailbox::PeerTasks;

#[derive(Default)]
pub struct Peers {
    tasks: PeerTasks,
    /// By task, so that the last word of one that has been replaced cannot hide its successor's first.
    heard: BTreeMap<TaskId, ReaderStatus>,
    announced: Option<ReaderStatus>,
    /// The highest watermark of a sibling, and when it was heard of.
    furthest: Option<(Watermark, Moment)>,
    /// The same, but only as of the last time that this task found nothing to read.
    furthest_then: Option<(Watermark, Moment)>,
}

impl Peers {
    pub fn set_tasks(&mut self, tasks: PeerTasks) {
        if tasks != self.tasks {
            let gone = self.tasks.aligned.iter().filter(|peer| !tasks.aligned.contains(peer));
            for (peer, _) in gone {
                self.heard.remove(peer);
            }
            self.tasks = tasks;
            self.announced = None;
        }
    }

    pub fn has_siblings(&self) -> bool {
        !self.tasks.siblings.is_empty()
    }

    pub fn hear(&mut self, from: TaskId, status: ReaderStatus, task: &TaskContext) {
        self.heard.insert(from, status);
        let is_further = self.furthest.is_none_or(|(watermark, _)| watermark < status.watermark);
        if from.component == task.id.component && is_further {
            self.furthest = Some((status.watermark, task.host.now()));
        }
    }

    /// Tells them all, if that is news.
    pub fn announce(&mut self, status: ReaderStatus, task: &TaskContext) {
        if self.announced.replace(status) != Some(status) {
            for (peer, worker) in self.tasks.siblings.iter().chain(&self.tasks.aligned) {
                task.router.send(*worker, Frame::Reader { to: *peer, from: task.id, status });
            }
        }
    }

    /// How many tasks share the spout's pace and executors: this one, and each sibling that may have rows.
    pub fn active_readers(&self) -> usize {
        let may_have_rows = |(sibling, _): &&(TaskId, WorkerId)| {
            self.heard.get(sibling).is_none_or(|status| status.has_input)
        };
        1 + self.tasks.siblings.iter().filter(may_have_rows).count()
    }

    pub fn sibling_floor(&self) -> Watermark {
        self.lowest_floor(&self.tasks.siblings)
    }

    pub fn aligned_floor(&self) -> Watermark {
        self.lowest_floor(&self.tasks.aligned)
    }

    fn lowest_floor(&self, tasks: &[(TaskId, WorkerId)]) -> Watermark {
        let floors = tasks.iter().filter_map(|(peer, _)| self.heard.get(peer)).map(|status| status.floor);
        floors.min().unwrap_or(Watermark::END)
    }

    /// This task began to look for new splits at `looked_at`, and found none. It may promise what a sibling had
    /// promised before that, since it has seen every split that the sibling had.
    pub fn catch_up(&mut self, looked_at: Moment) -> Option<Watermark> {
        let earlier = std::mem::replace(&mut self.furthest_then, self.furthest);
        let mut heard = self.furthest.into_iter().chain(earlier);
        heard.find(|(_, heard_at)| *heard_at <= looked_at).map(|(watermark, _)| watermark)
    }
}
