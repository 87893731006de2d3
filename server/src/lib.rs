//! A nimbus with many jobs, on one machine or as the leader of a cluster, and its HTTP interface.
//!
//! What runs the jobs, in the order in which to read it:
//!
//! 1. `config`: what a server is given, including the [`Planner`] that turns scripts into plans.
//! 2. `nimbus`: stands by and leads in turn.
//! 3. `term`: all that lasts for one term as leader: its supervisors, and a thread for each job's master.
//! 4. `job_handle`: one job's report, log and history, and the way to its master.
//! 5. `kubernetes`: the requests by which a term scales its supervisors.

//!
//! What shows them:
//!
//! 1. `listener`: the HTTP server, and who is let in.
//! 2. [`api`], `dashboard` and `metrics`: the REST API, the web page, and `/metrics`.
//! 3. `backend`: whose jobs those are about. They may also be a `local` job, or another engine's `external_jobs`.

pub mod api;
mod backend;
mod config;
mod dashboard;
mod external_jobs;
mod job_handle;
mod kubernetes;
mod listener;
mod local;
mod metrics;
mod nimbus;
mod term;

pub use config::{Config, Planner, ScriptError};
pub use external_jobs::ExternalJobs;
pub use kubernetes::{KubernetesError, StatefulSet};
pub use listener::HttpListener;
pub use local::LocalDashboard;
pub use nimbus::Nimbus;
pub use term::jobs::{InvalidName, check_name};
