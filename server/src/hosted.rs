//! A job as the routes see it: its report, log and history, the way to its master, and its record.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use isobar_coordination::RecordKind;
use isobar_dataflow::{Error, Result};
use isobar_nimbus::checkpoints::Checkpoints;
use isobar_nimbus::checkpoints::snapshot::JobSnapshot;
use isobar_nimbus::master::Request;
use isobar_nimbus::master::driver::{Event, unix_time};
use isobar_nimbus::report::keep_latest;
use parking_lot::Mutex;

use crate::Config;
use crate::history::History;
use crate::logs::Log;
use crate::term::Term;
pub use isobar_nimbus::stored::job_record::Record;
use isobar_nimbus::{Refusal, Report};

/// ZooKeeper keeps only small records.
const RECORDED_RECONFIGURATIONS: usize = 20;
const RECORDED_DECISIONS: usize = 3;

pub struct Hosted {
    pub name: String,
    pub id: String,
    pub report: Mutex<Report>,
    pub log: Mutex<Log>,
    pub history: Mutex<History>,
    /// Whether it is in the directory, for the next leader to take over.
    is_recorded: bool,
    /// The master's, or one that nothing reads once the job has ended.
    events: Mutex<Sender<Event>>,
}

impl Hosted {
    pub fn new(name: &str, id: String) -> Arc<Self> {
        Self::with(name, id, true)
    }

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

    pub fn is_pinned_to(&self, supervisor: &str) -> bool {
        self.report
            .lock()
            .components
            .iter()
            .any(|component| component.pinned_to.as_deref() == Some(supervisor))
    }

    pub fn take_over(term: &Arc<Term>, name: &str, Record { id, report }: Record) {
        let job = Self::new(name, id);
        term.jobs.lock().insert(name.to_owned(), job.clone());
        match report {
            Some(report) => *job.report.lock() = report,
            None => job.start(term, None),
        }
    }

    pub fn checkpoints(&self, config: &Config) -> Checkpoints {
        Checkpoints::new(config.storage.folder(Config::CHECKPOINTS).folder(&self.id))
    }

    pub fn latest(&self, config: &Config) -> Result<JobSnapshot> {
        let mut checkpoints = self.checkpoints(config);
        checkpoints.latest()?.ok_or_else(|| {
            let url = checkpoints.storage.url();
            Error::Final(format!(
                "there is no checkpoint in {url}; every nimbus needs the same --checkpoints"
            ))
        })
    }

    /// Makes this the way to its master.
    pub fn connect(&self, events: Sender<Event>) {
        *self.events.lock() = events;
    }

    pub fn send(&self, event: Event) {
        let _ = self.events.lock().send(event);
    }

    /// Waits for the answer.
    pub fn ask(&self, request: Request) -> std::result::Result<(), Refusal> {
        let (reply, answer) = mpsc::channel();
        self.send(Event::Ask(request, reply));
        self.wait_for(&answer)
    }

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

    /// Only the leader can write a record.
    pub fn record(&self, term: &Term, mut report: Option<Report>) -> Result<()> {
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
        term.directory.put(RecordKind::Jobs, &self.name, &Record { id: self.id.clone(), report }.write())
    }
}
