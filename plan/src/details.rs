//! What a worker tells the web page, beyond its status. No decision depends on it.
//!
//! It holds coordinates and counts, and never anything from a record or a Secret.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkerDetails {
    pub stages: Vec<StageDetails>,
    /// From worker 0, for the whole job: its partitions, or why it has not seen them lately.
    pub partitions: Vec<Progress>,
    pub lag_unknown: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StageDetails {
    pub stage: usize,
    pub load: Load,
    pub inputs: Vec<OwnedInput>,
}

/// Of the last few seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Load {
    pub in_per_second: f64,
    pub out_per_second: f64,
    /// Commits are left out. Their time hardly depends on the load, so more workers would not shorten it.
    pub busy_percent: u32,
    pub commit_percent: u32,
    /// Paused, as the next stage was too far behind.
    pub backpressure_percent: u32,
}

/// A partition that the group has given to this worker.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OwnedInput {
    pub topic: String,
    pub partition: i32,
    pub wait: Option<Wait>,
    /// Of a shard, since this worker opened it.
    pub checkpoints: Checkpoints,
}

/// Why a worker does not read a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    InvalidRecord,
    /// The next record needs a schema, a database or other rules.
    Dependency,
    /// Of the slowest partition, in event time.
    Ahead,
    Backpressure,
    /// For a savepoint, an upgrade or a suspension.
    Hold,
    Restoring,
    /// It is writing the results of a window.
    Firing,
    /// Its stage keeps failing, and starts again.
    Failing,
    /// Its brokers are away.
    NoLeader,
}

impl Wait {
    /// Whether it ends by itself.
    pub fn is_routine(self) -> bool {
        matches!(self, Wait::Ahead | Wait::Hold | Wait::Restoring | Wait::Firing)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Checkpoints {
    pub last: Option<Checkpoint>,
    /// Since then.
    pub failures: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Checkpoint {
    /// In milliseconds since 1970.
    pub ended: i64,
    pub seconds: f64,
    /// Of all its files, sent now or before.
    pub bytes: u64,
}

/// What the broker knows of one partition that a stage reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Progress {
    pub stage: usize,
    pub topic: String,
    pub partition: i32,
    /// These two are absent until the job has committed an offset.
    pub offset: Option<i64>,
    pub lag: Option<u64>,
    /// In milliseconds since 1970.
    pub watermark: Option<i64>,
    pub idle: bool,
    /// For how long it has had lag without moving, once that is longer than a commit can explain.
    pub stalled_seconds: Option<u64>,
}
