//! One component while it is planned: what it emits, how it may be sized, and who reads it.

use std::collections::BTreeMap;
use std::ops::Range;

use isobar_dataflow::{Component, ComponentId, ComponentTraits, EventTime, Grouping, Input, Operator, Role};
use isobar_types::Type;

use super::edges::Edges;
use super::resolved::{Code, Resolved, Scaling};
use super::{PlanContext, classes};
use crate::api::Declaration;
use crate::flux::{Definition, Flux};
use crate::wiring::{Reader, Stream, Wired, Wiring};
use crate::{DefinitionError, fields};

/// A component that has been checked, and whose streams may still gain readers.
pub struct Node {
    pub wiring: Wiring,
    pub tasks: Range<i64>,
    pub resolved: Resolved,
    inputs: Vec<Input>,
    event_time: Option<EventTime>,
    /// Whether all the spouts upstream of it have a watermark.
    has_watermark: bool,
    max_executors: usize,
    traits: ComponentTraits,
}

impl Node {
    /// Also enters it among the readers of its inputs, which are in `nodes`.
    pub fn new(
        definition: &Definition,
        is_spout: bool,
        flux: &Flux,
        nodes: &mut [Node],
        context: &PlanContext,
    ) -> Result<Self, DefinitionError> {
        let tasks = number_tasks(definition, nodes)?;
        let mut edges = connect(&definition.id, flux, nodes, &tasks)?;
        if !is_spout && edges.inputs.is_empty() {
            return Err("no stream leads to it; add one under `streams`".into());
        }

        let resolved = classes::resolve(definition, is_spout, flux, &mut edges, context)?;
        let declaration = &resolved.declaration;
        edges.read(&fields::parse(&declaration.reads, false)?)?;
        let streams = declared_streams(&resolved, is_spout)?;
        let event_time = if is_spout { event_time(declaration, &streams)? } else { None };
        let has_watermark = event_time.is_some()
            || !is_spout && edges.inputs.iter().all(|input| nodes[input.from.0].has_watermark);
        if is_spout && declaration.adaptation.is_some() {
            return Err(
                "a spout must repeat its rows after a crash, so it cannot adapt; let a bolt do that".into()
            );
        }
        if declaration.event_time && !has_watermark {
            return Err("it goes by event time, so give every spout before it a `watermark`".into());
        }
        let is_keyless = |grouping: &Grouping| !grouping.is_keyed() && *grouping != Grouping::All;
        if resolved.is_native() && resolved.identity.is_some() && edges.has(is_keyless) && !edges.is_global()
        {
            return Err(
                "it keeps state by key, so give each of its inputs a FIELDS grouping, or all of them GLOBAL"
                    .into(),
            );
        }

        let Scaling { max_executors, traits } = Scaling::of(definition, is_spout, &resolved, &edges);
        let global = edges.is_global();
        let Edges { inputs, sources, key } = edges;
        let wiring = Wiring {
            id: definition.id.clone(),
            sources,
            streams,
            key: key.into_iter().map(|field| field.kind).collect(),
            global,
            tasks: BTreeMap::new(),
            accuracy_value: Default::default(),
        };
        let node = Self { wiring, tasks, resolved, inputs, event_time, has_watermark, max_executors, traits };
        node.subscribe(nodes);
        Ok(node)
    }

    /// Enters it among the readers of each stream that it takes.
    fn subscribe(&self, nodes: &mut [Node]) {
        let declaration = &self.resolved.declaration;
        for Input { from, stream, grouping, .. } in &self.inputs {
            let stream = &mut nodes[from.0].wiring.streams[*stream];
            stream.direct = matches!(grouping, Grouping::Direct(_));
            // Rows that differ outside the key would seldom merge.
            stream.merged &= declaration.only_counts
                && !declaration.event_time
                && matches!(grouping, Grouping::Fields(key) if key.len() == stream.fields.len());
            let copies = if *grouping == Grouping::All { self.traits.parallelism.unwrap_or(1) } else { 1 };
            let acks = if self.resolved.is_shell() { copies as u64 } else { 0 };
            stream.readers.push(Reader { tasks: self.tasks.clone(), acks });
        }
    }

