//! Keeps a policy's moves a cooldown apart, and its warnings rare.

use std::time::Duration;

use crate::{Decision, Job};

/// How long trouble must last before the user hears of it, and how long until they hear again.
const WARN_AFTER: Duration = Duration::from_secs(2);
const WARN_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Announcer {
    last_move: Option<Duration>,
    last_warning: Option<Duration>,
    troubled_since: Option<Duration>,
}

impl Announcer {
    pub fn is_cooling(&self, at: Duration, job: &Job) -> bool {
        self.last_move.is_some_and(|moved| at - moved < job.cooldown)
    }

    /// Starts the cooldown if there is a move. Without one, gives a warning that has lasted.
    pub fn announce(
        &mut self,
        at: Duration,
        next: Option<Decision>,
        warning: Option<String>,
    ) -> Option<Decision> {
        self.troubled_since = self.troubled_since.or(Some(at)).filter(|_| warning.is_some());
        if next.is_some() {
            self.last_move = Some(at);
            return next;
        }
        self.troubled_since.filter(|since| at - *since >= WARN_AFTER)?;
        if self.last_warning.is_some_and(|warned| at - warned < WARN_EVERY) {
            return None;
        }
        self.last_warning = Some(at);
        warning.map(Decision::Warn)
    }
}
