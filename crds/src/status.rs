//! What the operator reports.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AuditHead, CanaryPhase, CanaryStatus, Encryption, FailedUpgrade, HoldStatus, KeysStatus, Revision,
    RuleGeneration, SavepointOutcome, ScalingStatus, Suspension, UpgradeStatus,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StreamJobStatus {
    pub observed_generation: i64,
    pub phase: Option<Phase>,
    pub workers: i32,
    /// Workers that run the current revision and have joined the job.
    pub ready_workers: i32,
    /// Selects the workers' pods.
    pub selector: String,
    pub scaling: ScalingStatus,
    /// Whether a worker has ever been ready. From then on, a change of the spec is an upgrade.
    pub has_run: bool,
    /// The one that runs.
    pub revision: Option<Revision>,
    /// The last value of `state.restoreFrom` that was acted on.
    pub restored_from: Option<String>,
    pub upgrade: Option<UpgradeStatus>,
    pub failed_upgrade: Option<FailedUpgrade>,
    pub hold: Option<HoldStatus>,
    /// No hold up to this id pauses the job any more.
    pub released_hold: i64,
    pub suspension: Option<Suspension>,
    /// The last one that was completed.
    pub last_savepoint: Option<SavepointOutcome>,
    /// One whose Savepoint does not show its outcome yet.
    pub unrecorded_savepoint: Option<SavepointOutcome>,
    /// The folders of savepoints that were given up, until workers have deleted them.
    pub abandoned_savepoints: Vec<String>,
    /// The next scheduled savepoint is the first after this time.
    pub scheduled_after: Option<Time>,
    /// The generation of each MaskingRule that all workers run.
    pub masking_rules: Vec<RuleGeneration>,
    pub canary: Option<CanaryStatus>,
    /// The state has been kept through an edit of rules that may feed it.
    pub state_kept: bool,
    /// Digests of what databases gave and a canary held back, so that no worker starts with it.
    pub held_back_lists: Vec<String>,
    pub keys: Option<KeysStatus>,
    /// The master keys that the job needs, as the spec named them. An earlier one can be revoked once it is gone from here.
    #[schemars(schema_with = "list_of_objects")]
    pub master_keys: Vec<Encryption>,
    pub audit: Option<AuditHead>,
    /// Rises each time that the operator gives the workers other rules.
    pub rules_generation: i64,
    pub rules: Vec<RuleStatus>,
    pub records: Option<RecordCounts>,
    pub watermark: Option<WatermarkStatus>,
    /// When `rules`, `records` or `watermark` last changed.
    pub counted_at: Option<Time>,
    /// `Ready`, `Reconciling`, `Stalled`, `RulesMatch` and `Protected`. Their messages say what to do.
    pub conditions: Vec<Condition>,
}

fn list_of_objects(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "array", "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}})
}

/// Committed records, since the workers last started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RecordCounts {
    pub read: i64,
    pub written: i64,
    pub invalid: i64,
    /// They count in no window.
    pub late: i64,
    /// They have missed some of their hopping or cumulating windows, and count in the others.
    pub partly_late: i64,
}

/// How far event time has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct WatermarkStatus {
    /// Absent while `heldBy` has had no record.
    pub time: Option<String>,
    /// The active partition that is furthest behind. Absent while all are idle.
    pub held_by: Option<SourcePartition>,
    pub idle_partitions: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SourcePartition {
    pub topic: String,
    pub partition: i32,
}

/// How often a rule has matched, since the workers last started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RuleStatus {
    pub masking_rule: String,
    pub name: String,
    /// A digest of this one rule. An edit of it starts its counts again.
    pub revision: String,
    /// The records that it has seen.
    pub records: i64,
    /// Those in which it masked something.
    pub matches: i64,
    /// It has not matched once, before a restart either.
    pub never_matched: bool,
    /// Each of its `fields`, if it has several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<PathStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PathStatus {
    pub path: String,
    /// The records that have a value there.
    pub matches: i64,
    /// None has had one, before a restart either.
    pub never_matched: bool,
}

impl RuleStatus {
    pub fn unmatched_paths(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().filter(|it| it.never_matched).map(|it| it.path.as_str())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Pending,
    Starting,
    Running,
    /// For a savepoint. The job goes on by itself.
    Paused,
    Upgrading,
    Suspending,
    Suspended,
    Degraded,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MaskingRuleStatus {
    pub observed_generation: i64,
    pub jobs: Vec<RuleUser>,
    /// The sums over all jobs that use it.
    pub rules: Vec<RuleStatus>,
    /// `Ready`, `Reconciling` and `Stalled`. Their messages say what to do.
    pub conditions: Vec<Condition>,
}

/// A job that runs a MaskingRule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RuleUser {
    pub name: String,
    /// Of the MaskingRule.
    pub generation: i64,
    /// How the current generation's canary stands in that job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary: Option<CanaryPhase>,
}
