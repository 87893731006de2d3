//! Writes a Flux file from Rust.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Connection, Definition, Flux, GroupingDefinition, GroupingKind, Parameters, RESULTS, SHELL_BOLT,
    SHELL_SPOUT, TABLE, TableProperties, WatermarkProperties,
};
use crate::Library;
use crate::api::{AsyncBolt, Bolt, Component, Spout, WindowedBolt};
use crate::wiring::DEFAULT_STREAM;

/// Puts a topology together. It is checked when it is run or submitted. Any text in it may have a
/// `${parameter}`, which `--set` or [`Builder::set`] gives a value.
pub struct Builder<'a> {
    flux: Flux,
    library: &'a mut Library,
}

/// A component that has just been added.
pub struct Placed<'a> {
    definition: &'a mut Definition,
    streams: &'a mut Vec<Connection>,
}

/// Which of a bolt's tasks gets a row.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Grouping<'a> {
    /// Any one.
    Shuffle,
    /// Any one in the sender's worker, or else any one.
    LocalOrShuffle,
    /// The one that has the key in these fields.
    Fields(&'a [&'a str]),
    /// The less loaded of two that share the key, each with its own state for it. A later bolt merges the two.
    PartialKey(&'a [&'a str]),
    /// Every one.
    All,
    /// Always the same one.
    Global,
    /// The one that the sender [names](crate::api::Output::emit_direct).
    Direct,
}

/// A connector, with the options that it has in SQL.
#[derive(Clone, Default)]
pub struct Table(TableProperties);

impl Table {
    /// Such as `filesystem`.
    pub fn new(connector: &str) -> Self {
        Self::default().option("connector", connector)
    }

    /// Sets an option.
    pub fn option(mut self, key: &str, value: &str) -> Self {
        self.0.options.insert(key.into(), value.into());
        self
    }

    /// A source's columns, such as `"carrier STRING"`. A sink has those of its input.
    pub fn columns(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.columns.extend(columns.into_iter().map(Into::into));
        self
    }

    /// A source's event time is in this column, and is at most `delay` out of order.
    pub fn watermark(mut self, column: &str, delay: Duration) -> Self {
        self.0.watermark =
            Some(WatermarkProperties { field: column.into(), delay: format!("{} ms", delay.as_millis()) });
        self
    }
}

impl<'a> Builder<'a> {
    /// The Flux text of the topology that `build` makes. Its classes are added to the library.
    #[doc(hidden)]
    pub fn write(library: &'a mut Library, build: impl FnOnce(&mut Builder)) -> String {
        let mut builder = Self { flux: Flux::default(), library };
        build(&mut builder);
        json!(builder.flux).to_string()
    }

    /// Gives a setting or a parameter a value, which `--set` overrides.
    pub fn set(&mut self, key: &str, value: &str) -> &mut Self {
        self.flux.config.insert(key.into(), Parameters::typed(value));
        self
    }

    /// Adds a spout.
    pub fn spout<S: Spout>(&mut self, id: &str, spout: S) -> Placed<'_> {
        self.library.spout::<S>();
        self.add(true, id, S::CLASS, &spout)
    }

    /// Adds a spout that reads a table.
    pub fn source(&mut self, id: &str, table: Table) -> Placed<'_> {
        self.add(true, id, TABLE, &table.0)
    }

    /// Adds a spout that is a subprocess, with the fields of its default stream.
    pub fn shell_spout(&mut self, id: &str, command: &[&str], fields: &[&str]) -> Placed<'_> {
        self.add(true, id, SHELL_SPOUT, &()).with_command(command, fields)
    }

    /// Adds a bolt.
    pub fn bolt<B: Bolt>(&mut self, id: &str, bolt: B) -> Placed<'_> {
        self.library.bolt::<B>();
        self.component(id, &bolt)
    }

    /// Adds a windowed bolt.
    pub fn windowed_bolt<W: WindowedBolt>(&mut self, id: &str, bolt: W) -> Placed<'_> {
        self.library.windowed_bolt::<W>();
        self.component(id, &bolt)
    }

    /// Adds an async bolt.
    pub fn async_bolt<A: AsyncBolt>(&mut self, id: &str, bolt: A) -> Placed<'_> {
        self.library.async_bolt::<A>();
        self.component(id, &bolt)
    }

    /// Adds a bolt that is a subprocess, with the fields of its default stream.
    pub fn shell_bolt(&mut self, id: &str, command: &[&str], fields: &[&str]) -> Placed<'_> {
        self.add(false, id, SHELL_BOLT, &()).with_command(command, fields)
    }

    /// Adds a bolt that writes to a table.
    pub fn sink(&mut self, id: &str, table: Table) -> Placed<'_> {
        self.add(false, id, TABLE, &table.0)
    }

    /// Adds a bolt that prints its rows as `--format` says.
    pub fn results(&mut self, id: &str) -> Placed<'_> {
        self.add(false, id, RESULTS, &())
    }

    fn component<C: Component>(&mut self, id: &str, bolt: &C) -> Placed<'_> {
        self.add(false, id, C::CLASS, bolt)
    }

    fn add(&mut self, is_spout: bool, id: &str, class: &str, properties: &impl Serialize) -> Placed<'_> {
        // What JSON cannot hold is refused with this text when the topology is planned.
        let properties =
            serde_json::to_value(properties).unwrap_or_else(|error| Value::from(error.to_string()));
        let Flux { spouts, bolts, streams, .. } = &mut self.flux;
        let definition =
            Definition { id: id.into(), class_name: class.into(), properties, ..Definition::default() };
        Placed { definition: if is_spout { spouts } else { bolts }.push_mut(definition), streams }
    }
}

impl Placed<'_> {
    /// The bolt takes a component's default stream.
    pub fn input(self, from: &str, grouping: Grouping) -> Self {
        self.input_on(from, DEFAULT_STREAM, grouping)
    }

    /// The bolt takes one of a component's named streams.
    pub fn input_on(self, from: &str, stream: &str, grouping: Grouping) -> Self {
        let (kind, fields) = match grouping {
            Grouping::Shuffle => (GroupingKind::Shuffle, &[][..]),
            Grouping::LocalOrShuffle => (GroupingKind::LocalOrShuffle, &[][..]),
            Grouping::Fields(fields) => (GroupingKind::Fields, fields),
            Grouping::PartialKey(fields) => (GroupingKind::PartialKey, fields),
            Grouping::All => (GroupingKind::All, &[][..]),
            Grouping::Global => (GroupingKind::Global, &[][..]),
            Grouping::Direct => (GroupingKind::Direct, &[][..]),
        };
        let args = fields.iter().map(|field| field.to_string()).collect();
        let grouping = GroupingDefinition { kind, stream_id: Some(stream.into()), args, custom_class: None };
        self.streams.push(Connection {
            name: None,
            from: from.into(),
            to: self.definition.id.clone(),
            grouping,
        });
        self
    }

    /// How many executors it starts with.
    pub fn parallelism(self, executors: usize) -> Self {
        self.definition.parallelism = Some(executors);
        self
    }

    /// How many tasks a direct grouping can name, and the most executors that it can have.
    pub fn tasks(self, tasks: usize) -> Self {
        self.definition.num_tasks = Some(tasks);
        self
    }

    /// Whether isobar may change its executors.
    pub fn rescalable(self, rescalable: bool) -> Self {
        self.definition.rescalable = Some(rescalable);
        self
    }

    fn with_command(self, command: &[&str], fields: &[&str]) -> Self {
        self.definition.constructor_args = vec![json!(command), json!(fields)];
        self
    }
}
