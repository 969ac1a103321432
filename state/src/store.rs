//! A job's folder in object storage.

use std::sync::{Arc, PoisonError, RwLock};

use bytes::Bytes;
use culvert_keys::{DataKey, KeyRing, KeyService, OpenError, Purpose, WrappedKey};
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::StateError;

const ENVELOPE_VERSION: u32 = 2;
const PARTS_AT_ONCE: usize = 2;

pub type Reply<'a, T> = BoxFuture<'a, Result<T, StateError>>;

/// What is needed of an object store. A call that fails may still have had its effect.
pub trait Backend: Send + Sync {
    fn get<'a>(&'a self, path: &'a str) -> Reply<'a, Option<Bytes>>;

    /// Says whether it wrote.
    fn put<'a>(&'a self, path: &'a str, bytes: Vec<u8>, only_if_new: bool) -> Reply<'a, bool>;

    fn delete<'a>(&'a self, path: &'a str) -> Reply<'a, ()>;

    /// The paths of all files under `folder`, from there on.
    fn list<'a>(&'a self, folder: &'a str) -> Reply<'a, Vec<String>>;

    /// Deletes what is left of writes to `folder` that were cut off, where the file's name `is_over`.
    /// An object store keeps nothing of them.
    fn delete_unfinished(&self, _folder: &str, _is_over: &dyn Fn(&str) -> bool) {}
}

#[derive(Clone)]
pub struct Store {
    pub(crate) files: Arc<Files>,
    transfers: Arc<Semaphore>,
}

impl Store {
    pub fn new(files: impl Backend + 'static) -> Store {
        Store {
            files: Arc::new(Files(RwLock::new(Arc::new(files)))),
            transfers: Arc::new(Semaphore::new(PARTS_AT_ONCE)),
        }
    }

    /// Leave to hold a part of a checkpoint in memory.
    pub(crate) async fn transfer(&self) -> SemaphorePermit<'_> {
        self.transfers.acquire().await.expect("it is never closed")
    }

    pub(crate) async fn require(&self, path: &str) -> Result<Bytes, StateError> {
        self.files.get(path).await?.ok_or_else(|| StateError::damaged(path, "it is missing"))
    }

    pub(crate) async fn delete_folder(&self, folder: &str) -> Result<(), StateError> {
        for name in self.files.list(folder).await? {
            self.files.delete(&format!("{folder}/{name}")).await?;
        }
        Ok(())
    }

    /// Shows that files can be written, read, listed and deleted.
    pub async fn try_out(&self) -> Result<(), StateError> {
        let folder = self.write_twice().await?;
        self.require(&format!("{folder}/file")).await?;
        self.delete_folder(&folder).await
    }

    /// Workers settle their races by conditional writes. A store that takes those for plain ones would let
    /// two workers overwrite each other's key, and so lose the state.
    pub async fn prove_conditional_writes(&self) -> Result<(), StateError> {
        let folder = self.write_twice().await?;
        // The audit log needs no right to delete.
        self.delete_folder(&folder).await.ok();
        Ok(())
    }

    /// Returns a new folder with one file, which a second conditional write has left alone.
    async fn write_twice(&self) -> Result<String, StateError> {
        let folder = format!("check/{}", hex::encode(culvert_keys::random::<8>()));
        let path = format!("{folder}/file");
        self.files.put(&path, vec![1], true).await?;
        if self.files.put(&path, vec![2], true).await? {
            self.delete_folder(&folder).await.ok();
            return Err(StateError::NoConditionalWrites);
        }
        Ok(folder)
    }

    /// Goes on through another client of the same place, such as one with new credentials.
    pub fn switch_to(&self, other: &Store) {
        *self.files.0.write().unwrap_or_else(PoisonError::into_inner) = other.files.current();
    }
}

/// A backend that all clones of a [`Store`] can be switched from at once.
pub(crate) struct Files(RwLock<Arc<dyn Backend>>);

impl Files {
    fn current(&self) -> Arc<dyn Backend> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub async fn get(&self, path: &str) -> Result<Option<Bytes>, StateError> {
        self.current().get(path).await
    }

    pub async fn put(&self, path: &str, bytes: Vec<u8>, only_if_new: bool) -> Result<bool, StateError> {
        self.current().put(path, bytes, only_if_new).await
    }

    pub async fn delete(&self, path: &str) -> Result<(), StateError> {
        self.current().delete(path).await
    }

    pub async fn list(&self, folder: &str) -> Result<Vec<String>, StateError> {
        self.current().list(folder).await
    }

    pub fn delete_unfinished(&self, folder: &str, is_over: &dyn Fn(&str) -> bool) {
        self.current().delete_unfinished(folder, is_over);
    }
}

/// Sealed JSON.
#[derive(Serialize, Deserialize)]
pub(crate) struct Envelope {
    version: u32,
    /// Version 1 has a job's only key here. Since then keys are in a [`crate::KeyFolder`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<WrappedKey>,
    #[serde(with = "hex")]
    pub sealed: Vec<u8>,
}

impl Envelope {
    pub fn seal(key: &DataKey, place: &str, content: &impl Serialize) -> Envelope {
        let sealed = key.seal(Purpose::Storage, place, serde_json::json!(content).to_string().as_bytes());
        Envelope { version: ENVELOPE_VERSION, key: None, sealed }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::json!(self).to_string().into()
    }

    pub fn parse(path: &str, bytes: &[u8]) -> Result<Envelope, StateError> {
        let json: serde_json::Value =
            serde_json::from_slice(bytes).map_err(|error| StateError::damaged(path, error))?;
        if let Some(version) = json["version"].as_u64().filter(|version| *version > ENVELOPE_VERSION.into()) {
            return Err(StateError::damaged(path, format!("format version {version} needs a newer release")));
        }
        let envelope: Envelope =
            serde_json::from_value(json).map_err(|error| StateError::damaged(path, error))?;
        // The frame is not sealed, so it has only one spelling.
        let is_as_written = envelope.to_bytes() == bytes
            && envelope.version == if envelope.key.is_some() { 1 } else { ENVELOPE_VERSION };
        is_as_written.then_some(envelope).ok_or_else(|| StateError::damaged(path, OpenError::NotAuthentic))
    }

    pub fn open<T: DeserializeOwned>(&self, keys: &KeyRing, place: &str) -> Result<T, StateError> {
        let json = keys
            .open(Purpose::Storage, place, &self.sealed)
            .map_err(|error| StateError::damaged(place, error))?;
        serde_json::from_slice(&json).map_err(|error| StateError::damaged(place, error))
    }

    /// The key that it carries, if it is of version 1.
    pub async fn own_key(&self, services: &[KeyService]) -> Result<Option<DataKey>, StateError> {
        let (Some(wrapped), mut refusal) = (&self.key, None) else { return Ok(None) };
        for service in services {
            match service.unwrap(wrapped).await {
                Ok(key) => return Ok(Some(key)),
                Err(why) => drop(refusal.get_or_insert(why)),
            }
        }
        refusal.map_or(Ok(None), |why| Err(why.into()))
    }
}
