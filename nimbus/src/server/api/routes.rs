//! The REST API's routes, from which its OpenAPI document is made.

use std::sync::Arc;

use axum::extract::rejection::JsonRejection;
use axum::extract::{DefaultBodyLimit, FromRequestParts, Path, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Json, Router};
use isobar_dataflow::Error;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::{IntoParams, OpenApi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{Answer, Logs, Problem, Rescaling, Submission, SupervisorReport, Update};
use crate::master::Request;
use crate::server::Nimbus;
use crate::server::door::{Door, problem};
use crate::server::term::Term;
use crate::{JobState, Refusal, Report};

/// The longest script fits, however much of it JSON must escape.
const MAX_BODY_BYTES: usize = 8 << 20;

#[derive(OpenApi)]
#[openapi(
    info(title = "isobar", description = "A standby nimbus answers 307 with the leader's URL, and 503 while none leads."),
    security((), ("token" = []))
)]
struct Api;

pub fn serve(nimbus: Arc<Nimbus>, door: Door) {
    let version_1 = OpenApiRouter::new()
        .routes(routes!(list, submit))
        .routes(routes!(status, update, kill))
        .routes(routes!(rescale))
        .routes(routes!(freeze, unfreeze))
        .routes(routes!(undo))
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
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES));
    door.open(router.with_state(nimbus.clone()), move || {
        nimbus.leading().is_ok() || nimbus.leader.lock().is_some()
    });
}

/// Serves the health and the status of a job that runs in this process. Returns what to show its reports to.
pub fn serve_one_job(name: &str, door: Door) -> impl Fn(&Report) + use<> {
    let latest = Arc::new(Mutex::new(Report::new(name)));
    let [all, one, readiness] = [(); 3].map(|()| latest.clone());
    let named = move |Path(name): Path<String>| {
        let report = Some(one.lock().clone()).filter(|report| report.name == name);
        std::future::ready(
            report.map(Json).ok_or(Refusal::Unknown("this process runs no job of that name".into())),
        )
    };
    let router = Router::new()
        .route("/api/v1/jobs", get(move || std::future::ready(Json([all.lock().clone()]))))
        .route("/api/v1/jobs/{name}", get(named));
    door.open(router, move || readiness.lock().state == JobState::Running);
    move |report| latest.lock().clone_from(report)
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::Unknown(_) => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        problem(status, &self.to_string())
    }
}

impl From<JsonRejection> for Refusal {
    fn from(rejection: JsonRejection) -> Self {
        Self::Invalid(rejection.body_text())
    }
}

type Body<T> = Result<Json<T>, JsonRejection>;
type Reply<T> = Result<Json<T>, Refusal>;

/// This nimbus's term. Without one, the caller is sent to the leader.
struct Leader(Arc<Term>);

impl FromRequestParts<Arc<Nimbus>> for Leader {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, nimbus: &Arc<Nimbus>) -> Result<Self, Response> {
        nimbus.leading().map(Self).map_err(|refusal| match &*nimbus.leader.lock() {
            Some(leader) => {
                let rest = request.uri.path_and_query().map_or("", |it| it.as_str());
                Redirect::temporary(&format!("{}/api/v1{rest}", leader.url)).into_response()
            }
            None => refusal.into_response(),
        })
    }
}

impl Leader {
    /// Works off the network's thread, and to the end even if the caller hangs up.
    async fn work<T: Serialize + Send + 'static>(
        self,
        work: impl FnOnce(&Arc<Term>) -> Result<T, Refusal> + Send + 'static,
    ) -> Reply<T> {
        let done = tokio::task::spawn_blocking(move || work(&self.0)).await;
        done.map_err(|panic| Error::from_panic(&*panic.into_panic()))?.map(Json)
    }
}

/// List the jobs, without their reconfigurations and decisions
#[utoipa::path(get, path = "/jobs", responses((status = 200, body = Vec<Report>)))]
async fn list(leader: Leader) -> Reply<Vec<Report>> {
    leader.work(|term| Ok(term.list())).await
}

/// Submit a job
#[utoipa::path(post, path = "/jobs", request_body = Submission, responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn submit(leader: Leader, body: Body<Submission>) -> Reply<Answer> {
    leader.work(|term| term.submit(body?.0)).await
}

