//! A topology as text.

use isobar_dataflow::Role;
use isobar_nimbus::Plan;
use isobar_optimizer::{Sizing, count, span};

pub fn explain(Plan { topology, job, .. }: &Plan) -> String {
    let sizing = Sizing::initial(job);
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
            .map(|it| format!(", {} grouping from {}", it.grouping, topology[it.from].name));
        let executors = match sizing.executors[id.0] {
            _ if sizing.fused[id.0] => "fused".into(),
            1 => "1 executor".into(),
            several => format!("{several} executors"),
        };
        lines.push(format!("{} ({role}, {executors}{})", component.name, inputs.collect::<String>()));
        lines.extend(component.description.iter().map(|line| format!("    {line}")));
    }
    let (objective, rows) = (job.objective, count(sizing.batch_rows as f64));
    lines.push(format!(
        "\nThe objective is a {} latency of {}. Batches start at {rows} rows and {} of linger.\n",
        objective.statistic,
        span(objective.latency),
        span(sizing.linger)
    ));
    lines.join("\n")
}
