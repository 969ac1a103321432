//! AWS KMS and Secrets Manager. Without credentials of the job's own, the SDK's standard chain finds the pod's.

use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_kms::config::{Credentials, Region};
use aws_sdk_kms::error::ProvideErrorMetadata;
use aws_sdk_kms::primitives::Blob;
use culvert_crds::{AwsCredentials, AwsSecret};
use culvert_plan::SecretValues;
use futures::FutureExt;

use crate::KeyError;
use crate::http::with_causes;
use crate::service::{Context, Reply, Wrapper};

const TIMEOUT: Duration = Duration::from_secs(15);
const KMS: &str = "AWS KMS";
pub(crate) const SECRETS_MANAGER: &str = "AWS Secrets Manager";

async fn config(
    (service, resource): (&'static str, &str),
    [region, endpoint]: [&Option<String>; 2],
    credentials: &Option<AwsCredentials>,
    secrets: &SecretValues,
) -> Result<SdkConfig, KeyError> {
    let mut loader =
        aws_config::from_env().timeout_config(TimeoutConfig::builder().operation_timeout(TIMEOUT).build());
    let in_arn = resource.strip_prefix("arn:").and_then(|arn| arn.split(':').nth(2));
    if let Some(region) = region.as_deref().or(in_arn) {
        loader = loader.region(Region::new(region.to_owned()));
    }
    if let Some(credentials) = credentials {
        let (id, secret) = secrets.access_key(credentials)?;
        loader = loader.credentials_provider(Credentials::new(id, secret, None, None, "Secret"));
    }
    if let Some(endpoint) = endpoint {
        loader = loader.endpoint_url(endpoint);
    }
    let no_region = || KeyError::Service {
        service,
        action: format!("find `{resource}`"),
        cause: "it has no region; set `region`".to_owned(),
    };
    Some(loader.load().await).filter(|config| config.region().is_some()).ok_or_else(no_region)
}

fn failed(
    service: &'static str,
    action: String,
    error: &(impl ProvideErrorMetadata + std::error::Error),
) -> KeyError {
    let cause = match error.code() {
        // The lines after the first can quote the request, with its session token.
        Some(code) => {
            format!("{code}: {}", error.message().and_then(|it| it.lines().next()).unwrap_or("no details"))
        }
        None => with_causes(error),
    };
    KeyError::Service { service, action, cause }
}

pub(crate) struct AwsKms {
    client: aws_sdk_kms::Client,
    key_id: String,
}

impl AwsKms {
    pub async fn new(spec: &culvert_crds::AwsKms, secrets: &SecretValues) -> Result<AwsKms, KeyError> {
        let config =
            config((KMS, &spec.key_id), [&spec.region, &spec.endpoint], &spec.credentials, secrets).await?;
        Ok(AwsKms { client: aws_sdk_kms::Client::new(&config), key_id: spec.key_id.clone() })
    }
}

impl Wrapper for AwsKms {
    fn name(&self) -> &'static str {
        "awsKms"
    }

    fn wrap<'a>(&'a self, plain: &'a [u8], context: &'a Context) -> Reply<'a> {
        let request = self.client.encrypt().key_id(&self.key_id).plaintext(Blob::new(plain));
        async move {
            let reply =
                request.set_encryption_context(Some(context.clone().into_iter().collect())).send().await;
            let reply = reply
                .map_err(|error| failed(KMS, format!("wrap a data key under `{}`", self.key_id), &error))?;
            reply.ciphertext_blob.map(Blob::into_inner).ok_or(KeyError::Damaged)
        }
        .boxed()
    }

    /// Names the key, or whoever can write to storage could slip in a data key of their own.
    fn unwrap<'a>(&'a self, wrapped: &'a [u8], context: &'a Context) -> Reply<'a> {
        let request = self.client.decrypt().key_id(&self.key_id).ciphertext_blob(Blob::new(wrapped));
        async move {
            let reply =
                request.set_encryption_context(Some(context.clone().into_iter().collect())).send().await;
            let reply = reply.map_err(|error| {
                failed(KMS, format!("unwrap the data key under `{}`", self.key_id), &error)
            })?;
            reply.plaintext.map(Blob::into_inner).ok_or(KeyError::Damaged)
        }
        .boxed()
    }
}

pub(crate) async fn secret(spec: &AwsSecret, secrets: &SecretValues) -> Result<String, KeyError> {
    let config = config(
        (SECRETS_MANAGER, &spec.secret_id),
        [&spec.region, &spec.endpoint],
        &spec.credentials,
        secrets,
    )
    .await?;
    let reply = aws_sdk_secretsmanager::Client::new(&config)
        .get_secret_value()
        .secret_id(&spec.secret_id)
        .send()
        .await;
    let reply =
        reply.map_err(|error| failed(SECRETS_MANAGER, format!("read `{}`", spec.secret_id), &error))?;
    Ok(reply.secret_string.unwrap_or_default())
}
