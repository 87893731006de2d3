//! The `learned` policy against the simulated engine.

#![allow(clippy::unwrap_used)]

mod choices;
mod harmlessness;
mod machines;
mod scenarios;

use std::time::Duration;

use isobar_optimizer::simulator::{Cost, Engine};
use isobar_optimizer::{
    Assessment, Decision, Job, Learned, Objective, Policy, Room, Sample, SampleHistory, Sizing, Stage,
};

const TICK: Duration = Duration::from_millis(250);
const WORK: usize = 1;
const SINK: usize = 2;

/// A source, a keyed stage and a sink.
fn job() -> Job {
    let stage = |name: &str, inputs: &[usize]| Stage {
        name: name.into(),
        kind: name.into(),
        inputs: inputs.into(),
        max_executors: 128,
        keyed: name == "work",
        ..Stage::default()
    };
    Job {
        stages: vec![stage("source", &[]), stage("work", &[0]), stage("sink", &[1])],
        objective: Objective { latency: Duration::from_millis(200), ..Objective::default() },
        cores: 16,
        ..Job::default()
    }
}

#[derive(Debug)]
struct Move {
    at: f64,
    sentence: String,
    weighed: Vec<Assessment>,
}

struct Simulation {
    engine: Engine,
    policy: Learned,
    /// Changes each sample before the policy sees it.
    adjust: fn(&mut Sample, &Sizing),
    now: f64,
    missed_seconds: f64,
    moves: Vec<Move>,
    warnings: Vec<String>,
}

impl Simulation {
    fn new(job: Job) -> Self {
        let costs = vec![Cost::of(1e-6), Cost { keys: 1e5, ..Cost::of(50e-6) }, Cost::of(1e-6)];
        let policy = Learned::new(job.clone(), &SampleHistory::default());
        let room = Room::alone(job.cores as f64, 16 << 30);
        let engine = Engine::new(job, room, costs, 1);
        Self {
            engine,
            policy,
            adjust: |_, _| {},
            now: 0.0,
            missed_seconds: 0.0,
            moves: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Returns the seconds in which the objective was missed.
    fn run(&mut self, seconds: f64, rate: f64) -> f64 {
        let before = self.missed_seconds;
        for _ in 0..(seconds / TICK.as_secs_f64()) as usize {
            let mut sample = self.engine.tick(rate, TICK);
            (self.adjust)(&mut sample, &self.engine.sizing);
            let is_missed = sample.latency.is_some_and(|latency| latency > self.engine.job.objective.latency);
            self.missed_seconds += f64::from(is_missed) * TICK.as_secs_f64();
            self.now = sample.at.as_secs_f64();
            match self.policy.decide(&sample, &self.engine.sizing) {
                Some(Decision::Move { to, because, weighed }) => {
                    let change = self.engine.job.describe_change(&self.engine.sizing, &to);
                    self.moves.push(Move {
                        at: self.now,
                        sentence: format!("{change} because {because}"),
                        weighed,
                    });
                    self.engine.reconfigure(to);
                }
                Some(Decision::Warn(sentence)) => self.warnings.push(sentence),
                None => {}
            }
        }
        self.missed_seconds - before
    }

    fn sizing(&self) -> &Sizing {
        &self.engine.sizing
    }

    fn transcript(&self) -> String {
        let moves = self.moves.iter().map(|change| format!("{} s: {}", change.at, change.sentence));
        Vec::from_iter(moves.chain(self.warnings.clone())).join("\n")
    }

    #[track_caller]
    fn assert_told(&self, words: &str) {
        assert!(self.transcript().contains(words), "no \"{words}\" in:\n{}", self.transcript());
    }

    #[track_caller]
    fn assert_executors(&self, stage: usize, expected: std::ops::RangeInclusive<usize>) {
        assert!(
            expected.contains(&self.sizing().executors[stage]),
            "{:?}\n{}",
            self.sizing(),
            self.transcript()
        );
    }
}
