//! Reads a job's load from its measurements: how each component has fared lately, which one holds the
//! others back, and what they all have used.
//!
//! One interval is too short to judge by, since a batch may be due only in every other one.

use std::collections::BTreeMap;

use isobar_coordination::Usage;
use isobar_optimizer::Room;

use crate::Plan;
use crate::report::{ComponentReport, Kind, Report, Resources};

/// "Lately" is about this many seconds.
const SMOOTHING_SECONDS: f64 = 1.5;
/// A longer turn shows for only this many seconds after it has ended.
const LONGEST_TURN_SECONDS: f64 = 10.0;
/// An executor that works for this share of the time can take little more.
const SATURATED: f64 = 0.85;
/// One that waits for this share of the time is being held back.
const BACKPRESSURED: f64 = 0.25;
/// A job that is behind is taken to need at most this many times what it uses.
const MOST_SHORTFALL: f64 = 10.0;

#[derive(Default)]
pub struct LoadMonitor {
    /// The interval that has not been added to the report yet.
    pending: Option<Interval>,
    /// Since the attempt began.
    watched_seconds: f64,
    worker_count: usize,
    /// The most memory that the workers have held since there have been so many.
    peak_rss_bytes: u64,
    components: Vec<ComponentHistory>,
}

struct Interval {
    seconds: f64,
    /// What the workers used in it.
    usage: Usage,
    /// Each worker's part of that CPU time, by its id.
    shares: BTreeMap<String, f64>,
}

/// What is remembered of one component, beside its vitals.
#[derive(Clone, Default)]
struct ComponentHistory {
    /// The smoothed rows a second of each task.
    input_rates: Vec<f64>,
    /// Work is counted when a turn ends. Of a turn that outlasted its interval, this much is still to show.
    unshown_seconds: f64,
}

impl LoadMonitor {
    /// Keeps an interval for the next [`Self::write`].
    pub fn note(&mut self, seconds: f64, usage: Usage, shares: BTreeMap<String, f64>) {
        self.pending = (seconds > 0.0).then_some(Interval { seconds, usage, shares });
    }

    /// The report's tasks must be those of the interval that was noted.
    pub fn write(&mut self, plan: &Plan, report: &mut Report) {
        let Some(Interval { seconds, usage, shares }) = self.pending.take() else { return };
        let is_first = self.watched_seconds == 0.0;
        self.watched_seconds += seconds;
        let weight = (seconds / self.watched_seconds.min(SMOOTHING_SECONDS)).min(1.0);
        let smooth = |old: f64, new: f64| old + (new - old) * weight;

        self.components.resize(report.components.len(), ComponentHistory::default());
        for (component, history) in report.components.iter_mut().zip(&mut self.components) {
            update_vitals(component, history, seconds, smooth);
        }
        report.bottleneck = bottleneck(report).map(|component| component.id.clone());

        let mut cores = usage.cpu.as_secs_f64() / seconds;
        if is_first {
            // What a process used before this attempt, perhaps for days, is in its first measurement.
            let tasks = report.components.iter().flat_map(|component| &component.tasks);
            cores = cores.min(tasks.map(|task| task.busy).sum());
        }
        let used = Resources { cores, memory_bytes: usage.rss_bytes as f64 };
        let reserved = self.reserved(plan, report, usage.rss_bytes);
        let accumulate = |sum, now| sum + now * seconds;
        for worker in &mut report.workers {
            worker.used_cores = cores * shares.get(&worker.id).unwrap_or(&0.0);
        }
        let machines = report.machines();
        let account = &mut report.usage;
        account.machine_seconds += machines as f64 * seconds;
        account.used = Resources { cores: smooth(account.used.cores, used.cores), ..used };
        account.reserved = reserved;
        account.peak_reserved = account.peak_reserved.with(reserved, f64::max);
        account.used_seconds = account.used_seconds.with(used, accumulate);
        account.reserved_seconds = account.reserved_seconds.with(reserved, accumulate);
    }

