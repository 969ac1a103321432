//! A job's key, and the header that leads from it to a subkey.

use std::sync::Arc;

use hkdf::Hkdf;
use sha2::Sha256;
use zeroize::Zeroizing;

use crate::{OpenError, random};

const HEADER_VERSION: u8 = 1;
const ID_BYTES: usize = 8;
const SALT_BYTES: usize = 32;
/// A version, the data key's id and a salt.
pub(crate) const HEADER_BYTES: usize = 1 + ID_BYTES + SALT_BYTES;

pub(crate) type KeyBytes = Zeroizing<[u8; 32]>;

/// It has no `Debug`, so that it cannot be logged. Its clones share one copy, which the last one zeroes.
#[derive(Clone)]
pub struct DataKey {
    material: Arc<KeyBytes>,
    id: [u8; ID_BYTES],
}

impl DataKey {
    pub fn generate() -> DataKey {
        DataKey::filled_by(|bytes| getrandom::fill(bytes).expect("Linux always supplies random bytes"))
    }

    pub(crate) fn new(material: &[u8; 32]) -> DataKey {
        DataKey::filled_by(|bytes| bytes.copy_from_slice(material))
    }

    /// In place, as a move would leave a copy behind.
    fn filled_by(fill: impl FnOnce(&mut [u8])) -> DataKey {
        let (mut material, mut id) = (Arc::<KeyBytes>::default(), [0; ID_BYTES]);
        fill(Arc::make_mut(&mut material).as_mut_slice());
        id.copy_from_slice(&derive(material.as_slice(), &[], "key id")[..ID_BYTES]);
        DataKey { material, id }
    }

    pub(crate) fn material(&self) -> &[u8] {
        self.material.as_slice()
    }

    pub fn is_same(&self, other: &DataKey) -> bool {
        self.id == other.id
    }

    pub(crate) fn is_named_by(&self, start: &[u8]) -> bool {
        start.get(1..=ID_BYTES) == Some(&self.id)
    }

    /// A subkey that was never used before, and the header that finds it again.
    pub(crate) fn new_subkey(&self, purpose: &str) -> ([u8; HEADER_BYTES], KeyBytes) {
        let mut header = random();
        header[0] = HEADER_VERSION;
        header[1..=ID_BYTES].copy_from_slice(&self.id);
        (header, derive(self.material(), &header, purpose))
    }

    pub(crate) fn subkey(&self, purpose: &str, header: &[u8; HEADER_BYTES]) -> Result<KeyBytes, OpenError> {
        if header[0] != HEADER_VERSION {
            Err(OpenError::UnknownVersion(header[0]))
        } else if header[1..=ID_BYTES] != self.id {
            Err(OpenError::AnotherKey)
        } else {
            Ok(derive(self.material(), header, purpose))
        }
    }
}

pub(crate) fn derive(secret: &[u8], salt: &[u8], purpose: &str) -> KeyBytes {
    let mut key = KeyBytes::default();
    Hkdf::<Sha256>::new(Some(salt), secret)
        .expand_multi_info(&[b"culvert ", purpose.as_bytes()], &mut *key)
        .expect("HKDF-SHA-256 can give 32 bytes");
    key
}
