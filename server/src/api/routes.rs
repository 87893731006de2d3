//! The REST API's routes, from which its OpenAPI document is made.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, FromRequestParts, Path, Query, State};
use axum::http::request::Parts;
use axum::response::{Redirect, Response};
use axum::routing::get;
use isobar_dataflow::Error;
use isobar_nimbus::master::Request;
use isobar_nimbus::report::ObjectiveReport;
use isobar_nimbus::{Refusal, Report};
use serde::Deserialize;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::{IntoParams, OpenApi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::ApiError;
use super::{
    Answer, Draft, Explanation, Logs, Overview, Preview, Problem, Rescaling, Script, Series, Submission,
    SupervisorReport, Update,
};
use crate::backend::JobBackend;
use crate::job_handle::JobHandle;
use crate::listener::{HttpListener, metrics_response};
use crate::nimbus::Nimbus;
use crate::term::Term;
use crate::{dashboard, metrics};

/// The longest script fits, however much of it JSON must escape.
const MAX_BODY_BYTES: usize = 8 << 20;
const DEFAULT_HISTORY_SECONDS: u32 = 900;

#[derive(OpenApi)]
#[openapi(
    info(title = "isobar", description = "A standby nimbus answers 307 with the leader's URL, and 503 while none leads."),
    security((), ("token" = []))
)]
struct Api;

/// Starts to serve the nimbus's REST API, dashboard and metrics, on the network's thread.
pub fn serve(nimbus: Arc<Nimbus>, listener: HttpListener) {
    serve_backend(JobBackend::Server(nimbus), listener);
}

pub fn serve_backend(backend: JobBackend, listener: HttpListener) {
    let version_1 = OpenApiRouter::new()
        .routes(routes!(overview))
        .routes(routes!(explain))
        .routes(routes!(preview))
        .routes(routes!(list, submit))
        .routes(routes!(status, update, kill))
        .routes(routes!(rescale))
        .routes(routes!(freeze, unfreeze))
        .routes(routes!(undo))
        .routes(routes!(objective))
        .routes(routes!(history))
        .routes(routes!(stop))
        .routes(routes!(savepoint))
        .routes(routes!(logs))
        .routes(routes!(supervisors))
        .routes(routes!(drain, undrain));
    let (router, mut document) =
        OpenApiRouter::with_openapi(Api::openapi()).nest("/api/v1", version_1).split_for_parts();
    document
        .components
        .get_or_insert_default()
        .add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
    let router = router
        .route("/api/v1/openapi.json", get(Json(document)))
        .route("/metrics", get(scrape))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
    let router = router.with_state(backend.clone());
    let standby = backend.clone();
    listener.open(router, dashboard::routes(move || standby.other_leader()), move || backend.is_ready());
}

type Parameters<T> = Result<Query<T>, QueryRejection>;
type Body<T> = Result<Json<T>, JsonRejection>;
type Reply<T> = Result<Json<T>, ApiError>;

/// The backend, if it is in charge of jobs. Otherwise the caller is sent to the leader.
struct Leader(JobBackend);

impl FromRequestParts<JobBackend> for Leader {
    type Rejection = Redirect;

    async fn from_request_parts(request: &mut Parts, backend: &JobBackend) -> Result<Self, Redirect> {
        let Some(url) = backend.other_leader() else { return Ok(Self(backend.clone())) };
        let rest = request.uri.path_and_query().map_or("", |path| path.as_str());
        Err(Redirect::temporary(&format!("{url}/api/v1{rest}")))
    }
}

impl Leader {
    async fn on_term<T: Send + 'static>(
        self,
        work: impl FnOnce(&Arc<Term>) -> Result<T, Refusal> + Send + 'static,
    ) -> Reply<T> {
        let JobBackend::Server(nimbus) = self.0 else {
            let why = "this process is no server; that needs `isobar serve`";
            return Err(Refusal::Conflict(why.into()).into());
        };
        run_blocking(move || work(&nimbus.leading()?)).await.map(Json)
    }

    async fn on_job<T: Send + 'static>(
        self,
        name: String,
        work: impl FnOnce(&JobHandle) -> Result<T, Refusal> + Send + 'static,
    ) -> Reply<T> {
        run_blocking(move || work(&*self.0.job(&name)?)).await.map(Json)
    }
}

/// A body or a query that cannot be read.
fn invalid(rejection: impl ToString) -> Refusal {
    Refusal::Invalid(rejection.to_string())
}

