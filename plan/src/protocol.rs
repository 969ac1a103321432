//! What the operator and the workers tell each other.
//!
//! The operator speaks through mounted files. A worker answers on a read-only HTTP port.

use culvert_crds::{AuditHead, Encryption, Opening, StreamJobSpec, WatermarkStatus};
use serde::{Deserialize, Serialize};

use crate::JobName;
use crate::rules::Rules;

/// Everything that the operator mounts into a worker lies under this folder.
pub const MOUNT_ROOT: &str = "/culvert";
/// Holds [`CONFIG_FILE`].
pub const CONFIG_DIR: &str = "config";
/// Holds each Secret value as `<name>/<key>`.
pub const SECRETS_DIR: &str = "secrets";
/// Holds the dictionaries and token keys, each at its [`crate::rules::Source::path`].
pub const MATERIALS_DIR: &str = "materials";
pub const STATE_DIR: &str = "state";
pub const CONFIG_FILE: &str = "job.json";
/// Holds [`TOKEN_FILE`], for a job that logs in to Vault as its pod.
pub const VAULT_DIR: &str = "vault";
pub const TOKEN_FILE: &str = "token";

pub const CONFIG_VERSION: u32 = 1;
pub const STATUS_PORT: u16 = 8080;
pub const STATUS_PATH: &str = "/status";
/// Gives [`crate::details::WorkerDetails`].
pub const DETAILS_PATH: &str = "/details";
pub const READY_PATH: &str = "/readyz";
pub const LIVE_PATH: &str = "/livez";
pub const METRICS_PATH: &str = "/metrics";

/// Each revision has its own. Workers keep their image when the operator is upgraded, and refuse a
/// field that they do not know, so a new field must be left out while it is not in use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkerConfig {
    pub version: u32,
    pub job: JobName,
    /// Only its master keys can change.
    pub spec: StreamJobSpec,
    /// Master keys that some data key may not have been wrapped again from.
    pub earlier_keys: Vec<Encryption>,
    /// Changes with the job's Secrets, so that the pods are touched and get them at once.
    pub secrets_version: String,
    /// What the spec has beside that, for the audit log.
    pub settings: serde_json::Value,
    pub opening: Option<Opening>,
    pub rules: Rules,
    /// Rises with each change of `rules`. A worker never goes back to a lower one.
    pub rules_generation: i64,
    pub trial: Option<Trial>,
    pub orders: Orders,
}

/// The reason of a worker's warning that none of its recent records was valid.
pub const ALL_INVALID: &str = "AllRecordsInvalid";

/// Rules to run beside those in use, on a share of the records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub id: String,
    pub percent: u32,
    pub rules: Rules,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Orders {
    /// Restore, and commit nothing: the revision before may yet come back.
    pub waits: bool,
    pub hold: Option<Hold>,
    /// No hold up to this id pauses anything.
    pub released: i64,
    /// The folders of savepoints, for worker 0 to delete.
    pub delete: Vec<String>,
    pub keys: KeyOrders,
    /// See [`WorkerStatus::held_back`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held_back: Vec<String>,
    /// The audit log has got at least so far.
    pub audit: Option<AuditHead>,
}

/// Each is the version of a data key. Zero leaves it to the worker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyOrders {
    /// For worker 0 to make, and for all to unwrap.
    pub newest: u32,
    /// Every worker has it, so it can be written under.
    pub active: u32,
    /// While it is below `active`, shards rewrite their files and take checkpoints, with or without input.
    pub oldest: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct KeyReport {
    pub newest: u32,
    pub active: u32,
    /// Of the active one, in seconds since 1970.
    pub created: i64,
}

#[derive(Clone, Debug, Default, PartialEq, PartialOrd, Eq, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Saved {
    pub hold: i64,
    pub bytes: u64,
    pub key_versions: Vec<u32>,
}

/// Pause the sources, and then each stateful step once it has caught up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub id: i64,
    /// The folder to write a savepoint to.
    pub savepoint: Option<String>,
    /// With it, workers go on by themselves: once every shard has its snapshot, once the pause gets nowhere,
    /// or at this time in milliseconds. Without it, they save their offsets in `<id>.positions` and wait to be released.
    pub until: Option<i64>,
}

