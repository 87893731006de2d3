//! `isobar explain`: a topology as text, and what it would use at a given rate.

mod flink_export;

use clap::{Args, ValueEnum};
use isobar_connectors::ResultStyle;
use isobar_nimbus::Plan;
use isobar_security::terminal::printable_lines;
use isobar_server::api::{Draft, Explanation, Fault, Script};
use isobar_sql::{Position, SqlError};
use reqwest::Method;

use crate::client::{Api, Server};
use crate::failure::Failure;
use crate::machine;
use crate::output::{print, print_json, topology, warn_all};
use crate::planning::arguments::ScriptArguments;
use crate::planning::prediction::{self, load_history};
use crate::planning::settings::values::positive;
use crate::planning::source::Source;

// ISOBAR_SERVER alone does not send a script to a server, whose paths and samples are not the user's.
#[derive(Args)]
#[command(mut_arg("server", |server| {
    server.env(None).conflicts_with_all(["engine", "state_dir"]).help("Have this server plan it, and not this process")
}))]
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
    #[command(flatten)]
    server: Server,
}

#[derive(Clone, Copy, ValueEnum)]
enum Engine {
    Flink,
}

impl Explain {
    pub fn execute(self) -> Result<(), Failure> {
        match self.server.if_named() {
            Some(server) => self.on_server(server),
            None if self.server.json => Err(Failure::refused("--json needs --server")),
            None => self.here(),
        }
    }

    fn on_server(&self, server: &Server) -> Result<(), Failure> {
        let explained = explain_on_server(&server.connect()?, &self.script.for_server()?, self.rate)?;
        warn_all(&explained.warnings);
        if server.json {
            print_json(&explained);
        } else {
            print(&printable_lines(&explained.text.unwrap_or_default()));
        }
        Ok(())
    }

    fn here(&self) -> Result<(), Failure> {
        let script = self.script.flags.read(&self.script.file)?;
        let plan = script.plan(ResultStyle::default(), self.state_dir.as_deref())?;
        match self.engine {
            Some(Engine::Flink) => self.export(script.source, &plan),
            None => topology::explain(&plan, self.rate).map(|text| print(&text)),
        }
    }

    fn export(&self, source: Source, plan: &Plan) -> Result<(), Failure> {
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
            &self.script.flags.settings,
            widest.or(plan.job.initial_executors).unwrap_or(1),
        );
        for what in &export.own {
            tracing::warn!("Only isobar has this, in the statement at {what}.");
        }
        print(&export.script);
        Ok(())
    }
}

/// Fails with the script's first fault, if it has any.
pub fn explain_on_server(api: &Api, script: &Script, rate: Option<f64>) -> Result<Explanation, Failure> {
    let draft = Draft { script: script.clone(), rate, as_text: true };
    let mut explained: Explanation = api.call(Method::POST, "/explain", &draft)?;
    match explained.faults.drain(..).next() {
        None => {}
        Some(Fault { message, at: None }) => return Err(Failure::Refused(message)),
        Some(Fault { message, at: Some([line, column]) }) => {
            let source = Source::new(script.file.as_deref().unwrap_or_default(), &script.text)?;
            return Err(source.refuse(&SqlError { at: Position { line, column }, message }));
        }
    }
    Ok(explained)
}
