//! Adapting by utilisation: the cost of a row, times the rows that arrive.
//!
//! A queue tells only that a stage is too slow, tells it late, and goes on telling it until the backlog is
//! gone. Utilisation tells at once how far off the value is, in either direction.

use serde::{Deserialize, Serialize};

use crate::cost::{Cost, Scale};
use crate::sums::Sums;
use crate::{Effect, Parameter};

/// The utilisation that a move aims at, and the band round it in which a value may stay.
const AIM: f64 = 0.95;
const MIN_TOLERABLE: f64 = 0.88;
const MAX_TOLERABLE: f64 = 1.0;
/// Within that band, a search ends when the aim has been at most this share of the range away for this many
/// decisions. Twice as far starts one for accuracy, once a move has shown how steeply the cost rises.
const CLOSE: f64 = 0.03;
const SETTLING_DECISIONS: u32 = 3;
/// The last of those decisions has the most to go by, and once in a search it corrects a value that is this far away.
const FINE: f64 = 0.015;
/// Once a value that had stood or had just been gained proves too dear, the machine is known to vary. Accuracy
/// then returns only after this many seconds have gone unused: at first the fewer, and then twice as many each time.
const MIN_SLACK_SECONDS: f64 = 0.1;
const MAX_SLACK_SECONDS: f64 = 0.6;
/// A job is behind if its backlog is this many seconds of arrivals.
const BEHIND_SECONDS: f64 = 0.25;
/// A backlog should be gone in this many seconds. The value holds as long as it will take at most twice that.
const CATCH_UP_SECONDS: f64 = 2.0;
/// Shedding does not speed up a backlog if what accuracy loads is less busy than this.
const BOTTLENECK: f64 = 0.75;
/// Accuracy returns during a backlog only if draining it needs less than this utilisation.
const WASTEFUL: f64 = 0.5;
/// What a decision leaves of the earlier measurements, unless the load has changed by the next factor.
const KEPT: f64 = 0.85;
const CHANGE: f64 = 1.3;
/// The rate is counted and not timed, so less of its past is needed.
const RATE_KEPT: f64 = 0.7;
/// Measurements outlast a move that is shorter than this, as a logarithm, or each second's noise would be chased.
const NEAR: f64 = 0.6;
/// A bolt that waits to send for this share of its time is held back by what follows it.
const HELD_BACK: f64 = 0.05;
/// A bolt that works or waits for this share of its time is never idle.
const SATURATED: f64 = 0.97;
/// A link shows its limit only when it is reached. After this many seconds without that, the limit is taken
/// to be e times as high, so that a link that has recovered is found out.
const LINK_MEMORY_SECONDS: f64 = 60.0;
/// The same if the successor worked for longer than the bolt waited, since the two may only have taken turns.
const DOUBTFUL_LINK_MEMORY_SECONDS: f64 = 5.0;

/// What has been learned of a row's cost, and how far the search for a value has got.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Utilisation {
    /// What earlier decisions saw, as it would have been at this value.
    earlier: Sums,
    /// The decisions in a row that kept the value, with no backlog.
    held: u32,
    /// Whether this search has had its one fine correction.
    is_refined: bool,
    /// Whether the last move was towards accuracy, and the seconds that must go unused before the next such.
    has_gained: bool,
    awaited_slack: f64,
    last_slack: f64,
    /// Of the busiest resource that accuracy loads.
    work: Option<Cost>,
    /// Of the bolt's work and waiting together, when it was last held back.
    link: Option<Cost>,
    link_age: f64,
    link_memory: f64,
}

impl Utilisation {
    /// The next value. `latest` is what was observed since the last decision.
    pub fn decide(&mut self, parameter: &Parameter, value: f64, latest: Sums, backlog: f64) -> f64 {
        if latest.taken == 0.0 && backlog > 0.0 {
            // There is no cost a row to go by, but it is too high.
            return parameter.least_accurate();
        }
        let sums = if are_alike(latest, self.earlier) { pool(latest, self.earlier) } else { latest };
        let scale = Scale(parameter);
        self.measure_work(parameter, scale.position(value), sums);
        if parameter.downstream == Effect::Loads {
            self.measure_link(scale.position(value), latest);
        }
        let next = self.choose(&scale, value, sums, latest.seconds, backlog);
        let from = scale.position(value);
        let to = scale.position(next);
        self.earlier = match self.work {
            _ if next == value => sums,
            Some(work) if (to - from).abs() < NEAR => sums.costlier(work.at(to) / work.at(from)),
            _ => Sums::default(),
        };
        next
    }

    fn measure_work(&mut self, parameter: &Parameter, position: f64, sums: Sums) {
        let stages = [(parameter.on_bolt, sums.bolt), (parameter.downstream, sums.successor)];
        let loaded = stages.into_iter().filter(|(effect, _)| *effect == Effect::Loads);
        let busiest = loaded.map(|(_, seconds)| seconds).fold(sums.cpu, f64::max);
        let cost = busiest / sums.taken;
        self.work = cost.is_normal().then(|| Cost::measured(position, cost, self.work));
    }

