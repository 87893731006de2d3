//! Reports each run of late departures from an airport. From the repository's root:
//!
//! ```text
//! cargo run --release -p airports -- run streaks
//! ```
//!
//! The SQL scripts that it runs can also call `lateness(minutes)`.

mod countdown;

use std::process::ExitCode;

use isobar::{
    Application, Bolt, Builder, Component, Context, Declaration, Grouping, Result, Row, Table, Time,
};
use serde::{Deserialize, Serialize};

/// A departure that is so many minutes behind its schedule counts as late.
const LATE_MINUTES: i64 = 15;

/// Finds runs of at least `flights` departures in a row that are each `minutes` late or more.
#[derive(Serialize, Deserialize)]
struct Streaks {
    minutes: i64,
    flights: i64,
}

/// The run that an airport is in.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Streak {
    since: Time,
    flights: i64,
    worst: i64,
}

impl Component for Streaks {
    const CLASS: &str = "airports.Streaks";

    fn declare(&self, declaration: &mut Declaration) {
        declaration.reads(["sched_dep TIMESTAMP(3)", "dep_delay INT"]);
        declaration.emits(["airport STRING", "since TIMESTAMP(3)", "flights BIGINT", "worst BIGINT"]);
    }
}

impl Bolt for Streaks {
    type State = Streak;

    fn process(&mut self, row: Row, context: &mut Context<Streak>) -> Result {
        match row.get::<Option<i64>>("dep_delay")? {
            // The flight was cancelled.
            None => Ok(()),
            Some(delay) if delay < self.minutes => self.finish(context),
            Some(delay) => {
                let streak = context.state();
                if streak.flights == 0 {
                    streak.since = row.get("sched_dep")?;
                }
                streak.flights += 1;
                streak.worst = streak.worst.max(delay);
                Ok(())
            }
        }
    }

    fn finish(&mut self, context: &mut Context<Streak>) -> Result {
        let Streak { since, flights, worst } = context.take_state();
        if flights >= self.flights {
            let airport = context.key().remove(0);
            context.emit((airport, since, flights, worst));
        }
        Ok(())
    }
}

fn find_streaks(topology: &mut Builder) {
    let flights = Table::new("filesystem")
        .option("path", "${input}")
        .option("format", "csv")
        .option("csv.header", "true");
    topology.set("input", "datasets/data/flights.csv");
    topology.source("flights", flights.columns(["origin STRING", "sched_dep TIMESTAMP(3)", "dep_delay INT"]));
    topology
        .bolt("streaks", Streaks { minutes: LATE_MINUTES, flights: 4 })
        .input("flights", Grouping::Fields(&["origin"]));
}

fn main() -> ExitCode {
    Application::default()
        .connector(countdown::Countdown)
        .function("lateness", ["minutes INT"], "STRING", |row| {
            Ok(if row.get::<i64>("minutes")? >= LATE_MINUTES { "late" } else { "on time" })
        })
        .topology("streaks", |topology| {
            find_streaks(topology);
            topology.results("print").input("streaks", Grouping::Global);
        })
        .topology("streaks-to-files", |topology| {
            find_streaks(topology);
            let files = Table::new("filesystem").option("path", "${output}").option("format", "json");
            topology.sink("files", files).input("streaks", Grouping::Global);
        })
        .main()
}
