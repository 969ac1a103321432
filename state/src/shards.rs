//! Opens the newest usable state of a shard, and checkpoints it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tempfile::TempDir;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::block_in_place;

use crate::checkpoint::{Checkpoints, Manifest};
use crate::{Db, Lineage, Position, StateError, Store, db};

/// The shards of one epoch, as one worker sees them.
pub struct Shards {
    store: Store,
    lineage: Lineage,
    options: rocksdb::Options,
    folder: PathBuf,
    /// Held while a shard is open. A checkpoint may keep it open after its owner has let go.
    slots: Vec<Arc<Mutex<Slot>>>,
}

#[derive(Default)]
struct Slot {
    distrusted: AtomicBool,
}

/// An open shard.
pub struct ShardState {
    pub db: Db,
    shard: u32,
    /// The last checkpoint made from, or restored into, this very database.
    base: Arc<Mutex<Option<Manifest>>>,
    // After `db`, so that it is released after the database has closed.
    slot: OwnedMutexGuard<Slot>,
}

impl ShardState {
    /// Has the next recovery discard the local files, after they failed in use.
    pub fn distrust(&self) {
        self.slot.distrusted.store(true, Ordering::Relaxed);
    }
}

impl Shards {
    /// Keeps local state under `root`, which no other process may be using.
    pub fn new(store: Store, lineage: Lineage, root: &Path) -> Result<Shards, StateError> {
        let folder = root.join(&lineage.epoch.name);
        // What a crash left half done.
        remove(&folder.join("scratch"))?;
        std::fs::create_dir_all(folder.join("scratch")).map_err(StateError::disk(&folder))?;
        Ok(Shards {
            options: db::options(&lineage.key),
            slots: (0..lineage.epoch.shards).map(|_| Arc::default()).collect(),
            store,
            lineage,
            folder,
        })
    }

    pub fn lineage(&self) -> &Lineage {
        &self.lineage
    }

    fn checkpoints(&self, shard: u32) -> Checkpoints<'_> {
        Checkpoints { store: &self.store, lineage: &self.lineage, shard }
    }

    fn scratch(&self) -> Result<TempDir, StateError> {
        TempDir::new_in(self.folder.join("scratch")).map_err(StateError::disk(&self.folder))
    }

    pub async fn newest_checkpoint(&self, shard: u32) -> Result<Option<Position>, StateError> {
        Ok(self.checkpoints(shard).list().await?.first().copied())
    }

    /// Opens the newest state at or before `committed`: local, from a checkpoint, or else empty.
    /// The caller replays the log from there.
    pub async fn recover(&self, shard: u32, committed: Position) -> Result<ShardState, StateError> {
        let slot = self.slots[shard as usize].clone().lock_owned().await;
        let path = self.folder.join(format!("shard-{shard}"));
        if slot.distrusted.swap(false, Ordering::Relaxed) {
            remove(&path)?;
        }
        let mut local = block_in_place(|| self.open_local(&path, committed));
        let local_position = local.as_ref().map(|(_, position)| *position);
        let stored = match self.checkpoints(shard).list().await {
            Err(error) if local.is_some() => {
                tracing::warn!(shard, %error, "using local state without looking for a newer checkpoint");
                Vec::new()
            }
            other => other?,
        };
        let mut base = None;
        for position in
            stored.into_iter().filter(|&position| position <= committed && Some(position) > local_position)
        {
            let scratch = self.scratch()?;
            match self.checkpoints(shard).download(position, scratch.path()).await {
                Err(error @ StateError::Damaged { .. }) => {
                    tracing::warn!(shard, %error, "skipping a checkpoint")
                }
                other => {
                    base = Some(other?);
                    local = None;
                    remove(&path)?;
                    std::fs::rename(scratch.keep(), &path).map_err(StateError::disk(&path))?;
                    tracing::info!(shard, offset = position.offset, "restored from a checkpoint");
                    break;
                }
            }
        }
        let db = match local {
            Some((db, _)) => db,
            None => {
                if base.is_none() {
                    remove(&path)?;
                }
                block_in_place(|| Db::open(&self.options, &path))?
            }
        };
        Ok(ShardState { db, shard, base: Arc::new(Mutex::new(base)), slot })
    }

    fn open_local(&self, path: &Path, committed: Position) -> Option<(Db, Position)> {
        if !path.exists() {
            return None;
        }
        let opened =
            Db::open(&self.options, path).and_then(|db| db.position().map(|position| (db, position)));
        let opened = opened.inspect_err(|error| tracing::warn!(%error, "discarding local state"));
        opened.ok().filter(|(_, position)| *position != Position::default() && *position <= committed)
    }

    /// Copies the shard to storage while it stays in use. Returns the offset, if there is one,
    /// before which no retained checkpoint needs the log.
    pub async fn checkpoint(&self, state: Arc<ShardState>) -> Result<Option<i64>, StateError> {
        let scratch = self.scratch()?;
        let folder = scratch.path().join("snapshot");
        let position = block_in_place(|| state.db.snapshot(&self.options, &folder))?;
        let (checkpoints, base) = (self.checkpoints(state.shard), state.base.clone());
        drop(state);
        let mut base = base.lock().await;
        if let Some(manifest) = checkpoints.upload(&folder, position, base.as_ref()).await? {
            tracing::debug!(shard = checkpoints.shard, offset = position.offset, "stored a checkpoint");
            *base = Some(manifest);
        }
        Ok(checkpoints.prune().await?.map(|oldest| oldest.offset))
    }
}

fn remove(folder: &Path) -> Result<(), StateError> {
    match std::fs::remove_dir_all(folder) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(StateError::disk(folder)(error)),
        _ => Ok(()),
    }
}
