//! The API server's address and the credentials for it: those of `KUBECONFIG`, or else the pod's own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use base64::prelude::*;
use isobar_coordination::wire;
use reqwest::blocking::{Client, ClientBuilder};
use reqwest::{Certificate, Identity};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{KubernetesError, Result};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

#[derive(Default)]
pub struct Access {
    pub server: String,
    /// These two are in PEM. The second has a certificate and its key.
    authorities: Option<Vec<u8>>,
    identity: Option<Vec<u8>>,
    trusts_anyone: bool,
    token: Option<String>,
    /// It is read for each request, since Kubernetes renews it.
    token_file: Option<PathBuf>,
    /// The files that hold the credentials, which no job may read.
    pub files: Vec<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Kubeconfig {
    current_context: String,
    contexts: Option<Vec<Entry>>,
    clusters: Option<Vec<Entry>>,
    users: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    #[serde(alias = "context", alias = "cluster", alias = "user")]
    settings: Settings,
}

/// Those of a context, a cluster or a user.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Settings {
    cluster: String,
    user: String,
    server: String,
    certificate_authority: Option<PathBuf>,
    certificate_authority_data: Option<String>,
    insecure_skip_tls_verify: bool,
    client_certificate: Option<PathBuf>,
    client_certificate_data: Option<String>,
    client_key: Option<PathBuf>,
    client_key_data: Option<String>,
    token: Option<String>,
    #[serde(rename = "tokenFile")]
    token_file: Option<PathBuf>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| KubernetesError(format!("cannot read {}: {error}", path.display())))
}

impl Access {
    pub fn find() -> Result<Self> {
        if let Some(path) = env::var_os("KUBECONFIG").filter(|path| !path.is_empty()) {
            let path = Path::new(&path);
            return Self::of_kubeconfig(path).map_err(|error| {
                KubernetesError(format!("KUBECONFIG, {}, will not do: {error}", path.display()))
            });
        }
        let port = env::var("KUBERNETES_SERVICE_PORT").ok().and_then(|port| port.parse().ok());
        let (host, port) = env::var("KUBERNETES_SERVICE_HOST").ok().zip(port).ok_or_else(|| {
            KubernetesError(
                "--scale-supervisors needs Kubernetes; run nimbus in a pod, or set KUBECONFIG".into(),
            )
        })?;
        let folder = Path::new(SERVICE_ACCOUNT);
        Ok(Self {
            server: format!("https://{}", wire::address(&host, port)),
            authorities: Some(read(&folder.join("ca.crt"))?),
            token_file: Some(folder.join("token")),
            files: vec![folder.into()],
            ..Self::default()
        })
    }

    fn of_kubeconfig(path: &Path) -> Result<Self> {
        // An error must not quote the file, which holds secrets.
        let options = serde_saphyr::options! { with_snippet: false };
        let config: Kubeconfig = serde_saphyr::from_slice_with_options(&read(path)?, options)
            .map_err(|error| KubernetesError(error.to_string()))?;
        let named = |kind: &str, entries: Option<Vec<Entry>>, name: &str| {
            let found = entries.into_iter().flatten().find(|entry| entry.name == name);
            found
                .map(|entry| entry.settings)
                .ok_or_else(|| KubernetesError(format!("it has no {kind} {name:?}")))
        };
        let context = named("current context", config.contexts, &config.current_context)?;
        let cluster = named("cluster", config.clusters, &context.cluster)?;
        let user = match context.user.as_str() {
            "" => Settings::default(),
            name => named("user", config.users, name)?,
        };
        if let Some(plugin) = ["exec", "auth-provider"].into_iter().find(|key| user.others.contains_key(*key))
        {
            return Err(KubernetesError(format!(
                "isobar runs no `{plugin}` plugin; give the user a token or a certificate"
            )));
        }

        let beside = |file: &PathBuf| path.with_file_name("").join(file);
        let contents = |data: &Option<String>, file: &Option<PathBuf>| match data {
            Some(data) => BASE64_STANDARD
                .decode(data.trim())
                .map(Some)
                .map_err(|_| KubernetesError("a certificate or a key is not in base64".into())),
            None => file.as_ref().map(|file| read(&beside(file))).transpose(),
        };
        let certificate = contents(&user.client_certificate_data, &user.client_certificate)?;
        let key = contents(&user.client_key_data, &user.client_key)?;
        let secret_files = [&user.token_file, &user.client_key].into_iter().flatten().map(beside);
        Ok(Self {
            authorities: contents(&cluster.certificate_authority_data, &cluster.certificate_authority)?,
            trusts_anyone: cluster.insecure_skip_tls_verify,
            identity: certificate.zip(key).map(|(certificate, key)| [certificate, key].join(&b'\n')),
            token_file: user.token_file.as_ref().map(beside),
            files: secret_files.chain([path.to_owned()]).collect(),
            token: user.token,
            server: cluster.server,
        })
    }

    pub fn with_certificates(&self, mut builder: ClientBuilder) -> reqwest::Result<Client> {
        if let Some(pem) = &self.authorities {
            builder = builder.tls_certs_only(Certificate::from_pem_bundle(pem)?);
        }
        if let Some(pem) = &self.identity {
            builder = builder.identity(Identity::from_pem(pem)?);
        }
        builder.tls_danger_accept_invalid_certs(self.trusts_anyone).build()
    }

    pub fn token(&self) -> Result<Option<String>> {
        let Some(file) = &self.token_file else { return Ok(self.token.clone()) };
        Ok(Some(String::from_utf8_lossy(&read(file)?).trim().to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(user: &str) -> (tempfile::TempDir, Result<Access>) {
        let folder = tempfile::TempDir::new().unwrap();
        let config = format!(
            "apiVersion: v1\ncurrent-context: here\npreferences: {{}}\n\
             contexts: [{{name: there, context: {{cluster: b}}}}, {{name: here, context: {{cluster: a, user: u, namespace: n}}}}]\n\
             clusters: [{{name: a, cluster: {{server: 'https://127.0.0.1:1', certificate-authority-data: cGVt}}}}]\n\
             users: [{{name: u, user: {user}}}]"
        );
        fs::write(folder.path().join("config"), config).unwrap();
        let access = Access::of_kubeconfig(&folder.path().join("config"));
        (folder, access)
    }

    #[test]
    fn a_token_file_is_found_beside_the_kubeconfig_and_read_anew_each_time() {
        let (folder, access) = access("{tokenFile: token}");
        let access = access.unwrap();
        assert_eq!(
            (access.server.as_str(), access.authorities.as_deref()),
            ("https://127.0.0.1:1", Some(&b"pem"[..]))
        );
        for token in ["first", "second"] {
            fs::write(folder.path().join("token"), format!("{token}\n")).unwrap();
            assert_eq!(access.token().unwrap().unwrap(), token);
        }
        assert_eq!(access.files, ["token", "config"].map(|name| folder.path().join(name)));
    }

    #[test]
    fn a_plugin_is_refused_by_name_and_no_error_shows_a_secret() {
        let error = |user| access(user).1.err().unwrap().to_string();
        assert!(error("{exec: {command: aws}}").contains("no `exec` plugin"));
        assert!(!error("{token: s3cret, oops: [}").contains("s3cret"));
    }
}
