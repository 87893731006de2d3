//! `isobar explain`: a topology as text, and what it would use at a given rate.

mod flink_export;

use clap::{Args, ValueEnum};
use isobar_connectors::ResultStyle;
use isobar_nimbus::Plan;
use isobar_optimizer::{LoadPrediction, SampleHistory};
use isobar_types::display::{count, megabytes, span};

use crate::failure::Failure;
use crate::machine;
use crate::output::{decisions, print, topology};
use crate::planning::arguments::ScriptArguments;
use crate::planning::prediction::{self, load_history};
use crate::planning::settings::values::positive;
use crate::planning::source::Source;

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    script: ScriptArguments,
    /// Also predict the CPU and memory for this many rows a second, and whether the objective would hold
    #[arg(long, value_name = "N", value_parser = positive)]
    rate: Option<f64>,
    /// Predict from the samples under this folder [default: your data folder]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<String>,
    /// Print the script as this engine takes it, with the parallelism that was learned
    #[arg(long = "for", value_name = "ENGINE")]
    engine: Option<Engine>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Engine {
    Flink,
}

impl Explain {
    pub fn execute(self) -> Result<(), Failure> {
        let plan = self.script.plan(ResultStyle::default(), self.state_dir.as_deref())?;
        if let Some(Engine::Flink) = self.engine {
            return self.export(&plan);
        }
        print(&topology::describe(&plan));
        if let Some(rate) = self.rate {
            print(&predict(&plan, &load_history(&plan)?, rate));
        }
        Ok(())
    }

    fn export(&self, plan: &Plan) -> Result<(), Failure> {
        let source = Source::read(&self.script.file)?;
        let history = load_history(plan)?;
        if source.is_flux() {
            return Err(Failure::refused("only SQL can go to Flink, and this is a topology"));
        }
        let sizing = match self.rate {
            Some(rate) => Some(prediction::at_rate(plan, &history, rate).weighed.remove(0).sizing),
            None => history.first_sizing(&plan.job, &machine::room(), None),
        };
        let widest = sizing.and_then(|sizing| sizing.executors.into_iter().max());
        let export = flink_export::for_flink(
            &source.into_text(),
            &self.script.settings,
            widest.or(plan.job.initial_executors).unwrap_or(1),
        );
        for what in &export.own {
            tracing::warn!("Only isobar has this, in the statement at {what}.");
        }
        print(&export.script);
        Ok(())
    }
}

fn predict(plan: &Plan, history: &SampleHistory, rate: f64) -> String {
    let LoadPrediction { basis, weighed } = prediction::at_rate(plan, history, rate);
    let best = &weighed[0];
    let verdict = match &best.objection {
        Some(why) => format!("is not feasible on this machine: at best, {why}"),
        None => format!(
            "is feasible, with a {} latency of about {}",
            plan.job.objective.statistic,
            span(best.latency)
        ),
    };
    let basis = prediction::describe_basis(basis, history);
    format!(
        "\nAt {} rows/s the job should use {:.3} cores of CPU and {} of memory.\nThe objective {verdict}.\nThis rests on {basis}.\n\n{}",
        count(rate),
        best.cores,
        megabytes(best.memory_bytes),
        decisions::candidates(&prediction::candidate_reports(plan, &weighed))
    )
}