    fn measure_link(&mut self, position: f64, latest: Sums) {
        self.link_age += latest.seconds;
        let occupied = latest.bolt + latest.waiting;
        let cost = occupied / latest.taken;
        // A bolt that was idle too shows only the least that the link costs.
        let tells =
            occupied > SATURATED * latest.seconds || self.link().is_none_or(|link| cost > link.at(position));
        // A successor that is busy explains the waiting, and goes on showing its cost when that has ended.
        let is_unexplained = latest.successor < BOTTLENECK * latest.seconds;
        if latest.waiting > HELD_BACK * latest.seconds && is_unexplained && cost.is_normal() && tells {
            self.link = Some(Cost::measured(position, cost, None));
            self.link_age = 0.0;
            self.link_memory = if latest.successor > latest.waiting {
                DOUBTFUL_LINK_MEMORY_SECONDS
            } else {
                LINK_MEMORY_SECONDS
            };
        }
    }

    fn link(&self) -> Option<Cost> {
        self.link.map(|link| link.scaled((-(self.link_age / self.link_memory).powi(2)).exp()))
    }

    fn choose(&mut self, scale: &Scale, value: f64, sums: Sums, seconds: f64, backlog: f64) -> f64 {
        let rate = sums.rate();
        let costs = || self.work.into_iter().chain(self.link());
        let cost = costs().map(|cost| cost.at(scale.position(value))).fold(0.0, f64::max);
        let behind = backlog > BEHIND_SECONDS * rate;
        let draining = if behind { backlog / CATCH_UP_SECONDS } else { 0.0 };
        let affordable = AIM / (rate + draining);
        let best =
            scale.value(costs().map(|cost| cost.position_for(affordable)).fold(f64::INFINITY, f64::min));
        let gap = scale.0.accuracy(best) - scale.0.accuracy(value);
        let Verdict { too_fast, too_slow } = if behind {
            Verdict::when_behind(cost, sums, draining)
        } else {
            self.verdict_when_keeping_up(cost * rate, gap)
        };
        let gains = gap > 0.0;
        self.awaited_slack -= (AIM - cost * rate).max(0.0) * seconds;
        let next = if too_slow || too_fast && gains && self.awaited_slack <= 0.0 { best } else { value };
        if next != value {
            self.note_move(gap);
        }
        self.held = if next == value && !behind { self.held.saturating_add(1) } else { 0 };
        next
    }

    /// `gap` is how much more accurate the best value is than the one in force, as a share of the range.
    fn verdict_when_keeping_up(&self, utilisation: f64, gap: f64) -> Verdict {
        let is_settled = self.held >= SETTLING_DECISIONS;
        let is_sure = is_settled && !self.work.is_some_and(Cost::is_guessed);
        let close = if self.is_last_look() && !self.is_refined { FINE } else { CLOSE };
        let is_above = gap > if is_sure { 2.0 * close } else { close };
        let is_below = !is_settled && gap < -close;
        Verdict {
            too_fast: utilisation < MIN_TOLERABLE || is_above,
            too_slow: utilisation > MAX_TOLERABLE || is_below,
        }
    }

    /// Whether the search ends if this decision keeps the value.
    fn is_last_look(&self) -> bool {
        self.held == SETTLING_DECISIONS - 1
    }

    fn note_move(&mut self, gap: f64) {
        let gains = gap > 0.0;
        if !gains && (self.held > 0 || self.has_gained) {
            self.last_slack = (2.0 * self.last_slack).clamp(MIN_SLACK_SECONDS, MAX_SLACK_SECONDS);
            self.awaited_slack = self.last_slack;
        }
        self.has_gained = gains;
        self.is_refined = gap.abs() <= 2.0 * CLOSE && (self.is_refined || self.is_last_look());
    }
}

/// What is wrong with the value in force, if anything.
struct Verdict {
    /// More accuracy could be afforded.
    too_fast: bool,
    too_slow: bool,
}

impl Verdict {
    /// `cost` is the seconds that a row takes, and `draining` the rows a second that the backlog adds to those arriving.
    fn when_behind(cost: f64, sums: Sums, draining: f64) -> Self {
        let rate = sums.rate();
        let is_bottleneck = cost * sums.taken / sums.seconds > BOTTLENECK;
        let owed = if is_bottleneck { draining / 2.0 } else { 0.0 };
        Self { too_fast: cost * (rate + draining) < WASTEFUL, too_slow: cost * (rate + owed) > 1.0 }
    }
}

/// The latest measurements, smoothed by the earlier ones.
fn pool(latest: Sums, earlier: Sums) -> Sums {
    let sums = latest.plus(earlier, KEPT);
    let rate = latest.rate() + RATE_KEPT * (earlier.rate() - latest.rate());
    Sums { arrived: rate * sums.seconds, ..sums }
}

fn are_alike(one: Sums, other: Sums) -> bool {
    let cost = |sums: Sums| (sums.bolt + sums.waiting) / sums.taken;
    [one.rate() / other.rate(), cost(one) / cost(other)]
        .iter()
        .all(|ratio| (1.0 / CHANGE..CHANGE).contains(ratio))
}