/// Works off the network's thread, and to the end even if the caller hangs up.
async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, ApiError> {
    let done = tokio::task::spawn_blocking(work).await;
    let done = done.map_err(|panic| Refusal::from(Error::from_panic(&*panic.into_panic())))?;
    Ok(done?)
}

async fn scrape(State(backend): State<JobBackend>) -> Result<Response, ApiError> {
    run_blocking(move || metrics::render(&backend).map_err(|error| Refusal::Failed(error.to_string())))
        .await
        .map(metrics_response)
}

/// Sum up the machines and every job
#[utoipa::path(get, path = "/overview", responses((status = 200, body = Overview)))]
async fn overview(Leader(backend): Leader) -> Reply<Overview> {
    run_blocking(move || backend.overview()).await.map(Json)
}

/// Find a script's faults, or else show its topology and predict its cost
#[utoipa::path(post, path = "/explain", request_body = Draft, responses((status = 200, body = Explanation), (status = "default", body = Problem)))]
async fn explain(leader: Leader, body: Body<Draft>) -> Reply<Explanation> {
    leader.on_term(|term| Ok(term.config.planner.explain(&body.map_err(invalid)?.0))).await
}

/// Run a script for up to 10 s, writing nothing, and give its first rows
#[utoipa::path(post, path = "/preview", request_body = Script, responses((status = 200, body = Preview), (status = "default", body = Problem)))]
async fn preview(leader: Leader, body: Body<Script>) -> Reply<Preview> {
    leader.on_term(|term| term.preview(&body.map_err(invalid)?.0)).await
}

/// List the jobs, without their reconfigurations and decisions
#[utoipa::path(get, path = "/jobs", responses((status = 200, body = Vec<Report>)))]
async fn list(Leader(backend): Leader) -> Reply<Vec<Report>> {
    run_blocking(move || Ok(backend.jobs()?.iter().map(|job| job.report_with_last(0)).collect()))
        .await
        .map(Json)
}

/// Submit a job
#[utoipa::path(post, path = "/jobs", request_body = Submission, responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn submit(leader: Leader, body: Body<Submission>) -> Reply<Answer> {
    leader.on_term(|term| term.submit(body.map_err(invalid)?.0)).await
}

/// Show a job's report
#[utoipa::path(get, path = "/jobs/{name}", params(Name, ReportQuery), responses((status = 200, body = Report), (status = "default", body = Problem)))]
async fn status(
    leader: Leader,
    Path(Name { name }): Path<Name>,
    query: Parameters<ReportQuery>,
) -> Reply<Report> {
    leader
        .on_job(name, |job| Ok(job.report_with_last(query.map_err(invalid)?.last.unwrap_or(usize::MAX))))
        .await
}

/// Change a job's script, keeping the state that still fits
#[utoipa::path(put, path = "/jobs/{name}", params(Name), request_body = Update, responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn update(leader: Leader, Path(Name { name }): Path<Name>, body: Body<Update>) -> Reply<Answer> {
    leader.on_term(move |term| term.update(&name, body.map_err(invalid)?.0)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct KillQuery {
    /// Deletes an ended job and its checkpoints
    #[serde(default)]
    forget: bool,
}

/// End a job at once, or forget one that has ended
#[utoipa::path(delete, path = "/jobs/{name}", params(Name, KillQuery), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn kill(
    leader: Leader,
    Path(Name { name }): Path<Name>,
    Query(KillQuery { forget }): Query<KillQuery>,
) -> Reply<Answer> {
    leader.on_term(move |term| if forget { term.forget(&name) } else { term.kill(&name) }).await
}

/// Change a job's executors or workers while it runs
#[utoipa::path(post, path = "/jobs/{name}/rescale", params(Name), request_body = Rescaling, responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn rescale(leader: Leader, Path(Name { name }): Path<Name>, body: Body<Rescaling>) -> Reply<Answer> {
    leader.on_job(name, |job| job.rescale(body.map_err(invalid)?.0)).await
}

/// Keep the optimizer from changing a job
#[utoipa::path(put, path = "/jobs/{name}/freeze", params(Name), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn freeze(leader: Leader, Path(Name { name }): Path<Name>) -> Reply<Answer> {
    leader.on_job(name, |job| job.request(Request::Freeze(true))).await
}

/// Let the optimizer change a job again
#[utoipa::path(delete, path = "/jobs/{name}/freeze", params(Name), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn unfreeze(leader: Leader, Path(Name { name }): Path<Name>) -> Reply<Answer> {
    leader.on_job(name, |job| job.request(Request::Freeze(false))).await
}

