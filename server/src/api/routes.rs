//! The REST API's routes, from which its OpenAPI document is made.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{HeaderMap, header};
use axum::response::Response;
use axum::routing::get;
use isobar_nimbus::master::Request;
use isobar_nimbus::report::ObjectiveReport;
use isobar_nimbus::{Refusal, Report};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::error::ApiError;
use super::request::{
    Body, DraftQuery, HistoryQuery, KillQuery, Leader, LogQuery, Name, Parameters, Reply, ReportQuery, Seen,
    invalid, run_blocking,
};
use super::{
    Answer, Draft, Explanation, JobScript, Logs, Overview, Preview, Problem, Rescaling, Rollback, Script,
    Series, Submission, SupervisorReport, Update,
};
use crate::backend::JobBackend;
use crate::listener::{HttpListener, metrics_response};
use crate::nimbus::Nimbus;
use crate::term::Term;
use crate::{dashboard, metrics};

/// The longest script fits, however much of it JSON must escape.
const MAX_BODY_BYTES: usize = 8 << 20;

#[derive(OpenApi)]
#[openapi(
    info(title = "isobar", description = "A standby nimbus answers 307 with the leader's URL, and 503 while none leads. A request about a job with its `etag` as If-Match is answered 412 if the job has changed since."),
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
        .routes(routes!(all_histories))
        .routes(routes!(script))
        .routes(routes!(rollback))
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
#[utoipa::path(post, path = "/explain", params(DraftQuery), request_body = Draft, responses((status = 200, body = Explanation), (status = "default", body = Problem)))]
async fn explain(leader: Leader, query: Parameters<DraftQuery>, body: Body<Draft>) -> Reply<Explanation> {
    let explain = |term: &Arc<Term>| {
        let draft = body.map_err(invalid)?.0;
        let script = term.reveal(draft.script, query.map_err(invalid)?.job.as_deref())?;
        Ok(term.config.planner.explain(&Draft { script, ..draft }))
    };
    leader.on_term(explain).await
}

/// Run a script for up to 10 s, writing nothing, and give its first rows
#[utoipa::path(post, path = "/preview", params(DraftQuery), request_body = Script, responses((status = 200, body = Preview), (status = "default", body = Problem)))]
async fn preview(leader: Leader, query: Parameters<DraftQuery>, body: Body<Script>) -> Reply<Preview> {
    let preview = |term: &Arc<Term>| {
        term.preview(&term.reveal(body.map_err(invalid)?.0, query.map_err(invalid)?.job.as_deref())?)
    };
    leader.on_term(preview).await
}

/// List the jobs, without their reconfigurations and decisions
#[utoipa::path(get, path = "/jobs", responses((status = 200, body = Vec<Report>)))]
async fn list(Leader(backend): Leader) -> Reply<Vec<Report>> {
    run_blocking(move || Ok(backend.jobs()?.iter().map(|job| job.report_with_last(0)).collect()))
        .await
        .map(Json)
}

/// Submit a job. With `If-None-Match: *` it replaces none
#[utoipa::path(post, path = "/jobs", request_body = Submission, responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn submit(leader: Leader, headers: HeaderMap, body: Body<Submission>) -> Reply<Answer> {
    let must_be_new = headers.get(header::IF_NONE_MATCH).is_some_and(|value| value == "*");
    leader.on_term(move |term| term.submit(body.map_err(invalid)?.0, must_be_new)).await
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
async fn update(
    leader: Leader,
    Seen(seen): Seen,
    Path(Name { name }): Path<Name>,
    body: Body<Update>,
) -> Reply<Answer> {
    leader.on_term(move |term| term.update(&name, body.map_err(invalid)?.0, seen.as_deref())).await
}

/// Show a job's script and settings, and those before its last update, with secrets hidden
#[utoipa::path(get, path = "/jobs/{name}/script", params(Name), responses((status = 200, body = JobScript), (status = "default", body = Problem)))]
async fn script(leader: Leader, Path(Name { name }): Path<Name>) -> Reply<JobScript> {
    leader.on_term(move |term| term.script(&name)).await
}

/// Go back to the script and settings that a job had before its last update
#[utoipa::path(post, path = "/jobs/{name}/rollback", params(Name), request_body = Rollback, responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn rollback(
    leader: Leader,
    Seen(seen): Seen,
    Path(Name { name }): Path<Name>,
    body: Body<Rollback>,
) -> Reply<Answer> {
    leader.on_term(move |term| term.roll_back(&name, body.map_err(invalid)?.0, seen.as_deref())).await
}

