//! Opens the object store that a job names.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use culvert_plan::{Cloud, SecretError, SecretValues, Storage};
use futures::{FutureExt, TryStreamExt};
use object_store::aws::{AmazonS3Builder, AwsCredential};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{
    ClientConfigKey, Error, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, StaticCredentialProvider,
};

use crate::{Backend, Reply, StateError, Store};

/// Callers try again on their own, and report the failure meanwhile.
const RETRY_FOR: Duration = Duration::from_secs(10);

impl Store {
    pub fn open(storage: &Storage, secrets: &SecretValues, job_id: &str) -> Result<Store, StateError> {
        match storage {
            Storage::Folder { path, .. } => Store::folder(&path.join(job_id)),
            Storage::Bucket { cloud, bucket, prefix, endpoint } => {
                let bucket = connect(cloud, bucket, endpoint.as_deref(), secrets)?;
                Ok(Store::new(Objects(PrefixStore::new(bucket, format!("{prefix}/{job_id}")), None)))
            }
        }
    }

    /// The place that `storage` names, which is only read.
    pub fn visit(storage: &Storage, secrets: &SecretValues) -> Result<Store, StateError> {
        match storage {
            Storage::Folder { path, .. } if !path.is_dir() => Ok(Store::throwaway()),
            _ => Store::open(storage, secrets, ""),
        }
    }

    pub fn folder(path: &std::path::Path) -> Result<Store, StateError> {
        std::fs::create_dir_all(path).map_err(StateError::disk(path))?;
        Ok(Store::new(Objects(
            LocalFileSystem::new_with_prefix(path)?.with_fsync(true),
            Some(path.to_owned()),
        )))
    }

    /// For a run whose state ends with it.
    pub fn throwaway() -> Store {
        Store::new(Objects(InMemory::new(), None))
    }
}

/// A job's own credentials stand alone, so that none from the environment go along with them.
fn connect(
    cloud: &Cloud,
    bucket: &str,
    endpoint: Option<&str>,
    secrets: &SecretValues,
) -> Result<Box<dyn ObjectStore>, StateError> {
    let retry = RetryConfig { retry_timeout: RETRY_FOR, ..RetryConfig::default() };
    let is_plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
    Ok(match cloud {
        Cloud::S3 { region, credentials } => {
            let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
            if let Some(endpoint) = endpoint {
                builder = builder.with_endpoint(endpoint).with_allow_http(is_plain);
            }
            if let Some(region) = region {
                builder = builder.with_region(region);
            }
            if let Some((id, secret)) =
                credentials.as_ref().map(|pair| secrets.access_key(pair)).transpose()?
            {
                let credential =
                    AwsCredential { key_id: id.to_owned(), secret_key: secret.to_owned(), token: None };
                builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(credential)));
            }
            Box::new(builder.build()?)
        }
        Cloud::Google { service_account_key: key } => {
            let mut builder = match key {
                Some(key) => GoogleCloudStorageBuilder::new().with_service_account_key(secrets.text(key)?),
                None => GoogleCloudStorageBuilder::from_env(),
            };
            if let Some(endpoint) = endpoint {
                let allow_http = GoogleConfigKey::Client(ClientConfigKey::AllowHttp);
                builder = builder.with_base_url(endpoint).with_config(allow_http, is_plain.to_string());
            }
            let builder = builder.with_bucket_name(bucket).with_retry(retry).with_disable_bulk_delete(true);
            Box::new(built(builder.build(), key, "a service account's JSON key")?)
        }
        Cloud::Azure { account, account_key: key } => {
            let mut builder = match key {
                Some(key) => MicrosoftAzureBuilder::new().with_access_key(secrets.text(key)?),
                None => MicrosoftAzureBuilder::from_env(),
            };
            if let Some(endpoint) = endpoint {
                builder = builder.with_endpoint(endpoint.to_owned()).with_allow_http(is_plain);
            }
            let builder = builder.with_account(account).with_container_name(bucket).with_retry(retry);
            Box::new(built(builder.build(), key, "a storage account's key")?)
        }
    })
}

/// The library's complaint about a key can quote it.
fn built<T>(
    store: Result<T, Error>,
    key: &Option<culvert_crds::SecretRef>,
    kind: &str,
) -> Result<T, StateError> {
    store.map_err(|error| {
        key.as_ref().map_or(error.into(), |key| SecretError::new(key, format!("is not {kind}")).into())
    })
}

/// With its folder, if it is one.
struct Objects<T>(T, Option<std::path::PathBuf>);

impl<T: ObjectStore> Backend for Objects<T> {
    fn get<'a>(&'a self, path: &'a str) -> Reply<'a, Option<Bytes>> {
        async move {
            match self.0.get(&Path::from(path)).await {
                Ok(found) => Ok(Some(found.bytes().await?)),
                Err(Error::NotFound { .. }) => Ok(None),
                Err(error) => Err(error.into()),
            }
        }
        .boxed()
    }

    fn put<'a>(&'a self, path: &'a str, bytes: Vec<u8>, only_if_new: bool) -> Reply<'a, bool> {
        let mode = if only_if_new { PutMode::Create } else { PutMode::Overwrite };
        async move {
            match self.0.put_opts(&Path::from(path), bytes.into(), mode.into()).await {
                Ok(_) => Ok(true),
                Err(Error::AlreadyExists { .. }) if only_if_new => Ok(false),
                Err(error) => Err(error.into()),
            }
        }
        .boxed()
    }

    fn delete<'a>(&'a self, path: &'a str) -> Reply<'a, ()> {
        async move {
            match self.0.delete(&Path::from(path)).await {
                Ok(()) | Err(Error::NotFound { .. }) => Ok(()),
                Err(error) => Err(error.into()),
            }
        }
        .boxed()
    }

    fn list<'a>(&'a self, folder: &'a str) -> Reply<'a, Vec<String>> {
        async move {
            let files: Vec<_> = self.0.list(Some(&Path::from(folder))).try_collect().await?;
            let within = |path: &str| Some(path.strip_prefix(folder)?.strip_prefix('/')?.to_owned());
            Ok(files.iter().filter_map(|file| within(file.location.as_ref())).collect())
        }
        .boxed()
    }

    /// The library writes a local file as `name#1` first, and neither lists nor deletes such names.
    fn delete_unfinished(&self, folder: &str, is_over: &dyn Fn(&str) -> bool) {
        for entry in self.1.iter().flat_map(|root| std::fs::read_dir(root.join(folder))).flatten().flatten() {
            if entry.file_name().to_string_lossy().split_once('#').is_some_and(|(name, _)| is_over(name)) {
                std::fs::remove_file(entry.path()).ok();
            }
        }
    }
}
