//! AES-256-GCM for everything that leaves the pod: a header, the ciphertext, then the tag.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use crate::DataKey;
use crate::data_key::KeyBytes;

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
        let (cipher, nonce) = cipher(&subkey);
        let made = cipher.seal_in_place_separate_tag(nonce, Aad::from(place), message);
        tag.copy_from_slice(made.expect("a message is far below GCM's 64 GiB").as_ref());
        sealed
    }

    pub fn open(&self, purpose: Purpose, place: &str, sealed: &[u8]) -> Result<Vec<u8>, OpenError> {
        let (header, rest) = sealed.split_first_chunk().ok_or(OpenError::NotAuthentic)?;
        let (cipher, nonce) = cipher(&self.subkey(purpose.label(), header)?);
        let (message, tag) = rest.split_last_chunk::<TAG_BYTES>().ok_or(OpenError::NotAuthentic)?;
        let mut plain = vec![0; message.len()];
        let opened = cipher.open_separate_gather(nonce, Aad::from(place), message, tag, &mut plain);
        opened.map(|()| plain).map_err(|_| OpenError::NotAuthentic)
    }
}

/// A subkey seals one message, so a constant nonce is safe.
fn cipher(subkey: &KeyBytes) -> (LessSafeKey, Nonce) {
    let key = UnboundKey::new(&AES_256_GCM, &**subkey).expect("a subkey has 256 bits");
    (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; NONCE_LEN]))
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
