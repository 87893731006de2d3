//! Puts a round of measurements into the optimizer's terms. The policy then makes its `decision` on that.

use std::time::Duration;

use isobar_coordination::{Measurement, TaskMeasurement};
use isobar_optimizer::{Sample, Sizing, StageSample, Statistic, Supply};

use crate::Plan;

/// A source that waited for input for less than this share of the time has more than the job can take.
const NEVER_WAITS: f64 = 0.02;

/// `measurement` is of all workers over `interval`, and `indivisible` is by component. The machines are left to the caller.
pub fn sample(
    measurement: &Measurement,
    interval: Duration,
    plan: &Plan,
    sizing: &Sizing,
    indivisible: &[f64],
) -> Sample {
    let mut stages = Vec::from_iter(
        indivisible.iter().map(|&indivisible| StageSample { indivisible, ..StageSample::default() }),
    );
    let mut most_cpu = vec![0.0_f64; stages.len()];
    let mut backlogs = vec![Vec::new(); stages.len()];
    for task in &measurement.tasks {
        let id = task.task.component;
        let counters = &task.counters;
        let busy = counters.busy.as_secs_f64();
        let stage = &mut stages[id.0];
        stage.rows_in += counters.rows.rows_in as f64;
        stage.rows_out += counters.rows.rows_out as f64;
        stage.busy += busy;
        stage.cpu += counters.cpu.as_secs_f64();
        stage.busiest = stage.busiest.max(busy);
        most_cpu[id.0] = most_cpu[id.0].max(counters.cpu.as_secs_f64());
        stage.bytes_out += counters.released_bytes as f64;
        stage.state_keys += task.gauges.state.keys as f64;
        stage.state_bytes += task.gauges.state.bytes as f64;
        if plan.topology[id].is_spout() {
            let own = supply(task, interval);
            if let Some(backlog) = task.gauges.backlog_rows.filter(|_| task.counters.due_rows > 0) {
                backlogs[id.0].push(backlog);
            }
            stage.supply = Some(stage.supply.map_or(own, |others| together(others, own)));
        }
    }
    for (at, stage) in stages.iter_mut().enumerate() {
        if stage.supply.is_some() {
            stage.busiest = stage.busy / sizing.executors[at] as f64;
            stage.worst_backlog =
                backlogs[at].iter().max().map_or(0.0, |most| *most as f64 * backlogs[at].len() as f64);
        } else if stage.cpu > 0.0 {
            // A task that has waited longer for a core has not had more of the work.
            stage.busiest = stage.busy * most_cpu[at] / stage.cpu;
        }
    }
    let latency = match plan.job.objective.statistic {
        Statistic::Mean => measurement.latencies.mean(),
        Statistic::P50 => measurement.latencies.quantile(0.5),
        Statistic::P99 => measurement.latencies.quantile(0.99),
    };
    Sample {
        at: measurement.at.0,
        interval,
        stages,
        latency,
        cpu: measurement.usage.cpu.as_secs_f64(),
        memory_bytes: measurement.usage.rss_bytes as f64,
        ..Sample::default()
    }
}

/// How fast a spout's input arrives. A source that cannot tell its backlog is judged by how long it waited.
fn supply(TaskMeasurement { counters, gauges, retired, .. }: &TaskMeasurement, interval: Duration) -> Supply {
    match gauges.backlog_rows {
        _ if gauges.backfill => Supply::Unlimited,
        Some(backlog) => {
            let scale =
                if counters.due_time.is_zero() { 1.0 } else { interval.div_duration_f64(counters.due_time) };
            Supply::Arriving { rows: counters.due_rows as f64 * scale, backlog: backlog as f64 }
        }
        // Those that have taken its place tell the whole rate.
        None if *retired => Supply::Arriving { rows: 0.0, backlog: 0.0 },
        None if counters.starved < interval.mul_f64(NEVER_WAITS) && !gauges.progress.is_final() => {
            Supply::Unlimited
        }
        None => Supply::Arriving { rows: counters.rows.rows_in as f64, backlog: 0.0 },
    }
}

/// The supply of two of a spout's tasks.
fn together(first: Supply, second: Supply) -> Supply {
    match (first, second) {
        (Supply::Arriving { rows, backlog }, Supply::Arriving { rows: more_rows, backlog: more_backlog }) => {
            Supply::Arriving { rows: rows + more_rows, backlog: backlog + more_backlog }
        }
        _ => Supply::Unlimited,
    }
}
