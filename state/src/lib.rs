//! A job's state: one encrypted RocksDB for each shard, and its checkpoints and savepoints in object storage.

mod audit;
mod checkpoint;
mod cloud;
mod disk;
mod encrypted_env;
mod epoch;
mod error;
mod keys;
mod parts;
mod rocks;
mod savepoint;
mod seed;
mod shards;
mod store;

pub use audit::AuditLog;
pub use bytes::Bytes;
pub use disk::{Changes, Db, Disk, Entries, Incoming, Snapshot};
pub use epoch::{Epoch, FIRST_EPOCH_FILE, History, Lineage};
pub use error::StateError;
pub use keys::{KeyFolder, Unwrapped, ring_of};
pub use parts::{Index, Part};
pub use rocks::Rocks;
pub use savepoint::{Completed, Cut, Savepoint, SealedSavepoint};
pub use seed::Seeder;
pub use shards::{ShardState, Shards, Stored};
pub use store::{Backend, Reply, Store};

use serde::{Deserialize, Serialize};

/// How far a shard has come through its log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// One past the offset of the last record that was applied.
    pub offset: i64,
    /// The number of results since the start of that record.
    pub fired: u64,
}
