//! Where rows come from and go to.
//!
//! A connector is a file with a `plan` function, which checks a table's options, and the spout or sink
//! that the plan names. This file lists them. `format` turns text into columns, and back.

mod blackhole;
mod console;
mod datagen;
mod filesystem;
mod format;
mod nexmark;
mod options;
mod pipe;
mod print;
mod results;
mod stdin;

use isobar_dataflow::{
    Connectors, OptionError, Registry, ResultSpec, Sandbox, SinkPlan, SourcePlan, TableSpec,
};

use options::Options;
pub use results::{ResultFormat, ResultStyle, printable, table};

type Planned<T> = Result<T, OptionError>;
type PlanSource = fn(&TableSpec, &[usize], &mut Options) -> Planned<SourcePlan>;
type PlanSink = fn(&TableSpec, &mut Options) -> Planned<SinkPlan>;

const SOURCES: [(&str, PlanSource); 4] = [
    (datagen::KIND, datagen::plan),
    (nexmark::KIND, nexmark::plan),
    (filesystem::KIND, filesystem::plan_source),
    (stdin::KIND, stdin::plan),
];
const SINKS: [(&str, PlanSink); 3] = [
    (blackhole::KIND, blackhole::plan),
    (filesystem::KIND, filesystem::plan_sink),
    (print::KIND, print::plan),
];

/// With a sandbox, the connectors touch no file outside it.
pub fn register(registry: &mut Registry, sandbox: Option<Sandbox>) {
    let for_sinks = sandbox.clone();
    registry.add_spout(datagen::KIND, Ok::<datagen::Datagen, _>);
    registry.add_spout(filesystem::KIND, move |it| filesystem::Files::open(it, sandbox.as_ref()));
    registry.add_bolt(filesystem::KIND, move |it| filesystem::FileSink::open(it, for_sinks.clone()));
    registry.add_spout(nexmark::KIND, Ok::<nexmark::Nexmark, _>);
    registry.add_spout(stdin::KIND, stdin::open);
    registry.add_bolt(blackhole::KIND, Ok::<blackhole::Blackhole, _>);
    registry.add_bolt(print::KIND, Ok::<print::Print, _>);
    registry.add_bolt(results::KIND, |parameters| Ok(results::Results::new(parameters)));
}

/// Makes a connector's sink write nothing. Any other operator is left as it is.
pub fn silence(operator: &mut isobar_dataflow::Operator) {
    if [filesystem::KIND, print::KIND, results::KIND].contains(&operator.kind.as_str()) {
        *operator = isobar_dataflow::Operator::new(blackhole::KIND, &blackhole::Blackhole);
    }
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

    fn results(&self, result: &ResultSpec) -> SinkPlan {
        results::plan(self.results, result)
    }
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
