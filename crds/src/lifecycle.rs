//! The steps of upgrades, savepoints, scaling and canaries. The operator records each in a job's
//! status before it acts on it, and so can die at any point.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::UpgradeMode;

/// One spec, with the pods that are made from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// It is never used twice.
    pub name: String,
    /// Of all in the spec that takes other pods to change.
    pub digest: String,
    pub image: String,
    pub opening: Option<Opening>,
}

/// Asks workers for a new epoch of state. They act on each request once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Opening {
    pub request: String,
    pub cause: OpeningCause,
    /// The URL of the savepoint to fill it from, once that is known.
    pub savepoint: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OpeningCause {
    Upgrade,
    Restore,
    Discard,
    DiscardIfUnfit,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpgradeStatus {
    pub to: Revision,
    pub mode: UpgradeMode,
    pub phase: UpgradePhase,
    pub since: Time,
    /// Since when some new worker has been in trouble.
    pub troubled_since: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpgradePhase {
    Checking,
    Pausing,
    Restoring,
}

/// An upgrade that was given up. The revision before it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailedUpgrade {
    /// Any other generation or digest is tried at once.
    pub generation: i64,
    pub digest: String,
    pub reason: String,
    pub message: String,
    pub retry_at: Option<Time>,
}

/// The workers have been asked to pause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HoldStatus {
    /// Each is higher than the last.
    pub id: i64,
    pub purpose: HoldPurpose,
    pub since: Time,
    pub attempt: i32,
    /// The name and uid of the Savepoint that it is for. That of an upgrade has no uid yet.
    pub savepoint: Option<String>,
    pub savepoint_uid: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HoldPurpose {
    Savepoint,
    Upgrade,
    Suspend,
}

/// How a savepoint has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SavepointOutcome {
    pub name: String,
    pub uid: Option<String>,
    pub time: Time,
    pub url: Option<String>,
    pub size_bytes: Option<i64>,
    #[serde(default)]
    pub key_versions: Vec<u32>,
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Suspension {
    pub since: Time,
    /// Whether the offsets are in `<id>.positions`, where they do not expire.
    pub offsets_saved: bool,
}

/// Why there are as many workers as there are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ScalingStatus {
    /// The count while the job is not suspended.
    pub workers: i32,
    pub reason: String,
    pub message: String,
    /// Of all source topics, and of each stateful step. Zero until a worker has looked.
    pub partitions: i32,
    pub shards: i32,
    /// Since when the load has called for more workers, or for fewer.
    pub overloaded_since: Option<Time>,
    pub underused_since: Option<Time>,
}

/// An edit of the rules, tried on live records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CanaryStatus {
    /// Of the rules on trial, their limits and the rules in use.
    pub digest: String,
    pub masking_rules: Vec<RuleGeneration>,
    pub phase: CanaryPhase,
    pub since: Time,
    /// It lasts until it has reached both of these.
    #[serde(default)]
    pub duration_seconds: i64,
    #[serde(default)]
    pub min_records: i64,
    pub records: i64,
    pub exposed: i64,
    pub rejected: i64,
    /// Records in which it changes a field that a stateful step reads.
    #[serde(default)]
    pub altered: i64,
    /// Its time, as a percentage of that of the rules in use.
    pub time_percent: i64,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CanaryPhase {
    Running,
    Promoted,
    HeldBack,
}

/// A MaskingRule, and one `metadata.generation` of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RuleGeneration {
    pub name: String,
    pub generation: i64,
}

/// A job's data keys are numbered from 1, and none is ever deleted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct KeysStatus {
    /// The version that all is written under, and when it was made.
    pub active: u32,
    pub created: Option<Time>,
    /// One that is on its way to all workers.
    pub next: Option<u32>,
    /// Those that the state in storage and in the shuffle topics may still need.
    pub state: Vec<u32>,
    /// Those that the job's Savepoints need.
    pub savepoints: Vec<u32>,
    /// The last value of the annotation `culvert.dev/rotate-key` that was acted on.
    pub request: Option<String>,
}

impl KeysStatus {
    /// `created` is in seconds since 1970.
    pub fn of(active: u32, created: i64) -> KeysStatus {
        KeysStatus {
            active,
            created: Timestamp::from_second(created).ok().map(Time),
            ..KeysStatus::default()
        }
    }
}

/// The last entry of an audit log. With it, a log that was cut short is noticed.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct AuditHead {
    pub sequence: u64,
    pub hash: String,
}
