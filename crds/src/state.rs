//! Where a job's state is kept, and under which key.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SecretRef;

/// Required by a job with an `aggregate` step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub storage: Storage,
    pub encryption: Encryption,
    pub checkpoint: Option<Checkpoint>,
}

/// Where checkpoints go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Storage {
    /// `s3://bucket/prefix` or `file:///folder`. The job's files go under its id.
    pub url: String,
    /// The URL of an S3-compatible service.
    pub endpoint: Option<String>,
    /// The bucket's region. The default comes from `AWS_REGION`, and else is `us-east-1`.
    pub region: Option<String>,
    pub credentials: Option<AwsCredentials>,
    /// For `file://` on a cluster: a PersistentVolumeClaim that all workers can mount.
    pub claim_name: Option<String>,
}

/// An access key. Without one, the pod's own AWS identity is used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AwsCredentials {
    pub access_key_id: SecretRef,
    pub secret_access_key: SecretRef,
}

/// What wraps the job's data key: exactly one of these fields. There is no plaintext mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Encryption {
    pub aws_kms: Option<AwsKms>,
    /// A master key of at least 32 random bytes.
    pub secret: Option<SecretRef>,
}

/// A symmetric key in AWS KMS.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AwsKms {
    /// The key's id, ARN or alias.
    pub key_id: String,
    /// The default is the region in an ARN, and else comes from `AWS_REGION`.
    pub region: Option<String>,
    pub endpoint: Option<String>,
    pub credentials: Option<AwsCredentials>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    /// How often a shard that has changed is copied to storage. The default is `30s`.
    pub interval: Option<String>,
}
