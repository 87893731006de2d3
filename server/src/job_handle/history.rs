//! What a job's reports have said over time, in less detail the longer ago that was.

use std::collections::{BTreeMap, VecDeque};

use isobar_nimbus::Report;
use isobar_nimbus::report::{Resources, UsageReport};

use crate::api::Point;

#[derive(Clone, Copy)]
struct Resolution {
    step_seconds: u32,
    max_points: usize,
}

/// For a quarter of an hour, six hours and a week.
const RESOLUTIONS: [Resolution; 3] = [
    Resolution { step_seconds: 1, max_points: 900 },
    Resolution { step_seconds: 20, max_points: 1080 },
    Resolution { step_seconds: 600, max_points: 1008 },
];

/// A measurement of less than this many steps counts for the one that it ends in.
const SHORT: f64 = 2.0;

#[derive(Default)]
pub struct History {
    /// For each resolution. The last point is still growing.
    pub(super) tiers: [VecDeque<Point>; RESOLUTIONS.len()],
    /// As of the last report.
    pub(super) usage: UsageReport,
}

impl Resolution {
    /// The start of each step that so many seconds before `end` are in, with its share of them.
    fn divide(self, seconds: f64, end: f64) -> Vec<(f64, f64)> {
        let step = f64::from(self.step_seconds);
        let last = (end / step).floor();
        if seconds < SHORT * step {
            return vec![(last * step, 1.0)];
        }
        let first = ((end - seconds) / step).floor().max(last - self.max_points as f64);
        let starts = (first as i64..=last as i64).map(|number| number as f64 * step);
        let shares =
            starts.map(|start| (start, ((start + step).min(end) - start.max(end - seconds)) / seconds));
        shares.filter(|(_, share)| *share > 0.0).collect()
    }
}

impl History {
    /// A long time since the last report, such as an outage of the server, is spread over its steps.
    pub fn observe(&mut self, report: &Report, unix_s: f64) {
        let Some(point) = self.next_point(report, unix_s) else { return };
        for (points, resolution) in self.tiers.iter_mut().zip(RESOLUTIONS) {
            for (at_unix_s, share) in resolution.divide(point.seconds, unix_s) {
                let part = point.part(at_unix_s, share);
                match points.back_mut().filter(|last| last.at_unix_s >= at_unix_s) {
                    Some(last) => last.absorb(&part),
                    None => points.push_back(part),
                }
            }
            points.drain(..points.len().saturating_sub(resolution.max_points));
        }
    }

    /// The last `seconds` before the latest point, in the most detail that reaches so far back.
    /// Points before `from` are left out. The seconds of a step come first.
    pub fn series(&self, seconds: u32, from: f64) -> (u32, Vec<Point>) {
        let reaches = |tier: &Resolution| tier.step_seconds as usize * tier.max_points >= seconds as usize;
        let tier = RESOLUTIONS.iter().position(reaches).unwrap_or(RESOLUTIONS.len() - 1);
        let points = &self.tiers[tier];
        let start = points.back().map_or(0.0, |last| last.at_unix_s - f64::from(seconds)).max(from);
        let first = points.partition_point(|point| point.at_unix_s < start);
        (RESOLUTIONS[tier].step_seconds, points.range(first..).cloned().collect())
    }

    /// What has been measured since the last report, if anything has.
    fn next_point(&mut self, report: &Report, at_unix_s: f64) -> Option<Point> {
        let now = report.usage;
        let before = std::mem::replace(&mut self.usage, now);
        let seconds = Some(now.seconds - before.seconds).filter(|seconds| *seconds > 0.0)?;
        let mean = |now, before| (now - before) / seconds;
        let mut machines = BTreeMap::<String, Resources>::new();
        for worker in &report.workers {
            let machine = machines.entry(worker.supervisor.clone()).or_default();
            machine.cores += worker.used_cores;
            machine.memory_bytes += worker.rss_bytes as f64;
        }
        Some(Point {
            machines,
            machine_seconds: now.machine_seconds - before.machine_seconds,
            needed_machines: now.needed_machines,
            at_unix_s,
            seconds,
            missed_seconds: now.missed_seconds - before.missed_seconds,
            due_per_second: report.due_per_second,
            rows_per_second: report.rows_per_second,
            backlog_rows: report.backlog_rows,
            latency_ms: report.interval_latency_ms,
            objective_ms: report.objective.latency_ms,
            executors: report.executors(),
            used: now.used_seconds.with(before.used_seconds, mean),
            reserved: now.reserved_seconds.with(before.reserved_seconds, mean),
        })
    }
}

