//! The record that opens a job's lineage of state, and holds its key.

use culvert_keys::{DataKey, KeyService, WrappedKey, random};
use serde::{Deserialize, Serialize};

use crate::store::Envelope;
use crate::{StateError, Store};

const FIRST_EPOCH: u32 = 1;
pub const FIRST_EPOCH_FILE: &str = "0000000001.json";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Epoch {
    pub number: u32,
    /// The number and a random part, so that it also differs from an epoch in other storage.
    pub name: String,
    pub cause: String,
    pub shards: u32,
    /// What gives the state its meaning. This crate only keeps it.
    pub shape: serde_json::Value,
}

/// An epoch with its key, unwrapped.
#[derive(Clone)]
pub struct Lineage {
    pub epoch: Epoch,
    pub key: DataKey,
    /// `None` for state that is never stored.
    pub(crate) wrapped: Option<WrappedKey>,
}

fn record_path() -> String {
    format!("epochs/{FIRST_EPOCH_FILE}")
}

impl Lineage {
    fn first(key: DataKey, wrapped: Option<WrappedKey>, shards: u32, shape: serde_json::Value) -> Lineage {
        let name = format!("{FIRST_EPOCH}-{}", hex::encode(random::<6>()));
        let epoch = Epoch { number: FIRST_EPOCH, name, cause: "FirstStart".to_owned(), shards, shape };
        Lineage { epoch, key, wrapped }
    }

    /// One shard, under a key that ends with the process.
    pub fn throwaway() -> Lineage {
        Lineage::first(DataKey::generate(), None, 1, serde_json::Value::Null)
    }

    pub async fn load(store: &Store, keys: &KeyService) -> Result<Option<Lineage>, StateError> {
        let path = record_path();
        match store.files.get(&path).await? {
            Some(bytes) => Lineage::open(&path, &bytes, keys).await.map(Some),
            None => Ok(None),
        }
    }

    /// Opens the first epoch. Of workers that race to, one wins, and all get the winner's.
    pub async fn start(
        store: &Store,
        keys: &KeyService,
        wrapped: WrappedKey,
        shards: u32,
        shape: serde_json::Value,
    ) -> Result<Lineage, StateError> {
        let path = record_path();
        let own = Lineage::first(keys.unwrap(&wrapped).await?, Some(wrapped.clone()), shards, shape);
        if store.create(&path, &Envelope::seal(&own.key, &wrapped, &path, &own.epoch)).await? {
            return Ok(own);
        }
        Lineage::open(&path, &store.require(&path).await?, keys).await
    }

    async fn open(path: &str, bytes: &[u8], keys: &KeyService) -> Result<Lineage, StateError> {
        let envelope = Envelope::parse(path, bytes)?;
        let key = keys.unwrap(&envelope.key).await?;
        Ok(Lineage { epoch: envelope.open(&key, path)?, key, wrapped: Some(envelope.key) })
    }
}
