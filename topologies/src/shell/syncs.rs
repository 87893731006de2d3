//! Counts the `sync` messages that a subprocess owes: one for each heartbeat, or each command of a spout.
//!
//! pystorm follows a bolt's error with a `sync` that answers nothing, and Storm's own `storm.py` does not.
//! Until the counts show which kind a program is, a `sync` right after an error is in doubt. It is taken
//! for no answer, and one more heartbeat makes up for it.

/// Counts of questions and answers since the subprocess started.
#[derive(Default)]
pub struct Syncs {
    sent: usize,
    answered: usize,
    /// With this many answers, the subprocess has dealt with all that it was given.
    awaited: usize,
    /// How many had been sent when it was last known to be idle.
    settled: usize,
    doubtful: usize,
    /// Whether it sends a `sync` after each error, once that is known.
    follows_errors: Option<bool>,
}

impl Syncs {
    /// Each `sync` of a spout ends a command, whether or not that went wrong.
    pub fn of_spout() -> Self {
        Self { follows_errors: Some(false), ..Self::default() }
    }

    pub fn is_synced(&self) -> bool {
        self.answered >= self.awaited
    }

    /// Notes `count` more questions. Returns how many heartbeats must follow them.
    pub fn on_asked(&mut self, count: usize) -> usize {
        if self.is_synced() {
            self.settled = self.sent;
        }
        self.awaited = self.sent + count;
        self.sent = self.awaited + self.doubtful;
        self.doubtful
    }

    pub fn on_error(&mut self) {
        // It has reached a later tuple with answers still owing, so the doubtful ones were those answers.
        if self.doubtful > 0 && self.answered < self.settled && !self.is_synced() {
            self.answered += std::mem::take(&mut self.doubtful);
            self.follows_errors = Some(false);
        }
    }

    /// Returns how many more heartbeats must be sent.
    pub fn on_sync(&mut self, is_after_error: bool) -> usize {
        match self.follows_errors {
            Some(true) if is_after_error => return 0,
            None if is_after_error => {
                self.doubtful += 1;
                self.sent += 1;
                return 1;
            }
            _ => self.answered = self.sent.min(self.answered + 1),
        }
        if self.answered + self.doubtful > self.sent {
            self.doubtful = 0;
            self.follows_errors = Some(true);
        }
        0
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use rand::prelude::*;

    use super::*;

    #[derive(Clone, PartialEq)]
    enum Input {
        Tuple { errs: bool },
        Heartbeat,
    }

    #[test]
    fn a_bolt_of_either_kind_comes_in_step_and_only_after_its_last_tuple() {
        for seed in 0..2000 {
            let mut random = StdRng::seed_from_u64(seed);
            let follows_errors = seed % 2 == 0;
            let mut syncs = Syncs::default();
            let mut unread = VecDeque::new();
            let mut is_after_error = false;
            for _ in 0..50 {
                let groups = random.random_range(1..4);
                for _ in 0..groups {
                    unread.extend([Input::Tuple { errs: random.random_bool(0.4) }, Input::Heartbeat]);
                }
                unread.extend(vec![Input::Heartbeat; syncs.on_asked(groups)]);
                // The next tuples may be given before the last heartbeats are answered.
                let is_hurried = random.random_bool(0.5);
                while !syncs.is_synced() || !(is_hurried || unread.is_empty()) {
                    let input = unread.pop_front().expect("both sides wait for each other");
                    let errs = input == Input::Tuple { errs: true };
                    if errs {
                        syncs.on_error();
                        is_after_error = true;
                    }
                    if input == Input::Heartbeat || (errs && follows_errors) {
                        let more = syncs.on_sync(std::mem::take(&mut is_after_error));
                        unread.extend(vec![Input::Heartbeat; more]);
                    }
                }
                assert!(
                    unread.len() < 100 && unread.iter().all(|input| *input == Input::Heartbeat),
                    "seed {seed}"
                );
            }
        }
    }
}
