//! The master of a job: places it, measures it, and carries out what its policy decides.
//!
//! `master` is the event loop. It keeps measurements in the `ledger`, hands them to the policy through
//! `sampling`, and runs each decision as a `reconfiguration`. A [`Report`] is what users see of it all.

mod ledger;
mod master;
mod placement;
mod reconfiguration;
mod report;
mod sampling;

pub use master::{Submission, run};
pub use report::{
    ComponentReport, ExecutorReport, JobState, LatencyReport, ReconfigurationReport, Report, Shape,
};
