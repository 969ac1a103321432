//! How a job reaches HashiCorp Vault. Each use has exactly one of `token` and `kubernetes`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::SecretRef;

/// A key of the transit engine, of an AEAD type such as the default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VaultKey {
    pub address: String,
    pub namespace: Option<String>,
    /// PEM certificates to trust in place of the system's.
    pub ca: Option<SecretRef>,
    pub token: Option<SecretRef>,
    pub kubernetes: Option<VaultRole>,
    /// Where the engine is. The default is `transit`.
    pub mount: Option<String>,
    pub key: String,
}

/// A secret of the KV engine, with `username` and `password`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VaultSecret {
    pub address: String,
    pub namespace: Option<String>,
    /// PEM certificates to trust in place of the system's.
    pub ca: Option<SecretRef>,
    pub token: Option<SecretRef>,
    pub kubernetes: Option<VaultRole>,
    /// As the API has it, such as `secret/data/kafka` for version 2 of the engine.
    pub path: String,
}

/// Logs in with a token of the pod's service account, whose audience is `vault`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VaultRole {
    pub role: String,
    /// Where the auth method is. The default is `kubernetes`.
    pub mount: Option<String>,
}

/// What the two have in common.
#[derive(Clone, Copy)]
pub struct VaultServer<'a> {
    pub address: &'a str,
    pub namespace: &'a Option<String>,
    pub ca: &'a Option<SecretRef>,
    pub token: &'a Option<SecretRef>,
    pub kubernetes: &'a Option<VaultRole>,
}

impl<'a> VaultServer<'a> {
    pub fn secrets(self) -> impl Iterator<Item = &'a SecretRef> {
        self.ca.iter().chain(self.token)
    }
}

impl VaultKey {
    pub fn server(&self) -> VaultServer<'_> {
        let VaultKey { address, namespace, ca, token, kubernetes, .. } = self;
        VaultServer { address, namespace, ca, token, kubernetes }
    }
}

impl VaultSecret {
    pub fn server(&self) -> VaultServer<'_> {
        let VaultSecret { address, namespace, ca, token, kubernetes, .. } = self;
        VaultServer { address, namespace, ca, token, kubernetes }
    }
}
