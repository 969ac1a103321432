//! What the operator and the workers tell each other.
//!
//! The operator speaks through mounted files. A worker answers on a read-only HTTP port.

use std::collections::BTreeMap;

use culvert_crds::{StreamJobSpec, WatermarkStatus};
use serde::{Deserialize, Serialize};

use crate::JobName;
use crate::rules::RuleSpecs;

/// Everything that the operator mounts into a worker lies under this folder.
pub const MOUNT_ROOT: &str = "/culvert";
/// Holds [`CONFIG_FILE`] and, for a job with state, [`KEY_FILE`].
pub const CONFIG_DIR: &str = "config";
/// Holds each Secret value as `<name>/<key>`.
pub const SECRETS_DIR: &str = "secrets";
/// Holds the dictionaries and token keys, each at its [`crate::rules::Source::path`].
pub const MATERIALS_DIR: &str = "materials";
pub const STATE_DIR: &str = "state";
pub const CONFIG_FILE: &str = "job.json";
pub const KEY_FILE: &str = "key.json";

pub const CONFIG_VERSION: u32 = 1;
pub const STATUS_PORT: u16 = 8080;
pub const STATUS_PATH: &str = "/status";
pub const READY_PATH: &str = "/readyz";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerConfig {
    pub version: u32,
    pub job: JobName,
    pub spec: StreamJobSpec,
    /// Names `spec`. A pod is told its own, as its mounted files can be older or newer than it.
    pub revision: String,
    pub rules: RuleSpecs,
    /// The digest of each dictionary and key, by its path. The rules passed their tests with these.
    pub materials: BTreeMap<String, String>,
    /// Rises with each change of `rules` or `materials`. A worker never goes back to a lower one.
    pub rules_generation: i64,
}

/// Holds coordinates and counts, and never anything from a record or a Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerStatus {
    /// The rules that mask its records now.
    pub rules_generation: i64,
    /// Every stage has joined its group.
    pub ready: bool,
    pub troubles: Vec<Trouble>,
    pub counts: Counts,
    /// Of the whole job, as this worker last saw it.
    pub watermark: Option<WatermarkStatus>,
    pub rules: Vec<RuleCounts>,
}

/// What one rule did in committed transactions, since the process started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleCounts {
    pub masking_rule: String,
    pub name: String,
    pub revision: String,
    pub records: u64,
    pub matches: u64,
}

impl RuleCounts {
    pub fn of(masking_rule: &str, rule: &culvert_crds::Rule) -> RuleCounts {
        let (masking_rule, name) = (masking_rule.to_owned(), rule.name.clone());
        RuleCounts { masking_rule, name, revision: crate::digest(rule), records: 0, matches: 0 }
    }

    pub fn is_same_rule(&self, other: &RuleCounts) -> bool {
        (&self.masking_rule, &self.revision) == (&other.masking_rule, &other.revision)
    }

    pub fn add_to(self, sums: &mut Vec<RuleCounts>) {
        match sums.iter_mut().find(|sum| sum.is_same_rule(&self)) {
            Some(sum) => {
                sum.records = sum.records.saturating_add(self.records);
                sum.matches = sum.matches.saturating_add(self.matches);
            }
            None => sums.push(self),
        }
    }
}

/// Something that holds the job up, until it passes or a person acts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trouble {
    /// One word in CamelCase, as a condition's reason.
    pub reason: String,
    pub message: String,
}

impl Trouble {
    pub fn new(reason: &str, message: impl ToString) -> Trouble {
        Trouble { reason: reason.to_owned(), message: message.to_string() }
    }
}

/// Records in committed transactions, since the process started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub read: u64,
    pub written: u64,
    pub invalid: u64,
    pub late: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        self.read += other.read;
        self.written += other.written;
        self.invalid += other.invalid;
        self.late += other.late;
    }
}
