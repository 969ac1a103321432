//! Where a job's state is kept, and under which key.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PersistentVolumeClaimSpec;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{SecretRef, VaultKey};

/// Required by a job with an `aggregate` or `deduplicate` step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub storage: Storage,
    pub encryption: Encryption,
    pub checkpoint: Option<Checkpoint>,
    /// How many workers can share a stateful step. The default is the partition count of the largest
    /// source topic at the first start.
    #[schemars(range(min = 1, max = 1000))]
    pub shards: Option<i32>,
    pub volume: Option<Volume>,
    pub rocksdb: Option<RocksDb>,
    pub savepoints: Option<Savepoints>,
    pub restore_from: Option<RestoreFrom>,
}

/// The savepoints that the operator takes by itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Savepoints {
    /// Five cron fields, in UTC.
    pub schedule: Option<String>,
    /// How many scheduled ones are kept, and how many of upgrades. The default is 3.
    #[schemars(range(min = 1, max = 1000))]
    pub retain: Option<i32>,
}

/// Replaces the job's state and offsets with those of a savepoint, once for each new value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RestoreFrom {
    /// A Savepoint in the same namespace.
    pub savepoint: Option<String>,
    /// In place of `savepoint`. It is reached with the endpoint and credentials of `storage`.
    pub url: Option<String>,
    /// For another job's savepoint: that job's master key.
    pub encryption: Option<Encryption>,
}

/// Where checkpoints go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Storage {
    /// `s3://bucket/prefix`, `gs://bucket/prefix`, `az://container/prefix` or `file:///folder`.
    /// The job's files go under its id.
    pub url: String,
    /// The URL of a compatible service, in place of the cloud's own.
    pub endpoint: Option<String>,
    /// For `s3://`. The default comes from `AWS_REGION`, and else is `us-east-1`.
    pub region: Option<String>,
    /// For `az://`: the storage account.
    pub account: Option<String>,
    pub credentials: Option<StorageCredentials>,
    /// For `file://` on a cluster: a PersistentVolumeClaim that all workers can mount.
    pub claim_name: Option<String>,
}

/// Without them, the pod's own cloud identity is used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StorageCredentials {
    /// For `s3://`.
    pub access_key_id: Option<SecretRef>,
    /// For `s3://`.
    pub secret_access_key: Option<SecretRef>,
    /// For `gs://`: a service account's key file, which is JSON.
    pub service_account_key: Option<SecretRef>,
    /// For `az://`.
    pub account_key: Option<SecretRef>,
}

/// An access key. Without one, the pod's own AWS identity is used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AwsCredentials {
    pub access_key_id: SecretRef,
    pub secret_access_key: SecretRef,
}

/// What wraps the job's data keys: exactly one of `awsKms`, `vault` and `secret`. There is no plaintext mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Encryption {
    pub aws_kms: Option<AwsKms>,
    /// A master key of at least 32 random bytes.
    pub secret: Option<SecretRef>,
    pub vault: Option<VaultKey>,
    /// How old a data key gets before there is a new one. The default is `90d`.
    pub rotate_every: Option<String>,
}

/// A job with state has an audit log by default, in its storage and under its master key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Audit {
    pub storage: Option<Storage>,
    pub encryption: Option<Encryption>,
    /// How often each worker writes which offsets it has masked. The default is `1m`.
    pub interval: Option<String>,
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    /// How often a shard that has changed is copied to storage. The default is `30s`.
    pub interval: Option<String>,
    /// The least time from the end of one to the start of the next. The default is `15s`, or half
    /// of a shorter interval.
    pub min_pause: Option<String>,
    /// One that takes longer has failed. The default is `10m`.
    pub timeout: Option<String>,
    /// How many may fail in a row before the job is reported as degraded. The default is 3.
    pub tolerable_failures: Option<i32>,
    /// How many are kept for each shard. The default is 3.
    pub retain: Option<i32>,
}

/// A template for each worker's PersistentVolumeClaim, which keeps local state across restarts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    pub metadata: Option<VolumeMetadata>,
    pub spec: PersistentVolumeClaimSpec,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VolumeMetadata {
    pub labels: Option<BTreeMap<String, String>>,
    pub annotations: Option<BTreeMap<String, String>>,
}

/// Tunes RocksDB. Sizes read `512Ki`, `64Mi` or `2Gi`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RocksDb {
    /// For all shards of a worker together. The default is about a fifth of its memory.
    pub block_cache_size: Option<String>,
    /// For all shards of a worker together. The default is about an eighth of its memory.
    pub write_buffer_size: Option<String>,
    /// The size of a table file. The default is `32Mi`.
    pub target_file_size: Option<String>,
    /// For `Level`: the size of the smallest sorted level. The default is `128Mi`.
    pub level_base_size: Option<String>,
    /// For `Level`: how many times larger each level is than the last. The default is 10.
    pub level_size_multiplier: Option<i32>,
    /// The default is `Level`. `Universal` rewrites less, and can take twice the disk.
    pub compaction_style: Option<CompactionStyle>,
    /// How many flushed files start a compaction. The default is 4.
    pub compaction_trigger: Option<i32>,
    /// How many flushes and compactions run at once. The default is 2.
    pub background_jobs: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CompactionStyle {
    Level,
    Universal,
}
