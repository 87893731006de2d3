//! A plan as text: its components in order, how the job starts, and what it would use.

use isobar_dataflow::Role;
use isobar_nimbus::Plan;
use isobar_optimizer::{LoadPrediction, SampleHistory};
use isobar_types::display::{count, counted, megabytes, span};

use super::decisions;
use crate::failure::Failure;
use crate::planning::prediction::{self, load_history};

/// With a prediction for this many rows a second, if a `rate` is given.
pub fn explain(plan: &Plan, rate: Option<f64>) -> Result<String, Failure> {
    let Some(rate) = rate else { return Ok(describe(plan)) };
    Ok(describe(plan) + &predict(plan, &load_history(plan)?, rate))
}

pub fn describe(Plan { topology, job, .. }: &Plan) -> String {
    let sizing = job.initial_sizing();
    let mut lines = Vec::new();
    for (id, component) in topology.iter() {
        let role = match component.role {
            Role::Spout { .. } => "spout",
            Role::Bolt => "bolt",
            Role::Sink => "sink",
        };
        let inputs = component
            .inputs
            .iter()
            .map(|input| format!(", {} grouping from {}", input.grouping, topology[input.from].name));
        let executors =
            if sizing.fused[id.0] { "fused".into() } else { counted(sizing.executors[id.0], "executor") };
        lines.push(format!("{} ({role}, {executors}{})", component.name, inputs.collect::<String>()));
        lines.extend(component.description.iter().map(|line| format!("    {line}")));
    }
    let objective = job.objective;
    let rows = count(sizing.batch_rows as f64);
    lines.push(format!(
        "\nThe objective is a {} latency of {}. Batches start at {rows} rows and {} of linger.\n",
        objective.statistic,
        span(objective.latency),
        span(sizing.linger)
    ));
    lines.join("\n")
}

fn predict(plan: &Plan, history: &SampleHistory, rate: f64) -> String {
    let LoadPrediction { basis, weighed } = prediction::at_rate(plan, history, rate);
    let best = &weighed[0];
    let verdict = match &best.objection {
        Some(why) => format!("is not feasible on this machine: at best, {why}"),
        None => format!(
            "is feasible, with a {} latency of about {}",
            plan.job.objective.statistic,
            span(best.latency)
        ),
    };
    let basis = prediction::describe_basis(basis, history);
    format!(
        "\nAt {} rows/s the job should use {:.3} cores of CPU and {} of memory.\nThe objective {verdict}.\nThis rests on {basis}.\n\n{}",
        count(rate),
        best.cores,
        megabytes(best.memory_bytes),
        decisions::candidates(&prediction::candidate_reports(plan, &weighed))
    )
}
