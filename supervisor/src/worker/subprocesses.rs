//! Counts what the tasks' subprocesses use as the worker's own.

use std::collections::BTreeMap;
use std::time::Duration;

use isobar_coordination::Usage;
use isobar_dataflow::Gauge;
use isobar_protocol::TaskId;

#[derive(Default)]
pub struct Subprocesses {
    gauges: BTreeMap<TaskId, Watched>,
    /// All that has been charged, to retired tasks too.
    cpu: Duration,
    peak_rss_bytes: u64,
}

struct Watched {
    gauge: Gauge,
    /// The CPU time that has been charged to the task.
    charged: Duration,
}

impl Subprocesses {
    pub fn watch(&mut self, task: TaskId, gauge: Option<Gauge>) {
        if let Some(gauge) = gauge {
            self.gauges.insert(task, Watched { gauge, charged: Duration::ZERO });
        }
    }

    /// The CPU time that a task's subprocesses have used since this was last asked.
    pub fn charge(&mut self, task: TaskId) -> Duration {
        let Some(Watched { gauge, charged }) = self.gauges.get_mut(&task) else { return Duration::ZERO };
        let more = gauge().cpu.saturating_sub(*charged);
        *charged += more;
        self.cpu += more;
        more
    }

    pub fn forget(&mut self, task: TaskId) {
        self.gauges.remove(&task);
    }

    /// The process's `own` usage together with that of its subprocesses.
    pub fn add_to(&mut self, own: Usage) -> Usage {
        let rss_bytes =
            own.rss_bytes + self.gauges.values().map(|watched| (watched.gauge)().rss_bytes).sum::<u64>();
        self.peak_rss_bytes = self.peak_rss_bytes.max(rss_bytes).max(own.peak_rss_bytes);
        Usage { cpu: own.cpu + self.cpu, rss_bytes, peak_rss_bytes: self.peak_rss_bytes }
    }
}
