//! Which stages share an executor. Sharing saves wake-ups, and caps the chain at one core.

use isobar_types::display::{count, percent};

use crate::load::Load;
use crate::{Job, Sizing};

/// Stages are fused only if together they stayed below this load.
const FUSE_BELOW: f64 = 0.5;

/// Sets `next.fused`, given each stage's recent peak load if it is known. Returns the reason for a
/// change that `next.executors` did not force.
pub fn choose(job: &Job, load: &Load, peaks: &[Option<f64>], next: &mut Sizing) -> Option<String> {
    // Each stage's chain is known by its first stage, under which the chain's load is added up.
    let mut heads: Vec<usize> = (0..job.stages.len()).collect();
    let mut with_backlog: Vec<f64> = load.stages.iter().map(|stage| stage.with_backlog).collect();
    let mut peaks = peaks.to_vec();
    let mut because = None;
    for (at, stage) in job.stages.iter().enumerate() {
        if !job.can_fuse(next, at) {
            next.fused[at] = false;
            continue;
        }
        let head = heads[stage.inputs[0]];
        let together = with_backlog[head] + with_backlog[at];
        let peak = peaks[head].zip(peaks[at]).map(|(chain, own)| chain + own);
        let fuse = match next.fused[at] {
            _ if job.cores == 1 => true,
            true => together <= job.rules.grow_above,
            false => peak.is_some_and(|peak| peak.max(together) <= FUSE_BELOW),
        };
        if fuse != std::mem::replace(&mut next.fused[at], fuse) {
            let rate = count(load.demand);
            because =
                Some(format!("at {rate} rows/s they would keep one executor {} busy", percent(together)));
        }
        if fuse {
            heads[at] = head;
            with_backlog[head] = together;
            peaks[head] = peak;
        }
    }
    because
}
