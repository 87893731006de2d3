//! OAUTHBEARER: each client has a thread that keeps it supplied with tokens, even while the job idles.
//!
//! They come from an OAuth 2 issuer, or are signed here for Amazon MSK.

use std::ffi::{CString, c_char};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_sigv4::http_request::{SignatureLocation, SigningSettings};
use base64::prelude::*;
use isobar_dataflow::{Error, Result};
use isobar_operator_state::AwsKeys;
use rdkafka::bindings as native;
use rdkafka::client::Client;

use super::callbacks::Callbacks;
use crate::oauth::{ClientCredentials, Token};
use crate::sigv4::{self, Scope};

/// How often the thread looks at its token, or tries again to get one.
const PAUSE: Duration = Duration::from_millis(250);
/// MSK takes a token for this long.
const MSK_LIFE: Duration = Duration::from_secs(900);
/// The keys that signed it are only sure to last for a few minutes.
const MSK_RENEWAL: Duration = Duration::from_secs(240);

#[derive(Clone)]
pub enum TokenSource {
    /// With the SASL extensions that go with each token.
    Issuer(ClientCredentials, Vec<(String, String)>),
    /// In this region.
    Msk(String),
}

impl TokenSource {
    /// Supplies the client until it is dropped. `inner` gives the library's own handle of it.
    pub fn supply<C: Send + Sync + 'static>(self, client: &Arc<C>, inner: fn(&C) -> &Client<Callbacks>) {
        let client = Arc::downgrade(client);
        std::thread::spawn(move || {
            let mut token = None;
            while client.strong_count() > 0 {
                if token.as_ref().is_none_or(Token::is_stale) {
                    let fetched = self.fetch();
                    let Some(client) = client.upgrade() else { return };
                    let client = inner(&client);
                    match fetched.and_then(|fetched| self.give(&fetched, client).map(|()| fetched)) {
                        Ok(given) => token = Some(given),
                        Err(Error::Unavailable(why)) => client.context().note(why),
                        Err(lasting) => return client.context().fail(lasting),
                    }
                    client
                        .context()
                        .expect_token_until(token.as_ref().map_or(UNIX_EPOCH, |token| token.expires));
                }
                std::thread::sleep(PAUSE);
            }
        });
    }

    fn fetch(&self) -> Result<Token> {
        match self {
            Self::Issuer(credentials, _) => credentials.fetch(),
            Self::Msk(region) => {
                Ok(Token::new(msk_token(AwsKeys::find()?, region, SystemTime::now())?, MSK_RENEWAL))
            }
        }
    }

    #[expect(
        unsafe_code,
        reason = "rdkafka's own call takes no extensions, and comes only when a client is polled"
    )]
    fn give(&self, token: &Token, client: &Client<Callbacks>) -> Result<()> {
        let unusable =
            |why: &dyn std::fmt::Display| Error::Final(format!("the token for Kafka cannot be used: {why}"));
        let extensions = if let Self::Issuer(_, extensions) = self { &extensions[..] } else { &[] };
        let extensions =
            extensions.iter().flat_map(|(name, value)| [name, value]).map(|text| CString::new(text.as_str()));
        let extensions =
            extensions.collect::<std::result::Result<Vec<_>, _>>().map_err(|why| unusable(&why))?;
        let mut pointers = Vec::from_iter(extensions.iter().map(|text| text.as_ptr()));
        let text = CString::new(token.text.as_str()).map_err(|why| unusable(&why))?;
        let expires = token.expires.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let mut why = [0_u8; 256];
        // SAFETY: `client` keeps the handle alive. The library copies the strings, which outlive the call, and writes no
        // more to `why` than its length.
        let code = unsafe {
            native::rd_kafka_oauthbearer_set_token(
                client.native_ptr(),
                text.as_ptr(),
                expires,
                c"isobar".as_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                why.as_mut_ptr().cast::<c_char>(),
                why.len(),
            )
        };
        match code {
            native::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR => Ok(()),
            _ => Err(unusable(&String::from_utf8_lossy(&why).trim_end_matches('\0'))),
        }
    }
}

/// A signed URL that asks to connect, in base64.
fn msk_token(keys: AwsKeys, region: &str, time: SystemTime) -> Result<String> {
    let url = format!("https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect");
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(MSK_LIFE);
    let signed = sigv4::instructions(
        keys,
        Scope { region, service: "kafka-cluster", time },
        settings,
        "GET",
        &url,
        &[],
    )?;
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(signed.params()).append_pair("User-Agent", "isobar");
    Ok(BASE64_URL_SAFE_NO_PAD.encode(format!("{url}&{}", query.finish())))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Amazon's `aws-msk-iam-sasl-signer-python` gives this signature for the same keys and time.
    #[test]
    fn an_msk_token_is_signed_as_amazon_signs_it() {
        let keys = AwsKeys {
            id: "AKIDEXAMPLE".into(),
            secret: "only-for-tests".into(),
            session_token: Some("a/b+c=".into()),
        };
        let token = msk_token(keys, "eu-west-1", UNIX_EPOCH + Duration::from_secs(1_700_000_000)).unwrap();
        let url = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).unwrap()).unwrap();
        assert!(
            url.starts_with("https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect&"),
            "{url}"
        );
        for part in [
            "X-Amz-Security-Token=a%2Fb%2Bc%3D",
            "X-Amz-Expires=900",
            "X-Amz-Signature=32d1d1a9adc75450c646cc3c8fb1f60d28c45dd1de2be73b275c4d98cd70484c",
        ] {
            assert!(url.split('&').any(|found| found == part), "{part} in {url}");
        }
    }
}
