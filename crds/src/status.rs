//! What the operator reports.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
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
    /// `Ready`, `Reconciling` and `Stalled`. Their messages say what to do.
    pub conditions: Vec<Condition>,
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
    /// `Ready`, `Reconciling` and `Stalled`. Their messages say what to do.
    pub conditions: Vec<Condition>,
}
