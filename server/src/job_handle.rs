//! A job as the routes see it: its report, its `log` and `history`, the way to its master, and its record.

mod history;
mod log;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use isobar_coordination::{Directory, RecordKind};
use isobar_dataflow::{Error, Result};
use isobar_nimbus::checkpoints::{Checkpoints, JobSnapshot};
use isobar_nimbus::master::{MasterEvent, Request, unix_time};
use isobar_nimbus::report::keep_latest;
use isobar_nimbus::{JobRecord, Refusal, Report};
use parking_lot::Mutex;

use crate::api::{Answer, Rescaling, Workers};
use crate::config::Config;
use history::History;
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
    pub history: Mutex<History>,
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
        Arc::new(Self {
            name: name.to_owned(),
            id,
            report: Mutex::new(Report::new(name)),
            log: Mutex::default(),
            history: Mutex::default(),
            is_recorded,
            events: Mutex::new(mpsc::channel().0),
        })
    }

    /// Makes this the job's report, and adds it to the history.
    pub fn show(&self, report: &Report) {
        self.history.lock().observe(report, unix_time().as_secs_f64());
        self.report.lock().clone_from(report);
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
