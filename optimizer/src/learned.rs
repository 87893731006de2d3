//! The `learned` policy (OrientStream): the least Σ U(n) among the candidates that are predicted to meet the objective.
//!
//! One decision passes through these files in turn:
//!
//! 1. The latest samples make a `window`, which updates the job's `measurement`.
//! 2. The `forecast`, with its `smoothing` and `cycles`, gives the `demand` to be ready for. `memory` follows the growth of state.
//! 3. For each of the `candidates`, the `prior` and the `predictor` give costs, and `prediction` turns those into load
//!    and latency. Near a limit, `feasibility` says whether that will do.
//! 4. The `planner` ranks them, `hysteresis` holds a saving back, and `reasons` puts the comparison into words.
//! 5. The `guard` undoes a move that did harm.
//!
//! `training` feeds the models, and `insight` shows them. `history` is what is kept between jobs, in the form that
//! `stored` gives it. `profile` is the policy that fills it.

mod candidates;
mod cycles;
mod demand;
mod feasibility;
mod forecast;
mod guard;
mod history;
mod hysteresis;
mod insight;
mod measurement;
mod memory;
mod planner;
mod prediction;
mod predictor;
mod prior;
mod profile;
mod reasons;
mod smoothing;
mod stored;
mod training;
mod window;

use std::time::Duration;

use isobar_types::display::megabytes;

use crate::announcer::Announcer;
use crate::load::CatchUp;
use crate::{Decision, Job, Policy, Room, Sample, Sizing, ratio};
use demand::{Demand, Horizon};
use feasibility::Goal;
use forecast::Forecast;
use guard::{Evidence, Guard, Verdict};
pub use history::{Basis, LoadPrediction, SampleHistory, TrainingData};
use hysteresis::Hysteresis;
pub use insight::{Insight, ModelInsight};
use measurement::{Measurement, StageCost};
use memory::StateGrowth;
use planner::Planner;
pub use profile::ProfilePolicy;
pub use stored::{StoredTrainingData, TrainingDataVersion1};
use training::JobModels;
use window::{Window, WindowTotals};

/// Candidates are weighed again when the demand has changed by this factor. Otherwise that waits for one part in so
/// many of the time that the sizing has stood, within these bounds.
const NEWS: f64 = 1.07;
const REST_PART: u32 = 8;
const RESTS: (Duration, Duration) = (Duration::from_millis(450), Duration::from_secs(60));
/// How long it takes to see a change, and how long a move is taken to last until one has been timed.
const NOTICING: Duration = Duration::from_millis(500);
const FIRST_MOVE_TIME: Duration = Duration::from_millis(500);
/// A trend is followed for this long beyond a move.
const TREND_BEYOND: Duration = Duration::from_secs(2);
/// The workers to come are foreseen so many times in the time that a machine takes to start.
const LOOKS_A_START: u32 = 8;
/// There must be room for the state that this long will bring. The user hears of a spill that is nearer than the next.
const STATE_HORIZON: Duration = Duration::from_secs(30);
const SPILL_NOTICE: Duration = Duration::from_secs(3600);
/// Learning costs CPU, so a job earns a pair of measurements with each of these CPU seconds. One that has machines to
/// choose, and fills this share of its own, learns so many with each sample.
const CPU_SECONDS_A_PAIR: f64 = 0.5;
const WORTH_STUDYING: f64 = 0.2;
const MOST_PAIRS: usize = 32;
/// A window is learned from at most this often.
const LEARN_EVERY: Duration = Duration::from_millis(1700);

/// The policy that sizes a job by what its models predict.
pub struct Learned {
    job: Job,
    window: Window,
    baseline: Measurement,
    models: JobModels,
    forecast: Forecast,
    state_growth: StateGrowth,
    catch_up: CatchUp,
    /// The seconds that are left to work off a backlog.
    drain_seconds: f64,
    hysteresis: Hysteresis,
    guard: Guard,
    announcer: Announcer,
    /// When the last sample was taken, of which sizing, and on what machines.
    last: Option<(Duration, Sizing, Room)>,
    move_time: Duration,
    last_search: Search,
    /// What no move would cure then.
    trouble: Option<String>,
    /// The workers that it expects to want by the time that a machine could come, and when it last looked.
    ahead: Option<(Duration, usize)>,
    own: TrainingData,

