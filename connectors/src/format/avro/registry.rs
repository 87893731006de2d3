//! A schema registry with Confluent's API. A schema never changes, so each is asked for once.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use isobar_dataflow::{Error, Result};
use isobar_security::secrets;
use parking_lot::Mutex;
use reqwest::blocking::Client;
use reqwest::{Method, StatusCode, Url};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::options;
use super::schema::ParsedSchema;
use crate::{Options, Planned, explain};

const TIMEOUT: Duration = Duration::from_secs(10);
/// No more schemas than this are fetched for one, however they refer to each other.
const MAX_REFERENCES: usize = 1000;
/// What Confluent answers if it lacks a subject, a version or a schema. Any other 404 is not from a registry.
const NOT_FOUND_CODES: std::ops::RangeInclusive<u64> = 40401..=40409;

/// A client of the registry that a table names, with the answers that it has had.
#[derive(Serialize, Deserialize)]
pub struct Registry {
    url: String,
    subject: String,
    /// As `user:password`.
    user: Option<String>,
    token: Option<String>,
    #[serde(skip)]
    schemas: Mutex<HashMap<u32, Option<Arc<ParsedSchema>>>>,
    #[serde(skip)]
    registered: OnceLock<u32>,
}

impl Registry {
    pub fn plan(subject: String, options: &mut Options) -> Planned<Self> {
        let url = options.value(&options::URL)?;
        let named = options.get(&options::SUBJECT)?;
        if !["http://", "https://", "${"].iter().any(|start| url.starts_with(start)) {
            return Err(
                options.error(&options::URL, "the registry's URL must start with http:// or https://")
            );
        }
        options.get(&options::BASIC_SOURCE)?;
        options.get(&options::BEARER_SOURCE)?;
        let user = options.get(&options::USER_INFO)?;
        let token = options.get(&options::TOKEN)?;
        Ok(Self {
            url,
            subject: named.unwrap_or(subject),
            user,
            token,
            schemas: Mutex::default(),
            registered: OnceLock::new(),
        })
    }

    /// `None` if it has no such schema, or none that can be used.
    pub fn schema(&self, id: u32) -> Result<Option<Arc<ParsedSchema>>> {
        let mut schemas = self.schemas.lock();
        if let Some(known) = schemas.get(&id) {
            return Ok(known.clone());
        }
        let Some(answer) = self.ask(Method::GET, &["schemas", "ids", &id.to_string()], None)? else {
            return Ok(None);
        };
        let mut references = Vec::new();
        self.fetch_references(&answer, &mut HashSet::new(), &mut references)?;
        let parsed = answer["schema"]
            .as_str()
            .and_then(|text| ParsedSchema::new(text, &references).ok())
            .map(Arc::new);
        Ok(schemas.entry(id).or_insert(parsed).clone())
    }

    /// Adds the schemas that one refers to, each after those that it refers to itself.
    fn fetch_references(
        &self,
        schema: &Value,
        seen: &mut HashSet<String>,
        texts: &mut Vec<String>,
    ) -> Result<()> {
        for reference in schema["references"].as_array().into_iter().flatten() {
            let subject = reference["subject"].as_str().unwrap_or_default();
            let version = reference["version"].to_string();
            if seen.len() < MAX_REFERENCES
                && seen.insert(reference["name"].to_string())
                && let Some(answer) =
                    self.ask(Method::GET, &["subjects", subject, "versions", &version], None)?
            {
                self.fetch_references(&answer, seen, texts)?;
                texts.extend(answer["schema"].as_str().map(str::to_owned));
            }
        }
        Ok(())
    }

    /// Gives the schema's id.
    pub fn register(&self, schema: &str) -> Result<u32> {
        if let Some(id) = self.registered.get() {
            return Ok(*id);
        }
        let ask = || {
            self.ask(Method::POST, &["subjects", &self.subject, "versions"], Some(json!({"schema": schema})))
        };
        // A registry may refuse one of two writers that bring a new subject at the same moment.
        let answer = ask().or_else(|_| ask())?;
        let id = answer.and_then(|answer| answer["id"].as_u64()?.try_into().ok());
        let id =
            id.ok_or_else(|| Error::Final("there is no schema registry at 'avro-confluent.url'".into()))?;
        Ok(*self.registered.get_or_init(|| id))
    }

    /// Asks each of its URLs in turn, until one answers. `None` if what is asked for is not there.
    fn ask(&self, method: Method, path: &[&str], body: Option<Value>) -> Result<Option<Value>> {
        let mut outcome = Ok(None);
        for url in secrets::reveal(&self.url)?.split(',') {
            outcome = self.ask_at(url.trim(), method.clone(), path, body.as_ref());
            if !matches!(outcome, Err(Error::Unavailable(_))) {
                break;
            }
        }
        outcome
    }

    fn ask_at(
        &self,
        url: &str,
        method: Method,
        path: &[&str],
        body: Option<&Value>,
    ) -> Result<Option<Value>> {
        let reveal = |text: &str| secrets::reveal(text).map_err(Error::from);
        let wrong = || Error::Final("'avro-confluent.url' is not a valid URL".into());
        let mut url = Url::parse(url).map_err(|_| wrong())?;
        url.path_segments_mut().map_err(|()| wrong())?.pop_if_empty().extend(path);
        let registry = format!("the schema registry at {}", url.origin().ascii_serialization());
        let down = |error: reqwest::Error| {
            Error::Unavailable(format!("{registry} does not answer: {}", explain(&error.without_url())))
        };
        let mut request = Client::builder().timeout(TIMEOUT).build().map_err(down)?.request(method, url);
        if let Some(user) = self.user.as_deref().map(reveal).transpose()? {
            let (name, password) = user.split_once(':').unwrap_or((&user, ""));
            request = request.basic_auth(name, Some(password));
        }
        if let Some(token) = &self.token {
            request = request.bearer_auth(reveal(token)?);
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        let answer = request.send().map_err(down)?;
        let status = answer.status();
        let text = answer.text().map_err(down)?;
        let refusal = format!("{registry} answers {status}: {text:.300}");
        match serde_json::from_str::<Value>(&text) {
            Ok(answer) if status.is_success() => Ok(Some(answer)),
            Ok(answer)
                if status == StatusCode::NOT_FOUND
                    && answer["error_code"].as_u64().is_some_and(|code| NOT_FOUND_CODES.contains(&code)) =>
            {
                Ok(None)
            }
            _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Err(Error::Unavailable(refusal))
            }
            _ => Err(Error::Final(refusal)),
        }
    }
}
