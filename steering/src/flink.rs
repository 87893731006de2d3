//! Flink's jobs, as its REST API shows them.

mod rest;

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::rest::Credentials;
use self::rest::Rest;
use crate::engine::printable;
use crate::{Counters, Engine, Limit, Listed, Reading, Result, Vertex};

const BUSY: &str = "accumulateBusyTimeMs";
const IDLE: &str = "accumulateIdleTimeMs";
const BACKPRESSURED: &str = "accumulateBackPressuredTimeMs";
const ROWS_IN: &str = "numRecordsIn";
const ROWS_OUT: &str = "numRecordsOut";

pub struct Flink {
    rest: Rest,
}

#[derive(Deserialize)]
struct Details {
    state: String,
    now: u64,
    timestamps: BTreeMap<String, u64>,
    /// In the order of the plan.
    vertices: Vec<Chain>,
    plan: Plan,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chain {
    id: String,
    name: String,
    parallelism: usize,
    max_parallelism: usize,
    status: String,
    #[serde(default)]
    slot_sharing_group_id: String,
}

impl Chain {
    /// `slots` are those that it could have, unless the cluster grows on demand.
    fn limit(&self, slots: Option<usize>) -> Limit {
        let (most, because) = match slots.filter(|slots| *slots < self.max_parallelism) {
            Some(slots) => (slots, "the cluster has no more slots; add a task manager"),
            None => (self.max_parallelism, "that is its 'pipeline.max-parallelism'"),
        };
        Limit { most, because: because.into() }
    }
}

#[derive(Deserialize)]
struct Plan {
    #[serde(default)]
    nodes: Vec<Node>,
}

#[derive(Deserialize)]
struct Node {
    id: String,
    #[serde(default)]
    inputs: Vec<Edge>,
}

#[derive(Deserialize)]
struct Edge {
    id: String,
    ship_strategy: String,
}

impl Flink {
    /// `authorities` are in PEM, and take the place of the system's.
    pub fn new(url: &str, credentials: Credentials, authorities: Option<&str>) -> Result<Self> {
        Ok(Self { rest: Rest::new(url, credentials, authorities)? })
    }

    fn counters(&self, job: &Listed, chain: &Chain, is_source: bool) -> Result<Option<Counters>> {
        let mut url = self.rest.locate(&["jobs", &job.id, "vertices", &chain.id, "subtasks", "metrics"]);
        let offered: Vec<Value> =
            if is_source { self.rest.call(Method::GET, url.clone(), None)? } else { Vec::new() };
        let of_source = |metric: &str| {
            let mut names = offered.iter().filter_map(|it| it["id"].as_str());
            names.find(|name| {
                name.starts_with("Source__") && name.split_once('.').is_some_and(|(_, rest)| rest == metric)
            })
        };
        let (read, pending) = (
            of_source(ROWS_OUT).unwrap_or(if is_source { ROWS_OUT } else { ROWS_IN }),
            of_source("pendingRecords"),
        );
        let wanted = Vec::from_iter([BUSY, IDLE, BACKPRESSURED, ROWS_OUT, read].into_iter().chain(pending));
        url.query_pairs_mut().append_pair("get", &wanted.join(",")).append_pair("agg", "sum,max");
        let metrics: Vec<Value> = self.rest.call(Method::GET, url, None)?;
        // An old kind of source gives its busy time as "NaN".
        let metric =
            |name: &str, aggregate: &str| metrics.iter().find(|it| it["id"] == name)?[aggregate].as_f64();
        let seconds = |name, aggregate| metric(name, aggregate).map(|milliseconds| milliseconds / 1e3);
        let counters = || {
            let (busy, backpressured) =
                (seconds(BUSY, "sum").zip(seconds(BUSY, "max")), seconds(BACKPRESSURED, "sum")?);
            let age = (busy.unwrap_or_default().0 + seconds(IDLE, "sum")? + backpressured)
                / chain.parallelism as f64;
            let (rows_in, rows_out, pending) =
                (metric(read, "sum")?, metric(ROWS_OUT, "sum")?, pending.and_then(|it| metric(it, "sum")));
            Some(Counters { age, rows_in, rows_out, busy, backpressured, pending })
        };
        Ok(counters())
    }

    /// The cluster's, and over those the job's.
    fn settings(&self, job: &Listed) -> Result<BTreeMap<String, String>> {
        let (cluster, own): (Vec<Value>, Value) =
            (self.rest.get(&["jobmanager", "config"])?, self.rest.get(&["jobs", &job.id, "config"])?);
        let cluster = cluster.iter().filter_map(|it| it["key"].as_str().zip(it["value"].as_str()));
        let own = own["execution-config"]["user-config"].as_object().into_iter().flatten();
        let all = cluster.chain(own.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))));
        Ok(all.map(|(key, value)| (key.to_owned(), value.to_lowercase())).collect())
    }

    fn obstacle(
        &self,
        job: &Listed,
        settings: &BTreeMap<String, String>,
        has_operator: bool,
    ) -> Option<String> {
        let is = |key: &str, value: &str| {
            ["", "kubernetes.operator."]
                .iter()
                .any(|prefix| settings.get(&format!("{prefix}{key}")).is_some_and(|it| it == value))
        };
        if is("job.autoscaler.enabled", "true") && !is("job.autoscaler.scaling.enabled", "false") {
            return Some("Flink's autoscaler is scaling it; set 'job.autoscaler.scaling.enabled' to false, or leave out --apply".into());
        }
        if has_operator {
            return Some("Flink's Kubernetes operator owns it and would undo a move; leave out --apply, and apply the patch".into());
        }
        let unable = self.rest.get::<Value>(&["jobs", &job.id, "resource-requirements"]).err()?;
        Some(format!(
            "its scheduler cannot rescale it; run Flink 1.18 or later with 'jobmanager.scheduler: adaptive' ({unable})"
        ))
    }

    /// A job is rescaled from its last checkpoint. Flink answers 404 for one that takes none.
    fn hazard(&self, job: &Listed) -> Option<String> {
        let checkpoints = self.rest.get::<Value>(&["jobs", &job.id, "checkpoints"]);
        let has_one = checkpoints.is_ok_and(|it| it["latest"]["completed"].is_object());
        let cure = "set 'execution.checkpointing.interval'";
        (!has_one)
            .then(|| format!("it has no completed checkpoint, so a restart would lose its state; {cure}"))
    }
}

