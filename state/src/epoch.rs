//! The records that open a job's lineages of state.
//!
//! A later epoch is recorded first and activated afterwards, so an upgrade that is rolled back
//! leaves the earlier one current. No number is used twice.

use culvert_keys::{DataKey, KeyRing, KeyService, random};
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

/// An epoch, with the job's keys.
#[derive(Clone)]
pub struct Lineage {
    pub epoch: Epoch,
    pub keys: KeyRing,
}

fn path(number: u32, suffix: &str) -> String {
    format!("{EPOCHS}/{number:010}{suffix}")
}

async fn envelope(store: &Store, path: &str) -> Result<Envelope, StateError> {
    Envelope::parse(path, &store.require(path).await?)
}

impl Lineage {
    /// One shard, under a key that ends with the process.
    pub fn throwaway() -> Lineage {
        Lineage { epoch: Epoch::first(1, Value::Null), keys: KeyRing::new(1, DataKey::generate()) }
    }

    /// The key to store as version 1 where storage has none: a new one, unless an epoch record of the
    /// first format has it. Making one for any other state would hide that its keys are lost.
    pub async fn first_key(store: &Store, services: &[KeyService]) -> Result<DataKey, StateError> {
        let Some(number) = History::read(store).await?.recorded.pop() else { return Ok(DataKey::generate()) };
        let key = envelope(store, &path(number, RECORD)).await?.own_key(services).await?;
        key.ok_or_else(|| StateError::damaged("the job's state", "its folder `keys` is gone; put that back"))
    }

    pub async fn load(store: &Store, number: u32, keys: &KeyRing) -> Result<Lineage, StateError> {
        let path = path(number, RECORD);
        Ok(Lineage { epoch: envelope(store, &path).await?.open(keys, &path)?, keys: keys.clone() })
    }

    /// Of workers that race to record a number, one wins, and all get the winner's.
    pub async fn record(self, store: &Store) -> Result<Lineage, StateError> {
        let path = path(self.epoch.number, RECORD);
        match self.store(store, &path, &self.epoch).await? {
            true => Ok(self),
            false => Lineage::load(store, self.epoch.number, &self.keys).await,
        }
    }

    /// Once no shard needs a key before `oldest`, which also means that none needs its seed.
    pub async fn leave_keys_before(&self, store: &Store, oldest: u32) -> Result<(), StateError> {
        let path = path(self.epoch.number, RECORD);
        if self
            .keys
            .key_of(&envelope(store, &path).await?.sealed)
            .is_some_and(|(version, _)| version < oldest)
        {
            for name in store
                .files
                .list(&self.epoch.name)
                .await?
                .iter()
                .filter(|name| name.split('/').nth(2) == Some("seed"))
                .collect::<Vec<_>>()
            {
                store.files.delete(&format!("{}/{name}", self.epoch.name)).await?;
            }
            store
                .files
                .put(&path, Envelope::seal(&self.keys.active().1, &path, &self.epoch).to_bytes(), false)
                .await?;
        }
        Ok(())
    }

    /// Makes it the current one, before anything is committed in it.
    pub async fn activate(&self, store: &Store) -> Result<(), StateError> {
        let path = path(self.epoch.number, ACTIVE);
        store.files.put(&path, Vec::new(), true).await.map(drop)
    }

    /// Deletes an epoch that a later one has replaced.
    pub async fn delete(&self, store: &Store) -> Result<(), StateError> {
        store.delete_folder(&self.epoch.name).await?;
        store.files.delete(&path(self.epoch.number, ACTIVE)).await?;
        store.files.delete(&path(self.epoch.number, RECORD)).await
    }

    /// Seals `content` to its path, and writes it unless that exists. Says whether it did.
    pub(crate) async fn store(
        &self,
        store: &Store,
        path: &str,
        content: &(impl Serialize + Sync),
    ) -> Result<bool, StateError> {
        store.files.put(path, Envelope::seal(&self.keys.active().1, path, content).to_bytes(), true).await
    }

    pub(crate) async fn load_file<T: DeserializeOwned>(
        &self,
        store: &Store,
        path: &str,
    ) -> Result<T, StateError> {
        envelope(store, path).await?.open(&self.keys, path)
    }
}
