//! Everything that a task needs from the world outside it, and the real machine that provides it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use isobar_coordination::{Measurement, Notice, Notifier};
use isobar_dataflow::{Error, Moment, Result};
use nix::sys::resource::{UsageWho, getrusage};
use nix::time::ClockId;

use crate::pool::Pool;

pub type Work = Box<dyn FnOnce() + Send>;

pub trait Host: Send + Sync {
    fn now(&self) -> Moment;
    /// The CPU time that the calling thread has used.
    fn thread_cpu(&self) -> Duration;
    /// Runs `work` some time, on some thread.
    fn spawn(&self, work: Work);
    fn notify(&self, notice: Notice);
}

pub struct Machine {
    started: Instant,
    pool: Arc<Pool>,
    notifier: Notifier,
}

impl Machine {
    pub fn new(pool: Arc<Pool>, notifier: Notifier) -> Self {
        Self { started: Instant::now(), pool, notifier }
    }
}

impl Host for Machine {
    fn now(&self) -> Moment {
        Moment(self.started.elapsed())
    }

    fn thread_cpu(&self) -> Duration {
        cpu_time(ClockId::CLOCK_THREAD_CPUTIME_ID)
    }

    fn spawn(&self, work: Work) {
        self.pool.spawn(work);
    }

    fn notify(&self, notice: Notice) {
        self.notifier.notify(notice);
    }
}

fn cpu_time(clock: ClockId) -> Duration {
    clock.now().map_or(Duration::ZERO, Duration::from)
}

/// Adds what the whole process has used to a measurement of its tasks.
pub fn process_usage(measurement: Measurement) -> Measurement {
    const RSS_UNIT: u64 = if cfg!(target_os = "macos") { 1 } else { 1024 };
    let peak_rss_bytes =
        getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| usage.max_rss() as u64 * RSS_UNIT);
    Measurement { cpu: cpu_time(ClockId::CLOCK_PROCESS_CPUTIME_ID), peak_rss_bytes, ..measurement }
}

/// Turns a panic into a failure of the job.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(Error::from_panic(&*panic)))
}
