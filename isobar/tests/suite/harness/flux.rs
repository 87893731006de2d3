//! Writes topologies of the spouts and bolts in `programs.py`.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use super::workspace::Workspace;

pub const RUN: &str = "run job.yaml --format jsonl --report report.json";

pub fn shell(id: &str, class: &str, fields: &[&str]) -> Value {
    let wrapper = if id == "numbers" { "spouts.FluxShellSpout" } else { "bolts.FluxShellBolt" };
    json!({
        "id": id,
        "className": format!("org.apache.storm.flux.wrappers.{wrapper}"),
        "constructorArgs": [["python3", "programs.py", class], fields],
    })
}

pub fn numbers() -> Value {
    shell("numbers", "Numbers", &["n"])
}

/// The numbers from 0, from a spout that checkpoints replay.
pub fn sequence(count: usize) -> Value {
    let options = json!({
        "connector": "datagen", "rows-per-second": 1_000_000,
        "fields.n.kind": "sequence", "fields.n.start": 0, "fields.n.end": count - 1,
    });
    json!({"id": "numbers", "className": "isobar.Table", "properties": {"columns": ["n BIGINT"], "options": options}})
}

pub fn files() -> Value {
    let options = json!({"connector": "filesystem", "path": "out", "format": "csv"});
    json!({"id": "files", "className": "isobar.Table", "properties": {"options": options}})
}

pub fn results() -> Value {
    json!({"id": "print", "className": "isobar.Results"})
}

pub fn with(mut component: Value, key: &str, value: impl Into<Value>) -> Value {
    component[key] = value.into();
    component
}

pub fn stream(from: &str, to: &str, grouping: Value) -> Value {
    json!({"from": from, "to": to, "grouping": grouping})
}

/// A spout and bolts in a row, with shuffles between them.
pub fn chain(config: Value, components: &[Value]) -> Value {
    let shuffle =
        |pair: &[Value]| json!({"from": pair[0]["id"], "to": pair[1]["id"], "grouping": {"type": "SHUFFLE"}});
    let streams = Vec::from_iter(components.windows(2).map(shuffle));
    json!({"config": config, "spouts": components[..1], "bolts": components[1..], "streams": streams})
}

impl Workspace {
    pub fn with_topology(topology: &Value) -> Self {
        let workspace = Self::empty();
        workspace.write("programs.py", include_str!("../programs.py"));
        workspace.write("job.yaml", &topology.to_string());
        workspace
    }

    /// The numbers that the programs have recorded in a file.
    pub fn recorded(&self, file: &str) -> Vec<u32> {
        let text = fs::read_to_string(self.path(file)).unwrap_or_default();
        text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')?.parse().ok()).collect()
    }

    #[track_caller]
    pub fn assert_recorded_all(&self, file: &str, count: u32) {
        assert_eq!(BTreeSet::from_iter(self.recorded(file)), (0..count).collect(), "in {file}");
    }
}