    /// A core for each executor, and the job's limit of memory or else its peak.
    fn reserved(&mut self, plan: &Plan, report: &Report, rss_bytes: u64) -> Resources {
        if self.worker_count != report.workers.len() {
            self.worker_count = report.workers.len();
            self.peak_rss_bytes = 0;
        }
        self.peak_rss_bytes = self.peak_rss_bytes.max(rss_bytes);
        Resources {
            cores: report.executors().min(plan.job.cores) as f64,
            memory_bytes: plan.job.limits.max_memory.unwrap_or(self.peak_rss_bytes) as f64,
        }
    }
}

/// The machines whose cores, with some to spare, and whose memory would take the rows as they arrive.
pub fn needed_machines(report: &Report, machine: &Room) -> f64 {
    let held = report.machines() as f64;
    let by_cores = report.usage.used.cores / (SATURATED * machine.cores);
    let by_memory = report.usage.used.memory_bytes / machine.memory_bytes;
    let is_short = !report.objective_met && by_cores >= held;
    // A job that catches up uses more than its load takes, and one that falls behind uses less.
    let load = match report.backlog_rows > 0 && report.rows_per_second > 0.0 {
        true => {
            (report.due_per_second / report.rows_per_second).min(if is_short { MOST_SHORTFALL } else { 1.0 })
        }
        false => 1.0,
    };
    (by_cores * load).max(by_memory).min(held * if is_short { MOST_SHORTFALL } else { 1.0 })
}

fn update_vitals(
    component: &mut ComponentReport,
    ComponentHistory { input_rates, unshown_seconds }: &mut ComponentHistory,
    seconds: f64,
    smooth: impl Fn(f64, f64) -> f64,
) {
    let ComponentReport { tasks, vitals, executors, .. } = component;
    let count = tasks.len().max(1) as f64;
    if input_rates.len() != tasks.len() {
        *input_rates = vec![vitals.rows_in_per_second / count; tasks.len()];
    }
    for (rate, task) in input_rates.iter_mut().zip(&*tasks) {
        *rate = smooth(*rate, task.rows_in_per_second);
    }
    // A spout's tasks have the work of all its executors.
    let sharing =
        if component.outline.kind == Kind::Spout { (*executors as f64 / count).max(1.0) } else { 1.0 };
    let worked =
        *unshown_seconds + tasks.iter().map(|task| task.busy / sharing).fold(0.0, f64::max) * seconds;
    *unshown_seconds = (worked - seconds).clamp(0.0, LONGEST_TURN_SECONDS);
    let total_rate = input_rates.iter().fold(0.0, |sum, rate| sum + rate);
    let highest_rate = input_rates.iter().copied().fold(0.0, f64::max);

    vitals.rows_in_per_second = total_rate;
    vitals.rows_out_per_second =
        smooth(vitals.rows_out_per_second, tasks.iter().map(|task| task.rows_out_per_second).sum());
    vitals.load = smooth(vitals.load, (worked / seconds).min(1.0));
    vitals.backpressure =
        smooth(vitals.backpressure, tasks.iter().map(|task| task.backpressured / count).sum()).min(1.0);
    vitals.skew = if total_rate > 0.0 { highest_rate * count / total_rate } else { 1.0 };
}

