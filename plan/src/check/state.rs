//! Checks `spec.state`.

use std::time::Duration;

use culvert_crds as crds;
use url::Url;

use super::names;
use crate::duration;
use crate::plan::{MasterKey, State, Storage};
use crate::problem::{Problem, ensure};

pub(super) fn check(state: &crds::State) -> Result<State, Problem> {
    let interval = state.checkpoint.as_ref().and_then(|checkpoint| checkpoint.interval.as_deref());
    let interval = duration::millis(interval.unwrap_or("30s"))
        .map_err(|error| Problem::new("checkpoint.interval", error))?;
    ensure(interval >= 1000, "checkpoint.interval", "must be at least 1s")?;
    Ok(State {
        storage: storage(&state.storage).map_err(|problem| problem.under("storage"))?,
        master_key: master_key(&state.encryption).map_err(|problem| problem.under("encryption"))?,
        checkpoint_interval: Duration::from_millis(interval.unsigned_abs()),
    })
}

fn storage(storage: &crds::Storage) -> Result<Storage, Problem> {
    let url = plain_url("url", &storage.url, ["s3", "file"])?;
    if url.scheme() == "file" {
        let for_s3 = storage.endpoint.is_some() || storage.region.is_some() || storage.credentials.is_some();
        ensure(!for_s3, "", "`endpoint`, `region` and `credentials` have no use with file://")?;
        storage.claim_name.iter().try_for_each(|name| names::object("claimName", name))?;
        let path = url.to_file_path().ok().filter(|path| path.parent().is_some());
        let path = path
            .ok_or(Problem::new("url", "name a folder by its whole path, as in `file:///var/lib/culvert`"))?;
        return Ok(Storage::Folder { path, claim_name: storage.claim_name.clone() });
    }
    ensure(storage.claim_name.is_none(), "claimName", "has no use with s3://")?;
    endpoint("endpoint", &storage.endpoint)?;
    let bucket = url.host_str().filter(|_| url.port().is_none());
    let bucket = bucket
        .ok_or(Problem::new("url", "write `s3://bucket/prefix`, and a server's address in `endpoint`"))?;
    let prefix = url.path().trim_matches('/');
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-=".contains(&byte);
    ensure(prefix.bytes().all(plain), "url", "the prefix may hold only letters, digits and `/._-=`")?;
    Ok(Storage::S3 {
        bucket: bucket.to_owned(),
        prefix: prefix.to_owned(),
        endpoint: storage.endpoint.clone(),
        region: storage.region.clone(),
        credentials: storage.credentials.clone(),
    })
}

fn master_key(encryption: &crds::Encryption) -> Result<MasterKey, Problem> {
    match (&encryption.aws_kms, &encryption.secret) {
        (Some(kms), None) => {
            ensure(!kms.key_id.is_empty(), "awsKms.keyId", "must not be empty")?;
            endpoint("awsKms.endpoint", &kms.endpoint)?;
            Ok(MasterKey::AwsKms(kms.clone()))
        }
        (None, Some(secret)) => Ok(MasterKey::Secret(secret.clone())),
        _ => Err(Problem::new("", "set exactly one of `awsKms` and `secret`")),
    }
}

fn endpoint(field: &str, url: &Option<String>) -> Result<(), Problem> {
    url.iter().try_for_each(|url| plain_url(field, url, ["https", "http"]).map(drop))
}

/// URLs appear in logs and status, so they may not carry credentials.
fn plain_url(field: &str, text: &str, schemes: [&str; 2]) -> Result<Url, Problem> {
    let [first, second] = schemes;
    let url = Url::parse(text).ok().filter(|url| schemes.contains(&url.scheme()) && text.contains("://"));
    let url =
        url.ok_or(Problem::new(field, format!("must be a URL that starts with {first}:// or {second}://")))?;
    let plain = url.username().is_empty()
        && url.password().is_none()
        && url.query().is_none()
        && url.fragment().is_none();
    ensure(plain, field, "must hold no user, password, query or fragment")?;
    Ok(url)
}
