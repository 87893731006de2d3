//! `isobar explain`: a topology as text, and what it would use at a given rate.

use clap::{Args, ValueEnum};
use isobar_connectors::ResultStyle;
use isobar_dataflow::Role;
use isobar_nimbus::{CandidateReport, Plan, SampleStore};
use isobar_optimizer::{Basis, Outlook, Past, count, counted, megabytes, span};

use crate::command::print;
use crate::failure::Failure;
use crate::job::{ScriptArguments, Source};
use crate::settings::values::positive;
use crate::{decisions, export, machine};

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
        print(&explain(&plan));
        if let Some(rate) = self.rate {
            print(&predict(&plan, &past(&plan)?, rate));
        }
        Ok(())
    }

    fn export(&self, plan: &Plan) -> Result<(), Failure> {
        let (source, past) = (Source::read(&self.script.file)?, past(plan)?);
        if source.is_flux() {
            return Err(Failure::refused("only SQL can go to Flink, and this is a topology"));
        }
        let sizing = match self.rate {
            Some(rate) => Some(outlook(plan, &past, rate).weighed.remove(0).sizing),
            None => past.first_sizing(&plan.job, &machine::room(), None),
        };
        let widest = sizing.and_then(|sizing| sizing.executors.into_iter().max());
        let export = export::for_flink(
            &source.into_text(),
            &self.script.settings,
            widest.or(plan.job.initial_executors).unwrap_or(1),
        );
        export
            .own
            .iter()
            .for_each(|what| tracing::warn!("Only isobar has this, in the statement at {what}."));
        print(&export.script);
        Ok(())
    }
}

pub fn past(plan: &Plan) -> Result<Past, Failure> {
    let load = |store: SampleStore| store.load(|warning| tracing::warn!("{warning}"));
    let loaded = SampleStore::open(plan).and_then(|store| store.map(load).transpose());
    loaded.map(Option::unwrap_or_default).map_err(Failure::refused)
}

/// On this machine, with the sources paced to that rate.
pub fn outlook(plan: &Plan, past: &Past, rate: f64) -> Outlook {
    let mut job = plan.job.clone();
    job.stages.iter_mut().for_each(|stage| stage.backlogged = false);
    job.workers = 1;
    past.outlook(&job, &machine::room(), rate)
}

fn predict(plan: &Plan, past: &Past, rate: f64) -> String {
    let Outlook { basis, weighed } = outlook(plan, past, rate);
    let best = &weighed[0];
    let verdict = match &best.objection {
        Some(why) => format!("is not feasible on this machine: at best, {why}"),
        None => format!(
            "is feasible, with a {} latency of about {}",
            plan.job.objective.statistic,
            span(best.latency)
        ),
    };
    let basis = grounds(basis, past);
    format!(
        "\nAt {} rows/s the job should use {:.3} cores of CPU and {} of memory.\nThe objective {verdict}.\nThis rests on {basis}.\n\n{}",
        count(rate),
        best.cores,
        megabytes(best.memory_bytes),
        decisions::candidates(&Vec::from_iter(
            weighed.iter().map(|it| CandidateReport::new(&plan.topology, it))
        ))
    )
}

/// What a prediction rests on.
pub fn grounds(basis: Basis, past: &Past) -> String {
    match basis {
        Basis::Measured(rate) => {
            let samples = counted(past.own.lessons(), "sample");
            format!("{samples} of this query, the nearest at {} rows/s", count(rate))
        }
        Basis::Borrowed { guessed: 0 } => {
            "components of the same kinds in other queries; `isobar profile` measures this one".into()
        }
        Basis::Borrowed { guessed } => {
            let components = counted(guessed, "component");
            format!(
                "a guess for {components} never yet measured, so it may be far out; run `isobar profile` first"
            )
        }
    }
}

pub fn explain(Plan { topology, job, .. }: &Plan) -> String {
    let sizing = job.initial_sizing();
    let mut lines = Vec::new();
    for (id, component) in topology.iter() {
        let role = match component.role {
            Role::Spout { .. } => "spout",
            Role::Bolt => "bolt",
            Role::Sink => "sink",
        };
        let inputs = component
            .inputs
            .iter()
            .map(|it| format!(", {} grouping from {}", it.grouping, topology[it.from].name));
        let executors =
            if sizing.fused[id.0] { "fused".into() } else { counted(sizing.executors[id.0], "executor") };
        lines.push(format!("{} ({role}, {executors}{})", component.name, inputs.collect::<String>()));
        lines.extend(component.description.iter().map(|line| format!("    {line}")));
    }
    let (objective, rows) = (job.objective, count(sizing.batch_rows as f64));
    lines.push(format!(
        "\nThe objective is a {} latency of {}. Batches start at {rows} rows and {} of linger.\n",
        objective.statistic,
        span(objective.latency),
        span(sizing.linger)
    ));
    lines.join("\n")
}
