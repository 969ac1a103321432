//! MaskingRule: what is sensitive in a record, and what replaces it.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::MaskingRuleStatus;

/// Says what is sensitive in a record, and what replaces it.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "culvert.dev",
    version = "v1alpha1",
    kind = "MaskingRule",
    namespaced,
    status = "MaskingRuleStatus",
    category = "culvert",
    doc = "Says what is sensitive in a record, and what replaces it.",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct MaskingRuleSpec {
    /// All rules see the original record.
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    /// Appears in status, errors and dead letters.
    pub name: String,
    /// JSONPaths of the fields that the rule covers. The default is the whole record.
    pub fields: Option<Vec<String>>,
    /// Masks what these detectors find. Without this or `regex`, the whole value is masked.
    pub detect: Option<Vec<Detector>>,
    /// Masks what this regular expression matches.
    pub regex: Option<String>,
    pub action: Option<Action>,
    /// Makes a record invalid if this rule masks nothing in it.
    pub required: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Detector {
    ChinaResidentId,
    ChinaMobile,
    PaymentCard,
    Email,
}

/// Exactly one of these fields. The default is `replace: "[REDACTED]"`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    /// The text to put in its place. With `regex`, `$1` and `${name}` insert groups.
    pub replace: Option<String>,
    pub partial: Option<Partial>,
}

/// Turns the letters and digits in between into `*`. If fewer than three would be hidden, all are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Partial {
    #[schemars(range(min = 0))]
    pub keep_first: Option<i32>,
    #[schemars(range(min = 0))]
    pub keep_last: Option<i32>,
}
