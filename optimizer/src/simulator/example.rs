//! The job that policies are compared on: a chain with a costly subprocess and a count by key.

use super::flow::COSTLY_STAGES;
use super::{Cost, Engine};
use crate::{Job, Limits, Room, Stage};

/// The source, the subprocess, one count and the sink.
const MIN_COMPONENTS: usize = 4;
const KEYS: f64 = 1000.0;
/// No stage has more executors than this for each core of the cluster.
const EXECUTORS_PER_CORE: usize = 2;

/// The share of the cluster's cores that the peak needs for its rows alone.
const PEAK_SHARE: f64 = 0.6;

/// As on the real engine, a keyed stage has no more executors than this.
const KEY_GROUPS: usize = 128;

const BYTES_PER_CORE: f64 = (1 << 30) as f64;

impl Engine {
    /// `events` → `enrich`, a subprocess → `count`, by key → `out`. More components are further counts.
    pub fn example(nodes: usize, cores: usize, components: usize, seed: u64) -> Self {
        let mut names: Vec<String> = vec!["events".into(), "enrich".into(), "count".into()];
        names
            .extend((0..components.saturating_sub(MIN_COMPONENTS)).map(|more| format!("count-{}", more + 2)));
        names.push("out".into());
        let stages: Vec<_> =
            names.into_iter().enumerate().map(|(at, name)| stage(at, name, nodes * cores)).collect();
        let costs = stages.iter().map(cost).collect();
        let limits = Limits { max_workers: nodes, ..Limits::default() };
        let job = Job { stages, cores: nodes * cores, limits, ..Job::default() };
        let machine = Room::alone(cores as f64, (cores as f64 * BYTES_PER_CORE) as u64);
        Self::new(job, Room { machines: nodes, slots: nodes, ..machine }, costs, seed)
    }

    /// The rate that needs most of the cluster, in rows a second.
    pub fn usual_peak(&self) -> f64 {
        let cpu_per_row: f64 = self.costs[..COSTLY_STAGES].iter().map(|cost| cost.cpu).sum();
        PEAK_SHARE * self.room.machines as f64 * self.room.cores / cpu_per_row
    }
}

fn stage(at: usize, name: String, cluster_cores: usize) -> Stage {
    let spawns = name == "enrich";
    let keyed = name.starts_with("count");
    let most = match name.as_str() {
        "out" => 1,
        _ if keyed => KEY_GROUPS.min(EXECUTORS_PER_CORE * cluster_cores),
        _ => EXECUTORS_PER_CORE * cluster_cores,
    };
    Stage {
        kind: name.clone(),
        name,
        inputs: Vec::from_iter(at.checked_sub(1)),
        max_executors: most,
        keyed,
        spawns,
        waits: spawns,
        spreads: !spawns,
        ..Stage::default()
    }
}

/// As fitted to the real engine.
fn cost(stage: &Stage) -> Cost {
    match stage.name.as_str() {
        "events" => Cost::of(0.1e-6),
        "enrich" => Cost::of(45e-6),
        "count" => Cost { keys: KEYS, state_bytes: 1e5, most_out: KEYS, ..Cost::of(0.5e-6) },
        _ => Cost { keys: KEYS * f64::from(stage.keyed), ..Cost::of(0.3e-6) },
    }
}
