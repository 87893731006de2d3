//! A job's models: two ensembles for CPU and memory, and two classifiers for latency and throughput.

use std::collections::VecDeque;
use std::time::Duration;

use super::anchor::Anchor;
use super::estimate::Usage;
use super::forecast::Forecast;
use super::lesson::{Features, Lesson, MEASURED, Place};
use super::past::{Experience, Past};
use super::window::Closed;
use crate::models::{Classifier, Fitted, MEMBERS, Screened, Verdict, slide};
use crate::wording::MEGABYTE;
use crate::{Job, Room, Sizing};

const GOALS: [&str; 2] = ["latency", "throughput"];
/// How many of the latest lessons the classifiers are fitted to.
const WINDOW: usize = 384;
/// A lesson takes a millisecond or two. A job may take this many at once, and earns one more each interval.
const BURST: u32 = 64;
const EARNING: Duration = Duration::from_secs(60);
/// A window that is this like an earlier one, and is classified rightly, is no news.
const FAMILIAR: f64 = 0.8;

pub struct Knowledge {
    classifier: Classifier,
    /// Of CPU a row, and of memory.
    regressors: [Screened; 2],
    classifiers: [Option<Fitted>; 2],
    lessons: VecDeque<(Place, Lesson)>,
    /// Stored lessons, which are learned one a sample so that a job's start does not wait for them.
    unread: VecDeque<Lesson>,
    /// The time up to which earnings have been spent.
    spent_until: Duration,
    last_lesson: Duration,
    own: Experience,
    has_grown: bool,
}

/// The state of a job's models, for people to look at.
#[derive(Clone, Debug)]
pub struct Insight {
    pub lessons: usize,
    pub models: Vec<ModelInsight>,
    /// The lines of each J48 tree, by what it classifies.
    pub trees: Vec<(&'static str, Vec<String>)>,
    pub headroom: f64,
    pub period: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct ModelInsight {
    pub target: &'static str,
    /// The name, relative absolute error and weight of each.
    pub members: Vec<(&'static str, f64, f64)>,
    pub warnings: usize,
    pub outliers: usize,
}

impl Knowledge {
    pub fn new(classifier: Classifier, past: &Past) -> Self {
        Self {
            classifier,
            regressors: [Screened::new(MEASURED), Screened::new(MEASURED)],
            classifiers: [None, None],
            lessons: VecDeque::new(),
            unread: past.lessons(WINDOW).into(),
            spent_until: Duration::ZERO,
            last_lesson: Duration::ZERO,
            own: past.own.renamed(),
            has_grown: false,
        }
    }

    /// Learns one stored lesson. Returns whether there was any left.
    pub fn study(&mut self) -> bool {
        let Some(lesson) = self.unread.pop_back() else { return false };
        self.learn(lesson);
        if self.unread.len().is_multiple_of(32) {
            self.refit();
        }
        true
    }

    /// Learns from the window, if it is news.
    pub fn consider(&mut self, at: Duration, job: &Job, room: &Room, anchor: &Anchor, window: &Closed) {
        if window.rows() <= 0.0 || !window.is_whole() {
            return;
        }
        self.has_grown |= self.own.remember(anchor, window.is_behind());
        let budget = at + EARNING * BURST;
        if !window.is_steady() || self.spent_until + EARNING > budget {
            return;
        }
        let lesson = Lesson {
            features: Features::of(job, room, anchor, &anchor.sizing, window.arrived / window.seconds),
            cpu_micros_per_row: if window.is_behind() {
                f32::NAN
            } else {
                (1e6 * anchor.cores / anchor.rate) as f32
            },
            memory_mb: (anchor.memory_bytes / MEGABYTE) as f32,
            met: [window.latency().map(|latency| latency <= job.objective.latency), window.kept_up()],
        };
        let is_mistaken =
            (0..GOALS.len()).any(|goal| lesson.met[goal] == Some(!self.passes(goal, &lesson.features)));
        if is_mistaken
            || self.familiarity(&lesson.features) < FAMILIAR
            || at - self.last_lesson >= 2 * EARNING
        {
            (self.spent_until, self.last_lesson, self.has_grown) =
                (self.spent_until.max(at) + EARNING, at, true);
            self.own.add(lesson.clone());
            self.learn(lesson);
            if is_mistaken || self.lessons.len() < 16 {
                self.refit();
            }
        }
    }

    /// What corrects an estimate: the ensembles' view of how a sizing differs from the anchor's.
    ///
    /// It counts as far as both have been measured, and as the ensemble's error is small beside the
    /// estimate's, which is taken to be half of the difference that it claims.
    pub fn corrector(
        &self,
        job: &Job,
        room: &Room,
        anchor: &Anchor,
    ) -> impl Fn(&Sizing, f64, Usage) -> Usage {
        let base = Features::of(job, room, anchor, &anchor.sizing, anchor.rate);
        let (familiarity, base) = (self.familiarity(&base), self.predict(&base));
        move |sizing, rate, estimate| {
            let features = Features::of(job, room, anchor, sizing, rate);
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
                cores: blend(0, anchor.cores, estimate.cores, rate / anchor.rate),
                memory_bytes: blend(1, anchor.memory_bytes, estimate.memory_bytes, 1.0),
            }
        }
    }

    pub fn veto(&self, features: &Features) -> Option<String> {
        let goal = (0..GOALS.len()).find(|goal| !self.passes(*goal, features))?;
        Some(format!("the {} classifier has seen sizings like it miss", GOALS[goal]))
    }

    pub fn take_experience(&mut self) -> Option<Experience> {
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
        let tree = |(goal, fitted): (_, &Option<Fitted>)| {
            Some((
                goal,
                fitted.as_ref()?.as_j48()?.describe(Features::classifier_names(), &["met", "missed"]),
            ))
        };
        Insight {
            lessons: self.lessons.len(),
            models: ["cpu", "memory"].into_iter().zip(&self.regressors).map(model).collect(),
            trees: GOALS.into_iter().zip(&self.classifiers).filter_map(tree).collect(),
            headroom: forecast.headroom(0.0),
            period: forecast.period(),
        }
    }

    fn learn(&mut self, lesson: Lesson) {
        let features = lesson.features.for_regressors();
        for (regressor, label) in
            self.regressors.iter_mut().zip([lesson.cpu_micros_per_row, lesson.memory_mb])
        {
            if label > 0.0 {
                regressor.learn(features.view(), label.into());
            }
        }
        slide(&mut self.lessons, (lesson.features.place(), lesson), WINDOW);
    }

    /// A classifier that cannot be fitted holds nothing back.
    fn refit(&mut self) {
        self.classifiers = [0, 1].map(|goal| {
            let labelled =
                self.lessons.iter().filter_map(|(_, it)| Some((&it.features, usize::from(!it.met[goal]?))));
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
        features.place().likeness(self.lessons.iter().map(|(place, _)| place))
    }
}
