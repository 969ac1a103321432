//! Opens the newest usable state of a shard, and checkpoints it.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::block_in_place;

use crate::checkpoint::{Checkpoints, Sent};
use crate::{Completed, Cut, Db, Disk, Incoming, Lineage, Position, Snapshot, StateError, Store, seed};

/// The shards of one step, as one worker sees them.
pub struct Shards {
    store: Store,
    lineage: Lineage,
    step: String,
    disk: Box<dyn Disk>,
    retain: usize,
    /// Held while a shard is open. A checkpoint may keep it open after its owner has let go.
    slots: Vec<Arc<Mutex<Slot>>>,
}

#[derive(Default)]
struct Slot {
    distrusted: AtomicBool,
}

/// An open shard.
pub struct ShardState {
    pub db: Box<dyn Db>,
    shard: u32,
    sent: Arc<Mutex<Sent>>,
    /// The version of the key of the last record that was applied.
    pub log_key: AtomicU32,
    /// The oldest key that its checkpoints need. Zero is not known.
    pub oldest_key: Arc<AtomicU32>,
    // After `db`, so that it is released after the database has closed.
    slot: OwnedMutexGuard<Slot>,
}

/// A checkpoint that is in storage.
#[derive(Clone, Copy, Debug)]
pub struct Stored {
    pub bytes: u64,
    /// No retained checkpoint needs the log before this offset.
    pub trim_before: Option<i64>,
}

impl ShardState {
    /// Has the next recovery discard the local files, after they failed in use.
    pub fn distrust(&self) {
        self.slot.distrusted.store(true, Ordering::Relaxed);
    }
}

impl Shards {
    /// It keeps `retain` checkpoints of each shard.
    pub fn new(store: Store, lineage: Lineage, step: &str, disk: Box<dyn Disk>, retain: usize) -> Shards {
        let slots = (0..lineage.epoch.shards).map(|_| Arc::default()).collect();
        Shards { store, lineage, step: step.to_owned(), disk, retain, slots }
    }

