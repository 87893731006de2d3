//! Secrets in connector options. A script names one as `${ISOBAR_SECRET_…}`, and only the process
//! that opens the connector reads its value from the environment.

use std::cmp::Reverse;
use std::sync::LazyLock;

/// A job can read no other variable, so it cannot learn the server's own keys.
pub const PREFIX: &str = "ISOBAR_SECRET_";

/// Each secret's name as a script writes it, and its value. The longest values come first.
static SECRETS: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let text =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let secrets = text.filter(|(name, value)| name.starts_with(PREFIX) && !value.is_empty());
    let mut secrets: Vec<_> = secrets.map(|(name, value)| (format!("${{{name}}}"), value)).collect();
    secrets.sort_by_key(|(_, value)| Reverse(value.len()));
    secrets
});

/// A secret that a script names and this process's environment lacks.
#[derive(Debug, thiserror::Error)]
#[error("the secret {0} is not set; set that variable where the job's workers run")]
pub struct UnsetSecret(String);

/// Puts each secret's value in place of its name.
pub fn reveal(option: &str) -> Result<String, UnsetSecret> {
    let (mut revealed, mut rest) = (String::new(), option);
    while let Some(start) = rest.find(&format!("${{{PREFIX}")) {
        let name = rest[start..].split_inclusive('}').next().unwrap_or_default();
        let unset = || UnsetSecret(name.into());
        let (_, value) = SECRETS.iter().find(|(known, _)| known == name).ok_or_else(unset)?;
        revealed.extend([&rest[..start], value]);
        rest = &rest[start + name.len()..];
    }
    Ok(revealed + rest)
}

/// Puts each secret's name in place of its value.
pub fn mask(text: &str) -> String {
    SECRETS.iter().fold(text.to_owned(), |text, (name, value)| text.replace(value, name))
}

impl From<UnsetSecret> for String {
    fn from(error: UnsetSecret) -> Self {
        error.to_string()
    }
}
