//! Runs a script for a moment, to show its first rows. It has a worker like any job's, and leaves no record.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use isobar_coordination::Notice;
use isobar_dataflow::Error;
use isobar_nimbus::checkpoints::Checkpoints;
use isobar_nimbus::master::driver::Event;
use isobar_nimbus::master::{Master, Request, Setup};
use isobar_nimbus::{JobState, Plan, PolicyChoice, Refusal, Report, Samples};
use isobar_operator_state::Storage;
use isobar_protocol::WorkerId;

use crate::api::{Preview, Script};
use crate::hosted::Hosted;
use crate::term::Term;

const MAX_ROWS: usize = 100;
const MAX_TIME: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(50);

/// A preview that is running, as its term knows it.
pub struct Rehearsal {
    job: Arc<Hosted>,
    rows: Sender<String>,
}

impl Rehearsal {
    pub fn hear(&self, worker: WorkerId, notice: Notice) {
        match notice {
            Notice::Printed(line) if line.starts_with('{') => drop(self.rows.send(line)),
            Notice::Printed(_) => {}
            notice => self.job.send(Event::Notice(worker, notice)),
        }
    }
}

impl Term {
    pub fn preview(self: &Arc<Self>, script: &Script) -> Result<Preview, Refusal> {
        let mut plan = self.config.planner.plan_preview(script).map_err(Refusal::Invalid)?;
        make_modest(&mut plan);
        let mut checkpoints = Checkpoints::new(Storage::in_memory());
        let (snapshot, _) = checkpoints.prepare(&plan, None, false)?;
        let job = Hosted::unrecorded("preview", format!("preview-{:016x}", rand::random::<u64>()));
        let (name, survivors) = (job.name.clone(), Vec::new());
        let setup = Setup { name, checkpoints, keeps_state: false, savepoints: None, survivors };

        let ((rows, printed), (sender, events)) = (mpsc::channel(), mpsc::channel());
        job.connect(sender);
        self.rehearsals.lock().insert(job.id.clone(), Rehearsal { job: job.clone(), rows });
        let (term, driven) = (self.clone(), job.clone());
        let master = std::thread::spawn(move || driven.drive(&term, Master::new(setup, snapshot), &events));
        let rows = gather(&job, &printed);
        job.send(Event::Ask(Request::Kill, mpsc::channel().0));
        let ended = master.join();
        self.rehearsals.lock().remove(&job.id);
        self.machines.lock().kill_job(&job.id);
        ended.map_err(|panic| Error::from_panic(&*panic))?;

        let Report { state, error, rows_out, .. } = job.report.lock().clone();
        let complete = state == JobState::Finished && rows.len() as u64 >= rows_out;
        Ok(Preview { rows, complete, error })
    }
}

/// One worker of any supervisor, which learns nothing and takes no checkpoint on the way.
fn make_modest(plan: &mut Plan) {
    (plan.policy, plan.samples, plan.checkpoint_interval) =
        (PolicyChoice::Off, Samples::Nowhere, 2 * MAX_TIME);
    let job = &mut plan.job;
    (job.workers, job.limits.min_workers, job.limits.priority) = (1, 1, i32::MIN);
    job.candidates.clear();
    plan.pins.clear();
}

/// The last rows may come after the job has ended, since they take another way than its notices.
fn gather(job: &Hosted, printed: &Receiver<String>) -> Vec<String> {
    let (mut rows, started) = (Vec::new(), Instant::now());
    let has_all = |count: usize| match &*job.report.lock() {
        Report { state: JobState::Finished, rows_out, .. } => count as u64 >= *rows_out,
        report => report.state.is_over(),
    };
    while rows.len() < MAX_ROWS && started.elapsed() < MAX_TIME && !has_all(rows.len()) {
        rows.extend(printed.recv_timeout(LOOK_EVERY));
    }
    rows
}
