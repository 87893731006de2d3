//! From the `properties.` of Java's client to a client of librdkafka.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use isobar_dataflow::{Error, OptionError, Result};
use isobar_security::{Sandbox, secrets};
use rdkafka::ClientConfig;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::KafkaError;
use serde::{Deserialize, Serialize};

use super::callbacks::Callbacks;
use super::login::{self, Jaas};
use super::options;
use crate::{Options, Planned};

const PREFIX: &str = "properties.";
const SERVERS: &str = "bootstrap.servers";

/// Those that librdkafka has under another name.
const RENAMED: [(&str, &str); 5] = [
    ("fetch.max.wait.ms", "fetch.wait.max.ms"),
    ("max.request.size", "message.max.bytes"),
    ("ssl.truststore.certificates", "ssl.ca.pem"),
    ("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
    ("ssl.keystore.key", "ssl.key.pem"),
];

/// The properties as the table gives them, with their secrets still unread.
#[derive(Serialize, Deserialize)]
pub struct Client(BTreeMap<String, String>);

/// Where to read on in a partition that has no usable offset.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reset {
    Earliest,
    Latest,
    Fail,
}

impl Reset {
    /// By Java's name for it or by librdkafka's, in any case.
    fn named(name: &str) -> Option<Self> {
        match name.trim().to_lowercase().as_str() {
            "earliest" | "smallest" | "beginning" => Some(Self::Earliest),
            "latest" | "largest" | "end" => Some(Self::Latest),
            "none" | "error" => Some(Self::Fail),
            _ => None,
        }
    }
}

/// A property that the client cannot be given.
#[derive(Debug, thiserror::Error)]
#[error("'properties.{name}' is wrong: {why}")]
struct WrongProperty {
    name: String,
    why: String,
}

impl WrongProperty {
    fn new(name: &str, why: impl ToString) -> Self {
        Self { name: name.to_owned(), why: why.to_string() }
    }
}

impl Client {
    /// Refuses a wrong property now, unless a secret hides its value until the job runs.
    pub fn plan(options: &mut Options) -> Planned<Self> {
        options.value(&options::SERVERS)?;
        let mut client = Self(BTreeMap::new());
        for property in options::properties().iter().filter(|property| property.has_effect) {
            if let Some(value) = options.given_for(property) {
                client.0.insert(property.key.trim_start_matches(PREFIX).into(), value.into());
            }
        }
        let plain = client.0.iter().filter(|(_, value)| !value.contains(secrets::PREFIX));
        let checked = Self(plain.map(|(name, value)| (name.clone(), value.clone())).collect())
            .translate(options.sandbox);
        checked.map(|_| client).map_err(|error| OptionError {
            option: format!("{PREFIX}{}", error.name),
            message: error.to_string(),
        })
    }

    /// The consumer group, if the table names one.
    pub fn group(&self) -> Option<&str> {
        self.get("group.id")
    }

    pub fn reset(&self) -> Reset {
        self.get("auto.offset.reset")
            .and_then(|name| Reset::named(&secrets::reveal(name).ok()?))
            .unwrap_or(Reset::Fail)
    }

    /// By its name without `properties.`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// What the table says goes before the `defaults`.
    pub fn config(&self, defaults: &[(&str, &str)], sandbox: Option<&Sandbox>) -> Result<ClientConfig> {
        let mut config =
            self.revealed()?.translate(sandbox).map_err(|error| Error::Final(error.to_string()))?;
        // What it would log reaches the callbacks as errors, which must not queue behind it.
        config.set_log_level(RDKafkaLogLevel::Emerg);
        let usual = [
            ("client.id", "isobar"),
            ("reconnect.backoff.max.ms", "1000"),
            ("socket.keepalive.enable", "true"),
        ];
        for (name, value) in usual.iter().chain(defaults) {
            if config.get(name).is_none() {
                config.set(*name, *value);
            }
        }
        Ok(config)
    }

