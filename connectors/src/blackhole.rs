//! A sink that counts its rows and drops them.

use isobar_dataflow::{Batch, Bolt, Commit, Context, Operator, Result, SinkPlan, TableSpec};
use serde::{Deserialize, Serialize};

use crate::{Options, Planned};

pub const KIND: &str = "blackhole";

pub fn plan(_: &TableSpec, _: &mut Options) -> Planned<SinkPlan> {
    Ok(SinkPlan::stateless(Operator::new(KIND, &Blackhole), "discard"))
}

#[derive(Serialize, Deserialize)]
pub struct Blackhole;

impl Bolt for Blackhole {
    type Entry = ();

    fn process(&mut self, batch: Batch, context: &mut Context<()>) -> Result<()> {
        context.effects.count_written(batch.rows as u64);
        Ok(())
    }
}
