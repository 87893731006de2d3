//! Steers one job. It has no clock: each step is told the time.

use std::time::Duration;

use isobar_optimizer::{Assessment, Decision, Job, Policy, Sample, Sizing, Stage};
use isobar_types::display::span;

use crate::measure::{ASSUMED_BACKLOG_FACTOR, CORES, Measured, Meter};
use crate::{Bounds, Engine, Error, JobReading, Limit, ListedJob, Result, Vertex};

/// Flink waits for a checkpoint and for slots before it rescales, and Storm for its tuples to time out.
const LONGEST_MOVE: Duration = Duration::from_secs(600);
/// Counters are stale if they have not moved for this many intervals, and for at least this long.
const STALE_INTERVALS: u32 = 4;
const STALE_AT_LEAST: Duration = Duration::from_secs(30);
/// By default, a backlog may take this many restarts' time to be worked off.
const CATCH_UP_RESTARTS: u32 = 10;
/// How many samples a policy needs, beyond its cooldown, before it has weighed everything.
const SETTLING_SAMPLES: u32 = 3;
/// When one sample is repeated to stand for a long load, the copies are a cooldown apart, and at least this.
const MIN_REPEAT_GAP: Duration = Duration::from_secs(3600);

/// What the user has asked for, which is the same for every job of a cluster.
#[derive(Clone)]
pub struct AutoscalerOptions {
    /// With no stages, and a first guess at its restart.
    pub job: Job,
    /// No move leaves them.
    pub bounds: Bounds,
    /// The time between two readings.
    pub interval: Duration,
    /// Whether moves are made, and not only advised.
    pub applies: bool,
    /// Also moves a job whose state may not survive that.
    pub allows_state_loss: bool,
    /// Decides on one sample, as if its load had stood for long.
    pub once: bool,
    /// When the time that steps are told was zero, since the Unix epoch. Stored cycles line up by it.
    pub origin: Duration,
}

/// A change of a job's parallelism, with its reasons.
#[derive(Clone)]
pub struct Move {
    /// The size that the job had.
    pub from: Sizing,
    /// The size that it should have.
    pub to: Sizing,
    /// Completes a sentence that begins with the change.
    pub because: String,
    /// The candidates that the policy compared.
    pub weighed: Vec<Assessment>,
}

/// What a step has to tell the user.
pub enum ScalingEvent {
    /// The move would help, and is not made.
    Advised(Move),
    /// The engine has been asked for the move.
    Requested(Move),
    /// The engine runs with the new parallelism, this long after it was asked to.
    Confirmed(Move, Duration),
    /// The size has stood for long enough to be called right.
    Steady {
        /// The mean of the samples since it last had anything to say.
        rows_per_second: Option<f64>,
    },
    /// No move that is allowed would help.
    Limited(String),
    /// Nothing can be said or done for now.
    Trouble(String),
}

/// A move that the engine has been asked for, and does not show yet.
struct PendingMove {
    asked: Move,
    since: Duration,
}

/// The autoscaler of one job on another engine.
pub struct Autoscaler {
    terms: AutoscalerOptions,
    /// The job as the optimizer sees it.
    pub job: Job,
    /// Proposes the moves.
    pub policy: Box<dyn Policy>,
    /// The last that succeeded.
    pub reading: JobReading,
    /// The latest, unless a reading has failed since.
    pub sample: Option<Sample>,
    meter: Meter,
    /// What the next sample starts from, and when the counters last moved.
    baseline: Option<JobReading>,
    fresh_at: Duration,
    moving: Option<PendingMove>,
    has_moved: bool,
    /// Whether the last move cut a source that tells no busy time, and has not been checked yet.
    is_on_trial: bool,
    /// How far the policy's clock is ahead, through samples that were repeated.
    skipped: Duration,

