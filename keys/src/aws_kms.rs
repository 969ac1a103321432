//! The two AWS KMS calls that a job needs.

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_sdk_kms::Client;
use aws_sdk_kms::config::{Credentials, Region};
use aws_sdk_kms::error::ProvideErrorMetadata;
use aws_sdk_kms::primitives::Blob;
use aws_sdk_kms::types::DataKeySpec;
use culvert_plan::SecretValues;

use crate::KeyError;
use crate::service::Context;

const TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct AwsKms {
    client: Client,
    key_id: String,
}

impl AwsKms {
    pub async fn new(spec: &culvert_crds::AwsKms, secrets: &SecretValues) -> Result<AwsKms, KeyError> {
        let timeouts = TimeoutConfig::builder().operation_timeout(TIMEOUT).build();
        let mut loader = aws_config::from_env().timeout_config(timeouts);
        let in_arn = spec.key_id.strip_prefix("arn:").and_then(|arn| arn.split(':').nth(2));
        if let Some(region) = spec.region.as_deref().or(in_arn) {
            loader = loader.region(Region::new(region.to_owned()));
        }
        if let Some(credentials) = &spec.credentials {
            let (id, secret) = secrets.access_key(credentials)?;
            loader = loader.credentials_provider(Credentials::new(id, secret, None, None, "Secret"));
        }
        if let Some(endpoint) = &spec.endpoint {
            loader = loader.endpoint_url(endpoint);
        }
        let config = loader.load().await;
        config.region().ok_or(KeyError::NoRegion)?;
        Ok(AwsKms { client: Client::new(&config), key_id: spec.key_id.clone() })
    }

    pub async fn generate(&self, context: &Context) -> Result<Vec<u8>, KeyError> {
        let request = self
            .client
            .generate_data_key_without_plaintext()
            .key_id(&self.key_id)
            .key_spec(DataKeySpec::Aes256);
        let reply = request.set_encryption_context(Some(context.clone().into_iter().collect())).send().await;
        let reply = reply.map_err(|error| self.failed("make a data key", &error))?;
        reply.ciphertext_blob.map(Blob::into_inner).ok_or(KeyError::Damaged)
    }

    /// Names the key, or whoever can write to storage could slip in a data key of their own.
    pub async fn decrypt(&self, ciphertext: &[u8], context: &Context) -> Result<Vec<u8>, KeyError> {
        let request = self.client.decrypt().key_id(&self.key_id).ciphertext_blob(Blob::new(ciphertext));
        let reply = request.set_encryption_context(Some(context.clone().into_iter().collect())).send().await;
        let reply = reply.map_err(|error| self.failed("unwrap the data key", &error))?;
        reply.plaintext.map(Blob::into_inner).ok_or(KeyError::Damaged)
    }

    fn failed(
        &self,
        action: &'static str,
        error: &(impl ProvideErrorMetadata + std::error::Error),
    ) -> KeyError {
        let cause = match error.code() {
            // The lines after the first can quote the request, with its session token.
            Some(code) => format!(
                "{code}: {}",
                error.message().and_then(|it| it.lines().next()).unwrap_or("no details")
            ),
            None => {
                let causes = std::iter::successors(error.source(), |cause| cause.source());
                causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
            }
        };
        KeyError::Kms { action, key_id: self.key_id.clone(), cause }
    }
}
