//! Where work runs: which machine has each worker, and which worker each task.
//!
//! 1. `supervisors`: the [`SupervisorPool`] of a leader, with the workers on each supervisor.
//! 2. `packing`: which supervisor a new worker goes to, and which worker is worth moving.
//! 3. `sharing`: how many slots each job may have, by its priority.
//! 4. `need`: how many machines the jobs need, and `replicas`: how many pods bring those.
//! 5. `placement`: which of a job's workers runs each task.

mod need;
mod packing;
pub(crate) mod placement;
mod replicas;
mod sharing;
mod supervisors;

pub use packing::{Load, SupervisorState, SupervisorStatus};
pub use replicas::ReplicaPlanner;
pub use sharing::SlotDemand;
pub use supervisors::{ConnectionId, Instruct, SupervisorPool};

/// How much of a machine's memory its workers may use. The rest is for the system, and for a limit to be seen in time.
pub(crate) const MEMORY_SHARE: f64 = 0.9;
