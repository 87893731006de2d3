//! A spout that reads standard input.

use isobar_dataflow::Splitting;
use isobar_dataflow::{Operator, Registry, Result, SourcePlan, TableSpec};
use isobar_security::Sandbox;

use crate::connector::CONNECTOR;
use crate::format::{self, Cutter, TextFormat};
use crate::pipe::Pipe;
use crate::{Connector, OptionSpec, Options, PlanSource, Planned};

const KIND: &str = "stdin";
const NAME: &str = "standard input";

/// `stdin`.
pub struct Stdin;

impl Connector for Stdin {
    fn name(&self) -> &'static str {
        KIND
    }

    fn options(&self) -> Vec<OptionSpec> {
        vec![format::options::FORMAT.spec("`csv`, `json`, `debezium-json` or `raw`.")]
    }

    fn register(&self, registry: &mut Registry, _: Option<&Sandbox>) {
        registry.add_spout(KIND, open);
    }

    fn source(&self) -> Option<PlanSource> {
        Some(plan)
    }
}

fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
    if options.sandbox.is_some() {
        return Err(options
            .error(&CONNECTOR, format!("a submitted job has no {NAME}; read a file, or use `isobar run`")));
    }
    let format = format::plan_text(table, wanted, options)?;
    Ok(SourcePlan {
        identity: KIND.into(),
        operator: Operator::new(KIND, &format),
        description: format!("read {NAME} as {}", format.name()),
        bounded: false,
        backlogged: false,
        exclusive: Some(NAME.into()),
        splitting: Splitting::None,
    })
}

fn open(format: TextFormat) -> Result<Pipe> {
    let cutter = Cutter::new(&format, NAME.into(), Some(0));
    Ok(Pipe::new(cutter, Box::new(move || format.transcode(Box::new(std::io::stdin())))))
}
