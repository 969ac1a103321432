//! `token` and `encrypt`. Users store what these write, so neither may ever change.
//! docs/masking.md gives the construction.

use aes_siv::KeyInit;
use aes_siv::siv::Aes256Siv;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use hmac::{Hmac, Mac};
use sha2::Sha256;

const TOKEN_BYTES: usize = 16;

/// A MaskingRule's `tokenKey`.
pub struct TokenKey(Hmac<Sha256>);

fn keyed(key: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length")
}

impl TokenKey {
    pub const FEWEST_BYTES: usize = 32;

    pub fn new(key: &[u8]) -> Option<TokenKey> {
        (key.len() >= TokenKey::FEWEST_BYTES).then(|| TokenKey(keyed(key)))
    }

    fn subkey(&self, purpose: &str, domain: &str) -> [u8; 32] {
        self.0.clone().chain_update(format!("culvert {purpose}\0{domain}")).finalize().into_bytes().into()
    }

    pub fn tokenizer(&self, domain: &str) -> Tokenizer {
        Tokenizer(keyed(&self.subkey("token 1", domain)))
    }

    pub fn cipher(&self, domain: &str) -> Cipher {
        let mut key = [0; 64];
        key[..32].copy_from_slice(&self.subkey("encrypt 1 mac", domain));
        key[32..].copy_from_slice(&self.subkey("encrypt 1 ctr", domain));
        Cipher(key)
    }
}

/// `text` with one fixed character for all tokens, and another for all ciphertexts.
pub fn without_keyed(text: &str) -> String {
    let is_body = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    [("tok1_", "\u{1}"), ("enc1(", "\u{2}")].iter().fold(text.to_owned(), |text, (start, mark)| {
        let mut parts = text.split(start);
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |kept, part| kept + mark + part.trim_start_matches(is_body))
    })
}

#[derive(Clone)]
pub struct Tokenizer(Hmac<Sha256>);

impl Tokenizer {
    pub fn write(&self, value: &[u8], out: &mut String) {
        let digest = self.0.clone().chain_update(value).finalize().into_bytes();
        out.extend(["tok1_", &hex::encode(&digest[..TOKEN_BYTES])]);
    }
}

/// AES-SIV needs no nonce, so a record that is masked again after a crash comes out the same.
#[derive(Clone)]
pub struct Cipher([u8; 64]);

const NO_HEADERS: [&[u8]; 0] = [];

impl Cipher {
    pub fn write(&self, value: &str, out: &mut String) {
        let sealed = Aes256Siv::new(&self.0.into()).encrypt(NO_HEADERS, value.as_bytes());
        out.push_str("enc1(");
        BASE64.encode_string(sealed.expect("only too many headers can fail"), out);
        out.push(')');
    }

    /// `None` unless this very key and domain wrote `text`.
    pub fn reveal(&self, text: &str) -> Option<String> {
        let sealed = BASE64.decode(text.strip_prefix("enc1(")?.strip_suffix(')')?).ok()?;
        String::from_utf8(Aes256Siv::new(&self.0.into()).decrypt(NO_HEADERS, &sealed).ok()?).ok()
    }
}
