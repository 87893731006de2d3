//! Learns, by EDK, how far each stage's cost in another sizing is from what the `prior` says.
//!
//! An example comes from two measurements of one job: the second is predicted from the first. Costs differ a
//! thousandfold between jobs, but these errors do not, so all jobs can share the ensembles.

use ndarray::{Array1, array};

use super::insight::ModelInsight;
use super::measurement::Measurement;
use super::prediction::Costs;
use super::prior::{self, Traffic};
use crate::models::Screened;
use crate::{Sizing, ratio};

const FEATURES: usize = 15;
/// An ensemble is not heeded until it has learned this many examples.
const FEWEST_EXAMPLES: usize = 24;
/// It can change a cost by this factor at most.
const MOST_CORRECTION: f64 = 2.0;
/// Much of each error is the machines' noise, which an ensemble learns too. So a correction is taken to this power.
const TRUST: f64 = 0.6;
/// A stage with less than this share of the job's work is measured too coarsely to teach, and matters little.
const LEAST_SHARE: f64 = 0.08;
/// In its own sizing, the baseline needs no correction within this factor of its rate.
const LIKE_RATE: f64 = 1.5;

/// One of the numbers in [`Costs`].
#[derive(Clone, Copy, PartialEq)]
enum Term {
    Cpu(usize),
    Wait(usize),
    /// What the workers spend beside their stages, and cannot use of their cores.
    Imbalance,
    Memory,
}

impl Term {
    fn kind(self) -> usize {
        match self {
            Self::Cpu(_) => 0,
            Self::Wait(_) => 1,
            Self::Imbalance => 2,
            Self::Memory => 3,
        }
    }

    fn of(self, costs: &mut Costs) -> &mut f64 {
        match self {
            Self::Cpu(stage) => &mut costs.cpu[stage],
            Self::Wait(stage) => &mut costs.wait[stage],

            Self::Imbalance => &mut costs.imbalance,
            Self::Memory => &mut costs.memory_bytes,
        }
    }
}

/// The way from a baseline to another sizing and rate.
struct Change<'a> {
    baseline: &'a Measurement,
    sizing: &'a Sizing,
    rate: f64,
    traffic_before: Vec<Traffic>,
    traffic: Vec<Traffic>,
}

impl<'a> Change<'a> {
    fn new(baseline: &'a Measurement, sizing: &'a Sizing, rate: f64) -> Self {
        let traffic_before = Traffic::of(baseline, &baseline.sizing, baseline.rate);
        Self { baseline, sizing, rate, traffic_before, traffic: Traffic::of(baseline, sizing, rate) }
    }

    /// Those that are worth learning and correcting.
    fn terms(&self) -> Vec<Term> {
        let cpu = self.baseline.cpu_per_row();
        let mut terms = vec![Term::Memory];
        for (at, stage) in self.baseline.stages.iter().enumerate() {
            if stage.reach * stage.cpu > LEAST_SHARE * cpu {
                terms.push(Term::Cpu(at));
            }
            if stage.reach * stage.wait > cpu {
                terms.push(Term::Wait(at));
            }
        }
        if cpu > 0.0 {
            terms.push(Term::Imbalance);
        }

        terms
    }

    /// At OrientStream's four levels. A term of the whole job has those of its busiest stage.
    fn features(&self, term: Term, prior: f64) -> Array1<f64> {
        let Self { baseline, sizing, .. } = self;
        let work = |at: &usize| baseline.stages[*at].reach * baseline.stages[*at].cpu;
        let busiest = (0..baseline.stages.len()).max_by(|a, b| work(a).total_cmp(&work(b))).unwrap_or(0);
        let at = match term {
            Term::Cpu(at) | Term::Wait(at) => at,
            Term::Imbalance | Term::Memory => busiest,
        };
        let stage = &baseline.stages[at];
        let (before, after) = (self.traffic_before[at], self.traffic[at]);
        let percent = |after: f64, before: f64| 100.0 * ratio(after, before);
        let all_cores = baseline.machine.cores * baseline.sizing.workers as f64;
        array![
            // The data.
            percent(self.rate, baseline.rate),
            stage.keys,
            // The plan.
            f64::from(stage.inputs.is_empty()),
            f64::from(stage.keyed),
            f64::from(stage.spawns),
            // The operator.
            stage.cpu * 1e9,
            percent(prior, *term.of(&mut Costs::measured(baseline))),
            percent(sizing.executors[at] as f64, baseline.sizing.executors[at] as f64),
            percent(after.rows_per_batch(), before.rows_per_batch()),
            // The cluster.
            baseline.sizing.workers as f64,
            sizing.workers as f64,
            percent(sizing.workers as f64, baseline.sizing.workers as f64),
            percent(baseline.cores(), all_cores),
            percent(
                baseline.cores() * ratio(self.rate, baseline.rate),
                baseline.machine.cores * sizing.workers as f64
            ),
            100.0 * baseline.imbalance,
        ]
    }
}

/// An ensemble behind its outlier screen.
struct Ensemble {
    screened: Screened,
    examples: usize,
}

impl Default for Ensemble {
    fn default() -> Self {
        Self { screened: Screened::new(FEATURES), examples: 0 }
    }
}

#[derive(Default)]
pub struct Predictor {
    /// For each kind of [`Term`]. Their errors differ in size, so one ensemble would learn only the largest.
    ensembles: [Ensemble; 4],
}

impl Predictor {
    pub fn insight(&self) -> Vec<ModelInsight> {
        let shown = [("cpu", Term::Cpu(0)), ("memory", Term::Memory), ("wait", Term::Wait(0))];
        shown.map(|(name, term)| ModelInsight::of(name, &self.ensembles[term.kind()].screened)).into()
    }

    /// Both must be of one job.
    pub fn learn(&mut self, before: &Measurement, after: &Measurement) {
        let change = Change::new(before, &after.sizing, after.rate);
        let mut expected = prior::costs(before, &after.sizing, after.rate);
        let mut measured = Costs::measured(after);
        // The overhead is too small and noisy to be learned by itself.
        measured.imbalance *=
            after.cores() / (after.cores() - after.overhead_cores + expected.overhead_cores);
        for term in change.terms() {
            let prior = *term.of(&mut expected);
            let error = *term.of(&mut measured) / prior;
            let ensemble = &mut self.ensembles[term.kind()];
            if error.is_normal() {
                ensemble.screened.learn(
                    change.features(term, prior).view(),
                    error.clamp(MOST_CORRECTION.recip(), MOST_CORRECTION),
                );
                ensemble.examples += 1;
            }
        }
    }

    /// The prior's costs, corrected by what has been learned.
    pub fn costs(&self, baseline: &Measurement, sizing: &Sizing, rate: f64) -> Costs {
        let mut costs = prior::costs(baseline, sizing, rate);
        let is_measured = *sizing == baseline.sizing && rate <= baseline.rate * LIKE_RATE;
        if is_measured || baseline.rate == 0.0 {
            return costs;
        }
        let change = Change::new(baseline, sizing, rate);
        for term in change.terms() {
            let ensemble = &self.ensembles[term.kind()];
            let cost = term.of(&mut costs);
            if ensemble.examples >= FEWEST_EXAMPLES
                && let Some(error) = ensemble.screened.model().predict(change.features(term, *cost).view())
            {
                *cost *= error.powf(TRUST).clamp(MOST_CORRECTION.recip(), MOST_CORRECTION);
            }
        }
        costs
    }
}
