//! The thread of a server's job, and the cluster as its master sees it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use backon::{BlockingRetryable, ConstantBuilder};
use isobar_coordination::{Instruction, Launch, Order, WorkerKey, store_prefix};
use isobar_dataflow::{Error, Result};
use isobar_nimbus::cluster::{Cluster, LogLevel, SurvivingWorker, WorkerSlot};
use isobar_nimbus::master::{Clock, Master, MasterEvent, MasterSetup, drive};
use isobar_nimbus::report::Health;
use isobar_nimbus::scheduling::SlotDemand;
use isobar_nimbus::{JobState, Plan, Report};
use isobar_operator_state::{Redis, Transit};
use isobar_optimizer::{Limits, Room};
use isobar_protocol::WorkerId;

use super::Term;
use crate::config::Config;
use crate::job_handle::JobHandle;

/// The pause between tries at a storage or a directory that is unavailable.
const RETRY_PAUSE: Duration = Duration::from_millis(500);

impl Term {
    /// Runs the job from its latest checkpoint, on a new thread. Its master gets `first` before it does anything.
    pub(super) fn start_master(self: &Arc<Self>, job: &Arc<JobHandle>, first: Option<MasterEvent>) {
        let (sender, events) = mpsc::channel();
        if let Some(event) = first {
            let _ = sender.send(event);
        }
        job.connect(sender);
        let continued = job.report.lock().continued();
        job.start_from(&continued);
        let survivors = self.pool.lock().claim_survivors(&job.id);
        let runner = JobRunner::new(self, job);
        std::thread::spawn(move || match catch_unwind(AssertUnwindSafe(|| runner.run(&events, survivors))) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => runner.fail(&error),
            Err(panic) => runner.fail(&Error::from_panic(&*panic)),
        });
    }
}

/// Connects one job's master to its term and its handle.
pub(super) struct JobRunner {
    term: Arc<Term>,
    job: Arc<JobHandle>,
    clock: Clock,
    /// The workers that the job expects to want soon.
    foreseen: Option<usize>,
}

impl JobRunner {
    pub(super) fn new(term: &Arc<Term>, job: &Arc<JobHandle>) -> Self {
        Self { term: term.clone(), job: job.clone(), clock: Clock::start(), foreseen: None }
    }

    fn run(&self, events: &Receiver<MasterEvent>, survivors: Vec<SurvivingWorker>) -> Result<()> {
        let config = &self.term.config;
        let latest = (|| {
            self.job.restore(config).map_err(Error::from).and_then(|()| self.job.latest_checkpoint(config))
        })
        .retry(endless_pauses())
        .when(|error| matches!(error, Error::Unavailable(_)) && !self.term.is_over())
        .notify(|error, _| self.show_error(JobState::Recovering, error))
        .call();
        let snapshot = match latest {
            // The term is over, so the job is left to the next leader.
            Err(Error::Unavailable(_)) => return Ok(()),
            latest => latest?,
        };
        let setup = MasterSetup {
            name: self.job.name.clone(),
            checkpoints: self.job.checkpoints(config),
            keeps_state: true,
            savepoints: Some(config.storage.folder(Config::SAVEPOINTS)),
            survivors,
        };
        let mut master = Master::new(setup, snapshot);
        let last_seen = self.job.take_last_seen();
        master.inherit(&self.job.report.lock(), last_seen);
        self.drive(master, events);
        Ok(())
    }

    /// Runs the master on this thread.
    pub(super) fn drive(&self, mut master: Master, events: &Receiver<MasterEvent>) {
        let mut cluster = Self::new(&self.term, &self.job);
        drive(&mut master, &mut cluster, events, |report| self.publish(report));
    }

    /// Ends a job whose master could not start, or has panicked.
    fn fail(&self, error: &Error) {
        self.term.pool.lock().kill_job(&self.job.id);
        self.show_error(JobState::Failed, error);
    }

    fn show_error(&self, state: JobState, error: &Error) {
        let report = Report { state, error: Some(error.to_string()), ..self.job.report.lock().clone() };
        self.publish(&Report { health: Health::of(&report), ..report });
    }

