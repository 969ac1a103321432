//! AES-256-CTR for local files, which are read and written at any offset.

use aes::Aes256;
use aes::cipher::{InnerIvInit, KeyInit, StreamCipher, StreamCipherSeek};
use ctr::{Ctr128BE, CtrCore, flavors};

use crate::data_key::HEADER_BYTES;
use crate::{DataKey, OpenError};

pub const FILE_HEADER_BYTES: usize = HEADER_BYTES;
const PURPOSE: &str = "local file";

/// The key stream of one file.
pub struct FileCipher(Aes256);

impl FileCipher {
    /// The header of a new file. It is stored in the clear, before the content.
    pub fn new_header(key: &DataKey) -> [u8; FILE_HEADER_BYTES] {
        key.new_subkey(PURPOSE).0
    }

    pub fn new(key: &DataKey, header: &[u8; FILE_HEADER_BYTES]) -> Result<FileCipher, OpenError> {
        Ok(FileCipher(Aes256::new((&*key.subkey(PURPOSE, header)?).into())))
    }

    /// Encrypts or decrypts the `bytes` that lie at `offset`.
    pub fn apply(&self, offset: u64, bytes: &mut [u8]) {
        let core = CtrCore::<_, flavors::Ctr128BE>::inner_iv_init(&self.0, &Default::default());
        let mut stream = Ctr128BE::from_core(core);
        stream.seek(offset);
        stream.apply_keystream(bytes);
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
