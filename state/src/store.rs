//! A job's folder in object storage.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use culvert_keys::{DataKey, Purpose, WrappedKey};
use futures::TryStreamExt;
use object_store::aws::{AmazonS3Builder, AwsCredential};
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, StaticCredentialProvider};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::StateError;

const ENVELOPE_VERSION: u32 = 1;
/// Callers try again on their own, and report the failure meanwhile.
const RETRY_FOR: Duration = Duration::from_secs(10);

pub struct S3Location<'a> {
    pub bucket: &'a str,
    pub prefix: &'a str,
    pub endpoint: Option<&'a str>,
    pub region: Option<&'a str>,
    /// An id and its secret. Without them, the environment's identity is used.
    pub access_key: Option<(&'a str, &'a str)>,
}

#[derive(Clone)]
pub struct Store(Arc<dyn ObjectStore>);

impl Store {
    pub fn s3(location: S3Location, job_id: &str) -> Result<Store, StateError> {
        let retry = RetryConfig { retry_timeout: RETRY_FOR, ..RetryConfig::default() };
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(location.bucket).with_retry(retry);
        if let Some(endpoint) = location.endpoint {
            builder = builder.with_endpoint(endpoint).with_allow_http(endpoint.starts_with("http://"));
        }
        if let Some(region) = location.region {
            builder = builder.with_region(region);
        }
        if let Some((id, secret)) = location.access_key {
            // Whole, so that a session token in the environment is not sent along with it.
            let credential =
                AwsCredential { key_id: id.to_owned(), secret_key: secret.to_owned(), token: None };
            builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(credential)));
        }
        let prefix = format!("{}/{job_id}", location.prefix);
        Ok(Store(Arc::new(PrefixStore::new(builder.build()?, prefix))))
    }

    pub fn folder(path: &std::path::Path) -> Result<Store, StateError> {
        std::fs::create_dir_all(path).map_err(StateError::disk(path))?;
        Ok(Store(Arc::new(LocalFileSystem::new_with_prefix(path)?.with_fsync(true))))
    }

    /// For a run whose state ends with it.
    pub fn throwaway() -> Store {
        Store(Arc::new(InMemory::new()))
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Option<Bytes>, StateError> {
        match self.0.get(&Path::from(path)).await {
            Ok(found) => Ok(Some(found.bytes().await?)),
            Err(Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) async fn require(&self, path: &str) -> Result<Bytes, StateError> {
        self.get(path).await?.ok_or_else(|| StateError::damaged(path, "it is missing"))
    }

    pub(crate) async fn put(&self, path: &str, bytes: Vec<u8>) -> Result<(), StateError> {
        self.0.put(&Path::from(path), bytes.into()).await?;
        Ok(())
    }

    /// Writes `path` unless it exists, and says whether it did.
    pub(crate) async fn create(&self, path: &str, envelope: &Envelope) -> Result<bool, StateError> {
        let json = serde_json::json!(envelope).to_string();
        match self.0.put_opts(&Path::from(path), json.into(), PutMode::Create.into()).await {
            Ok(_) => Ok(true),
            Err(Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) async fn delete(&self, path: &str) -> Result<(), StateError> {
        match self.0.delete(&Path::from(path)).await {
            Ok(()) | Err(Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// The names of the files under `folder`.
    pub(crate) async fn list(&self, folder: &str) -> Result<Vec<String>, StateError> {
        let files: Vec<_> = self.0.list(Some(&Path::from(folder))).try_collect().await?;
        Ok(files.iter().filter_map(|file| file.location.filename().map(str::to_owned)).collect())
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
