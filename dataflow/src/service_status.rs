//! What a component tells of the outside world, even while it is blocked on it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use backon::{BlockingRetryable, ExponentialBuilder};
use isobar_security::secrets;
use parking_lot::Mutex;

use crate::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// How one task stands with the service that it reads or writes. The component and the runtime share it.
#[derive(Default)]
pub struct ServiceStatus {
    trouble: Mutex<Option<Trouble>>,
    /// How long troubles that are over have lasted.
    outage: Mutex<Duration>,
    lag: Mutex<Option<Lag>>,
    abandoned: AtomicBool,
}

struct Trouble {
    description: String,
    since: Instant,
}

/// What a source holds that its spout has not read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lag {
    /// How many there are.
    pub rows: u64,
    /// Whether some of them were there before the spout started.
    pub backfill: bool,
    /// How much of its log the source keeps for this job alone, if it does that.
    pub held_bytes: Option<u64>,
}

impl ServiceStatus {
    /// What the component is waiting for, as the job's status shows it.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.lock().as_ref().map(|trouble| trouble.description.clone())
    }

    /// Says what the component is waiting for, or with `None` that the wait is over. Secrets are masked.
    pub fn set_trouble(&self, trouble: Option<&str>) {
        let mut shown = self.trouble.lock();
        let since = shown.take().map(|trouble| trouble.since);
        match trouble {
            Some(words) => {
                *shown = Some(Trouble {
                    description: secrets::mask(words),
                    since: since.unwrap_or_else(Instant::now),
                })
            }
            None => *self.outage.lock() += since.map_or(Duration::ZERO, |since| since.elapsed()),
        }
    }

    /// The time spent in trouble since this was last asked. It is no work, and says nothing of a row's cost.
    pub fn take_outage(&self) -> Duration {
        std::mem::take(&mut self.outage.lock())
    }

    /// As it was last set. `None` for a source that cannot tell.
    pub fn lag(&self) -> Option<Lag> {
        *self.lag.lock()
    }

    /// Says how far behind its source the spout is.
    pub fn set_lag(&self, lag: Lag) {
        *self.lag.lock() = Some(lag);
    }

    /// Its task is gone, so nothing is worth waiting for.
    pub fn abandon(&self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }

    /// Whether a component that waits for its service should give up.
    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Relaxed)
    }

    /// Tries again for as long as the service is unavailable, and shows that meanwhile.
    pub fn retry_while_unavailable<T>(&self, attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(FIRST_PAUSE)
            .with_max_delay(LONGEST_PAUSE)
            .without_max_times();
        let outcome = attempt
            .retry(pauses)
            .when(|error| matches!(error, Error::Unavailable(_)) && !self.is_abandoned())
            .notify(|error, _| self.set_trouble(Some(&error.to_string())))
            .call();
        self.set_trouble(None);
        outcome
    }
}
