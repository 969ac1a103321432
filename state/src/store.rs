//! A job's folder in object storage.

use std::sync::Arc;

use bytes::Bytes;
use culvert_keys::{DataKey, Purpose, WrappedKey};
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::StateError;

const ENVELOPE_VERSION: u32 = 1;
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
}

#[derive(Clone)]
pub struct Store {
    pub(crate) files: Arc<dyn Backend>,
    transfers: Arc<Semaphore>,
}

impl Store {
    pub fn new(files: impl Backend + 'static) -> Store {
        Store { files: Arc::new(files), transfers: Arc::new(Semaphore::new(PARTS_AT_ONCE)) }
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
        self.files.put("check/file", vec![1], false).await?;
        self.require("check/file").await?;
        self.delete_folder("check").await
    }

    /// Writes `path` unless it exists, and says whether it did.
    pub(crate) async fn create(&self, path: &str, envelope: &Envelope) -> Result<bool, StateError> {
        self.files.put(path, serde_json::json!(envelope).to_string().into(), true).await
    }
}

/// Sealed JSON, stored beside the wrapped key that opens it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Envelope {
    version: u32,
    pub key: WrappedKey,
    #[serde(with = "hex")]
    sealed: Vec<u8>,
}

impl Envelope {
    pub fn seal(key: &DataKey, wrapped: &WrappedKey, path: &str, content: &impl Serialize) -> Envelope {
        let json = serde_json::json!(content).to_string();
        Envelope {
            version: ENVELOPE_VERSION,
            key: wrapped.clone(),
            sealed: key.seal(Purpose::Storage, path, json.as_bytes()),
        }
    }

    pub fn parse(path: &str, bytes: &[u8]) -> Result<Envelope, StateError> {
        let json: serde_json::Value =
            serde_json::from_slice(bytes).map_err(|error| StateError::damaged(path, error))?;
        match json["version"].as_u64() {
            Some(version) if version > ENVELOPE_VERSION.into() => {
                Err(StateError::damaged(path, format!("format version {version} needs a newer release")))
            }
            _ => serde_json::from_value(json).map_err(|error| StateError::damaged(path, error)),
        }
    }

    pub fn open<T: DeserializeOwned>(&self, key: &DataKey, path: &str) -> Result<T, StateError> {
        let json = key
            .open(Purpose::Storage, path, &self.sealed)
            .map_err(|error| StateError::damaged(path, error))?;
        serde_json::from_slice(&json).map_err(|error| StateError::damaged(path, error))
    }
}
