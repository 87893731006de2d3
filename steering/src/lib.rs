//! Sizes the jobs of another engine with the policies that size isobar's own.
//!
//! An [`Engine`] gives a [`JobReading`] of a job's plan and counters, and can rescale it. An [`Autoscaler`] turns two
//! readings into the optimizer's sample, keeps what the policy proposes within the user's [`Bounds`], and
//! sees a move through. It keeps nothing that a later one would need, so it can be killed at any moment.
//!
//! Read `engine`, then `measure`, `trial`, `bounds` and `autoscaler`. The two engines are `flink` and `storm`.

mod autoscaler;
mod bounds;
mod engine;
mod error;
mod flink;
mod measure;
mod storm;
mod trial;

pub use autoscaler::{Autoscaler, AutoscalerOptions, Move, ScalingEvent};
pub use bounds::Bounds;
pub use engine::{BusyTime, Counters, Engine, JobReading, Limit, ListedJob, Vertex};
pub use error::{Error, Result};
pub use flink::{Credentials, Flink};
pub use storm::Storm;
