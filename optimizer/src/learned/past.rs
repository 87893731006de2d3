//! What jobs have taught, as it is kept between them, and what it predicts before a job runs.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::anchor::{Anchor, StageCost};
use super::choice::Situation;
use super::demand::Demand;
use super::knowledge::Knowledge;
use super::lesson::{Lesson, NAMES};
use crate::models::{quantile, slide};
use crate::{Assessment, Job, Room, Sizing, Stage};

const MAX_LESSONS: usize = 256;
const MAX_ANCHORS: usize = 24;
/// The CPU seconds a row of a stage whose kind has never been measured: any, a keyed one, and a subprocess.
const GUESSES: [f64; 3] = [0.2e-6, 0.5e-6, 50e-6];

/// What one query has taught. This is a stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Experience {
    /// The names of the lessons' features.
    pub(super) features: Vec<String>,
    pub(super) lessons: VecDeque<Lesson>,
    /// The latest at each power of two of the rate, oldest first.
    pub(super) anchors: VecDeque<Anchor>,
}

impl Experience {
    pub fn lessons(&self) -> usize {
        self.lessons.len()
    }

    /// With its features in the order that they have now.
    pub(super) fn renamed(&self) -> Self {
        let lessons =
            self.lessons.iter().map(|it| Lesson { features: it.features.renamed(&self.features), ..*it });
        Self {
            features: NAMES.map(str::to_owned).into(),
            lessons: lessons.collect(),
            anchors: self.anchors.clone(),
        }
    }

    pub(super) fn add(&mut self, lesson: Lesson) {
        slide(&mut self.lessons, lesson, MAX_LESSONS);
    }

    /// One that was taken behind a backlog replaces none. Returns whether its rate is new.
    pub(super) fn remember(&mut self, anchor: &Anchor, is_behind: bool) -> bool {
        let known = self.anchors.iter().position(|it| it.rate.log2().floor() == anchor.rate.log2().floor());
        if known.is_none() || !is_behind {
            known.and_then(|at| self.anchors.remove(at));
            slide(&mut self.anchors, anchor.clone(), MAX_ANCHORS);
        }
        known.is_none()
    }
}

/// What a job starts from.
#[derive(Clone, Debug, Default)]
pub struct Past {
    /// From earlier runs of the same query.
    pub own: Experience,
    /// From other queries, the latest first.
    pub others: Vec<Experience>,
}

/// What a prediction rests on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    /// This query, measured at this many rows a second.
    Measured(f64),
    /// The costs of components of the same kinds in other queries, and guesses for this many components.
    Borrowed { guessed: usize },
}

pub struct Outlook {
    pub basis: Basis,
    /// The best is first.
    pub weighed: Vec<Assessment>,
}

impl Past {
    /// A third may be from other queries, or more if this one has taught little. The last is the most relevant.
    pub(super) fn lessons(&self, most: usize) -> Vec<Lesson> {
        let own = self.own.renamed().lessons;
        let each = ((most - own.len().min(most)) / self.others.len().max(1)).max(1);
        let others = self.others.iter().rev().flat_map(|other| {
            let latest = other.lessons.iter().skip(other.lessons.len().saturating_sub(each));
            latest.map(|it| Lesson { features: it.features.renamed(&other.features), ..*it })
        });
        others.chain(own).collect()
    }

    /// What the job would use at a steady rate, with all that the models have learned.
    pub fn outlook(&self, job: &Job, room: &Room, rate: f64) -> Outlook {
        let mut knowledge = Knowledge::new(job.classifier, self);
        while knowledge.study() {}
        self.foresee(job, room, rate, &knowledge)
    }

    /// Where to start a query that has run before, at this rate or else at the one that it last had.
    pub fn first_sizing(&self, job: &Job, room: &Room, rate: Option<f64>) -> Option<Sizing> {
        let rate = rate.unwrap_or(self.anchors(job).next_back()?.rate);
        let Outlook { basis, weighed } =
            self.foresee(job, room, rate, &Knowledge::new(job.classifier, &Self::default()));
        let best =
            weighed.into_iter().next().filter(|it| it.is_feasible && matches!(basis, Basis::Measured(_)))?;
        Some(Sizing { workers: job.workers, ..best.sizing })
    }

    fn foresee(&self, job: &Job, room: &Room, rate: f64, knowledge: &Knowledge) -> Outlook {
        let apart = |it: &&Anchor| (it.rate.ln_1p() - rate.ln_1p()).abs();
        let (anchor, basis) = match self.anchors(job).min_by(|a, b| apart(a).total_cmp(&apart(b))) {
            Some(anchor) => (anchor.clone(), Basis::Measured(anchor.rate)),
            None => self.borrow(job),
        };
        let current = &job.with_pins(&job.initial_sizing());
        let required = rate.max(job.objective.throughput.unwrap_or(0.0));
        let mut demand = Demand { expected: rate, ..Demand::steady(job, &anchor, required) };
        for ((stage, bounds), now) in job.stages.iter().zip(&mut demand.stages).zip(&current.executors) {
            if !stage.is_free() {
                (bounds.least, bounds.most) = (*now, *now);
            }
        }
        let situation = Situation { job, room, anchor: &anchor, current, demand: &demand, knowledge };
        Outlook { basis, weighed: situation.weigh(situation.strain().as_deref(), |_| None) }
    }

    fn anchors(&self, job: &Job) -> impl DoubleEndedIterator<Item = &Anchor> {
        self.own
            .anchors
            .iter()
            .filter(|it| it.stages.iter().map(|it| &it.kind).eq(job.stages.iter().map(|it| &it.kind)))
    }

    fn borrow(&self, job: &Job) -> (Anchor, Basis) {
        // At its highest rate, a query's costs are least inflated by small batches.
        let busiest =
            self.others.iter().filter_map(|it| it.anchors.iter().max_by(|a, b| a.rate.total_cmp(&b.rate)));
        let measured: Vec<_> = busiest.flat_map(|anchor| &anchor.stages).filter(|it| it.busy > 0.0).collect();
        let mut guessed = 0;
        let cost = |stage: &Stage| {
            let median = |part: fn(&StageCost) -> f64| {
                quantile(measured.iter().filter(|it| it.kind == stage.kind).map(|it| part(it)), 0.5)
            };
            let guess = GUESSES[if stage.spawns { 2 } else { usize::from(stage.keyed) }];
            guessed += usize::from(median(|it| it.busy).is_none());
            let (busy, cpu) = (median(|it| it.busy).unwrap_or(guess), median(|it| it.cpu).unwrap_or(guess));
            StageCost { kind: stage.kind.clone(), reach: 1.0, busy, cpu, ..StageCost::default() }
        };
        (
            Anchor::guess(job.initial_sizing(), job.stages.iter().map(cost).collect()),
            Basis::Borrowed { guessed },
        )
    }
}
