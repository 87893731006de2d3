//! OrientStream's screen (its Algorithm 2), which keeps outliers from an ensemble.
//!
//! A sample that was predicted badly is believed if most of its nearest neighbours were too. Outliers
//! stay as voters, or a real drift would be rejected for ever. Later neighbours can change a verdict, so
//! the votes are taken again from time to time, and the ensemble is retrained without the outliers.

use std::collections::VecDeque;
use std::sync::Arc;

use ndarray::{Array1, ArrayView1};

use super::{Edk, least, quantile, slide};

const VOTERS: usize = 5;
const WINDOW: usize = 1000;
/// An error is bad at this many times the median error, kept within these logarithms.
const TOLERANCE: f64 = 8.0;
const MIN_THRESHOLD: f64 = 0.25;
const MAX_THRESHOLD: f64 = 1.0;
/// How many of the latest errors give that median.
const RECENT: usize = 100;
/// The votes are taken again after this many samples, and after twice as many each time, up to the window.
const FIRST_REVIEW: usize = 32;
/// How many old samples the next ensemble learns beside each new one, so that no sample takes long.
const RETRAINING_PACE: usize = 8;

/// What the screen makes of a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Predicted well enough.
    Normal,
    /// Predicted badly, as its neighbours were: the model is wrong here.
    Warning,
    /// Predicted badly, and alone in that. It is not learned.
    Outlier,
}

/// An [`Edk`] that learns only the samples which are not outliers.
pub struct Screened {
    model: Edk,
    width: usize,
    samples: VecDeque<Judged>,
    seen: usize,
    next_review: usize,
    successor: Option<Successor>,
}

/// An ensemble that is being retrained, to take the model's place.
struct Successor {
    model: Edk,
    unlearned: VecDeque<Arc<Measured>>,
}

struct Measured {
    features: Array1<f64>,
    target: f64,
}

struct Judged {
    sample: Arc<Measured>,
    scaled_features: Array1<f64>,
    residual: f64,
    verdict: Verdict,
}

impl Screened {
    /// For rows of `width` features.
    pub fn new(width: usize) -> Self {
        let model = Edk::new(width);
        let samples = VecDeque::new();
        Self { model, width, samples, seen: 0, next_review: FIRST_REVIEW, successor: None }
    }

    /// The ensemble, for its predictions.
    pub fn model(&self) -> &Edk {
        &self.model
    }

    /// The verdicts on the latest samples as they stand now, oldest first.
    pub fn verdicts(&self) -> impl ExactSizeIterator<Item = Verdict> {
        self.samples.iter().map(|judged| judged.verdict)
    }

    /// Judges the sample, and learns it unless it is an outlier. A later review may change the verdict.
    pub fn learn(&mut self, features: ArrayView1<f64>, target: f64) -> Verdict {
        let sample = Arc::new(Measured { features: features.to_owned(), target });
        let scaled_features = self.model.scaled_features(features);
        let residual = self.model.residual(features, target).unwrap_or(0.0);
        slide(
            &mut self.samples,
            Judged { sample: sample.clone(), scaled_features, residual, verdict: Verdict::Normal },
            WINDOW,
        );
        let last = self.samples.len() - 1;
        let verdict = if target.is_finite() { self.judge(last, self.threshold()) } else { Verdict::Outlier };
        self.samples[last].verdict = verdict;
        if verdict != Verdict::Outlier {
            self.model.learn(features, target);
            if let Some(successor) = &mut self.successor {
                successor.unlearned.push_back(sample.clone());
            }
        }
        self.seen += 1;
        if self.seen >= self.next_review {
            self.next_review += self.seen.min(WINDOW);
            self.review();
        }
        self.retrain();
        verdict
    }

    fn threshold(&self) -> f64 {
        let median =
            quantile(self.samples.iter().rev().take(RECENT).map(|judged| judged.residual.abs()), 0.5);
        (median.unwrap_or(0.0) * TOLERANCE).clamp(MIN_THRESHOLD, MAX_THRESHOLD)
    }

    fn judge(&self, at: usize, threshold: f64) -> Verdict {
        let Judged { scaled_features, residual, .. } = &self.samples[at];
        if residual.abs() <= threshold {
            return Verdict::Normal;
        }
        let others = self.samples.iter().enumerate().rev().filter(|(other, _)| *other != at);
        let voters = least(
            others
                .clone()
                .map(|(_, other)| (self.model.distance(scaled_features, &other.scaled_features), other)),
            VOTERS,
        );
        let agrees = |other: &&Judged| other.residual * residual.signum() > threshold / 2.0;
        let near = voters.iter().map(|(_, voter)| *voter).filter(agrees).count();
        // After a drift the nearest samples are mostly from before it, so the latest have a say too.
        let latest = self.samples.range(at.saturating_sub(VOTERS)..at).filter(agrees).count();
        if voters.len() < VOTERS || near.max(latest) > VOTERS / 2 {
            Verdict::Warning
        } else {
            Verdict::Outlier
        }
    }

    fn review(&mut self) {
        let threshold = self.threshold();
        let mut has_changed = false;
        for at in 0..self.samples.len() {
            let Judged { sample, verdict: before, .. } = &self.samples[at];
            let residual = || self.model.residual(sample.features.view(), sample.target);
            let verdict = match before {
                Verdict::Outlier if residual().is_some_and(|residual| residual.abs() <= threshold) => {
                    Verdict::Normal
                }
                Verdict::Warning => self.judge(at, MAX_THRESHOLD),
                same => *same,
            };
            has_changed |= (verdict == Verdict::Outlier) != (*before == Verdict::Outlier);
            self.samples[at].verdict = verdict;
        }
        if has_changed {
            let kept = self.samples.iter().filter(|judged| judged.verdict != Verdict::Outlier);
            let unlearned = kept.map(|judged| judged.sample.clone()).collect();
            self.successor = Some(Successor { model: Edk::new(self.width), unlearned });
        }
    }

    fn retrain(&mut self) {
        if let Some(Successor { model, unlearned }) = &mut self.successor {
            for sample in unlearned.drain(..unlearned.len().min(RETRAINING_PACE)) {
                model.learn(sample.features.view(), sample.target);
            }
        }
        if let Some(successor) = self.successor.take_if(|successor| successor.unlearned.is_empty()) {
            self.model = successor.model;
        }
    }
}
