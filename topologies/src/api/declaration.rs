//! What a component says of itself before it runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Parameter, ParameterError};
use crate::wiring::DEFAULT_STREAM;

const MAX_SPLITS: usize = 10_000;

/// A field is written as its name and its type, such as `"word STRING"`. The types are `STRING`,
/// `BOOLEAN`, `INT`, `BIGINT`, `DOUBLE`, `DECIMAL(p, s)`, `DATE`, `TIMESTAMP(p)`, `BYTES` and `JSON`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Declaration {
    pub(crate) key: Vec<String>,
    pub(crate) reads: Vec<String>,
    /// Each stream's name and fields, the default one first.
    pub(crate) streams: Vec<(String, Vec<String>)>,
    pub(crate) tick: Option<Duration>,
    /// The field with a spout's event time, and how far out of order that may be.
    pub(crate) watermark: Option<(String, Duration)>,
    pub(crate) event_time: bool,
    pub(crate) waits: bool,
    pub(crate) only_counts: bool,
    /// How many splits a spout has, if it offers any.
    #[serde(default)]
    pub(crate) splits: Option<usize>,
    pub(crate) adaptation: Option<Parameter>,
    /// Why the topology must be refused, if it must.
    pub(crate) fault: Option<String>,
}

fn strings(fields: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    fields.into_iter().map(Into::into).collect()
}

impl Declaration {
    /// The fields that the bolt's input is grouped by, for a bolt that takes any key.
    pub fn key(&self) -> Vec<String> {
        self.key.clone()
    }

    /// A topology is refused unless an input has these fields. Those that a subprocess gives as JSON
    /// are converted to these types.
    pub fn reads(&mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        self.reads.extend(strings(fields));
        self
    }

    /// The fields of the default stream.
    pub fn emits(&mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        self.emits_on(DEFAULT_STREAM, fields)
    }

    /// The fields of a named stream.
    pub fn emits_on(
        &mut self,
        stream: &str,
        fields: impl IntoIterator<Item = impl Into<String>>,
    ) -> &mut Self {
        self.streams.retain(|(name, _)| name != stream);
        let position = if stream == DEFAULT_STREAM { 0 } else { self.streams.len() };
        self.streams.insert(position, (stream.to_owned(), strings(fields)));
        self
    }

    /// Has [`Bolt::on_tick`](super::Bolt::on_tick) called this often.
    pub fn ticks(&mut self, every: Duration) -> &mut Self {
        self.tick = Some(every.max(Duration::from_millis(1)));
        self
    }

    /// For a spout with one stream: its rows' event time is in this field, and is at most `delay` out of order.
    pub fn watermark(&mut self, field: &str, delay: Duration) -> &mut Self {
        self.watermark = Some((field.to_owned(), delay));
        self
    }

    /// For a spout: its input has this many splits, such as shards, which different tasks can read. Each split gets its
    /// own copy of the spout, with its own position and watermark, and [is told](super::Spout::assign) its number.
    pub fn splits(&mut self, count: usize) -> &mut Self {
        if !(1..=MAX_SPLITS).contains(&count) {
            return self.refuse(format!("a spout can have from 1 to {MAX_SPLITS} splits"));
        }
        self.splits = Some(count);
        self
    }

    /// The bolt's timers go by the watermark of its input, and not by the clock.
    pub fn uses_event_time(&mut self) -> &mut Self {
        self.event_time = true;
        self
    }

    /// It blocks, such as on a database. Each executor then has a thread, and there can be more of them than cores.
    pub fn waits(&mut self) -> &mut Self {
        self.waits = true;
        self
    }

    /// It asks nothing of a key's rows but their [count](super::Rows::count), and not in which order they came.
    /// A Rust bolt before it may then merge equal rows for as long as a batch lingers, and send one for many.
    pub fn only_counts(&mut self) -> &mut Self {
        self.only_counts = true;
        self
    }

    /// The bolt offers to give up accuracy when the job can neither keep up nor grow. It reads the value in force
    /// from [`Output::parameter`](super::Output::parameter). A parameter that is wrong refuses the topology.
    pub fn adapts(&mut self, parameter: Result<Parameter, ParameterError>) -> &mut Self {
        match parameter {
            Ok(parameter) => self.adaptation = Some(parameter),
            Err(why) => self.fault = Some(why.to_string()),
        }
        self
    }

    /// Refuses the topology, because the component's properties make no sense.
    pub fn refuse(&mut self, why: impl Into<String>) -> &mut Self {
        self.fault = Some(why.into());
        self
    }
}
