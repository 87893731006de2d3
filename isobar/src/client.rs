//! Asks a server, or whichever nimbus of a cluster leads.

use std::error::Error;
use std::time::{Duration, Instant};

use clap::Args;
use isobar_server::api::Problem;
use reqwest::blocking::{Client, Response};
use reqwest::{Certificate, Method, StatusCode, header, redirect};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::access::{DEFAULT_ADDRESS, Trust};
use crate::failure::Failure;

/// How long a cluster may be without a leader before a command gives up.
const ELECTION: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_millis(200);
/// For connecting, and for a request that changes nothing. Any other takes as long as its work.
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Server {
    #[arg(long, value_name = "URL", env = "ISOBAR_SERVER", value_delimiter = ',')]
    #[arg(help = format!("The server's URL, or those of several nimbuses with commas between them, such as {DEFAULT_ADDRESS}, where `isobar serve` listens"))]
    server: Vec<String>,
    /// Print the answer as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    trust: Trust,
}

pub struct Api {
    client: Client,
    urls: Vec<String>,
    token: Option<String>,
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
        let url = |it: &String| {
            if it.contains("://") { it.trim_end_matches('/').to_owned() } else { format!("{scheme}://{it}") }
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
            client: builder.build().map_err(|error| Failure::Refused(cause(&error)))?,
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
        let give_up = Instant::now() + ELECTION;
        loop {
            let (mut trouble, mut is_electing) = (String::new(), false);
            for url in &self.urls {
                let mut answer = self.send(&method, &format!("{url}/api/v1{path}"), body);
                let redirection =
                    answer.as_ref().ok().filter(|it| it.status() == StatusCode::TEMPORARY_REDIRECT);
                if let Some(leader) = redirection
                    .and_then(|it| Some(it.headers().get(header::LOCATION)?.to_str().ok()?.to_owned()))
                {
                    (answer, is_electing) = (self.send(&method, &leader, body), true);
                }
                match answer {
                    Ok(answer) if answer.status().is_success() => {
                        return answer.json().map_err(|error| {
                            Failure::Job(format!("{url} did not answer as isobar does: {}", cause(&error)))
                        });
                    }
                    Ok(answer) if answer.status().is_client_error() => {
                        return Err(Failure::Refused(problem(answer)));
                    }
                    Ok(answer) if !may_repeat(&method, answer.status()) => {
                        return Err(Failure::Job(problem(answer)));
                    }
                    Ok(answer) => (trouble, is_electing) = (problem(answer), true),
                    Err(error) if error.is_builder() => {
                        return Err(Failure::Refused(format!(
                            "--server {url} is not a URL such as http://{DEFAULT_ADDRESS}"
                        )));
                    }
                    Err(error) if error.is_connect() || method == Method::GET => {
                        trouble = format!(
                            "cannot reach {url}: {}; start `isobar serve`, or check --server",
                            cause(&error)
                        );
                    }
                    Err(error) => {
                        return Err(Failure::Job(format!(
                            "the server did not answer: {}; see the job's status",
                            cause(&error)
                        )));
                    }
                }
            }
            if !is_electing || Instant::now() > give_up {
                return Err(Failure::Job(trouble));
            }
            std::thread::sleep(RETRY);
        }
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

fn problem(answer: Response) -> String {
    let otherwise = format!("{} answered {}", answer.url(), answer.status());
    answer.json().map_or(otherwise, |Problem { error }| error)
}

/// The innermost, which is the one that says what happened.
fn cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

/// A proxy's 502 or 504 may come after the request was carried out.
fn may_repeat(method: &Method, status: StatusCode) -> bool {
    match status {
        StatusCode::TEMPORARY_REDIRECT | StatusCode::SERVICE_UNAVAILABLE => true,
        StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT => method == Method::GET,
        _ => false,
    }
}
