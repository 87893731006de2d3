//! The real machine under a worker's tasks: its clocks, its threads and its connections.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use isobar_coordination::{Notice, Usage};
use isobar_dataflow::{Moment, Result};
use isobar_operator_state::{Storage, Transit};
use isobar_protocol::{TaskId, WorkerId};
use nix::time::ClockId;

use crate::exchange::Exchange;
use crate::exchange::frame::Frame;
use crate::host::{Host, Work};
use crate::worker::pool::Pool;

/// Writing checkpoints takes no more than this part of a worker from its rows.
const CORES_PER_BACKGROUND_THREAD: usize = 2;

/// Sends a notice on its way to nimbus.
pub type Notify = Arc<dyn Fn(Notice) + Send + Sync>;

pub struct Machine {
    started: Instant,
    /// What the job's clock read then.
    clock_at_start: Moment,
    pool: Arc<Pool>,
    /// The queues of the threads that work in the background. Each task has one of them.
    background: Vec<mpsc::Sender<Work>>,
    notify: Notify,
    exchange: Option<Arc<Exchange>>,
}

impl Machine {
    /// The job's clock read zero at `origin`, which is counted from the Unix epoch.
    pub fn new(
        origin: Duration,
        cores: usize,
        pool: Arc<Pool>,
        notify: Notify,
        exchange: Option<Arc<Exchange>>,
    ) -> Result<Self> {
        let threads = cores.div_ceil(CORES_PER_BACKGROUND_THREAD);
        let background = (0..threads).map(|_| start_background_thread()).collect::<Result<_>>()?;
        let now = Moment(SystemTime::now().duration_since(UNIX_EPOCH + origin).unwrap_or_default());
        Ok(Self { started: Instant::now(), clock_at_start: now, pool, background, notify, exchange })
    }
}

impl Host for Machine {
    fn now(&self) -> Moment {
        self.clock_at_start + self.started.elapsed()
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

    fn background(&self, task: TaskId, work: Work) {
        let _ = self.background[(task.component.0 + task.index) % self.background.len()].send(work);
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

fn start_background_thread() -> Result<mpsc::Sender<Work>> {
    let (background, queue) = mpsc::channel::<Work>();
    let work_off = || {
        for work in queue {
            work();
        }
    };
    let thread = std::thread::Builder::new().name("background".into());
    thread.spawn(work_off).map_err(|error| format!("cannot start a thread: {error}"))?;
    Ok(background)
}

fn cpu_time(clock: ClockId) -> Duration {
    clock.now().map_or(Duration::ZERO, Duration::from)
}

/// What this process has used, without its subprocesses.
pub fn process_usage() -> Usage {
    // The system's own peak starts from that of whichever process started this one.
    static PEAK: AtomicU64 = AtomicU64::new(0);
    let rss_bytes = memory_stats::memory_stats().map_or(0, |memory| memory.physical_mem as u64);
    let peak_rss_bytes = PEAK.fetch_max(rss_bytes, Ordering::Relaxed).max(rss_bytes);
    Usage { cpu: cpu_time(ClockId::CLOCK_PROCESS_CPUTIME_ID), rss_bytes, peak_rss_bytes }
}