    /// The lines that `explain` shows for it.
    fn describe(&self) -> Vec<String> {
        let mut lines = vec![self.resolved.description.clone()];
        for stream in &self.wiring.streams {
            let merged = if stream.merged { ", merging equal rows" } else { "" };
            lines.push(format!("emit {} on {}{merged}", fields::names(&stream.fields), stream.name));
        }
        if let Some(parameter) = &self.traits.adaptation {
            lines.push(format!(
                "adapt {} from {} to {}",
                parameter.name(),
                parameter.most_accurate(),
                parameter.least_accurate()
            ));
        }
        if let Some(why) = &self.traits.fixed {
            lines.push(format!("not rescaled: {why}"));
        }
        lines
    }

    /// Comes once all its readers have subscribed. `tasks` are those of every component.
    pub fn finish(mut self, tasks: &BTreeMap<String, Range<i64>>) -> Component {
        for stream in &mut self.wiring.streams {
            stream.merged &= !stream.readers.is_empty();
        }
        let description = self.describe();
        let Self { wiring, resolved, inputs, event_time, max_executors, traits, .. } = self;
        let Resolved { code, identity, table, .. } = resolved;
        let role = match (inputs.is_empty(), wiring.is_last()) {
            (true, _) => Role::Spout { event_time },
            (_, true) => Role::Sink,
            _ => Role::Bolt,
        };
        let name = wiring.id.clone();
        let operator = match code {
            Code::Connector(operator) => operator,
            Code::Wired(kind, properties) => {
                Operator::new(kind, &Wired { properties, wiring: Wiring { tasks: tasks.clone(), ..wiring } })
            }
        };
        Component {
            name,
            description,
            identity,
            table,
            role,
            operator,
            transforms: Vec::new(),
            inputs,
            max_executors,
            traits,
        }
    }
}

/// Storm's numbers for a component's tasks, which follow those of the components before it.
fn number_tasks(definition: &Definition, nodes: &[Node]) -> Result<Range<i64>, DefinitionError> {
    let Definition { parallelism, num_tasks, .. } = *definition;
    let allowed = 1..=Component::MAX_EXECUTORS;
    if [parallelism, num_tasks].iter().flatten().any(|count| !allowed.contains(count)) {
        return Err(
            format!("`parallelism` and `numTasks` must be from 1 to {}", Component::MAX_EXECUTORS).into()
        );
    }
    let first = nodes.last().map_or(1, |node| node.tasks.end);
    Ok(first..first + num_tasks.or(parallelism).unwrap_or(1) as i64)
}

/// The inputs of the component `id`, whose senders are all among `nodes`.
fn connect(id: &str, flux: &Flux, nodes: &[Node], tasks: &Range<i64>) -> Result<Edges, DefinitionError> {
    let mut edges = Edges::default();
    for connection in flux.streams.iter().filter(|connection| connection.to == id) {
        let from = nodes.iter().position(|node| node.wiring.id == connection.from);
        let from = from.expect("invariant: inputs come first");
        edges.add(connection, ComponentId(from), &nodes[from].wiring.streams, tasks)?;
    }
    Ok(edges)
}

/// Each is marked as merged if the component could merge it. Its readers may yet rule that out.
fn declared_streams(resolved: &Resolved, is_spout: bool) -> Result<Vec<Stream>, DefinitionError> {
    let merged = resolved.is_native() && !is_spout && !resolved.declaration.waits;
    let mut streams = Vec::new();
    for (name, declared) in &resolved.declaration.streams {
        let fields = fields::parse(declared, resolved.is_shell())?;
        streams.push(Stream { name: name.clone(), fields, direct: false, merged, readers: Vec::new() });
    }
    Ok(streams)
}

fn event_time(declaration: &Declaration, streams: &[Stream]) -> Result<Option<EventTime>, DefinitionError> {
    let Some((name, delay)) = declaration.watermark.clone() else { return Ok(None) };
    let column = match streams {
        [only] => only
            .fields
            .iter()
            .position(|field| field.name == name && matches!(field.kind, Type::Timestamp(_))),
        _ => None,
    };
    let column =
        column.ok_or_else(|| format!("its watermark needs one stream, with a TIMESTAMP field `{name}`"))?;
    Ok(Some(EventTime {
        origin: None,
        max_ahead: EventTime::MAX_AHEAD,
        column,
        column_name: name,
        delay,
        idle_timeout: None,
        alignment: None,
    }))
}
