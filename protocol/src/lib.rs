//! Live migration and checkpointing, as state machines that take events and return actions.
//!
//! A [`Step`] changes which tasks own one component's key groups while rows keep flowing:
//!
//! 1. **Prepare.** New tasks and channels exist, and receivers count them in their watermark. Groups
//!    that go to another worker are copied ahead.
//! 2. **Mark.** Each upstream task flushes, sends a marker on every channel, and reroutes.
//! 3. **Freeze.** The component's tasks let no input's watermark pass that input's marker.
//! 4. **Hand over.** With every marker in, an old owner sends a fence downstream and gives its groups up.
//! 5. **Hold.** A new owner holds the rows of groups that have not arrived.
//! 6. **Start.** It installs them, sends a start downstream and replays. A receiver pauses that channel
//!    until the fences are in.
//! 7. **End.** Every task has done its part.
//!
//! Nothing feeds a spout, so its step replaces all its tasks. Each old one sends a fence, and its [`Position`] to every
//! new one. A new one starts once it has them all, and holds its readers' watermark until then.
//!
//! For a checkpoint, each spout sends a [`Barrier`]. A task pauses each channel at its barrier, and
//! with all of them in, it saves its state and passes the barrier on.
//!
//! [`Coordinator`] and [`Collector`] are nimbus's side, and [`Participant`] is a task's. None has a
//! clock or a channel.
//!
//! Read `ownership` and `step` for what changes, `progress` for watermarks, `coordinator` and `participant` for the
//! two sides of a step, and then `checkpoint` and `position`. `balance` chooses which groups to move.

mod balance;
mod checkpoint;
mod coordinator;
mod ownership;
mod participant;
mod position;
mod progress;
mod step;

pub use balance::Workload;
pub use checkpoint::{Barrier, Collector, ComponentState, RowCounts, Saved, TaskProgress};
pub use coordinator::{Coordinator, Next, Outcome, Report};
pub use ownership::{Ownership, TaskId, WorkerId, all_tasks};
pub use participant::{Action, ChannelId, Participant, Signal};
pub use position::{PartitionPosition, Position, Released, RowCounter, SplitPosition};
pub use progress::{Progress, Status};
pub use step::{Move, Step};