    fn checkpoints(&self, shard: u32) -> Checkpoints<'_> {
        Checkpoints { store: &self.store, lineage: &self.lineage, step: &self.step, shard }
    }

    pub async fn newest_checkpoint(&self, shard: u32) -> Result<Option<Position>, StateError> {
        Ok(self.checkpoints(shard).list().await?.first().copied())
    }

    /// Opens the newest state from which the log, which starts at `first_offset`, leads to
    /// `committed`: local, from a checkpoint, or else the epoch's first. The caller replays the log from there.
    pub async fn recover(
        &self,
        shard: u32,
        first_offset: i64,
        committed: Position,
    ) -> Result<ShardState, StateError> {
        let slot = self.slots[shard as usize].clone().lock_owned().await;
        let usable = Position { offset: first_offset, fired: 0 }..=committed;
        if slot.distrusted.load(Ordering::Relaxed) {
            block_in_place(|| self.disk.wipe(shard))?;
            slot.distrusted.store(false, Ordering::Relaxed);
        }
        let (mut db, mut at) = block_in_place(|| self.open_local(shard, &usable))?;
        let stored = match self.checkpoints(shard).list().await {
            Err(error) if usable.contains(&at) => {
                tracing::warn!(step = self.step, shard, %error, "using local state without looking for a newer checkpoint");
                Vec::new()
            }
            other => other?,
        };
        for &position in stored.iter().filter(|position| usable.contains(position)) {
            if position > at
                && let Some(incoming) = self.download(shard, position).await?
            {
                (db, at) = block_in_place(|| {
                    drop(db);
                    incoming.install().and_then(|()| self.open(shard))
                })?;
                tracing::info!(step = self.step, shard, offset = at.offset, "restored from a checkpoint");
            }
        }
        if !usable.contains(&at) {
            let overtaken =
                stored.first() > Some(&committed) || self.checkpoints(shard).list().await? != stored;
            let step = self.step.clone();
            return Err(if overtaken {
                StateError::Overtaken { step, shard }
            } else {
                StateError::Lost { step, shard }
            });
        }
        if at == Position::default() && self.lineage.epoch.is_seeded {
            // Without a position, nothing shows that what is there is whole.
            (db, _) = block_in_place(|| {
                drop(db);
                self.disk.wipe(shard).and_then(|()| self.open(shard))
            })?;
            seed::plant((&self.store, &self.lineage), (&self.step, shard), &*db).await?;
            tracing::info!(step = self.step, shard, "restored from a savepoint");
        }
        Ok(ShardState {
            db,
            shard,
            sent: Arc::default(),
            log_key: AtomicU32::default(),
            oldest_key: Arc::default(),
            slot,
        })
    }

    fn open(&self, shard: u32) -> Result<(Box<dyn Db>, Position), StateError> {
        self.disk.open(shard).and_then(|db| db.position().map(|position| (db, position)))
    }

    /// State that is of no use is replaced with an empty one.
    fn open_local(
        &self,
        shard: u32,
        usable: &RangeInclusive<Position>,
    ) -> Result<(Box<dyn Db>, Position), StateError> {
        match self.open(shard) {
            Ok((db, position)) if usable.contains(&position) || position == Position::default() => {
                return Ok((db, position));
            }
            Ok(_) => {}
            Err(error) => tracing::warn!(step = self.step, shard, %error, "discarding local state"),
        }
        self.disk.wipe(shard)?;
        Ok((self.disk.open(shard)?, Position::default()))
    }

    async fn download(
        &self,
        shard: u32,
        position: Position,
    ) -> Result<Option<Box<dyn Incoming>>, StateError> {
        let mut incoming = self.disk.incoming(shard)?;
        match self.checkpoints(shard).download(position, &mut *incoming).await {
            Err(error @ StateError::Damaged { .. }) => {
                tracing::warn!(step = self.step, shard, %error, "skipping a checkpoint");
                Ok(None)
            }
            other => other.map(|()| Some(incoming)),
        }
    }

    /// Frees the disk of a shard that has gone to another worker.
    pub async fn discard(&self, shard: u32) -> Result<(), StateError> {
        let _slot = self.slots[shard as usize].lock().await;
        block_in_place(|| self.disk.wipe(shard))
    }

    /// Adds a shard to a savepoint. Returns the savepoint's size and key versions, if that has completed it.
    pub async fn save(
        &self,
        cut: &Cut,
        shard: u32,
        snapshot: Box<dyn Snapshot>,
    ) -> Result<Option<Completed>, StateError> {
        cut.write_shard((&self.store, &self.lineage), (&self.step, shard), snapshot).await
    }

    /// Copies the shard to storage while it stays in use. The caller has committed its position.
    pub async fn checkpoint(&self, state: Arc<ShardState>) -> Result<Stored, StateError> {
        let (position, snapshot) = block_in_place(|| state.db.snapshot())?;
        let (checkpoints, sent) = (self.checkpoints(state.shard), state.sent.clone());
        let (log_key, oldest_key) = (state.log_key.load(Ordering::Relaxed), state.oldest_key.clone());
        drop(state);
        let mut sent = sent.lock().await;
        checkpoints.upload(&*snapshot, (position, log_key), &mut sent).await?;
        tracing::debug!(
            step = self.step,
            shard = checkpoints.shard,
            offset = position.offset,
            "stored a checkpoint"
        );
        let retained = checkpoints.prune(self.retain, position, &sent).await?;
        retained.inspect(|(_, key)| oldest_key.store(*key, Ordering::Relaxed));
        Ok(Stored { bytes: sent.bytes, trim_before: retained.map(|(oldest, _)| oldest.offset) })
    }

    /// Writes the files that are under an earlier key again, one at a time, so that it can be cancelled.
    pub async fn rewrite(state: Arc<ShardState>) -> Result<(), StateError> {
        while block_in_place(|| state.db.rewrite_one())? {
            tokio::task::yield_now().await;
        }
        Ok(())
    }
}
