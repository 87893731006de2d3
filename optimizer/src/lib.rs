//! The control loop's logic: a [`Sample`] in, perhaps a [`Decision`] out.
//!
//! There is no clock, I/O or engine here, so the [`simulator`] can play days of load in a moment.
//! [`Learned`] sizes a job by what its [`models`] have learned, and [`Rates`] by measured rates alone.
//! [`Drill`] resizes a job at random to show that doing so is safe.
//!
//! # The source, in reading order
//!
//! - What a policy is given: the `job`, its `room`, and each `sample`. `sizing` says what a job allows.
//! - `policy`: the one trait, and what it returns. `announcer` spaces that out.
//! - `rates`: the simplest real policy. It turns samples into `load`, perhaps over a `sliding_window`, and then
//!   decides `scaling`, `fusion` and `batching`. `peaks` remembers how high the load has been.
//! - [`models`], and `learned`, which uses them.
//! - `drill` and [`simulator`]: for trying the engine and the policies.

mod announcer;
mod batching;
mod drill;
mod fusion;
mod job;
mod learned;
mod load;
pub mod models;
mod peaks;
mod policy;
mod rates;
mod room;
mod sample;
mod scaling;
pub mod simulator;
mod sizing;
mod sliding_window;

pub use drill::Drill;
pub use isobar_dataflow::Sizing;
pub use job::{Job, LearnedModels, Limits, Objective, Rules, Stage, Statistic};
pub use learned::{
    Basis, Insight, Learned, LoadPrediction, ModelInsight, ProfilePolicy, SampleHistory, StoredTrainingData,
    TrainingData, TrainingDataVersion1,
};
pub use policy::{Assessment, Decision, Off, Policy};
pub use rates::Rates;
pub use room::{Elasticity, Room};
pub use sample::{Sample, StageSample, Supply, WorkerSample};

/// Zero if there is no whole.
fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
