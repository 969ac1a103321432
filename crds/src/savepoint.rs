//! Savepoint: a copy of a job's state and offsets that depends on no other file.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Applying it copies a job's state and offsets to the job's storage.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "culvert.dev",
    version = "v1alpha1",
    kind = "Savepoint",
    namespaced,
    status = "SavepointStatus",
    category = "culvert",
    doc = "Applying it copies a job's state and offsets to the job's storage.",
    printcolumn = r#"{"name":"Job","type":"string","jsonPath":".spec.job"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Bytes","type":"integer","jsonPath":".status.sizeBytes"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"URL","type":"string","priority":1,"jsonPath":".status.url"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct SavepointSpec {
    /// A StreamJob in the same namespace. Immutable.
    #[schemars(length(min = 1, max = 44))]
    pub job: String,
    /// What becomes of the files when this resource is deleted. The default is `Retain`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    Retain,
    Delete,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SavepointStatus {
    pub observed_generation: i64,
    pub phase: Option<SavepointPhase>,
    /// For `state.restoreFrom.url`.
    pub url: Option<String>,
    /// When the job was paused for it.
    pub time: Option<Time>,
    pub size_bytes: Option<i64>,
    /// The data keys that it is sealed with. It holds them, wrapped.
    pub key_versions: Vec<u32>,
    /// `Ready`, `Reconciling` and `Stalled`. Their messages say what to do.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SavepointPhase {
    Pending,
    InProgress,
    Completed,
    Failed,
}

impl SavepointStatus {
    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Some(SavepointPhase::Completed | SavepointPhase::Failed))
    }
}
