//! The token that every connection must show, and the certificates for TLS.

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio_rustls::rustls::crypto::{CryptoProvider, aws_lc_rs};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{
    ClientConfig, ConfigBuilder, ConfigSide, RootCertStore, ServerConfig, WantsVerifier, WantsVersions,
};

/// It holds secrets, so it has no `Debug`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Security {
    pub token: Option<String>,
    /// With one, every connection that this process takes or makes within the cluster uses TLS.
    pub identity: Option<Identity>,
    /// The authorities that signed the cluster's certificates, as PEM.
    pub authorities: Option<String>,
}

/// A certificate chain and its key, as PEM.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub chain: String,
    pub key: String,
}

impl Security {
    pub fn admits(&self, shown: Option<&str>) -> bool {
        let matches = |token: &String| token.as_bytes().ct_eq(shown.unwrap_or_default().as_bytes()).into();
        self.token.as_ref().is_none_or(matches)
    }

    pub fn may_listen_on(&self, address: IpAddr) -> Result<(), String> {
        match address.is_loopback() || self.token.is_some() {
            true => Ok(()),
            false => Err(format!(
                "other machines can reach {address}, so listening there needs a token; set ISOBAR_TOKEN or --token-file"
            )),
        }
    }

    pub fn tls_server(&self) -> Result<Option<Arc<ServerConfig>>, String> {
        let Some(Identity { chain, key }) = &self.identity else { return Ok(None) };
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
            .map_err(|error| format!("--tls-key is not a private key in PEM: {error}"))?;
        let builder =
            with_safe_versions(ServerConfig::builder_with_provider(provider())).with_no_client_auth();
        let config = builder.with_single_cert(certificates(chain, "--tls-cert")?, key);
        Ok(Some(
            config.map_err(|error| format!("--tls-cert and --tls-key do not go together: {error}"))?.into(),
        ))
    }

    /// Without authorities, the process trusts its own certificate, which all may then share.
    pub(crate) fn tls_client(&self) -> Result<Option<Arc<ClientConfig>>, String> {
        let Some(identity) = &self.identity else { return Ok(None) };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(
            self.authorities.as_ref().unwrap_or(&identity.chain),
            "--tls-ca",
        )?);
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

fn certificates(pem: &str, flag: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| format!("{flag} is not a certificate in PEM"))
}
