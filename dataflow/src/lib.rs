//! The vocabulary that every other crate speaks.
//!
//! A [`Topology`] is a graph of spouts and bolts, written as plain data. A [`Registry`] turns its
//! entries into running code: a [`Spout`] reads rows, a [`Transform`] reshapes them and a [`Bolt`]
//! does anything else. Rows travel in a [`Batch`] of Arrow columns, and a [`Watermark`] tells how
//! far event time has come.
//!
//! 1. **A job.** `topology` says what it does, `configuration` how it is run, and `identity` what its state means.
//!    `registry` builds its components, and `connector` is how a planner gets its sources and sinks.
//! 2. **Rows.** `batch` and `clock`; then `keys` and `rows` for the encoding of keys, and `ipc` for a batch as bytes.
//! 3. **Spouts.** `spout` reads a `chunk` at a time, and goes back to a `bookmark` or to offsets in a `log`.
//!    One with many tasks reads its `share` of the splits, for which `split_set` is a ready-made way.
//! 4. **Bolts.** `bolt`, its `effects`, and the `rejects` that it sets aside. `tracking` has Storm's tuple trees,
//!    and `conversion` what a bolt does to the state of an earlier plan.
//! 5. **Both.** `task_info` and `service_status` link a component with its task, and `error` says why it gave up.
//!    `ids` numbers attempts and checkpoints, `lineage` names output, and `stored` fixes the layout of what goes into state.

mod batch;
mod bolt;
mod bookmark;
mod chunk;
mod clock;
mod configuration;
mod connector;
mod conversion;
mod effects;
mod error;
mod identity;
mod ids;
mod ipc;
mod keys;
mod lineage;
mod log;
mod registry;
mod rejects;
mod rows;
mod service_status;
mod share;
mod split_set;
mod spout;
mod stored;
mod task_info;
mod topology;
mod tracking;

pub use batch::{Batch, Due, Origin, RowKind};
pub use bolt::instance::BoltInstance;
pub use bolt::{Bolt, Combiner, Context, Event, OutputStatus, Transform};
pub use bookmark::{Bookmark, Replay};
pub use chunk::{BadRowPolicy, Chunk, Fault, FaultKind, Finished, SplitEvent};
pub use clock::{Moment, Watermark};
pub use configuration::{Batching, Pace, Sizing};
pub use connector::{
    Changes, ColumnFilter, Committer, Connectors, Declaration, EventClock, InferredColumns, LookupPlan,
    Metadata, Nullability, OptionError, ResultSpec, SinkPlan, SourcePlan, Splitting, TableSpec, ValueRange,
};
pub use conversion::{
    Conversion, Converter, Correction, EarlierAccumulator, EarlierOutput, RowConversion, RowConverter,
};
pub use effects::{BoltOutput, Commit, Divert, Effects, Emit, Flush, Wait};
pub use error::{Error, Result};
pub use identity::{Identity, TableUse};
pub use ids::{CheckpointId, Epoch};
pub use isobar_adaptation::Parameter;
pub use isobar_operator_state::{KeyGroup, KeyGroups};
pub use keys::{KeyCache, KeyEncoder, Keys, RowsByKey, decode_key, encode_key};
pub use lineage::Lineage;
pub use log::{Log, Offset, Offsets, PartitionMark, PartitionName, PartitionStatus};
pub use registry::Registry;
pub use rejects::{Reject, Trace};
pub use rows::decode_rows;
pub use service_status::{Lag, ServiceStatus};
pub use share::{Resumed, ResumedSplit, SavedSplits, Share, Unread};
pub use split_set::{SplitOrder, SplitSet};
pub use spout::{Decode, Preview, Reading, Spout, SpoutEvent};
pub use task_info::{AccuracyValue, Gauge, SubprocessUsage, TaskInfo, Wake};
pub use topology::{
    Alignment, Component, ComponentId, ComponentTraits, EventTime, Grouping, Input, Operator, Readers, Role,
    Topology,
};
pub use tracking::{Address, Receipt, Tracking, Tree};
