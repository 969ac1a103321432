//! Data keys in storage. Each file is one version, wrapped under one master key.
//!
//! `<version>.json` is made first, and only once, so it settles which key a version is. Another
//! master key adds a file beside it. None is ever replaced or deleted.

use std::collections::{BTreeMap, BTreeSet};

use culvert_keys::{DataKey, KeyError, KeyRing, KeyService, WrappedKey, random};
use culvert_plan::SAVEPOINTS;
use serde::{Deserialize, Serialize};

use crate::{StateError, Store};

const FORMAT: u32 = 1;
pub(crate) const KEYS: &str = "keys";

#[derive(Clone, Serialize, Deserialize)]
struct KeyFile {
    version: u32,
    /// Of the data key, in seconds since 1970.
    created: i64,
    /// Only a hint at which master key to try first.
    master: String,
    key: WrappedKey,
}

/// One folder of keys.
#[derive(Clone)]
pub struct KeyFolder {
    pub(crate) store: Store,
    pub(crate) folder: String,
}

/// A key that has just been unwrapped.
pub struct Unwrapped {
    pub version: u32,
    pub created: i64,
    pub master: String,
    pub key: DataKey,
}

fn version_of(name: &str) -> Option<u32> {
    name.strip_suffix(".json")?.split('.').next()?.parse().ok()
}

impl KeyFolder {
    /// That of a job's state, or of the savepoint that `store` is.
    pub fn of(store: &Store) -> KeyFolder {
        KeyFolder { store: store.clone(), folder: KEYS.to_owned() }
    }

    async fn names(&self) -> Result<BTreeMap<u32, Vec<String>>, StateError> {
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for name in self.store.files.list(&self.folder).await? {
            version_of(&name)
                .into_iter()
                .for_each(|version| names.entry(version).or_default().push(name.clone()));
        }
        Ok(names)
    }

    async fn file(&self, name: &str) -> Result<KeyFile, StateError> {
        let path = format!("{}/{name}", self.folder);
        let file = serde_json::from_slice::<KeyFile>(&self.store.require(&path).await?).ok();
        file.filter(|file| file.version == FORMAT)
            .ok_or_else(|| StateError::damaged(&path, "it is no key, or is from a newer release"))
    }

    async fn put(&self, name: &str, file: &KeyFile) -> Result<bool, StateError> {
        self.store
            .files
            .put(&format!("{}/{name}", self.folder), serde_json::json!(file).to_string().into(), true)
            .await
    }

    /// The first of a version's files that one of `services` opens. The error is that of the likeliest try.
    async fn open(
        &self,
        names: &[String],
        services: &[KeyService],
    ) -> Result<(String, KeyFile, DataKey), StateError> {
        let (mut tries, mut error) = (Vec::new(), None);
        for name in names {
            match self.file(name).await {
                Ok(file) => tries.extend(services.iter().map(|service| (service, name, file.clone()))),
                Err(damage @ StateError::Damaged { .. }) => error = Some(damage),
                Err(other) => return Err(other),
            }
        }
        tries.sort_by_key(|(service, _, file)| service.identity != file.master);
        let mut refusal = None;
        for (service, name, file) in tries {
            match service.unwrap(&file.key).await {
                Ok(key) => return Ok((name.clone(), file, key)),
                Err(why) => drop(refusal.get_or_insert(why)),
            }
        }
        Err(refusal.map(StateError::Key).or(error).unwrap_or(StateError::Key(KeyError::Damaged)))
    }

    /// All versions above `known`, in order.
    pub async fn unwrap(&self, known: u32, services: &[KeyService]) -> Result<Vec<Unwrapped>, StateError> {
        let mut keys = Vec::new();
        for (version, names) in self.names().await?.split_off(&(known + 1)) {
            let (_, KeyFile { created, master, .. }, key) = self.open(&names, services).await?;
            keys.push(Unwrapped { version, created, master, key });
        }
        Ok(keys)
    }

    /// Says whether it has. Of workers that race to make a version, one wins.
    pub async fn create(
        &self,
        version: u32,
        key: &DataKey,
        now: i64,
        service: &KeyService,
    ) -> Result<bool, StateError> {
        let file = KeyFile {
            version: FORMAT,
            created: now,
            master: service.identity.clone(),
            key: service.wrap(key).await?,
        };
        self.put(&format!("{version}.json"), &file).await
    }

    /// Sees to it that `service` alone opens every key of `ring`, here and in the savepoints beside
    /// it. Returns the versions that had to be wrapped.
    pub async fn rewrap(&self, ring: &KeyRing, service: &KeyService) -> Result<Vec<u32>, StateError> {
        let (mut names, mut wrapped) = (self.names().await?, Vec::new());
        let copies = if self.folder == KEYS { self.store.files.list(SAVEPOINTS).await? } else { Vec::new() };
        let copies = Vec::from_iter(copies.iter().filter_map(|path| path.split_once(&format!("/{KEYS}/"))));
        for (version, key) in ring.all() {
            let names = names.remove(&version).unwrap_or_default();
            let (name, file) = match self.open(&names, std::slice::from_ref(service)).await {
                Ok((name, file, found)) if found.is_same(&key) => (name, file),
                Err(error @ StateError::Storage(_)) => return Err(error),
                _ => {
                    let created =
                        self.file(&format!("{version}.json")).await.map_or(0, |first| first.created);
                    let file = KeyFile {
                        version: FORMAT,
                        created,
                        master: service.identity.clone(),
                        key: service.wrap(&key).await?,
                    };
                    let name = format!("{version}.{}.json", hex::encode(random::<8>()));
                    self.put(&name, &file).await?;
                    wrapped.push(version);
                    (name, file)
                }
            };
            let needing = copies
                .iter()
                .filter(|(_, copy)| version_of(copy) == Some(version))
                .map(|(savepoint, _)| *savepoint);
            for savepoint in BTreeSet::from_iter(needing)
                .into_iter()
                .filter(|it| !copies.contains(&(it, &name)))
                .collect::<Vec<_>>()
            {
                KeyFolder { store: self.store.clone(), folder: format!("{SAVEPOINTS}/{savepoint}/{KEYS}") }
                    .put(&name, &file)
                    .await?;
            }
        }
        Ok(wrapped)
    }

    pub(crate) async fn copy(&self, versions: &BTreeSet<u32>, to: &str) -> Result<(), StateError> {
        let names = self.names().await?.into_iter().filter(|(version, _)| versions.contains(version));
        for name in Vec::from_iter(names.flat_map(|(_, names)| names)) {
            let bytes = self.store.require(&format!("{}/{name}", self.folder)).await?;
            self.store.files.put(&format!("{to}/{name}"), bytes.into(), true).await?;
        }
        Ok(())
    }
}

/// With the newest one active.
pub fn ring_of(keys: &[Unwrapped]) -> Option<KeyRing> {
    let ring = keys.last().map(|newest| KeyRing::new(newest.version, newest.key.clone()))?;
    keys.iter().for_each(|it| ring.add(it.version, it.key.clone()));
    Some(ring)
}
