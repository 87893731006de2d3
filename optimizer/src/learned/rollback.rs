//! Checks a move that was made to save, undoes it if it did harm, and remembers not to repeat it.

use std::collections::VecDeque;
use std::time::Duration;

use isobar_types::display::span;

use super::baseline::Baseline;
use super::estimate::Usage;
use super::window::WindowTotals;
use crate::models::slide;
use crate::{Job, Room, Sizing};

/// How many windows a move is watched for.
const WINDOWS: usize = 3;
/// A move did harm if it cost this many times what staying would have, in two windows.
const DEARER: f64 = 1.25;
const BAN: Duration = Duration::from_secs(600);
const MAX_BANS: usize = 16;

#[derive(Default)]
pub struct RollbackGuard {
    watched: Option<Watched>,
    bans: VecDeque<Ban>,
}

struct Watched {
    /// Of the sizing that was left.
    before: Baseline,
    to: Sizing,
    /// The rate that it was chosen to bear, and the one that it met.
    ready_for: f64,
    rate: f64,
    windows: usize,
    dear_windows: usize,
    harm: Option<String>,
}

struct Ban {
    from: Sizing,
    to: Sizing,
    rate: f64,
    until: Duration,
    harm: String,
}

/// Every setting as a number.
fn settings(sizing: &Sizing) -> impl Iterator<Item = u128> {
    let counts = sizing.executors.iter().copied().chain(sizing.fused.iter().map(|it| usize::from(*it)));
    let counts = counts.chain([sizing.batch_rows, sizing.workers]).map(|it| it as u128);
    counts.chain([sizing.linger, sizing.queue].map(|it| it.as_micros()))
}

impl RollbackGuard {
    pub fn begin(&mut self, before: &Baseline, chosen: &Sizing, ready_for: f64) {
        let (rate, windows, dear_windows, harm) = Default::default();
        let (before, to) = (before.clone(), chosen.clone());
        self.watched = Some(Watched { before, to, ready_for, rate, windows, dear_windows, harm });
    }

    pub fn observe(&mut self, job: &Job, room: &Room, window: &WindowTotals, current: &Sizing) {
        // More input than was planned for is not the move's fault.
        self.watched
            .take_if(|it| it.to != *current || it.windows >= WINDOWS || window.highest_rate() > it.ready_for);
        let Some(watched) = &mut self.watched else { return };
        (watched.rate, watched.windows) = (window.arrived / window.seconds, watched.windows + 1);
        // Memory is left out, since state that grows would be blamed on the move.
        let staying = Usage::of(job, &watched.before, &watched.before.sizing, watched.rate);
        let cost = |cores: f64| room.cost(job, cores, staying.memory_bytes);
        let factor = cost(window.cpu / window.seconds) / cost(staying.cores);
        // One thread does all that several did and no more, so there only the machine can be to blame.
        let has_joined = current.threads() == 1 && watched.before.sizing.threads() > 1;
        watched.dear_windows += usize::from(factor > DEARER && window.is_whole() && !has_joined);
        watched.harm = match window.latency().filter(|latency| *latency > job.objective.latency) {
            Some(latency) => Some(format!("{} latency rose to {}", job.objective.statistic, span(latency))),
            None if window.kept_up() == Some(false) => Some("the job fell behind".into()),
            None => {
                (watched.dear_windows >= 2).then(|| format!("it cost {:.0}% more", (factor - 1.0) * 100.0))
            }
        };
    }

    /// What to go back to and the reason, if the move did harm.
    pub fn take_verdict(&mut self, at: Duration) -> Option<(Baseline, String)> {
        let Watched { before, to, rate, harm, .. } = self.watched.take_if(|it| it.harm.is_some())?;
        let (from, harm) = (before.sizing.clone(), harm?);
        slide(&mut self.bans, Ban { from, to, rate, until: at + BAN, harm: harm.clone() }, MAX_BANS);
        Some((before, harm))
    }

    /// Why not, if the candidate goes as far as a harmful move did in everything that it changed, at a like rate.
    pub fn ban(&self, at: Duration, candidate: &Sizing, rate: f64) -> Option<String> {
        let repeats = |ban: &&Ban| {
            let mut all = settings(&ban.from).zip(settings(&ban.to)).zip(settings(candidate));
            all.all(|((from, to), next)| from == to || next == to || (next > to) == (to > from))
        };
        let ban = self.bans.iter().filter(|ban| at < ban.until && rate > ban.rate / 2.0).find(repeats)?;
        Some(format!("a move like it was undone, because {}", ban.harm))
    }
}
