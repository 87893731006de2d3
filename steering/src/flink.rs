//! Flink's jobs, as its REST API shows them. `rest` makes the requests.

mod rest;

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::rest::Credentials;
use self::rest::Rest;
use crate::engine::printable;
use crate::{BusyTime, Counters, Engine, Error, JobReading, Limit, ListedJob, Result, Vertex};

const BUSY: &str = "accumulateBusyTimeMs";
const IDLE: &str = "accumulateIdleTimeMs";
const BACKPRESSURED: &str = "accumulateBackPressuredTimeMs";
const ROWS_IN: &str = "numRecordsIn";
const ROWS_OUT: &str = "numRecordsOut";
/// Counters may seem this much older than their job's run, since the two are not read at one moment.
const AGE_TOLERANCE_SECONDS: f64 = 1.0;

/// A Flink cluster, reached through its job manager's REST API.
pub struct Flink {
    rest: Rest,
}

/// The answer to `GET /jobs/ID`.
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

    fn counters(&self, job: &ListedJob, chain: &Chain, is_source: bool) -> Result<Option<Counters>> {
        let mut url = self.rest.url_of(&["jobs", &job.id, "vertices", &chain.id, "subtasks", "metrics"]);
        let offered: Vec<Value> =
            if is_source { self.rest.call(Method::GET, url.clone(), None)? } else { Vec::new() };
        let of_source = |metric: &str| {
            let mut names = offered.iter().filter_map(|metric| metric["id"].as_str());
            names.find(|name| {
                name.starts_with("Source__") && name.split_once('.').is_some_and(|(_, rest)| rest == metric)
            })
        };
        let read = of_source(ROWS_OUT).unwrap_or(if is_source { ROWS_OUT } else { ROWS_IN });
        let pending = of_source("pendingRecords");
        let wanted = Vec::from_iter([BUSY, IDLE, BACKPRESSURED, ROWS_OUT, read].into_iter().chain(pending));
        url.query_pairs_mut().append_pair("get", &wanted.join(",")).append_pair("agg", "sum,max");
        let metrics: Vec<Value> = self.rest.call(Method::GET, url, None)?;
        // An old kind of source gives its busy time as "NaN".
        let metric = |name: &str, aggregate: &str| {
            metrics.iter().find(|metric| metric["id"] == name)?[aggregate].as_f64()
        };
        let seconds = |name, aggregate| metric(name, aggregate).map(|milliseconds| milliseconds / 1e3);
        let counters = || {
            let busy = seconds(BUSY, "sum")
                .zip(seconds(BUSY, "max"))
                .map(|(total, busiest)| BusyTime { total, busiest });
            let backpressured = seconds(BACKPRESSURED, "sum")?;
            let age = (busy.unwrap_or_default().total + seconds(IDLE, "sum")? + backpressured)
                / chain.parallelism as f64;
            let rows_in = metric(read, "sum")?;
            let rows_out = metric(ROWS_OUT, "sum")?;
            let pending = pending.and_then(|name| metric(name, "sum"));
            Some(Counters { age, rows_in, rows_out, busy, backpressured, pending })
        };
        Ok(counters())
    }

    /// The cluster's, and over those the job's.
    fn settings(&self, job: &ListedJob) -> Result<BTreeMap<String, String>> {
        let cluster: Vec<Value> = self.rest.get(&["jobmanager", "config"])?;
        let own: Value = self.rest.get(&["jobs", &job.id, "config"])?;
        let cluster = cluster.iter().filter_map(|entry| entry["key"].as_str().zip(entry["value"].as_str()));
        let own = own["execution-config"]["user-config"].as_object().into_iter().flatten();
        let all = cluster.chain(own.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))));
        Ok(all.map(|(key, value)| (key.to_owned(), value.to_lowercase())).collect())
    }

    fn obstacle(
        &self,
        job: &ListedJob,
        settings: &BTreeMap<String, String>,
        has_operator: bool,
    ) -> Option<String> {
        let is = |key: &str, value: &str| {
            ["", "kubernetes.operator."]
                .iter()
                .any(|prefix| settings.get(&format!("{prefix}{key}")).is_some_and(|actual| actual == value))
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
    fn hazard(&self, job: &ListedJob) -> Option<String> {
        let checkpoints = self.rest.get::<Value>(&["jobs", &job.id, "checkpoints"]);
        let has_one = checkpoints.is_ok_and(|checkpoints| checkpoints["latest"]["completed"].is_object());
        let cure = "set 'execution.checkpointing.interval'";
        (!has_one)
            .then(|| format!("it has no completed checkpoint, so a restart would lose its state; {cure}"))
    }
}

/// Whether Flink's Kubernetes operator owns the cluster.
fn has_operator(settings: &BTreeMap<String, String>) -> bool {
    let owner = settings.get("kubernetes.jobmanager.owner.reference");
    owner.is_some_and(|owner| owner.contains("flinkdeployment"))
        || settings.keys().any(|key| key.starts_with("kubernetes.operator."))
}

/// Whether the cluster starts task managers when it needs slots.
fn grows_on_demand(settings: &BTreeMap<String, String>) -> bool {
    let target = settings.get("execution.target");
    has_operator(settings)
        || target.is_some_and(|target| target.starts_with("kubernetes") || target.starts_with("yarn"))
        || settings.contains_key("kubernetes.cluster-id")
}

/// A source that does not tell its busy time has no clock either, and goes by the others'.
fn fill_missing_ages(vertices: &mut [Vertex]) {
    let oldest =
        vertices.iter().filter_map(|vertex| vertex.counters).map(|counters| counters.age).fold(0.0, f64::max);
    for vertex in vertices {
        if let Some(counters) = &mut vertex.counters
            && counters.busy.is_none()
        {
            counters.age = oldest;
        }
    }
}

/// The running chain at `at`, without its counters. `free_slots` is `None` if the cluster grows on demand.
fn vertex(running: &[&Chain], at: usize, plan: &Plan, free_slots: Option<u64>) -> Vertex {
    let chain = running[at];
    let earlier = &running[..at];
    let edges = plan.nodes.iter().find(|node| node.id == chain.id).map_or(&[][..], |node| &node.inputs);
    let readers =
        |id: &str| plan.nodes.iter().flat_map(|node| &node.inputs).filter(|edge| edge.id == id).count();
    let group = running.iter().filter(|other| other.slot_sharing_group_id == chain.slot_sharing_group_id);
    let slots =
        free_slots.map(|free| free as usize + group.map(|member| member.parallelism).max().unwrap_or(0));
    let name = printable(&chain.name);
    let is_name_taken = earlier.iter().any(|other| printable(&other.name) == name);
    Vertex {
        id: chain.id.clone(),
        name: if is_name_taken { format!("{name} #{at}") } else { name },
        inputs: edges
            .iter()
            .filter_map(|edge| earlier.iter().position(|other| other.id == edge.id))
            .collect(),
        keyed: edges.iter().any(|edge| edge.ship_strategy == "HASH"),
        selective: edges.iter().any(|edge| edge.ship_strategy == "BROADCAST" || readers(&edge.id) > 1),
        parallelism: chain.parallelism,
        limit: chain.limit(slots),
        sharing_group: Some(chain.slot_sharing_group_id.clone()),
        counters: None,
    }
}

impl Engine for Flink {
    fn jobs(&self) -> Result<Vec<ListedJob>> {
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
        let live = all.filter(|job| !["FINISHED", "CANCELED", "FAILED"].contains(&job.state.as_str()));
        Ok(live.map(|job| ListedJob { id: job.jid, name: job.name }).collect())
    }

    fn read(&self, job: &ListedJob) -> Result<JobReading> {
        let Details { state, now, timestamps, vertices: chains, plan } = self.rest.get(&["jobs", &job.id])?;
        let unready = chains
            .iter()
            .map(|chain| &chain.status)
            .find(|status| !["RUNNING", "FINISHED"].contains(&status.as_str()));
        let unready = if state != "RUNNING" || chains.is_empty() { Some(&state) } else { unready };
        if let Some(state) = unready {
            return Err(Error::NotReady(format!(
                "it is not running yet, but {}",
                printable(state).to_lowercase()
            )));
        }
        let uptime =
            Duration::from_millis(now.saturating_sub(timestamps.get("RUNNING").copied().unwrap_or(0)));
        let settings = self.settings(job)?;
        let has_operator = has_operator(&settings);
        let overview: Value = self.rest.get(&["overview"])?;
        let free_slots = overview["slots-available"].as_u64().filter(|_| !grows_on_demand(&settings));

        // What has finished takes no part any more.
        let running = Vec::from_iter(chains.iter().filter(|chain| chain.status == "RUNNING"));
        let mut vertices = Vec::new();
        for (at, chain) in running.iter().enumerate() {
            let mut vertex = vertex(&running, at, &plan, free_slots);
            let counters = self.counters(job, chain, vertex.inputs.is_empty())?;
            // Flink goes on showing those of an earlier run for a while.
            vertex.counters =
                counters.filter(|counters| counters.age <= uptime.as_secs_f64() + AGE_TOLERANCE_SECONDS);
            vertices.push(vertex);
        }
        fill_missing_ages(&mut vertices);
        let obstacle = self.obstacle(job, &settings, has_operator);
        let hazard = self.hazard(job);
        Ok(JobReading { vertices, uptime, obstacle, hazard, has_operator })
    }

    fn rescale(&self, job: &ListedJob, reading: &JobReading, parallelism: &[usize]) -> Result<()> {
        let path = ["jobs", &job.id, "resource-requirements"];
        let mut requirements: serde_json::Map<String, Value> = self.rest.get(&path)?;
        for (vertex, count) in reading.vertices.iter().zip(parallelism) {
            let least = requirements
                .get(&vertex.id)
                .and_then(|required| required["parallelism"]["lowerBound"].as_u64());
            let bounds = json!({"lowerBound": least.unwrap_or(1).min(*count as u64), "upperBound": count});
            requirements.insert(vertex.id.clone(), json!({ "parallelism": bounds }));
        }
        self.rest.call::<Value>(Method::PUT, self.rest.url_of(&path), Some(&requirements.into())).map(drop)
    }
}
