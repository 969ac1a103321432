//! The Secret values of one job, wherever they were read from.

use std::collections::BTreeMap;

use culvert_crds::{AwsCredentials, SecretRef};
use zeroize::Zeroizing;

const SHORTEST_MASTER_KEY: usize = 32;

#[derive(Clone, Debug, thiserror::Error)]
#[error("the key `{}` of the Secret `{}` {problem}", secret.key, secret.name)]
pub struct SecretError {
    secret: SecretRef,
    problem: String,
}

impl SecretError {
    pub fn new(secret: &SecretRef, problem: impl ToString) -> SecretError {
        SecretError { secret: secret.clone(), problem: problem.to_string() }
    }
}

/// It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Default, PartialEq)]
pub struct SecretValues(BTreeMap<SecretRef, Zeroizing<Vec<u8>>>);

impl SecretValues {
    pub fn insert(&mut self, secret: &SecretRef, value: Vec<u8>) {
        self.0.insert(secret.clone(), Zeroizing::new(value));
    }

    pub fn bytes(&self, secret: &SecretRef) -> Result<&[u8], SecretError> {
        let value = self.0.get(secret).ok_or_else(|| SecretError::new(secret, "is missing"))?;
        Ok(value)
    }

    /// A password or the like. The line break that `echo` and editors end a file with is not part
    /// of it, nor is a byte order mark.
    pub fn text(&self, secret: &SecretRef) -> Result<&str, SecretError> {
        let text = str::from_utf8(self.bytes(secret)?).ok().filter(|text| !text.contains('\0'));
        match text.map(|text| text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n'])) {
            None => Err(SecretError::new(secret, "is not text")),
            Some("") => Err(SecretError::new(secret, "is empty")),
            Some(text) => Ok(text),
        }
    }

    pub fn certificates(&self, secret: &SecretRef) -> Result<&str, SecretError> {
        let pem = self.text(secret).ok().filter(|text| text.contains("-----BEGIN CERTIFICATE-----"));
        self.bytes(secret)?;
        pem.ok_or_else(|| SecretError::new(secret, "holds no PEM certificate"))
    }

    pub fn master_key(&self, secret: &SecretRef) -> Result<&[u8], SecretError> {
        match self.bytes(secret)? {
            key if key.len() >= SHORTEST_MASTER_KEY => Ok(key),
            _ => Err(SecretError::new(secret, format!("is shorter than {SHORTEST_MASTER_KEY} bytes"))),
        }
    }

    /// The access key's id and its secret.
    pub fn access_key(&self, credentials: &AwsCredentials) -> Result<(&str, &str), SecretError> {
        Ok((self.text(&credentials.access_key_id)?, self.text(&credentials.secret_access_key)?))
    }

    /// Checks that `secret` is there and fits the use that `plan` has for it.
    pub fn check(&self, plan: &crate::Plan, secret: &SecretRef) -> Result<(), SecretError> {
        let tls = plan.kafka.tls.clone().unwrap_or_default();
        let is_among = |these: [Option<SecretRef>; 2]| these.iter().flatten().any(|it| it == secret);
        if plan.all_master_keys().any(|key| matches!(key, crate::MasterKey::Secret(key) if key == secret)) {
            self.master_key(secret).map(drop)
        } else if is_among([tls.ca, tls.certificate]) {
            self.certificates(secret).map(drop)
        } else if is_among([tls.trust_store, tls.key_store]) {
            self.bytes(secret).map(drop)
        } else {
            self.text(secret).map(drop)
        }
    }
}