/// Take back the optimizer's last move, and freeze it
#[utoipa::path(post, path = "/jobs/{name}/undo", params(Name), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn undo(leader: Leader, Path(Name { name }): Path<Name>) -> Reply<Answer> {
    leader.on_job(name, |job| job.request(Request::UndoMove)).await
}

/// Change a job's objective while it runs, until it is updated
#[utoipa::path(put, path = "/jobs/{name}/objective", params(Name), request_body = ObjectiveReport, responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn objective(
    leader: Leader,
    Path(Name { name }): Path<Name>,
    body: Body<ObjectiveReport>,
) -> Reply<Answer> {
    leader.on_job(name, |job| job.request(Request::Objective(body.map_err(invalid)?.0))).await
}

/// End a job with a savepoint, or under `isobar run` as Ctrl-C does
#[utoipa::path(post, path = "/jobs/{name}/stop", params(Name), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn stop(leader: Leader, Path(Name { name }): Path<Name>) -> Reply<Answer> {
    let request = if matches!(leader.0, JobBackend::Server(_)) { Request::Stop } else { Request::Interrupt };
    leader.on_job(name, |job| job.request(request)).await
}

/// Take a savepoint of a job that runs on
#[utoipa::path(post, path = "/jobs/{name}/savepoint", params(Name), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn savepoint(leader: Leader, Path(Name { name }): Path<Name>) -> Reply<Answer> {
    leader.on_term(move |term| term.job(&name)?.request(Request::Savepoint)).await
}

/// Show a job's latest log lines
#[utoipa::path(get, path = "/jobs/{name}/logs", params(Name, LogQuery), responses((status = 200, body = Logs), (status = "default", body = Problem)))]
async fn logs(leader: Leader, Path(Name { name }): Path<Name>, query: Parameters<LogQuery>) -> Reply<Logs> {
    let LogQuery { after, last } = query.map_err(invalid)?.0;
    leader
        .on_job(name, move |job| Ok(job.log.lock().after(after.unwrap_or(0), last.unwrap_or(usize::MAX))))
        .await
}

/// Show a job's rate, latency and resources over time
#[utoipa::path(get, path = "/jobs/{name}/history", params(Name, HistoryQuery), responses((status = 200, body = Series), (status = "default", body = Problem)))]
async fn history(
    leader: Leader,
    Path(Name { name }): Path<Name>,
    query: Parameters<HistoryQuery>,
) -> Reply<Series> {
    let HistoryQuery { seconds, from } = query.map_err(invalid)?.0;
    let seconds = seconds.unwrap_or(DEFAULT_HISTORY_SECONDS);
    let from = from.unwrap_or(0.0);
    leader.on_job(name, move |job| Ok(job.history.lock().series(seconds, from))).await
}

/// List the supervisors
#[utoipa::path(get, path = "/supervisors", responses((status = 200, body = Vec<SupervisorReport>)))]
async fn supervisors(leader: Leader) -> Reply<Vec<SupervisorReport>> {
    leader.on_term(|term| Ok(term.supervisors())).await
}

/// Move all work off a supervisor, and give it no more
#[utoipa::path(put, path = "/supervisors/{name}/drain", params(Name), responses((status = 200, body = Vec<SupervisorReport>), (status = "default", body = Problem)))]
async fn drain(leader: Leader, Path(Name { name }): Path<Name>) -> Reply<Vec<SupervisorReport>> {
    leader.on_term(move |term| term.drain(&name, true)).await
}

/// Let a drained supervisor take work again
#[utoipa::path(delete, path = "/supervisors/{name}/drain", params(Name), responses((status = 200, body = Vec<SupervisorReport>), (status = "default", body = Problem)))]
async fn undrain(leader: Leader, Path(Name { name }): Path<Name>) -> Reply<Vec<SupervisorReport>> {
    leader.on_term(move |term| term.drain(&name, false)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Name {
    name: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct LogQuery {
    /// The `next` of an earlier answer.
    after: Option<u64>,
    /// Gives only this many lines.
    last: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ReportQuery {
    /// Gives only this many reconfigurations, and as many decisions.
    last: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct HistoryQuery {
    /// How far back to go, which sets the step. The default is 900.
    seconds: Option<u32>,
    /// Leaves out the points before this Unix time.
    from: Option<f64>,
}
