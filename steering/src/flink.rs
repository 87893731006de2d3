//! Flink's REST API.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use reqwest::blocking::Client;
use reqwest::{Certificate, Method, StatusCode, Url, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::engine::printable;
use crate::{Counters, Engine, Limit, Listed, Reading, Result, Vertex};

const TIMEOUT: Duration = Duration::from_secs(20);
const BUSY: &str = "accumulateBusyTimeMs";
const IDLE: &str = "accumulateIdleTimeMs";
const BACKPRESSURED: &str = "accumulateBackPressuredTimeMs";
const ROWS_IN: &str = "numRecordsIn";
const ROWS_OUT: &str = "numRecordsOut";

pub enum Credentials {
    None,
    Bearer(String),
    Basic { user: String, password: String },
}

pub struct Flink {
    url: Url,
    client: Client,
    credentials: Credentials,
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
        let url =
            Url::parse(&if url.contains("://") { url.to_owned() } else { format!("http://{url}") }).ok();
        let url = url.filter(|it| ["http", "https"].contains(&it.scheme()));
        let url = url.ok_or("Flink's address must be a URL, such as http://localhost:8081")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(
                "others can read a password in a URL; use --user, and the variable ISOBAR_FLINK_PASSWORD"
                    .into(),
            );
        }
        let builder = Client::builder().no_proxy().redirect(redirect::Policy::none()).timeout(TIMEOUT);
        let builder = match authorities.map(|pem| Certificate::from_pem_bundle(pem.as_bytes())) {
            Some(Ok(found)) if !found.is_empty() => builder.tls_certs_only(found),
            Some(_) => return Err("--tls-ca is not a certificate in PEM".into()),
            None if url.scheme() == "http" => builder.tls_certs_only([]),
            None => builder,
        };
        Ok(Self { url, client: builder.build().map_err(|error| cause(&error))?, credentials })
    }

    fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.call(Method::GET, self.locate(path), None)
    }

    fn locate(&self, path: &[&str]) -> Url {
        let mut url = self.url.clone();
        url.path_segments_mut().expect("invariant: an HTTP URL has a path").pop_if_empty().extend(path);
        url
    }

    fn call<T: DeserializeOwned>(&self, method: Method, url: Url, body: Option<&Value>) -> Result<T> {
        let request = body
            .into_iter()
            .fold(self.client.request(method, url.clone()), |request, body| request.json(body));
        let request = match &self.credentials {
            Credentials::None => request,
            Credentials::Bearer(token) => request.bearer_auth(token),
            Credentials::Basic { user, password } => request.basic_auth(user, Some(password)),
        };
        let answer = request
            .send()
            .map_err(|error| format!("cannot reach Flink at {}: {}", self.url, cause(&error)))?;
        match answer.status() {
            status if status.is_success() => answer
                .json()
                .map_err(|error| format!("{url} did not answer as Flink does: {}", cause(&error))),
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => Err(format!(
                "{} answered {status}; set ISOBAR_FLINK_TOKEN, or give --user and set ISOBAR_FLINK_PASSWORD",
                self.url
            )),
            status => {
                let body = answer.json::<Value>().unwrap_or_default();
                let first = body["errors"][0].as_str().and_then(|it| it.lines().next()).unwrap_or_default();
                Err(format!("{url} answered {status} {}", first.escape_debug()))
            }
        }
    }

    fn counters(&self, job: &Listed, chain: &Chain, is_source: bool) -> Result<Option<Counters>> {
        let mut url = self.locate(&["jobs", &job.id, "vertices", &chain.id, "subtasks", "metrics"]);
        let offered: Vec<Value> =
            if is_source { self.call(Method::GET, url.clone(), None)? } else { Vec::new() };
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
        let metrics: Vec<Value> = self.call(Method::GET, url, None)?;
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
            (self.get(&["jobmanager", "config"])?, self.get(&["jobs", &job.id, "config"])?);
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
        let unable = self.get::<Value>(&["jobs", &job.id, "resource-requirements"]).err()?;
        Some(format!(
            "its scheduler cannot rescale it; run Flink 1.18 or later with 'jobmanager.scheduler: adaptive' ({unable})"
        ))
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
        let all = self.get::<Overview>(&["jobs", "overview"])?.jobs.into_iter();
        let live = all.filter(|it| !["FINISHED", "CANCELED", "FAILED"].contains(&it.state.as_str()));
        Ok(live.map(|it| Listed { id: it.jid, name: it.name }).collect())
    }

    fn read(&self, job: &Listed) -> Result<Reading> {
        let Details { state, now, timestamps, vertices: chains, plan } = self.get(&["jobs", &job.id])?;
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
        let free = self.get::<Value>(&["overview"])?["slots-available"].as_u64().filter(|_| !is_elastic);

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
            let limit = match slots.filter(|slots| *slots < chain.max_parallelism) {
                Some(most) => {
                    Limit { most, because: "the cluster has no more slots; add a task manager".into() }
                }
                None => Limit {
                    most: chain.max_parallelism,
                    because: "that is its 'pipeline.max-parallelism'".into(),
                },
            };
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
                limit,
            });
        }
        // A source that does not tell its busy time has no clock either, and goes by the others'.
        let oldest = vertices.iter().filter_map(|it| it.counters).map(|it| it.age).fold(0.0, f64::max);
        vertices
            .iter_mut()
            .flat_map(|it| &mut it.counters)
            .filter(|it| it.busy.is_none())
            .for_each(|it| it.age = oldest);
        Ok(Reading { vertices, uptime, obstacle: self.obstacle(job, &settings, has_operator), has_operator })
    }

    fn rescale(&self, job: &Listed, reading: &Reading, parallelism: &[usize]) -> Result<()> {
        let path = ["jobs", &job.id, "resource-requirements"];
        let mut requirements: serde_json::Map<String, Value> = self.get(&path)?;
        for (vertex, count) in reading.vertices.iter().zip(parallelism) {
            let least = requirements.get(&vertex.id).and_then(|it| it["parallelism"]["lowerBound"].as_u64());
            let bounds = json!({"lowerBound": least.unwrap_or(1).min(*count as u64), "upperBound": count});
            requirements.insert(vertex.id.clone(), json!({ "parallelism": bounds }));
        }
        self.call::<Value>(Method::PUT, self.locate(&path), Some(&requirements.into())).map(drop)
    }
}

fn cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), cause)
}
