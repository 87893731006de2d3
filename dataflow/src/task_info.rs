//! What passes between the runtime and a component that works on other threads or in other processes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::{Address, Lineage, ServiceStatus};

/// Gives a task that was waiting another turn, as when its spout has something to read. Any thread may call it.
pub type Wake = Arc<dyn Fn() + Send + Sync>;

/// What a component is told as it is built.
#[derive(Clone)]
pub struct TaskInfo {
    /// Where its task is.
    pub address: Address,
    /// Has its task read or poll it again.
    pub wake: Wake,
    /// Where it reports outages and lag.
    pub service_status: Arc<ServiceStatus>,
    /// How accurate it should be, if it adapts.
    pub accuracy_value: AccuracyValue,
    /// What its output goes by.
    pub lineage: Lineage,
    /// Whether it first ran under format 1, and so must go on writing as it did then.
    pub is_from_version_1: bool,
}

impl Default for TaskInfo {
    /// For a component that no task runs yet.
    fn default() -> Self {
        Self {
            address: Address::default(),
            wake: Arc::new(|| ()),
            service_status: Arc::default(),
            accuracy_value: AccuracyValue::default(),
            lineage: Lineage::default(),
            is_from_version_1: false,
        }
    }
}

/// The value in force of a component's [parameter](crate::ComponentTraits::adaptation). It may change between any two rows.
#[derive(Clone, Debug, Default)]
pub struct AccuracyValue(Arc<AtomicU64>);

impl AccuracyValue {
    /// The value now. It is cheap enough to ask for each row.
    #[inline]
    pub fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Ordering::Relaxed))
    }

    /// Changes it for every clone.
    pub fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Ordering::Relaxed);
    }
}

/// What a component's subprocesses have used since it was built, and hold now.
#[derive(Clone, Copy, Debug, Default)]
pub struct SubprocessUsage {
    /// User and system time together.
    pub cpu: Duration,
    /// Their resident memory.
    pub rss_bytes: u64,
}

/// Measures a component's subprocesses. It can be read from any thread, even while the component is at work.
pub type Gauge = Arc<dyn Fn() -> SubprocessUsage + Send + Sync>;
