//! The optimizer's decisions as text for people.

use std::sync::Arc;

use isobar_connectors::table;
use isobar_nimbus::{CandidateReport, DecisionReport, Fate, Report};
use isobar_optimizer::{count, megabytes};
use isobar_security::terminal::printable;

pub fn explain(job: &str, decisions: &[Arc<DecisionReport>]) -> String {
    if decisions.is_empty() {
        return format!("The optimizer has not changed {job}.\n");
    }
    Vec::from_iter(decisions.iter().map(|it| decision(it))).join("\n")
}

fn decision(
    DecisionReport { at_s, fate, reason, candidates: weighed, outcome, .. }: &DecisionReport,
) -> String {
    let fate = match fate {
        Fate::CarriedOut => "Carried out",
        Fate::Advised => "Advised",
        Fate::Undone => "Carried out, and undone",
    };
    let outcome = outcome.map(|it| {
        format!(
            "In the next {:.1} s: {} rows/s, {:.3} cores, {}, a cost of {:.4}{}.\n",
            it.seconds,
            count(it.rows_per_second),
            it.cores,
            megabytes(it.memory_bytes as f64),
            it.cost,
            it.latency_ms.map(|it| format!(", and a latency of at most {it:.0} ms")).unwrap_or_default()
        )
    });
    let weighed = if weighed.is_empty() { String::new() } else { candidates(weighed) };
    format!("[{at_s:6.1} s] {fate}: {}\n{weighed}{}", printable(reason), outcome.unwrap_or_default())
}

pub fn candidates(weighed: &[CandidateReport]) -> String {
    let row = |it: &CandidateReport| {
        let shape = &it.shape;
        let own = shape.executors.iter().filter(|(name, _)| !shape.fused.contains(name));
        [
            Vec::from_iter(own.map(|(name, count)| format!("{name}={count}"))).join(" "),
            shape.workers.to_string(),
            format!("{} / {} / {}", shape.batch_rows, shape.linger_ms, shape.queue_ms),
            format!("{:.3}", it.cores),
            megabytes(it.memory_bytes as f64),
            format!("{:.4}", it.cost),
            format!("{:.0} ms", it.latency_ms),
            it.objection.clone().unwrap_or_else(|| "chosen".into()),
        ]
    };
    let heading =
        ["executors", "workers", "rows / linger / queue ms", "cores", "memory", "cost", "latency", "verdict"];
    table(heading, weighed.iter().map(row))
}

/// What the status says of the optimizer.
pub fn status(job: &Report) -> Vec<String> {
    let optimizer = &job.optimizer;
    if optimizer.policy.is_empty() {
        return Vec::new();
    }
    let mode = match (optimizer.frozen, optimizer.advises) {
        (true, _) => ", frozen",
        (_, true) => ", advising",
        _ => "",
    };
    let held = (job.objective_held * 1000.0).floor() / 10.0;
    let advice = job.decisions.last().filter(|last| last.fate == Fate::Advised);
    let lines = [
        Some(format!("Optimizer: {}{mode}. The objective has held {held}% of the time.", optimizer.policy)),
        advice.map(|it| format!("Advice: {}", it.reason)),
        optimizer.warning.clone(),
    ];
    lines.iter().flatten().map(|line| printable(line).into()).collect()
}
