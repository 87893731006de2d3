//! A catalog with Iceberg's REST API.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use aws_sigv4::http_request::{PayloadChecksumKind, SigningSettings};
use isobar_dataflow::{Error, Result};
use isobar_operator_state::AwsKeys;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, StatusCode, Url};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Entry, Loaded};
use crate::iceberg::metadata::{Definition, MAIN, Metadata, Update};
use crate::iceberg::{Parameters, options};
use crate::oauth::{ClientCredentials, Token};
use crate::sigv4::{self, Scope};
use crate::{explain, is_passing};

const TIMEOUT: Duration = Duration::from_secs(60);
/// It stands between the levels of a namespace in a URL.
const LEVEL_SEPARATOR: &str = "\u{1f}";

pub struct RestEntry {
    table: Parameters,
    client: Client,
    /// What messages call the catalog.
    name: String,
    /// What comes before each route.
    base: Url,
    token: Option<Token>,
    /// What the catalog says of all its tables.
    config: BTreeMap<String, String>,
}

impl RestEntry {
    pub fn open(table: &Parameters) -> Result<Self> {
        let uri = table.get(&options::URI)?.unwrap_or_default();
        let base = Url::parse(&format!("{}/v1", uri.trim_end_matches('/')))
            .ok()
            .filter(|url| url.scheme().starts_with("http"));
        let base = base.ok_or_else(|| {
            Error::Final(format!(
                "'{uri}' is no URL of a REST catalog; write one such as http://localhost:8181"
            ))
        })?;
        let client =
            Client::builder().timeout(TIMEOUT).build().map_err(|error| Error::Final(explain(&error)))?;
        let name = format!("the catalog at {}", base.origin().ascii_serialization());
        let mut entry =
            Self { table: table.clone(), client, name, base, token: None, config: BTreeMap::new() };

        let mut url = entry.route(&["config"]);
        if let Some(warehouse) = table.get(&options::WAREHOUSE)? {
            url.query_pairs_mut().append_pair("warehouse", &warehouse);
        }
        let answer = entry.call(Method::GET, url, None, &[])?.unwrap_or_default();
        let mut parts: BTreeMap<String, Value> = entry.parse(&answer)?;
        let mut part = |name| {
            serde_json::from_value::<BTreeMap<String, String>>(parts.remove(name).unwrap_or_default())
                .unwrap_or_default()
        };
        entry.config = part("defaults");
        entry.config.extend(table.get(&options::PREFIX)?.map(|prefix| ("prefix".into(), prefix)));
        entry.config.extend(part("overrides"));
        if let Some(prefix) = entry.config.get("prefix").filter(|prefix| !prefix.is_empty()) {
            entry.base.set_path(&format!("{}/{prefix}", entry.base.path()));
        }
        Ok(entry)
    }

    fn route(&self, parts: &[&str]) -> Url {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("invariant: it is an HTTP URL").extend(parts);
        url
    }

    fn tables_route(&self, more: &[&str]) -> Url {
        self.route(&[&["namespaces", &self.table.namespace.join(LEVEL_SEPARATOR), "tables"], more].concat())
    }

    /// Gives the answer's text, or `None` if its status is one of the `expected` failures.
    fn call(
        &mut self,
        method: Method,
        url: Url,
        json: Option<Value>,
        expected: &[StatusCode],
    ) -> Result<Option<String>> {
        let had_token = self.token.is_some();
        let body = json.as_ref().map(Value::to_string).unwrap_or_default();
        let request =
            self.client.request(method.clone(), url.clone()).header(CONTENT_TYPE, "application/json");
        let request = self.authorize(
            request.header("X-Iceberg-Access-Delegation", "vended-credentials"),
            &method,
            &url,
            &body,
        )?;
        let name = &self.name;
        let no_answer = |error: reqwest::Error| {
            Error::Unavailable(format!("{name} does not answer: {}", explain(&error.without_url())))
        };
        let answer = request.body(body).send().map_err(no_answer)?;
        let status = answer.status();
        let text = answer.text().map_err(no_answer)?;
        if status.is_success() || expected.contains(&status) {
            return Ok(status.is_success().then_some(text));
        }
        // A catalog that has been restarted may not know a token that is still valid.
        if status == StatusCode::UNAUTHORIZED && had_token {
            self.token = None;
            return self.call(method, url, json, expected);
        }
        let message = serde_json::from_str::<Value>(&text)
            .ok()
            .and_then(|json| Some(json["error"]["message"].as_str()?.to_owned()));
        let why = format!("{status}, {:.300}", message.unwrap_or(text).trim());
        Err(match status {
            _ if is_passing(status) => Error::Unavailable(format!("{name} is not ready: {why}")),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Error::Final(format!(
                "{name} refuses the job: {why}; check its token, credential or keys, and their rights"
            )),
            _ => Error::Final(format!("{name} refuses {method} {}: {why}", url.path())),
        })
    }

