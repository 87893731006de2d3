//! Holds a spout's task back while it is ahead, in event time, of the others in its group.
//!
//! The lowest floor holds nobody at or below it, so the group always moves. If only the lowest moved, though, a spout's
//! tasks would take turns. So unless the user has set the drift, each of several tasks may release some rows ahead.

use std::collections::VecDeque;

use isobar_dataflow::{Alignment, Watermark};
use isobar_protocol::{Progress, Status};

use super::SpoutTask;
use super::peers::Peers;
use crate::exchange::frame::ReaderStatus;
use crate::task::context::TaskContext;

/// These wait in some bolt's state, and are enough to work on while a floor crosses the network.
const MAX_ROWS_AHEAD: u64 = 1 << 17;

pub struct Aligner {
    pub rule: Alignment,
    /// Each place that the task has reached past the others, and how many rows it had released by then.
    ahead: VecDeque<(Watermark, u64)>,
}

impl Aligner {
    pub fn new(rule: Alignment) -> Self {
        Self { rule, ahead: VecDeque::new() }
    }

    /// Whether the task is held by the rows that it is ahead, and not by the time.
    pub fn counts_rows(&self, peers: &Peers) -> bool {
        peers.has_siblings() && !self.rule.strict
    }

    /// The watermark past which a task or a partition must wait for this floor.
    pub fn limit(&self, floor: Watermark) -> Watermark {
        Watermark(floor.0.saturating_add(self.rule.drift.as_micros() as i64))
    }

    /// Whether a task that has `released` so many rows, and stands here now, has too many of them past the floor.
    pub fn is_too_far_ahead(&mut self, released: u64, standing: Watermark, floor: Watermark) -> bool {
        if standing <= floor {
            self.ahead.clear();
            return false;
        }
        if self.ahead.back().is_none_or(|(last, _)| *last < standing) {
            self.ahead.push_back((standing, released));
        }
        while self.ahead.pop_front_if(|(reached, _)| *reached <= floor).is_some() {}
        self.ahead.front().is_some_and(|(_, released_then)| released - released_then > MAX_ROWS_AHEAD)
    }
}

impl SpoutTask {
    /// The watermark that the tasks which are aligned with this one should not run far past.
    fn floor(&self, task: &TaskContext) -> Watermark {
        let Some(aligner) = &self.aligner else { return Watermark::END };
        let strict = aligner.rule.strict;
        let Progress { watermark, status } = task.output.progress();
        let has_rows_waiting = !self.starved && self.pacer.is_none();
        match &self.partitions {
            _ if task.output.progress().is_final() => Watermark::END,
            Some(partitions) => partitions.floor(strict),
            None if status == Status::Active && (strict || has_rows_waiting) => watermark,
            None => Watermark::END,
        }
    }

    pub(super) fn announce(&mut self, task: &TaskContext) {
        let progress = task.output.progress();
        let has_input = !self.starved && !progress.is_final();
        self.peers.announce(
            ReaderStatus { floor: self.floor(task), watermark: progress.watermark, has_input },
            task,
        );
        self.announced_at = self.released;
    }

    /// Pauses the partitions that are too far ahead. Returns false if the whole task is.
    pub(super) fn apply_alignment(&mut self, task: &TaskContext) -> bool {
        let own_floor = self.floor(task);
        let Some(aligner) = &mut self.aligner else { return true };
        let watermark = task.output.progress().watermark;
        let siblings = self.peers.sibling_floor();
        let aligned = self.peers.aligned_floor();
        let log = self.lanes.spout.as_log().zip(self.partitions.as_ref());
        if !aligner.counts_rows(&self.peers) {
            let limit = aligner.limit(own_floor.min(siblings).min(aligned));
            let Some((log, partitions)) = log else { return watermark <= limit };
            log.pause(partitions.ahead_of(limit));
            return true;
        }
        let rows = self.released;
        match log {
            Some((log, partitions)) => {
                log.pause(partitions.ahead_of(aligner.limit(own_floor)));
                own_floor == Watermark::END
                    || !aligner.is_too_far_ahead(rows, own_floor, siblings.min(aligned))
            }
            // Siblings read files of different times, so it is the whole spout that keeps up with the others.
            None => !aligner.is_too_far_ahead(rows, watermark.min(siblings), aligned),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_task_waits_only_while_many_of_its_rows_are_past_the_floor() {
        let mut aligner =
            Aligner::new(Alignment { group: String::new(), drift: Duration::ZERO, strict: false });
        let mut is_held = |batches: u64, floor| {
            aligner.is_too_far_ahead(
                batches * MAX_ROWS_AHEAD / 2,
                Watermark(batches as i64),
                Watermark(floor),
            )
        };
        assert_eq!([1, 2, 3, 4].map(|batches| is_held(batches, 0)), [false, false, false, true]);
        assert!(!is_held(4, 1));
    }
}
