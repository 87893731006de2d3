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
use crate::api::{Preview, PreviewTable, Script};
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
    /// The job's sinks print each row as a JSON object, and as an array. Anything else that it prints is dropped.
    pub fn on_notice(&self, worker: WorkerId, notice: Notice) {
        match notice {
            Notice::Printed(line) if line.starts_with(['{', '[']) => drop(self.rows.send(line)),
            Notice::Printed(_) => {}
            notice => self.job.send(MasterEvent::Notice(worker, notice)),
        }
    }
}

impl Term {
    pub fn preview(self: &Arc<Self>, script: &Script) -> Result<Preview, Refusal> {
        let mut plan = self.config.planner.plan_preview(script)?;
        restrict_to_preview(&mut plan);
        let sinks = plan.topology.components.iter().filter(|component| component.is_sink()).count();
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
        let mut preview = collect_rows(&job, &printed, sinks);
        job.send(MasterEvent::unanswered(Request::Kill));
        let ended = master.join();
        self.previews.lock().remove(&job.id);
        self.pool.lock().kill_job(&job.id);
        ended.map_err(|panic| Error::from_panic(&*panic))?;

        let Report { state, error, rows_out, .. } = job.report.lock().clone();
        preview.rows.truncate(MAX_ROWS);
        let complete = state == JobState::Finished && preview.rows.len() as u64 >= rows_out;
        Ok(Preview { complete, error, ..preview })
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
fn collect_rows(job: &JobHandle, printed: &Receiver<String>, sinks: usize) -> Preview {
    let mut preview = Preview::default();
    let started = Instant::now();
    let has_all = |tables: &[PreviewTable]| {
        let is_full = |table: &&PreviewTable| table.rows.len() >= MAX_ROWS;
        let count: usize = tables.iter().map(|table| table.rows.len()).sum();
        let report = job.report.lock();
        let has_ended = match report.state {
            JobState::Finished => {
                count as u64 >= report.rows_out || tables.iter().any(|table| is_full(&table))
            }
            state => state.is_over(),
        };
        (has_ended, tables.iter().filter(is_full).count() >= sinks)
    };
    while started.elapsed() < MAX_TIME {
        let (has_ended, is_full) = has_all(&preview.tables);
        match printed.recv_timeout(POLL_INTERVAL) {
            Ok(line) if !is_full => preview.add(line),
            _ if is_full || has_ended => break,
            _ => {}
        }
    }
    preview.tables.sort_by(|one, other| one.name.cmp(&other.name));
    preview
}

impl Preview {
    /// An array has a table's name, whether it is the heading, and the cells.
    fn add(&mut self, line: String) {
        let Ok((name, is_heading, cells)) =
            serde_json::from_str::<(String, bool, Vec<Option<String>>)>(&line)
        else {
            return self.rows.extend(line.starts_with('{').then_some(line));
        };
        match self.tables.iter_mut().find(|table| table.name == name) {
            Some(table) if !is_heading && table.rows.len() < MAX_ROWS => table.rows.push(cells),
            None if is_heading => self.tables.push(PreviewTable {
                name,
                columns: cells.into_iter().flatten().collect(),
                rows: Vec::new(),
            }),
            _ => {}
        }
    }
}
