//! Runs a script for a moment, to show its first rows. It has a worker like any job's, and leaves no record.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use isobar_coordination::Notice;
use isobar_dataflow::Error;
use isobar_nimbus::checkpoints::Checkpoints;
use isobar_nimbus::master::{Master, MasterEvent, MasterSetup, Request};
use isobar_nimbus::{JobState, Plan, PolicyChoice, Refusal, Report, Samples};
use isobar_operator_state::Storage;
use isobar_protocol::WorkerId;

use super::Term;
use super::job_runner::JobRunner;
use crate::api::{Preview, Script};
use crate::job_handle::JobHandle;

const MAX_ROWS: usize = 100;
const MAX_TIME: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A preview that is running, as its term knows it.
pub struct RunningPreview {
    job: Arc<JobHandle>,
    rows: Sender<String>,
}

impl RunningPreview {
    /// The job's sinks print each row as a JSON object. Anything else that it prints is dropped.
    pub fn on_notice(&self, worker: WorkerId, notice: Notice) {
        match notice {
            Notice::Printed(line) if line.starts_with('{') => drop(self.rows.send(line)),
            Notice::Printed(_) => {}
            notice => self.job.send(MasterEvent::Notice(worker, notice)),
        }
    }
}

impl Term {
    pub fn preview(self: &Arc<Self>, script: &Script) -> Result<Preview, Refusal> {
        let mut plan = self.config.planner.plan_preview(script)?;
        restrict_to_preview(&mut plan);
        let mut checkpoints = Checkpoints::new(Storage::in_memory());
        let (snapshot, _) = checkpoints.prepare(&plan, None, false)?;
        let job = JobHandle::unrecorded("preview", format!("preview-{:016x}", rand::random::<u64>()));
        let setup = MasterSetup {
            name: job.name.clone(),
            checkpoints,
            keeps_state: false,
            savepoints: None,
            survivors: Vec::new(),
        };

        let (rows, printed) = mpsc::channel();
        let (sender, events) = mpsc::channel();
        job.connect(sender);
        self.previews.lock().insert(job.id.clone(), RunningPreview { job: job.clone(), rows });
        let runner = JobRunner::new(self, &job);
        let master = std::thread::spawn(move || runner.drive(Master::new(setup, snapshot), &events));
        let rows = collect_rows(&job, &printed);
        job.send(MasterEvent::unanswered(Request::Kill));
        let ended = master.join();
        self.previews.lock().remove(&job.id);
        self.pool.lock().kill_job(&job.id);
        ended.map_err(|panic| Error::from_panic(&*panic))?;

        let Report { state, error, rows_out, .. } = job.report.lock().clone();
        let complete = state == JobState::Finished && rows.len() as u64 >= rows_out;
        Ok(Preview { rows, complete, error })
    }
}

/// One worker of any supervisor, which learns nothing and takes no checkpoint on the way.
fn restrict_to_preview(plan: &mut Plan) {
    plan.policy = PolicyChoice::Off;
    plan.samples = Samples::Nowhere;
    plan.checkpoint_interval = 2 * MAX_TIME;
    plan.job.workers = 1;
    plan.job.limits.min_workers = 1;
    plan.job.limits.priority = i32::MIN;
    plan.job.candidates.clear();
    plan.pins.clear();
}

/// The last rows may come after the job has ended, since they take another way than its notices.
fn collect_rows(job: &JobHandle, printed: &Receiver<String>) -> Vec<String> {
    let mut rows = Vec::new();
    let started = Instant::now();
    let has_all = |count: usize| match &*job.report.lock() {
        Report { state: JobState::Finished, rows_out, .. } => count as u64 >= *rows_out,
        report => report.state.is_over(),
    };
    while rows.len() < MAX_ROWS && started.elapsed() < MAX_TIME && !has_all(rows.len()) {
        rows.extend(printed.recv_timeout(POLL_INTERVAL));
    }
    rows
}