/// The busiest of those whose executor is full, or whose input waits for them while they do not wait in turn.
/// Where rows pile up and there is no such one, all share too few cores, and the busiest takes most of them.
fn bottleneck(report: &Report) -> Option<&ComponentReport> {
    let components = &report.components;
    let position = |id: &String| components.iter().position(|component| component.id == *id);
    let inputs = |at: usize| components[at].outline.inputs.iter().filter_map(|input| position(&input.from));
    // Fused components share the executor of the first of them, which is their head.
    let mut heads = Vec::new();
    let mut loads = vec![0.0; components.len()];
    for (at, component) in components.iter().enumerate() {
        let head = inputs(at).next().filter(|_| component.fused).map_or(at, |input| heads[input]);
        heads.push(head);
        loads[head] += component.vitals.load;
    }
    let waits = |at: usize| components[at].vitals.backpressure >= BACKPRESSURED;
    let is_behind = !report.objective_met && report.backlog_rows > 0;
    let is_suspect = |at: &usize| loads[heads[*at]] >= SATURATED || (!waits(*at) && inputs(*at).any(waits));
    let busier = |a: &usize, b: &usize| components[*a].vitals.load.total_cmp(&components[*b].vitals.load);
    let all = || 0..components.len();
    let found =
        all().filter(is_suspect).max_by(busier).or_else(|| all().filter(|_| is_behind).max_by(busier));
    found.map(|at| &components[at])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{ExecutorReport, InputOutline, Outline, Vitals, WorkerReport};

    /// Components in a row, called by their position, with the load, backpressure and fusion of each.
    fn chain(links: &[(f64, f64, bool)]) -> Report {
        let component = |(at, &(load, backpressure, fused)): (usize, _)| {
            let input = |from: usize| InputOutline { from: from.to_string(), grouping: "shuffle".into() };
            ComponentReport {
                id: at.to_string(),
                fused,
                outline: Outline {
                    inputs: Vec::from_iter(at.checked_sub(1).map(input)),
                    ..Outline::default()
                }
                .into(),
                vitals: Vitals { load, backpressure, ..Vitals::default() },
                ..ComponentReport::default()
            }
        };
        Report { components: links.iter().enumerate().map(component).collect(), ..Report::new("job") }
    }

    fn blamed(report: &Report) -> Option<&str> {
        bottleneck(report).map(|component| component.id.as_str())
    }

    #[test]
    fn a_job_with_room_to_spare_has_no_bottleneck() {
        assert_eq!(blamed(&chain(&[(0.3, 0.0, false), (0.6, 0.0, false), (0.1, 0.0, false)])), None);
    }

    #[test]
    fn the_bottleneck_is_where_the_backpressure_ends() {
        assert_eq!(blamed(&chain(&[(0.5, 0.5, false), (0.1, 0.8, false), (0.4, 0.0, false)])), Some("2"));
    }

    #[test]
    fn the_busiest_link_is_blamed_for_a_fused_executor_that_is_full() {
        assert_eq!(blamed(&chain(&[(0.3, 0.0, false), (0.5, 0.0, true), (0.1, 0.0, true)])), Some("1"));
    }

    #[test]
    fn the_busiest_is_blamed_when_rows_pile_up_and_none_is_full() {
        let starved = chain(&[(0.4, 0.0, false), (0.2, 0.0, false)]);
        assert_eq!(blamed(&Report { objective_met: false, backlog_rows: 9, ..starved }), Some("0"));
    }

    #[test]
    fn a_turn_that_lasts_for_several_intervals_is_full_load_for_as_many() {
        let mut component = ComponentReport::default();
        let mut history = ComponentHistory::default();
        let loads = [2.5, 0.0, 0.0, 0.0].map(|busy| {
            component.tasks = vec![ExecutorReport { busy, ..ExecutorReport::default() }];
            update_vitals(&mut component, &mut history, 0.25, |_, new| new);
            component.vitals.load
        });
        assert_eq!(loads, [1.0, 1.0, 0.5, 0.0]);
    }

    #[test]
    fn the_machines_that_are_needed_follow_the_rows_that_arrive() {
        let needed = |cores, due_per_second, backlog_rows| {
            let worker = |name: &str| WorkerReport { supervisor: name.into(), ..WorkerReport::default() };
            let mut report =
                Report { due_per_second, backlog_rows, rows_per_second: 100.0, ..Report::new("job") };
            report.workers = vec![worker("east"), worker("west")];
            report.objective_met = backlog_rows == 0;
            report.usage.used = Resources { cores: cores * SATURATED, memory_bytes: 10.0 };
            needed_machines(&report, &Room::alone(4.0, 100))
        };
        assert_eq!([needed(0.004, 100.0, 0), needed(4.0, 100.0, 0)], [0.1, 1.0]);
        assert_eq!([needed(8.0, 150.0, 9), needed(8.0, 50.0, 9)], [3.0, 1.0]);
    }

    #[test]
    fn skew_is_the_busiest_executors_rows_over_the_mean() {
        let task = |rows_in_per_second| ExecutorReport { rows_in_per_second, ..ExecutorReport::default() };
        let mut component = ComponentReport { tasks: [300.0, 100.0].map(task).into(), ..Default::default() };
        update_vitals(&mut component, &mut ComponentHistory::default(), 1.0, |_, new| new);
        assert_eq!((component.vitals.rows_in_per_second, component.vitals.skew), (400.0, 1.5));
    }
}
