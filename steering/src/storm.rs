//! Storm's topologies, as its nimbus shows them. `thrift` makes the calls, and `fields` names the parts of their answers.

mod fields;
mod thrift;

use std::time::Duration;

use self::fields::{
    bolt_stats, cluster_summary, component, component_common, executor_info, executor_specific_stats,
    executor_stats, executor_summary, global_stream_id, grouping, rebalance_options, storm_topology,
    topology_info, topology_summary,
};
use self::thrift::Node;
use crate::engine::printable;
use crate::{BusyTime, Counters, Engine, Error, JobReading, Limit, ListedJob, Result, Vertex};

const DEFAULT_PORT: u16 = 6627;
const HAZARD: &str = "a rebalance loses any state that bolts keep in memory, and Storm cannot tell whether they do; move it yourself";

/// A Storm cluster, reached through its nimbus's Thrift port.
pub struct Storm {
    address: String,
}

impl Storm {
    /// The address is `host` or `host:port`. Nothing is sent yet.
    pub fn new(address: &str) -> Self {
        let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        Self { address: if has_port { address.to_owned() } else { format!("{address}:{DEFAULT_PORT}") } }
    }

    fn ask(&self, method: &str, job: &ListedJob) -> Result<Node> {
        thrift::call(&self.address, method, vec![Node::Text(job.id.clone())])
    }
}

impl Engine for Storm {
    fn jobs(&self) -> Result<Vec<ListedJob>> {
        let cluster = thrift::call(&self.address, "getClusterInfo", Vec::new())?;
        let summaries = cluster.field(cluster_summary::TOPOLOGIES).items();
        let live =
            summaries.iter().filter(|summary| summary.field(topology_summary::STATUS).text() != "KILLED");
        let listed = |summary: &Node| ListedJob {
            id: summary.field(topology_summary::ID).text().into(),
            name: summary.field(topology_summary::NAME).text().into(),
        };
        Ok(live.map(listed).collect())
    }

    fn read(&self, job: &ListedJob) -> Result<JobReading> {
        let info = self.ask("getTopologyInfo", job)?;
        let topology = self.ask("getUserTopology", job)?;
        let executors = info.field(topology_info::EXECUTORS).items();
        let status = info.field(topology_info::STATUS).text();
        if status != "ACTIVE" {
            return Err(Error::NotReady(format!(
                "it is not active, but {}",
                printable(status).to_lowercase()
            )));
        }
        let mut left = components(&topology);
        let mut vertices = Vec::new();
        while !left.is_empty() {
            let is_known = |(stream, _): &(Node, Node)| {
                sender_position(&vertices, stream).is_some()
                    || is_internal(stream.field(global_stream_id::COMPONENT_ID))
            };
            let next = left
                .iter()
                .position(|component| component.inputs.iter().all(is_known))
                .ok_or(Error::Cycle)?;
            vertices.push(vertex(left.remove(next), executors, &vertices)?);
        }
        let uptimes =
            executors.iter().map(|executor| executor.field(executor_summary::UPTIME_SECS).number() as u64);
        let uptime = uptimes.min().unwrap_or(0);
        Ok(JobReading {
            vertices,
            uptime: Duration::from_secs(uptime),
            hazard: Some(HAZARD.into()),
            ..JobReading::default()
        })
    }

    /// Storm first stops the spouts for the topology's message timeout, so that what is under way is not lost.
    fn rescale(&self, job: &ListedJob, reading: &JobReading, parallelism: &[usize]) -> Result<()> {
        let executors = reading.vertices.iter().zip(parallelism);
        let executors =
            executors.map(|(vertex, count)| (Node::Text(vertex.id.clone()), Node::Number(*count as f64)));
        let options = Node::Struct(vec![(rebalance_options::NUM_EXECUTORS, Node::Map(executors.collect()))]);
        thrift::call(&self.address, "rebalance", vec![Node::Text(job.name.clone()), options]).map(drop)
    }
}

/// A spout or a bolt.
struct Component<'a> {
    id: &'a str,
    /// Each stream that it takes, with its grouping.
    inputs: &'a [(Node, Node)],
}