    /// The last window that was learned from, and when.
    learned: Option<(Duration, Measurement)>,
    has_learned: bool,
    earned_pairs: f64,
}

/// When candidates were last weighed, and for what.
#[derive(Default)]
struct Search {
    at: Duration,
    rate: f64,
    was_strained: bool,
}

impl Learned {
    /// Its models start from the samples that ship with isobar, and from those of earlier jobs.
    pub fn new(job: Job, history: &SampleHistory) -> Self {
        let unmeasured = vec![StageCost::default(); job.stages.len()];
        Self {
            window: Window::default(),
            baseline: Measurement::guess(&job, job.initial_sizing(), unmeasured),
            models: JobModels::new(&job, history),
            forecast: Forecast::new(history.own.rates.clone()),
            state_growth: StateGrowth::default(),
            catch_up: CatchUp::default(),
            drain_seconds: 0.0,
            hysteresis: Hysteresis::new(&job),
            guard: Guard::default(),
            announcer: Announcer::default(),
            last: None,
            move_time: job.restart.unwrap_or(FIRST_MOVE_TIME),
            last_search: Search::default(),
            trouble: None,
            ahead: None,

            own: history.own.clone(),
            learned: None,
            has_learned: false,
            earned_pairs: 0.0,
            job,
        }
    }

    /// `None` if the sample is stale or makes no sense, or the sizing has not been measured yet.
    fn observe(&mut self, sample: &Sample, current: &Sizing) -> Option<WindowTotals> {
        let at = sample.at;
        let then = self.last.as_ref().map_or(Duration::ZERO, |(then, ..)| *then);
        if !sample.is_sound(self.job.stages.len()) || at <= then {
            return None;
        }
        // A move counts once it is seen, since advice may not be taken and users make moves of their own.
        if let Some((_, before, _)) = self.last.replace((at, current.clone(), sample.room))
            && before != *current
        {
            self.hysteresis.on_move(at, &self.job, &before, current, self.baseline.offered);
            if before.workers != current.workers {
                self.move_time = (self.move_time + (at - then).saturating_sub(sample.interval)) / 2;
            }
        }
        let start_time = sample.room.elasticity.map_or(Duration::ZERO, |elasticity| elasticity.start_time);
        let trend = self.horizon(sample, hysteresis::least_lifetime(&self.job)).extended(start_time).trend;
        self.forecast.observe(sample, &self.job, self.lead(sample), trend);
        self.state_growth.observe(at, sample.stages.iter().map(|stage| stage.state_bytes).sum());
        self.study(sample, current);

        let window = self.window.add(&self.job, sample, current)?;
        self.baseline.update(&self.job, &window, current, sample.interval.as_secs_f64());
        let is_due = self.learned.as_ref().is_none_or(|(then, _)| at - *then >= LEARN_EVERY);
        if is_due && window.is_whole() && self.baseline.rate > 0.0 {
            let before = self.learned.replace((at, self.baseline.clone())).map(|(_, before)| before);
            self.models.observe(before.as_ref(), &self.baseline, &mut self.own);
            self.has_learned = true;
        }
        Some(window)
    }

    fn study(&mut self, sample: &Sample, current: &Sizing) {
        let load = sample.cpu / sample.interval.as_secs_f64() / sample.room.cores;
        let has_a_choice = sample.room.machines > 1 && (current.workers > 1 || load > WORTH_STUDYING);
        let earned = if has_a_choice { MOST_PAIRS as f64 } else { sample.cpu / CPU_SECONDS_A_PAIR };
        self.earned_pairs = (self.earned_pairs + earned).min(MOST_PAIRS as f64);
        self.models.study(self.earned_pairs as usize);
        self.earned_pairs = self.earned_pairs.fract();
    }

    /// How long it takes from a change of the input until a move has followed it.
    fn lead(&self, sample: &Sample) -> Duration {
        NOTICING.max(sample.interval) + self.job.cooldown + self.job.restart.unwrap_or(self.move_time)
    }

