//! Keeps each job's past in the storage, on a thread of its own, so that a slow storage holds no job up.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::Term;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long a new leader waits for the jobs' pasts before it answers without them.
const FIRST_WAIT: Duration = Duration::from_secs(2);

impl Term {
    /// The thread lasts for as long as the term does.
    pub(super) fn start_archiving(self: &Arc<Self>) {
        let weak = Arc::downgrade(self);
        let (passed, passes) = mpsc::channel();
        std::thread::spawn(move || {
            while let Some(term) = weak.upgrade().filter(|term| !term.is_over()) {
                term.archive(false);
                drop(term);
                let _ = passed.send(());
                std::thread::sleep(POLL_INTERVAL);
            }
        });
        let _ = passes.recv_timeout(FIRST_WAIT);
    }

    /// Saves what is due, or all that has changed. A storage that is away is tried again at the next pass, and the
    /// jobs' own checkpoints tell of it.
    pub fn archive(&self, at_once: bool) {
        let jobs = Vec::from_iter(self.jobs.lock().values().cloned());
        let _ = jobs.iter().try_for_each(|job| job.save(&self.config, at_once));
    }
}