/// In the order of their ids.
fn components(topology: &Node) -> Vec<Component<'_>> {
    let mut components = Vec::new();
    for kind in [storm_topology::SPOUTS, storm_topology::BOLTS] {
        for (id, definition) in topology.field(kind).entries() {
            let inputs = definition.field(component::COMMON).field(component_common::INPUTS).entries();
            components.push(Component { id: id.text(), inputs });
        }
    }
    components.sort_by_key(|component| component.id);
    components
}

fn sender_position(vertices: &[Vertex], stream: &Node) -> Option<usize> {
    vertices.iter().position(|vertex| vertex.id == stream.field(global_stream_id::COMPONENT_ID).text())
}

/// `executors` are the whole topology's, and the component's inputs are among the `earlier` vertices.
fn vertex(Component { id, inputs }: Component, executors: &[Node], earlier: &[Vertex]) -> Result<Vertex> {
    let own = Vec::from_iter(
        executors.iter().filter(|executor| executor.field(executor_summary::COMPONENT_ID).text() == id),
    );
    if own.is_empty() || own.iter().any(|executor| !executor.field(executor_summary::STATS).is_present()) {
        return Err(Error::NotReady(format!(
            "the executors of {} are not running yet; check that there are free slots",
            printable(id)
        )));
    }
    let mut senders =
        Vec::from_iter(inputs.iter().filter_map(|(stream, _)| sender_position(earlier, stream)));
    senders.sort_unstable();
    senders.dedup();
    let tasks: f64 = own.iter().map(|executor| task_count(executor)).sum();
    Ok(Vertex {
        id: id.to_owned(),
        name: printable(id),
        // This includes the global grouping, which is a fields grouping with no fields.
        keyed: inputs.iter().any(|(_, grouping)| grouping.field(grouping::FIELDS).is_present()),
        selective: !senders.is_empty(),
        inputs: senders,
        parallelism: own.len(),
        limit: Limit {
            most: tasks as usize,
            because: "it has no more tasks; submit it again with a greater setNumTasks".into(),
        },
        sharing_group: None,
        counters: Some(counters(&own)),
    })
}

fn task_count(executor: &Node) -> f64 {
    let tasks = executor.field(executor_summary::EXECUTOR_INFO);
    tasks.field(executor_info::TASK_END).number() - tasks.field(executor_info::TASK_START).number() + 1.0
}

/// Acks, ticks and metrics have streams and components of their own.
fn is_internal(name: &Node) -> bool {
    name.text().starts_with("__")
}

fn counters(executors: &[&Node]) -> Counters {
    let mut sum = Counters::default();
    for executor in executors {
        let stats = executor.field(executor_summary::STATS);
        let emitted =
            all_time(stats.field(executor_stats::EMITTED)).iter().filter(|(stream, _)| !is_internal(stream));
        let emitted: f64 = emitted.map(|(_, count)| count.number()).sum();
        sum.age += executor.field(executor_summary::UPTIME_SECS).number() / executors.len() as f64;
        sum.rows_out += emitted;
        let bolt = stats.field(executor_stats::SPECIFIC).field(executor_specific_stats::BOLT);
        if !bolt.is_present() {
            sum.rows_in += emitted;
            continue;
        }
        let mut busy = 0.0;
        for (stream, count) in all_time(bolt.field(bolt_stats::EXECUTED)) {
            if !is_internal(stream.field(global_stream_id::COMPONENT_ID)) {
                sum.rows_in += count.number();
                busy += count.number() * mean_milliseconds(bolt, stream) / 1e3;
            }
        }
        let BusyTime { total, busiest } = sum.busy.unwrap_or_default();
        sum.busy = Some(BusyTime { total: total + busy, busiest: busiest.max(busy) });
    }
    sum
}

/// How long one executor of a bolt takes for a tuple of this stream.
fn mean_milliseconds(bolt: &Node, stream: &Node) -> f64 {
    let parts = [global_stream_id::COMPONENT_ID, global_stream_id::STREAM_ID];
    let is_same =
        |other: &Node| parts.iter().all(|part| other.field(*part).text() == stream.field(*part).text());
    let means = all_time(bolt.field(bolt_stats::EXECUTE_MS_AVG));
    means.iter().find(|(other, _)| is_same(other)).map_or(0.0, |(_, mean)| mean.number())
}

fn all_time(by_window: &Node) -> &[(Node, Node)] {
    by_window
        .entries()
        .iter()
        .find(|(window, _)| window.text() == ":all-time")
        .map_or(&[], |(_, by_stream)| by_stream.entries())
}