/// End a job at once, or forget one that has ended
#[utoipa::path(delete, path = "/jobs/{name}", params(Name, KillQuery), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn kill(
    leader: Leader,
    Seen(seen): Seen,
    Path(Name { name }): Path<Name>,
    Query(KillQuery { forget }): Query<KillQuery>,
) -> Reply<Answer> {
    leader
        .on_term(
            move |term| {
                if forget { term.forget(&name, seen.as_deref()) } else { term.kill(&name, seen.as_deref()) }
            },
        )
        .await
}

/// Change a job's executors or workers while it runs
#[utoipa::path(post, path = "/jobs/{name}/rescale", params(Name), request_body = Rescaling, responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn rescale(
    leader: Leader,
    Seen(seen): Seen,
    Path(Name { name }): Path<Name>,
    body: Body<Rescaling>,
) -> Reply<Answer> {
    let rescaling = body.map_err(invalid)?.0;
    leader.on_job(name, move |job| job.require(seen.as_deref()).and_then(|()| job.rescale(rescaling))).await
}

/// Keep the optimizer from changing a job
#[utoipa::path(put, path = "/jobs/{name}/freeze", params(Name), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn freeze(leader: Leader, seen: Seen, Path(Name { name }): Path<Name>) -> Reply<Answer> {
    leader.ask(name, seen, Request::Freeze(true)).await
}

/// Let the optimizer change a job again
#[utoipa::path(delete, path = "/jobs/{name}/freeze", params(Name), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn unfreeze(leader: Leader, seen: Seen, Path(Name { name }): Path<Name>) -> Reply<Answer> {
    leader.ask(name, seen, Request::Freeze(false)).await
}

/// Take back the optimizer's last move, and freeze it
#[utoipa::path(post, path = "/jobs/{name}/undo", params(Name), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn undo(leader: Leader, seen: Seen, Path(Name { name }): Path<Name>) -> Reply<Answer> {
    leader.ask(name, seen, Request::UndoMove).await
}

/// Change a job's objective while it runs, until it is updated
#[utoipa::path(put, path = "/jobs/{name}/objective", params(Name), request_body = ObjectiveReport, responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn objective(
    leader: Leader,
    seen: Seen,
    Path(Name { name }): Path<Name>,
    body: Body<ObjectiveReport>,
) -> Reply<Answer> {
    leader.ask(name, seen, Request::Objective(body.map_err(invalid)?.0)).await
}

/// End a job with a savepoint, or under `isobar run` as Ctrl-C does
#[utoipa::path(post, path = "/jobs/{name}/stop", params(Name), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn stop(leader: Leader, seen: Seen, Path(Name { name }): Path<Name>) -> Reply<Answer> {
    let request = if matches!(leader.0, JobBackend::Server(_)) { Request::Stop } else { Request::Interrupt };
    leader.ask(name, seen, request).await
}

/// Take a savepoint of a job that runs on
#[utoipa::path(post, path = "/jobs/{name}/savepoint", params(Name), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn savepoint(leader: Leader, Seen(seen): Seen, Path(Name { name }): Path<Name>) -> Reply<Answer> {
    let take = move |term: &Arc<Term>| {
        let job = term.job(&name)?;
        job.require(seen.as_deref())?;
        job.request(Request::Savepoint)
    };
    leader.on_term(take).await
}

/// Show a job's latest log lines
#[utoipa::path(get, path = "/jobs/{name}/logs", params(Name, LogQuery), responses((status = 200, body = Logs), (status = "default", body = Problem)))]
async fn logs(leader: Leader, Path(Name { name }): Path<Name>, query: Parameters<LogQuery>) -> Reply<Logs> {
    let LogQuery { after, last } = query.map_err(invalid)?.0;
    leader.on_job(name, move |job| Ok(job.logs(after.unwrap_or(0), last.unwrap_or(usize::MAX)))).await
}

/// Show a job's rate, latency and resources over time
#[utoipa::path(get, path = "/jobs/{name}/history", params(Name, HistoryQuery), responses((status = 200, body = Series), (status = "default", body = Problem)))]
async fn history(
    leader: Leader,
    Path(Name { name }): Path<Name>,
    query: Parameters<HistoryQuery>,
) -> Reply<Series> {
    leader.on_job(name, |job| Ok(query.map_err(invalid)?.series(job))).await
}

/// Show the same for every job, by its name
#[utoipa::path(get, path = "/history", params(HistoryQuery), responses((status = 200, body = BTreeMap<String, Series>), (status = "default", body = Problem)))]
async fn all_histories(
    Leader(backend): Leader,
    query: Parameters<HistoryQuery>,
) -> Reply<BTreeMap<String, Series>> {
    let query = query.map_err(invalid)?.0;
    let all = move || Ok(backend.jobs()?.iter().map(|job| (job.name.clone(), query.series(job))).collect());
    run_blocking(all).await.map(Json)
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
