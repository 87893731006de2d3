//! The HTTP server, and who is let in.

use std::future::ready;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use isobar_coordination::Security;
use isobar_coordination::wire::{NetworkError, RUNTIME};

use crate::api::Problem;

/// A page may load only this server's own files, talk only to it, and never turn text into markup or code.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// An address that has been bound, so that a wrong one is refused before anything starts.
pub struct HttpListener {
    /// The one that was bound, with the port that the system chose if 0 was asked for.
    pub address: SocketAddr,
    listener: TcpListener,
    security: Security,
    tls: Option<RustlsConfig>,
}

impl HttpListener {
    /// Fails if the address is taken, or if other machines could reach it and there is no token.
    pub fn bind(address: SocketAddr, security: &Security) -> Result<Self, NetworkError> {
        security.may_listen_on(address.ip())?;
        let cannot_listen = |error| NetworkError::Listen(address, error);
        let listener = TcpListener::bind(address).map_err(cannot_listen)?;
        listener.set_nonblocking(true).map_err(cannot_listen)?;
        let tls = security.tls_server()?.map(RustlsConfig::from_config);
        Ok(Self {
            address: listener.local_addr().map_err(cannot_listen)?,
            listener,
            security: security.clone(),
            tls,
        })
    }

    /// `https` if the process has a certificate, and else `http`.
    pub fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    /// Serves only `/metrics` and the health routes.
    pub fn serve_metrics(
        self,
        render: impl Fn() -> String + Clone + Send + Sync + 'static,
        is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static,
    ) {
        let routes = Router::new().route("/metrics", get(move || ready(metrics_response(render()))));
        self.open(routes, Router::new(), is_ready);
    }

    /// Serves `routes` to those with the token, and `public` and the health routes to anyone.
    pub(super) fn open(
        self,
        routes: Router,
        public: Router,
        is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static,
    ) {
        let readiness = move || {
            ready(if is_ready() {
                (StatusCode::OK, "ready\n")
            } else {
                (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
            })
        };
        let app = routes
            .fallback(async || {
                problem(StatusCode::NOT_FOUND, "there is no such route; /api/v1/openapi.json lists them")
            })
            .layer(middleware::from_fn_with_state(Arc::new(self.security), guard))
            .route("/healthz", get(async || "alive\n"))
            .route("/readyz", get(readiness))
            .merge(public)
            .layer(middleware::map_response(add_security_headers))
            .into_make_service();
        RUNTIME.spawn(async move {
            let served = async {
                match self.tls {
                    Some(tls) => axum_server::from_tcp_rustls(self.listener, tls)?.serve(app).await,
                    None => axum_server::from_tcp(self.listener)?.serve(app).await,
                }
            };
            served.await.unwrap_or_else(|error| tracing::error!("The HTTP server has failed: {error}."));
        });
    }
}

/// An error, in the body that every route uses for one.
pub fn problem(status: StatusCode, error: &str) -> Response {
    (status, Json(Problem { error: error.to_owned() })).into_response()
}

pub fn metrics_response(metrics: String) -> Response {
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], metrics).into_response()
}

async fn add_security_headers(mut response: Response) -> Response {
    let rules = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    response.headers_mut().extend(rules.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn guard(State(security): State<Arc<Security>>, request: Request, next: Next) -> Response {
    match refusal(&security, &request) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    }
}

/// The answer to a request that is not let in.
fn refusal(security: &Security, request: &Request) -> Option<Response> {
    let text = |name: HeaderName| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(header::HOST).or(request.uri().authority().map(Authority::as_str)).unwrap_or_default();
    if text(header::ORIGIN).is_some_and(|origin| origin.split_once("://").map(|(_, host)| host) != Some(host))
    {
        return Some(problem(StatusCode::FORBIDDEN, "a web page of another origin may not use this server"));
    }
    // A page can also point a name of its own at this machine, and is then of the same origin.
    if security.token.is_none() && !is_loopback(host) {
        return Some(problem(
            StatusCode::FORBIDDEN,
            "without a token, this server answers only to localhost and its loopback address",
        ));
    }
    let token = text(header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
    if !security.admits(token) {
        let refusal = problem(
            StatusCode::UNAUTHORIZED,
            "the token is missing or wrong; set ISOBAR_TOKEN or --token-file",
        );
        return Some(([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response());
    }
    None
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
