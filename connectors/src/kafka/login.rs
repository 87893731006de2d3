//! How a client logs in, by the properties and the JAAS entry of Java's client.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::client::Client;
use super::tokens::TokenSource;
use crate::oauth::ClientCredentials;
use crate::sigv4;

pub const JAAS: &str = "sasl.jaas.config";
pub const MSK_MECHANISM: &str = "AWS_MSK_IAM";
const TOKEN_URL: &str = "sasl.oauthbearer.token.endpoint.url";

/// A JAAS entry, whose module may be under Flink's shaded package.
#[derive(Default)]
pub struct Jaas {
    module: String,
    options: BTreeMap<String, String>,
}

impl Jaas {
    pub fn parse(entry: &str) -> Self {
        static OPTION: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))"#)
                .expect("invariant: it is valid")
        });
        let option = |option: regex::Captures| {
            let mut spelt = option.iter().skip(2).flatten().next()?.as_str().chars();
            let unescaped = std::iter::from_fn(|| match spelt.next()? {
                '\\' => spelt.next(),
                plain => Some(plain),
            });
            Some((option[1].to_owned(), unescaped.collect()))
        };
        let module = entry.split_whitespace().next().and_then(|module| module.rsplit('.').next());
        Self {
            module: module.unwrap_or_default().into(),
            options: OPTION.captures_iter(entry).filter_map(option).collect(),
        }
    }

    /// The properties of librdkafka that it comes to.
    pub fn properties(&self) -> Result<Vec<(&'static str, String)>, &'static str> {
        match (self.module.as_str(), self.options.get("username"), self.options.get("password")) {
            ("PlainLoginModule" | "ScramLoginModule", Some(user), Some(password)) => {
                Ok(vec![("sasl.username", user.clone()), ("sasl.password", password.clone())])
            }
            ("IAMLoginModule", ..)
                if self.options.keys().any(|name| matches!(&**name, "awsRoleArn" | "awsProfileName")) =>
            {
                Err(
                    "it cannot name a role or a profile; give the workers that role, or its keys in the AWS_ variables",
                )
            }
            ("OAuthBearerLoginModule" | "IAMLoginModule", ..) => Ok(Vec::new()),
            _ => Err(
                "it must name PlainLoginModule or ScramLoginModule with a username and a password, OAuthBearerLoginModule, \
                or IAMLoginModule",
            ),
        }
    }
}

/// Where the tokens come from, if the mechanism needs any. The client's secrets have been read.
pub fn token_source(client: &Client) -> Result<Option<TokenSource>, String> {
    let is_signed =
        client.get("sasl.login.callback.handler.class").is_some_and(|class| class.contains(".IAM"));
    match client.get("sasl.mechanism") {
        Some(MSK_MECHANISM) => msk(client).map(Some),
        Some("OAUTHBEARER") if is_signed => msk(client).map(Some),
        Some("OAUTHBEARER") => issuer(client).map(Some),
        _ => Ok(None),
    }
}

/// A broker's name has its region, as in `b-1.orders.kafka.eu-west-1.amazonaws.com`.
fn msk(client: &Client) -> Result<TokenSource, String> {
    let servers = client.get("bootstrap.servers").unwrap_or_default();
    let in_name = servers.split_once(".amazonaws.com").and_then(|(before, _)| before.rsplit('.').next());
    let region = in_name.map(str::to_owned).or_else(sigv4::usual_region);
    region
        .map(TokenSource::Msk)
        .ok_or("the brokers' names tell no region; set AWS_REGION where the workers run".into())
}

fn issuer(client: &Client) -> Result<TokenSource, String> {
    let Jaas { options, .. } = client.get(JAAS).map(Jaas::parse).unwrap_or_default();
    let given = |name: &str, in_entry: &str| {
        client.get(name).map(str::to_owned).or_else(|| options.get(in_entry).cloned())
    };
    let id = given("sasl.oauthbearer.client.credentials.client.id", "clientId");
    let secret = given("sasl.oauthbearer.client.credentials.client.secret", "clientSecret");
    let (Some(url), Some(id), Some(secret)) = (client.get(TOKEN_URL), id, secret) else {
        return Err(format!(
            "it needs 'properties.{TOKEN_URL}', and a clientId and a clientSecret in 'properties.{JAAS}'"
        ));
    };
    let scope = given("sasl.oauthbearer.scope", "scope");
    let extensions = options
        .iter()
        .filter_map(|(name, value)| Some((name.strip_prefix("extension_")?.to_owned(), value.clone())));
    Ok(TokenSource::Issuer(
        ClientCredentials { url: url.into(), id, secret, scope, is_in_form: false },
        extensions.collect(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jaas_entry_gives_its_user_and_password_however_they_are_quoted() {
        let shaded = "org.apache.flink.kafka.shaded.org.apache.kafka.common.security.scram.ScramLoginModule";
        let entry =
            Jaas::parse(&format!(r#"{shaded} required password="a \"b\"; username=c" username = 'etl';"#));
        let expected =
            [("sasl.username", "etl".to_owned()), ("sasl.password", r#"a "b"; username=c"#.to_owned())];
        assert_eq!(entry.properties().unwrap(), expected);
        let kerberos = r#"com.sun.security.auth.module.Krb5LoginModule required username="a" password="b";"#;
        assert!(Jaas::parse(kerberos).properties().is_err());
    }
}
