//! The token that every connection must show, and the certificates for TLS.

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio_rustls::rustls::crypto::{CryptoProvider, aws_lc_rs};
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{
    self, ClientConfig, ConfigBuilder, ConfigSide, RootCertStore, ServerConfig, WantsVerifier, WantsVersions,
};

/// The token or the certificates that a process was given will not do.
#[derive(Debug, thiserror::Error)]
pub enum SecurityError {
    /// The process would listen at this address with no token.
    #[error(
        "other machines can reach {0}, so listening there needs a token; set ISOBAR_TOKEN or --token-file"
    )]
    TokenRequired(IpAddr),
    /// The private key cannot be read.
    #[error("--tls-key is not a private key in PEM: {0}")]
    BadKey(pem::Error),
    /// The file of this flag holds no certificate, or one that cannot be read.
    #[error("{0} is not a certificate in PEM")]
    BadCertificate(&'static str),
    /// The private key is not the certificate's.
    #[error("--tls-cert and --tls-key do not go together: {0}")]
    KeyMismatch(rustls::Error),
}

/// How a process proves itself and checks others. It holds secrets, so it has no `Debug`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Security {
    /// What every caller must show. Without one, the process listens only on loopback.
    pub token: Option<String>,
    /// With one, every connection that this process takes or makes within the cluster uses TLS.
    pub identity: Option<TlsIdentity>,
    /// The authorities that signed the cluster's certificates, as PEM.
    pub authorities: Option<String>,
}

/// A certificate chain and its key, as PEM.
#[derive(Clone, Serialize, Deserialize)]
pub struct TlsIdentity {
    /// The process's own certificate, and then those that signed it.
    pub chain: String,
    /// The private key of the first certificate.
    pub key: String,
}

impl Security {
    /// Whether a caller that shows this token is let in. The comparison takes constant time.
    pub fn admits(&self, shown: Option<&str>) -> bool {
        let matches = |token: &String| token.as_bytes().ct_eq(shown.unwrap_or_default().as_bytes()).into();
        self.token.as_ref().is_none_or(matches)
    }

    /// Fails if other machines could reach the address, and there is no token to keep them out.
    pub fn may_listen_on(&self, address: IpAddr) -> Result<(), SecurityError> {
        if address.is_loopback() || self.token.is_some() {
            Ok(())
        } else {
            Err(SecurityError::TokenRequired(address))
        }
    }

    /// The settings for accepting TLS connections, or `None` if the process has no certificate.
    pub fn tls_server(&self) -> Result<Option<Arc<ServerConfig>>, SecurityError> {
        let Some(TlsIdentity { chain, key }) = &self.identity else { return Ok(None) };
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(SecurityError::BadKey)?;
        let config = with_safe_versions(ServerConfig::builder_with_provider(provider()))
            .with_no_client_auth()
            .with_single_cert(certificates(chain, "--tls-cert")?, key)
            .map_err(SecurityError::KeyMismatch)?;
        Ok(Some(config.into()))
    }

    /// Without authorities, the process trusts its own certificate, which all may then share.
    pub(crate) fn tls_client(&self) -> Result<Option<Arc<ClientConfig>>, SecurityError> {
        let Some(identity) = &self.identity else { return Ok(None) };
        let authorities = self.authorities.as_ref().unwrap_or(&identity.chain);
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(authorities, "--tls-ca")?);
        let builder = with_safe_versions(ClientConfig::builder_with_provider(provider()));
        Ok(Some(builder.with_root_certificates(roots).with_no_client_auth().into()))
    }
}

fn provider() -> Arc<CryptoProvider> {
    aws_lc_rs::default_provider().into()
}

fn with_safe_versions<S: ConfigSide>(
    builder: ConfigBuilder<S, WantsVersions>,
) -> ConfigBuilder<S, WantsVerifier> {
    builder.with_safe_default_protocol_versions().expect("invariant: the provider has ciphers for TLS 1.3")
}

fn certificates(pem: &str, flag: &'static str) -> Result<Vec<CertificateDer<'static>>, SecurityError> {
    let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty()).ok_or(SecurityError::BadCertificate(flag))
}
