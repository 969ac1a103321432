//! Checks how a job reaches key and secret services.

use std::time::Duration;

use culvert_crds::{Encryption, VaultServer};
use url::Url;

use crate::MasterKey;
use crate::duration::{self, LONGEST};
use crate::problem::{Problem, ensure};

pub fn master_key(encryption: &Encryption) -> Result<MasterKey, Problem> {
    match (&encryption.aws_kms, &encryption.vault, &encryption.secret) {
        (Some(kms), None, None) => {
            ensure(!kms.key_id.is_empty(), "awsKms.keyId", "must not be empty")?;
            endpoint("awsKms.endpoint", kms.endpoint.as_deref())?;
            Ok(MasterKey::AwsKms(kms.clone()))
        }
        (None, Some(key), None) => {
            let mount = key.mount.iter().try_for_each(|mount| vault_path("mount", mount));
            vault(key.server())
                .and(mount)
                .and(vault_path("key", &key.key))
                .map_err(|it| it.under("vault"))?;
            Ok(MasterKey::Vault(key.clone()))
        }
        (None, None, Some(secret)) => Ok(MasterKey::Secret(secret.clone())),
        _ => Err(Problem::new("", "set exactly one of `awsKms`, `vault` and `secret`")),
    }
}

/// A worker unwraps every version when it starts, so they must not come too fast.
pub(super) fn rotate_every(encryption: &Encryption) -> Result<Duration, Problem> {
    duration::setting(
        "encryption.rotateEvery",
        encryption.rotate_every.as_deref().unwrap_or("90d"),
        ["1d", LONGEST],
    )
}

pub(super) fn vault(server: VaultServer) -> Result<(), Problem> {
    endpoint("address", Some(server.address))?;
    ensure(server.ca.is_none() || server.address.starts_with("https://"), "ca", "has no use with http://")?;
    ensure(
        server.token.is_some() != server.kubernetes.is_some(),
        "",
        "set exactly one of `token` and `kubernetes`",
    )?;
    server.namespace.iter().try_for_each(|namespace| vault_path("namespace", namespace))?;
    server
        .kubernetes
        .iter()
        .flat_map(|role| &role.mount)
        .try_for_each(|mount| vault_path("kubernetes.mount", mount))
}

/// It becomes part of a URL or a header.
pub(super) fn vault_path(field: &str, path: &str) -> Result<(), Problem> {
    let is_name = |name: &str| {
        !name.trim_matches('.').is_empty()
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-@".contains(&byte))
    };
    ensure(
        path.split('/').all(is_name),
        field,
        "must be names of letters, digits and `._-@`, with a slash between two",
    )
}

pub(super) fn endpoint(field: &str, url: Option<&str>) -> Result<(), Problem> {
    url.iter().try_for_each(|url| plain_url(field, url, &["https", "http"]).map(drop))
}

/// URLs appear in logs and status, so they may not carry credentials.
pub(crate) fn plain_url(field: &str, text: &str, schemes: &[&str]) -> Result<Url, Problem> {
    let url = Url::parse(text).ok().filter(|url| schemes.contains(&url.scheme()) && text.contains("://"));
    let url = url.ok_or(Problem::new(
        field,
        format!("must be a URL that starts with {}://", schemes.join(":// or ")),
    ))?;
    let plain = url.username().is_empty()
        && url.password().is_none()
        && url.query().is_none()
        && url.fragment().is_none();
    ensure(plain, field, "must hold no user, password, query or fragment")?;
    Ok(url)
}
