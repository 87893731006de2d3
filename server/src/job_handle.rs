//! A job as the routes see it: its report, its `log` and `history`, the way to its master, and its record.
//!
//! By `keeping` them in an `archive`, the first three outlast the leader.

mod archive;
mod history;
mod keeping;
mod log;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use isobar_coordination::{Directory, RecordKind};
use isobar_dataflow::{Error, Result};
use isobar_nimbus::checkpoints::{Checkpoints, JobSnapshot};
use isobar_nimbus::master::{MasterEvent, Request, unix_time};
use isobar_nimbus::report::{Health, keep_latest};
use isobar_nimbus::{JobRecord, Refusal, Report};
use parking_lot::Mutex;

use crate::api::{Answer, Logs, Rescaling, Series, Workers};
use crate::config::Config;
use history::History;
use keeping::Kept;
use log::Log;

/// ZooKeeper keeps only small records.
const RECORDED_RECONFIGURATIONS: usize = 20;
const RECORDED_DECISIONS: usize = 3;

/// Jobs by name, shared between threads.
pub type SharedJobs = Arc<Mutex<BTreeMap<String, Arc<JobHandle>>>>;

/// What other threads have of a job. It outlasts the job's master.
pub struct JobHandle {
    pub name: String,
    /// Unlike the name, it is never used again.
    pub id: String,
    pub report: Mutex<Report>,
    pub log: Mutex<Log>,
    history: Mutex<History>,
    kept: Mutex<Kept>,
    /// Whether it is in the directory, for the next leader to take over.
    is_recorded: bool,
    /// The master's, or one that nothing reads once the job has ended.
    events: Mutex<Sender<MasterEvent>>,
}

impl JobHandle {
    pub fn new(name: &str, id: String) -> Arc<Self> {
        Self::with(name, id, true)
    }

    /// Of a job that no other leader takes over: a local one, a preview, or another engine's.
    pub fn unrecorded(name: &str, id: String) -> Arc<Self> {
        Self::with(name, id, false)
    }

    fn with(name: &str, id: String, is_recorded: bool) -> Arc<Self> {
        let job = Arc::new(Self {
            name: name.to_owned(),
            id,
            report: Mutex::default(),
            kept: Mutex::default(),
            log: Mutex::default(),
            history: Mutex::default(),
            is_recorded,
            events: Mutex::new(mpsc::channel().0),
        });
        job.start_from(&Report::new(name));
        job
    }

    /// Makes this the job's report, and adds it to the history.
    pub fn show(&self, report: &Report) {
        self.history.lock().observe(report, unix_time().as_secs_f64());
        let mut shown = self.report.lock();
        shown.clone_from(report);
        shown.id.clone_from(&self.id);
        shown.etag = format!("{}.{}.{}", self.id, report.revision, u8::from(report.state.is_over()));
    }

    /// Shows a report that no master has judged, and whose account is not news.
    pub fn start_from(&self, report: &Report) {
        self.history.lock().usage = report.usage;
        self.show(&Report { health: Health::of(report), ..report.clone() });
    }

    /// Refuses unless the job is as the caller has `seen` it, if the caller says how that was.
    pub fn require(&self, seen: Option<&str>) -> std::result::Result<(), Refusal> {
        if seen.is_none_or(|etag| etag == self.report.lock().etag) {
            return Ok(());
        }
        let name = &self.name;
        Err(Refusal::Outdated(format!(
            "the job {name} has changed since you looked, so nothing was done; look again"
        )))
    }

    /// See [`History::series`].
    pub fn series(&self, seconds: u32, from: f64) -> Series {
        let (step_seconds, points) = self.history.lock().series(seconds, from);
        Series { job: self.id.clone(), step_seconds, points }
    }

    /// See [`Log::after`].
    pub fn logs(&self, seen: u64, most: usize) -> Logs {
        let (lines, next) = self.log.lock().after(seen, most);
        Logs { job: self.id.clone(), lines, next }
    }

