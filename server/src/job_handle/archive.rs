//! The stored form of a job's past, which is JSON in an envelope: its report, its history and its log.

use std::collections::BTreeMap;
use std::time::Duration;

use isobar_nimbus::report::{Resources, keep_latest};
use isobar_nimbus::{Report, StoredReport};
use isobar_operator_state::{StateError, envelope};
use isobar_stored::StoredAs;
use serde::{Deserialize, Serialize};

use super::history::History;
use super::log::Log;
use crate::api::Point;

/// Version 1 has no such file.
const VERSION: u8 = 2;
const MAX_LOG_BYTES: usize = 1 << 20;
const MAX_RECONFIGURATIONS: usize = 200;

/// What a file holds.
pub struct Past {
    /// Since the Unix epoch.
    pub saved_at: Duration,
    pub report: Report,
    pub history: History,
    pub log: Log,
}

#[derive(Serialize, Deserialize)]
pub struct Archive {
    saved_at: Duration,
    report: StoredReport,
    /// For steps of 1 s, 20 s and 10 min.
    points: [Vec<StoredPoint>; 3],
    log: Vec<String>,
    log_count: u64,
}

/// The fields of a [`Point`] without their names, since there are thousands: its start; its seconds, those that were
/// missed, and those of machines; rows due and read a second; what was used and reserved; the backlog, the latency and
/// the objective; the executors and the machines needed; and what was used on each machine.
#[derive(Serialize, Deserialize)]
struct StoredPoint(
    u64,
    [f32; 3],
    [f32; 2],
    [StoredResources; 2],
    (u64, Option<f32>, f32),
    (usize, f32),
    BTreeMap<String, StoredResources>,
);

/// Cores, and bytes of memory.
type StoredResources = (f32, f32);

impl Archive {
    pub fn new(saved_at: Duration, mut report: Report, history: &History, log: &Log) -> Self {
        keep_latest(&mut report.reconfigurations, MAX_RECONFIGURATIONS);
        // The history may have seen a later report, and must go on from the account that it has.
        report.usage = history.usage;
        for component in &mut report.components {
            component.tasks.clear();
        }
        let mut bytes = 0;
        let fitting = log.lines.iter().rev().take_while(|line| {
            bytes += line.len();
            bytes <= MAX_LOG_BYTES
        });
        let left_out = log.lines.len() - fitting.count();
        Self {
            saved_at,
            report: StoredAs::store(&report),
            points: history.tiers.each_ref().map(|points| points.iter().map(StoredPoint::from).collect()),
            log: log.lines.range(left_out..).cloned().collect(),
            log_count: log.count,
        }
    }

    pub fn write(&self) -> Vec<u8> {
        envelope::seal(VERSION, &serde_json::to_vec(self).expect("invariant: an archive is plain data"))
    }

    /// Fails if the bytes are damaged, or of a newer format.
    pub fn read(bytes: &[u8]) -> Result<Past, StateError> {
        let (_, json) = envelope::open(VERSION, bytes)?;
        let Self { saved_at, report, points, log, log_count } =
            serde_json::from_slice(json).map_err(|error| StateError::Damaged(error.to_string()))?;
        let report: Report = report.load().map_err(|error| StateError::Damaged(error.to_string()))?;
        let tiers = points.map(|points| points.into_iter().map(Point::from).collect());
        let history = History { tiers, usage: report.usage };
        Ok(Past { saved_at, report, history, log: Log { lines: log.into(), count: log_count } })
    }
}

impl From<&Point> for StoredPoint {
    fn from(point: &Point) -> Self {
        let resources = |Resources { cores, memory_bytes }| (cores as f32, memory_bytes as f32);
        Self(
            point.at_unix_s as u64,
            [point.seconds, point.missed_seconds, point.machine_seconds].map(|seconds| seconds as f32),
            [point.due_per_second, point.rows_per_second].map(|rate| rate as f32),
            [point.used, point.reserved].map(resources),
            (point.backlog_rows, point.latency_ms.map(|latency| latency as f32), point.objective_ms as f32),
            (point.executors, point.needed_machines as f32),
            point.machines.iter().map(|(name, used)| (name.clone(), resources(*used))).collect(),
        )
    }
}

impl From<StoredPoint> for Point {
    fn from(StoredPoint(start, times, rates, amounts, waiting, sizes, machines): StoredPoint) -> Self {
        let resources =
            |(cores, bytes): StoredResources| Resources { cores: cores.into(), memory_bytes: bytes.into() };
        let [seconds, missed_seconds, machine_seconds] = times.map(f64::from);
        let [due_per_second, rows_per_second] = rates.map(f64::from);
        let [used, reserved] = amounts.map(resources);
        let (backlog_rows, latency_ms, objective_ms) = waiting;
        let (executors, needed_machines) = sizes;
        Self {
            at_unix_s: start as f64,
            seconds,
            missed_seconds,
            machine_seconds,
            due_per_second,
            rows_per_second,
            used,
            reserved,
            backlog_rows,
            latency_ms: latency_ms.map(f64::from),
            objective_ms: objective_ms.into(),
            executors,
            needed_machines: needed_machines.into(),
            machines: machines.into_iter().map(|(name, used)| (name, resources(used))).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use isobar_nimbus::report::WorkerReport;

    use super::*;

    #[test]
    fn it_reads_back_with_only_the_end_of_a_long_log() {
        let mut report = Report::new("job");
        report.workers =
            vec![WorkerReport { supervisor: "east".into(), used_cores: 0.5, ..Default::default() }];
        report.count_time(0.25, true);
        let mut history = History::default();
        history.observe(&report, 1e9);
        let mut log = Log::default();
        for number in 0..3 {
            log.add(&number.to_string().repeat(MAX_LOG_BYTES / 3));
        }

        let past =
            Archive::read(&Archive::new(Duration::from_secs(7), report, &history, &log).write()).unwrap();
        let as_json = |history: &History| serde_json::to_value(&history.tiers).unwrap();
        assert_eq!(as_json(&past.history), as_json(&history));
        assert_eq!((past.saved_at.as_secs(), past.report.objective_held), (7, 0.0));
        assert_eq!(past.log.after(0, 9), log.after(1, 9));
    }
}
