//! The flags that say where a process listens, and how it proves itself and checks others.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use clap::Args;
use isobar_coordination::{Security, TlsIdentity};
use isobar_server::HttpListener;

use crate::failure::Failure;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8470";
const HEADING: &str = "Security";
const MAX_TOKEN_BYTES: usize = 1024;

/// What a client needs.
#[derive(Args)]
pub struct ClientAccess {
    /// Read the token from this file, in place of the variable ISOBAR_TOKEN
    #[arg(long, value_name = "FILE", env = "ISOBAR_TOKEN_FILE", help_heading = HEADING)]
    token_file: Option<PathBuf>,
    /// Trust the certificate authorities in this PEM file
    #[arg(long, value_name = "FILE", env = "ISOBAR_TLS_CA", help_heading = HEADING)]
    tls_ca: Option<PathBuf>,
}

/// What a process that listens needs.
#[derive(Args)]
pub struct Access {
    #[command(flatten)]
    trust: ClientAccess,
    /// Use TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key", help_heading = HEADING)]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert", help_heading = HEADING)]
    tls_key: Option<PathBuf>,
}

impl ClientAccess {
    pub fn security(&self) -> Result<Security, Failure> {
        let token = self.token_file.as_deref().map(read).transpose()?.or_else(|| secret("ISOBAR_TOKEN"));
        let token = token.map(|token| token.trim_start_matches('\u{feff}').trim().to_owned());
        if token.as_deref().is_some_and(|token| !is_valid_token(token)) {
            return Err(Failure::refused("the token must be one word of 1 to 1,024 ASCII characters"));
        }
        Ok(Security { token, identity: None, authorities: self.tls_ca.as_deref().map(read).transpose()? })
    }
}

impl Access {
    pub fn security(&self) -> Result<Security, Failure> {
        let identity = |(chain, key)| Ok::<_, Failure>(TlsIdentity { chain: read(chain)?, key: read(key)? });
        let identity = self.tls_cert.as_deref().zip(self.tls_key.as_deref()).map(identity).transpose()?;
        let security = Security { identity, ..self.trust.security()? };
        security.tls_server().map_err(Failure::refused)?;
        Ok(security)
    }

    pub fn bind(&self, address: SocketAddr) -> Result<HttpListener, Failure> {
        HttpListener::bind(address, &self.security()?).map_err(Failure::refused)
    }

    /// The files that no job may read.
    pub fn secret_files(&self) -> impl Iterator<Item = PathBuf> {
        self.trust.token_file.iter().chain(&self.tls_key).cloned()
    }
}

pub fn announce(listener: &HttpListener) {
    tracing::info!("Listening on {}://{}", listener.scheme(), listener.address);
}

/// A secret has no flag, since anyone on the machine can read a process's arguments.
pub fn secret(variable: &str) -> Option<String> {
    std::env::var(variable).ok().filter(|value| !value.is_empty())
}

/// A port alone is on loopback.
pub fn listen_address(text: &str) -> Result<SocketAddr, Failure> {
    let port = text.trim_start_matches(':').parse().ok().map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
    let resolved = || text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6);
    port.or_else(resolved)
        .ok_or_else(|| Failure::Refused(format!("write it as HOST:PORT, such as {DEFAULT_ADDRESS}")))
}

fn read(path: &Path) -> Result<String, Failure> {
    std::fs::read_to_string(path)
        .map_err(|error| Failure::Refused(format!("cannot read {}: {error}", path.display())))
}

fn is_valid_token(token: &str) -> bool {
    (1..=MAX_TOKEN_BYTES).contains(&token.len()) && token.bytes().all(|byte| byte.is_ascii_graphic())
}
