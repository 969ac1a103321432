//! One shard's checkpoints in storage.
//!
//! Storage has no fencing, so a stale worker may be writing too. That is harmless because no file
//! name is used twice, a manifest is never replaced, and two checkpoints at one position are equal.

use std::collections::BTreeSet;
use std::path::Path;

use culvert_keys::{Purpose, random};
use serde::{Deserialize, Serialize};
use tokio::fs;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::store::Envelope;
use crate::{Lineage, Position, StateError, Store};

const RETAINED: usize = 3;
/// A file is stored as parts of this size, each sealed alone, which bounds memory.
const PART_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub position: Position,
    files: Vec<StoredFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct StoredFile {
    /// RocksDB's name for it.
    name: String,
    parts: Vec<String>,
}

impl Manifest {
    fn parts(&self) -> impl Iterator<Item = &String> {
        self.files.iter().flat_map(|file| &file.parts)
    }
}

pub(crate) struct Checkpoints<'a> {
    pub store: &'a Store,
    pub lineage: &'a Lineage,
    pub shard: u32,
}

impl Checkpoints<'_> {
    fn path(&self, within: &str) -> String {
        format!("{}/shard-{}/{within}", self.lineage.epoch.name, self.shard)
    }

    fn manifest_path(&self, position: Position) -> String {
        self.path(&format!("checkpoints/{:020}-{:020}.json", position.offset, position.fired))
    }

    /// Newest first.
    pub async fn list(&self) -> Result<Vec<Position>, StateError> {
        let position = |name: &String| {
            let (offset, fired) = name.strip_suffix(".json")?.split_once('-')?;
            Some(Position { offset: offset.parse().ok()?, fired: fired.parse().ok()? })
        };
        let names = self.store.list(&self.path("checkpoints")).await?;
        let mut positions: Vec<_> = names.iter().filter_map(position).collect();
        positions.sort_by(|a, b| b.cmp(a));
        Ok(positions)
    }

    async fn manifest(&self, position: Position) -> Result<Manifest, StateError> {
        let path = self.manifest_path(position);
        Envelope::parse(&path, &self.store.require(&path).await?)?.open(&self.lineage.key, &path)
    }

    /// Stores the snapshot in `folder`. Table files never change, so those that `base` has stored
    /// are not sent again. Returns the manifest, unless the position already had one.
    pub async fn upload(
        &self,
        folder: &Path,
        position: Position,
        base: Option<&Manifest>,
    ) -> Result<Option<Manifest>, StateError> {
        let existing = self.list().await?;
        let Some(wrapped) = self.lineage.wrapped.as_ref().filter(|_| !existing.contains(&position)) else {
            return Ok(None);
        };
        // The files of an older manifest may be deleted while this one is on its way.
        let base = base.filter(|base| existing.first() == Some(&base.position));
        let mut manifest = Manifest { position, files: Vec::new() };
        let mut entries = fs::read_dir(folder).await.map_err(StateError::disk(folder))?;
        while let Some(entry) = entries.next_entry().await.map_err(StateError::disk(folder))? {
            let name = entry.file_name().to_string_lossy().into_owned();
            let mut stored = base.iter().flat_map(|base| &base.files);
            manifest.files.push(match stored.find(|file| file.name == name && name.ends_with(".sst")) {
                Some(file) => file.clone(),
                None => StoredFile { name, parts: self.upload_file(&entry.path()).await? },
            });
        }
        let path = self.manifest_path(position);
        let envelope = Envelope::seal(&self.lineage.key, wrapped, &path, &manifest);
        Ok(self.store.create(&path, &envelope).await?.then_some(manifest))
    }

    async fn upload_file(&self, local: &Path) -> Result<Vec<String>, StateError> {
        let mut file = fs::File::open(local).await.map_err(StateError::disk(local))?;
        let mut parts = Vec::new();
        loop {
            let mut part = Vec::new();
            (&mut file).take(PART_BYTES).read_to_end(&mut part).await.map_err(StateError::disk(local))?;
            if part.is_empty() {
                return Ok(parts);
            }
            let name = format!("files/{}", hex::encode(random::<16>()));
            let path = self.path(&name);
            self.store.put(&path, self.lineage.key.seal(Purpose::Storage, &path, &part)).await?;
            parts.push(name);
        }
    }

    /// Writes the checkpoint's files into `folder`, and has each on disk before it returns.
    pub async fn download(&self, position: Position, folder: &Path) -> Result<Manifest, StateError> {
        let manifest = self.manifest(position).await?;
        for stored in &manifest.files {
            let local = folder.join(&stored.name);
            let mut file = fs::File::create(&local).await.map_err(StateError::disk(&local))?;
            for name in &stored.parts {
                let path = self.path(name);
                let part = self.lineage.key.open(Purpose::Storage, &path, &self.store.require(&path).await?);
                let part = part.map_err(|error| StateError::damaged(&path, error))?;
                file.write_all(&part).await.map_err(StateError::disk(&local))?;
            }
            // Only `flush` reports a failure of the last write.
            file.flush().await.map_err(StateError::disk(&local))?;
            file.sync_all().await.map_err(StateError::disk(&local))?;
        }
        Ok(manifest)
    }

    /// Drops all but the newest checkpoints. Once there are enough, returns the oldest retained.
    pub async fn prune(&self) -> Result<Option<Position>, StateError> {
        let positions = self.list().await?;
        let Some((retained, dropped)) = positions.split_at_checked(RETAINED) else {
            return Ok(None);
        };
        let mut needed = BTreeSet::new();
        for &position in retained {
            needed.extend(self.parts_of(position).await?);
        }
        for &position in dropped {
            for name in self.parts_of(position).await?.difference(&needed) {
                self.store.delete(&self.path(name)).await?;
            }
            self.store.delete(&self.manifest_path(position)).await?;
        }
        Ok(retained.last().copied())
    }

    /// A damaged manifest names nothing, as nothing can be restored from it.
    async fn parts_of(&self, position: Position) -> Result<BTreeSet<String>, StateError> {
        match self.manifest(position).await {
            Ok(manifest) => Ok(manifest.parts().cloned().collect()),
            Err(StateError::Damaged { .. }) => Ok(BTreeSet::new()),
            Err(error) => Err(error),
        }
    }
}
