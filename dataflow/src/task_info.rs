//! What passes between the runtime and a component that works on other threads or in other processes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::{Address, ServiceStatus, Wake};

/// What a component is told as it is built.
#[derive(Clone)]
pub struct TaskInfo {
    pub address: Address,
    pub wake: Wake,
    pub service_status: Arc<ServiceStatus>,
    pub accuracy_value: AccuracyValue,
}

/// The value in force of a component's [parameter](crate::ComponentTraits::adaptation). It may change between any two rows.
#[derive(Clone, Debug, Default)]
pub struct AccuracyValue(Arc<AtomicU64>);

impl AccuracyValue {
    #[inline]
    pub fn get(&self) -> f64 {
        f64::from_bits(self.0.load(Ordering::Relaxed))
    }

    pub fn set(&self, value: f64) {
        self.0.store(value.to_bits(), Ordering::Relaxed);
    }
}

/// What a component's subprocesses have used since it was built, and hold now.
#[derive(Clone, Copy, Debug, Default)]
pub struct SubprocessUsage {
    pub cpu: Duration,
    pub rss_bytes: u64,
}

/// Can be read from any thread, even while its component is at work.
pub type Gauge = Arc<dyn Fn() -> SubprocessUsage + Send + Sync>;