    /// Makes a consumer, a producer or an admin client, which is given tokens for as long as it lives if it needs them.
    /// `inner` gives the library's own handle of it.
    pub fn create<C: FromClientConfigAndContext<Callbacks> + Send + Sync + 'static>(
        &self,
        config: &ClientConfig,
        inner: fn(&C) -> &rdkafka::client::Client<Callbacks>,
    ) -> Result<Arc<C>> {
        let tokens = login::token_source(&self.revealed()?);
        let tokens =
            tokens.map_err(|why| Error::Final(WrongProperty::new("sasl.mechanism", why).to_string()))?;
        let callbacks = Callbacks::new(self.get(SERVERS).unwrap_or_default());
        let client = Arc::new(config.create_with_context(callbacks).map_err(Callbacks::unusable)?);
        if let Some(tokens) = tokens {
            tokens.supply(&client, inner);
        }
        Ok(client)
    }

    fn revealed(&self) -> Result<Self> {
        let reveal = |(name, value): (&String, &String)| Ok((name.clone(), secrets::reveal(value)?));
        self.0.iter().map(reveal).collect::<Result<_>>().map(Self)
    }

    fn translate(&self, sandbox: Option<&Sandbox>) -> std::result::Result<ClientConfig, WrongProperty> {
        let mut config = ClientConfig::new();
        for (name, value) in &self.0 {
            if let Some(sandbox) = sandbox
                && name.ends_with(".location")
            {
                sandbox.admit(Path::new(value)).map_err(|why| WrongProperty::new(name, why))?;
            }
            for (own_name, value) in self.translate_one(name, value)? {
                if let Err(KafkaError::ClientConfig(_, why, ..)) =
                    ClientConfig::new().set(own_name, &value).create_native_config()
                {
                    return Err(WrongProperty::new(name, why));
                }
                config.set(own_name, value);
            }
        }
        Ok(config)
    }

    /// The properties of librdkafka that one of Java's comes to, which may be none.
    fn translate_one<'a>(
        &self,
        name: &'a str,
        value: &str,
    ) -> std::result::Result<Vec<(&'a str, String)>, WrongProperty> {
        let is_store = |store: &str, kind: &str, endings: &[&str]| {
            let declared = self.get(&format!("ssl.{store}.type"));
            declared.map_or_else(
                || endings.iter().any(|ending| value.ends_with(ending)),
                |declared| declared.eq_ignore_ascii_case(kind),
            )
        };
        let is_pem = |store| is_store(store, "PEM", &[".pem", ".crt", ".cer"]);
        let as_names = |names: &[&'a str]| Ok(names.iter().map(|name| (*name, value.to_owned())).collect());
        let translated = match name {
            login::JAAS => Jaas::parse(value).properties(),
            "sasl.mechanism" => match value {
                "PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512" | "OAUTHBEARER" => as_names(&[name]),
                // MSK takes the same signature by either.
                login::MSK_MECHANISM => Ok(vec![(name, "OAUTHBEARER".into())]),
                _ => {
                    Err("the mechanisms are PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER and AWS_MSK_IAM")
                }
            },
            _ if name.starts_with("sasl.oauthbearer.") || name.ends_with(".callback.handler.class") => {
                Ok(Vec::new())
            }
            // The source resets offsets itself, so that it can count what was lost.
            "auto.offset.reset" => {
                Reset::named(value).map(|_| Vec::new()).ok_or("it must be 'earliest', 'latest' or 'none'")
            }
            "ssl.endpoint.identification.algorithm" if value.is_empty() => Ok(vec![(name, "none".into())]),
            "ssl.truststore.type" | "ssl.keystore.type" => Ok(Vec::new()),
            "ssl.truststore.location" if is_pem("truststore") => as_names(&["ssl.ca.location"]),
            "ssl.truststore.location" => {
                Err("only Java reads such a store; save what `keytool -list -rfc -keystore FILE` \
                prints, name that file here, and set 'properties.ssl.truststore.type' = 'PEM'")
            }
            "ssl.keystore.location" if is_pem("keystore") => {
                as_names(&["ssl.certificate.location", "ssl.key.location"])
            }
            "ssl.keystore.location" if is_store("keystore", "PKCS12", &[".p12", ".pfx"]) => as_names(&[name]),
            "ssl.keystore.location" => {
                Err("only Java reads such a store; convert it with `keytool -importkeystore \
                -deststoretype PKCS12`, and set 'properties.ssl.keystore.type' = 'PKCS12'")
            }
            _ => as_names(&[RENAMED.iter().find(|(java, _)| *java == name).map_or(name, |(_, own)| own)]),
        };
        translated.map_err(|why| WrongProperty::new(name, why))
    }
}

/// Makes a call on a thread of its own, and leaves it there if it takes too long.
pub fn with_timeout<T: Send + 'static>(
    time: Duration,
    call: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let (done, outcome) = mpsc::channel();
    std::thread::spawn(move || drop(done.send(call())));
    outcome.recv_timeout(time).ok()
}
