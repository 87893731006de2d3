//! Finds what has stood still for a minute while rows wait or arrive: a task's work, or a watermark.

use std::collections::BTreeMap;
use std::time::Duration;

use isobar_coordination::TaskMeasurement;
use isobar_dataflow::{ComponentId, PartitionName, Role, Topology, Watermark};
use isobar_protocol::{Status, TaskId};
use isobar_types::time;

use super::{Health, Verdict};

pub const STALL: Duration = Duration::from_secs(60);
/// After this long without a row, a job says since when it has had none.
const QUIET: Duration = Duration::from_secs(10);

/// It watches one attempt. Times are since the Unix epoch.
#[derive(Default)]
pub struct Stalls {
    last_observed: Duration,
    tasks: BTreeMap<TaskId, TaskWatch>,
    /// When each component last took or gave a row.
    last_moved: Vec<Duration>,
    /// By the name of a group of spouts whose rows meet.
    watermarks: BTreeMap<String, WatermarkWatch>,
    finding: Option<Health>,
}

struct TaskWatch {
    /// Since when it has had rows waiting, and taken none.
    still_since: Option<Duration>,
    slowest_partition: Option<(PartitionName, i64)>,
    /// When a spout's task, or the slowest partition of its log, last had a row.
    last_row: Duration,
}

struct WatermarkWatch {
    watermark: Watermark,
    /// When the first and the last row came that have left it where it is.
    unserved: Option<(Duration, Duration)>,
}

impl Stalls {
    pub fn new(topology: &Topology, now: Duration) -> Self {
        Self { last_observed: now, last_moved: vec![now; topology.components.len()], ..Self::default() }
    }

    /// Takes one round of measurements.
    pub fn observe(&mut self, tasks: &[TaskMeasurement], topology: &Topology, now: Duration) {
        let tasks = Vec::from_iter(tasks.iter().filter(|task| !task.retired));
        self.last_observed = now;
        self.tasks = tasks.iter().map(|task| (task.task, self.next_watch(task, now))).collect();
        for task in tasks.iter().filter(|task| has_moved(task)) {
            self.last_moved[task.task.component.0] = now;
        }
        let held_watermark = self.held_watermark(&tasks, topology, now);
        self.finding = self
            .stuck_work(&tasks, topology, now)
            .or(held_watermark)
            .or_else(|| self.no_input(topology, now));
    }

    /// A stall, or else word that there is no input.
    pub fn finding(&self, now: Duration) -> Option<Health> {
        if now < self.last_observed + STALL {
            return self.finding.clone();
        }
        let cause =
            format!("A worker has not answered since {}; check its machine.", in_utc(self.last_observed));
        Some(Verdict::Stalled.because(None, cause))
    }

    fn next_watch(&self, task: &TaskMeasurement, now: Duration) -> TaskWatch {
        let before = self.tasks.get(&task.task);
        let has_rows_waiting = task.gauges.queued_rows > 0 || task.gauges.backlog_rows > Some(0);
        let still_since = before.and_then(|before| before.still_since).unwrap_or(now);
        let is_silent = |before: &&TaskWatch| match &task.slowest_partition {
            Some(_) => task.slowest_partition == before.slowest_partition,
            None => !has_moved(task),
        };
        TaskWatch {
            still_since: (has_rows_waiting && !has_moved(task)).then_some(still_since),
            slowest_partition: task.slowest_partition.clone(),
            last_row: before.filter(is_silent).map_or(now, |before| before.last_row),
        }
    }

    /// Whatever is upstream of a stuck task stands still too, so the last one is named.
    fn stuck_work(&self, tasks: &[&TaskMeasurement], topology: &Topology, now: Duration) -> Option<Health> {
        let last_fed = self.last_fed(topology);
        let stuck_since = |task: &TaskMeasurement| {
            let id = task.task.component;
            // A spout's own code may wait for input.
            if task.gauges.turn >= STALL && !topology[id].is_spout() {
                return Some(now.saturating_sub(task.gauges.turn));
            }
            // A task may leave rows waiting for as long as it needs another input first.
            self.tasks[&task.task].still_since.filter(|since| now >= last_fed[id.0].max(*since) + STALL)
        };
        let stuck = tasks.iter().filter_map(|task| Some((task, stuck_since(task)?)));
        let (task, since) =
            stuck.max_by_key(|(task, _)| (task.counters.backpressured.is_zero(), task.task))?;
        let name = &topology[task.task.component].name;
        let why = match &task.trouble {
            Some(trouble) => format!(": {trouble}"),
            None => "; check what it calls or writes to".into(),
        };
        let cause = format!("{name} has rows waiting, and has finished none since {}{why}.", in_utc(since));
        Some(Verdict::Stalled.because(Some(name), cause))
    }

