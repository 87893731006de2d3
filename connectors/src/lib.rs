//! Where rows come from and go to.
//!
//! A connector is a file with a `plan` function, which checks a table's options, and the spout or sink
//! that the plan names. This file lists them. `format` turns bytes into columns for those that read text.

mod blackhole;
mod console;
mod datagen;
mod filesystem;
mod format;
mod options;
mod pipe;
mod print;
mod results;
mod stdin;

use isobar_dataflow::{Connectors, Field, OptionError, Registry, SinkPlan, SourcePlan, TableSpec};

use options::Options;
pub use results::{ResultFormat, ResultStyle};

type Planned<T> = Result<T, OptionError>;
type PlanSource = fn(&TableSpec, &[usize], &mut Options) -> Planned<SourcePlan>;
type PlanSink = fn(&TableSpec, &mut Options) -> Planned<SinkPlan>;

const SOURCES: [(&str, PlanSource); 3] =
    [(datagen::KIND, datagen::plan), (filesystem::KIND, filesystem::plan), (stdin::KIND, stdin::plan)];
const SINKS: [(&str, PlanSink); 2] = [(blackhole::KIND, blackhole::plan), (print::KIND, print::plan)];

pub fn register(registry: &mut Registry) {
    registry.add_spout(datagen::KIND, Ok::<datagen::Datagen, _>);
    registry.add_spout(filesystem::KIND, filesystem::Files::open);
    registry.add_spout(stdin::KIND, stdin::open);
    registry.add_bolt(blackhole::KIND, Ok::<blackhole::Blackhole, _>);
    registry.add_bolt(print::KIND, Ok::<print::Print, _>);
    registry.add_bolt(results::KIND, |parameters| Ok(results::Results::new(parameters)));
}

/// The connectors that come with isobar.
#[derive(Default)]
pub struct BuiltIn {
    pub results: ResultStyle,
}

impl Connectors for BuiltIn {
    fn source(&self, table: &TableSpec, wanted: &[usize]) -> Planned<SourcePlan> {
        let mut options = Options::new(table);
        let plan = choose(&SOURCES, "read from", &mut options)?(table, wanted, &mut options)?;
        options.finish().map(|()| plan)
    }

    fn sink(&self, table: &TableSpec) -> Planned<SinkPlan> {
        let mut options = Options::new(table);
        let plan = choose(&SINKS, "write to", &mut options)?(table, &mut options)?;
        options.finish().map(|()| plan)
    }

    fn results(&self, columns: &[Field], updating: bool, bounded: bool) -> SinkPlan {
        results::plan(self.results, columns, updating, bounded)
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