impl Engine for Flink {
    fn jobs(&self) -> Result<Vec<Listed>> {
        #[derive(Deserialize)]
        struct Overview {
            jobs: Vec<Summary>,
        }
        #[derive(Deserialize)]
        struct Summary {
            jid: String,
            name: String,
            state: String,
        }
        let all = self.rest.get::<Overview>(&["jobs", "overview"])?.jobs.into_iter();
        let live = all.filter(|it| !["FINISHED", "CANCELED", "FAILED"].contains(&it.state.as_str()));
        Ok(live.map(|it| Listed { id: it.jid, name: it.name }).collect())
    }

    fn read(&self, job: &Listed) -> Result<Reading> {
        let Details { state, now, timestamps, vertices: chains, plan } = self.rest.get(&["jobs", &job.id])?;
        let unready =
            chains.iter().map(|it| &it.status).find(|it| !["RUNNING", "FINISHED"].contains(&it.as_str()));
        if let Some(state) = Some(&state).filter(|it| *it != "RUNNING" || chains.is_empty()).or(unready) {
            return Err(format!("it is not running yet, but {}", printable(state).to_lowercase()));
        }
        let uptime =
            Duration::from_millis(now.saturating_sub(timestamps.get("RUNNING").copied().unwrap_or(0)));
        let settings = self.settings(job)?;
        let has_operator = settings
            .get("kubernetes.jobmanager.owner.reference")
            .is_some_and(|it| it.contains("flinkdeployment"))
            || settings.keys().any(|key| key.starts_with("kubernetes.operator."));
        let is_elastic = has_operator
            || settings
                .get("execution.target")
                .is_some_and(|it| it.starts_with("kubernetes") || it.starts_with("yarn"))
            || settings.contains_key("kubernetes.cluster-id");
        let free = self.rest.get::<Value>(&["overview"])?["slots-available"].as_u64().filter(|_| !is_elastic);

        // What has finished takes no part any more.
        let (mut vertices, running) =
            (Vec::new(), Vec::from_iter(chains.iter().filter(|it| it.status == "RUNNING")));
        let readers =
            |id: &str| plan.nodes.iter().flat_map(|node| &node.inputs).filter(|edge| edge.id == id).count();
        for (at, chain) in running.iter().enumerate() {
            let edges =
                plan.nodes.iter().find(|node| node.id == chain.id).map_or(&[][..], |node| &node.inputs);
            let inputs = Vec::from_iter(
                edges.iter().filter_map(|edge| running[..at].iter().position(|it| it.id == edge.id)),
            );
            let group = running.iter().filter(|it| it.slot_sharing_group_id == chain.slot_sharing_group_id);
            let slots = free.map(|free| free as usize + group.map(|it| it.parallelism).max().unwrap_or(0));
            let is_twin = running[..at].iter().any(|it| printable(&it.name) == printable(&chain.name));
            let counters = self.counters(job, chain, inputs.is_empty())?;
            vertices.push(Vertex {
                id: chain.id.clone(),
                name: printable(&chain.name) + &if is_twin { format!(" #{at}") } else { String::new() },
                keyed: edges.iter().any(|edge| edge.ship_strategy == "HASH"),
                selective: edges
                    .iter()
                    .any(|edge| edge.ship_strategy == "BROADCAST" || readers(&edge.id) > 1),
                parallelism: chain.parallelism,
                sharing_group: Some(chain.slot_sharing_group_id.clone()),
                // Flink goes on showing those of an earlier run for a while.
                counters: counters.filter(|it| it.age <= uptime.as_secs_f64() + 1.0),
                inputs,
                limit: chain.limit(slots),
            });
        }
        // A source that does not tell its busy time has no clock either, and goes by the others'.
        let oldest = vertices.iter().filter_map(|it| it.counters).map(|it| it.age).fold(0.0, f64::max);
        vertices
            .iter_mut()
            .flat_map(|it| &mut it.counters)
            .filter(|it| it.busy.is_none())
            .for_each(|it| it.age = oldest);
        let (obstacle, hazard) = (self.obstacle(job, &settings, has_operator), self.hazard(job));
        Ok(Reading { vertices, uptime, obstacle, hazard, has_operator })
    }

    fn rescale(&self, job: &Listed, reading: &Reading, parallelism: &[usize]) -> Result<()> {
        let path = ["jobs", &job.id, "resource-requirements"];
        let mut requirements: serde_json::Map<String, Value> = self.rest.get(&path)?;
        for (vertex, count) in reading.vertices.iter().zip(parallelism) {
            let least = requirements.get(&vertex.id).and_then(|it| it["parallelism"]["lowerBound"].as_u64());
            let bounds = json!({"lowerBound": least.unwrap_or(1).min(*count as u64), "upperBound": count});
            requirements.insert(vertex.id.clone(), json!({ "parallelism": bounds }));
        }
        self.rest.call::<Value>(Method::PUT, self.rest.locate(&path), Some(&requirements.into())).map(drop)
    }
}