    /// For a sizing that must last for `lifetime` more than it takes to react.
    fn horizon(&self, sample: &Sample, lifetime: Duration) -> Horizon {
        let lead = self.lead(sample);
        let whole = lead + lifetime;
        Horizon { whole, trend: whole.min(lead - self.job.cooldown + TREND_BEYOND) }
    }

    fn planner<'a>(&'a self, sample: &'a Sample, current: &'a Sizing, demand: Demand) -> Planner<'a> {
        let Self { job, baseline, models, guard, .. } = self;
        Planner { job, sample, baseline, current, demand, models, guard }
    }

    /// When so many rows arrive.
    fn demand(&self, sample: &Sample, arriving: f64, lifetime: Duration) -> Demand {
        let job = &self.job;
        let demand = match sample.is_unlimited() {
            true => Demand::unlimited(job, &self.baseline),
            false => Demand::steady(job, &self.baseline, arriving)
                .with_forecast(job, &self.forecast, arriving, self.horizon(sample, lifetime))
                .with_backlog(window::backlog(job, sample, &self.baseline.sizing), self.drain_seconds),
        };
        Demand { state_growth: self.state_growth.factor_after(STATE_HORIZON), ..demand }
    }

    fn review_last_move(&mut self, sample: &Sample, current: &Sizing, window: &WindowTotals) -> Verdict {
        let planner =
            self.planner(sample, current, Demand::steady(&self.job, &self.baseline, self.forecast.level()));
        let judged = planner.judge(current.clone());
        let evidence = Evidence {
            strain: judged.unmet_limit().map(|limit| planner.excess(&judged, limit)),
            measurement: &self.baseline,
            stood: self.window.stood(sample.at),
            interval: sample.interval,
            is_behind: window.is_behind,
        };
        self.guard.review(sample.at, &self.job, evidence)
    }

    fn plan(&mut self, sample: &Sample, current: &Sizing) -> Option<Decision> {
        let at = sample.at;
        let now = self.demand(sample, self.forecast.level(), Duration::ZERO);
        let is_strained = self.planner(sample, current, now).judge(current.clone()).unmet_limit().is_some();
        let half_patience = self.hysteresis.half_patience(&self.job, self.forecast.level());
        let peak = self.forecast.peak(half_patience);
        let demand = self.demand(sample, peak, hysteresis::least_lifetime(&self.job));
        if !self.is_search_due(at, demand.rate, is_strained) {
            return None;
        }
        self.last_search = Search { at, rate: demand.rate, was_strained: is_strained };

        let planner = self.planner(sample, current, demand);
        let ranking = planner.rank();
        let to = ranking.best().sizing.clone();
        let is_needed = ranking.current().lost_on.is_some();
        let gain = if demand.is_behind() { 0.0 } else { ranking.saving() };
        self.trouble = (is_strained && !is_needed).then(|| planner.advice(&ranking)).flatten();
        let cost_of_move = hysteresis::cost_of_move(&self.job, &sample.room, &self.baseline, &to);
        let is_saving = self.hysteresis.allows(at, half_patience, gain, cost_of_move);
        if !(is_saving || (is_needed && is_strained)) {
            return None;
        }
        let planner = self.planner(sample, current, demand);
        let decision = Decision::Move {
            because: planner.reason(&ranking),
            weighed: planner.assessments(&ranking),
            to: to.clone(),
        };
        self.hysteresis.has_guessed = sample.is_guess;
        self.guard.watch(&self.baseline, &to, demand.rate, demand.is_behind());
        Some(decision)
    }

    /// Weighs the candidates for what may come while a machine starts, as if the cluster had every machine that it may.
    fn look_ahead(&mut self, sample: &Sample, current: &Sizing) {
        let Some(elasticity) = sample.room.elasticity else { return };
        let rest = RESTS.0.max(elasticity.start_time / LOOKS_A_START);
        if self.ahead.is_some_and(|(then, _)| sample.at - then < rest) {
            return;
        }
        let grown = Sample { room: sample.room.grown(elasticity), ..sample.clone() };
        let horizon = self.horizon(sample, Duration::ZERO).extended(elasticity.start_time);
        let demand =
            self.demand(sample, self.forecast.level(), Duration::ZERO).with_climbs(&self.forecast, horizon);
        self.ahead = Some((sample.at, self.planner(&grown, current, demand).rank().fewest_workers()));
    }

    fn is_search_due(&self, at: Duration, rate: f64, is_strained: bool) -> bool {
        let last = &self.last_search;
        let is_news = !(last.rate / NEWS..=last.rate * NEWS).contains(&rate) || is_strained;
        let calm = self.window.stood(at) / REST_PART;
        let longest = if self.hysteresis.is_waiting() {
            self.hysteresis.half_patience(&self.job, self.forecast.level())
        } else {
            RESTS.1
        };
        let rest = if is_news { RESTS.0 } else { calm.min(longest).max(RESTS.0) };
        (is_strained && !last.was_strained) || at - last.at >= rest
    }

    fn spills_in(&self) -> Option<Duration> {
        let (_, _, room) = self.last.as_ref()?;
        self.state_growth.spills_in(&self.job, room, &self.baseline)
    }

    /// What no move would cure, now or soon.
    fn warning(&self, room: &Room) -> Option<String> {
        let missed = self.trouble.as_ref().map(|why| format!("The objective cannot be met: {why}."));
        missed.or_else(|| {
            let most = memory::most_state_bytes(&self.job, room, &self.baseline);
            let state = self.baseline.state_bytes();
            let when = match self.spills_in().filter(|time| *time <= SPILL_NOTICE) {
                _ if state >= most => "has passed".to_owned(),
                Some(time) => {
                    let growth = megabytes(self.state_growth.bytes_per_second * 60.0);
                    let minutes = (time.as_secs_f64() / 60.0).ceil();
format!("grows by {growth} a minute, and within {minutes} min will pass")
                }
                None => return None,
            };
            let more = if self.job.limits.max_memory.is_some() { "raise 'resources.max-memory'" } else { "add memory or machines" };
            Some(format!(
                "The state of {} {when} the {} that the job can hold without spilling to disk; {more}, or set 'table.exec.state.ttl'.",
                megabytes(state),
                megabytes(most)
            ))
        })
    }
}

