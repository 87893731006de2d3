//! What this machine has, or its cgroup if that has less.

#[cfg(target_os = "linux")]
mod cpu_quota;

use std::num::NonZero;
use std::path::PathBuf;

use isobar_optimizer::Room;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// With the fraction that a cgroup's quota may have.
pub fn cores() -> f64 {
    // This has the quota too, but rounded down to a whole number.
    let whole = std::thread::available_parallelism().map_or(1, NonZero::get) as f64;
    #[cfg(target_os = "linux")]
    if let Some(quota) = cpu_quota::of_this_process().filter(|quota| *quota < whole + 1.0) {
        return quota;
    }
    whole
}

/// How many threads it takes to use them all.
pub fn threads() -> usize {
    cores().ceil() as usize
}

/// Where the system will not say, there is no limit.
pub fn memory_bytes() -> u64 {
    let (Ok(mut system), own) = (System::new(), sysinfo::Pid::from_u32(std::process::id())) else {
        return u64::MAX;
    };
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
    let limits = [system.cgroup_limits(), system.process(own).and_then(sysinfo::Process::cgroup_limits)];
    limits.into_iter().flatten().map(|limits| limits.total_memory).fold(system.total_memory(), u64::min)
}

/// All of it, for one job.
pub fn room() -> Room {
    Room::alone(cores(), memory_bytes())
}

/// isobar's part of the user's data folder.
pub fn data_home() -> Option<PathBuf> {
    dirs::data_dir().map(|data| data.join("isobar"))
}

pub fn host_name() -> String {
    nix::unistd::gethostname()
        .ok()
        .and_then(|name| name.into_string().ok())
        .unwrap_or_else(|| "localhost".into())
}
