//! The steps of a StreamJob.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Exactly one of these fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub mask: Option<Mask>,
    pub filter: Option<Filter>,
    pub select: Option<Select>,
    pub explode: Option<Explode>,
    pub lookup: Option<crate::Lookup>,
    pub deduplicate: Option<Deduplicate>,
    pub aggregate: Option<Aggregate>,
}

/// Masks each record's value, drops other headers and adds the header `culvert.rules`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mask {
    /// Names of MaskingRules in the same namespace.
    pub rules: Vec<String>,
    /// What becomes of the Kafka key, which `rules` do not see.
    pub record_key: RecordKey,
    /// For `recordKey: Mask`: the MaskingRules that mask the key.
    pub key_rules: Option<Vec<String>>,
    /// The headers that pass on, unmasked.
    pub keep_headers: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RecordKey {
    Keep,
    Drop,
    Token,
    Mask,
}

/// Keeps the records for which a condition is true.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Filter {
    /// A SQL condition, such as `amountCents > 0`.
    #[serde(rename = "where")]
    pub condition: String,
}

/// Replaces each record with a JSON object of these fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Select {
    /// Output name to SQL expression.
    pub fields: IndexMap<String, String>,
}

/// Makes one record for each element of an array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Explode {
    /// A SQL expression that gives an array, such as a field or `split(line, ' ')`.
    pub values: String,
    /// The field that each new record holds its element in.
    #[serde(rename = "as")]
    pub alias: String,
}

/// Drops a record if an equal one, near it in time, has been kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Deduplicate {
    /// Ties the step to its state.
    pub name: String,
    /// The SQL expressions whose values make two records equal.
    pub by: Vec<String>,
    /// How near in event time, or else in Kafka timestamps, such as `1h`.
    pub within: String,
    /// The default is `First`, the one that arrives first. `Earliest` keeps the earliest in time, and so
    /// holds each record until the watermark has passed it.
    pub keep: Option<Keep>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Keep {
    #[default]
    First,
    Earliest,
}

/// Computes totals for each group: by window, or else as running totals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Aggregate {
    /// Ties the step to its state.
    pub name: String,
    /// What makes a group: fields, or SQL expressions with `AS name`.
    pub group_by: Option<Vec<String>>,
    /// Output name to a SQL expression over `count`, `count(DISTINCT ...)`, `sum`, `avg`, `min` and `max`.
    pub compute: IndexMap<String, String>,
    pub window: Option<Window>,
    pub late: Option<Late>,
}

/// Exactly one of these fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    pub tumbling: Option<Tumbling>,
    pub hopping: Option<Hopping>,
    pub cumulating: Option<Cumulating>,
    pub session: Option<Session>,
}

/// Back-to-back windows, aligned to the start of 1970.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tumbling {
    /// A duration such as `30s`, `1m` or `1d`.
    pub size: String,
    /// Such as `Europe/Berlin`. Windows then follow its clocks, so a day may have 23 or 25 hours.
    pub time_zone: Option<String>,
}

/// Windows of one size that overlap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hopping {
    pub size: String,
    /// How far each starts after the last.
    pub slide: String,
    /// Windows then follow its clocks.
    pub time_zone: Option<String>,
}

/// Windows that start together and grow by a step, until they have their size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cumulating {
    pub size: String,
    /// `size` must be a multiple of it.
    pub step: String,
    /// Windows then follow its clocks.
    pub time_zone: Option<String>,
}

/// A group's records, up to a pause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    /// A longer pause ends the session.
    pub gap: String,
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
