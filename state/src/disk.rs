//! What is needed of a worker's local disk. RocksDB gives it, and so does the simulation's model.

use std::ops::Range;

use crate::{Position, StateError};

/// Version 2 has only added tables, so version 1 is read as it is.
const FORMAT_VERSION: u8 = 2;
/// Holds the version and the position. Callers' keys are not empty, so none equals it.
const POSITION_KEY: &[u8] = b"";

/// Keys and values, in the order of the keys.
pub type Entries<'a> = Box<dyn Iterator<Item = Result<(Vec<u8>, Vec<u8>), StateError>> + 'a>;

/// Holds the shards of one step.
pub trait Disk: Send + Sync {
    /// A shard that is not there opens empty.
    fn open(&self, shard: u32) -> Result<Box<dyn Db>, StateError>;

    fn wipe(&self, shard: u32) -> Result<(), StateError>;

    fn incoming(&self, shard: u32) -> Result<Box<dyn Incoming>, StateError>;
}

/// One shard's sorted map.
pub trait Db: Send + Sync {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError>;

    fn scan(&self, keys: Range<&[u8]>) -> Entries<'_>;

    /// The changes arrive together or not at all. A crash may lose the last batches.
    fn write(&self, fill: &mut dyn FnMut(&mut dyn Changes)) -> Result<(), StateError>;

    /// Writes one table file again that is under a key before the active one. Says whether that has helped.
    fn rewrite_one(&self) -> Result<bool, StateError>;

    /// Writes may go on meanwhile, so only the copy knows its position.
    fn snapshot(&self) -> Result<(Position, Box<dyn Snapshot>), StateError>;
}

pub trait Changes {
    fn put(&mut self, key: &[u8], value: &[u8]);

    fn delete(&mut self, key: &[u8]);

    fn delete_range(&mut self, keys: Range<&[u8]>);
}

/// A shard's files as they were at one moment. While it is open, a `.sst` name keeps its content.
pub trait Snapshot: Send + Sync {
    fn names(&self) -> Result<Vec<String>, StateError>;

    /// Fewer bytes only at the end of the file.
    fn read(&self, name: &str, offset: u64, length: u64) -> Result<Vec<u8>, StateError>;

    /// Visits the entries from a key on, in order, until `visit` returns false.
    fn scan(&self, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<(), StateError>;

    /// Checks a `.sst` file against its own checksums.
    fn verify(&self, name: &str) -> Result<(), StateError>;
}

/// A shard's files on their way from storage.
pub trait Incoming: Send {
    fn append(&mut self, name: &str, bytes: &[u8]) -> Result<(), StateError>;

    /// Puts them in place of the shard, which must be closed.
    fn install(self: Box<Self>) -> Result<(), StateError>;
}

impl dyn Db {
    /// The position that the state is at, which is the start of the log for an empty one.
    pub fn position(&self) -> Result<Position, StateError> {
        read_position(self.get(POSITION_KEY)?)
    }

    /// Brings the state to `position`, which the caller must have committed.
    pub fn advance(
        &self,
        position: Position,
        mut fill: impl FnMut(&mut dyn Changes),
    ) -> Result<(), StateError> {
        let json = serde_json::json!(position).to_string();
        self.write(&mut |changes| {
            fill(changes);
            changes.put(POSITION_KEY, &[&[FORMAT_VERSION], json.as_bytes()].concat());
        })
    }
}

fn read_position(stored: Option<Vec<u8>>) -> Result<Position, StateError> {
    let position = match stored.as_deref() {
        None => Some(Position::default()),
        Some([1..=FORMAT_VERSION, json @ ..]) => serde_json::from_slice(json).ok(),
        Some(_) => None,
    };
    position.ok_or_else(|| {
        StateError::damaged("local state", "its format is unknown, so it may be from a newer release")
    })
}
