//! CluStream: each shard keeps micro-clusters of its recent points, and the last stage clusters those.

mod features;

use std::collections::BTreeMap;
use std::time::Duration;

use isobar_mining::clustream::{MicroClusters, Summary};
use serde::{Deserialize, Serialize};

use super::deal::Line;
use crate::api::{Bolt, Component, Context, Declaration, Parameter, Result, Row, Rows};
use features::Features;

const SUMMARY: [&str; 3] = ["shard BIGINT", "summary BYTES", "micro_clusters BIGINT"];
/// Finding a point's nearest takes time in proportion.
const MAX_MICRO_CLUSTERS: u32 = 10_000;

/// Keeps the micro-clusters of each shard, and emits their summary every so many lines.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Micro {
    features: Features,
    delimiter: char,
    /// How far back the clusters reach, in lines of the whole input.
    horizon: u64,
    /// The lines of the whole input between two summaries.
    send_every: i64,
    min_micro_clusters: u32,
    max_micro_clusters: u32,
    /// Where it starts, or 0 for the most.
    initial_micro_clusters: u32,
    #[serde(skip)]
    point: Vec<f64>,
}

/// What [`Micro`] keeps for one shard.
#[derive(Clone, Default)]
pub struct Shard {
    pub(crate) micro: Option<MicroClusters>,
    /// The line at which it last sent a summary.
    pub(crate) sent_at: i64,
}

impl Component for Micro {
    const CLASS: &'static str = "isobar.mining.MicroClusters";

    fn declare(&self, declaration: &mut Declaration) {
        let least = self.min_micro_clusters;
        let most = self.max_micro_clusters;
        let initial = self.initial_micro_clusters;
        let range = Parameter::higher_is_accurate("micro-clusters", least.into(), most.into());
        let range = range.and_then(|range| {
            range.with_increment(1.0)?.with_initial(if initial == 0 { most } else { initial }.into())
        });
        declaration.reads(Line::FIELDS).emits(SUMMARY).adapts(range);
        if least == 0 || most > MAX_MICRO_CLUSTERS || self.horizon == 0 || self.send_every <= 0 {
            declaration.refuse(
                "it needs from 1 to 10,000 micro-clusters, and a `horizon` and a `sendEvery` above 0",
            );
        }
    }
}

impl Bolt for Micro {
    type State = Shard;

    fn process_batch(&mut self, rows: Rows, context: &mut Context<Shard>) -> Result {
        let capacity = context.parameter() as usize;
        let mut shard = context.take_state();
        if let Some(micro) = &mut shard.micro {
            micro.set_capacity(capacity)?;
        }
        for row in rows.iter() {
            let line = Line::of(row)?;
            self.features.read(&line, self.delimiter, &mut self.point)?;
            let micro = match &mut shard.micro {
                Some(micro) => micro,
                none => none.insert(MicroClusters::new(self.point.len(), capacity, self.horizon)?),
            };
            micro.insert(&self.point, line.number as u64).map_err(|why| line.error(why))?;
            if line.number - shard.sent_at >= self.send_every {
                shard.sent_at = line.number;
                send(micro, context)?;
            }
        }
        *context.state() = shard;
        Ok(())
    }

    fn finish(&mut self, context: &mut Context<Shard>) -> Result {
        context.take_state().micro.map_or(Ok(()), |micro| send(&micro, context))
    }
}

fn send(micro: &MicroClusters, context: &mut Context<Shard>) -> Result {
    let shard = context.key().pop().unwrap_or_default();
    let capacity = context.parameter() as i64;
    context.emit((shard, postcard::to_stdvec(&micro.summary())?, capacity));
    Ok(())
}

/// Emits the clusters of the horizon, largest first, when the input ends and perhaps before.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Macro {
    clusters: usize,
    every_seconds: u32,
}

/// The last summary that [`Macro`] has had from each shard.
#[derive(Clone, Default)]
pub struct Latest {
    /// By shard.
    pub(crate) summaries: BTreeMap<i64, Summary>,
    pub(crate) micro_clusters: i64,
}

impl Component for Macro {
    const CLASS: &'static str = "isobar.mining.MacroClusters";

    fn declare(&self, declaration: &mut Declaration) {
        declaration.reads(SUMMARY).emits([
            "points BIGINT",
            "radius DOUBLE",
            "micro_clusters BIGINT",
            "centre JSON",
        ]);
        if self.clusters == 0 {
            declaration.refuse("it needs at least one of `clusters`");
        }
        if self.every_seconds > 0 {
            declaration.ticks(Duration::from_secs(self.every_seconds.into()));
        }
    }
}

impl Bolt for Macro {
    type State = Latest;

    fn process(&mut self, row: Row, context: &mut Context<Latest>) -> Result {
        let latest = context.state();
        latest.summaries.insert(row.get("shard")?, postcard::from_bytes(row.get("summary")?)?);
        latest.micro_clusters = row.get("micro_clusters")?;
        Ok(())
    }

    fn on_tick(&mut self, context: &mut Context<Latest>) -> Result {
        let mut all = Summary::default();
        let micro_clusters = context.state().micro_clusters;
        for summary in context.state().summaries.values() {
            all.merge(summary)?;
        }
        for cluster in all.macro_clusters(self.clusters, 0)? {
            context.emit((
                cluster.points as i64,
                cluster.radius(),
                micro_clusters,
                serde_json::to_string(&cluster.centre)?,
            ));
        }
        Ok(())
    }

    fn finish(&mut self, context: &mut Context<Latest>) -> Result {
        self.on_tick(context)
    }
}
