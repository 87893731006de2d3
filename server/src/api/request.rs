//! What a route takes from a request, and how its work reaches the leader's jobs.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{FromRequestParts, Query};
use axum::http::header;
use axum::http::request::Parts;
use axum::response::Redirect;
use isobar_dataflow::Error;
use isobar_nimbus::Refusal;
use isobar_nimbus::master::Request;
use serde::Deserialize;
use utoipa::IntoParams;

use super::error::ApiError;
use super::{Answer, Series};
use crate::backend::JobBackend;
use crate::job_handle::JobHandle;
use crate::term::Term;

const DEFAULT_HISTORY_SECONDS: u32 = 900;

pub type Parameters<T> = Result<Query<T>, QueryRejection>;
pub type Body<T> = Result<Json<T>, JsonRejection>;
pub type Reply<T> = Result<Json<T>, ApiError>;

/// The backend, if it is in charge of jobs. Otherwise the caller is sent to the leader.
pub struct Leader(pub JobBackend);

impl FromRequestParts<JobBackend> for Leader {
    type Rejection = Redirect;

    async fn from_request_parts(request: &mut Parts, backend: &JobBackend) -> Result<Self, Redirect> {
        let Some(url) = backend.other_leader() else { return Ok(Self(backend.clone())) };
        let rest = request.uri.path_and_query().map_or("", |path| path.as_str());
        Err(Redirect::temporary(&format!("{url}/api/v1{rest}")))
    }
}

/// The `etag` that the caller expects the job to have, from `If-Match`.
pub struct Seen(pub Option<String>);

impl FromRequestParts<JobBackend> for Seen {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &JobBackend) -> Result<Self, Infallible> {
        let value = request.headers.get(header::IF_MATCH).filter(|value| *value != "*");
        Ok(Self(value.map(|value| String::from_utf8_lossy(value.as_bytes()).trim_matches('"').to_owned())))
    }
}

impl Leader {
    /// Makes a request of the job's master.
    pub async fn ask(self, name: String, Seen(seen): Seen, request: Request) -> Reply<Answer> {
        self.on_job(name, move |job| job.require(seen.as_deref()).and_then(|()| job.request(request))).await
    }

    pub async fn on_term<T: Send + 'static>(
        self,
        work: impl FnOnce(&Arc<Term>) -> Result<T, Refusal> + Send + 'static,
    ) -> Reply<T> {
        let JobBackend::Server(nimbus) = self.0 else {
            let why = "this process is no server; that needs `isobar serve`";
            return Err(Refusal::Conflict(why.into()).into());
        };
        run_blocking(move || work(&nimbus.leading()?)).await.map(Json)
    }

    pub async fn on_job<T: Send + 'static>(
        self,
        name: String,
        work: impl FnOnce(&JobHandle) -> Result<T, Refusal> + Send + 'static,
    ) -> Reply<T> {
        run_blocking(move || work(&*self.0.job(&name)?)).await.map(Json)
    }
}

/// A body or a query that cannot be read.
pub fn invalid(rejection: impl ToString) -> Refusal {
    Refusal::Invalid(rejection.to_string())
}

/// Works off the network's thread, and to the end even if the caller hangs up.
pub async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, ApiError> {
    let done = tokio::task::spawn_blocking(work).await;
    let done = done.map_err(|panic| Refusal::from(Error::from_panic(&*panic.into_panic())))?;
    Ok(done?)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Name {
    pub name: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    /// The `next` of an earlier answer.
    pub after: Option<u64>,
    /// Gives only this many lines.
    pub last: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ReportQuery {
    /// Gives only this many reconfigurations, and as many decisions.
    pub last: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// How far back to go, which sets the step. The default is 900.
    pub seconds: Option<u32>,
    /// Leaves out the points before this Unix time.
    pub from: Option<f64>,
}

impl HistoryQuery {
    pub fn series(&self, job: &JobHandle) -> Series {
        job.series(self.seconds.unwrap_or(DEFAULT_HISTORY_SECONDS), self.from.unwrap_or(0.0))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DraftQuery {
    /// The job whose secrets the script's placeholders stand for.
    pub job: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct KillQuery {
    /// Deletes an ended job and its checkpoints
    #[serde(default)]
    pub forget: bool,
}
