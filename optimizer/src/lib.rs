//! The control loop's logic: a [`Sample`] in, perhaps a [`Decision`] out.
//!
//! There is no clock, I/O or engine here, so a test can play hours of load in a moment. [`Rates`] sizes
//! a job from its measured rates, and [`Drill`] resizes it at random to show that doing so is safe.

mod batching;
mod drill;
mod fusion;
mod job;
mod load;
mod policy;
mod rates;
mod sample;
mod scaling;
mod sizing;
mod wording;

pub use drill::Drill;
pub use job::{Job, Objective, Stage, Statistic};
pub use policy::{Decision, Off, Policy};
pub use rates::Rates;
pub use sample::{Sample, StageSample, Supply};
pub use sizing::Sizing;
pub use wording::{count, span};
