//! The CPU quota of a process's cgroup, in version 1 or 2.

use std::fs;
use std::path::Path;

use procfs::process::Process;

/// In cores. `None` if there is none.
pub fn of_this_process() -> Option<f64> {
    let process = Process::myself().ok()?;
    let groups = process.cgroups().ok()?.0;
    let quotas = process.mountinfo().ok()?.into_iter().filter_map(|mount| {
        let group = match mount.fs_type.as_str() {
            "cgroup2" => groups.iter().find(|group| group.hierarchy == 0),
            "cgroup" if mount.super_options.contains_key("cpu") => {
                groups.iter().find(|group| group.controllers.iter().any(|name| name == "cpu"))
            }
            _ => None,
        }?;
        least_quota(&mount.mount_point, Path::new(&group.pathname).strip_prefix(&mount.root).ok()?)
    });
    quotas.reduce(f64::min)
}

/// Of a group and of all those above it.
fn least_quota(mount_point: &Path, group: &Path) -> Option<f64> {
    group.ancestors().filter_map(|group| quota(&mount_point.join(group))).reduce(f64::min)
}

/// A group without one has `max` in version 2, and `-1` in version 1.
fn quota(folder: &Path) -> Option<f64> {
    let read = |name| fs::read_to_string(folder.join(name)).ok();
    let text = read("cpu.max").or_else(|| Some(read("cpu.cfs_quota_us")? + &read("cpu.cfs_period_us")?))?;
    let mut microseconds = text.split_whitespace().map(|word| word.parse::<u64>().ok());
    Some(microseconds.next()?? as f64 / microseconds.next()?? as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_quota_of_a_group_and_its_parents_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("two/cpu.max", "150000 100000\n"),
            ("two/free/cpu.max", "max 100000\n"),
            ("one/cpu.cfs_quota_us", "-1\n"),
            ("one/cpu.cfs_period_us", "100000\n"),
            ("one/small/cpu.cfs_quota_us", "5000\n"),
            ("one/small/cpu.cfs_period_us", "20000\n"),
        ] {
            let file = mount.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
        }
        let quotas =
            ["two/free", "one", "one/small"].map(|group| least_quota(mount.path(), Path::new(group)));
        assert_eq!(quotas, [Some(1.5), None, Some(0.25)]);
    }
}
