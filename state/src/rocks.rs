//! The local disk: one encrypted RocksDB for each shard.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use culvert_keys::{FILE_HEADER_BYTES, KeyRing};
use culvert_plan::RocksDb;
use culvert_plan::memory::Budget;
use rocksdb::checkpoint::Checkpoint;
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, BottommostLevelCompaction, Cache, CompactOptions, DB,
    DBCompactionStyle, DBCompressionType, InfoLogger, LogLevel, Options, ReadOptions, WriteBatch,
    WriteBufferManager, WriteOptions,
};
use tempfile::TempDir;

use crate::encrypted_env::{encrypted_env, table_is_whole};
use crate::{Changes, Db, Disk, Entries, Incoming, Position, Snapshot, StateError};

/// The settings and the memory that all shards of a worker share.
pub struct Rocks {
    options: Options,
    buffers: WriteBufferManager,
    keys: KeyRing,
}

impl Rocks {
    pub fn new(keys: &KeyRing, tuning: &RocksDb, budget: &Budget) -> Arc<Rocks> {
        let mut table = BlockBasedOptions::default();
        table.set_block_cache(&Cache::new_lru_cache(budget.block_cache));
        table.set_bloom_filter(10.0, false);
        // Indexes and filters grow with the state, so they count against the cache, in small pieces.
        table.set_cache_index_and_filter_blocks(true);
        table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
        table.set_partition_filters(true);
        let (mut options, buffers) =
            (Options::default(), WriteBufferManager::new_write_buffer_manager(budget.write_buffers, false));
        options.create_if_missing(true);
        options.set_env(&encrypted_env(keys.clone()));
        // RocksDB writes its LOG file outside the Env, in the clear, and quotes keys in it.
        options.set_info_logger(InfoLogger::new_callback_logger(LogLevel::Fatal, |_, _| {}));
        options.set_block_based_table_factory(&table);
        options.set_compression_type(DBCompressionType::Lz4);
        options.set_write_buffer_manager(&buffers);
        options.set_write_buffer_size(budget.write_buffers);
        options.set_compaction_readahead_size(256 << 10);
        // So that it, too, is soon written again after a rotation. It quotes keys.
        options.set_max_manifest_file_size(1);
        options.set_manifest_preallocation_size(64 << 10);
        options.set_max_file_opening_threads(1);
        options.set_target_file_size_base(tuning.target_file as u64);
        options.set_max_bytes_for_level_base(tuning.level_base as u64);
        options.set_max_bytes_for_level_multiplier(tuning.level_multiplier.into());
        options.set_compaction_style(if tuning.universal {
            DBCompactionStyle::Universal
        } else {
            DBCompactionStyle::Level
        });
        options.set_level_zero_file_num_compaction_trigger(tuning.compaction_trigger.cast_signed());
        options.set_max_background_jobs(tuning.background_jobs.cast_signed());
        Arc::new(Rocks { options, buffers, keys: keys.clone() })
    }

    /// No other process may be using `folder`.
    pub fn disk(self: &Arc<Rocks>, folder: &Path) -> Result<Box<dyn Disk>, StateError> {
        // What a crash left half done.
        remove(&folder.join(SCRATCH))?;
        Ok(Box::new(Folder { rocks: self.clone(), path: folder.to_owned() }))
    }
}

const SCRATCH: &str = "scratch";
const SNAPSHOT: &str = "snapshot";

#[derive(Clone)]
struct Folder {
    rocks: Arc<Rocks>,
    path: PathBuf,
}

impl Folder {
    fn shard(&self, shard: u32) -> PathBuf {
        self.path.join(format!("shard-{shard}"))
    }

    fn scratch(&self) -> Result<TempDir, StateError> {
        let path = self.path.join(SCRATCH);
        fs::create_dir_all(&path).and_then(|()| TempDir::new_in(&path)).map_err(StateError::disk(&self.path))
    }
}

impl Disk for Folder {
    fn open(&self, shard: u32) -> Result<Box<dyn Db>, StateError> {
        Ok(Box::new(Open { db: DB::open(&self.rocks.options, self.shard(shard))?, folder: self.clone() }))
    }

    fn wipe(&self, shard: u32) -> Result<(), StateError> {
        remove(&self.shard(shard))
    }

    fn incoming(&self, shard: u32) -> Result<Box<dyn Incoming>, StateError> {
        Ok(Box::new(Download { scratch: self.scratch()?, target: self.shard(shard) }))
    }
}

struct Open {
    db: DB,
    folder: Folder,
}