    /// For each bolt, when anything upstream last moved. A spout may be held back for any other.
    fn last_fed(&self, topology: &Topology) -> Vec<Duration> {
        let mut last_fed: Vec<Duration> = Vec::new();
        let mut upstream: Vec<Duration> = Vec::new();
        for (id, component) in topology.iter() {
            let of_inputs =
                component.inputs.iter().filter_map(|input| upstream.get(input.from.0)).max().copied();
            last_fed.push(of_inputs.unwrap_or_else(|| self.last_read(topology)));
            upstream.push(of_inputs.unwrap_or_default().max(self.last_moved[id.0]));
        }
        last_fed
    }

    fn last_read(&self, topology: &Topology) -> Duration {
        let spouts = topology.iter().filter(|(_, component)| component.is_spout());
        spouts.map(|(id, _)| self.last_moved[id.0]).max().unwrap_or_default()
    }

    fn held_watermark(
        &mut self,
        tasks: &[&TaskMeasurement],
        topology: &Topology,
        now: Duration,
    ) -> Option<Health> {
        let mut groups: BTreeMap<&str, Vec<&TaskMeasurement>> = BTreeMap::new();
        for task in tasks.iter().filter(|task| task.gauges.progress.status == Status::Active) {
            if let Some(group) = watermark_group(topology, task.task.component) {
                groups.entry(group).or_default().push(task);
            }
        }
        self.watermarks.retain(|group, _| groups.contains_key(group.as_str()));
        let mut finding = None;
        for (group, members) in groups {
            let holder = members.iter().min_by_key(|task| task.gauges.progress.watermark)?;
            let watermark = holder.gauges.progress.watermark;
            let watch =
                self.watermarks.entry(group.into()).or_insert(WatermarkWatch { watermark, unserved: None });
            if let Some(since) = watch.observe(watermark, members.iter().any(|task| has_moved(task)), now) {
                finding = finding.or(self.blame_holder(holder, topology, since, now));
            }
        }
        finding
    }

    /// `None` for a source that is working through old rows, whose order may hold its watermark for long.
    fn blame_holder(
        &self,
        holder: &TaskMeasurement,
        topology: &Topology,
        since: Duration,
        now: Duration,
    ) -> Option<Health> {
        let name = &topology[holder.task.component].name;
        let TaskMeasurement { counters, gauges, slowest_partition, .. } = holder;
        let last_row = self.tasks[&holder.task].last_row;
        let is_live = !gauges.backfill && (gauges.backlog_rows.is_some() || !counters.starved.is_zero());
        let cause = if now >= last_row + STALL {
            let source = match slowest_partition {
                Some((partition, _)) => format!("The partition {partition} of {name}"),
                None => name.clone(),
            };
            format!(
                "{source} has been silent since {}, and holds back the watermark while other rows arrive. \
                 Send it rows, or set 'table.exec.source.idle-timeout' to go on without it.",
                in_utc(last_row)
            )
        } else if is_live {
            format!(
                "The rows of {name} have not moved its watermark since {}; check the times in them.",
                in_utc(since)
            )
        } else {
            return None;
        };
        Some(Verdict::Stalled.because(Some(name), cause))
    }

    fn no_input(&self, topology: &Topology, now: Duration) -> Option<Health> {
        let last_read = self.last_read(topology);
        let cause = || format!("No rows have come since {}.", in_utc(last_read));
        (now >= last_read + QUIET).then(|| Verdict::Ok.because(None, cause()))
    }
}

impl WatermarkWatch {
    /// Since when it has stood still, if rows have kept coming for a minute of that and have not stopped.
    fn observe(&mut self, watermark: Watermark, has_rows: bool, now: Duration) -> Option<Duration> {
        if std::mem::replace(&mut self.watermark, watermark) != watermark {
            self.unserved = None;
        } else if has_rows {
            self.unserved.get_or_insert((now, now)).1 = now;
        }
        let (first, last) = self.unserved?;
        (last >= first + STALL && now < last + STALL).then_some(first)
    }
}

/// `None` unless it is a spout whose watermark something waits for.
fn watermark_group(topology: &Topology, id: ComponentId) -> Option<&str> {
    let Role::Spout { event_time: Some(event_time) } = &topology[id].role else { return None };
    let group = event_time.alignment.as_ref().map_or("", |alignment| &alignment.group);
    (!topology[id].traits.is_watermark_unused).then_some(group)
}

fn has_moved(task: &TaskMeasurement) -> bool {
    let rows = &task.counters.rows;
    rows.rows_in + rows.rows_out + rows.bad_rows + rows.written_rows > 0
}

pub fn in_utc(since_epoch: Duration) -> String {
    let time = time::to_civil(since_epoch.as_secs() as i64 * time::SECOND).unwrap_or_default();
    format!("{time} UTC")
}

#[cfg(test)]
mod tests;