    /// With at most this many of its reconfigurations, and of its decisions.
    pub fn report_with_last(&self, count: usize) -> Report {
        let mut report = self.report.lock().clone();
        keep_latest(&mut report.reconfigurations, count);
        keep_latest(&mut report.decisions, count);
        report
    }

    pub fn checkpoints(&self, config: &Config) -> Checkpoints {
        Checkpoints::new(config.storage.folder(Config::CHECKPOINTS).folder(&self.id))
    }

    pub fn latest_checkpoint(&self, config: &Config) -> Result<JobSnapshot> {
        let mut checkpoints = self.checkpoints(config);
        checkpoints.latest()?.ok_or_else(|| {
            let url = checkpoints.url();
            Error::Final(format!(
                "there is no checkpoint in {url}; every nimbus needs the same --checkpoints"
            ))
        })
    }

    /// Makes this the way to its master.
    pub fn connect(&self, events: Sender<MasterEvent>) {
        *self.events.lock() = events;
    }

    pub fn send(&self, event: MasterEvent) {
        let _ = self.events.lock().send(event);
    }

    /// Waits until the master has carried the request out.
    pub fn request(&self, request: Request) -> std::result::Result<Answer, Refusal> {
        let asked_at = unix_time();
        let (reply, answer) = mpsc::channel();
        self.send(MasterEvent::Request(request, reply));
        self.wait_for(&answer)?;
        Ok(Answer { warnings: self.failures_since(asked_at), ..self.answer() })
    }

    /// Warns if the job has got fewer workers than were asked for.
    pub fn rescale(
        &self,
        Rescaling { executors, workers }: Rescaling,
    ) -> std::result::Result<Answer, Refusal> {
        let workers = workers.map(|workers| match workers {
            Workers::Count(count) => Some(count),
            Workers::Auto => None,
        });
        let mut answer = self.request(Request::Rescale { executors, workers })?;
        let found = answer.job.workers.len();
        if let Some(wanted) = workers.flatten().filter(|wanted| found < *wanted) {
            answer.warnings.push(format!(
                "There are slots for {found} of the {wanted} workers; the job takes more as they come free."
            ));
        }
        Ok(answer)
    }

    /// One that has only the job's report.
    pub fn answer(&self) -> Answer {
        Answer {
            job: self.report.lock().clone(),
            changes: None,
            unchanged: false,
            kept_settings: BTreeMap::new(),
            warnings: Vec::new(),
        }
    }

    /// What has gone wrong since this Unix time, as sentences.
    pub fn failures_since(&self, time: Duration) -> Vec<String> {
        let report = self.report.lock();
        let recent = report.failures.iter().filter(|failure| failure.at_unix_s >= time.as_secs_f64());
        recent.map(|failure| format!("{}.", failure.error)).collect()
    }

    /// Waits for the master's answer. If the master ends without one, this says why.
    pub fn wait_for(
        &self,
        answer: &Receiver<std::result::Result<(), Refusal>>,
    ) -> std::result::Result<(), Refusal> {
        answer.recv().unwrap_or_else(|_| match self.report.lock().state {
            state if state.is_over() => Err(Refusal::Conflict(format!("the job {} has {state}", self.name))),
            _ if !self.is_recorded => {
                Err(Refusal::Conflict(format!("this process does not run the job {}", self.name)))
            }
            _ => Err(Refusal::Failed(
                "this nimbus stopped leading before it was done; see the job's status".into(),
            )),
        })
    }

    /// Writes the job's record, with its last report if it has ended. Only the leader can.
    pub fn record(&self, directory: &dyn Directory, mut report: Option<Report>) -> Result<()> {
        if !self.is_recorded {
            return Ok(());
        }
        if let Some(Report { reconfigurations, decisions, components, .. }) = &mut report {
            keep_latest(decisions, RECORDED_DECISIONS);
            keep_latest(reconfigurations, RECORDED_RECONFIGURATIONS);
            for component in components {
                component.tasks.clear();
                Arc::make_mut(&mut component.outline).description.clear();
            }
        }
        directory.put(RecordKind::Jobs, &self.name, &JobRecord { id: self.id.clone(), report }.write())
    }
}
