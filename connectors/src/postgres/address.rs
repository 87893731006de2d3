//! From a JDBC URL and a table's credentials to the settings of a connection.

use std::path::Path;
use std::time::Duration;

use isobar_security::secrets::{self, UnsetSecret};
use isobar_security::{Sandbox, SandboxError};
use native_tls::{Certificate, TlsConnector};
use postgres::Config;
use postgres::config::{Host, SslMode, TargetSessionAttrs};
use postgres_native_tls::MakeTlsConnector;
use serde::{Deserialize, Serialize};

use super::options::{PASSWORD, RETRY_TIMEOUT, URL, USER};
use crate::{Options, Planned};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection whose other end has been silent for this long, even to probes, is broken.
const MAX_SILENCE: Duration = Duration::from_secs(30);
/// Probes begin early enough for that.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(10);

/// The `sslrootcert` that stands for the authorities which the system trusts.
const SYSTEM: &str = "system";
/// Where libpq looks without one, below the home folder.
const USUAL_AUTHORITY: &str = ".postgresql/root.crt";
/// Parameters of a URL that only tune Java's driver.
const IGNORED: [&str; 9] = [
    "stringtype",
    "reWriteBatchedInserts",
    "tcpKeepAlive",
    "connectTimeout",
    "socketTimeout",
    "loginTimeout",
    "prepareThreshold",
    "defaultRowFetchSize",
    "characterEncoding",
];

/// Why a table's URL and credentials lead to no database.
#[derive(Debug, thiserror::Error)]
pub enum AddressError {
    #[error("only PostgreSQL is supported; write the 'url' as jdbc:postgresql://HOST:PORT/DATABASE")]
    NotPostgres,
    #[error(
        "the URL's parameter '{0}' is not supported, or not with that value; docs/reference/postgresql.md lists what is"
    )]
    UnknownParameter(String),
    #[error(
        "anyone can get a certificate that the system trusts; with sslrootcert=system, use \
         sslmode=verify-full"
    )]
    WeakVerification,
    #[error(transparent)]
    Secret(#[from] UnsetSecret),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
}

/// Where a table's database is, and who connects to it, with the secrets still unread.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    url: String,
    user: Option<String>,
    password: Option<String>,
}

/// What a URL comes to.
pub struct ConnectionSettings {
    pub config: Config,
    ssl_mode: String,
    /// The URL's `sslrootcert`.
    authority: Option<String>,
    /// The `search_path`, if the URL names one.
    pub schemas: Option<String>,
}

impl Address {
    pub fn plan(options: &mut Options) -> Planned<Self> {
        let url = options.value(&URL)?;
        if !url.contains(secrets::PREFIX) {
            ConnectionSettings::parse(&url, options.sandbox).map_err(|why| options.error(&URL, why))?;
        }
        options.get(&RETRY_TIMEOUT)?;
        Ok(Self { url, user: options.get(&USER)?, password: options.get(&PASSWORD)? })
    }

    /// Reads the secrets. The table's user and password go before the URL's.
    pub fn settings(&self, sandbox: Option<&Sandbox>) -> Result<ConnectionSettings, AddressError> {
        let mut settings = ConnectionSettings::parse(&secrets::reveal(&self.url)?, sandbox)?;
        if let Some(user) = &self.user {
            settings.config.user(&secrets::reveal(user)?);
        }
        if let Some(password) = &self.password {
            settings.config.password(secrets::reveal(password)?);
        }
        Ok(settings)
    }
}

impl ConnectionSettings {
    fn parse(url: &str, sandbox: Option<&Sandbox>) -> Result<Self, AddressError> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let config = base
            .strip_prefix("jdbc:")
            .filter(|url| url.starts_with("postgresql://"))
            .and_then(|url| url.parse().ok());
        let over_tcp = |config: &Config| {
            !config.get_hosts().is_empty()
                && config.get_hosts().iter().all(|host| matches!(host, Host::Tcp(_)))
        };
        let config = config.filter(over_tcp).ok_or(AddressError::NotPostgres)?;
        let mut settings = Self { config, ssl_mode: "prefer".into(), authority: None, schemas: None };
        settings.config.application_name("isobar").connect_timeout(CONNECT_TIMEOUT);
        settings.config.keepalives_idle(KEEPALIVE_IDLE).tcp_user_timeout(MAX_SILENCE);
        let mut ssl_mode = None;
        let mut wants_ssl = false;
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            match (&*name, &*value) {
                ("user", _) => _ = settings.config.user(&value),
                ("password", _) => _ = settings.config.password(&*value),
                ("ApplicationName", _) => _ = settings.config.application_name(&value),
                ("options", _) => _ = settings.config.options(&value),
                ("targetServerType", "primary" | "master") => {
                    _ = settings.config.target_session_attrs(TargetSessionAttrs::ReadWrite)
                }
                ("currentSchema", _) => settings.schemas = Some(value.into()),
                ("ssl", "true" | "") => wants_ssl = true,
                ("sslmode", "disable" | "allow" | "prefer" | "require" | "verify-ca" | "verify-full") => {
                    ssl_mode = Some(value.into_owned())
                }
                ("sslrootcert", SYSTEM) => settings.authority = Some(SYSTEM.into()),
                ("sslrootcert", _) => {
                    if let Some(sandbox) = sandbox {
                        sandbox.admit(Path::new(&*value))?;
                    }
                    settings.authority = Some(value.into());
                }
                ("ssl", "false") | ("targetServerType", "any") => {}
                _ if IGNORED.contains(&&*name) => {}
                _ => return Err(AddressError::UnknownParameter(name.into_owned())),
            }
        }
        let trusts_system = settings.authority.as_deref() == Some(SYSTEM);
        settings.ssl_mode =
            ssl_mode.unwrap_or(if wants_ssl || trusts_system { "verify-full" } else { "prefer" }.into());
        if trusts_system && settings.ssl_mode != "verify-full" {
            return Err(AddressError::WeakVerification);
        }
        Ok(settings)
    }

    /// As in libpq, `require` checks the server's certificate if there is an authority to check it against.
    pub fn tls(&mut self) -> Result<MakeTlsConnector, Box<dyn std::error::Error>> {
        let mut tls = TlsConnector::builder();
        let mode = self.ssl_mode.as_str();
        let usual = std::env::home_dir().map(|home| home.join(USUAL_AUTHORITY)).filter(|path| path.exists());
        let authority = match self.authority.as_deref() {
            Some(SYSTEM) => None,
            Some(path) => Some(path.into()),
            None => usual,
        };
        if mode == "verify-ca" && authority.is_none() {
            return Err(format!(
                "sslmode=verify-ca needs one, or the file ~/{USUAL_AUTHORITY}; name the server's authority"
            )
            .into());
        }
        let verifies = mode.starts_with("verify") || (mode == "require" && authority.is_some());
        tls.danger_accept_invalid_certs(!verifies).danger_accept_invalid_hostnames(mode != "verify-full");
        if let Some(path) = authority.filter(|_| verifies) {
            let authorities = Certificate::stack_from_pem(&std::fs::read(path)?)?;
            tls.disable_built_in_roots(true);
            for authority in authorities {
                tls.add_root_certificate(authority);
            }
        }
        self.config.ssl_mode(match mode {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            _ => SslMode::Require,
        });
        Ok(MakeTlsConnector::new(tls.build()?))
    }
}
