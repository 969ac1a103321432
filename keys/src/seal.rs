//! AES-256-GCM for everything that leaves the pod: a header, the ciphertext, then the tag.

use aes_gcm::aead::{Aead, AeadInOut, Payload};
use aes_gcm::{Aes256Gcm, KeyInit, Nonce};

use crate::DataKey;

const TAG_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub enum Purpose {
    Shuffle,
    Storage,
    Wrapping,
}

impl Purpose {
    fn label(self) -> &'static str {
        match self {
            Purpose::Shuffle => "shuffle",
            Purpose::Storage => "storage",
            Purpose::Wrapping => "wrapping",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OpenError {
    #[error("it has format version {0}, so it is damaged or from a newer release")]
    UnknownVersion(u8),
    #[error("it was written under another key")]
    AnotherKey,
    #[error("it was changed, cut short or moved from elsewhere")]
    NotAuthentic,
}

impl DataKey {
    /// Encrypts `plain` so that it opens only for the same purpose and at the same `place`.
    pub fn seal(&self, purpose: Purpose, place: &str, plain: &[u8]) -> Vec<u8> {
        let (header, subkey) = self.new_subkey(purpose.label());
        let mut sealed = [header.as_slice(), plain, &[0; TAG_BYTES]].concat();
        let (message, tag) = sealed[header.len()..].split_at_mut(plain.len());
        // The subkey seals this one message, so a constant nonce is safe.
        let cipher = Aes256Gcm::new((&*subkey).into());
        let made = cipher.encrypt_inout_detached(&Nonce::default(), place.as_bytes(), message.into());
        tag.copy_from_slice(&made.expect("a message is far below GCM's 64 GiB"));
        sealed
    }

    pub fn open(&self, purpose: Purpose, place: &str, sealed: &[u8]) -> Result<Vec<u8>, OpenError> {
        let (header, msg) = sealed.split_first_chunk().ok_or(OpenError::NotAuthentic)?;
        let subkey = self.subkey(purpose.label(), header)?;
        Aes256Gcm::new((&*subkey).into())
            .decrypt(&Nonce::default(), Payload { msg, aad: place.as_bytes() })
            .map_err(|_| OpenError::NotAuthentic)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_opens_only_with_its_key_purpose_and_place() {
        let key = DataKey::generate();
        let sealed = key.seal(Purpose::Shuffle, "here", b"4111111111111111");
        assert_eq!(key.open(Purpose::Shuffle, "here", &sealed).unwrap(), b"4111111111111111");
        assert_eq!(key.open(Purpose::Shuffle, "there", &sealed), Err(OpenError::NotAuthentic));
        assert_eq!(key.open(Purpose::Storage, "here", &sealed), Err(OpenError::NotAuthentic));
        assert_eq!(DataKey::generate().open(Purpose::Shuffle, "here", &sealed), Err(OpenError::AnotherKey));
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_noticed() {
        let key = DataKey::generate();
        let sealed = key.seal(Purpose::Storage, "", b"content");
        for bit in 0..sealed.len() * 8 {
            let mut changed = sealed.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            assert!(key.open(Purpose::Storage, "", &changed).is_err());
            assert!(key.open(Purpose::Storage, "", &sealed[..bit / 8]).is_err());
        }
    }

    #[test]
    fn equal_messages_share_no_key_stream() {
        let key = DataKey::generate();
        let [first, second] = [(); 2].map(|()| key.seal(Purpose::Shuffle, "", &[0; 32]));
        assert_ne!(first[first.len() - 48..][..32], second[second.len() - 48..][..32]);
    }
}