impl Db for Open {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        Ok(self.db.get(key)?)
    }

    fn scan(&self, keys: Range<&[u8]>) -> Entries<'_> {
        let mut options = ReadOptions::default();
        options.set_iterate_range(keys.start..keys.end);
        let entries = self.db.iterator_opt(rocksdb::IteratorMode::Start, options);
        Box::new(entries.map(|entry| Ok(entry.map(|(key, value)| (key.into(), value.into()))?)))
    }

    fn write(&self, fill: &mut dyn FnMut(&mut dyn Changes)) -> Result<(), StateError> {
        let (mut batch, mut options) = (WriteBatch::default(), WriteOptions::default());
        fill(&mut batch);
        // The shuffle log is the write-ahead log.
        options.disable_wal(true);
        self.db.write_opt(batch, &options)?;
        // RocksDB's own way to keep to this limit can stall one shard for ever on another's memory.
        let buffers = &self.folder.rocks.buffers;
        if buffers.get_usage() > buffers.get_buffer_size() / 2 {
            self.db.flush()?;
        }
        Ok(())
    }

    fn rewrite_one(&self) -> Result<bool, StateError> {
        let keys = &self.folder.rocks.keys;
        let is_old = |file: &rocksdb::LiveFile| {
            let (mut start, path) =
                ([0; FILE_HEADER_BYTES], self.db.path().join(file.name.trim_start_matches('/')));
            File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
                && keys.key_of(&start).is_some_and(|(version, _)| version < keys.active().0)
        };
        let Some(file) = self.db.live_files()?.into_iter().find(is_old) else { return Ok(false) };
        let mut options = CompactOptions::default();
        options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        // The crate gives the empty key, which is the first, as no key.
        self.db.compact_range_opt(file.start_key.as_ref(), file.end_key.as_ref(), &options);
        Ok(self.db.live_files()?.iter().all(|other| other.name != file.name))
    }

    fn snapshot(&self) -> Result<(Position, Box<dyn Snapshot>), StateError> {
        let scratch = self.folder.scratch()?;
        Checkpoint::new(&self.db)?.create_checkpoint(scratch.path().join(SNAPSHOT))?;
        let db = DB::open_for_read_only(&self.folder.rocks.options, scratch.path().join(SNAPSHOT), false)?;
        let copy = Open { db, folder: self.folder.clone() };
        Ok((<dyn Db>::position(&copy)?, Box::new(Links { copy, scratch })))
    }
}

impl Changes for WriteBatch {
    fn put(&mut self, key: &[u8], value: &[u8]) {
        WriteBatch::put(self, key, value);
    }

    fn delete(&mut self, key: &[u8]) {
        WriteBatch::delete(self, key);
    }

    fn delete_range(&mut self, keys: Range<&[u8]>) {
        WriteBatch::delete_range(self, keys.start, keys.end);
    }
}

struct Links {
    copy: Open,
    scratch: TempDir,
}

impl Links {
    fn folder(&self) -> PathBuf {
        self.scratch.path().join(SNAPSHOT)
    }
}

impl Snapshot for Links {
    fn names(&self) -> Result<Vec<String>, StateError> {
        let name =
            |entry: std::io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        let names =
            fs::read_dir(self.folder()).and_then(|entries| entries.map(name).collect::<Result<Vec<_>, _>>());
        let mut names = names.map_err(StateError::disk(&self.folder()))?;
        // Nothing reads it, and it stays under the key that the shard was opened with.
        names.retain(|name| !name.starts_with("OPTIONS-"));
        Ok(names)
    }

    fn read(&self, name: &str, offset: u64, length: u64) -> Result<Vec<u8>, StateError> {
        let (path, mut bytes) = (self.folder().join(name), Vec::new());
        let read = File::open(&path).and_then(|mut file| {
            bytes.reserve_exact(file.metadata()?.len().saturating_sub(offset).min(length) as usize);
            file.seek(SeekFrom::Start(offset))?;
            file.take(length).read_to_end(&mut bytes)
        });
        read.map(|_| bytes).map_err(StateError::disk(&path))
    }

    fn scan(&self, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<(), StateError> {
        let mut options = ReadOptions::default();
        options.fill_cache(false);
        options.set_readahead_size(256 << 10);
        let mut entries = self.copy.db.raw_iterator_opt(options);
        entries.seek(from);
        while entries.item().is_some_and(|(key, value)| visit(key, value)) {
            entries.next();
        }
        Ok(entries.status()?)
    }

    fn verify(&self, name: &str) -> Result<(), StateError> {
        match table_is_whole(self.copy.folder.rocks.keys.clone(), &self.folder().join(name)) {
            true => Ok(()),
            false => Err(StateError::RocksDb(format!("a wrong checksum in {name}"))),
        }
    }
}

struct Download {
    scratch: TempDir,
    target: PathBuf,
}

impl Incoming for Download {
    fn append(&mut self, name: &str, bytes: &[u8]) -> Result<(), StateError> {
        let path = self.scratch.path().join(name);
        let file = File::options().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_data()))
            .map_err(StateError::disk(&self.target))
    }

    fn install(self: Box<Self>) -> Result<(), StateError> {
        remove(&self.target)?;
        fs::rename(self.scratch.keep(), &self.target).map_err(StateError::disk(&self.target))
    }
}

fn remove(folder: &Path) -> Result<(), StateError> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(StateError::disk(folder)(error)),
        _ => Ok(()),
    }
}
