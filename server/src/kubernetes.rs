//! The one thing that nimbus asks of Kubernetes: the number of a StatefulSet's pods. `access` finds the way there.

mod access;

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use isobar_types::display::root_cause;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::CONTENT_TYPE;
use reqwest::{StatusCode, redirect};
use serde_json::{Value, json};

use access::Access;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Why a StatefulSet cannot be scaled, in words for whoever runs the cluster.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct KubernetesError(String);

type Result<T> = std::result::Result<T, KubernetesError>;

/// The StatefulSet whose pods are the cluster's supervisors.
pub struct StatefulSet {
    pub(crate) namespace: String,
    pub(crate) name: String,
    /// The fewest pods that it may have, and the most.
    pub(crate) bounds: RangeInclusive<usize>,
    access: Access,
    client: Client,
}

impl StatefulSet {
    /// `path` is `NAMESPACE/NAME`. This reads the credentials, and sends nothing yet.
    pub fn new(path: &str, bounds: RangeInclusive<usize>) -> Result<Self> {
        let is_name = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_alphanumeric())
                && name.chars().all(|letter| matches!(letter, 'a'..='z' | '0'..='9' | '-' | '.'))
        };
        let names = path.split_once('/').filter(|(namespace, name)| is_name(namespace) && is_name(name));
        let (namespace, name) = names.ok_or_else(|| {
            KubernetesError(format!("write --scale-supervisors as NAMESPACE/STATEFULSET, not {path:?}"))
        })?;
        let access = Access::find()?;
        let builder = Client::builder().no_proxy().redirect(redirect::Policy::none()).timeout(TIMEOUT);
        let client = access.with_certificates(builder).map_err(|error| {
            KubernetesError(format!("the certificates for Kubernetes will not do: {}", root_cause(&error)))
        })?;
        Ok(Self { namespace: namespace.into(), name: name.into(), bounds, access, client })
    }

    /// The files with the credentials, which no job may read.
    pub fn secret_files(&self) -> &[PathBuf] {
        &self.access.files
    }

    /// As the user wrote it.
    pub(crate) fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub(crate) fn replicas(&self) -> Result<usize> {
        self.send(self.client.get(self.scale_url()))
    }

    pub(crate) fn set_replicas(&self, replicas: usize) -> Result<usize> {
        let patch = self.client.patch(self.scale_url()).header(CONTENT_TYPE, "application/merge-patch+json");
        self.send(patch.body(json!({"spec": {"replicas": replicas}}).to_string()))
    }

    fn scale_url(&self) -> String {
        let Self { namespace, name, access, .. } = self;
        format!(
            "{}/apis/apps/v1/namespaces/{namespace}/statefulsets/{name}/scale",
            access.server.trim_end_matches('/')
        )
    }

    /// Returns the count in the answer, which leaves out a zero.
    fn send(&self, mut request: RequestBuilder) -> Result<usize> {
        if let Some(token) = self.access.token()? {
            request = request.bearer_auth(token);
        }
        let unreachable = |error: reqwest::Error| {
            KubernetesError(format!(
                "nimbus cannot reach Kubernetes at {}: {}",
                self.access.server,
                root_cause(&error)
            ))
        };
        let answer = request.send().map_err(unreachable)?;
        let status = answer.status();
        let body: Value = serde_json::from_slice(&answer.bytes().map_err(unreachable)?).unwrap_or_default();
        if status.is_success() && body["kind"] == "Scale" {
            return Ok(body["spec"]["replicas"].as_u64().unwrap_or(0) as usize);
        }
        let cure = match status {
            StatusCode::UNAUTHORIZED => "; check nimbus's credentials",
            StatusCode::FORBIDDEN => "; let nimbus get and patch statefulsets/scale",
            StatusCode::NOT_FOUND => "; check --scale-supervisors",
            _ => "",
        };
        let why = body["message"]
            .as_str()
            .map_or_else(|| status.to_string(), |why| why.replace(char::is_control, " "));
        Err(KubernetesError(format!("Kubernetes refuses to scale {}: {why}{cure}", self.path())))
    }
}
