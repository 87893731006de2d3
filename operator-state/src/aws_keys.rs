//! The keys with which this process would reach S3, for Amazon's other services.

use std::sync::LazyLock;

use object_store::aws::{AmazonS3Builder, AwsCredentialProvider};

use crate::storage::RUNTIME;
use crate::{Result, StateError};

/// One set of keys, which may be temporary.
#[derive(Clone)]
pub struct AwsKeys {
    /// The access key's id.
    pub id: String,
    /// Its secret.
    pub secret: String,
    /// What temporary keys come with.
    pub session_token: Option<String>,
}

impl AwsKeys {
    /// From the `AWS_` variables, or else from the role of the pod, the task or the machine. It blocks.
    pub fn find() -> Result<Self> {
        static PROVIDER: LazyLock<std::result::Result<AwsCredentialProvider, String>> = LazyLock::new(|| {
            let store = AmazonS3Builder::from_env().with_bucket_name("unused").build();
            store.map(|store| store.credentials().clone()).map_err(|error| error.to_string())
        });
        let provider = PROVIDER
            .as_ref()
            .map_err(|why| StateError::Unsupported(format!("the AWS_ variables are wrong: {why}")))?;
        let keys = RUNTIME.block_on(provider.get_credential()).map_err(|error| {
            StateError::Unavailable(format!(
                "there are no keys for AWS; set AWS_ACCESS_KEY_ID, or give the machine a role ({error})"
            ))
        })?;
        Ok(Self {
            id: keys.key_id.clone(),
            secret: keys.secret_key.clone(),
            session_token: keys.token.clone(),
        })
    }
}
