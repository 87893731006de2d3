//! Frequent itemsets: monitors summarise the transactions of their shards, and one root adds the summaries up.

use std::time::Duration;

use isobar_mining::itemsets::{self as mining, Synopsis};
use serde::{Deserialize, Serialize};

use super::deal::Line;
use crate::api::{Bolt, Component, Context, Declaration, Parameter, Result, Row, Rows, Value};

const SYNOPSIS: [&str; 2] = ["synopsis BYTES", "tolerance DOUBLE"];
/// The steps in the tolerance's range. Finer ones would only follow the noise of work that comes in bursts.
const INCREMENTS: f64 = 100.0;

/// A tolerance near the support would hide frequent itemsets, so it is held to half of that.
fn capped_tolerance(tolerance: f64, support: f64) -> f64 {
    tolerance.min(support / 2.0)
}

/// Mines each shard's transactions a batch at a time, and emits a synopsis of each batch.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Monitor {
    support: f64,
    min_tolerance: f64,
    max_tolerance: f64,
    /// Where it starts, or 0 for the least.
    initial_tolerance: f64,
    /// What stands between a transaction's items. If it is empty, any white space does.
    separator: String,
}

impl Component for Monitor {
    const CLASS: &'static str = "isobar.mining.ItemsetMonitor";

    fn declare(&self, declaration: &mut Declaration) {
        let Self { support, min_tolerance, max_tolerance, initial_tolerance, .. } = *self;
        let most = capped_tolerance(max_tolerance, support);
        let least = if min_tolerance < most { min_tolerance } else { most / 2.0 };
        let range = Parameter::lower_is_accurate("tolerance", min_tolerance, max_tolerance)
            .and_then(|_| Parameter::lower_is_accurate("tolerance", least, most))
            .and_then(|range| range.with_increment((most - least) / INCREMENTS))
            .and_then(|range| {
                if initial_tolerance == 0.0 { Ok(range) } else { range.with_initial(initial_tolerance) }
            });
        declaration.reads(Line::FIELDS).emits(SYNOPSIS).adapts(range);
        if let Some(why) =
            mining::Root::new(support, most).err().or(mining::Monitor::new(min_tolerance).err())
        {
            declaration.refuse(why.to_string());
        }
    }
}

impl Bolt for Monitor {
    type State = Option<mining::Monitor>;

    fn process_batch(&mut self, rows: Rows, context: &mut Context<Self::State>) -> Result {
        let tolerance = context.parameter();
        let mut monitor = context.take_state().map_or_else(|| mining::Monitor::new(tolerance), Ok)?;
        monitor.set_tolerance(tolerance)?;
        for row in rows.iter() {
            let text: &str = row.get("line")?;
            let synopsis = match self.separator.as_str() {
                "" => monitor.insert(text.split_ascii_whitespace()),
                separator => {
                    monitor.insert(text.split(separator).map(str::trim).filter(|item| !item.is_empty()))
                }
            };
            if let Some(synopsis) = synopsis {
                send(&synopsis, context)?;
            }
        }
        *context.state() = Some(monitor);
        Ok(())
    }

    fn finish(&mut self, context: &mut Context<Self::State>) -> Result {
        context.take_state().map_or(Ok(()), |mut monitor| send(&monitor.flush(), context))
    }
}

fn send(synopsis: &Synopsis, context: &mut Context<Option<mining::Monitor>>) -> Result {
    let tolerance = context.parameter();
    context.emit((postcard::to_stdvec(synopsis)?, tolerance));
    Ok(())
}

/// Emits the frequent itemsets when the input ends, and perhaps before.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Root {
    support: f64,
    max_tolerance: f64,
    every_seconds: u32,
    /// Whether each row also has the most that its count can be, and the tolerance that is in force.
    details: bool,
}

impl Component for Root {
    const CLASS: &'static str = "isobar.mining.ItemsetRoot";

    fn declare(&self, declaration: &mut Declaration) {
        let fields = ["items JSON", "count BIGINT", "at_most BIGINT", "tolerance DOUBLE"];
        declaration.reads(SYNOPSIS).emits(fields.into_iter().take(if self.details { 4 } else { 2 }));
        if self.every_seconds > 0 {
            declaration.ticks(Duration::from_secs(self.every_seconds.into()));
        }
    }
}

impl Bolt for Root {
    /// With the tolerance of the last synopsis.
    type State = Option<(mining::Root, f64)>;

    fn process(&mut self, row: Row, context: &mut Context<Self::State>) -> Result {
        let new = || mining::Root::new(self.support, capped_tolerance(self.max_tolerance, self.support));
        let mut root = context.take_state().map_or_else(new, |(root, _)| Ok(root))?;
        root.absorb(postcard::from_bytes(row.get("synopsis")?)?)?;
        *context.state() = Some((root, row.get("tolerance")?));
        Ok(())
    }

    fn on_tick(&mut self, context: &mut Context<Self::State>) -> Result {
        let Some((root, tolerance)) = context.state() else { return Ok(()) };
        let report = root.report()?;
        let tolerance = *tolerance;
        for found in report.itemsets {
            let mut values: Vec<Value> =
                vec![serde_json::to_string(&found.items)?.into(), (found.count as i64).into()];
            if self.details {
                values.extend([(found.at_most as i64).into(), tolerance.into()]);
            }
            context.emit(values);
        }
        Ok(())
    }

    fn finish(&mut self, context: &mut Context<Self::State>) -> Result {
        self.on_tick(context)
    }
}
