//! A sink that counts its rows and drops them.

use isobar_dataflow::{Batch, Bolt, Commit, Context, Operator, Registry, Result, SinkPlan, TableSpec};
use isobar_security::Sandbox;
use serde::{Deserialize, Serialize};

use crate::{Connector, OptionSpec, Options, PlanSink, Planned};

/// Its name, and the kind of its operator.
pub const KIND: &str = "blackhole";

impl Connector for Blackhole {
    fn name(&self) -> &'static str {
        KIND
    }

    fn options(&self) -> Vec<OptionSpec> {
        Vec::new()
    }

    fn register(&self, registry: &mut Registry, _: Option<&Sandbox>) {
        registry.add_bolt(KIND, Ok::<Self, _>);
    }

    fn sink(&self) -> Option<PlanSink> {
        Some(plan)
    }
}

fn plan(_: &TableSpec, _: &mut Options) -> Planned<SinkPlan> {
    Ok(SinkPlan::stateless(Operator::new(KIND, &Blackhole), "discard").spread(Vec::new()))
}

/// `blackhole`. It has no parameters, so it is its own bolt.
#[derive(Serialize, Deserialize)]
pub struct Blackhole;

impl Bolt for Blackhole {
    type Entry = ();
    const TAKES_DICTIONARIES: bool = true;

    fn process(&mut self, batch: Batch, context: &mut Context<()>) -> Result<()> {
        context.effects.count_written(batch.rows as u64);
        Ok(())
    }
}
