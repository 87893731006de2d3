//! Steers one job. It has no clock: each step is told the time.

use std::time::Duration;

use isobar_optimizer::{Assessment, Decision, Job, Policy, Sample, Sizing, Stage, span};

use crate::measure::{BOLDNESS, CORES, Measured, measure};
use crate::{Bounds, Engine, Listed, Reading, Result, Vertex};

/// Flink waits for a checkpoint and for slots before it rescales, and Storm for its tuples to time out.
const LONGEST_MOVE: Duration = Duration::from_secs(600);
/// Counters are stale if they have not moved for this many intervals, and for at least this long.
const STALE: (u32, Duration) = (4, Duration::from_secs(30));
/// By default, a backlog may take this many restarts' time to be worked off.
const CATCH_UP: u32 = 10;
/// How many samples a policy needs, beyond its calm, before it has weighed everything.
const SETTLING: u32 = 3;

#[derive(Clone)]
pub struct Terms {
    /// With no stages, and a first guess at its restart.
    pub job: Job,
    pub bounds: Bounds,
    pub interval: Duration,
    pub applies: bool,
    /// Also moves a job whose state may not survive that.
    pub allows_state_loss: bool,
    /// Decides on one sample, as if its load had stood for long.
    pub once: bool,
}

#[derive(Clone)]
pub struct Move {
    pub from: Sizing,
    pub to: Sizing,
    /// Completes a sentence that begins with the change.
    pub because: String,
    pub weighed: Vec<Assessment>,
}

pub enum News {
    Advised(Move),
    Requested(Move),
    /// The engine runs with the new parallelism, this long after it was asked to.
    Confirmed(Move, Duration),
    /// The size has stood for long enough to be called right.
    Steady,
    /// No move that is allowed would help.
    Limited(String),
    /// Nothing can be said or done for now.
    Trouble(String),
}

pub struct Pilot {
    terms: Terms,
    pub job: Job,
    pub policy: Box<dyn Policy>,
    pub reading: Reading,
    pub sample: Option<Sample>,
    /// What the next sample starts from, and when the counters last moved.
    base: Option<Reading>,
    fresh_at: Duration,
    moving: Option<(Move, Duration)>,
    has_moved: bool,
    /// Until then, a job that is saturated may only be working off its last restart.
    recovering_until: Duration,
    /// Since when there has been nothing to say, or `None` once that has been said.
    quiet_since: Option<Duration>,
    advice: Option<Sizing>,
}

