//! How coarse moves should be, where each is a restart.
//!
//! Following a ramp in small steps would restart the job at every cooldown. So a job that has often restarted of late
//! grows further, and shrinks only by much.

use std::time::Duration;

use crate::{Job, Sizing};

/// A restart counts e times less after this many cooldowns.
const MEMORY: f64 = 60.0;
/// Two recent restarts may be a search for the right size. No more than the next are counted.
const SEARCHING: f64 = 2.0;
const MOST_COUNTED: f64 = 4.0;
/// The factor over the load that growth then allows for, and the share of the executors that a shrink may keep.
const HEADROOM: f64 = 1.6;
const KEPT: f64 = 0.3;

#[derive(Default)]
pub struct RestartDamper {
    restarts: f64,
    /// When the last sample was taken, and of which executors.
    last: Option<(Duration, Vec<usize>)>,
}

impl RestartDamper {
    pub fn observe(&mut self, job: &Job, at: Duration, current: &Sizing) {
        if job.restart.is_some()
            && let Some((then, executors)) = self.last.replace((at, current.executors.clone()))
        {
            let kept = (-(at - then).div_duration_f64(job.cooldown) / MEMORY).exp();
            self.restarts =
                MOST_COUNTED.min(self.restarts * kept + f64::from(executors != current.executors));
        }
    }

    pub fn headroom(&self) -> f64 {
        if self.restarts > SEARCHING { HEADROOM } else { 1.0 }
    }

    /// Why not, if a move that is not needed gives back too little of the stages that it changes.
    pub fn objection(&self, current: &Sizing, candidate: &Sizing) -> Option<String> {
        let changed = current.executors.iter().zip(&candidate.executors).filter(|(now, next)| now != next);
        let (now, next) = changed.fold((0, 0), |sums, (now, next)| (sums.0 + now, sums.1 + next));
        (self.restarts > SEARCHING && next as f64 > now as f64 * KEPT)
            .then(|| "it gives back too little for another restart while the load is changing".into())
    }
}