    fn authorize(
        &mut self,
        request: RequestBuilder,
        method: &Method,
        url: &Url,
        body: &str,
    ) -> Result<RequestBuilder> {
        let table = &self.table;
        let says = |option, word: &str| {
            Ok::<_, Error>(table.get(option)?.is_some_and(|value| value.eq_ignore_ascii_case(word)))
        };
        if says(&options::AUTH_TYPE, "sigv4")? || says(&options::IS_SIGNED, "true")? {
            let region = table
                .get(&options::SIGNING_REGION)?
                .or(table.get(&options::REGION)?)
                .or_else(sigv4::usual_region);
            let region = region.ok_or_else(|| {
                Error::Final("signed requests need the option 'rest.signing-region'".into())
            })?;
            let service = table.get(&options::SIGNING_NAME)?.unwrap_or("execute-api".into());
            let mut settings = SigningSettings::default();
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
            let scope = Scope { region: &region, service: &service, time: SystemTime::now() };
            let signed = sigv4::instructions(
                self.signing_keys()?,
                scope,
                settings,
                method.as_str(),
                url.as_str(),
                body.as_bytes(),
            )?;
            return Ok(signed.headers().fold(request, |request, (name, value)| request.header(name, value)));
        }
        if let Some(credential) =
            table.get(&options::CREDENTIAL)?.filter(|_| self.token.as_ref().is_none_or(Token::is_stale))
        {
            let (id, secret) = credential.split_once(':').unwrap_or(("", &credential));
            let own = format!(
                "{}/v1/oauth/tokens",
                table.get(&options::URI)?.unwrap_or_default().trim_end_matches('/')
            );
            let credentials = ClientCredentials {
                url: table.get(&options::TOKEN_URL)?.unwrap_or(own),
                id: id.into(),
                secret: secret.into(),
                scope: table.get(&options::SCOPE)?.or(Some("catalog".into())),
                is_in_form: true,
            };
            self.token = Some(credentials.fetch()?);
        }
        let token = self.token.as_ref().map(|token| token.text.clone()).or(table.get(&options::TOKEN)?);
        Ok(token.into_iter().fold(request, RequestBuilder::bearer_auth))
    }

    fn signing_keys(&self) -> Result<AwsKeys> {
        let table = &self.table;
        if let Some((id, secret)) =
            table.get(&options::SIGNING_KEY)?.zip(table.get(&options::SIGNING_SECRET)?)
        {
            return Ok(AwsKeys { id, secret, session_token: None });
        }
        match table.get(&options::KEY)?.zip(table.get(&options::SECRET)?) {
            Some((id, secret)) => {
                Ok(AwsKeys { id, secret, session_token: table.get(&options::SESSION_TOKEN)? })
            }
            None => Ok(AwsKeys::find()?),
        }
    }

    fn parse<'a, T: Deserialize<'a>>(&self, answer: &'a str) -> Result<T> {
        serde_json::from_str(answer).map_err(|why| {
            Error::Final(format!("{} does not answer as a REST catalog does: {why}", self.name))
        })
    }
}

impl Entry for RestEntry {
    fn load(&mut self) -> Result<Option<Loaded>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Answer<'a> {
            #[serde(borrow)]
            metadata: &'a RawValue,
            config: Option<BTreeMap<String, String>>,
            storage_credentials: Option<Vec<Lent>>,
        }
        #[derive(Deserialize)]
        struct Lent {
            config: BTreeMap<String, String>,
        }
        let mut url = self.tables_route(&[&self.table.table]);
        url.set_query(Some("snapshots=refs"));
        let Some(answer) = self.call(Method::GET, url, None, &[StatusCode::NOT_FOUND])? else {
            return Ok(None);
        };
        let Answer { metadata, config, storage_credentials } = self.parse(&answer)?;
        let lent = storage_credentials.into_iter().flatten().take(1).flat_map(|lent| lent.config);
        let config = self.config.clone().into_iter().chain(config.unwrap_or_default()).chain(lent).collect();
        Ok(Some(Loaded { metadata: metadata.get().to_owned(), config }))
    }

    fn create(&mut self) -> Result<()> {
        let Parameters { namespace, table, definition: Definition { schema, spec, location, .. }, .. } =
            self.table.clone();
        for depth in 1..=namespace.len() {
            let level = &namespace[..depth];
            if self
                .call(
                    Method::GET,
                    self.route(&["namespaces", &level.join(LEVEL_SEPARATOR)]),
                    None,
                    &[StatusCode::NOT_FOUND],
                )?
                .is_none()
            {
                let body = json!({"namespace": level, "properties": {}});
                self.call(Method::POST, self.route(&["namespaces"]), Some(body), &[StatusCode::CONFLICT])?;
            }
        }
        let properties = json!({"format-version": "2", Definition::PRUNES_METADATA: "true"});
        let mut body =
            json!({"name": table, "schema": schema, "partition-spec": spec, "properties": properties});
        if let Some(location) = location {
            body["location"] = location.into();
        }
        self.call(Method::POST, self.tables_route(&[]), Some(body), &[StatusCode::CONFLICT]).map(drop)
    }

    fn commit(&mut self, base: &Metadata, updates: &[Update]) -> Result<bool> {
        let head = base.current_snapshot().map(|snapshot| snapshot.snapshot_id);
        let requirements = json!([
            {"type": "assert-table-uuid", "uuid": base.table_uuid},
            {"type": "assert-ref-snapshot-id", "ref": MAIN, "snapshot-id": head},
        ]);
        let body = json!({"requirements": requirements, "updates": updates});
        let url = self.tables_route(&[&self.table.table]);
        Ok(self
            .call(Method::POST, url, Some(body), &[StatusCode::CONFLICT, StatusCode::NOT_FOUND])?
            .is_some())
    }
}
