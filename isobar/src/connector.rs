//! What a program needs to add a connector of its own, with [`Application::connector`](crate::Application::connector).
//!
//! A [`Connector`] declares its [`options!`] and plans a table into an [`Operator`]. It registers the [`Spout`] or
//! [`Bolt`] that runs that operator. These are the engine's own traits, which work on batches of Arrow columns.
//! `examples/airports/src/countdown.rs` is a whole source.

pub use isobar_connectors::{
    Connector, OptionSpec, Options, PlanLookup, PlanSink, PlanSource, Planned, TableOption, ignored, option,
    option_type, options, table_error,
};
pub use isobar_dataflow::{
    Batch, Bolt, Bookmark, Changes, Chunk, Commit, Committer, Context, Divert, Emit, Error, Event,
    LookupPlan, Operator, OptionError, Reading, Registry, Result, Resumed, ResumedSplit, RowKind,
    SavedSplits, Share, SinkPlan, SourcePlan, SplitOrder, SplitSet, Splitting, Spout, TableSpec, TaskInfo,
    Unread, Wait, Wake,
};
pub use isobar_operator_state::{Key, Stored};
pub use isobar_security::{Sandbox, secrets};
pub use isobar_types::{Field, Type, Value, column};
