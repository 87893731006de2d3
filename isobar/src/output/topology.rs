//! A plan as text: its components in order, and how the job starts.

use isobar_dataflow::Role;
use isobar_nimbus::Plan;
use isobar_types::display::{count, counted, span};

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
