//! Whose jobs the routes are about: a nimbus's, the one that runs in this process, or another engine's.

use std::sync::Arc;

use isobar_coordination::Offer;
use isobar_nimbus::report::Resources;
use isobar_nimbus::scheduling::packing::Load;
use isobar_nimbus::{JobState, Refusal};

use crate::api::{Form, JobSummary, Overview, SupervisorReport};
use crate::hosted::Hosted;
use crate::{ExternalJobs, Nimbus};

#[derive(Clone)]
pub enum JobBackend {
    Server(Arc<Nimbus>),
    Process(Arc<Hosted>, Offer),
    Steered(ExternalJobs),
}

impl JobBackend {
    pub fn is_ready(&self) -> bool {
        match self {
            Self::Server(nimbus) => nimbus.leading().is_ok() || self.other_leader().is_some(),
            Self::Process(job, _) => job.report.lock().state == JobState::Running,
            Self::Steered(_) => true,
        }
    }

    /// The leader's URL, if this is a nimbus that stands by.
    pub fn other_leader(&self) -> Option<String> {
        let Self::Server(nimbus) = self else { return None };
        nimbus.leading().err().and_then(|_| Some(nimbus.leader.lock().as_ref()?.url.clone()))
    }

    pub fn jobs(&self) -> Result<Vec<Arc<Hosted>>, Refusal> {
        Ok(match self {
            Self::Server(nimbus) => nimbus.leading()?.jobs.lock().values().cloned().collect(),
            Self::Process(job, _) => vec![job.clone()],
            Self::Steered(external_jobs) => external_jobs.shown.lock().values().cloned().collect(),
        })
    }

    pub fn job(&self, name: &str) -> Result<Arc<Hosted>, Refusal> {
        match self {
            Self::Server(nimbus) => nimbus.leading()?.job(name),
            Self::Process(..) | Self::Steered(_) => {
                let found = self.jobs()?.into_iter().find(|job| job.name == name);
                found.ok_or_else(|| Refusal::Unknown("this process runs no job of that name".into()))
            }
        }
    }

    pub fn overview(&self) -> Result<Overview, Refusal> {
        let jobs = Vec::from_iter(self.jobs()?.iter().map(|job| JobSummary::from(&*job.report.lock())));
        let (form, supervisors, supervisors_needed) = match self {
            Self::Server(nimbus) => {
                let term = nimbus.leading()?;
                let needed = term.machines.lock().needed();
                (nimbus.url.get().map_or(Form::Serve, |_| Form::Cluster), term.supervisors(), needed)
            }
            Self::Steered(_) => (Form::Steer, Vec::new(), 0),
            Self::Process(job, offer) => {
                let Resources { cores, memory_bytes } = job.report.lock().usage.used;
                let load = Load { cores, memory_bytes: memory_bytes as u64 };
                (Form::Run, vec![SupervisorReport::new(offer, 1, load)], 1)
            }
        };
        let leader = if let Self::Server(nimbus) = self { nimbus.url.get().cloned() } else { None };
        let version = env!("CARGO_PKG_VERSION").into();
        Ok(Overview { version, form, leader, supervisors, supervisors_needed, jobs })
    }
}
