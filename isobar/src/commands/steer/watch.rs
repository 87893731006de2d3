//! Finds a cluster's jobs, and gives each an autoscaler.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::{Duration, Instant, SystemTime};

use isobar_nimbus::{PolicyChoice, SampleStore, Samples};
use isobar_server::ExternalJobs;
use isobar_steering::{Autoscaler, AutoscalerOptions, Engine, ListedJob, ScalingEvent};

use super::events::JobEvent;
use crate::failure::Failure;
use crate::signals;

/// How often a move is checked on.
const MOVE_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A job that has gone may come back with a new id, so its autoscaler is kept for this long.
const KEEP_ABSENT_FOR: Duration = Duration::from_secs(3600);

pub struct Watch<'a> {
    pub engine: &'a dyn Engine,
    pub terms: AutoscalerOptions,
    pub policy: PolicyChoice,
    pub samples: Samples,
    /// Names or ids. With none, every job is steered.
    pub wanted: Vec<String>,
    pub json: bool,
    pub external_jobs: ExternalJobs,
}

#[derive(Default)]
struct SteeredJob {
    autoscaler: Option<Autoscaler>,
    store: Option<SampleStore>,
    /// When it was last read.
    read_at: Option<Duration>,
    /// The trouble or limit that was last told, which is not told again.
    told: Option<String>,
    /// Under `--once`, whether it ended well.
    outcome: Option<bool>,
}

