//! Sizes the jobs of another engine with the policies that size isobar's own.
//!
//! An [`Engine`] gives a [`Reading`] of a job's plan and counters, and can rescale it. A [`Pilot`] turns two
//! readings into the optimizer's sample, keeps what the policy proposes within the user's [`Bounds`], and
//! sees a move through. It keeps nothing that a later pilot would need, so it can be killed at any moment.

mod bounds;
mod engine;
mod flink;
mod measure;
mod pilot;
mod storm;

pub use bounds::Bounds;
pub use engine::{Counters, Engine, Limit, Listed, Reading, Vertex};
pub use flink::{Credentials, Flink};
pub use pilot::{Move, News, Pilot, Terms};
pub use storm::Storm;

/// An error is a sentence without its full stop, which says what is wrong and what to do.
pub type Result<T> = std::result::Result<T, String>;
