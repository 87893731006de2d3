//! When to decide, and what to report.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::queues::Queues;
use crate::sums::Sums;
use crate::utilisation::Utilisation;
use crate::{Observation, Parameter};

const PERIOD: Duration = Duration::from_secs(1);
/// The periods after which a decision is due: a little under one, since intervals are never exact, and
/// several if the job has stalled.
const DUE_PERIODS: f64 = 0.95;
const DUE_PERIODS_IF_STALLED: f64 = 5.0;
/// Decisions in a row that must agree before the controller has converged, or is exhausted.
const AGREEING_DECISIONS: u32 = 2;
/// A job that takes less than this share of what arrives is falling behind.
const KEEPING_UP: f64 = 0.99;

/// How a controller chooses the next value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    /// Measures what a row costs, and moves to the value that the arriving rows can afford.
    #[default]
    Utilisation,
    /// The paper's load factor, nine states and binary search.
    Paper,
    /// The same with counters that fade, states that heed the parameter's effects and the stages'
    /// utilisation, and a range that widens.
    Corrected,
    /// The corrected states with fixed moves, this many of which span the range.
    Linear(std::num::NonZeroU32),
}

/// What a controller has decided so far.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// The value to put in force.
    pub value: f64,
    /// How often it has changed.
    pub steps: u32,
    /// The last two decisions kept the value, and the job is not falling behind unless it is exhausted.
    pub converged: bool,
    /// The job has fallen further behind for two decisions at the least accurate value.
    pub exhausted: bool,
}

/// Adapts one parameter. Its decisions depend only on the observations that it is given.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Controller {
    parameter: Parameter,
    strategy: Strategy,
    #[serde(rename = "steering")]
    policy: Policy,
    period: Duration,
    value: f64,
    steps: u32,
    /// What was observed since the last decision.
    round: Sums,
    /// The next interval may have begun before the value was in force.
    just_moved: bool,
    /// Decisions in a row at this value, and those of them that found the job falling behind.
    held: u32,
    falling: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Policy {
    Queues(Queues),
    Utilisation(Utilisation),
}

impl Policy {
    fn new(strategy: Strategy) -> Self {
        match strategy {
            Strategy::Utilisation => Self::Utilisation(Utilisation::default()),
            Strategy::Paper => Self::Queues(Queues::as_published()),
            Strategy::Corrected => Self::Queues(Queues::corrected()),
            Strategy::Linear(moves) => Self::Queues(Queues::linear(1.0 / f64::from(moves.get()))),
        }
    }
}

impl Controller {
    /// Starts at the parameter's initial value.
    pub fn new(parameter: Parameter, strategy: Strategy) -> Self {
        Self {
            value: parameter.initial(),
            parameter,
            strategy,
            policy: Policy::new(strategy),
            period: PERIOD,
            steps: 0,
            round: Sums::default(),
            just_moved: false,
            held: 0,
            falling: 0,
        }
    }

    /// Sets how long a value is observed before each decision, which is a second otherwise.
    /// For a bolt that works in bursts, it should span several.
    pub fn with_period(self, period: Duration) -> Self {
        Self { period, ..self }
    }

    /// The one that it adapts.
    pub fn parameter(&self) -> &Parameter {
        &self.parameter
    }

    /// As of the last observation.
    pub fn status(&self) -> Status {
        let exhausted = self.falling >= AGREEING_DECISIONS && self.value == self.parameter.least_accurate();
        let converged = self.held >= AGREEING_DECISIONS && (self.falling == 0 || exhausted);
        Status { value: self.value, steps: self.steps, converged, exhausted }
    }

    /// Takes the interval since the last call. Measurements that are missing or make no sense are ignored.
    pub fn observe(&mut self, observation: &Observation) -> Status {
        if !observation.may_shed {
            self.restore();
        }
        let straddles_move = std::mem::take(&mut self.just_moved) && observation.elapsed <= self.period / 2;
        if observation.is_valid() && !straddles_move {
            self.record(observation);
            if self.is_due(observation.backlog) {
                self.decide(observation);
            }
        }
        self.status()
    }

    /// What was learned is dropped, since the job is about to change its size.
    fn restore(&mut self) {
        self.policy = Policy::new(self.strategy);
        self.move_to(self.parameter.most_accurate());
    }

    fn record(&mut self, observation: &Observation) {
        self.round = self.round.plus(Sums::of(observation), 1.0);
        if let Policy::Queues(queues) = &mut self.policy {
            queues.observe(observation);
        }
    }

    /// A job that has rows and takes none is in a long piece of work, whose cost shows only when it ends.
    fn is_due(&self, backlog: f64) -> bool {
        let Sums { seconds, arrived, taken, .. } = self.round;
        let is_stalled = taken == 0.0 && arrived + backlog > 0.0;
        seconds >= self.period.as_secs_f64() * if is_stalled { DUE_PERIODS_IF_STALLED } else { DUE_PERIODS }
    }

    fn decide(&mut self, observation: &Observation) {
        let round = std::mem::take(&mut self.round);
        let backlog = observation.backlog;
        let is_falling = backlog > 0.0 && round.taken < KEEPING_UP * round.arrived;
        self.falling = if is_falling { self.falling.saturating_add(1) } else { 0 };
        self.held = self.held.saturating_add(1);
        let next = match &mut self.policy {
            _ if !observation.may_shed => self.value,
            Policy::Queues(queues) => queues.decide(&self.parameter, self.value, round, backlog),
            Policy::Utilisation(utilisation) => {
                utilisation.decide(&self.parameter, self.value, round, backlog)
            }
        };
        self.move_to(next);
    }

    fn move_to(&mut self, value: f64) {
        if value != self.value {
            self.value = value;
            self.steps = self.steps.saturating_add(1);
            self.round = Sums::default();
            self.just_moved = true;
            self.held = 0;
            self.falling = 0;
        }
    }
}
