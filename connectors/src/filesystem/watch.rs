//! `source.monitor-interval`: when to look for new files and new lines.

use std::time::{Duration, Instant};

use isobar_dataflow::Wake;

/// A timer that starts when the source has nothing left to read.
pub struct Watch {
    interval: Duration,
    next_look: Option<Instant>,
}

impl Watch {
    pub fn new(interval: Duration) -> Self {
        Self { interval, next_look: None }
    }

    /// Whether it is time to look again. If not, `wake` is called when it is.
    pub fn is_due(&mut self, wake: &Wake) -> bool {
        if self.next_look.is_none() {
            let interval = self.interval;
            let wake = wake.clone();
            self.next_look = Some(Instant::now() + interval);
            std::thread::spawn(move || {
                std::thread::sleep(interval);
                wake();
            });
        }
        self.next_look.take_if(|time| *time <= Instant::now()).is_some()
    }
}
