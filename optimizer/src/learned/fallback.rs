//! Where `learned` has nothing to weigh, or nothing that will do, the rate model decides.

use std::time::Duration;

use isobar_types::display::megabytes;

use super::{Learned, choice, fan_in, single_thread};
use crate::batching::MAX_ROWS;
use crate::load::Load;
use crate::rates::Proposal;
use crate::{Decision, Room, Sizing};

/// What is known when no candidate is feasible.
#[derive(Clone, Copy)]
pub struct Infeasible {
    /// Of the candidate that failed least.
    pub memory_bytes: f64,
    /// The largest batches that stay quick.
    pub batch_rows: usize,
}

impl Learned {
    /// What the rate model would do, on as many machines as that needs.
    pub(super) fn fall_back(
        &mut self,
        at: Duration,
        load: &Load,
        current: &Sizing,
        room: &Room,
        infeasible: Option<Infeasible>,
    ) -> (Option<Decision>, Option<String>) {
        let is_tight = current.threads() == 1 && single_thread::needs_no_margin(&self.job, load);
        self.rates.job.rules.grow_above =
            if is_tight { single_thread::bearable(&self.job, load) } else { self.job.rules.grow_above };
        // The rate model does not know what the largest batches save.
        let large = infeasible.map(|it| it.batch_rows).filter(|rows| *rows > MAX_ROWS && load.is_behind());
        self.rates.job.pinned_batch_rows = self.job.pinned_batch_rows.or(large);
        let Proposal { sizing: mut next, mut reasons, trouble } = self.rates.choose(at, load, current);
        if let Some(rows) = large.filter(|rows| *rows > current.batch_rows) {
            next.batch_rows = rows;
            reasons.push("the job is behind, and rows that share a key cost less in one batch".into());
        }
        reasons.extend(fan_in::relieve(&self.job, load, current, &mut next));
        let cores: f64 = load.stages.iter().map(|stage| stage.with_backlog * stage.on_core).sum();
        let workers = room.workers_for(&self.job, cores / choice::TARGET, 0.0);
        if workers > current.workers && !load.unlimited {
            next.workers = workers;
            reasons.push(format!("the input needs {cores:.1} cores"));
        }
        let most = room.memory_for(&self.job, room.most_workers(&self.job));
        let short_of_memory =
            infeasible.filter(|it| it.memory_bytes > most * choice::MEMORY_SHARE).map(|it| {
                let (needed, enough) = (megabytes(it.memory_bytes), megabytes(it.memory_bytes * 1.5));
                format!(
                    "the job needs {needed} of the {} of memory that it has; give it {enough}",
                    megabytes(most)
                )
            });
        ((next != *current).then(|| Decision::by_rule(next, reasons.join("; "))), trouble.or(short_of_memory))
    }
}
