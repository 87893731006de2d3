//! `isobar optimizer`: the control loop's models and policies, on a user's tables and traces.

mod classify;
mod regress;
mod simulate;
mod table;

use clap::Subcommand;
use serde_json::Value;

use crate::command::print;
use crate::failure::Failure;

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
}

/// A result as JSON, and as text for people.
struct Answer(Value, String);

impl Command {
    pub fn execute(self) -> Result<(), Failure> {
        let (is_json, answer) = match self {
            Self::Evaluate(it) => (it.input.json, it.execute()),
            Self::Classify(it) => (it.input.json, it.execute()),
            Self::Search(it) => (it.input.json, it.execute()),
            Self::Simulate(it) => (it.json, it.execute()),
        };
        let Answer(json, text) = answer.map_err(Failure::Refused)?;
        print(&if is_json { format!("{json}\n") } else { text });
        Ok(())
    }
}
