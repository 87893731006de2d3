//! Where work runs: which machine has each worker, and which worker each task.
//!
//! A master knows its [`cluster`] only as a trait. Behind it are the [`machines`], onto which workers go by
//! [`packing`], and which jobs divide by [`sharing`]. Within a job, `placement` deals the tasks.

pub mod cluster;
pub mod machines;
pub mod packing;
pub(crate) mod placement;
pub mod sharing;

/// How much of a machine's memory its workers may use. The rest is for the system, and for a limit to be seen in time.
pub const MEMORY_SHARE: f64 = 0.9;
