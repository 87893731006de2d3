//! From a JDBC URL and a table's credentials to a connection.

use std::path::{Path, PathBuf};
use std::time::Duration;

use isobar_dataflow::{Error, Result};
use isobar_security::{Sandbox, secrets};
use isobar_types::Zone;
use mysql::{Conn, DriverError, OptsBuilder, SslOpts};
use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::jdbc::database::Address;

const DEFAULT_PORT: u16 = 3306;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE_IDLE_MS: u32 = 10_000;

/// Parameters of a URL that only tune Java's driver.
const IGNORED: [&str; 24] = [
    "allowMultiQueries",
    "allowPublicKeyRetrieval",
    "autoReconnect",
    "cachePrepStmts",
    "characterEncoding",
    "characterSetResults",
    "connectTimeout",
    "defaultFetchSize",
    "failOverReadOnly",
    "maxReconnects",
    "nullCatalogMeansCurrent",
    "prepStmtCacheSize",
    "prepStmtCacheSqlLimit",
    "rewriteBatchedStatements",
    "socketTimeout",
    "tcpKeepAlive",
    "tinyInt1isBit",
    "useAffectedRows",
    "useCursorFetch",
    "useJDBCCompliantTimezoneShift",
    "useLegacyDatetimeCode",
    "useServerPrepStmts",
    "useUnicode",
    "zeroDateTimeBehavior",
];

/// As Java's driver has them, from the weakest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum SslMode {
    Disabled,
    Preferred,
    Required,
    VerifyAuthority,
    VerifyIdentity,
}

/// What a URL comes to.
pub struct ConnectionSettings {
    options: OptsBuilder,
    ssl_mode: SslMode,
    /// A PEM file.
    authority: Option<PathBuf>,
    /// What messages call the server.
    pub server: String,
    /// The server's time zone, if the URL names it.
    pub zone: Option<String>,
}

impl ConnectionSettings {
    /// Reads the secrets. The table's user and password go before the URL's.
    pub fn of(address: &Address, sandbox: Option<&Sandbox>) -> Result<Self> {
        let mut settings = Self::parse(&secrets::reveal(&address.url)?, sandbox).map_err(Error::Final)?;
        if let Some(user) = &address.user {
            settings.options = settings.options.user(Some(secrets::reveal(user)?));
        }
        if let Some(password) = &address.password {
            settings.options = settings.options.pass(Some(secrets::reveal(password)?));
        }
        Ok(settings)
    }

    pub fn parse(url: &str, sandbox: Option<&Sandbox>) -> std::result::Result<Self, String> {
        let url = url.strip_prefix("jdbc:").and_then(|url| Url::parse(url).ok());
        let url = url
            .filter(|url| url.scheme() == "mysql" && url.host_str().is_some_and(|host| !host.contains(',')));
        let url = url.ok_or("write the 'url' as jdbc:mysql://HOST:PORT/DATABASE, with one host")?;
        let host = url.host_str().unwrap_or_default();
        let port = url.port().unwrap_or(DEFAULT_PORT);
        let decode =
            |part| Some(percent_decode_str(part).decode_utf8_lossy()).filter(|part| !part.is_empty());
        let mut options = OptsBuilder::new()
            .ip_or_hostname(Some(host))
            .tcp_port(port)
            .db_name(decode(url.path().trim_start_matches('/')))
            .user(decode(url.username()))
            .pass(url.password().and_then(decode))
            .prefer_socket(false)
            .tcp_connect_timeout(Some(CONNECT_TIMEOUT))
            .tcp_keepalive_time_ms(Some(KEEPALIVE_IDLE_MS));
        let mut ssl_mode = None;
        let mut older_mode = SslMode::Preferred;
        let mut uses_ssl = true;
        let mut authority = None;
        let mut zone = None;
        for (name, value) in url.query_pairs() {
            match (&*name, &*value.to_uppercase()) {
                ("user", _) => options = options.user(Some(value)),
                ("password", _) => options = options.pass(Some(value)),
                ("sslMode", "DISABLED") => ssl_mode = Some(SslMode::Disabled),
                ("sslMode", "PREFERRED") => ssl_mode = Some(SslMode::Preferred),
                ("sslMode", "REQUIRED") => ssl_mode = Some(SslMode::Required),
                ("sslMode", "VERIFY_CA") => ssl_mode = Some(SslMode::VerifyAuthority),
                ("sslMode", "VERIFY_IDENTITY") => ssl_mode = Some(SslMode::VerifyIdentity),
                ("useSSL", "FALSE") => uses_ssl = false,
                ("requireSSL", "TRUE") if older_mode < SslMode::Required => older_mode = SslMode::Required,
                ("verifyServerCertificate", "TRUE") => older_mode = SslMode::VerifyAuthority,
                ("useSSL" | "requireSSL" | "verifyServerCertificate", "TRUE" | "FALSE") => {}
                ("serverSslCert", _) => {
                    sandbox
                        .map_or(Ok(()), |sandbox| sandbox.admit(Path::new(&*value)))
                        .map_err(|why| why.to_string())?;
                    authority = Some(PathBuf::from(&*value));
                    older_mode = SslMode::VerifyAuthority;
                }
                ("serverTimezone" | "connectionTimeZone", "SERVER") => {}
                ("serverTimezone" | "connectionTimeZone", _) => {
                    Zone::named(&value).map_err(|why| why.to_string())?;
                    zone = Some(value.into_owned());
                }
                _ if IGNORED.contains(&&*name) => {}
                _ => {
                    return Err(format!(
                        "the URL's parameter '{name}' is not supported, or not with that value; \
                         docs/reference/mysql.md lists what is"
                    ));
                }
            }
        }
        let ssl_mode = ssl_mode.unwrap_or(if uses_ssl { older_mode } else { SslMode::Disabled });
        Ok(Self { options, ssl_mode, authority, server: format!("MySQL at {host}:{port}"), zone })
    }

    /// A read that takes longer than the `timeout` breaks the connection.
    pub fn connect(&self, timeout: Option<Duration>) -> mysql::Result<Conn> {
        let plain = self.options.clone().read_timeout(timeout);
        let tls = SslOpts::default()
            .with_root_cert_path(self.authority.clone())
            .with_danger_accept_invalid_certs(self.ssl_mode < SslMode::VerifyAuthority)
            .with_danger_skip_domain_validation(self.ssl_mode < SslMode::VerifyIdentity);
        match Conn::new(plain.clone().ssl_opts((self.ssl_mode != SslMode::Disabled).then_some(tls))) {
            Err(mysql::Error::DriverError(DriverError::TlsNotSupported))
                if self.ssl_mode == SslMode::Preferred =>
            {
                Conn::new(plain)
            }
            outcome => outcome,
        }
    }
}
