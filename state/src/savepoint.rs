//! A savepoint: one folder that needs no other file, and can be copied anywhere.
//!
//! Each shard writes its parts and then their index. Whoever finds all indexes writes the manifest,
//! which repeats them, and copies the wrapped keys. A folder without a manifest is not a savepoint.

use std::collections::{BTreeMap, BTreeSet};

use culvert_keys::{KeyRing, KeyService};
use culvert_plan::SAVEPOINTS;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::task::block_in_place;

use crate::keys::KEYS;
use crate::parts::{Index, PART_BYTES, Part, Parts};
use crate::store::Envelope;
use crate::{KeyFolder, Lineage, Snapshot, StateError, Store, ring_of};

const MANIFEST: &str = "manifest.json";
const PARTS: &str = "parts/";
const INDEXES: &str = "shards";

/// What all shards of one savepoint are told.
pub struct Cut {
    pub folder: String,
    pub steps: Vec<String>,
    /// Names the source offsets that the shard's state is at. All shards must agree on it.
    pub offsets: String,
    /// What the manifest says beside the state. This crate only keeps it.
    pub about: Value,
}

#[derive(Serialize, Deserialize)]
struct ShardIndex {
    offsets: String,
    index: Index,
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub about: Value,
    /// For each step, the index of each shard.
    pub steps: BTreeMap<String, Vec<Index>>,
}

/// A savepoint's size in bytes, and the versions of the keys that it needs.
pub type Completed = (u64, Vec<u32>);

impl Cut {
    fn path(&self, within: &str) -> String {
        format!("{SAVEPOINTS}/{}/{within}", self.folder)
    }

    fn index_path(&self, step: &str, shard: u32) -> String {
        self.path(&format!("{INDEXES}/{step}.{shard}.json"))
    }

    /// Returns the savepoint's size and key versions, if this shard has completed it.
    pub(crate) async fn write_shard(
        &self,
        (store, lineage): (&Store, &Lineage),
        (step, shard): (&str, u32),
        snapshot: Box<dyn Snapshot>,
    ) -> Result<Option<Completed>, StateError> {
        let parts = Parts { store, keys: &lineage.keys, folder: &self.path(PARTS) };
        // The empty key has the position, which means nothing in another log.
        let (mut index, mut next) = (Index::default(), Some(vec![0]));
        while let Some(from) = next.take() {
            let (_leave, mut part) = (store.transfer().await, Part::default());
            block_in_place(|| {
                snapshot.scan(&from, &mut |key, value| {
                    if part.bytes() < PART_BYTES {
                        part.push(key, value)
                    } else {
                        next = Some(key.to_vec())
                    }
                    next.is_none()
                })
            })?;
            parts.write(part, &mut index).await?;
        }
        drop(snapshot);
        let path = self.index_path(step, shard);
        lineage.store(store, &path, &ShardIndex { offsets: self.offsets.clone(), index }).await?;
        self.complete(store, lineage).await
    }

    async fn complete(&self, store: &Store, lineage: &Lineage) -> Result<Option<Completed>, StateError> {
        let shards = lineage.epoch.shards;
        if store.files.list(&self.path(INDEXES)).await?.len() < self.steps.len() * shards as usize {
            return Ok(None);
        }
        let mut manifest = Manifest { about: self.about.clone(), steps: BTreeMap::new() };
        for (step, shard) in
            self.steps.iter().flat_map(|step| (0..shards).map(move |shard| (step, shard))).collect::<Vec<_>>()
        {
            let path = self.index_path(step, shard);
            let ShardIndex { offsets, index } = lineage.load_file(store, &path).await?;
            if offsets != self.offsets {
                return Err(StateError::Storage(
                    "the source's partitions changed during the savepoint".to_owned(),
                ));
            }
            manifest.steps.entry(step.clone()).or_default().push(index);
        }
        let ((version, key), indexes) = (lineage.keys.active(), || manifest.steps.values().flatten());
        let versions = BTreeSet::from_iter(indexes().flat_map(|index| index.keys.clone()).chain([version]));
        KeyFolder::of(store).copy(&versions, &self.path(KEYS)).await?;
        store
            .files
            .put(&self.path(MANIFEST), Envelope::seal(&key, MANIFEST, &manifest).to_bytes(), true)
            .await?;
        Ok(Some((indexes().map(|index| index.bytes).sum(), Vec::from_iter(versions))))
    }
}

/// A savepoint whose key has not been unwrapped.
pub struct SealedSavepoint {
    store: Store,
    envelope: Envelope,
}

impl SealedSavepoint {
    /// `store` is the savepoint's own folder.
    pub async fn find(store: Store) -> Result<Option<SealedSavepoint>, StateError> {
        let envelope = store.files.get(MANIFEST).await?.map(|bytes| Envelope::parse(MANIFEST, &bytes));
        Ok(envelope.transpose()?.map(|envelope| SealedSavepoint { store, envelope }))
    }

    /// Those that it carries.
    pub async fn keys(&self, services: &[KeyService]) -> Result<KeyRing, StateError> {
        match self.envelope.own_key(services).await? {
            Some(key) => Some(KeyRing::new(1, key)),
            None => ring_of(&KeyFolder::of(&self.store).unwrap(0, services).await?),
        }
        .ok_or_else(|| StateError::damaged(KEYS, "it is missing"))
    }

    pub fn open(&self, keys: KeyRing) -> Result<Savepoint, StateError> {
        Ok(Savepoint { manifest: self.envelope.open(&keys, MANIFEST)?, store: self.store.clone(), keys })
    }
}

pub struct Savepoint {
    pub manifest: Manifest,
    store: Store,
    keys: KeyRing,
}

impl Savepoint {
    /// Reads and authenticates one shard's parts, one at a time.
    pub async fn read<E: From<StateError>>(
        &self,
        index: &Index,
        mut take: impl AsyncFnMut(Part) -> Result<(), E>,
    ) -> Result<(), E> {
        for name in &index.parts {
            take(Parts { store: &self.store, keys: &self.keys, folder: PARTS }.read(name).await?).await?;
        }
        Ok(())
    }
}

impl Store {
    /// The manifest goes first, so that half a savepoint is never taken for one.
    pub async fn delete_savepoint(&self, folder: &str) -> Result<(), StateError> {
        let folder = format!("{SAVEPOINTS}/{folder}");
        self.files.delete(&format!("{folder}/{MANIFEST}")).await?;
        self.delete_folder(&folder).await
    }
}
