//! `isobar optimizer`: the control loop's models and policies, on a user's tables and traces.
//!
//! [`regress`] and [`classify`] read a [`table`]. [`simulate`] reads a load trace, and [`samples`] a sample store.

mod classify;
mod regress;
mod samples;
mod simulate;
mod table;

use clap::Subcommand;
use serde_json::Value;

use crate::failure::Failure;
use crate::output::print;

#[derive(Subcommand)]
pub enum Command {
    /// Score the regressors and their ensemble on a table, predicting each row before learning it
    Evaluate(regress::Evaluate),
    /// Fit a classifier to one table, and test it on another
    Classify(classify::Classify),
    /// Look for the row with the least value, in few trials
    Search(regress::Search),
    /// Play a load trace through a policy, on a simulated job and cluster
    Simulate(simulate::Simulate),
    /// Print the measurements in a folder of samples, as a line of JSON for each query
    Samples(samples::Samples),
}

/// A result as JSON, and as text for people.
struct Answer {
    json: Value,
    text: String,
}

impl Command {
    pub fn execute(self) -> Result<(), Failure> {
        let (is_json, answer) = match self {
            Self::Evaluate(evaluate) => (evaluate.input.json, evaluate.execute()),
            Self::Classify(classify) => (classify.input.json, classify.execute()),
            Self::Search(search) => (search.input.json, search.execute()),
            Self::Simulate(simulate) => (simulate.json, simulate.execute()),
            Self::Samples(samples) => return samples.execute(),
        };
        let Answer { json, text } = answer.map_err(Failure::refused)?;
        print(&if is_json { format!("{json}\n") } else { text });
        Ok(())
    }
}
