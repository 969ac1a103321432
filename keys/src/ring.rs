//! A job's data keys. All of them open, and the active one seals.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use crate::{DataKey, OpenError, Purpose};

struct Keys {
    versions: BTreeMap<u32, DataKey>,
    active: u32,
}

/// Its clones see each change.
#[derive(Clone)]
pub struct KeyRing(Arc<RwLock<Keys>>);

impl KeyRing {
    pub fn new(version: u32, key: DataKey) -> KeyRing {
        KeyRing(Arc::new(RwLock::new(Keys { versions: [(version, key)].into(), active: version })))
    }

    fn keys(&self) -> RwLockReadGuard<'_, Keys> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, version: u32, key: DataKey) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).versions.entry(version).or_insert(key);
    }

    /// Says whether that was a change. A version that it lacks is none.
    pub fn activate(&self, version: u32) -> bool {
        let mut keys = self.0.write().unwrap_or_else(PoisonError::into_inner);
        keys.versions.contains_key(&version) && std::mem::replace(&mut keys.active, version) != version
    }

    pub fn active(&self) -> (u32, DataKey) {
        let keys = self.keys();
        (keys.active, keys.versions[&keys.active].clone())
    }

    pub fn newest(&self) -> u32 {
        self.keys().versions.keys().copied().max().unwrap_or_default()
    }

    pub fn all(&self) -> BTreeMap<u32, DataKey> {
        self.keys().versions.clone()
    }

    /// The one that a sealed message or a file names at its start.
    pub fn key_of(&self, start: &[u8]) -> Option<(u32, DataKey)> {
        self.keys()
            .versions
            .iter()
            .rfind(|(_, key)| key.is_named_by(start))
            .map(|(version, key)| (*version, key.clone()))
    }

    pub fn seal(&self, purpose: Purpose, place: &str, plain: &[u8]) -> Vec<u8> {
        self.active().1.seal(purpose, place, plain)
    }

    pub fn open(&self, purpose: Purpose, place: &str, sealed: &[u8]) -> Result<Vec<u8>, OpenError> {
        // If none is named, any of them says what is wrong with the header.
        self.key_of(sealed).unwrap_or_else(|| self.active()).1.open(purpose, place, sealed)
    }
}
