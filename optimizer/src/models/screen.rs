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
const THRESHOLDS: (f64, f64) = (0.25, 1.0);
/// How many of the latest errors give that median.
const RECENT: usize = 100;
/// The votes are taken again after this many samples, and after twice as many each time, up to the window.
const FIRST_REVIEW: usize = 32;
/// How many old samples the next ensemble learns beside each new one, so that no sample takes long.
const RETRAINING_PACE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Normal,
    /// Predicted badly, as its neighbours were: the model is wrong here.
    Warning,
    /// Predicted badly, and alone in that. It is not learned.
    Outlier,
}

pub struct Screened {
    model: Edk,
    width: usize,
    samples: VecDeque<Judged>,
    seen: usize,
    next_review: usize,
    /// The ensemble that is being retrained, and what it has yet to learn.
    successor: Option<(Edk, VecDeque<Arc<Measured>>)>,
}

struct Measured {
    features: Array1<f64>,
    target: f64,
}

struct Judged {
    sample: Arc<Measured>,
    place: Array1<f64>,
    surprise: f64,
    verdict: Verdict,
}

impl Screened {
    pub fn new(width: usize) -> Self {
        let (model, samples) = (Edk::new(width), VecDeque::new());
        Self { model, width, samples, seen: 0, next_review: FIRST_REVIEW, successor: None }
    }

    pub fn model(&self) -> &Edk {
        &self.model
    }

    /// The verdicts on the latest samples as they stand now, oldest first.
    pub fn verdicts(&self) -> impl ExactSizeIterator<Item = Verdict> {
        self.samples.iter().map(|it| it.verdict)
    }

    pub fn learn(&mut self, features: ArrayView1<f64>, target: f64) -> Verdict {
        let sample = Arc::new(Measured { features: features.to_owned(), target });
        let (place, surprise) =
            (self.model.place(features), self.model.surprise(features, target).unwrap_or(0.0));
        slide(
            &mut self.samples,
            Judged { sample: sample.clone(), place, surprise, verdict: Verdict::Normal },
            WINDOW,
        );
        let last = self.samples.len() - 1;
        let verdict = if target.is_finite() { self.judge(last, self.threshold()) } else { Verdict::Outlier };
        self.samples[last].verdict = verdict;
        if verdict != Verdict::Outlier {
            self.model.learn(features, target);
            self.successor.iter_mut().for_each(|(_, rest)| rest.push_back(sample.clone()));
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
        let median = quantile(self.samples.iter().rev().take(RECENT).map(|it| it.surprise.abs()), 0.5);
        (median.unwrap_or(0.0) * TOLERANCE).clamp(THRESHOLDS.0, THRESHOLDS.1)
    }

    fn judge(&self, at: usize, threshold: f64) -> Verdict {
        let Judged { place, surprise, .. } = &self.samples[at];
        if surprise.abs() <= threshold {
            return Verdict::Normal;
        }
        let others = self.samples.iter().enumerate().rev().filter(|(other, _)| *other != at);
        let voters = least(others.clone().map(|(_, it)| (self.model.distance(place, &it.place), it)), VOTERS);
        let agrees = |other: &&Judged| other.surprise * surprise.signum() > threshold / 2.0;
        let near = voters.iter().map(|(_, it)| *it).filter(agrees).count();
        // After a drift the nearest samples are mostly from before it, so the latest have a say too.
        let latest = self.samples.range(at.saturating_sub(VOTERS)..at).filter(agrees).count();
        if voters.len() < VOTERS || near.max(latest) > VOTERS / 2 {
            Verdict::Warning
        } else {
            Verdict::Outlier
        }
    }

    fn review(&mut self) {
        let (threshold, mut has_changed) = (self.threshold(), false);
        for at in 0..self.samples.len() {
            let Judged { sample, verdict: before, .. } = &self.samples[at];
            let surprise = || self.model.surprise(sample.features.view(), sample.target);
            let verdict = match before {
                Verdict::Outlier if surprise().is_some_and(|it| it.abs() <= threshold) => Verdict::Normal,
                Verdict::Warning => self.judge(at, THRESHOLDS.1),
                same => *same,
            };
            has_changed |= (verdict == Verdict::Outlier) != (*before == Verdict::Outlier);
            self.samples[at].verdict = verdict;
        }
        if has_changed {
            let kept = self.samples.iter().filter(|it| it.verdict != Verdict::Outlier);
            self.successor = Some((Edk::new(self.width), kept.map(|it| it.sample.clone()).collect()));
        }
    }

    fn retrain(&mut self) {
        if let Some((model, rest)) = &mut self.successor {
            rest.drain(..rest.len().min(RETRAINING_PACE))
                .for_each(|it| model.learn(it.features.view(), it.target));
        }
        if let Some((model, _)) = self.successor.take_if(|(_, rest)| rest.is_empty()) {
            self.model = model;
        }
    }
}
