//! One component while it is planned: what it emits, how it may be sized, and who reads it.

use std::collections::BTreeMap;
use std::ops::Range;

use isobar_dataflow::{Component, ComponentTraits, EventTime, Grouping, Input, Operator, Role};
use isobar_types::Type;

use super::Surroundings;
use super::classes::{self, Code, Resolved};
use super::edges::Edges;
use crate::api::Declaration;
use crate::fields;
use crate::flux::{Definition, Flux};
use crate::wiring::{Reader, Stream, Wired, Wiring};

/// Each is a process with its own interpreter. `numTasks` allows more.
const MAX_SHELL_EXECUTORS: usize = 32;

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
        surroundings: &Surroundings,
    ) -> Result<Self, String> {
        let Definition { id, parallelism, num_tasks, .. } = definition;
        if [parallelism, num_tasks]
            .into_iter()
            .flatten()
            .any(|it| !(1..=Component::MAX_EXECUTORS).contains(it))
        {
            return Err(format!(
                "`parallelism` and `numTasks` must be from 1 to {}",
                Component::MAX_EXECUTORS
            ));
        }
        let first = nodes.last().map_or(1, |node| node.tasks.end);
        let (tasks, mut edges) =
            (first..first + num_tasks.or(*parallelism).unwrap_or(1) as i64, Edges::default());
        flux.streams.iter().filter(|it| it.to == *id).try_for_each(|it| edges.add(it, nodes, &tasks))?;
        if !is_spout && edges.inputs.is_empty() {
            return Err("no stream leads to it; add one under `streams`".into());
        }

        let resolved = classes::resolve(definition, is_spout, flux, &mut edges, surroundings)?;
        let (declaration, is_shell) = (&resolved.declaration, resolved.is_shell());
        edges.read(&fields::parse(&declaration.reads, false)?)?;
        let is_native = !is_shell && matches!(resolved.code, Code::Wired(..));
        let can_merge = is_native && !is_spout && !declaration.waits;
        let stream = |(name, declared): &(String, Vec<String>)| {
            let fields = fields::parse(declared, is_shell)?;
            Ok::<_, String>(Stream {
                name: name.clone(),
                fields,
                direct: false,
                merged: can_merge,
                readers: Vec::new(),
            })
        };
        let streams = declaration.streams.iter().map(stream).collect::<Result<Vec<_>, _>>()?;
        let event_time = event_time(declaration, &streams).filter(|_| is_spout).transpose()?;
        let has_watermark =
            event_time.is_some() || !is_spout && edges.inputs.iter().all(|it| nodes[it.from.0].has_watermark);
        if is_spout && declaration.adaptation.is_some() {
            return Err(
                "a spout must repeat its rows after a crash, so it cannot adapt; let a bolt do that".into()
            );
        }
        if declaration.event_time && !has_watermark {
            return Err("it goes by event time, so give every spout before it a `watermark`".into());
        }
        let is_keyless = |it: &Grouping| !it.is_keyed() && *it != Grouping::All;
        if is_native && resolved.identity.is_some() && edges.has(is_keyless) && !edges.is_global() {
            return Err(
                "it keeps state by key, so give each of its inputs a FIELDS grouping, or all of them GLOBAL"
                    .into(),
            );
        }

        let (max_executors, traits) = size(definition, is_spout, &resolved, &edges);
        for Input { from, stream, grouping } in &edges.inputs {
            let copies = if *grouping == Grouping::All { traits.parallelism.unwrap_or(1) } else { 1 };
            let stream = &mut nodes[from.0].wiring.streams[*stream];
            stream.direct = matches!(grouping, Grouping::Direct(_));
            // Rows that differ outside the key would seldom merge.
            stream.merged &= declaration.only_counts
                && !declaration.event_time
                && matches!(grouping, Grouping::Fields(key) if key.len() == stream.fields.len());
            stream
                .readers
                .push(Reader { tasks: tasks.clone(), acks: if is_shell { copies as u64 } else { 0 } });
        }
        let (global, Edges { inputs, sources, key }) = (edges.is_global(), edges);
        let key = key.into_iter().map(|field| field.kind).collect();
        let wiring = Wiring {
            id: id.clone(),
            sources,
            streams,
            key,
            global,
            tasks: BTreeMap::new(),
            accuracy_value: Default::default(),
        };
        Ok(Self { wiring, tasks, resolved, inputs, event_time, has_watermark, max_executors, traits })
    }

    pub fn finish(self, tasks: &BTreeMap<String, Range<i64>>) -> Component {
        let Self {
            mut wiring,
            resolved: Resolved { code, description, identity, .. },
            inputs,
            event_time,
            max_executors,
            traits,
            ..
        } = self;
        wiring.streams.iter_mut().for_each(|stream| stream.merged &= !stream.readers.is_empty());
        let role = match (inputs.is_empty(), wiring.is_last()) {
            (true, _) => Role::Spout { event_time },
            (_, true) => Role::Sink,
            _ => Role::Bolt,
        };
        let streams = wiring.streams.iter().map(|it| {
            let merged = if it.merged { ", merging equal rows" } else { "" };
            format!("emit {} on {}{merged}", fields::names(&it.fields), it.name)
        });
        let fixed = traits.fixed.iter().map(|why| format!("not rescaled: {why}"));
        let adapts = traits
            .adaptation
            .iter()
            .map(|it| format!("adapt {} from {} to {}", it.name(), it.most_accurate(), it.least_accurate()));
        let (name, description) = (
            wiring.id.clone(),
            [description].into_iter().chain(streams).chain(adapts).chain(fixed).collect(),
        );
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
            role,
            operator,
            transforms: Vec::new(),
            inputs,
            max_executors,
            traits,
        }
    }
}

