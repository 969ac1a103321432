//! State as plain entries, which any number of shards and any version of RocksDB can take in.
//!
//! A part is a version byte, then LZ4 of keys and values, each after its length in four bytes. It
//! is sealed to its random name, which a sealed index lists, and so can be moved with its folder.

use std::collections::BTreeSet;

use culvert_keys::{KeyRing, Purpose, random};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use crate::{StateError, Store};

/// It rises with that of the database, whose entries a part holds.
const VERSION: u8 = 2;
pub(crate) const PART_BYTES: usize = 2 << 20;

/// The parts of one shard.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Index {
    pub(crate) parts: Vec<String>,
    /// The versions of the data keys that they are sealed with.
    #[serde(default)]
    pub keys: BTreeSet<u32>,
    pub entries: u64,
    /// As stored.
    pub bytes: u64,
}

#[derive(Default)]
pub struct Part(Vec<u8>);

impl Part {
    pub(crate) fn push(&mut self, key: &[u8], value: &[u8]) {
        for field in [key, value] {
            self.0.extend((field.len() as u32).to_le_bytes());
            self.0.extend_from_slice(field);
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn entries(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut rest = self.0.as_slice();
        let mut field = move || {
            let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
            rest.split_off(..length as usize)
        };
        std::iter::from_fn(move || field().zip(field()))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Parts<'a> {
    pub store: &'a Store,
    pub keys: &'a KeyRing,
    /// Ends in a slash.
    pub folder: &'a str,
}

impl Parts<'_> {
    pub async fn write(self, part: Part, index: &mut Index) -> Result<(), StateError> {
        let (name, (version, key)) = (hex::encode(random::<16>()), self.keys.active());
        index.keys.insert(version);
        let sealed = block_in_place(|| {
            let packed = [&[VERSION], lz4_flex::block::compress_prepend_size(&part.0).as_slice()].concat();
            key.seal(Purpose::Storage, &name, &packed)
        });
        index.entries += part.entries().count() as u64;
        index.bytes += sealed.len() as u64;
        drop(part);
        self.store.files.put(&format!("{}{name}", self.folder), sealed, false).await?;
        index.parts.push(name);
        Ok(())
    }

    pub async fn read(self, name: &str) -> Result<Part, StateError> {
        let path = format!("{}{name}", self.folder);
        let packed = self.keys.open(Purpose::Storage, name, &self.store.require(&path).await?);
        match packed.map_err(|error| StateError::damaged(&path, error))?.as_slice() {
            [1..=VERSION, compressed @ ..] => lz4_flex::block::decompress_size_prepended(compressed)
                .map(Part)
                .map_err(|error| StateError::damaged(&path, error)),
            _ => Err(StateError::damaged(&path, "it is from a newer release")),
        }
    }
}
