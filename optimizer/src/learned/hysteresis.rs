//! When a saving is taken: once it has stood for the job's patience, and what it would have saved meanwhile would
//! have paid for the move.
//!
//! The patience doubles whenever what was given back is soon needed again, so load that swings causes few moves.

use std::time::Duration;

use super::measurement::Measurement;
use crate::peaks::MAX_SHRINK_DELAY;
use crate::{Job, Room, Sizing};

const LEAST_PATIENCE: Duration = Duration::from_secs(1);
/// A regret has no bearing on a rate below this share of the one at which the saving was made.
const FAR_LOWER: f64 = 0.75;
const MOST_DOUBLINGS: u32 = 9;
/// A saving is regretted if it lasts for less than this, or than a restart should.
const WORTHWHILE: Duration = Duration::from_secs(8);
/// A size should last for this long, or for so many times as long as the restart that it takes.
const LEAST_LIFETIME: Duration = Duration::from_secs(1);
const RESTARTS_TO_LAST: u32 = 40;
/// A move counts this many times its pause: for the move back, and for catching up after each.
const PAUSES: f64 = 4.0;
/// A restart counts for more, since it also replays rows, empties caches and may fail.
const RESTART_PAUSES: f64 = 16.0;

/// A live move holds a job for about these seconds, and while state changes workers at this speed on a whole core.
const PAUSE_SECONDS: f64 = 0.02;
const MOVED_BYTES_PER_SECOND: f64 = 250e6;

pub struct Hysteresis {
    /// How many times the patience has been doubled, and the rate of the last saving that was regretted.
    doublings: u32,
    regretted_rate: f64,
    saving: Option<Saving>,
    /// When the job last gave something back, and at what rate.
    released: Option<(Duration, f64)>,
    /// Whether the size was chosen on a guess. The move that corrects it is then a part of its price.
    is_provisional: bool,
    /// Whether the last move that was proposed rests on a guess.
    pub has_guessed: bool,
}

struct Saving {
    since: Duration,
    until: Duration,
    /// The cost that was not saved in that time, multiplied by its seconds.
    forgone: f64,
}

/// How long a size should last to be worth its move.
pub fn least_lifetime(job: &Job) -> Duration {
    job.restart.map_or(LEAST_LIFETIME, |restart| restart * RESTARTS_TO_LAST)
}

impl Hysteresis {
    /// Another engine's job comes at a size that its user has guessed.
    pub fn new(job: &Job) -> Self {
        Self {
            doublings: 0,
            regretted_rate: 0.0,
            saving: None,
            released: None,
            is_provisional: job.restart.is_some(),
            has_guessed: false,
        }
    }

    /// Half of it is spent on the peak that a saving must bear, and half on the saving itself.
    pub fn half_patience(&self, job: &Job, rate: f64) -> Duration {
        let doublings = if rate < FAR_LOWER * self.regretted_rate { 0 } else { self.doublings };
        (LEAST_PATIENCE.max(job.cooldown) * (1 << doublings)).min(MAX_SHRINK_DELAY) / 2
    }

    pub fn is_waiting(&self) -> bool {
        self.saving.is_some()
    }

    /// Whether a move that lowers the cost by `gain` may be made now. It is told of every comparison.
    pub fn allows(&mut self, at: Duration, half_patience: Duration, gain: f64, cost_of_move: f64) -> bool {
        if gain <= 0.0 {
            self.saving = None;
            return false;
        }

        let saving = self.saving.get_or_insert(Saving { since: at, until: at, forgone: 0.0 });
        saving.forgone += gain * (at - saving.until).as_secs_f64();
        saving.until = at;
        at - saving.since >= half_patience && (self.is_provisional || saving.forgone >= cost_of_move)
    }

    /// The sizing has changed, whoever changed it.
    pub fn on_move(&mut self, at: Duration, job: &Job, from: &Sizing, to: &Sizing, rate: f64) {
        self.saving = None;
        self.is_provisional = std::mem::take(&mut self.has_guessed);
        let size = |sizing: &Sizing| (sizing.workers, sizing.threads());
        if size(to) < size(from) || (size(to) == size(from) && to.linger > from.linger) {
            self.released = Some((at, rate));
        } else if let Some((released_at, rate)) = self.released.take() {
            if at - released_at >= WORTHWHILE.max(least_lifetime(job)) {
                self.doublings = self.doublings.saturating_sub(1);
            } else {
                self.doublings = MOST_DOUBLINGS.min(self.doublings + 1);
                self.regretted_rate = rate;
            }
        }
    }
}

/// All that the job reserves stands still while it pauses.
pub fn cost_of_move(job: &Job, room: &Room, baseline: &Measurement, to: &Sizing) -> f64 {
    if let Some(restart) = job.restart {
        return RESTART_PAUSES * restart.as_secs_f64() * room.reserved(job, &baseline.sizing, 0.0);
    }
    let from = baseline.sizing.workers;
    let moved_share = from.abs_diff(to.workers) as f64 / from.max(to.workers) as f64;
    let copying = baseline.state_bytes() * moved_share / (MOVED_BYTES_PER_SECOND * baseline.machine.speed);
    PAUSES * (PAUSE_SECONDS + copying) * room.reserved(job, to, 0.0)
}
