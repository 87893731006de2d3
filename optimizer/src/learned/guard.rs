//! Watches each move, undoes one that did harm or no good, and remembers not to repeat it.

use std::collections::VecDeque;
use std::time::Duration;

use isobar_types::display::{count, percent};

use super::measurement::Measurement;
use super::prediction::{Costs, Prediction};
use crate::models::slide;
use crate::{Job, Sizing, ratio};

/// A move is watched for this long, and for so many samples if those are longer. Growth has the second to show its worth.
const WATCH: Duration = Duration::from_secs(6);
const WATCHED_SAMPLES: u32 = 3;
const PROBATION: Duration = Duration::from_millis(2500);
/// Growth has helped if the job takes this many times the rows, or uses this many times the CPU and this much more.
const HELPED: f64 = 1.08;
const LEAST_CORE_GAIN: f64 = 0.05;
/// Smaller batches have done harm if a row then costs this many times as much.
const DEARER: f64 = 1.25;
/// Rates within this factor are alike.
const LIKE_RATE: f64 = 1.15;
/// How long a lesson lasts at first: of growth, which a job may need again soon, and of any other move.
/// Each that is learned again lasts twice as long, up to the third.
const GROWTH_LESSON: Duration = Duration::from_secs(20);
const OTHER_LESSON: Duration = Duration::from_secs(120);
const LONGEST_LESSON: Duration = Duration::from_secs(1800);
const MAX_LESSONS: usize = 16;

#[derive(Default)]
pub struct Guard {
    now: Duration,
    watched: Option<Move>,
    lessons: VecDeque<Lesson>,
}

struct Move {
    before: Measurement,
    to: Sizing,
    /// The rate that it was chosen to take.
    ready_for: f64,
    was_behind: bool,
}

struct Lesson {
    from: Sizing,
    to: Sizing,
    /// It holds from this rate up.
    rate: f64,
    /// A stage that took no more rows a second with more executors, and how many it took.
    ceiling: Option<(usize, f64)>,
    /// Whether smaller batches made rows dearer, so that no lesser cut should be tried either.
    keeps_batches: bool,
    lasts: Duration,
    until: Duration,
    harm: String,
}

/// What the job has to say for its sizing since the last move.
pub struct Evidence<'a> {
    pub measurement: &'a Measurement,
    pub stood: Duration,
    pub interval: Duration,
    pub is_behind: bool,
    /// Why the sizing will not do for the rate that arrives, if it will not.
    pub strain: Option<String>,
}

pub enum Verdict {
    NoObjection,
    /// Growth has not helped yet, so the job must not grow again.
    Wait,
    /// The job goes back to how it was measured before.
    Undo {
        before: Box<Measurement>,
        harm: String,
    },
}

/// Every setting as a number.
fn settings(sizing: &Sizing) -> impl Iterator<Item = u128> {
    let fused = sizing.fused.iter().map(|fused| usize::from(*fused));
    let counts = sizing.executors.iter().copied().chain(fused).chain([sizing.batch_rows, sizing.workers]);
    counts.map(|count| count as u128).chain([sizing.linger.as_micros()])
}

fn has_smaller_batches(sizing: &Sizing, than: &Sizing) -> bool {
    sizing.batch_rows < than.batch_rows || sizing.linger < than.linger
}

impl Guard {
    pub fn watch(&mut self, before: &Measurement, to: &Sizing, ready_for: f64, was_behind: bool) {
        self.watched = Some(Move { before: before.clone(), to: to.clone(), ready_for, was_behind });
    }

    pub fn review(&mut self, at: Duration, job: &Job, evidence: Evidence) -> Verdict {
        self.now = at;
        let after = evidence.measurement;
        let is_over = evidence.stood > WATCH.max(WATCHED_SAMPLES * evidence.interval);
        let Some(watched) = self.watched.take().filter(|watched| watched.to == after.sizing && !is_over)
        else {
            return Verdict::NoObjection;
        };
        let before = &watched.before;
        let has_grown =
            before.sizing.scales_down_from(&after.sizing) && !after.sizing.scales_down_from(&before.sizing);
        let (harm, ceiling) = if has_grown {
            let more_cores = after.cores() > (HELPED * before.cores()).max(before.cores() + LEAST_CORE_GAIN);
            let has_helped = after.rate >= HELPED * before.rate || (more_cores && before.cpu_per_row() > 0.0);
            if !watched.was_behind || !evidence.is_behind || has_helped {
                return Verdict::NoObjection;
            }
            if evidence.stood < PROBATION {
                self.watched = Some(watched);
                return Verdict::Wait;
            }
            let stage = busiest_grown_stage(before, after);
            let name = stage.map_or("the job", |at| &job.stages[at].name);
            let rate = after.rate.max(before.rate) * stage.map_or(1.0, |at| after.stages[at].reach);
            (format!("growth left {name} at {} rows/s", count(rate)), stage.map(|at| (at, rate)))
        } else {
            let Some(harm) = watched.harm(&evidence) else {
                self.watched = Some(watched);
                return Verdict::NoObjection;
            };
            (harm, None)
        };
        self.learn(&watched, after, ceiling, &harm, if has_grown { GROWTH_LESSON } else { OTHER_LESSON });
        Verdict::Undo { before: watched.before.into(), harm }
    }

