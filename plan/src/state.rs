//! Where a job keeps its state, and how.

use std::path::PathBuf;
use std::time::Duration;

use culvert_crds::{AwsCredentials, AwsKms, SecretRef, VaultKey, Volume};
use jiff::Timestamp;
use jiff::tz::Offset;

#[derive(Clone, Debug)]
pub struct State {
    pub storage: Storage,
    pub master_key: MasterKey,
    pub rotate_every: Duration,
    pub checkpoints: Checkpointing,
    pub shards: Option<u32>,
    pub volume: Option<Volume>,
    pub rocksdb: RocksDb,
    pub savepoint_schedule: Option<Schedule>,
    pub savepoints_retained: usize,
    pub restore: Option<Restore>,
}

#[derive(Clone, Debug)]
pub struct Audit {
    pub storage: Storage,
    pub master_key: MasterKey,
    pub rotate_every: Duration,
    pub interval: Duration,
}

#[derive(Clone, Debug)]
pub struct Restore {
    pub from: RestoreSource,
    /// Of the job that took the savepoint, if that is another.
    pub master_key: Option<MasterKey>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RestoreSource {
    Savepoint(String),
    Url(String),
}

impl Restore {
    /// What has to change for it to act again.
    pub fn value(&self) -> &str {
        let (RestoreSource::Savepoint(value) | RestoreSource::Url(value)) = &self.from;
        value
    }
}

#[derive(Clone, Debug)]
pub struct Schedule(pub(crate) croner::Cron);

impl Schedule {
    /// In seconds since 1970.
    pub fn first_after(&self, seconds: i64) -> Option<i64> {
        let after = Offset::UTC.to_datetime(Timestamp::from_second(seconds).ok()?);
        Some(Offset::UTC.to_timestamp(self.0.find_next_occurrence(&after, false).ok()?).ok()?.as_second())
    }
}

/// The folder, under a job's own, that its savepoints are in.
pub const SAVEPOINTS: &str = "savepoints";

#[derive(Clone, Copy, Debug)]
pub struct Checkpointing {
    pub interval: Duration,
    pub min_pause: Duration,
    pub timeout: Duration,
    pub tolerable_failures: u32,
    pub retain: usize,
}

/// Sizes are in bytes. Those left open follow from the [`crate::memory::Budget`].
#[derive(Clone, Copy, Debug)]
pub struct RocksDb {
    pub block_cache: Option<usize>,
    pub write_buffers: Option<usize>,
    pub target_file: usize,
    pub level_base: usize,
    pub level_multiplier: u32,
    pub universal: bool,
    pub compaction_trigger: u32,
    pub background_jobs: u32,
}

#[derive(Clone, Debug)]
pub enum Storage {
    Bucket { cloud: Cloud, bucket: String, prefix: String, endpoint: Option<String> },
    Folder { path: PathBuf, claim_name: Option<String> },
}

/// Without credentials, the pod's own identity is used.
#[derive(Clone, Debug)]
pub enum Cloud {
    S3 { region: Option<String>, credentials: Option<AwsCredentials> },
    Google { service_account_key: Option<SecretRef> },
    Azure { account: String, account_key: Option<SecretRef> },
}

impl Cloud {
    pub(crate) fn scheme(&self) -> &'static str {
        match self {
            Cloud::S3 { .. } => "s3",
            Cloud::Google { .. } => "gs",
            Cloud::Azure { .. } => "az",
        }
    }
}

impl Storage {
    /// Which place it is, apart from how it is reached.
    pub fn identity(&self) -> String {
        match self {
            Storage::Bucket { cloud, bucket, prefix, .. } => match cloud {
                Cloud::S3 { .. } => format!("s3://{bucket}/{prefix}"),
                Cloud::Google { .. } => format!("gs://{bucket}/{prefix}"),
                Cloud::Azure { account, .. } => format!("az://{account}/{bucket}/{prefix}"),
            },
            Storage::Folder { claim_name, .. } => format!("claim {claim_name:?}"),
        }
    }

    /// What the URL of each of a job's savepoints starts with. The name of its folder follows.
    pub fn savepoints_url(&self, job_id: &str) -> String {
        let root = match self {
            Storage::Bucket { cloud, bucket, prefix, .. } => {
                format!("{}://{bucket}/{prefix}", cloud.scheme())
            }
            Storage::Folder { path, .. } => {
                url::Url::from_file_path(path).map(String::from).unwrap_or_default()
            }
        };
        format!("{}/{job_id}/{SAVEPOINTS}/", root.trim_end_matches('/'))
    }

    pub fn secrets(&self) -> Vec<&SecretRef> {
        let Storage::Bucket { cloud, .. } = self else { return Vec::new() };
        match cloud {
            Cloud::S3 { credentials, .. } => access_key(credentials).collect(),
            Cloud::Google { service_account_key: key } | Cloud::Azure { account_key: key, .. } => {
                key.iter().collect()
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub enum MasterKey {
    AwsKms(AwsKms),
    Vault(VaultKey),
    Secret(SecretRef),
}

impl MasterKey {
    /// Which key it is, apart from how it is reached.
    pub fn identity(&self) -> String {
        match self {
            MasterKey::AwsKms(kms) => format!("awsKms {}", kms.key_id),
            MasterKey::Vault(vault) => {
                format!("vault {}/{}", vault.mount.as_deref().unwrap_or("transit"), vault.key)
            }
            MasterKey::Secret(secret) => format!("secret {}/{}", secret.name, secret.key),
        }
    }

    pub fn secrets(&self) -> Vec<&SecretRef> {
        match self {
            MasterKey::AwsKms(kms) => access_key(&kms.credentials).collect(),
            MasterKey::Vault(vault) => vault.server().secrets().collect(),
            MasterKey::Secret(secret) => vec![secret],
        }
    }

    pub fn needs_pod_token(&self) -> bool {
        matches!(self, MasterKey::Vault(vault) if vault.kubernetes.is_some())
    }
}

pub(crate) fn access_key(credentials: &Option<AwsCredentials>) -> impl Iterator<Item = &SecretRef> {
    credentials.iter().flat_map(|pair| [&pair.access_key_id, &pair.secret_access_key])
}
