//! Requests to Flink's REST API: its address, the credentials, and what a refusal means.

use std::time::Duration;

use isobar_types::display::root_cause;
use reqwest::blocking::Client;
use reqwest::{Certificate, Method, StatusCode, Url, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result};

const TIMEOUT: Duration = Duration::from_secs(20);

/// What a proxy in front of Flink asks for. Flink itself asks for none.
pub enum Credentials {
    /// No `Authorization` header is sent.
    None,
    /// A bearer token.
    Bearer(String),
    /// HTTP's basic authentication.
    Basic {
        /// From `--user`.
        user: String,
        /// From `ISOBAR_FLINK_PASSWORD`.
        password: String,
    },
}

pub struct Rest {
    url: Url,
    client: Client,
    credentials: Credentials,
}

impl Rest {
    pub fn new(url: &str, credentials: Credentials, authorities: Option<&str>) -> Result<Self> {
        let url =
            Url::parse(&if url.contains("://") { url.to_owned() } else { format!("http://{url}") }).ok();
        let url = url.filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| {
            Error::Settings("Flink's address must be a URL, such as http://localhost:8081".into())
        })?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(Error::Settings(
                "others can read a password in a URL; use --user, and the variable ISOBAR_FLINK_PASSWORD"
                    .into(),
            ));
        }
        let builder = Client::builder().no_proxy().redirect(redirect::Policy::none()).timeout(TIMEOUT);
        let builder = match authorities.map(|pem| Certificate::from_pem_bundle(pem.as_bytes())) {
            Some(Ok(found)) if !found.is_empty() => builder.tls_certs_only(found),
            Some(_) => return Err(Error::Settings("--tls-ca is not a certificate in PEM".into())),
            None if url.scheme() == "http" => builder.tls_certs_only([]),
            None => builder,
        };
        Ok(Self {
            url,
            client: builder.build().map_err(|error| Error::Settings(root_cause(&error)))?,
            credentials,
        })
    }

    pub fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.call(Method::GET, self.url_of(path), None)
    }

    pub fn url_of(&self, path: &[&str]) -> Url {
        let mut url = self.url.clone();
        url.path_segments_mut().expect("invariant: an HTTP URL has a path").pop_if_empty().extend(path);
        url
    }

    pub fn call<T: DeserializeOwned>(&self, method: Method, url: Url, body: Option<&Value>) -> Result<T> {
        let mut request = self.client.request(method, url.clone());
        if let Some(body) = body {
            request = request.json(body);
        }
        let request = match &self.credentials {
            Credentials::None => request,
            Credentials::Bearer(token) => request.bearer_auth(token),
            Credentials::Basic { user, password } => request.basic_auth(user, Some(password)),
        };
        let answer = request.send().map_err(|error| {
            Error::Unreachable(format!("cannot reach Flink at {}: {}", self.url, root_cause(&error)))
        })?;
        match answer.status() {
            status if status.is_success() => answer.json().map_err(|error| {
                Error::Protocol(format!("{url} did not answer as Flink does: {}", root_cause(&error)))
            }),
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => Err(Error::Refused(format!(
                "{} answered {status}; set ISOBAR_FLINK_TOKEN, or give --user and set ISOBAR_FLINK_PASSWORD",
                self.url
            ))),
            status => {
                let body = answer.json::<Value>().unwrap_or_default();
                let first =
                    body["errors"][0].as_str().and_then(|message| message.lines().next()).unwrap_or_default();
                Err(Error::Refused(format!("{url} answered {status} {}", first.escape_debug())))
            }
        }
    }
}
