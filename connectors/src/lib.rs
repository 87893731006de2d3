//! Where rows come from and go to.
//!
//! A connector is a file with a `plan` function, which checks a table's options, and the spout or sink
//! that the plan names. This file lists them. `format` turns bytes into columns and back, and the
//! sinks of services share an `outlet`.

mod blackhole;
mod console;
mod datagen;
mod filesystem;
mod format;
mod kafka;
mod nexmark;
mod options;
mod outlet;
mod pipe;
mod postgres;
mod print;
mod results;
mod stdin;
mod stored;

use isobar_dataflow::{
    Changes, Component, Connectors, LookupPlan, Operator, OptionError, Registry, ResultSpec, Role, SinkPlan,
    SourcePlan, TableSpec,
};
use isobar_security::Sandbox;

pub use format::sheet::{Sheet, SheetOptions};
use options::Options;
pub use results::{ResultFormat, ResultStyle, table};

type Planned<T> = Result<T, OptionError>;
type PlanSource = fn(&TableSpec, &[usize], &mut Options) -> Planned<SourcePlan>;
type PlanSink = fn(&TableSpec, &mut Options) -> Planned<SinkPlan>;

const SOURCES: [(&str, PlanSource); 7] = [
    (kafka::KIND, kafka::plan_source),
    (kafka::UPSERT, kafka::plan_source),
    (postgres::KIND, postgres::plan_source),
    (datagen::KIND, datagen::plan),
    (nexmark::KIND, nexmark::plan),
    (filesystem::KIND, filesystem::plan_source),
    (stdin::KIND, stdin::plan),
];
const SINKS: [(&str, PlanSink); 6] = [
    (kafka::KIND, kafka::plan_sink),
    (kafka::UPSERT, kafka::plan_sink),
    (postgres::KIND, postgres::plan_sink),
    (blackhole::KIND, blackhole::plan),
    (filesystem::KIND, filesystem::plan_sink),
    (print::KIND, print::plan),
];

/// The options whose values must never be shown, by how their keys end.
pub fn secret_options() -> impl Iterator<Item = &'static str> {
    [kafka::SECRETS, postgres::SECRETS, format::SECRETS].into_iter().flatten().copied()
}

/// With a sandbox, the connectors touch no file outside it.
pub fn register(registry: &mut Registry, sandbox: Option<Sandbox>) {
    let [files, parts, topics, producers, scans, lookups, upserts] = std::array::from_fn(|_| sandbox.clone());
    registry.add_spout(filesystem::KIND, move |it| filesystem::Files::open(it, files.clone()));
    registry.add_bolt(filesystem::KIND, move |it| filesystem::FileSink::open(it, parts.clone()));
    registry.add_spout(kafka::SOURCE, move |it| kafka::KafkaSource::open(it, topics.as_ref()));
    registry.add_bolt(kafka::SINK, move |it| kafka::open_sink(it, producers.as_ref()));
    registry.add_spout(postgres::SCAN, move |it| Ok(postgres::Scan::new(it, scans.clone())));
    registry.add_bolt(postgres::LOOKUP, move |it| Ok(postgres::Lookup::new(it, lookups.clone())));
    registry.add_bolt(postgres::SINK, move |it| postgres::open_sink(it, upserts.clone()));
    registry.add_spout(datagen::KIND, Ok::<datagen::Datagen, _>);
    registry.add_spout(nexmark::KIND, Ok::<nexmark::Nexmark, _>);
    registry.add_spout(stdin::KIND, stdin::open);
    registry.add_bolt(blackhole::KIND, Ok::<blackhole::Blackhole, _>);
    registry.add_bolt(print::KIND, Ok::<print::Print, _>);
    registry.add_bolt(results::KIND, |parameters| Ok(results::Results::new(parameters)));
}

/// Makes a connector leave no mark: a sink writes nothing, and a source commits no offsets.
pub fn silence(component: &mut Component) {
    let (is_sink, operator) = (matches!(component.role, Role::Sink), &mut component.operator);
    let sinks = [filesystem::KIND, kafka::SINK, postgres::SINK, print::KIND, results::KIND];
    if is_sink && sinks.contains(&operator.kind.as_str()) {
        *operator = Operator::new(blackhole::KIND, &blackhole::Blackhole);
    } else if operator.kind == kafka::SOURCE {
        *operator = kafka::without_commits(operator).expect("invariant: the source has just been planned");
    }
}

/// An error with its causes, which libraries keep out of its own text.
fn explain(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    Vec::from_iter(causes.map(ToString::to_string)).join(": ")
}

/// The connectors that come with isobar.
#[derive(Default)]
pub struct BuiltIn {
    pub results: ResultStyle,
    /// Set on a server.
    pub sandbox: Option<Sandbox>,
}

impl Connectors for BuiltIn {
    fn source(&self, table: &TableSpec, wanted: &[usize]) -> Planned<SourcePlan> {
        let mut options = Options::new(table, self.sandbox.as_ref());
        let plan = choose(&SOURCES, "read from", &mut options)?(table, wanted, &mut options)?;
        options.finish().map(|()| plan)
    }

    fn sink(&self, table: &TableSpec) -> Planned<SinkPlan> {
        let mut options = Options::new(table, self.sandbox.as_ref());
        let plan = choose(&SINKS, "write to", &mut options)?(table, &mut options)?;
        options.finish().map(|()| plan)
    }

    fn changes(&self, table: &TableSpec) -> Changes {
        if is_of(table, kafka::UPSERT) { Changes::Upserts } else { format::changes(table) }
    }

    fn looks_up(&self, table: &TableSpec) -> bool {
        is_of(table, postgres::KIND)
    }

    fn lookup(&self, table: &TableSpec, keys: &[(usize, usize)]) -> Planned<LookupPlan> {
        let mut options = Options::new(table, self.sandbox.as_ref());
        options.ignore(&["connector"]);
        let plan = postgres::plan_lookup(table, keys, &mut options)?;
        options.finish().map(|()| plan)
    }

    fn results(&self, result: &ResultSpec) -> SinkPlan {
        results::plan(self.results, result)
    }
}

fn is_of(table: &TableSpec, connector: &str) -> bool {
    table.options.get("connector").is_some_and(|name| name == connector)
}

fn choose<T: Copy>(known: &[(&str, T)], verb: &str, options: &mut Options) -> Planned<T> {
    let name = options.required("connector")?;
    known.iter().find(|(known, _)| *known == name).map(|(_, plan)| *plan).ok_or_else(|| {
        let names: Vec<_> = known.iter().map(|(name, _)| format!("'{name}'")).collect();
        options::error(
            "connector",
            format!("it is not supported to {verb} the connector '{name}'; use one of {}", names.join(", ")),
        )
    })
}
