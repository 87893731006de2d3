//! The optimizer's decisions as text for people.

use std::sync::Arc;

use isobar_connectors::table;
use isobar_nimbus::{CandidateReport, DecisionReport, Fate, Report};
use isobar_security::terminal::printable;
use isobar_types::display::{count, megabytes};

/// Each decision with its reason, its candidates and its outcome.
pub fn explain(job: &str, decisions: &[Arc<DecisionReport>]) -> String {
    if decisions.is_empty() {
        return format!("The optimizer has not changed {job}.\n");
    }
    Vec::from_iter(decisions.iter().map(|report| decision(report))).join("\n")
}

fn decision(report: &DecisionReport) -> String {
    let fate = match report.fate {
        Fate::CarriedOut => "Carried out",
        Fate::Advised => "Advised",
        Fate::Undone => "Carried out, and undone",
    };
    let mut text = format!("[{:6.1} s] {fate}: {}\n", report.at_s, printable(&report.reason));
    if !report.candidates.is_empty() {
        text += &candidates(&report.candidates);
    }
    if let Some(outcome) = report.outcome {
        let latency = outcome.latency_ms.map(|most| format!(", and a latency of at most {most:.0} ms"));
        text += &format!(
            "In the next {:.1} s: {} rows/s, {:.3} cores, {}, a cost of {:.4}{}.\n",
            outcome.seconds,
            count(outcome.rows_per_second),
            outcome.cores,
            megabytes(outcome.memory_bytes as f64),
            outcome.cost,
            latency.unwrap_or_default()
        );
    }
    text
}

/// A table with a row for each configuration that the optimizer compared.
pub fn candidates(weighed: &[CandidateReport]) -> String {
    let row = |candidate: &CandidateReport| {
        let shape = &candidate.shape;
        let own = shape.executors.iter().filter(|(name, _)| !shape.fused.contains(name));
        [
            Vec::from_iter(own.map(|(name, count)| format!("{name}={count}"))).join(" "),
            shape.workers.to_string(),
            format!("{} / {} / {}", shape.batch_rows, shape.linger_ms, shape.queue_ms),
            format!("{:.3}", candidate.cores),
            megabytes(candidate.memory_bytes as f64),
            format!("{:.4}", candidate.cost),
            count(candidate.capacity),
            format!("{:.0} ms", candidate.latency_ms),
            candidate.objection.clone().unwrap_or_else(|| "chosen".into()),
        ]
    };
    let heading = [
        "executors",
        "workers",
        "rows / linger / queue ms",
        "cores",
        "memory",
        "cost",
        "most rows/s",
        "latency",
        "verdict",
    ];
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
    // In tenths of a percent, rounded down, so that 100% means always.
    let held = (job.objective_held * 1000.0).floor() / 10.0;
    let advice = job.decisions.last().filter(|last| last.fate == Fate::Advised);
    let lines = [
        Some(format!("Optimizer: {}{mode}. The objective has held {held}% of the time.", optimizer.policy)),
        advice.map(|advice| format!("Advice: {}", advice.reason)),
        optimizer.warning.clone(),
    ];
    lines.iter().flatten().map(|line| printable(line).into()).collect()
}
