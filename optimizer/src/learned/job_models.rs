//! A job's models: two ensembles for CPU and memory, and two classifiers for latency and throughput.

use std::collections::VecDeque;
use std::time::Duration;

use isobar_types::display::MEGABYTE;

use super::baseline::Baseline;
use super::estimate::Usage;
use super::forecast::Forecast;
use super::history::{SampleHistory, TrainingData};
use super::training_sample::{FeaturePoint, Features, MEASURED, TrainingSample};
use super::window::WindowTotals;
use crate::models::{Classifier, FittedClassifier, MEMBERS, Screened, Verdict, slide};
use crate::{Job, Room, Sizing};

const GOALS: [&str; 2] = ["latency", "throughput"];
/// How many of the latest training samples the classifiers are fitted to.
const WINDOW: usize = 384;
/// A training sample takes a millisecond or two. A job may take this many at once, and earns one more each interval.
const BURST: u32 = 64;
const EARNING: Duration = Duration::from_secs(60);
/// A window that is this like an earlier one, and is classified rightly, is no news.
const FAMILIAR: f64 = 0.8;

pub struct JobModels {
    classifier: Classifier,
    /// Of CPU a row, and of memory.
    regressors: [Screened; 2],
    classifiers: [Option<FittedClassifier>; 2],
    training_samples: VecDeque<(FeaturePoint, TrainingSample)>,
    /// Stored training samples, which are learned one a sample so that a job's start does not wait for them.
    unread: VecDeque<TrainingSample>,
    /// The time up to which earnings have been spent.
    spent_until: Duration,
    last_trained: Duration,
    own: TrainingData,
    has_grown: bool,
}

/// The state of a job's models, for people to look at.
#[derive(Clone, Debug)]
pub struct Insight {
    /// How many training samples they hold.
    pub lessons: usize,
    /// The ensembles for CPU and for memory.
    pub models: Vec<ModelInsight>,
    /// The lines of each J48 tree, by what it classifies.
    pub trees: Vec<(&'static str, Vec<String>)>,
    /// The factor over the recent peak rate that a new sizing must bear.
    pub headroom: f64,
    /// The length of a cycle in the input's rate, if one was found.
    pub period: Option<Duration>,
}

/// The state of one ensemble.
#[derive(Clone, Debug)]
pub struct ModelInsight {
    /// What it predicts: `cpu` or `memory`.
    pub target: &'static str,
    /// The name, relative absolute error and weight of each.
    pub members: Vec<(&'static str, f64, f64)>,
    /// The recent samples that it predicted badly, as it did their neighbours.
    pub warnings: usize,
    /// The recent samples that were kept from it.
    pub outliers: usize,
}

impl JobModels {
    pub fn new(classifier: Classifier, history: &SampleHistory) -> Self {
        Self {
            classifier,
            regressors: [Screened::new(MEASURED), Screened::new(MEASURED)],
            classifiers: [None, None],
            training_samples: VecDeque::new(),
            unread: history.training_samples(WINDOW).into(),
            spent_until: Duration::ZERO,
            last_trained: Duration::ZERO,
            own: history.own.renamed(),
            has_grown: false,
        }
    }

    /// Learns one stored training sample. Returns whether there was any left.
    pub fn study(&mut self) -> bool {
        let Some(training_sample) = self.unread.pop_back() else { return false };
        self.learn(training_sample);
        if self.unread.len().is_multiple_of(32) {
            self.refit();
        }
        true
    }

    /// Learns from the window, if it is news.
    pub fn consider(
        &mut self,
        at: Duration,
        job: &Job,
        room: &Room,
        baseline: &Baseline,
        window: &WindowTotals,
    ) {
        if window.rows() <= 0.0 || !window.is_whole() {
            return;
        }
        self.has_grown |= self.own.remember(baseline, window.is_behind());
        let budget = at + EARNING * BURST;
        if !window.is_steady() || self.spent_until + EARNING > budget {
            return;
        }
        let training_sample = TrainingSample {
            features: Features::of(job, room, baseline, &baseline.sizing, window.arrived / window.seconds),
            cpu_micros_per_row: if window.is_behind() {
                f32::NAN
            } else {
                (1e6 * baseline.cores / baseline.rate) as f32
            },
            memory_mb: (baseline.memory_bytes / MEGABYTE) as f32,
            met: [window.latency().map(|latency| latency <= job.objective.latency), window.kept_up()],
        };
        let is_mistaken = (0..GOALS.len())
            .any(|goal| training_sample.met[goal] == Some(!self.passes(goal, &training_sample.features)));
        if is_mistaken
            || self.familiarity(&training_sample.features) < FAMILIAR
            || at - self.last_trained >= 2 * EARNING
        {
            (self.spent_until, self.last_trained, self.has_grown) =
                (self.spent_until.max(at) + EARNING, at, true);
            self.own.add(training_sample.clone());
            self.learn(training_sample);
            if is_mistaken || self.training_samples.len() < 16 {
                self.refit();
            }
        }
    }

