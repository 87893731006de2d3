//! What passes between the runtime and a component that works on other threads or in other processes.

use std::sync::Arc;
use std::time::Duration;

use crate::{Address, Vitals, Wake};

/// What a component is told as it is built.
#[derive(Clone)]
pub struct Site {
    pub address: Address,
    pub wake: Wake,
    pub vitals: Arc<Vitals>,
}

/// What a component's subprocesses have used since it was built, and hold now.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    pub cpu: Duration,
    pub rss_bytes: u64,
}

/// Can be read from any thread, even while its component is at work.
pub type Gauge = Arc<dyn Fn() -> Footprint + Send + Sync>;
