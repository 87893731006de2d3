//! From a JDBC URL and a table's credentials to the settings of a connection.

use std::path::{Path, PathBuf};
use std::time::Duration;

use isobar_security::secrets::{self, UnsetSecret};
use isobar_security::{Sandbox, SandboxError};
use native_tls::{Certificate, TlsConnector};
use postgres::Config;
use postgres::config::{Host, SslMode, TargetSessionAttrs};
use postgres_native_tls::MakeTlsConnector;

use crate::jdbc::database::Address;

const DEFAULT_PORT: u16 = 5432;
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
    #[error(
        "only PostgreSQL and MySQL are supported; write the 'url' as jdbc:postgresql://HOST:PORT/DATABASE or \
         jdbc:mysql://HOST:PORT/DATABASE, and for a MySQL URL that is a secret, name the 'driver'"
    )]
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

/// What a URL comes to.
pub struct ConnectionSettings {
    pub config: Config,
    ssl_mode: String,
    /// The URL's `sslrootcert`.
    authority: Option<String>,
    /// The `search_path`, if the URL names one.
    pub schemas: Option<String>,
}

impl ConnectionSettings {
    /// Reads the secrets. The table's user and password go before the URL's.
    pub fn of(address: &Address, sandbox: Option<&Sandbox>) -> Result<Self, AddressError> {
        let mut settings = Self::parse(&secrets::reveal(&address.url)?, sandbox)?;
        if let Some(user) = &address.user {
            settings.config.user(&secrets::reveal(user)?);
        }
        if let Some(password) = &address.password {
            settings.config.password(secrets::reveal(password)?);
        }
        Ok(settings)
    }

    pub fn parse(url: &str, sandbox: Option<&Sandbox>) -> Result<Self, AddressError> {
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

    /// The first host, and its port.
    pub fn endpoint(&self) -> (&str, u16) {
        let Some(Host::Tcp(host)) = self.config.get_hosts().first() else {
            unreachable!("invariant: the settings have a host")
        };
        (host, *self.config.get_ports().first().unwrap_or(&DEFAULT_PORT))
    }

    /// The same settings as libpq's keywords, for a connection that streams the log.
    #[cfg(feature = "postgres-cdc")]
    pub fn for_replication(&self) -> String {
        let (host, port) = self.endpoint();
        let authority = self.authority_file().map(|path| path.display().to_string());
        let password = self.config.get_password().map(String::from_utf8_lossy);
        let ssl_mode =
            if self.ssl_mode == "require" && authority.is_some() { "verify-ca" } else { &self.ssl_mode };
        let keywords = [
            ("host", Some(host)),
            ("user", self.config.get_user()),
            ("password", Some(password.as_deref().unwrap_or_default())),
            ("dbname", self.config.get_dbname()),
            ("sslmode", Some(ssl_mode)),
            ("sslrootcert", authority.as_deref().filter(|_| ssl_mode.starts_with("verify"))),
        ];
        let spell = |(name, value): (&str, Option<&str>)| {
            Some(format!(" {name}='{}'", value?.replace('\\', "\\\\").replace('\'', "\\'")))
        };
        let timeouts = format!(
            "connect_timeout={} keepalives_idle={} tcp_user_timeout={}",
            CONNECT_TIMEOUT.as_secs(),
            KEEPALIVE_IDLE.as_secs(),
            MAX_SILENCE.as_millis()
        );
        format!(
            "replication=database port={port} {timeouts}{}",
            String::from_iter(keywords.into_iter().filter_map(spell))
        )
    }

    /// `None` for the authorities that the system trusts.
    fn authority_file(&self) -> Option<PathBuf> {
        match self.authority.as_deref() {
            Some(SYSTEM) => None,
            Some(path) => Some(path.into()),
            None => std::env::home_dir().map(|home| home.join(USUAL_AUTHORITY)).filter(|path| path.exists()),
        }
    }

    /// As in libpq, `require` checks the server's certificate if there is an authority to check it against.
    pub fn tls(&mut self) -> Result<MakeTlsConnector, Box<dyn std::error::Error>> {
        let mut tls = TlsConnector::builder();
        let mode = self.ssl_mode.as_str();
        let authority = self.authority_file();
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
