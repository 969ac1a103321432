//! What the operator reports.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StreamJobStatus {
    pub observed_generation: i64,
    pub phase: Option<Phase>,
    /// Workers that run the current spec and have joined the job.
    pub ready_workers: i32,
    /// Whether a worker has ever been ready. From then on, a change that the job's state cannot
    /// follow is refused.
    pub has_run: bool,
    /// Rises each time that the operator gives the workers other rules.
    pub rules_generation: i64,
    pub rules: Vec<RuleStatus>,
    pub records: Option<RecordCounts>,
    pub watermark: Option<WatermarkStatus>,
    /// When `rules`, `records` or `watermark` last changed.
    pub counted_at: Option<Time>,
    /// `Ready`, `Reconciling`, `Stalled` and `RulesMatch`. Their messages say what to do.
    pub conditions: Vec<Condition>,
}

/// Committed records, since the workers last started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RecordCounts {
    pub read: i64,
    pub written: i64,
    pub invalid: i64,
    pub late: i64,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Pending,
    Starting,
    Running,
    Degraded,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MaskingRuleStatus {
    pub observed_generation: i64,
    /// The sums over all jobs that use it.
    pub rules: Vec<RuleStatus>,
    /// `Ready`, `Reconciling` and `Stalled`. Their messages say what to do.
    pub conditions: Vec<Condition>,
}
