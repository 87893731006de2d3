//! A spout that reads standard input.

use isobar_dataflow::{Operator, Result, SourcePlan, TableSpec};

use crate::format::{self, Cutter, Format};
use crate::options::error;
use crate::pipe::Pipe;
use crate::{Options, Planned};

pub const KIND: &str = "stdin";
const NAME: &str = "standard input";

pub fn plan(table: &TableSpec, wanted: &[usize], options: &mut Options) -> Planned<SourcePlan> {
    if options.sandbox.is_some() {
        return Err(error(
            "connector",
            format!("a submitted job has no {NAME}; read a file, or use `isobar run`"),
        ));
    }
    let format = Format::plan(format::name(&[], options)?, table, wanted, options)?;
    Ok(SourcePlan {
        identity: KIND.into(),
        operator: Operator::new(KIND, &format),
        description: format!("read {NAME} as {}", format.name()),
        bounded: false,
        backlogged: false,
        exclusive: Some(NAME),
    })
}

pub fn open(format: Format) -> Result<Pipe> {
    let cutter = Cutter::new(&format, NAME.into(), Some(0));
    Ok(Pipe::new(cutter, Box::new(move || format.transcode(Box::new(std::io::stdin())))))
}
