//! Whose jobs the routes are about: a nimbus's, the one that runs in this process, or another engine's.

use std::sync::Arc;

use isobar_coordination::SupervisorResources;
use isobar_nimbus::report::Resources;
use isobar_nimbus::scheduling::Load;
use isobar_nimbus::{JobState, Refusal};

use crate::api::{Form, JobSummary, Overview, SupervisorReport};
use crate::job_handle::{JobHandle, SharedJobs};
use crate::nimbus::Nimbus;

/// Where the routes find their jobs.
#[derive(Clone)]
pub enum JobBackend {
    Server(Arc<Nimbus>),
    /// With the resources of this machine.
    Local(Arc<JobHandle>, SupervisorResources),
    External(SharedJobs),
}

impl JobBackend {
    pub fn is_ready(&self) -> bool {
        match self {
            Self::Server(nimbus) => nimbus.leading().is_ok() || self.other_leader().is_some(),
            Self::Local(job, _) => job.report.lock().state == JobState::Running,
            Self::External(_) => true,
        }
    }

    /// The leader's URL, if this is a nimbus that stands by.
    pub fn other_leader(&self) -> Option<String> {
        let Self::Server(nimbus) = self else { return None };
        nimbus.other_leader()
    }

    pub fn jobs(&self) -> Result<Vec<Arc<JobHandle>>, Refusal> {
        Ok(match self {
            Self::Server(nimbus) => nimbus.leading()?.jobs.lock().values().cloned().collect(),
            Self::Local(job, _) => vec![job.clone()],
            Self::External(jobs) => jobs.lock().values().cloned().collect(),
        })
    }

    pub fn job(&self, name: &str) -> Result<Arc<JobHandle>, Refusal> {
        match self {
            Self::Server(nimbus) => nimbus.leading()?.job(name),
            Self::Local(..) | Self::External(_) => {
                let found = self.jobs()?.into_iter().find(|job| job.name == name);
                found.ok_or_else(|| Refusal::Unknown("this process runs no job of that name".into()))
            }
        }
    }

    pub fn overview(&self) -> Result<Overview, Refusal> {
        let jobs = Vec::from_iter(self.jobs()?.iter().map(|job| JobSummary::from(&*job.report.lock())));
        let mut overview = Overview {
            version: env!("CARGO_PKG_VERSION").into(),
            form: Form::Steer,
            leader: None,
            supervisors: Vec::new(),
            supervisors_needed: 0,
            scaling: None,
            jobs,
        };
        match self {
            Self::Server(nimbus) => {
                let term = nimbus.leading()?;
                overview.leader = nimbus.url().cloned();
                overview.form = if overview.leader.is_some() { Form::Cluster } else { Form::Serve };
                overview.supervisors_needed = term.pool.lock().machines_needed();
                overview.supervisors = term.supervisors();
                overview.scaling = term.scaling.lock().clone();
            }
            Self::Local(job, offer) => {
                let Resources { cores, memory_bytes } = job.report.lock().usage.used;
                let load = Load { cores, memory_bytes: memory_bytes as u64 };
                overview.form = Form::Run;
                overview.supervisors_needed = 1;
                overview.supervisors = vec![SupervisorReport::new(offer, 1, load)];
            }
            Self::External(_) => {}
        }
        Ok(overview)
    }
}