impl Policy for Learned {
    fn decide(&mut self, sample: &Sample, current: &Sizing) -> Option<Decision> {
        let window = self.observe(sample, current)?;
        self.drain_seconds = self.catch_up.seconds_left(&self.job, sample.at, window.is_behind);
        self.look_ahead(sample, current);
        if self.announcer.is_cooling(sample.at, &self.job) {
            return None;
        }
        let next = match self.review_last_move(sample, current, &window) {
            Verdict::Undo { before, harm } => {
                self.baseline = *before;
                let to = self.job.with_pins(&self.baseline.sizing);
                Some(Decision::by_rule(to, format!("the last move is undone: {harm}")))
            }
            Verdict::Wait => None,
            Verdict::NoObjection => self.plan(sample, current),
        };
        let warning = self.warning(&sample.room);
        self.announcer.announce(sample.at, next, warning)
    }

    fn adapt(&mut self, job: &Job) {
        self.job = job.clone();
        self.last_search = Search::default();
    }

    fn workers_ahead(&self) -> Option<usize> {
        self.ahead.map(|(_, workers)| workers)
    }

    fn insight(&self) -> Option<Insight> {
        let feasibility = &self.models.feasibility;
        let level = self.forecast.level();
        Some(Insight {
            lessons: feasibility.outcome_count().max(self.own.lessons()),
            models: self.models.ensembles(),
            trees: Goal::ALL
                .into_iter()
                .filter_map(|goal| Some((goal.name(), feasibility.tree(goal)?)))
                .collect(),
            headroom: ratio(self.forecast.rise(level), level).max(1.0),
            period: self.forecast.history.period(),
            spills_in: self.spills_in(),
            holds_back_a_saving: self.hysteresis.is_waiting(),
        })
    }

    fn take_training_data(&mut self) -> Option<TrainingData> {
        let rates = &self.forecast.history;
        std::mem::take(&mut self.has_learned)
            .then(|| TrainingData { rates: rates.clone(), ..self.own.clone() })
    }
}
