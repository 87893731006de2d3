//! The control loop's logic: a [`Sample`] in, perhaps a [`Decision`] out.
//!
//! There is no clock, I/O or engine here, so the [`simulator`] can play days of load in a moment.
//! [`Learned`] sizes a job by what its [`models`] have learned, and falls back on [`Rates`], which goes by
//! measured rates alone. [`Drill`] resizes a job at random to show that doing so is safe.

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
mod sliding;
mod wording;

pub use drill::Drill;
pub use isobar_dataflow::Sizing;
pub use job::{Job, Limits, Objective, Rules, Stage, Statistic};
pub use learned::{Basis, Experience, Insight, Learned, ModelInsight, Outlook, Past, StoredExperience, Tour};
pub use policy::{Assessment, Decision, Off, Policy};
pub use rates::Rates;
pub use room::Room;
pub use sample::{Sample, StageSample, Supply};
pub use wording::{count, counted, megabytes, span};

/// Zero if there is no whole.
fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