impl Point {
    /// This share of its time, in the step that starts then.
    fn part(&self, at_unix_s: f64, share: f64) -> Self {
        Self {
            at_unix_s,
            seconds: share * self.seconds,
            missed_seconds: share * self.missed_seconds,
            machine_seconds: share * self.machine_seconds,
            ..self.clone()
        }
    }

    /// Extends the point by a later one of the same step.
    fn absorb(&mut self, later: &Self) {
        self.seconds += later.seconds;
        self.missed_seconds += later.missed_seconds;
        self.machine_seconds += later.machine_seconds;
        let weight = later.seconds / self.seconds;
        let mean = |old: f64, new: f64| old + (new - old) * weight;
        self.due_per_second = mean(self.due_per_second, later.due_per_second);
        self.rows_per_second = mean(self.rows_per_second, later.rows_per_second);
        self.used = self.used.with(later.used, mean);
        self.reserved = self.reserved.with(later.reserved, mean);
        for name in later.machines.keys() {
            self.machines.entry(name.clone()).or_default();
        }
        for (name, used) in &mut self.machines {
            *used = used.with(later.machines.get(name).copied().unwrap_or_default(), mean);
        }
        self.needed_machines = self.needed_machines.max(later.needed_machines);
        self.backlog_rows = self.backlog_rows.max(later.backlog_rows);
        self.latency_ms = self.latency_ms.into_iter().chain(later.latency_ms).reduce(f64::max);
        self.objective_ms = later.objective_ms;
        self.executors = later.executors;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WEEK: u32 = 7 * 24 * 3600;

    /// Shows the history a report for each interval, in which the job used these cores.
    fn play(history: &mut History, start: f64, interval: f64, cores: impl IntoIterator<Item = f64>) {
        let mut report = Report::new("job");
        for cores in cores {
            let at = start + report.usage.seconds;
            report.usage.seconds += interval;
            report.usage.used_seconds.cores += cores * interval;
            history.observe(&report, at);
            history.observe(&report, at);
        }
    }

    fn cores((_, points): (u32, Vec<Point>)) -> Vec<(f64, f64)> {
        points.iter().map(|point| (point.at_unix_s, point.used.cores)).collect()
    }

    #[test]
    fn a_point_is_the_mean_of_its_intervals_at_every_resolution() {
        let mut history = History::default();
        play(&mut history, 600.0, 0.5, [1.0, 3.0, 4.0, 8.0]);
        assert_eq!(cores(history.series(60, 0.0)), [(600.0, 2.0), (601.0, 6.0)]);
        assert_eq!(cores(history.series(60, 601.0)), [(601.0, 6.0)]);
        assert_eq!(cores(history.series(WEEK, 0.0)), [(600.0, 4.0)]);
    }

    #[test]
    fn an_outage_is_spread_over_the_steps_that_it_lasted() {
        let mut history = History::default();
        let mut report = Report::new("job");
        report.count_time(1500.0, true);
        history.observe(&report, 1800.0);
        let (_, points) = history.series(WEEK, 0.0);
        let missed = Vec::from_iter(points.iter().map(|point| (point.at_unix_s, point.missed_seconds)));
        assert_eq!(missed, [(0.0, 300.0), (600.0, 600.0), (1200.0, 600.0)]);
    }

    #[test]
    fn it_keeps_a_week_and_no_more() {
        let mut history = History::default();
        play(&mut history, 0.0, 60.0, std::iter::repeat_n(1.0, 2 * WEEK as usize / 60));
        assert_eq!(history.tiers.each_ref().map(VecDeque::len), RESOLUTIONS.map(|tier| tier.max_points));
        let kept: f64 = history.series(u32::MAX, 0.0).1.iter().map(|point| point.seconds).sum();
        assert_eq!(kept, f64::from(WEEK));
    }
}