impl Pilot {
    pub fn new(
        terms: Terms,
        reading: Reading,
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
            base: None,
            fresh_at: now,
            moving: None,
            has_moved: false,
            recovering_until: Duration::ZERO,
            quiet_since: Some(now),
            advice: None,
        }
    }

    pub fn is_moving(&self) -> bool {
        self.moving.is_some()
    }

    /// Why moves that were asked for are only advised.
    pub fn hazard(&self) -> Option<&str> {
        self.reading.hazard.as_deref().filter(|_| self.terms.applies && !self.terms.allows_state_loss)
    }

    pub fn sizing(&self) -> Sizing {
        Sizing { executors: self.reading.parallelism(), ..self.job.initial_sizing() }
    }

    /// A reading must have the [fingerprint](Reading::fingerprint) of the first.
    pub fn step(
        &mut self,
        engine: &dyn Engine,
        listed: &Listed,
        reading: Result<Reading>,
        now: Duration,
    ) -> Option<News> {
        let trouble = reading.map(|reading| self.reading = reading).err();
        if let Some((asked, since)) = self.moving.take() {
            return self.follow(asked, since, now, trouble);
        }
        if let Some(trouble) = trouble {
            (self.base, self.sample, self.fresh_at) = (None, None, now);
            return Some(News::Trouble(trouble));
        }
        let is_guess = match self.observe(now) {
            Ok(is_guess) => is_guess?,
            Err(trouble) => return Some(News::Trouble(trouble)),
        };
        self.advice.take_if(|advice| advice.executors == self.reading.parallelism());
        let news = match self.decide(is_guess) {
            Some(News::Advised(advice)) => self.act(engine, listed, advice, now),
            Some(other) => Some(other),
            None if is_guess && self.terms.once => {
                Some(News::Limited("it is saturated, and the policy knows no move that would help".into()))
            }
            None if is_guess || self.advice.is_some() => None,
            None => {
                let settled = 2 * self.job.cooldown + SETTLING * self.terms.interval;
                return self
                    .quiet_since
                    .take_if(|since| self.terms.once || now - *since >= settled)
                    .map(|_| News::Steady);
            }
        };
        self.quiet_since = Some(now);
        news
    }

    fn follow(
        &mut self,
        asked: Move,
        since: Duration,
        now: Duration,
        trouble: Option<String>,
    ) -> Option<News> {
        let took = now - since;
        (self.base, self.fresh_at, self.quiet_since) = (None, now, Some(now));
        if trouble.is_none() && self.reading.parallelism() == asked.to.executors {
            self.terms.job.restart = Some(took);
            let has_shrunk = asked.to.gives_back(&asked.from);
            self.recovering_until = if has_shrunk { now + catch_up(&self.terms) } else { now };
            return Some(News::Confirmed(asked, took));
        }
        if took < LONGEST_MOVE {
            self.moving = Some((asked, since));
            return None;
        }
        let why = trouble.unwrap_or_else(|| "the cluster may be short of slots".into());
        Some(News::Trouble(format!("the move has not taken effect in {}: {why}", span(took))))
    }

    /// If there is a new sample, says whether its rate is a guess.
    fn observe(&mut self, now: Duration) -> Result<Option<bool>> {
        let job = describe(&self.terms, &self.reading);
        let limits = |job: &Job| {
            (job.restart, Vec::from_iter(job.stages.iter().map(|it| (it.max_executors, it.fixed))))
        };
        if limits(&job) != limits(&self.job) {
            self.policy.adapt(&job);
        }
        self.job = job;
        match self.base.as_ref().map(|base| measure(base, &self.reading, now, self.job.objective.throughput))
        {
            Some(Measured::Sample { sample, is_guess }) => {
                (self.base, self.sample, self.fresh_at) = (Some(self.reading.clone()), Some(sample), now);
                return Ok(Some(is_guess).filter(|_| !is_guess || now >= self.recovering_until));
            }
            Some(Measured::Stale) => {}
            Some(Measured::Reset) | None => self.base = Some(self.reading.clone()),
        }
        if now - self.fresh_at < (STALE.0 * self.terms.interval).max(STALE.1) {
            return Ok(None);
        }
        Err(match self.reading.vertices.iter().find(|vertex| vertex.counters.is_none()) {
            Some(Vertex { name, .. }) => {
                format!("the engine has no metrics for {name}; check that its tasks are running")
            }
            None => {
                "its metrics are stale; make --interval longer than the engine takes to refresh them".into()
            }
        })
    }

    fn decide(&mut self, is_guess: bool) -> Option<News> {
        let (from, mut sample) = (self.sizing(), self.sample.clone()?);
        let mut decision = self.policy.decide(&sample, &from);
        for _ in 0..if self.terms.once { 2 * SETTLING } else { 0 } {
            sample.at += self.job.cooldown.max(Duration::from_secs(3));
            decision = decision.or_else(|| self.policy.decide(&sample, &from));
        }
        let is_short = is_guess || matches!(decision, Some(Decision::Warn(_)));
        let (wanted, mut because, weighed) = match decision {
            Some(Decision::Move { to, because, weighed }) => (to.executors, because, weighed),
            _ => (from.executors.clone(), "it is outside the bounds".into(), Vec::new()),
        };
        let executors = self.terms.bounds.hold(&self.reading, &wanted);
        if executors == from.executors {
            return self.shortage(&sample).filter(|_| is_short).map(News::Limited);
        }
        if is_guess {
            because += &format!(
                " (its source is held back and tells no lag, so {BOLDNESS} times its rate is assumed)"
            );
        }
        Some(News::Advised(Move { to: Sizing { executors, ..from.clone() }, from, because, weighed }))
    }

    /// What keeps the busiest vertex from growing, if a limit or a hot key does.
    fn shortage(&self, sample: &Sample) -> Option<String> {
        let (at, stage) =
            sample.stages.iter().enumerate().max_by(|a, b| a.1.busiest.total_cmp(&b.1.busiest))?;
        let (Vertex { name, parallelism, keyed, .. }, limit) =
            (&self.reading.vertices[at], self.terms.bounds.limit(&self.reading, at));
        let is_hot = *keyed && *parallelism > 1 && stage.busiest > 0.85 * stage.busy;
        let because = (*parallelism >= limit.most)
            .then_some(limit.because)
            .or(is_hot.then(|| "one key has most of its rows".into()))?;
        Some(format!("{name} cannot keep up with a parallelism of {parallelism}, and {because}"))
    }

    fn act(&mut self, engine: &dyn Engine, listed: &Listed, advice: Move, now: Duration) -> Option<News> {
        // Whoever restarted the job last, its cooldown counts.
        let is_early = !self.has_moved && !self.terms.once && self.reading.uptime < self.job.cooldown;
        if !self.terms.applies || is_early || self.hazard().is_some() {
            let is_new = self.advice.replace(advice.to.clone()).as_ref() != Some(&advice.to);
            return is_new.then_some(News::Advised(advice));
        }
        let obstacle = self.reading.obstacle.clone();
        if let Err(why) =
            obstacle.map_or_else(|| engine.rescale(listed, &self.reading, &advice.to.executors), Err)
        {
            return Some(News::Trouble(why));
        }
        (self.moving, self.has_moved, self.advice) = (Some((advice.clone(), now)), true, None);
        Some(News::Requested(advice))
    }
}

fn catch_up(Terms { job, .. }: &Terms) -> Duration {
    job.objective.catch_up.unwrap_or(CATCH_UP * job.restart.unwrap_or_default().max(Duration::from_secs(1)))
}

/// The job as the optimizer sees it. Only its parallelism is ours to choose.
fn describe(terms: &Terms, reading: &Reading) -> Job {
    let stage = |(at, vertex): (usize, &Vertex)| Stage {
        name: vertex.name.clone(),
        kind: vertex.id.clone(),
        inputs: vertex.inputs.clone(),
        max_executors: terms.bounds.limit(reading, at).most,
        keyed: vertex.keyed,
        fixed: vertex.counters.is_none_or(|counters| counters.busy.is_none()),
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
