//! How fast state grows, and how near that brings a sizing to spilling it.

use std::collections::VecDeque;
use std::time::Duration;

use isobar_types::display::MEGABYTE;

use super::measurement::Measurement;
use super::prior::WORKER_BYTES;
use crate::models::slide;
use crate::{Job, Room, Sizing};

/// The size is noted this often, and so many notes are kept.
const NOTE_EVERY: Duration = Duration::from_secs(2);
const NOTES: usize = 900;
const FEWEST_NOTES: usize = 6;
/// A worker spills above this share of its limit. It never does while its state is less than the next.
const SPILLS_ABOVE: f64 = 0.5;
const NEVER_SPILLED: f64 = 0.05;
/// The share of a machine's memory that its workers may have.
const USABLE: f64 = 0.9;
/// The bytes that a process holds for a byte of state: the least, the most, and those taken while there is too little to tell.
const INFLATION: (f64, f64) = (1.0, 4.0);
const USUAL_INFLATION: f64 = 2.0;
const TELLING_STATE_BYTES: f64 = 16.0 * MEGABYTE;

#[derive(Default)]
pub struct StateGrowth {
    /// When each was taken, and the bytes of state.
    notes: VecDeque<(Duration, f64)>,
    /// Zero unless the state has kept growing.
    pub bytes_per_second: f64,
}

impl StateGrowth {
    /// Compares the peaks of three spans of time, so that windows which fill and empty do not count as growth.
    pub fn observe(&mut self, at: Duration, state_bytes: f64) {
        if self.notes.back().is_some_and(|(then, _)| at - *then < NOTE_EVERY) {
            return;
        }
        slide(&mut self.notes, (at, state_bytes), NOTES);
        if self.notes.len() >= FEWEST_NOTES {
            let span = self.notes.len() / 3;
            let peak = |ago: usize| {
                self.notes.iter().rev().skip(ago * span).take(span).map(|note| note.1).fold(0.0, f64::max)
            };
            let seconds = (at - self.notes[self.notes.len() - 1 - span].0).as_secs_f64();
            self.bytes_per_second = (peak(0) - peak(1)).min(peak(1) - peak(2)).max(0.0) / seconds;
        }
    }

    /// How many times its present size the state will be after `time`.
    pub fn factor_after(&self, time: Duration) -> f64 {
        let now = self.notes.back().map_or(0.0, |note| note.1);
        1.0 + crate::ratio(self.bytes_per_second * time.as_secs_f64(), now)
    }

    /// When the state will spill even on all the machines that the job may have. `None` if it does not grow.
    pub fn spills_in(&self, job: &Job, room: &Room, baseline: &Measurement) -> Option<Duration> {
        let spare = most_state_bytes(job, room, baseline) - baseline.state_bytes();
        Duration::try_from_secs_f64(spare.max(0.0) / self.bytes_per_second).ok()
    }
}

/// The state that the job can hold in memory, on all the machines that it may have.
pub fn most_state_bytes(job: &Job, room: &Room, baseline: &Measurement) -> f64 {
    let workers = room.most_workers(job).min(room.machines);
    let on_machines = workers as f64 * state_room(baseline, USABLE * room.memory_bytes);
    job.limits.max_memory.map_or(on_machines, |limit| on_machines.min(state_room(baseline, limit as f64)))
}

/// The state of the fullest worker, as a share of what it can hold without spilling.
///
/// More workers are no help against a limit on the whole job, so state beyond that limit does not count.
pub fn state_load(job: &Job, room: &Room, baseline: &Measurement, sizing: &Sizing, growth: f64) -> f64 {
    let stages = baseline.stages.iter().zip(&sizing.executors);
    let fullest: f64 = stages
        .map(|(stage, executors)| stage.state_bytes * stage.worker_share(*executors, sizing.workers))
        .sum();
    let resident = job.limits.max_memory.map_or(f64::MAX, |limit| state_room(baseline, limit as f64));
    let growth = growth.min(resident / baseline.state_bytes());
    let sharing = sizing.workers.div_ceil(room.machines) as f64;
    fullest * growth * sharing / state_room(baseline, USABLE * room.memory_bytes)
}

/// The state that a worker with this limit holds before it spills.
fn state_room(baseline: &Measurement, limit_bytes: f64) -> f64 {
    let state = baseline.state_bytes();
    let measured = (baseline.memory_bytes - baseline.sizing.workers as f64 * WORKER_BYTES) / state;
    let inflation =
        if state >= TELLING_STATE_BYTES { measured.clamp(INFLATION.0, INFLATION.1) } else { USUAL_INFLATION };
    ((SPILLS_ABOVE * limit_bytes - WORKER_BYTES) / inflation).max(NEVER_SPILLED * limit_bytes)
}
