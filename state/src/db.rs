//! One shard's encrypted RocksDB.

use std::ops::Range;
use std::path::Path;

use culvert_keys::DataKey;
use rocksdb::checkpoint::Checkpoint;
use rocksdb::{
    BlockBasedOptions, Cache, DB, DBCompressionType, InfoLogger, LogLevel, Options, ReadOptions, WriteBatch,
    WriteBufferManager, WriteOptions,
};

use crate::encrypted_env::encrypted_env;
use crate::{Position, StateError};

const FORMAT_VERSION: u8 = 1;
/// Holds the version and the position. Callers' keys are not empty, so none equals it.
const POSITION_KEY: &[u8] = b"";
const BLOCK_CACHE_BYTES: usize = 64 << 20;
const WRITE_BUFFER_BYTES: usize = 64 << 20;

/// The settings and the memory that all shards of a worker share.
pub(crate) fn options(key: &DataKey) -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(&Cache::new_lru_cache(BLOCK_CACHE_BYTES));
    table.set_bloom_filter(10.0, false);
    let mut options = Options::default();
    options.set_env(&encrypted_env(key.clone()));
    // RocksDB writes its LOG file outside the Env, in the clear, and quotes keys in it.
    options.set_info_logger(InfoLogger::new_callback_logger(LogLevel::Fatal, |_, _| {}));
    options.set_block_based_table_factory(&table);
    options
        .set_write_buffer_manager(&WriteBufferManager::new_write_buffer_manager(WRITE_BUFFER_BYTES, false));
    options.set_compression_type(DBCompressionType::Lz4);
    options.create_if_missing(true);
    options
}

/// Changes that reach the database together or not at all.
#[derive(Default)]
pub struct Changes(WriteBatch);

impl Changes {
    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        self.0.put(key, value);
    }

    pub fn delete_range(&mut self, keys: Range<&[u8]>) {
        self.0.delete_range(keys.start, keys.end);
    }
}

pub struct Db(DB);

impl Db {
    pub(crate) fn open(options: &Options, path: &Path) -> Result<Db, StateError> {
        Ok(Db(DB::open(options, path)?))
    }

    /// The position that the state is at, which is the start of the log for an empty one.
    pub fn position(&self) -> Result<Position, StateError> {
        let Some(stored) = self.get(POSITION_KEY)? else {
            return Ok(Position::default());
        };
        match stored.split_first() {
            Some((&FORMAT_VERSION, json)) => serde_json::from_slice(json).ok(),
            _ => None,
        }
        .ok_or_else(|| {
            StateError::damaged("local state", "its format is unknown, so it may be from a newer release")
        })
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        Ok(self.0.get(key)?)
    }

    /// Visits the entries in `keys`, in order, for as long as `visit` returns true.
    pub fn scan(
        &self,
        keys: Range<&[u8]>,
        mut visit: impl FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StateError> {
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound(keys.end);
        options.fill_cache(false);
        let mut entries = self.0.raw_iterator_opt(options);
        entries.seek(keys.start);
        while entries.item().is_some_and(|(key, value)| visit(key, value)) {
            entries.next();
        }
        Ok(entries.status()?)
    }

    /// Brings the state to `position`, which the caller must have committed.
    pub fn write(&self, mut changes: Changes, position: Position) -> Result<(), StateError> {
        let json = serde_json::json!(position).to_string();
        changes.put(POSITION_KEY, &[&[FORMAT_VERSION], json.as_bytes()].concat());
        // The shuffle log is the write-ahead log: a crash loses whole batches, which are replayed.
        let mut options = WriteOptions::default();
        options.disable_wal(true);
        Ok(self.0.write_opt(changes.0, &options)?)
    }

    /// Links the state's files into the new folder `path`, and returns the position of that copy.
    pub(crate) fn snapshot(&self, options: &Options, path: &Path) -> Result<Position, StateError> {
        Checkpoint::new(&self.0)?.create_checkpoint(path)?;
        // Writes go on meanwhile, so only the copy knows which of them it has.
        Db(DB::open_for_read_only(options, path, false)?).position()
    }
}
