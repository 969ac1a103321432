//! MaskingRule: what is sensitive in a record, and what replaces it.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Database, Empty, Format, MaskingRuleStatus, SecretRef};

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
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct MaskingRuleSpec {
    /// All rules see the original record.
    #[serde(default)]
    #[schemars(length(max = 500))]
    pub rules: Vec<Rule>,
    /// JSONPaths, matched exactly. Every other field is removed, unless a rule masks its whole value.
    pub keep_only: Option<Vec<String>>,
    /// The key of `token` and `encrypt`: at least 32 bytes.
    pub token_key: Option<SecretRef>,
    /// The rules are accepted only if these pass.
    pub tests: Option<Vec<RuleTest>>,
    pub canary: Option<Canary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirm: Option<Confirm>,
}

impl MaskingRuleSpec {
    /// All that workers need of it. Only they see a database, so only they can test and try what it gives.
    pub fn bare(&self) -> MaskingRuleSpec {
        match self.rules.iter().any(Rule::reads_database) {
            true => MaskingRuleSpec { confirm: None, ..self.clone() },
            false => MaskingRuleSpec { tests: None, canary: None, confirm: None, ..self.clone() },
        }
    }
}

impl Rule {
    /// Of words, or of patterns.
    pub fn list(&self) -> Option<&Dictionary> {
        self.dictionary.as_ref().or(self.regex_from.as_ref())
    }

    pub fn reads_database(&self) -> bool {
        self.list().is_some_and(|list| list.database.is_some())
    }
}

/// Lets through an edit that running jobs hold back. Their status gives the value, which fits that one edit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Confirm {
    /// The edit is meant to show values that were hidden.
    pub exposure: Option<String>,
    /// Jobs keep their state, though the edit changes the fields that it is kept by.
    pub keep_state: Option<String>,
    /// The `tokenKey` is meant to be another, which changes every token.
    pub token_key: Option<String>,
}

/// A running job first tries an edit beside the rules in use, and discards that output. Left out, it does
/// so with these defaults, unless the edit can only hide more.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Canary {
    /// The share of records that it is tried on, after each worker's first 1,000. The default is 10.
    #[schemars(range(min = 1, max = 100))]
    pub percent: Option<i32>,
    /// The default is `1m`.
    pub duration: Option<String>,
    /// It goes on until it has seen so many. The default is 100.
    #[schemars(range(min = 0))]
    pub min_records: Option<i32>,
    /// How many records may show a value that the rules in use hide. The default is 0.
    #[schemars(range(min = 0))]
    pub max_exposed: Option<i32>,
    /// How many records it may reject that the rules in use accept. The default is 0.
    #[schemars(range(min = 0))]
    pub max_rejected: Option<i32>,
    /// The time that it may take, as a percentage of that of the rules in use. The default is 500.
    #[schemars(range(min = 100))]
    pub max_time_percent: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    /// Appears in status, errors and dead letters.
    pub name: String,
    /// JSONPaths of the fields that the rule covers. The default is the whole record.
    pub fields: Option<Vec<String>>,
    /// JSONPaths, matched exactly, that this rule skips.
    pub except: Option<Vec<String>>,
    /// Masks what these detectors find. Without this, `regex`, `regexFrom` or `dictionary`, the whole value is masked.
    pub detect: Option<Vec<Detector>>,
    /// Masks what this regular expression matches.
    pub regex: Option<String>,
    /// Masks what any of a list of regular expressions matches.
    pub regex_from: Option<Dictionary>,
    /// Masks the words of a list.
    pub dictionary: Option<Dictionary>,
    pub action: Option<Action>,
    /// Makes a record invalid if this rule masks nothing in it.
    pub required: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Detector {
    ChinaResidentId,
    ChinaMobile,
    PaymentCard,
    Iban,
    Email,
    Phone,
    UsSsn,
    IpAddress,
}

/// A list with one entry on each line, or in each row. Exactly one of `secret`, `configMap` and `database`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dictionary {
    pub secret: Option<SecretRef>,
    /// One value of a ConfigMap in the same namespace.
    pub config_map: Option<SecretRef>,
    pub database: Option<Database>,
    /// With `database`: a `SELECT` of one column.
    pub query: Option<String>,
    /// How often that runs. The default is `1m`.
    pub interval: Option<String>,
}

/// Exactly one of these fields. The default is `replace: "[REDACTED]"`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    /// The text to put in its place. With `regex`, `$1` and `${name}` insert groups.
    pub replace: Option<String>,
    pub partial: Option<Partial>,
    /// A keyed token that cannot be reversed.
    pub token: Option<Keyed>,
    /// A ciphertext that `culvert reveal` reverses.
    pub encrypt: Option<Keyed>,
    pub generalize: Option<Generalize>,
    /// Removes the field, or cuts the match out of its text. Written as `remove: {}`.
    pub remove: Option<Empty>,
}

/// Turns the letters, digits and symbols in between into `*`. If fewer than three would be hidden, all are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Partial {
    #[schemars(range(min = 0))]
    pub keep_first: Option<i32>,
    #[schemars(range(min = 0))]
    pub keep_last: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Keyed {
    /// Equal values give equal results wherever `tokenKey` and this are equal. The default is `default`.
    pub domain: Option<String>,
}

/// Exactly one of these fields. A value of another kind becomes `[REDACTED]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Generalize {
    /// A date becomes its year or month.
    pub date: Option<DateUnit>,
    /// A number is rounded down to a multiple of this.
    #[schemars(range(min = 1))]
    pub bucket: Option<i64>,
    pub network: Option<Network>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DateUnit {
    Year,
    Month,
}

/// An IP address becomes its network, which has a prefix of this many bits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Network {
    /// The default is 24.
    pub ipv4: Option<i32>,
    /// The default is 48.
    pub ipv6: Option<i32>,
}

/// A made-up record, and what the rules must make of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RuleTest {
    pub name: String,
    /// For `Csv`, a header and its rows. For `Avro` and `Protobuf`, the JSON form.
    pub input: String,
    /// The default is `Json`.
    pub format: Option<Format>,
    /// For `Avro` and `Protobuf`: a schema that the record must fit, before and after.
    pub schema: Option<String>,
    /// The exact result.
    pub output: Option<String>,
    /// In place of `output`: the record must be refused.
    pub invalid: Option<bool>,
}