fn event_time(declaration: &Declaration, streams: &[Stream]) -> Option<Result<EventTime, String>> {
    let (name, delay) = declaration.watermark.clone()?;
    let only = streams.first().filter(|_| streams.len() == 1);
    let column = only.and_then(|it| {
        it.fields.iter().position(|it| it.name == name && matches!(it.kind, Type::Timestamp(_)))
    });
    let column =
        column.ok_or_else(|| format!("its watermark needs one stream, with a TIMESTAMP field `{name}`"));
    Some(column.map(|column| EventTime {
        origin: None,
        max_ahead: EventTime::MAX_AHEAD,
        column,
        column_name: name,
        delay,
        idle_timeout: None,
        alignment: None,
    }))
}

/// The most executors that a component can have, and how it starts.
fn size(
    definition: &Definition,
    is_spout: bool,
    resolved: &Resolved,
    edges: &Edges,
) -> (usize, ComponentTraits) {
    let Definition { parallelism, num_tasks, rescalable, .. } = *definition;
    let is_shell = resolved.is_shell();
    let most = match resolved.code {
        Code::Connector(_) if is_spout => Component::MAX_EXECUTORS,
        Code::Connector(_) => 1,
        _ if is_spout || edges.is_global() => 1,
        _ if is_shell => num_tasks.unwrap_or(MAX_SHELL_EXECUTORS.max(parallelism.unwrap_or(1))),
        _ => num_tasks.unwrap_or(Component::MAX_EXECUTORS),
    };
    let fixed = match rescalable {
        _ if most == 1 => None,
        Some(false) => Some("it has `rescalable: false`"),
        _ if edges.has(|it| *it == Grouping::All) => {
            Some("a new executor would lack the rows that an ALL grouping has brought")
        }
        None if is_shell && edges.has(|it| it.is_keyed() || *it == Grouping::Global) => {
            Some("state inside a subprocess cannot move; if it keeps none, give it `rescalable: true`")
        }
        None if resolved.takes_ticks() && !is_spout => {
            Some("a subprocess that takes ticks may hold rows; if it keeps none, give it `rescalable: true`")
        }
        _ => None,
    };
    // In a subprocess, a task is told from another only by having a process of its own.
    let is_addressed = is_shell && edges.has(|it| matches!(it, Grouping::Direct(_)));
    let parallelism =
        num_tasks.filter(|_| is_addressed).or(parallelism).or(fixed.map(|_| 1)).map(|it| it.min(most));
    let (waits, adaptation) = (resolved.declaration.waits, resolved.declaration.adaptation.clone());
    (most, ComponentTraits { parallelism, fixed: fixed.map(str::to_owned), waits, adaptation })
}