    /// What corrects an estimate: the ensembles' view of how a sizing differs from the baseline's.
    ///
    /// It counts as far as both have been measured, and as the ensemble's error is small beside the
    /// estimate's, which is taken to be half of the difference that it claims.
    pub fn corrector(
        &self,
        job: &Job,
        room: &Room,
        baseline: &Baseline,
    ) -> impl Fn(&Sizing, f64, Usage) -> Usage {
        let base = Features::of(job, room, baseline, &baseline.sizing, baseline.rate);
        let (familiarity, base) = (self.familiarity(&base), self.predict(&base));
        move |sizing, rate, estimate| {
            let features = Features::of(job, room, baseline, sizing, rate);
            let familiarity = familiarity.min(self.familiarity(&features));
            if familiarity < 0.1 {
                return estimate;
            }
            let predicted = self.predict(&features);
            let blend = |model: usize, measured: f64, estimated: f64, scale: f64| {
                let (learned, estimated_change) =
                    ((predicted[model] / base[model] * scale).ln(), (estimated / measured).ln());
                let doubt = (0.5 * (estimated_change - scale.ln()).abs() + 0.02).powi(2);
                let trust =
                    familiarity * doubt / (doubt + self.regressors[model].model().typical_error().powi(2));
                Some(estimated * (trust * (learned - estimated_change)).exp())
                    .filter(|it| it.is_normal())
                    .unwrap_or(estimated)
            };
            Usage {
                cores: blend(0, baseline.cores, estimate.cores, rate / baseline.rate),
                memory_bytes: blend(1, baseline.memory_bytes, estimate.memory_bytes, 1.0),
            }
        }
    }

    pub fn veto(&self, features: &Features) -> Option<String> {
        let goal = (0..GOALS.len()).find(|goal| !self.passes(*goal, features))?;
        Some(format!("the {} classifier has seen sizings like it miss", GOALS[goal]))
    }

    pub fn take_training_data(&mut self) -> Option<TrainingData> {
        std::mem::take(&mut self.has_grown).then(|| self.own.clone())
    }

    pub fn insight(&self, forecast: &Forecast) -> Insight {
        let model = |(target, screened): (_, &Screened)| {
            let (model, judged) =
                (screened.model(), |verdict| screened.verdicts().filter(|it| *it == verdict).count());
            let members =
                (0..MEMBERS.len()).map(|at| (MEMBERS[at], model.errors()[at], model.weights()[at])).collect();
            ModelInsight {
                target,
                members,
                warnings: judged(Verdict::Warning),
                outliers: judged(Verdict::Outlier),
            }
        };
        let tree = |(goal, fitted): (_, &Option<FittedClassifier>)| {
            Some((
                goal,
                fitted.as_ref()?.as_j48()?.describe(Features::classifier_names(), &["met", "missed"]),
            ))
        };
        Insight {
            lessons: self.training_samples.len(),
            models: ["cpu", "memory"].into_iter().zip(&self.regressors).map(model).collect(),
            trees: GOALS.into_iter().zip(&self.classifiers).filter_map(tree).collect(),
            headroom: forecast.headroom(0.0),
            period: forecast.period(),
        }
    }

    fn learn(&mut self, training_sample: TrainingSample) {
        let features = training_sample.features.for_regressors();
        for (regressor, label) in
            self.regressors.iter_mut().zip([training_sample.cpu_micros_per_row, training_sample.memory_mb])
        {
            if label > 0.0 {
                regressor.learn(features.view(), label.into());
            }
        }
        slide(&mut self.training_samples, (training_sample.features.place(), training_sample), WINDOW);
    }

    /// A classifier that cannot be fitted holds nothing back.
    fn refit(&mut self) {
        self.classifiers = [0, 1].map(|goal| {
            let labelled = self
                .training_samples
                .iter()
                .filter_map(|(_, it)| Some((&it.features, usize::from(!it.met[goal]?))));
            let (features, labels): (Vec<_>, Vec<_>) = labelled.unzip();
            let numeric = vec![None; Features::classifier_names().len()];
            self.classifier.fit(Features::for_classifiers(&features), labels.into(), numeric).ok()
        });
    }

    fn passes(&self, goal: usize, features: &Features) -> bool {
        let fitted = self.classifiers[goal].as_ref();
        fitted
            .and_then(|it| it.classify(Features::for_classifiers(&[features])).ok())
            .is_none_or(|labels| labels[0] == 0)
    }

    fn predict(&self, features: &Features) -> [f64; 2] {
        let features = features.for_regressors();
        self.regressors.each_ref().map(|it| it.model().predict(features.view()).unwrap_or(f64::NAN))
    }

    fn familiarity(&self, features: &Features) -> f64 {
        features.place().likeness(self.training_samples.iter().map(|(place, _)| place))
    }
}
