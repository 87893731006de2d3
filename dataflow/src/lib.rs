//! The vocabulary that every other crate speaks.
//!
//! A [`Topology`] is a graph of spouts and bolts, written as plain data. A [`Registry`] turns its
//! entries into running code: a [`Spout`] reads rows, a [`Transform`] reshapes them and a [`Bolt`]
//! does anything else. Rows travel in a [`Batch`] of Arrow columns, and a [`Watermark`] tells how
//! far event time has come.

mod batch;
mod bolt;
mod chunk;
pub mod column;
mod configuration;
mod connector;
pub mod date_pattern;
pub mod decimal;
mod error;
mod identity;
mod ipc;
pub mod json;
mod keys;
mod log;
mod registry;
mod rejects;
mod rows;
mod sandbox;
pub mod secrets;
mod site;
mod sorting;
pub mod spelling;
mod spout;
mod stored;
pub mod terminal;
pub mod text;
pub mod time;
mod topology;
mod tracking;
mod types;
pub mod unavailable;
pub mod units;
mod value;
mod vitals;
mod zone;

pub use batch::{Batch, Due, Origin, RowKind};
pub use bolt::{Bolt, BoltInstance, Context, Effects, Event, Flush, Lineage, OutputStatus, Transform};
pub use chunk::{Chunk, Fault, FaultKind, Leniency, Replay};
pub use configuration::{Batching, Configuration, Pace, Placement};
pub use connector::{
    Changes, Connectors, Declaration, EventClock, LookupPlan, Metadata, Nullability, OptionError, ResultSpec,
    SinkPlan, SourcePlan, TableSpec,
};
pub use error::{Error, Result, nearest};
pub use identity::Identity;
pub use isobar_adaptation::Parameter;
pub use keys::{Encoder, Keys, RowsByKey, decode_key, encode_key};
pub use log::{Flow, Log, Mark, Offset, Offsets, PartitionName};
pub use registry::Registry;
pub use rejects::{Reject, Trace};
pub use rows::decode_rows;
pub use sandbox::Sandbox;
pub use site::{Dial, Footprint, Gauge, Site};
pub use sorting::SortKey;
pub use spout::{Bookmark, Decode, Preview, Reading, Spout, SpoutEvent, Wake};
pub use time::{Moment, Watermark};
pub use topology::{
    Alignment, Component, ComponentId, EventTime, Grouping, Input, Operator, Role, Temper, Topology,
};
pub use tracking::{Address, Receipt, Tracking, Tree};
pub use types::{Field, Layout, Type};
pub use value::Value;
pub use vitals::{Lag, Vitals};
pub use zone::Zone;