    fn learn(
        &mut self,
        undone: &Move,
        after: &Measurement,
        ceiling: Option<(usize, f64)>,
        harm: &str,
        shortest: Duration,
    ) {
        let from = undone.before.sizing.clone();
        let earlier =
            self.lessons.iter().filter(|lesson| lesson.from == from).map(|lesson| lesson.lasts).max();
        let lasts = earlier.map_or(shortest, |earlier| (2 * earlier).clamp(shortest, LONGEST_LESSON));
        let lesson = Lesson {
            to: undone.to.clone(),
            rate: after.offered / LIKE_RATE,
            keeps_batches: has_smaller_batches(&after.sizing, &from)
                && after.cpu_per_row() > DEARER * undone.before.cpu_per_row(),
            ceiling,
            lasts,
            until: self.now + lasts,
            harm: harm.into(),
            from,
        };
        slide(&mut self.lessons, lesson, MAX_LESSONS);
    }

    fn in_force(&self) -> impl DoubleEndedIterator<Item = &Lesson> {
        self.lessons.iter().filter(|lesson| self.now < lesson.until)
    }

    /// The rows a second beyond which more executors did not take the stage.
    pub fn ceiling(&self, stage: usize) -> Option<f64> {
        self.in_force()
            .filter_map(|lesson| lesson.ceiling)
            .rfind(|(at, _)| *at == stage)
            .map(|(_, rate)| rate)
    }

    /// Why not, if the candidate goes as far as an undone move did in everything that it changed, at a like rate.
    pub fn ban(&self, candidate: &Sizing, rate: f64) -> Option<String> {
        let repeats = |lesson: &&Lesson| {
            let mut all = settings(&lesson.from).zip(settings(&lesson.to)).zip(settings(candidate));
            all.all(|((from, to), next)| from == to || next == to || (next > to) == (to > from))
                || (lesson.keeps_batches && has_smaller_batches(candidate, &lesson.from))
        };
        let lesson =
            self.in_force().filter(|lesson| rate >= lesson.rate && lesson.ceiling.is_none()).find(repeats)?;
        Some(format!("a move like it was undone, because {}", lesson.harm))
    }
}

impl Move {
    /// Of a move that was not growth. More input than it was planned for is not its fault.
    fn harm(&self, evidence: &Evidence) -> Option<String> {
        let (before, after) = (&self.before, evidence.measurement);
        if after.offered > self.ready_for * HELPED && after.kept_up.is_some() {
            return None;
        }
        let was_healthy = !self.was_behind && before.met_latency != Some(false);
        let has_smaller_batches = has_smaller_batches(&after.sizing, &before.sizing);
        let is_cured = before.met_latency == Some(false) && after.met_latency == Some(true);
        let has_fallen_behind = has_smaller_batches && !self.was_behind && after.kept_up == Some(false);
        let is_felt = evidence.is_behind || after.met_latency == Some(false);
        if evidence.strain.is_some() && is_felt && (was_healthy || has_fallen_behind) {
            return evidence.strain.clone();
        }
        if !has_smaller_batches || is_cured || evidence.stood < PROBATION {
            return None;
        }
        let factor = ratio(after.cpu_per_row(), before.cpu_per_row());
        match self.was_behind {
            true => (evidence.is_behind && after.rate * HELPED < before.rate)
                .then(|| format!("the job took only {} rows/s", count(after.rate))),
            false => (factor > DEARER && after.offered * LIKE_RATE >= before.offered)
                .then(|| format!("a row cost {} more CPU", percent(factor - 1.0))),
        }
    }
}

/// Of those that were given more executors.
fn busiest_grown_stage(before: &Measurement, after: &Measurement) -> Option<usize> {
    let Prediction { loads, core_load, .. } =
        Prediction::new(after, Costs::measured(after), &after.sizing, after.rate, after.machine);
    let busiest = (0..loads.len()).max_by(|a, b| loads[*a].total_cmp(&loads[*b]))?;
    let has_grown = after.sizing.executors[busiest] > before.sizing.executors[busiest];
    (has_grown && loads[busiest] > core_load).then_some(busiest)
}