/// Show a job's report
#[utoipa::path(get, path = "/jobs/{name}", params(Name), responses((status = 200, body = Report), (status = "default", body = Problem)))]
async fn status(leader: Leader, Path(Name { name }): Path<Name>) -> Reply<Report> {
    leader.work(move |term| Ok(term.job(&name)?.report.lock().clone())).await
}

/// Change a job's script, keeping the state that still fits
#[utoipa::path(put, path = "/jobs/{name}", params(Name), request_body = Update, responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn update(leader: Leader, Path(Name { name }): Path<Name>, body: Body<Update>) -> Reply<Answer> {
    leader.work(move |term| term.update(&name, body?.0)).await
}

/// End a job at once, or forget one that has ended
#[utoipa::path(delete, path = "/jobs/{name}", params(Name), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn kill(leader: Leader, Path(Name { name }): Path<Name>) -> Reply<Answer> {
    leader.work(move |term| term.kill(&name)).await
}

/// Change a job's executors or workers while it runs
#[utoipa::path(post, path = "/jobs/{name}/rescale", params(Name), request_body = Rescaling, responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn rescale(leader: Leader, Path(Name { name }): Path<Name>, body: Body<Rescaling>) -> Reply<Answer> {
    leader.work(move |term| term.rescale(&name, body?.0)).await
}

/// Keep the optimizer from changing a job
#[utoipa::path(put, path = "/jobs/{name}/freeze", params(Name), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn freeze(leader: Leader, Path(Name { name }): Path<Name>) -> Reply<Answer> {
    leader.work(move |term| term.ask(&name, Request::Freeze(true))).await
}

/// Let the optimizer change a job again
#[utoipa::path(delete, path = "/jobs/{name}/freeze", params(Name), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn unfreeze(leader: Leader, Path(Name { name }): Path<Name>) -> Reply<Answer> {
    leader.work(move |term| term.ask(&name, Request::Freeze(false))).await
}

/// Take back the optimizer's last move, and freeze it
#[utoipa::path(post, path = "/jobs/{name}/undo", params(Name), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn undo(leader: Leader, Path(Name { name }): Path<Name>) -> Reply<Answer> {
    leader.work(move |term| term.ask(&name, Request::UndoMove)).await
}

/// End a job with a savepoint
#[utoipa::path(post, path = "/jobs/{name}/stop", params(Name), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn stop(leader: Leader, Path(Name { name }): Path<Name>) -> Reply<Answer> {
    leader.work(move |term| term.ask(&name, Request::Stop)).await
}

/// Take a savepoint of a job that runs on
#[utoipa::path(post, path = "/jobs/{name}/savepoint", params(Name), responses((status = 200, body = Answer), (status = "default", body = Problem)))]
async fn savepoint(leader: Leader, Path(Name { name }): Path<Name>) -> Reply<Answer> {
    leader.work(move |term| term.ask(&name, Request::Savepoint)).await
}

/// Show a job's latest log lines
#[utoipa::path(get, path = "/jobs/{name}/logs", params(Name, Seen), responses((status = 200, body = Logs), (status = "default", body = Problem)))]
async fn logs(leader: Leader, Path(Name { name }): Path<Name>, Query(seen): Query<Seen>) -> Reply<Logs> {
    leader.work(move |term| Ok(term.job(&name)?.log.lock().after(seen.after.unwrap_or(0)))).await
}

/// List the supervisors
#[utoipa::path(get, path = "/supervisors", responses((status = 200, body = Vec<SupervisorReport>)))]
async fn supervisors(leader: Leader) -> Reply<Vec<SupervisorReport>> {
    leader.work(|term| Ok(term.supervisors())).await
}

/// Move all work off a supervisor, and give it no more
#[utoipa::path(put, path = "/supervisors/{name}/drain", params(Name), responses((status = 200, body = Vec<SupervisorReport>), (status = "default", body = Problem)))]
async fn drain(leader: Leader, Path(Name { name }): Path<Name>) -> Reply<Vec<SupervisorReport>> {
    leader.work(move |term| term.drain(&name, true)).await
}

/// Let a drained supervisor take work again
#[utoipa::path(delete, path = "/supervisors/{name}/drain", params(Name), responses((status = 200, body = Vec<SupervisorReport>), (status = "default", body = Problem)))]
async fn undrain(leader: Leader, Path(Name { name }): Path<Name>) -> Reply<Vec<SupervisorReport>> {
    leader.work(move |term| term.drain(&name, false)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct Name {
    name: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Seen {
    /// The `next` of an earlier answer.
    after: Option<u64>,
}