    /// Until then, a job that is saturated may only be working off its last restart.
    recovering_until: Duration,
    /// Since when there has been nothing to say, or `None` once that has been said.
    quiet_since: Option<Duration>,
    /// When each sample since then was taken, and its throughput.
    quiet_rates: Vec<(Duration, f64)>,
    /// The size that was last advised, which is not advised again.
    advice: Option<Sizing>,
}

impl Autoscaler {
    /// `policy` makes the policy for the job that the first reading shows. Times count from any fixed start.
    pub fn new(
        terms: AutoscalerOptions,
        reading: JobReading,
        now: Duration,
        policy: impl FnOnce(Job) -> Box<dyn Policy>,
    ) -> Self {
        let job = describe(&terms, &reading);
        Self {
            terms,
            policy: policy(job.clone()),
            job,
            reading,
            sample: None,
            meter: Meter::default(),
            baseline: None,

            fresh_at: now,
            moving: None,
            has_moved: false,
            is_on_trial: false,
            skipped: Duration::ZERO,

            recovering_until: Duration::ZERO,
            quiet_since: Some(now),
            quiet_rates: Vec::new(),
            advice: None,
        }
    }

    /// Whether a move has been requested, and is neither confirmed nor given up.
    pub fn is_moving(&self) -> bool {
        self.moving.is_some()
    }

    /// Whether the last move must still be checked, and perhaps undone.
    pub fn is_on_trial(&self) -> bool {
        self.is_on_trial
    }

    /// Why moves that were asked for are only advised.
    pub fn hazard(&self) -> Option<&str> {
        self.reading.hazard.as_deref().filter(|_| self.terms.applies && !self.terms.allows_state_loss)
    }

    /// The job's size as of the last reading.
    pub fn sizing(&self) -> Sizing {
        Sizing { executors: self.reading.parallelism(), ..self.job.initial_sizing() }
    }

    /// Takes a reading, and may ask the engine for a move. It must have the [fingerprint](JobReading::fingerprint) of
    /// the first.
    pub fn step(
        &mut self,
        engine: &dyn Engine,
        listed: &ListedJob,
        reading: Result<JobReading>,
        now: Duration,
    ) -> Option<ScalingEvent> {
        let error = reading.map(|reading| self.reading = reading).err();
        if let Some(pending) = self.moving.take() {
            return self.follow_move(pending, now, error);
        }
        if let Some(error) = error {
            self.baseline = None;
            self.sample = None;
            self.fresh_at = now;
            return Some(ScalingEvent::Trouble(error.to_string()));
        }
        let is_guess = match self.observe(now) {
            Ok(is_guess) => is_guess?,
            Err(error) => return Some(ScalingEvent::Trouble(error.to_string())),
        };
        self.advice.take_if(|advice| advice.executors == self.reading.parallelism());
        let news = match self.decide(is_guess) {
            Some(ScalingEvent::Advised(advice)) => self.act(engine, listed, advice, now),
            Some(other) => Some(other),
            None if is_guess && self.terms.once => Some(ScalingEvent::Limited(
                "it is saturated, and the policy knows no move that would help".into(),
            )),
            None if is_guess || self.advice.is_some() => None,
            None => return self.steadiness(now),
        };
        self.quiet_since = Some(now);
        news
    }

    /// Says once that the size is right, when it has stood for long enough and no saving is on its way.
    fn steadiness(&mut self, now: Duration) -> Option<ScalingEvent> {
        let since = self.quiet_since?;
        self.quiet_rates.retain(|(at, _)| *at > since);
        self.quiet_rates.extend(self.sample.as_ref().map(|sample| (now, sample.rates().1)));
        let settled = 2 * self.job.cooldown + SETTLING_SAMPLES * self.terms.interval;
        let is_waiting = || self.policy.insight().is_some_and(|insight| insight.holds_back_a_saving);
        self.quiet_since.take_if(|_| self.terms.once || (now - since >= settled && !is_waiting()))?;
        let total = self.quiet_rates.iter().map(|(_, rate)| *rate).reduce(|total, rate| total + rate);
        Some(ScalingEvent::Steady {
            rows_per_second: total.map(|total| total / self.quiet_rates.len() as f64),
        })
    }