/// Holds coordinates and counts, and never anything from a record or a Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkerStatus {
    /// The digest of the last [`WorkerConfig`] that it has read.
    pub config: String,
    /// The rules that mask its records now.
    pub rules_generation: i64,
    /// Every stage has joined its group. In a check pod: the check has passed.
    pub ready: bool,
    /// It has been told that it need not wait, and has made its epoch the current one.
    pub is_released: bool,
    /// While it waits: how many source partitions and shards it could start on at once.
    pub restored: u32,
    pub troubles: Vec<Trouble>,
    /// Records flow in spite of these.
    pub warnings: Vec<Trouble>,
    pub keys: Option<KeyReport>,
    /// For each of its shards that has found out: the oldest data key that its checkpoints need.
    pub oldest_keys: Vec<u32>,
    /// From worker 0: the digests of the master keys that it has found all data keys wrapped under,
    /// first for the state and then for the audit log.
    pub wrapped_by: Vec<String>,
    pub audit: Option<AuditHead>,
    pub counts: Counts,
    /// Of the whole job, as this worker last saw it.
    pub watermark: Option<WatermarkStatus>,
    pub rules: Vec<RuleCounts>,
    /// The id of the trial that it has compiled.
    pub on_trial: Option<String>,
    pub trial: TrialCounts,
    /// Digests of what databases gave and its own canary held back.
    pub held_back: Vec<String>,
    pub holding: Holding,
    /// The share of the last seconds that its busiest stage spent on records.
    pub busy_percent: u32,
    /// These two come from worker 0.
    pub source: Option<SourceReport>,
    pub deleted: Vec<String>,
}

/// How far a worker has come with holds. Each number is the id of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Holding {
    /// The highest that one of its partitions is paused by.
    pub paused_by: i64,
    /// It has seen all partitions of all stages paused by this one.
    pub at_rest: i64,
    /// Stopping it now would cut a checkpoint off.
    pub is_checkpointing: bool,
    /// This one ran out, or was given up, before all its partitions had paused.
    pub missed: i64,
    /// It has completed a savepoint.
    pub saved: Option<Saved>,
    /// A savepoint cannot be completed, and why.
    pub failed: Option<(i64, String)>,
}

/// Of the whole job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SourceReport {
    pub partitions: u32,
    pub shards: u32,
    /// In source offsets.
    pub lag: u64,
    /// Some stage is more than a few seconds behind.
    pub has_backlog: bool,
}

/// What the rules of a [`Trial`] would have done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TrialCounts {
    pub id: String,
    pub records: u64,
    pub exposed: u64,
    pub rejected: u64,
    /// Records in which they change a field that a stateful step reads.
    pub altered: u64,
    /// Of the rules in use, and of those on trial.
    pub nanos: [u64; 2],
}

impl TrialCounts {
    pub fn time_percent(&self) -> Option<i64> {
        (self.nanos[0] > 0).then(|| (100.0 * self.nanos[1] as f64 / self.nanos[0] as f64) as i64)
    }

    /// The counts of another trial replace these.
    pub fn add(&mut self, other: &TrialCounts) {
        if other.records == 0 {
            return;
        } else if other.id != self.id {
            *self = TrialCounts { id: other.id.clone(), ..TrialCounts::default() };
        }
        let [own, tried] = &mut self.nanos;
        let sums = [&mut self.records, &mut self.exposed, &mut self.rejected, &mut self.altered, own, tried];
        let parts =
            [other.records, other.exposed, other.rejected, other.altered, other.nanos[0], other.nanos[1]];
        sums.into_iter().zip(parts).for_each(|(sum, part)| *sum = sum.saturating_add(part));
    }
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
    /// Each of its `fields`, if it has several, and the records that have a value there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<(String, u64)>,
}

impl RuleCounts {
    pub fn of(masking_rule: &str, rule: &culvert_crds::Rule) -> RuleCounts {
        let (masking_rule, name) = (masking_rule.to_owned(), rule.name.clone());
        let paths =
            rule.fields.iter().filter(|it| it.len() > 1).flatten().map(|path| (path.clone(), 0)).collect();
        RuleCounts { masking_rule, name, revision: crate::digest(rule), records: 0, matches: 0, paths }
    }

    pub fn is_same_rule(&self, other: &RuleCounts) -> bool {
        (&self.masking_rule, &self.revision) == (&other.masking_rule, &other.revision)
    }

    pub fn add_to(self, sums: &mut Vec<RuleCounts>) {
        match sums.iter_mut().find(|sum| sum.is_same_rule(&self)) {
            Some(sum) => {
                sum.records = sum.records.saturating_add(self.records);
                sum.matches = sum.matches.saturating_add(self.matches);
                sum.paths
                    .iter_mut()
                    .zip(self.paths)
                    .for_each(|((_, sum), (_, more))| *sum = sum.saturating_add(more));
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
#[serde(rename_all = "camelCase", default)]
pub struct Counts {
    pub read: u64,
    pub written: u64,
    pub invalid: u64,
    pub late: u64,
    /// They have missed some of their windows, and count in the others.
    pub partly_late: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        self.read += other.read;
        self.written += other.written;
        self.invalid += other.invalid;
        self.late += other.late;
        self.partly_late += other.partly_late;
    }
}
