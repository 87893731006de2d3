//! OAuth 2's client credentials: a client's id and secret buy a token that lasts for a while.

use std::time::{Duration, SystemTime};

use isobar_dataflow::{Error, Result};
use reqwest::blocking::Client;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;

use crate::explain;

const TIMEOUT: Duration = Duration::from_secs(10);
/// For a token whose issuer does not say.
const ASSUMED_LIFE: Duration = Duration::from_secs(60);
/// A token is replaced after this share of its life.
const USED_SHARE: f64 = 0.6;

#[derive(Clone)]
pub struct Token {
    pub text: String,
    pub expires: SystemTime,
    renew_at: SystemTime,
}

impl Token {
    pub fn new(text: String, life: Duration) -> Self {
        let now = SystemTime::now();
        Self { text, expires: now + life, renew_at: now + life.mul_f64(USED_SHARE) }
    }

    pub fn is_stale(&self) -> bool {
        SystemTime::now() >= self.renew_at
    }
}

#[derive(Clone)]
pub struct ClientCredentials {
    pub url: String,
    pub id: String,
    pub secret: String,
    pub scope: Option<String>,
    /// Whether the id and the secret go in the form, as Iceberg sends them, and not in a header, as Kafka does.
    pub is_in_form: bool,
}

impl ClientCredentials {
    pub fn fetch(&self) -> Result<Token> {
        let url = &self.url;
        let no_answer = |error: reqwest::Error| match error.is_builder() {
            true => Error::Final(format!("'{url}' is no URL of a token endpoint")),
            false => Error::Unavailable(format!(
                "the token endpoint {url} does not answer: {}",
                explain(&error.without_url())
            )),
        };
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials")
            .extend_pairs(self.scope.iter().map(|scope| ("scope", scope)));
        let mut request = Client::builder().timeout(TIMEOUT).build().map_err(no_answer)?.post(url);
        if self.is_in_form {
            form.append_pair("client_id", &self.id).append_pair("client_secret", &self.secret);
        } else {
            request = request.basic_auth(&self.id, Some(&self.secret));
        }
        let answer = request
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form.finish())
            .send()
            .map_err(no_answer)?;
        let status = answer.status();
        let body: Value = answer.json().unwrap_or_default();
        let why = body["error_description"].as_str().or(body["error"].as_str()).unwrap_or("no token");
        match body["access_token"].as_str() {
            Some(token) if status.is_success() => {
                // Some issuers write the number as a string.
                let seconds =
                    body["expires_in"].as_u64().or_else(|| body["expires_in"].as_str()?.parse().ok());
                Ok(Token::new(
                    token.into(),
                    seconds.map_or(ASSUMED_LIFE, |seconds| Duration::from_secs(seconds.min(u32::MAX.into()))),
                ))
            }
            _ if crate::is_passing(status) => {
                Err(Error::Unavailable(format!("the token endpoint {url} is not ready: {status}")))
            }
            _ => Err(Error::Final(format!(
                "the token endpoint {url} refuses the client: {status}, {why:.200}; check the client's id, secret and scope"
            ))),
        }
    }
}
