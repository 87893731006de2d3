//! A schema registry with Confluent's API. A schema never changes, so each is asked for once.

pub(crate) mod options;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use isobar_dataflow::{Error, Result, ServiceStatus};
use isobar_security::secrets;
use parking_lot::Mutex;
use reqwest::blocking::Client;
use reqwest::{Method, StatusCode, Url};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Options, Planned, explain};

/// Comes first in a message, before the four bytes of its schema's id.
const MAGIC: u8 = 0;
const TIMEOUT: Duration = Duration::from_secs(10);
/// No more schemas than this are fetched for one, however they refer to each other.
const MAX_REFERENCES: usize = 1000;
/// What Confluent answers if it lacks a subject, a version or a schema. Any other 404 is not from a registry.
const NOT_FOUND_CODES: std::ops::RangeInclusive<u64> = 40401..=40409;

/// A kind of schema, made ready for use.
pub trait Parsed: Sized {
    /// As messages name it. The registry has it in capitals.
    const LANGUAGE: &'static str;

    /// Each of the `references` comes after those that it needs itself.
    fn parse(text: &str, references: &[Reference]) -> std::result::Result<Self, String>;
}

/// A schema that another one imports or names.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reference {
    pub name: String,
    pub text: String,
}

/// Why a message has no schema to be read by. The text follows the message's position.
#[derive(Clone, Debug, thiserror::Error)]
pub enum NoSchema {
    #[error(": the message does not start with the id of a schema")]
    NoId,
    #[error(": the registry has no {0} schema {1}")]
    Unknown(&'static str, u32),
    #[error(": the registry's schema {0} cannot be used: {1:.300}")]
    Unusable(u32, String),
}

pub type Found<S> = std::result::Result<Arc<S>, NoSchema>;

/// The id of a message's schema, and the rest of the message.
pub fn unframe(payload: &[u8]) -> std::result::Result<(u32, &[u8]), NoSchema> {
    match payload {
        [MAGIC, a, b, c, d, rest @ ..] => Ok((u32::from_be_bytes([*a, *b, *c, *d]), rest)),
        _ => Err(NoSchema::NoId),
    }
}

/// What a message with this schema starts with.
pub fn frame(id: u32) -> Vec<u8> {
    [&[MAGIC][..], &id.to_be_bytes()].concat()
}

/// A client of the registry that a table names, with the answers that it has had.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Registry<S> {
    url: String,
    subject: String,
    /// As `user:password`.
    user: Option<String>,
    token: Option<String>,
    #[serde(skip)]
    schemas: Mutex<HashMap<u32, Found<S>>>,
    #[serde(skip)]
    registered: OnceLock<u32>,
}

impl<S: Parsed> Registry<S> {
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

    /// The schema of each of the ids. It waits while the registry does not answer.
    pub fn schemas(
        &self,
        ids: impl Iterator<Item = u32>,
        service_status: &ServiceStatus,
    ) -> Result<HashMap<u32, Found<S>>> {
        let mut schemas = HashMap::new();
        for id in ids {
            if let Entry::Vacant(entry) = schemas.entry(id) {
                entry.insert(service_status.retry_while_unavailable(|| self.schema(id))?);
            }
        }
        Ok(schemas)
    }

    fn schema(&self, id: u32) -> Result<Found<S>> {
        let mut schemas = self.schemas.lock();
        if let Some(known) = schemas.get(&id) {
            return Ok(known.clone());
        }
        let unknown = NoSchema::Unknown(S::LANGUAGE, id);
        let Some(answer) = self.ask(Method::GET, &["schemas", "ids", &id.to_string()], None)? else {
            return Ok(Err(unknown));
        };
        let mut references = Vec::new();
        self.fetch_references(&answer, &mut HashSet::new(), &mut references)?;
        let language = answer["schemaType"].as_str().unwrap_or("AVRO");
        let found = match S::parse(answer["schema"].as_str().unwrap_or_default(), &references) {
            Ok(parsed) => Ok(Arc::new(parsed)),
            Err(why) if language.eq_ignore_ascii_case(S::LANGUAGE) => Err(NoSchema::Unusable(id, why)),
            Err(_) => Err(NoSchema::Unusable(id, format!("it is {language}, and not {}", S::LANGUAGE))),
        };
        Ok(schemas.entry(id).or_insert(found).clone())
    }

    /// Adds the schemas that one refers to, each after those that it refers to itself.
    fn fetch_references(
        &self,
        schema: &Value,
        seen: &mut HashSet<String>,
        found: &mut Vec<Reference>,
    ) -> Result<()> {
        let text_of = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        for reference in schema["references"].as_array().into_iter().flatten() {
            let name = text_of(&reference["name"]);
            let subject = text_of(&reference["subject"]);
            let version = reference["version"].to_string();
            if seen.len() < MAX_REFERENCES
                && seen.insert(name.clone())
                && let Some(answer) =
                    self.ask(Method::GET, &["subjects", &subject, "versions", &version], None)?
            {
                self.fetch_references(&answer, seen, found)?;
                found.push(Reference { name, text: text_of(&answer["schema"]) });
            }
        }
        Ok(())
    }

    /// Gives the schema's id. `imports_of` names the `references` that a text needs. Each is registered under its name,
    /// as Confluent's clients do.
    pub fn register(
        &self,
        schema: &str,
        references: &[Reference],
        imports_of: impl Fn(&str) -> Vec<String>,
    ) -> Result<u32> {
        if let Some(id) = self.registered.get() {
            return Ok(*id);
        }
        let mut links = HashMap::new();
        let body = |text: &str, links: &HashMap<&str, Value>| {
            let own = Vec::from_iter(imports_of(text).iter().filter_map(|name| links.get(&**name)).cloned());
            json!({"schema": text, "schemaType": S::LANGUAGE.to_uppercase(), "references": own})
        };
        for Reference { name, text } in references {
            let body = body(text, &links);
            self.post(&["subjects", name, "versions"], &body, "id")?;
            let version = self.post(&["subjects", name], &body, "version")?;
            links.insert(name, json!({"name": name, "subject": name, "version": version}));
        }
        let id = self.post(&["subjects", &self.subject, "versions"], &body(schema, &links), "id")?;
        Ok(*self.registered.get_or_init(|| id))
    }

    /// Gives the number that the answer has under `key`.
    fn post(&self, path: &[&str], body: &Value, key: &str) -> Result<u32> {
        let ask = || self.ask(Method::POST, path, Some(body.clone()));
        // A registry may refuse one of two writers that bring a new subject at the same moment.
        let answer = ask().or_else(|_| ask())?;
        let number = answer.and_then(|answer| answer[key].as_u64()?.try_into().ok());
        number.ok_or_else(|| Error::Final("there is no schema registry at the format's 'url'".into()))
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
        let wrong = || Error::Final("the schema registry's 'url' is not valid".into());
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
