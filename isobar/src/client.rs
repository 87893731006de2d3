//! Asks a server, or whichever nimbus of a cluster leads.

use std::time::{Duration, Instant};

use backon::{BlockingRetryable, ConstantBuilder};
use clap::Args;
use isobar_nimbus::Report;
use isobar_server::api::{Logs, Problem};
use isobar_types::display::root_cause;
use reqwest::blocking::{Client, Response};
use reqwest::{Certificate, Method, StatusCode, header, redirect};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::access::{ClientAccess, DEFAULT_ADDRESS};
use crate::failure::Failure;

/// How long a cluster may be without a leader before a command gives up.
const ELECTION_TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// For connecting, and for a request that changes nothing. Any other takes as long as its work.
const TIMEOUT: Duration = Duration::from_secs(5);

const LOG_POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Server {
    #[arg(long, value_name = "URL", env = "ISOBAR_SERVER", value_delimiter = ',')]
    #[arg(help = format!("The server's URL, or those of several nimbuses with commas between them, such as {DEFAULT_ADDRESS}, where `isobar serve` listens"))]
    server: Vec<String>,
    /// Print the answer as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    trust: ClientAccess,
}

/// The REST API of one server, or of a cluster with several nimbuses.
pub struct Api {
    client: Client,
    urls: Vec<String>,
    token: Option<String>,
}

/// Why one pass over the servers gave no answer.
struct Unanswered {
    failure: Failure,
    /// Whether a nimbus is there but none leads yet, so that another pass may do better.
    is_electing: bool,
}

impl From<Failure> for Unanswered {
    fn from(failure: Failure) -> Self {
        Self { failure, is_electing: false }
    }
}

impl Server {
    /// For a command that can do without a server. The others look for one at the default address.
    pub fn if_named(&self) -> Option<&Self> {
        (!self.server.is_empty()).then_some(self)
    }

    pub fn connect(&self) -> Result<Api, Failure> {
        let security = self.trust.security()?;
        let mut builder = Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .timeout(None)
            .connect_timeout(TIMEOUT);
        let scheme = if security.authorities.is_some() { "https" } else { "http" };
        let url = |server: &String| {
            if server.contains("://") {
                server.trim_end_matches('/').to_owned()
            } else {
                format!("{scheme}://{server}")
            }
        };
        let default = self.server.is_empty().then(|| DEFAULT_ADDRESS.to_owned());
        let urls: Vec<_> = self.server.iter().chain(&default).map(url).collect();
        if let Some(pem) = &security.authorities {
            let authorities =
                Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|found| !found.is_empty());
            builder = builder.tls_certs_only(
                authorities.ok_or_else(|| Failure::refused("--tls-ca is not a certificate in PEM"))?,
            );
        } else if urls.iter().all(|url| url.starts_with("http://")) {
            builder = builder.tls_certs_only([]);
        }
        Ok(Api {
            client: builder.build().map_err(|error| Failure::Refused(root_cause(&error)))?,
            urls,
            token: security.token,
        })
    }
}

impl Api {
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        self.call(Method::GET, path, &())
    }

    /// Repeats a request only if it is sure to have changed nothing.
    pub fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Failure> {
        let deadline = Instant::now() + ELECTION_TIMEOUT;
        (|| self.ask_each_server(&method, path, body))
            .retry(ConstantBuilder::new().with_delay(RETRY_PAUSE).without_max_times())
            .when(|unanswered| unanswered.is_electing && Instant::now() <= deadline)
            .call()
            .map_err(|unanswered| unanswered.failure)
    }

    /// Shows a job's log lines as they come, until it ends or there have been `enough`.
    pub fn follow_logs(
        &self,
        job: &str,
        enough: impl Fn() -> bool,
        show: impl Fn(&Logs),
    ) -> Result<(), Failure> {
        let mut seen = 0;
        let mut followed = None;
        loop {
            let is_last = enough() || self.get::<Report>(&format!("/jobs/{job}"))?.state.is_over();
            let logs: Logs = self.get(&format!("/jobs/{job}/logs?after={seen}"))?;
            // Another job has taken its name.
            if *followed.get_or_insert_with(|| logs.job.clone()) != logs.job {
                return Ok(());
            }
            show(&logs);
            if is_last {
                return Ok(());
            }
            seen = logs.next;
            std::thread::sleep(LOG_POLL_INTERVAL);
        }
    }

    /// Tries the servers in order, and follows one redirect from each to the leader.
    fn ask_each_server<T: DeserializeOwned>(
        &self,
        method: &Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Unanswered> {
        let mut last_problem = String::new();
        let mut is_electing = false;
        for url in &self.urls {
            let mut answer = self.send(method, &format!("{url}/api/v1{path}"), body);
            if let Some(leader) = answer.as_ref().ok().and_then(redirect_target) {
                answer = self.send(method, &leader, body);
                is_electing = true;
            }
            match answer {
                Ok(answer) if answer.status().is_success() => return Ok(decode(url, answer)?),
                Ok(answer) => {
                    last_problem = retryable_status(method, answer)?;
                    is_electing = true;
                }
                Err(error) => last_problem = retryable_error(method, url, &error)?,
            }
        }
        Err(Unanswered { failure: Failure::Job(last_problem), is_electing })
    }

    fn send(&self, method: &Method, url: &str, body: &impl Serialize) -> reqwest::Result<Response> {
        let request = self.client.request(method.clone(), url);
        let request = if method == Method::GET { request.timeout(TIMEOUT) } else { request.json(body) };
        match &self.token {
            Some(token) => request.bearer_auth(token).send(),
            None => request.send(),
        }
    }
}

fn redirect_target(answer: &Response) -> Option<String> {
    if answer.status() != StatusCode::TEMPORARY_REDIRECT {
        return None;
    }
    Some(answer.headers().get(header::LOCATION)?.to_str().ok()?.to_owned())
}

fn decode<T: DeserializeOwned>(url: &str, answer: Response) -> Result<T, Failure> {
    answer
        .json()
        .map_err(|error| Failure::Job(format!("{url} did not answer as isobar does: {}", root_cause(&error))))
}

/// The server's complaint if the request may be sent again, and otherwise the command's failure.
fn retryable_status(method: &Method, answer: Response) -> Result<String, Failure> {
    match answer.status() {
        status if status.is_client_error() => Err(Failure::Refused(problem(answer))),
        status if may_repeat(method, status) => Ok(problem(answer)),
        _ => Err(Failure::Job(problem(answer))),
    }
}

/// The same, for a request that got no answer.
fn retryable_error(method: &Method, url: &str, error: &reqwest::Error) -> Result<String, Failure> {
    if error.is_builder() {
        Err(Failure::Refused(format!("--server {url} is not a URL such as http://{DEFAULT_ADDRESS}")))
    } else if error.is_connect() || method == Method::GET {
        Ok(format!("cannot reach {url}: {}; start `isobar serve`, or check --server", root_cause(error)))
    } else {
        Err(Failure::Job(format!("the server did not answer: {}; see the job's status", root_cause(error))))
    }
}

fn problem(answer: Response) -> String {
    let otherwise = format!("{} answered {}", answer.url(), answer.status());
    answer.json().map_or(otherwise, |Problem { error }| error)
}

/// A proxy's 502 or 504 may come after the request was carried out.
fn may_repeat(method: &Method, status: StatusCode) -> bool {
    match status {
        StatusCode::TEMPORARY_REDIRECT | StatusCode::SERVICE_UNAVAILABLE => true,
        StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT => method == Method::GET,
        _ => false,
    }
}
