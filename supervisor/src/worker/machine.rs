//! Everything that a task needs from the world outside it, and the real machine that provides it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use isobar_coordination::{Notice, Usage};
use isobar_dataflow::{Error, Moment, Result};
use isobar_operator_state::{Storage, Transit};
use isobar_protocol::WorkerId;
use nix::time::ClockId;

use crate::exchange::Exchange;
use crate::exchange::router::Frame;
use crate::worker::pool::Pool;

pub type Work = Box<dyn FnOnce() + Send>;
pub type Notify = Arc<dyn Fn(Notice) + Send + Sync>;

pub trait Host: Send + Sync {
    fn now(&self) -> Moment;
    /// The CPU time that the calling thread has used.
    fn thread_cpu(&self) -> Duration;
    fn usage(&self) -> Usage;
    /// Runs `work` some time, on some thread.
    fn spawn(&self, work: Work);
    /// Runs `work`, which may block, after all that was given here before it.
    fn background(&self, work: Work);
    fn notify(&self, notice: Notice);
    fn send(&self, to: WorkerId, frame: Frame);
    fn shared_store(&self) -> Option<&dyn Transit>;
    fn open_storage(&self, url: &str) -> Result<Storage>;
}

pub struct Machine {
    /// An instant, and what the job's clock read then.
    clock: (Instant, Moment),
    pool: Arc<Pool>,
    background: mpsc::Sender<Work>,
    notify: Notify,
    exchange: Option<Arc<Exchange>>,
}

impl Machine {
    /// The job's clock read zero at `origin`, which is counted from the Unix epoch.
    pub fn new(
        origin: Duration,
        pool: Arc<Pool>,
        notify: Notify,
        exchange: Option<Arc<Exchange>>,
    ) -> Result<Self> {
        let (background, queue) = mpsc::channel::<Work>();
        let thread = std::thread::Builder::new().name("background".into());
        thread
            .spawn(|| queue.into_iter().for_each(|work| work()))
            .map_err(|error| format!("cannot start a thread: {error}"))?;
        let now = Moment(SystemTime::now().duration_since(UNIX_EPOCH + origin).unwrap_or_default());
        Ok(Self { clock: (Instant::now(), now), pool, background, notify, exchange })
    }
}

impl Host for Machine {
    fn now(&self) -> Moment {
        self.clock.1 + self.clock.0.elapsed()
    }

    fn thread_cpu(&self) -> Duration {
        cpu_time(ClockId::CLOCK_THREAD_CPUTIME_ID)
    }

    fn usage(&self) -> Usage {
        process_usage()
    }

    fn spawn(&self, work: Work) {
        self.pool.spawn(work);
    }

    fn background(&self, work: Work) {
        let _ = self.background.send(work);
    }

    fn notify(&self, notice: Notice) {
        (self.notify)(notice);
    }

    fn send(&self, to: WorkerId, frame: Frame) {
        self.exchange.as_ref().expect("invariant: a worker with peers has an exchange").send(to, &frame);
    }

    fn shared_store(&self) -> Option<&dyn Transit> {
        Some(self.exchange.as_ref()?.store.as_ref()?)
    }

    fn open_storage(&self, url: &str) -> Result<Storage> {
        Ok(Storage::open(url)?)
    }
}

fn cpu_time(clock: ClockId) -> Duration {
    clock.now().map_or(Duration::ZERO, Duration::from)
}

pub fn process_usage() -> Usage {
    // The system's own peak starts from that of whichever process started this one.
    static PEAK: AtomicU64 = AtomicU64::new(0);
    let rss_bytes = memory_stats::memory_stats().map_or(0, |memory| memory.physical_mem as u64);
    let peak_rss_bytes = PEAK.fetch_max(rss_bytes, Ordering::Relaxed).max(rss_bytes);
    Usage { cpu: cpu_time(ClockId::CLOCK_PROCESS_CPUTIME_ID), rss_bytes, peak_rss_bytes }
}

/// Turns a panic into a failure of the job, and takes the secrets out of any failure.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome =
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(Error::from_panic(&*panic)));
    outcome.map_err(Error::masked)
}
