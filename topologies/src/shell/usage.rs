//! Adds up what a task's subprocesses use, with their own children and those that have ended.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use isobar_dataflow::{Gauge, SubprocessUsage};
use parking_lot::Mutex;

/// Its clones measure the same processes.
#[derive(Clone, Default)]
pub struct UsageMeter(Arc<Mutex<Processes>>);

#[derive(Default)]
struct Processes {
    running: BTreeSet<u32>,
    /// The processor time of those that have ended.
    spent: Duration,
}

impl UsageMeter {
    pub fn track(&self, pid: u32) {
        self.0.lock().running.insert(pid);
    }

    /// Must come before the process is reaped.
    pub fn untrack(&self, pid: u32) {
        let Processes { running, spent } = &mut *self.0.lock();
        if running.remove(&pid) {
            *spent += measure(pid).unwrap_or_default().cpu;
        }
    }

    pub fn gauge(&self) -> Gauge {
        let usage = self.clone();
        Arc::new(move || {
            let Processes { running, spent } = &*usage.0.lock();
            running
                .iter()
                .filter_map(|pid| measure(*pid))
                .fold(SubprocessUsage { cpu: *spent, rss_bytes: 0 }, add)
        })
    }
}

fn add(sum: SubprocessUsage, more: SubprocessUsage) -> SubprocessUsage {
    SubprocessUsage { cpu: sum.cpu + more.cpu, rss_bytes: sum.rss_bytes + more.rss_bytes }
}

#[cfg(target_os = "linux")]
fn measure(pid: u32) -> Option<SubprocessUsage> {
    let process = procfs::process::Process::new(pid as i32).ok()?;
    let stat = process.stat().ok()?;
    let ticks = stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64;
    let cpu = Duration::from_millis(ticks * 1000 / procfs::ticks_per_second());
    let children = process.task_main_thread().and_then(|thread| thread.children()).unwrap_or_default();
    Some(
        children
            .into_iter()
            .filter_map(measure)
            .fold(SubprocessUsage { cpu, rss_bytes: stat.rss * procfs::page_size() }, add),
    )
}

#[cfg(not(target_os = "linux"))]
fn measure(_: u32) -> Option<SubprocessUsage> {
    None
}