    fn follow_move(
        &mut self,
        PendingMove { asked, since }: PendingMove,
        now: Duration,
        error: Option<Error>,
    ) -> Option<ScalingEvent> {
        let took = now - since;
        self.baseline = None;
        self.fresh_at = now;
        self.quiet_since = Some(now);
        if error.is_none() && self.reading.parallelism() == asked.to.executors {
            self.terms.job.restart = Some(took);
            let has_shrunk = asked.to.scales_down_from(&asked.from);
            self.recovering_until = if has_shrunk { now + catch_up(&self.terms) } else { now };
            return Some(ScalingEvent::Confirmed(asked, took));
        }
        if took < LONGEST_MOVE {
            self.moving = Some(PendingMove { asked, since });
            return None;
        }
        let why = error.map_or_else(|| "the cluster may be short of slots".into(), |error| error.to_string());
        Some(ScalingEvent::Trouble(format!("the move has not taken effect in {}: {why}", span(took))))
    }

    /// If there is a new sample, says whether its rate is a guess.
    fn observe(&mut self, now: Duration) -> Result<Option<bool>> {
        let job = describe(&self.terms, &self.reading);
        let limits = |job: &Job| {
            (job.restart, Vec::from_iter(job.stages.iter().map(|stage| (stage.max_executors, stage.fixed))))
        };
        if limits(&job) != limits(&self.job) {
            self.policy.adapt(&job);
        }
        self.job = job;
        let throughput = self.job.objective.throughput;
        match self
            .baseline
            .as_ref()
            .map(|baseline| self.meter.measure(baseline, &self.reading, now, throughput))
        {
            Some(Measured::Sample(sample)) => {
                let is_guess = sample.is_guess;
                self.baseline = Some(self.reading.clone());
                self.sample = Some(Sample { origin: self.terms.origin, ..*sample });
                self.fresh_at = now;
                return Ok(Some(is_guess).filter(|_| !is_guess || now >= self.recovering_until));
            }
            Some(Measured::Stale) => {}
            Some(Measured::Reset) | None => self.baseline = Some(self.reading.clone()),
        }
        if now - self.fresh_at < (STALE_INTERVALS * self.terms.interval).max(STALE_AT_LEAST) {
            return Ok(None);
        }
        let why = match self.reading.vertices.iter().find(|vertex| vertex.counters.is_none()) {
            Some(Vertex { name, .. }) => {
                format!("the engine has no metrics for {name}; check that its tasks are running")
            }
            None => {
                "its metrics are stale; make --interval longer than the engine takes to refresh them".into()
            }
        };
        Err(Error::NotReady(why))
    }

    fn decide(&mut self, is_guess: bool) -> Option<ScalingEvent> {
        let from = self.sizing();
        let mut sample = self.sample.clone()?;
        sample.at += self.skipped;
        self.is_on_trial = false;
        let mut decision = self.policy.decide(&sample, &from);
        if self.terms.once {
            for _ in 0..2 * SETTLING_SAMPLES {
                let gap = self.job.cooldown.max(MIN_REPEAT_GAP);
                sample.at += gap;
                self.skipped += gap;
                decision = decision.or_else(|| self.policy.decide(&sample, &from));
            }
        }
        let warning = match &decision {
            Some(Decision::Warn(sentence)) => Some(sentence.trim_end_matches('.').to_owned()),
            _ => None,
        };
        let (wanted, mut because, weighed) = match decision {
            Some(Decision::Move { to, because, weighed }) => (to.executors, because, weighed),
            _ => (from.executors.clone(), "it is outside the bounds".into(), Vec::new()),
        };
        let executors = self.terms.bounds.clamp(&self.reading, &wanted);
        if executors == from.executors {
            let shortage = self.shortage(&sample).filter(|_| is_guess || warning.is_some());
            return shortage.or(warning).map(ScalingEvent::Limited);
        }
        if is_guess {
            because += &format!(
                " (its source is held back and tells no lag, so {ASSUMED_BACKLOG_FACTOR} times its rate is assumed)"
            );
        }
        if self.is_trial(&executors) {
            because +=
                " (its source tells no busy time, so this is a trial: go back if it then gives fewer rows)";
        }
        Some(ScalingEvent::Advised(Move { to: Sizing { executors, ..from.clone() }, from, because, weighed }))
    }

