//! A job as the routes see it: its report, log and history, the way to its master, and its record.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use isobar_coordination::Shelf;
use isobar_dataflow::{Error, Result};

use parking_lot::Mutex;

use super::Config;
use super::history::History;
use super::logs::Log;
use super::term::Term;
use crate::checkpoints::Checkpoints;
use crate::driver::{Event, unix_time};
use crate::master::Request;
use crate::report::keep_latest;
use crate::snapshot::Snapshot;
pub use crate::stored::job_record::Record;
use crate::{Refusal, Report};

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

    pub fn latest(&self, config: &Config) -> Result<Snapshot> {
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
        term.directory.put(Shelf::Jobs, &self.name, &Record { id: self.id.clone(), report }.write())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_record_with_only_the_first_fields_of_a_report_still_opens() {
        let latency = json!({"mean": 1.0, "p50": 1.0, "p99": 2.0});
        let shape = json!({
            "workers": 1, "executors": {"t": 1}, "fused": [], "batch_rows": 64, "linger_ms": 1.0, "queue_ms": 5.0,
        });
        let component = json!({
            "id": "t", "executors": 1, "fused": false, "rows_in": 7, "rows_out": 7, "busy_seconds": 0.1,
            "cpu_seconds": 0.1, "backpressured_seconds": 0.0, "tasks": [],
        });
        let reconfiguration = json!({
            "at_s": 1.0, "from": shape, "to": shape, "reason": "", "moved_key_groups": 0, "moved_bytes": 0,
            "state_keys": 0, "pause_ms": 0.0,
        });
        let report = json!({
            "version": 1, "name": "old", "state": "finished", "elapsed_seconds": 2.0, "rows_in": 7, "rows_out": 7,
            "late_rows": 0, "bad_rows": 0, "cpu_seconds": 0.1, "peak_rss_bytes": 1, "latency_ms": latency,
            "recent_latency_ms": latency, "rows_per_second": 0.0, "objective_held": 1.0, "backlog_rows": 0,
            "restarts": 0, "shape": shape, "workers": [], "components": [component],
            "reconfigurations": [reconfiguration], "optimizer": {"policy": "off", "advises": false, "frozen": false},
            "decisions": [{"at_s": 1.0, "fate": "advised", "reason": "", "to": shape, "candidates": []}],
        });
        let stored = isobar_operator_state::envelope::seal(
            1,
            json!({"id": "old-1", "report": report}).to_string().as_bytes(),
        );
        assert_eq!(Record::read(&stored).unwrap().report.unwrap().rows_in, 7);
    }
}
