//! AES-256-CTR for local files, which are read and written at any offset.

use aws_lc_rs::cipher::{AES_256, EncryptingKey, EncryptionContext, UnboundCipherKey};

use crate::data_key::HEADER_BYTES;
use crate::{DataKey, OpenError};

pub const FILE_HEADER_BYTES: usize = HEADER_BYTES;
const BLOCK_BYTES: usize = 16;
const PURPOSE: &str = "local file";

/// The key stream of one file.
pub struct FileCipher(EncryptingKey);

impl FileCipher {
    /// The header of a new file. It is stored in the clear, before the content.
    pub fn new_header(key: &DataKey) -> [u8; FILE_HEADER_BYTES] {
        key.new_subkey(PURPOSE).0
    }

    pub fn new(key: &DataKey, header: &[u8; FILE_HEADER_BYTES]) -> Result<FileCipher, OpenError> {
        let key =
            UnboundCipherKey::new(&AES_256, &*key.subkey(PURPOSE, header)?).and_then(EncryptingKey::ctr);
        Ok(FileCipher(key.expect("a subkey has 256 bits")))
    }

    /// Encrypts or decrypts the `bytes` that lie at `offset`.
    pub fn apply(&self, offset: u64, bytes: &mut [u8]) {
        let (mut block, skip) = (offset / BLOCK_BYTES as u64, offset as usize % BLOCK_BYTES);
        let (head, rest) = bytes.split_at_mut(bytes.len().min((BLOCK_BYTES - skip) % BLOCK_BYTES));
        if !head.is_empty() {
            let mut stream = [0; BLOCK_BYTES];
            self.apply_from(block, &mut stream);
            head.iter_mut().zip(&stream[skip..]).for_each(|(byte, key)| *byte ^= key);
            block += 1;
        }
        self.apply_from(block, rest);
    }

    /// The counter is the block's number in the file. That is safe, as no other file has this key.
    fn apply_from(&self, block: u64, bytes: &mut [u8]) {
        let counter = EncryptionContext::Iv128(u128::from(block).to_be_bytes().into());
        self.0.less_safe_encrypt(bytes, counter).expect("CTR takes any length");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_part_of_a_file_decrypts_alone() {
        let key = DataKey::generate();
        let cipher = FileCipher::new(&key, &FileCipher::new_header(&key)).unwrap();
        let plain: Vec<u8> = (0..=255).collect();
        let mut file = plain.clone();
        cipher.apply(4096, &mut file);
        assert_ne!(file, plain);
        for start in 0..200 {
            let mut part = file[start..start + 37].to_vec();
            cipher.apply(4096 + start as u64, &mut part);
            assert_eq!(part, plain[start..start + 37]);
        }
    }
}
