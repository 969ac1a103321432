//! The records that open a job's lineages of state, and hold its key.
//!
//! A later epoch is recorded first and activated afterwards, so an upgrade that is rolled back
//! leaves the earlier one current. No number is used twice.

use culvert_keys::{DataKey, KeyService, WrappedKey, random};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::store::Envelope;
use crate::{StateError, Store};

const FIRST_EPOCH: u32 = 1;
pub const FIRST_EPOCH_FILE: &str = "0000000001.json";
const FIRST_START: &str = "FirstStart";
const RANDOM_BYTES: usize = 6;
const EPOCHS: &str = "epochs";
const RECORD: &str = ".json";
const ACTIVE: &str = ".active";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Epoch {
    pub number: u32,
    /// The number and a random part, so that it also differs from an epoch in other storage.
    pub name: String,
    /// `FirstStart`, or the request that opened it.
    pub cause: String,
    pub shards: u32,
    /// Whether its shards start from seeds.
    #[serde(default)]
    pub is_seeded: bool,
    /// What gives the state its meaning, and where its sources start. This crate only keeps them.
    pub shape: Value,
    #[serde(default)]
    pub origin: Value,
}

impl Epoch {
    pub fn new(number: u32, cause: &str, shards: u32, shape: Value) -> Epoch {
        let (name, cause) = (format!("{number}-{}", hex::encode(random::<RANDOM_BYTES>())), cause.to_owned());
        Epoch { number, name, cause, shards, is_seeded: false, shape, origin: Value::Null }
    }

    pub fn first(shards: u32, shape: Value) -> Epoch {
        Epoch::new(FIRST_EPOCH, FIRST_START, shards, shape)
    }

    pub fn is_first_start(&self) -> bool {
        self.cause == FIRST_START
    }

    pub fn number_of(name: &str) -> Option<u32> {
        let (number, random) = name.split_once('-')?;
        hex::decode(random).ok().filter(|bytes| bytes.len() == RANDOM_BYTES).and(number.parse().ok())
    }
}

/// The numbers of the epochs in storage.
pub struct History {
    /// In rising order.
    pub recorded: Vec<u32>,
    pub current: Option<u32>,
}

impl History {
    pub async fn read(store: &Store) -> Result<History, StateError> {
        let names = store.files.list(EPOCHS).await?;
        let numbers =
            |suffix| names.iter().filter_map(move |name| name.strip_suffix(suffix)?.parse::<u32>().ok());
        let mut recorded = Vec::from_iter(numbers(RECORD));
        recorded.sort_unstable();
        Ok(History {
            current: numbers(ACTIVE).chain(numbers(RECORD).filter(|it| *it == FIRST_EPOCH)).max(),
            recorded,
        })
    }
}

/// An epoch with its key, unwrapped.
#[derive(Clone)]
pub struct Lineage {
    pub epoch: Epoch,
    pub key: DataKey,
    /// `None` for state that is never stored.
    pub wrapped: Option<WrappedKey>,
}

fn path(number: u32, suffix: &str) -> String {
    format!("{EPOCHS}/{number:010}{suffix}")
}

impl Lineage {
    /// One shard, under a key that ends with the process.
    pub fn throwaway() -> Lineage {
        Lineage { epoch: Epoch::first(1, Value::Null), key: DataKey::generate(), wrapped: None }
    }

    pub async fn new(epoch: Epoch, wrapped: WrappedKey, keys: &KeyService) -> Result<Lineage, StateError> {
        Ok(Lineage { epoch, key: keys.unwrap(&wrapped).await?, wrapped: Some(wrapped) })
    }

    pub async fn load(store: &Store, number: u32, keys: &KeyService) -> Result<Lineage, StateError> {
        let path = path(number, RECORD);
        let envelope = Envelope::parse(&path, &store.require(&path).await?)?;
        let key = keys.unwrap(&envelope.key).await?;
        Ok(Lineage { epoch: envelope.open(&key, &path)?, key, wrapped: Some(envelope.key) })
    }

    /// Of workers that race to record a number, one wins, and all get the winner's.
    pub async fn record(self, store: &Store, keys: &KeyService) -> Result<Lineage, StateError> {
        let path = path(self.epoch.number, RECORD);
        match self.store(store, &path, &path, &self.epoch).await? {
            true => Ok(self),
            false => Lineage::load(store, self.epoch.number, keys).await,
        }
    }

    /// Makes it the current one, before anything is committed in it.
    pub async fn activate(&self, store: &Store) -> Result<(), StateError> {
        let path = path(self.epoch.number, ACTIVE);
        self.store(store, &path, &path, &self.epoch.name).await.map(drop)
    }

    /// Deletes an epoch that a later one has replaced.
    pub async fn delete(&self, store: &Store) -> Result<(), StateError> {
        store.delete_folder(&self.epoch.name).await?;
        store.files.delete(&path(self.epoch.number, ACTIVE)).await?;
        store.files.delete(&path(self.epoch.number, RECORD)).await
    }

    /// Seals `content` to `place`, and writes it unless `path` exists. Says whether it did.
    pub(crate) async fn store(
        &self,
        store: &Store,
        path: &str,
        place: &str,
        content: &(impl Serialize + Sync),
    ) -> Result<bool, StateError> {
        let Some(wrapped) = &self.wrapped else { return Ok(false) };
        store.create(path, &Envelope::seal(&self.key, wrapped, place, content)).await
    }

    pub(crate) async fn load_file<T: DeserializeOwned>(
        &self,
        store: &Store,
        path: &str,
    ) -> Result<T, StateError> {
        Envelope::parse(path, &store.require(path).await?)?.open(&self.key, path)
    }
}
