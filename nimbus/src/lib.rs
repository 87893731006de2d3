//! Runs one job: places it, keeps it running through failures, and carries out what its policy decides.
//!
//! The modules, in the order in which to read them:
//!
//! 1. `plan`: a job as nimbus is given it.
//! 2. [`cluster`]: all that a master knows of the world, as a trait.
//! 3. [`master`]: the state machine that takes a [`Plan`] from its start to its end, one attempt after another.
//! 4. `sizing`: one decision of the optimizer, from a sample to a migration.
//! 5. [`scheduling`]: which machine runs each worker, and which worker each task.
//! 6. [`checkpoints`]: which checkpoint to trust, and how a changed job takes over its state.
//! 7. [`report`]: what users see of it all, and `refusal`: what they hear when a request fails.
//! 8. `stored`: the formats in which all this is stored.
//! 9. [`local`]: a master and one worker in this process. The crate `isobar-server` runs many masters.
//!
//! The tests in `simulation` run real masters and workers under seeded faults.

pub mod checkpoints;
pub mod cluster;
pub mod local;
pub mod master;
mod plan;
mod refusal;
pub mod report;
pub mod scheduling;
#[cfg(test)]
mod simulation;
mod sizing;
mod stored;

pub use isobar_evolution::StateRules;
pub use plan::choices::{Choices, UpdatedPlan, mask_secrets};
pub use plan::versions::{ScriptFile, Versions};
pub use plan::{Accuracy, Plan, PolicyChoice, Samples};
pub use refusal::Refusal;
pub use report::decision_log::sentence;
pub use report::{CandidateReport, DecisionReport, Fate, JobState, Report};
pub use sizing::sample_store::SampleStore;
pub use stored::job_record::{JobRecord, StoredReport};
pub use stored::manifest::stored_topology;
pub use stored::start_times;
