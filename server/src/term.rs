//! One term as leader: takes the jobs over from the directory, and leaves them to the next.
//!
//! 1. `supervisors`: carries the supervisors' messages to the jobs' masters, and drains and repacks machines.
//! 2. `job_runner`: the thread of one job's master, and the cluster as that sees it.
//! 3. `jobs`: how users submit, update and remove jobs.
//! 4. `scripts`: how they see a job's script, with its secrets hidden, and go back to the one before.
//! 5. `archiving`: keeps each job's past for the next leader.
//! 6. `scaling`: asks Kubernetes for supervisors, and gives them back.
//! 7. `preview`: runs a script for a moment, to show its first rows.

mod archiving;
mod job_runner;
pub(crate) mod jobs;
mod preview;
mod scaling;
mod scripts;
mod supervisors;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use isobar_coordination::{Directory, RecordKind, wire};
use isobar_dataflow::Result;
use isobar_nimbus::JobRecord;
use isobar_nimbus::master::{MasterEvent, Request};
use isobar_nimbus::scheduling::SupervisorPool;
use isobar_optimizer::Elasticity;
use parking_lot::{Condvar, Mutex};

use crate::api::ScalingReport;
use crate::config::Config;
use crate::job_handle::JobHandle;
use preview::RunningPreview;

/// How long a new leader waits for the supervisors that are alive, whose workers it could then take over.
const SUPERVISOR_WAIT: Duration = Duration::from_secs(3);

/// All that a nimbus has only while it leads.
pub struct Term {
    pub config: Arc<Config>,
    directory: Arc<dyn Directory>,
    pub pool: Mutex<SupervisorPool>,
    /// Signalled when a supervisor has come, or a worker has gone.
    pool_changed: Condvar,
    /// Set if it scales its supervisors.
    pub scaling: Mutex<Option<ScalingReport>>,
    /// By name.
    pub jobs: Mutex<BTreeMap<String, Arc<JobHandle>>>,
    /// By id.
    previews: Mutex<BTreeMap<String, RunningPreview>>,
    /// Held while a job is added, replaced or removed.
    admission: Mutex<()>,
    is_open: AtomicBool,
    is_over: AtomicBool,
    next_connection: AtomicU64,
}

impl Term {
    /// Supervisors may connect to it at once. It has no jobs until it is opened.
    pub fn new(config: Arc<Config>, directory: Arc<dyn Directory>) -> Result<Arc<Self>> {
        let mut pool = SupervisorPool::default();
        // Until the first plan, so that a supervisor which is leaving waits for a pod under this leader too.
        pool.elasticity = config
            .stateful_set
            .as_ref()
            .map(|set| Elasticity { most_machines: *set.bounds.end(), start_time: Duration::ZERO });
        for (name, _) in directory.read(RecordKind::Drained)? {
            pool.set_drained(&name, true);
        }
        Ok(Arc::new(Self {
            config,
            directory,
            pool: pool.into(),
            pool_changed: Condvar::new(),
            scaling: Mutex::default(),
            jobs: Mutex::default(),
            previews: Mutex::default(),
            admission: Mutex::default(),
            is_open: AtomicBool::new(false),
            is_over: AtomicBool::new(false),
            next_connection: AtomicU64::new(0),
        }))
    }

    /// Waits a while for this many supervisors, and then starts a master for each job that has not ended.
    pub fn open(self: &Arc<Self>, supervisors: usize) -> Result<()> {
        let deadline = Instant::now() + SUPERVISOR_WAIT;
        self.pool_changed.wait_while_until(
            &mut self.pool.lock(),
            |pool| pool.supervisors().len() < supervisors,
            deadline,
        );
        for (name, bytes) in self.directory.read(RecordKind::Jobs)? {
            match JobRecord::read(&bytes) {
                Ok(record) => self.take_over(&name, record),
                Err(error) => tracing::error!(
                    "The record of the job {name} cannot be read, so it does not run: {error}."
                ),
            }
        }
        self.start_archiving();
        self.start_scaling();
        // Under one lock, so that no supervisor joins between the two and keeps its workers.
        let mut pool = self.pool.lock();
        pool.kill_unclaimed();
        self.is_open.store(true, Ordering::SeqCst);
        self.start_repacking();
        Ok(())
    }

    fn take_over(self: &Arc<Self>, name: &str, JobRecord { id, report }: JobRecord) {
        let job = JobHandle::new(name, id);
        self.jobs.lock().insert(name.to_owned(), job.clone());
        match report {
            Some(report) => job.start_from(&report),
            None => self.start_master(&job, None),
        }
    }

    /// Whether it has taken the jobs over, and so takes requests.
    pub fn is_open(&self) -> bool {
        self.is_open.load(Ordering::SeqCst)
    }

    fn is_over(&self) -> bool {
        self.is_over.load(Ordering::SeqCst)
    }

    /// Whether the standby that would lead next could take over the running workers.
    pub fn is_successor_compatible(&self) -> bool {
        self.directory.successor().is_none_or(|successor| successor.version == wire::VERSION)
    }

    /// Stops the masters and drops the supervisors' connections. The workers run on.
    pub fn step_down(&self) {
        self.is_over.store(true, Ordering::SeqCst);
        for job in self.jobs.lock().values() {
            job.send(MasterEvent::StepDown);
        }
        *self.pool.lock() = SupervisorPool::default();
        self.directory.resign();
    }

    /// Interrupts every job, and waits until all have ended. Their records still say that they run.
    pub fn suspend(&self) {
        self.is_over.store(true, Ordering::SeqCst);
        let (reply, answers) = mpsc::channel();
        for job in self.jobs.lock().values() {
            job.send(MasterEvent::Request(Request::Interrupt, reply.clone()));
        }
        drop(reply);
        for answer in answers {
            if let Err(refusal) = answer {
                tracing::warn!("{refusal}.");
            }
        }
        self.archive(true);
    }
}
