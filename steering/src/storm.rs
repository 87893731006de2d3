//! Storm's nimbus. Fields have the numbers that they have in its `storm.thrift`.

mod thrift;

use std::time::Duration;

use self::thrift::Node;
use crate::engine::printable;
use crate::{Counters, Engine, Limit, Listed, Reading, Result, Vertex};

const DEFAULT_PORT: u16 = 6627;
const HAZARD: &str = "a rebalance loses any state that bolts keep in memory, and Storm cannot tell whether they do; move it yourself";

pub struct Storm {
    address: String,
}

impl Storm {
    pub fn new(address: &str) -> Self {
        let has_port = address.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        Self { address: if has_port { address.to_owned() } else { format!("{address}:{DEFAULT_PORT}") } }
    }

    fn ask(&self, method: &str, job: &Listed) -> Result<Node> {
        thrift::call(&self.address, method, vec![Node::Text(job.id.clone())])
    }
}

impl Engine for Storm {
    fn jobs(&self) -> Result<Vec<Listed>> {
        let cluster = thrift::call(&self.address, "getClusterInfo", Vec::new())?;
        let live = cluster.field(3).items().iter().filter(|summary| summary.field(7).text() != "KILLED");
        Ok(live
            .map(|summary| Listed {
                id: summary.field(1).text().into(),
                name: summary.field(2).text().into(),
            })
            .collect())
    }

    fn read(&self, job: &Listed) -> Result<Reading> {
        let (info, topology) = (self.ask("getTopologyInfo", job)?, self.ask("getUserTopology", job)?);
        let (executors, status) = (info.field(4).items(), info.field(5).text());
        if status != "ACTIVE" {
            return Err(format!("it is not active, but {}", printable(status).to_lowercase()));
        }
        let components =
            [1, 2].into_iter().flat_map(|spouts_or_bolts| topology.field(spouts_or_bolts).entries());
        let mut left = Vec::from_iter(components.map(|(id, it)| (id.text(), it.field(2).field(1).entries())));
        left.sort_by_key(|(id, _)| *id);

        let mut vertices: Vec<Vertex> = Vec::new();
        while !left.is_empty() {
            let position =
                |(stream, _): &(Node, Node)| vertices.iter().position(|it| it.id == stream.field(1).text());
            let is_known = |input: &(Node, Node)| position(input).is_some() || is_internal(input.0.field(1));
            let next = left.iter().position(|(_, inputs)| inputs.iter().all(is_known));
            let (id, inputs) = left.remove(next.ok_or("it has a cycle, which the optimizer cannot size")?);
            let own = Vec::from_iter(executors.iter().filter(|it| it.field(2).text() == id));
            if own.is_empty() || own.iter().any(|executor| !executor.field(7).is_there()) {
                return Err(format!(
                    "the executors of {} are not running yet; check that there are free slots",
                    printable(id)
                ));
            }
            // This includes the global grouping, which is a fields grouping with no fields.
            let keyed = inputs.iter().any(|(_, grouping)| grouping.field(1).is_there());
            let tasks = own
                .iter()
                .map(|it| it.field(1).field(2).number() - it.field(1).field(1).number() + 1.0)
                .sum::<f64>();
            let mut sources = Vec::from_iter(inputs.iter().filter_map(position));
            sources.sort_unstable();
            sources.dedup();
            vertices.push(Vertex {
                id: id.to_owned(),
                name: printable(id),
                keyed,
                selective: !sources.is_empty(),
                inputs: sources,
                parallelism: own.len(),
                limit: Limit {
                    most: tasks as usize,
                    because: "it has no more tasks; submit it again with a greater setNumTasks".into(),
                },
                sharing_group: None,
                counters: Some(counters(&own)),
            });
        }
        let uptime = executors.iter().map(|it| it.field(5).number() as u64).min().unwrap_or(0);
        Ok(Reading {
            vertices,
            uptime: Duration::from_secs(uptime),
            hazard: Some(HAZARD.into()),
            ..Reading::default()
        })
    }

    /// Storm first stops the spouts for the topology's message timeout, so that what is under way is not lost.
    fn rescale(&self, job: &Listed, reading: &Reading, parallelism: &[usize]) -> Result<()> {
        let executors = reading.vertices.iter().zip(parallelism);
        let executors =
            executors.map(|(vertex, count)| (Node::Text(vertex.id.clone()), Node::Number(*count as f64)));
        let options = Node::Struct(vec![(3, Node::Map(executors.collect()))]);
        thrift::call(&self.address, "rebalance", vec![Node::Text(job.name.clone()), options]).map(drop)
    }
}

/// Acks, ticks and metrics have streams and components of their own.
fn is_internal(name: &Node) -> bool {
    name.text().starts_with("__")
}

fn counters(executors: &[&Node]) -> Counters {
    let mut sum = Counters::default();
    for executor in executors {
        let (stats, bolt) = (executor.field(7), executor.field(7).field(3).field(1));
        let emitted = all_time(stats.field(1)).iter().filter(|(stream, _)| !is_internal(stream));
        let emitted: f64 = emitted.map(|(_, count)| count.number()).sum();
        (sum.age, sum.rows_out) =
            (sum.age + executor.field(5).number() / executors.len() as f64, sum.rows_out + emitted);
        if !bolt.is_there() {
            sum.rows_in += emitted;
            continue;
        }
        let mut busy = 0.0;
        for (stream, count) in
            all_time(bolt.field(4)).iter().filter(|(stream, _)| !is_internal(stream.field(1)))
        {
            let is_same = |other: &Node| {
                [1, 2].iter().all(|part| other.field(*part).text() == stream.field(*part).text())
            };
            let milliseconds = all_time(bolt.field(5))
                .iter()
                .find(|(other, _)| is_same(other))
                .map_or(0.0, |(_, it)| it.number());
            (sum.rows_in, busy) = (sum.rows_in + count.number(), busy + count.number() * milliseconds / 1e3);
        }
        let (all, most) = sum.busy.unwrap_or_default();
        sum.busy = Some((all + busy, most.max(busy)));
    }
    sum
}

fn all_time(by_window: &Node) -> &[(Node, Node)] {
    by_window
        .entries()
        .iter()
        .find(|(window, _)| window.text() == ":all-time")
        .map_or(&[], |(_, it)| it.entries())
}
