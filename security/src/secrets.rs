//! Secrets in connector options. A script names one as `${ISOBAR_SECRET_…}`, and only the process
//! that opens the connector reads its value from the environment.

use std::cmp::Reverse;
use std::sync::LazyLock;

/// A job can read no other variable, so it cannot learn the server's own keys.
pub const PREFIX: &str = "ISOBAR_SECRET_";

struct Secret {
    /// As a script writes it.
    name: String,
    value: String,
}

/// The longest values come first, so that one which contains another is masked whole.
static SECRETS: LazyLock<Vec<Secret>> = LazyLock::new(|| {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let secrets = variables.filter(|(name, value)| name.starts_with(PREFIX) && !value.is_empty());
    let mut secrets: Vec<_> =
        secrets.map(|(name, value)| Secret { name: format!("${{{name}}}"), value }).collect();
    secrets.sort_by_key(|secret| Reverse(secret.value.len()));
    secrets
});

/// A secret that a script names and this process's environment lacks.
#[derive(Debug, thiserror::Error)]
#[error("the secret {0} is not set; set that variable where the job's workers run")]
pub struct UnsetSecret(String);

/// Puts each secret's value in place of its name.
pub fn reveal(option: &str) -> Result<String, UnsetSecret> {
    let mut revealed = String::new();
    let mut rest = option;
    while let Some(start) = rest.find(&format!("${{{PREFIX}")) {
        let name = rest[start..].split_inclusive('}').next().unwrap_or_default();
        let unset = || UnsetSecret(name.into());
        let secret = SECRETS.iter().find(|secret| secret.name == name).ok_or_else(unset)?;
        revealed.extend([&rest[..start], &secret.value]);
        rest = &rest[start + name.len()..];
    }
    Ok(revealed + rest)
}

/// Puts each secret's name in place of its value.
pub fn mask(text: &str) -> String {
    SECRETS.iter().fold(text.to_owned(), |text, secret| text.replace(&secret.value, &secret.name))
}
