//! Relieves a keyed stage that can grow no more, and spends its time on the tiny batches of many senders.

use crate::load::Load;
use crate::{Job, Sizing};

/// The share of the objective that the linger then takes.
const LINGER_SHARE: f64 = 0.7;

/// Makes the batches rarer in `next`, and returns the reason if that changed it.
pub fn relieve(job: &Job, load: &Load, current: &Sizing, next: &mut Sizing) -> Option<String> {
    let linger = job.objective.latency.mul_f64(LINGER_SHARE);
    if job.pinned_linger.is_some() || current.linger >= linger || load.unlimited {
        return None;
    }
    let mut stages = job.stages.iter().zip(&load.stages).zip(&next.executors);
    let stage = stages.find_map(|((stage, load), &own)| {
        let senders: usize = stage.inputs.iter().map(|input| next.executors[*input]).sum();
        let is_stuck = stage.keyed && own == stage.max_executors && load.with_backlog * load.hottest > 1.0;
        let fill = load.rate * current.linger.as_secs_f64() / (senders * own) as f64;
        (is_stuck && senders > own && fill < current.batch_rows as f64).then_some(stage)
    })?;
    next.linger = linger;
    Some(format!("{} can grow no more, and its many senders do not fill their batches", stage.name))
}