impl Watch<'_> {
    pub fn run(mut self) -> Result<(), Failure> {
        let (interrupt, interrupted) = mpsc::channel();
        signals::on_signal(move || _ = interrupt.send(()))?;
        let start = Instant::now();
        let mut jobs = BTreeMap::<String, SteeredJob>::new();
        let mut has_warned = false;
        let mut listed = self.first_listing()?;
        loop {
            for (name, job) in &listed {
                let steered = jobs.entry(name.clone()).or_default();
                let is_due = steered.read_at.is_none_or(|then| start.elapsed() - then >= self.terms.interval);
                if steered.outcome.is_none() && (is_due || steered.is_moving()) {
                    self.step(name, job, steered, start.elapsed());
                }
            }
            let outcomes = listed.keys().map(|name| jobs.get(name)?.outcome).collect::<Option<Vec<_>>>();
            if let Some(outcomes) = outcomes.filter(|_| self.terms.once) {
                if outcomes.is_empty() || outcomes.contains(&false) {
                    return Err(Failure::job("not every job could be sized"));
                }
                return Ok(());
            }
            let pause = if jobs.values().any(SteeredJob::is_moving) {
                MOVE_POLL_INTERVAL.min(self.terms.interval)
            } else {
                self.terms.interval
            };
            if interrupted.recv_timeout(pause).is_ok() {
                return Ok(());
            }
            match self.list() {
                Ok(latest) => {
                    listed = latest;
                    has_warned = false;
                }
                Err(failure) if !has_warned => {
                    tracing::warn!("{failure}.");
                    has_warned = true;
                }
                Err(_) => {}
            }
            jobs.retain(|_, steered| {
                steered
                    .read_at
                    .is_some_and(|then| start.elapsed() - then < KEEP_ABSENT_FOR.max(2 * self.terms.interval))
            });
            self.external_jobs.retain(|name| listed.contains_key(name), |name| jobs.contains_key(name));
        }
    }

    /// From then on, a job that was chosen by its id is followed by its name, unless another shares that.
    fn first_listing(&mut self) -> Result<BTreeMap<String, ListedJob>, Failure> {
        let all = self.engine.jobs().map_err(Failure::job)?;
        for wanted in &mut self.wanted {
            let Some(job) = all.iter().find(|job| job.id == *wanted || job.name == *wanted) else {
                let names = Vec::from_iter(all.iter().map(|job| &job.name));
                return Err(Failure::Refused(format!(
                    "the cluster runs no job {wanted:?}; it has {names:?}"
                )));
            };
            if all.iter().filter(|other| other.name == job.name).count() == 1 {
                wanted.clone_from(&job.name);
            }
        }
        if all.is_empty() && self.terms.once {
            return Err(Failure::Job("the cluster runs no job".into()));
        }
        let seconds = self.terms.interval.as_secs_f64();
        let effect = if self.terms.applies { "" } else { "; nothing changes without --apply" };
        tracing::info!("Measuring every {seconds} s{effect}.");
        self.list()
    }

    /// By name, or by name and id where several have one name.
    fn list(&self) -> Result<BTreeMap<String, ListedJob>, Failure> {
        let all = self.engine.jobs().map_err(Failure::job)?;
        let wanted = all.iter().filter(|job| {
            self.wanted.is_empty()
                || self.wanted.iter().any(|wanted| *wanted == job.id || *wanted == job.name)
        });
        let name = |job: &ListedJob| match all.iter().filter(|other| other.name == job.name).count() {
            1 => job.name.clone(),
            _ => format!("{} ({})", job.name, job.id),
        };
        Ok(wanted.map(|job| (name(job), job.clone())).collect())
    }

    /// Reads one job, and lets its autoscaler act on that. A job whose graph has changed gets a new one.
    fn step(&self, name: &str, job: &ListedJob, steered: &mut SteeredJob, now: Duration) {
        let reading = self.engine.read(job);
        steered.read_at = Some(now);
        if let Ok(reading) = &reading
            && steered
                .autoscaler
                .as_ref()
                .is_none_or(|autoscaler| autoscaler.reading.fingerprint() != reading.fingerprint())
        {
            let past = steered.open_store(&self.samples, &format!("{}{}", job.name, reading.fingerprint()));
            steered.autoscaler = Some(Autoscaler::new(self.terms.clone(), reading.clone(), now, |job| {
                self.policy.build(job, &past)
            }));
        }
        let obstacle =
            reading.as_ref().ok().and_then(|reading| reading.obstacle.clone()).filter(|_| self.terms.applies);
        let news = match (&mut steered.autoscaler, obstacle) {
            (_, Some(obstacle)) => Some(ScalingEvent::Trouble(obstacle)),
            (Some(autoscaler), None) => autoscaler.step(self.engine, job, reading, now),
            (None, None) => reading.err().map(|error| ScalingEvent::Trouble(error.to_string())),
        };
        steered.save();
        if let Some(autoscaler) = &steered.autoscaler {
            self.show_on_dashboard(name, autoscaler, news.as_ref(), now);
        }
        if let Some(news) = news {
            self.announce(name, job, steered, news);
        }
    }

    /// Shows the autoscaler's sample, if it took one just `now`.
    fn show_on_dashboard(
        &self,
        name: &str,
        autoscaler: &Autoscaler,
        news: Option<&ScalingEvent>,
        now: Duration,
    ) {
        let Some(sample) = autoscaler.sample.as_ref().filter(|sample| sample.at == now) else { return };
        let sizing = autoscaler.sizing();
        let slots = autoscaler.reading.slots(&sizing.executors);
        self.external_jobs.show_sample(name, &autoscaler.job, &sizing, slots, sample);
        let limit = if let Some(ScalingEvent::Limited(why)) = news { Some(why.clone()) } else { None };
        let only_advises = !self.terms.applies || autoscaler.hazard().is_some();
        self.external_jobs.show_optimizer(name, self.policy.name(), only_advises, &*autoscaler.policy, limit);
    }

    /// Tells the user, unless it is the same complaint as last time.
    fn announce(&self, name: &str, job: &ListedJob, steered: &mut SteeredJob, news: ScalingEvent) {
        let goes_on = match news {
            ScalingEvent::Requested(_) => true,
            ScalingEvent::Confirmed(..) => steered.autoscaler.as_ref().is_some_and(Autoscaler::is_on_trial),
            _ => false,
        };
        if self.terms.once && !goes_on {
            steered.outcome = Some(!matches!(news, ScalingEvent::Trouble(_)));
        }
        let complaint = if let ScalingEvent::Trouble(why) | ScalingEvent::Limited(why) = &news {
            Some(why.clone())
        } else {
            None
        };
        if std::mem::replace(&mut steered.told, complaint.clone()) != complaint || complaint.is_none() {
            JobEvent { name, job, autoscaler: steered.autoscaler.as_ref(), news: &news }
                .publish(self.json, &self.external_jobs);
        }
    }
}

impl SteeredJob {
    fn is_moving(&self) -> bool {
        self.autoscaler.as_ref().is_some_and(Autoscaler::is_moving)
    }

    fn open_store(&mut self, samples: &Samples, identity: &str) -> isobar_optimizer::SampleHistory {
        let Samples::In(place) = samples else { return Default::default() };
        let store = SampleStore::named(place, identity);
        let past =
            store.and_then(|store| self.store.insert(store).load(|warning| tracing::warn!("{warning}")));
        past.inspect_err(|error| tracing::warn!("The optimizer starts afresh: {error}.")).unwrap_or_default()
    }

    fn save(&mut self) {
        let training_data =
            self.autoscaler.as_mut().and_then(|autoscaler| autoscaler.policy.take_training_data());
        let Some((store, training_data)) = self.store.as_ref().zip(training_data) else { return };
        if let Err(error) = store.save(&training_data, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()) {
            tracing::warn!("What the optimizer learns is not kept: {error}.");
            self.store = None;
        }
    }
}
