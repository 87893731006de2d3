//! Live migration, as state machines that take events and return actions.
//!
//! A [`Step`] changes which tasks own one component's key groups while rows keep flowing:
//!
//! 1. **Prepare.** New tasks and channels exist, and receivers count them in their watermark.
//! 2. **Mark.** Each upstream task flushes, sends a marker on every channel, and reroutes.
//! 3. **Freeze.** The component's tasks let no input's watermark pass that input's marker.
//! 4. **Hand over.** With every marker in, an old owner sends a fence downstream and gives its groups up.
//! 5. **Hold.** A new owner holds the rows of groups that have not arrived.
//! 6. **Start.** It installs them, sends a start downstream and replays. A receiver pauses that channel
//!    until the fences are in.
//! 7. **End.** Every task has done its part.
//!
//! [`Coordinator`] is nimbus's side and [`Participant`] is a task's. Neither has a clock or a channel.

mod coordinator;
mod ownership;
mod participant;
mod progress;

pub use coordinator::{Coordinator, Next, Outcome, Report};
pub use ownership::{Move, Ownership, Step, TaskId};
pub use participant::{Action, ChannelId, Participant, Signal};
pub use progress::{Progress, Status};