    fn is_trial(&self, parallelism: &[usize]) -> bool {
        self.reading.vertices.iter().zip(parallelism).any(|(vertex, count)| {
            *count < vertex.parallelism && vertex.counters.is_some_and(|counters| counters.busy.is_none())
        })
    }

    /// The bound that keeps the busiest vertex from growing, if one does.
    fn shortage(&self, sample: &Sample) -> Option<String> {
        let (at, _) = sample.stages.iter().enumerate().max_by(|a, b| a.1.busiest.total_cmp(&b.1.busiest))?;
        let Vertex { name, parallelism, .. } = &self.reading.vertices[at];
        let Limit { most, because } = self.terms.bounds.limit(&self.reading, at);
        (*parallelism >= most)
            .then(|| format!("{name} cannot keep up with a parallelism of {parallelism}, and {because}"))
    }

    fn act(
        &mut self,
        engine: &dyn Engine,
        listed: &ListedJob,
        advice: Move,
        now: Duration,
    ) -> Option<ScalingEvent> {
        // Whoever restarted the job last, its cooldown counts.
        let is_early = !self.has_moved && !self.terms.once && self.reading.uptime < self.job.cooldown;
        if !self.terms.applies || is_early || self.hazard().is_some() {
            let is_new = self.advice.replace(advice.to.clone()).as_ref() != Some(&advice.to);
            return is_new.then_some(ScalingEvent::Advised(advice));
        }
        if let Some(obstacle) = &self.reading.obstacle {
            return Some(ScalingEvent::Trouble(obstacle.clone()));
        }
        if let Err(error) = engine.rescale(listed, &self.reading, &advice.to.executors) {
            return Some(ScalingEvent::Trouble(error.to_string()));
        }
        self.moving = Some(PendingMove { asked: advice.clone(), since: now });
        self.has_moved = true;
        self.is_on_trial = self.is_trial(&advice.to.executors);

        self.advice = None;
        Some(ScalingEvent::Requested(advice))
    }
}

fn catch_up(AutoscalerOptions { job, .. }: &AutoscalerOptions) -> Duration {
    job.objective
        .catch_up
        .unwrap_or(CATCH_UP_RESTARTS * job.restart.unwrap_or_default().max(Duration::from_secs(1)))
}

/// The job as the optimizer sees it. Only its parallelism is ours to choose.
fn describe(terms: &AutoscalerOptions, reading: &JobReading) -> Job {
    let stage = |(at, vertex): (usize, &Vertex)| Stage {
        name: vertex.name.clone(),
        kind: vertex.id.clone(),
        inputs: vertex.inputs.clone(),
        max_executors: terms.bounds.limit(reading, at).most,
        keyed: vertex.keyed,
        fixed: vertex.counters.is_none(),
        // Its busy time need not be on a core, and it cannot be fused.
        waits: true,
        selective: vertex.selective,
        ..Stage::default()
    };
    let mut job = Job {
        stages: reading.vertices.iter().enumerate().map(stage).collect(),
        cores: CORES,
        cpu_weight: 1.0,
        pinned_batch_rows: Some(1),
        pinned_linger: Some(Duration::ZERO),
        pinned_queue: Some(Duration::from_millis(100)),
        limits: Default::default(),
        ..terms.job.clone()
    };
    job.objective.catch_up = Some(catch_up(terms));
    job
}
