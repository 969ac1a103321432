//! The steps of a StreamJob.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Exactly one of these fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub mask: Option<Mask>,
    pub explode: Option<Explode>,
    pub aggregate: Option<Aggregate>,
}

/// Masks each record's value, drops other headers and adds the header `culvert.rules`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mask {
    /// Names of MaskingRules in the same namespace.
    pub rules: Vec<String>,
    /// What becomes of the Kafka key, which rules do not see.
    pub record_key: RecordKey,
    /// The headers that pass on, unmasked.
    pub keep_headers: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RecordKey {
    Keep,
    Drop,
    Token,
}

/// Makes one record for each element of an array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Explode {
    /// An expression that gives an array: a field, or `split(field, 'separator')`.
    pub values: String,
    /// The field that each new record holds its element in.
    #[serde(rename = "as")]
    pub alias: String,
}

/// Computes totals for each group: by window, or else as running totals. It is the last step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Aggregate {
    /// Ties the step to its state.
    pub name: String,
    /// The fields whose values make a group.
    pub group_by: Option<Vec<String>>,
    /// Output name to `count(*)`, `count(field)` or `sum(field)`.
    pub compute: IndexMap<String, String>,
    pub window: Option<Window>,
    pub late: Option<Late>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    pub tumbling: Tumbling,
}

/// Back-to-back windows, aligned to 1970-01-01T00:00:00Z.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tumbling {
    /// A duration such as `30s`, `1m` or `1d`.
    pub size: String,
}

/// What becomes of a record whose window has ended. A window requires exactly one of these fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Late {
    /// Writes it to this topic, as the steps before left it.
    pub topic: Option<String>,
    /// Discards it. Written as `drop: {}`.
    pub drop: Option<Empty>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Empty {}
