//! Takes jobs, places them, keeps them running, and carries out what their policies decide.
//!
//! Each job has a `master`, a state machine that knows the world only as a `cluster`. It makes one
//! `attempt` after another to run the job's [`Plan`], each from the last of its `checkpoints` and with a
//! new `crew` of workers. An attempt takes `rounds` of measurements, adds them to the `ledger`, and
//! runs each decision of the `advisor` as a `reconfiguration`. A [`Report`] is what users see of it all,
//! and a `checkup` adds how the job is faring.
//!
//! A `driver` gives a master a thread and a clock: one job's under [`local`], and many under [`server`].

mod advisor;
mod attempt;
mod checkpoints;
mod checkup;
mod choices;
mod cluster;
mod crew;
mod driver;
mod journal;
mod ledger;
pub mod local;
mod master;
mod output_log;
mod placement;
mod plan;
mod punctuality;
mod reconfiguration;
mod refusal;
mod report;
mod rounds;
mod samples;
mod sampling;
pub mod server;
mod shedding;
#[cfg(test)]
mod simulation;
mod snapshot;
mod steering;
mod stored;
mod troubles;

pub use choices::Choices;
pub use journal::sentence;
pub use plan::{Accuracy, Plan, PolicyChoice, Samples};
pub use refusal::Refusal;
pub use report::{CandidateReport, DecisionReport, Fate, JobState, Report};
pub use samples::SampleStore;
pub use snapshot::StateChanges;
