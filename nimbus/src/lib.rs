//! Takes jobs, places them, keeps them running, and carries out what their policies decide.
//!
//! Each job has a `master`, a state machine that knows the world only as a `cluster`. It makes one
//! `attempt` after another to run the job's [`Plan`], each from the last of its `checkpoints` and with a
//! new `worker_set` of workers. An attempt takes `rounds` of measurements, adds them to the `report_builder`, and
//! runs each decision of the `advisor` as a `reconfiguration`. A [`Report`] is what users see of it all,
//! and a `health_monitor` adds how the job is faring.
//!
//! A `driver` gives a master a thread and a clock: one job's under [`local`], and many under [`server`].

pub mod checkpoints;
pub mod local;
pub mod master;
mod plan;
mod refusal;
pub mod report;
pub mod scheduling;
#[cfg(test)]
mod simulation;
mod sizing;
pub mod stored;

pub use checkpoints::snapshot::StateChanges;
pub use plan::choices::Choices;
pub use plan::{Accuracy, Plan, PolicyChoice, Samples};
pub use refusal::Refusal;
pub use report::decision_log::sentence;
pub use report::{CandidateReport, DecisionReport, Fate, JobState, Report};
pub use sizing::samples::SampleStore;
