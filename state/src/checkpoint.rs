//! One shard's checkpoints in storage.
//!
//! Storage has no fencing, so a stale worker may be writing too. That is harmless because no file
//! name is used twice, a manifest is never replaced, and two checkpoints at one position are equal.
//! A worker shares files only among its own checkpoints, and takes those only of positions that it
//! has committed itself, so another's never come between them. A file's name starts with the position
//! that it was sent for, and a worker deletes only those from before its own last checkpoint. So nobody
//! deletes a file that a later owner's checkpoint is about to name. An earlier owner's can lose files, and then does not count.

use std::collections::{BTreeMap, BTreeSet};

use culvert_keys::{FILE_HEADER_BYTES, Purpose, random};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use crate::{Incoming, Lineage, Position, Snapshot, StateError, Store};

/// A file is stored as parts of this size, each sealed alone, which bounds memory.
const PART_BYTES: u64 = 4 << 20;

const FILES: &str = "files";

/// The parts of each file, by RocksDB's name for it.
type Files = BTreeMap<String, Vec<String>>;

#[derive(Serialize, Deserialize)]
struct Manifest {
    position: Position,
    files: Files,
    /// The oldest data key that its files need, or the log after it. Without one, the first.
    #[serde(default)]
    oldest_key: u32,
}

/// What one open database has sent to storage, in failed tries too.
#[derive(Default)]
pub(crate) struct Sent {
    /// The parts and the size of each.
    tables: BTreeMap<String, (Vec<String>, u64)>,
    last_manifest: Option<Position>,
    /// Of the files that it names.
    pub bytes: u64,
}

pub(crate) struct Checkpoints<'a> {
    pub store: &'a Store,
    pub lineage: &'a Lineage,
    pub step: &'a str,
    pub shard: u32,
}