    /// An end is shown only once it is on record, unless it is the server that is ending.
    fn publish(&self, report: &Report) {
        if report.state.is_over() {
            self.term.pool.lock().remove_demand(&self.job.id);
            let record = || {
                if self.term.is_over() {
                    Ok(())
                } else {
                    self.job.record(&*self.term.directory, Some(report.clone()))
                }
            };
            let _ = record.retry(endless_pauses()).call();
            match &report.error {
                Some(error) => self.write_log(LogLevel::Warning, &format!("The job has failed: {error}.")),
                None => self.write_log(LogLevel::Info, &format!("The job has {}.", report.state)),
            }
        }
        self.job.show(report);
    }

    /// To both the server's log and the job's own.
    fn write_log(&self, level: LogLevel, sentence: &str) {
        level.log(&format!("{}: {sentence}", self.job.name));
        self.job.log.lock().add(sentence);
    }

    fn key(&self, worker: WorkerId) -> WorkerKey {
        WorkerKey { job: self.job.id.clone(), worker }
    }
}

fn endless_pauses() -> ConstantBuilder {
    ConstantBuilder::new().with_delay(RETRY_PAUSE).without_max_times()
}

impl Cluster for JobRunner {
    fn now(&self) -> Duration {
        self.clock.now()
    }

    fn nonce(&mut self) -> u64 {
        rand::random()
    }

    fn log(&mut self, level: LogLevel, sentence: &str) {
        self.write_log(level, sentence);
    }

    /// Only the leader can write a record.
    fn check_leadership(&mut self) -> Result<()> {
        self.job.record(&*self.term.directory, None)
    }

    fn request_slots(&mut self, Plan { job, pins, .. }: &Plan) {
        let demand = SlotDemand {
            priority: job.limits.priority,
            least: job.limits.min_workers,
            wanted: job.workers,
            foreseen: self.foreseen,
            pins: pins.values().cloned().collect(),
        };
        self.term.pool.lock().set_demand(&self.job.id, demand);
    }

    fn foresee_workers(&mut self, workers: Option<usize>) {
        self.foreseen = workers;
    }

    fn available(&self, limits: &Limits) -> Room {
        self.term.pool.lock().available_to(&self.job.id, limits.priority)
    }

    fn has_free_slot(&self, supervisor: Option<&str>) -> bool {
        self.term.pool.lock().has_free_slot(&self.job.id, supervisor)
    }

    fn launch(&mut self, worker: WorkerId, supervisor: Option<&str>) -> Option<WorkerSlot> {
        let Config { sandbox, store, .. } = &*self.term.config;
        let launch = Launch { key: self.key(worker), sandbox: sandbox.clone(), store: store.clone() };
        self.term.pool.lock().launch(launch, supervisor)
    }

    fn order(&mut self, worker: WorkerId, order: Order) {
        self.term.pool.lock().instruct(&self.key(worker), Instruction::Order(self.key(worker), order));
    }

    fn release(&mut self, worker: WorkerId) {
        self.term.pool.lock().kill(&self.key(worker));
        self.term.pool_changed.notify_all();
    }

    fn note_cores(&mut self, worker: WorkerId, cores: f64) {
        self.term.pool.lock().note_cores(&self.key(worker), cores);
    }

    fn must_leave(&self, worker: WorkerId) -> bool {
        self.term.pool.lock().must_leave(&self.key(worker))
    }

    fn must_stop(&self, worker: WorkerId) -> bool {
        self.term.pool.lock().must_stop(&self.key(worker))
    }

    fn memory_limit(&self, worker: WorkerId) -> u64 {
        self.term.pool.lock().memory_limit(&self.key(worker))
    }

    /// What a store that is down still holds expires by itself.
    fn clear_state_store(&mut self) {
        if let Some(address) = &self.term.config.store
            && !self.term.is_over()
        {
            let _ = Redis::new(address).and_then(|store| store.sweep(&store_prefix(&self.job.id)));
        }
    }
}
