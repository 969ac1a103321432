//! Data keys, the services that wrap them or hand out credentials, and the two ciphers.
//!
//! A data key is never used directly. Each sealed message and each file gets its own subkey,
//! derived from a random salt, so no nonce can repeat under a key.

mod aws;
mod data_key;
mod file_cipher;
pub mod http;
pub mod logins;
mod ring;
mod scrub;
mod seal;
mod service;
mod vault;

pub use data_key::DataKey;
pub use file_cipher::{FILE_HEADER_BYTES, FileCipher};
pub use ring::KeyRing;
pub use scrub::Scrubbing;
pub use seal::{OpenError, Purpose};
pub use service::{KeyError, KeyService, WrappedKey};

/// Bytes from the operating system's generator.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("Linux always supplies random bytes");
    bytes
}
