//! What larger batches save in a keyed stage, which visits a key's state once for all of its rows in a batch.

use isobar_types::display::MEGABYTE;

use super::baseline::{Baseline, StageCost};
use super::choice::TARGET;
use crate::batching::MAX_ROWS;
use crate::load::Load;
use crate::{Job, Sizing};

/// A visit is taken to cost these CPU seconds, but no more than this many whole rows, and all visits no more than
/// this share of the stage's work.
const SECONDS: f64 = 1e-6;
const MOST_ROWS: f64 = 2.0;
const MOST_SHARE: f64 = 0.75;
/// Some stages gain nothing. So no limit is judged by a lower factor than this, which the margins can make up for.
pub const RELIED_ON: f64 = 0.55;
const LARGEST_ROWS: usize = 65_536;
/// About what a core's cache holds.
const LARGEST_BYTES: f64 = MEGABYTE;

/// Large batches lengthen a migration's pause. So they outgrow the rate model's only if their rows would share keys.
pub fn largest_batch(baseline: &Baseline) -> usize {
    let rows = ((LARGEST_BYTES / baseline.row_bytes) as usize).clamp(MAX_ROWS, LARGEST_ROWS);
    let are_shared = baseline.stages.iter().any(|it| (1.0..it.reach * rows as f64).contains(&it.keys));
    if are_shared { rows } else { MAX_ROWS }
}

/// Whether the job is outgrowing its one thread, which the rate model would leave without trying larger batches.
pub fn may_spare_a_split(baseline: &Baseline, load: &Load) -> bool {
    let is_full = baseline.sizing.threads() == 1 && baseline.busy_per_row() * load.arriving > TARGET;
    is_full && !load.unlimited && largest_batch(baseline) > baseline.sizing.batch_rows.max(MAX_ROWS)
}

/// For each stage, the factor by which a row's cost differs from the baseline's, given the stage's rows a second.
pub fn factors(job: &Job, baseline: &Baseline, sizing: &Sizing, rate: impl Fn(usize) -> f64) -> Vec<f64> {
    let factor = |(at, cost): (usize, &StageCost)| {
        if !job.stages[at].keyed || cost.keys * cost.cpu * rate(at) == 0.0 {
            return 1.0;
        }
        let [then, now] = [&baseline.sizing, sizing].map(|it| visits_a_row(cost, it, rate(at)));
        1.0 + (SECONDS / cost.cpu).min(MOST_ROWS).min(MOST_SHARE / then.max(now)) * (now - then)
    };
    baseline.stages.iter().enumerate().map(factor).collect()
}

/// If every key is as likely as another.
fn visits_a_row(cost: &StageCost, sizing: &Sizing, rate: f64) -> f64 {
    let rows = (sizing.batch_rows as f64 * cost.reach).min(rate * sizing.linger.as_secs_f64()).max(1.0);
    -(-rows / cost.keys).exp_m1() * cost.keys / rows
}
