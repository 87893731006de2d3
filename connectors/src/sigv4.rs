//! Signs requests to Amazon's services.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningInstructions, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use isobar_dataflow::{Error, Result};
use isobar_operator_state::AwsKeys;

/// What a signature is good for.
pub struct Scope<'a> {
    pub region: &'a str,
    pub service: &'a str,
    pub time: SystemTime,
}

/// The headers, or the parameters, that the request needs.
pub fn instructions(
    keys: AwsKeys,
    scope: Scope,
    settings: SigningSettings,
    method: &str,
    url: &str,
    body: &[u8],
) -> Result<SigningInstructions> {
    let attempt = || -> std::result::Result<_, Box<dyn std::error::Error>> {
        let identity = Credentials::new(keys.id, keys.secret, keys.session_token, None, "isobar").into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(scope.region)
            .name(scope.service)
            .time(scope.time)
            .settings(settings)
            .build()?;
        let request = SignableRequest::new(method, url, std::iter::empty(), SignableBody::Bytes(body))?;
        Ok(sign(request, &parameters.into())?.into_parts().0)
    };
    attempt().map_err(|error| Error::Final(format!("cannot sign a request to {url}: {error}")))
}

/// The one that the environment names.
pub fn usual_region() -> Option<String> {
    ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().find_map(|name| std::env::var(name).ok())
}
