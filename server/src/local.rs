//! The dashboard, REST API and metrics of a job that runs in this process.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use isobar_coordination::SupervisorResources;
use isobar_nimbus::Report;
use isobar_nimbus::local::{Observer, SUPERVISOR};
use isobar_nimbus::master::MasterEvent;

use crate::api;
use crate::backend::JobBackend;
use crate::job_handle::JobHandle;
use crate::listener::HttpListener;

/// Serves one local job. It answers before the job has been read.
pub struct LocalDashboard(Arc<JobHandle>);

impl LocalDashboard {
    /// Starts to serve, on a machine with these cores and this memory.
    pub fn open(name: &str, listener: HttpListener, cores: f64, memory_bytes: u64) -> Self {
        let job = JobHandle::unrecorded(name, name.to_owned());
        let offer = SupervisorResources { name: SUPERVISOR.into(), slots: 1, cores, memory_bytes };
        api::serve_backend(JobBackend::Local(job.clone(), offer), listener);
        Self(job)
    }
}

impl Observer for LocalDashboard {
    fn connect(&self, events: Sender<MasterEvent>) {
        self.0.connect(events);
    }

    fn show(&self, report: &Report) {
        self.0.show(report);
    }

    fn log(&self, sentence: &str) {
        self.0.log.lock().add(sentence);
    }
}
