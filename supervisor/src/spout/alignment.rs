//! Holds a spout's task back while it is ahead, in event time, of the others in its group.
//!
//! The lowest floor holds nobody at or below it, so the group always moves. If only the lowest moved, though, a spout's
//! tasks would take turns. So unless the user has set the drift, each of several tasks may release some rows ahead.

use std::collections::VecDeque;

use isobar_dataflow::{Alignment, Watermark};

use super::peers::Peers;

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