impl Checkpoints<'_> {
    fn path(&self, within: &str) -> String {
        format!("{}/{}/shard-{}/{within}", self.lineage.epoch.name, self.step, self.shard)
    }

    fn manifest_path(&self, position: Position) -> String {
        self.path(&format!("checkpoints/{:020}-{:020}.json", position.offset, position.fired))
    }

    /// Newest first.
    pub async fn list(&self) -> Result<Vec<Position>, StateError> {
        let position = |name: &String| read_position(name.strip_suffix(".json")?);
        let names = self.store.files.list(&self.path("checkpoints")).await?;
        let mut positions: Vec<_> = names.iter().filter_map(position).collect();
        positions.sort_by(|a, b| b.cmp(a));
        Ok(positions)
    }

    async fn manifest(&self, position: Position) -> Result<Manifest, StateError> {
        self.lineage.load_file(self.store, &self.manifest_path(position)).await
    }

    /// Stores a snapshot, unless its position has a checkpoint. Table files never change, so those
    /// that were `sent` before are not sent again.
    pub async fn upload(
        &self,
        snapshot: &dyn Snapshot,
        (position, log_key): (Position, u32),
        sent: &mut Sent,
    ) -> Result<(), StateError> {
        let existing = self.list().await?;
        if existing.contains(&position) {
            return Ok(());
        }
        // Whoever deleted that manifest may have deleted its files too.
        if sent.last_manifest.is_some_and(|last| !existing.contains(&last)) {
            *sent = Sent::default();
        }
        let (names, mut files) = (snapshot.names()?, Files::new());
        sent.tables.retain(|name, _| names.contains(name));
        let (mut oldest_key, mut all_bytes) = (log_key, 0);
        for name in names {
            let start = block_in_place(|| snapshot.read(&name, 0, FILE_HEADER_BYTES as u64))?;
            oldest_key =
                self.lineage.keys.key_of(&start).map_or(oldest_key, |(version, _)| version.min(oldest_key));
            let (parts, bytes) = match sent.tables.get(&name) {
                Some(table) => table.clone(),
                None => self.upload_file(snapshot, &name, position).await?,
            };
            if name.ends_with(".sst") && !sent.tables.contains_key(&name) {
                // A file that the disk has spoilt would spoil every checkpoint from here on.
                block_in_place(|| snapshot.verify(&name))?;
                sent.tables.insert(name.clone(), (parts.clone(), bytes));
            }
            files.insert(name, parts);
            all_bytes += bytes;
        }
        let path = self.manifest_path(position);
        self.lineage.store(self.store, &path, &Manifest { position, files, oldest_key }).await?;
        (sent.last_manifest, sent.bytes) = (Some(position), all_bytes);
        Ok(())
    }

    async fn upload_file(
        &self,
        snapshot: &dyn Snapshot,
        file: &str,
        Position { offset, fired }: Position,
    ) -> Result<(Vec<String>, u64), StateError> {
        let (mut parts, mut bytes, mut is_whole) = (Vec::new(), 0, false);
        while !is_whole {
            let _leave = self.store.transfer().await;
            let name = format!("{FILES}/{offset}-{fired}.{}", hex::encode(random::<16>()));
            let path = self.path(&name);
            let sealed = block_in_place(|| {
                let part = snapshot.read(file, bytes, PART_BYTES)?;
                bytes += part.len() as u64;
                is_whole = (part.len() as u64) < PART_BYTES;
                Ok::<_, StateError>(self.lineage.keys.seal(Purpose::Storage, &path, &part))
            })?;
            self.store.files.put(&path, sealed, false).await?;
            parts.push(name);
        }
        Ok((parts, bytes))
    }

    pub async fn download(&self, position: Position, to: &mut dyn Incoming) -> Result<(), StateError> {
        for (file, parts) in self.manifest(position).await?.files {
            for name in parts {
                let (_leave, path) = (self.store.transfer().await, self.path(&name));
                let part = self.lineage.keys.open(Purpose::Storage, &path, &self.store.require(&path).await?);
                let part = part.map_err(|error| StateError::damaged(&path, error))?;
                block_in_place(|| to.append(&file, &part))?;
            }
        }
        Ok(())
    }

    /// After the checkpoint at `own`: drops all but the newest `retain` that are whole, and the files of those
    /// and of uploads that were cut off. Once there are so many, returns the oldest, and the oldest key that they need.
    pub async fn prune(
        &self,
        retain: usize,
        own: Position,
        sent: &Sent,
    ) -> Result<Option<(Position, u32)>, StateError> {
        let positions = self.list().await?;
        // The shard has a newer owner, which may be deleting files.
        if positions.first() != Some(&own) {
            return Ok(None);
        }
        let stored = self.store.files.list(&self.path(FILES)).await?;
        let stored = BTreeSet::from_iter(stored.iter().map(|name| format!("{FILES}/{name}")));
        let mut needed = BTreeSet::from_iter(sent.tables.values().flat_map(|(parts, _)| parts.clone()));
        let (mut retained, mut oldest_key) = (Vec::new(), u32::MAX);
        for position in positions {
            if retained.len() == retain {
                self.store.files.delete(&self.manifest_path(position)).await?;
                continue;
            }
            let manifest = match self.manifest(position).await {
                Err(StateError::Damaged { .. }) => continue,
                manifest => manifest?,
            };
            let parts = BTreeSet::from_iter(manifest.files.into_values().flatten());
            if parts.is_subset(&stored) {
                retained.push(position);
                oldest_key = oldest_key.min(manifest.oldest_key.max(1));
            }
            needed.extend(parts);
        }
        // A name without a position is from the first release.
        let is_over =
            |name: &str| name.split_once('.').and_then(|(start, _)| read_position(start)) < Some(own);
        for name in stored.difference(&needed).filter(|name| is_over(&name[FILES.len() + 1..])) {
            self.store.files.delete(&self.path(name)).await?;
        }
        self.store.files.delete_unfinished(&self.path(FILES), &is_over);
        Ok(retained.get(retain - 1).map(|oldest| (*oldest, oldest_key)))
    }
}

fn read_position(text: &str) -> Option<Position> {
    let (offset, fired) = text.split_once('-')?;
    Some(Position { offset: offset.parse().ok()?, fired: fired.parse().ok()? })
}
