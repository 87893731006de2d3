//! What this machine has, or its cgroup if that has less.

use std::num::NonZero;
use std::path::PathBuf;

use isobar_optimizer::Room;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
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
