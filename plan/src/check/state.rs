//! Checks `spec.state` and `spec.audit`.

use std::time::Duration;

use croner::parser::{CronParser, Seconds, Year};
use culvert_crds::{self as crds, AwsCredentials, CompactionStyle};
use url::Url;

use super::names;
use super::services::{endpoint, master_key, plain_url, rotate_every};
use crate::duration::{self, LONGEST};
use crate::memory::{self, MIB};
use crate::problem::{Problem, count, ensure};
use crate::{Audit, Checkpointing, Cloud, Restore, RestoreSource, RocksDb, Schedule, State, Storage};

pub(super) fn check(state: &crds::State) -> Result<State, Problem> {
    let volume_size =
        |volume: &crds::Volume| volume.spec.resources.as_ref()?.requests.as_ref()?.get("storage").map(drop);
    let is_sized = state.volume.as_ref().is_none_or(|volume| volume_size(volume).is_some());
    ensure(is_sized, "volume.spec.resources.requests.storage", "a claim needs a size")?;
    let storage = storage(&state.storage).map_err(|problem| problem.under("storage"))?;
    let savepoints = state.savepoints.clone().unwrap_or_default();
    let restore = state.restore_from.as_ref().map(|from| restore(from, &storage));
    Ok(State {
        restore: restore.transpose().map_err(|problem| problem.under("restoreFrom"))?,
        savepoint_schedule: savepoints.schedule.as_deref().map(schedule).transpose()?,
        savepoints_retained: count("savepoints.retain", savepoints.retain.unwrap_or(3), 1..=1000)? as usize,
        storage,
        rotate_every: rotate_every(&state.encryption)?,
        master_key: master_key(&state.encryption).map_err(|problem| problem.under("encryption"))?,
        checkpoints: checkpoints(state.checkpoint.clone().unwrap_or_default())
            .map_err(|it| it.under("checkpoint"))?,
        shards: state.shards.map(|shards| count("shards", shards, 1..=1000)).transpose()?,
        volume: state.volume.clone(),
        rocksdb: rocksdb(state.rocksdb.clone().unwrap_or_default())
            .map_err(|problem| problem.under("rocksdb"))?,
    })
}

pub(super) fn audit(spec: &crds::StreamJobSpec) -> Result<Option<Audit>, Problem> {
    let (given, state) = (spec.audit.clone().unwrap_or_default(), spec.state.as_ref());
    let place = given.storage.as_ref().or(state.map(|it| &it.storage));
    let Some((place, encryption)) = place.zip(given.encryption.as_ref().or(state.map(|it| &it.encryption)))
    else {
        return ensure(spec.audit.is_none(), "", "a job without state needs `storage` and `encryption` here")
            .map(|()| None);
    };
    Ok(Some(Audit {
        storage: storage(place).map_err(|problem| problem.under("storage"))?,
        master_key: master_key(encryption).map_err(|problem| problem.under("encryption"))?,
        rotate_every: rotate_every(encryption)?,
        interval: duration::setting("interval", given.interval.as_deref().unwrap_or("1m"), ["1s", "1d"])?,
    }))
}

fn schedule(text: &str) -> Result<Schedule, Problem> {
    let (field, parser) = (
        "savepoints.schedule",
        CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build(),
    );
    let wrong =
        |error| Problem::new(field, format!("`{text}` is not five cron fields, as in `0 3 * * *`: {error}"));
    let schedule = Schedule(parser.parse(text).map_err(wrong)?);
    ensure(schedule.first_after(0).is_some(), field, format!("`{text}` never comes"))?;
    Ok(schedule)
}

fn restore(from: &crds::RestoreFrom, storage: &Storage) -> Result<Restore, Problem> {
    let source = match (&from.savepoint, &from.url) {
        (Some(name), None) => {
            names::object("savepoint", name).map(|()| RestoreSource::Savepoint(name.clone()))?
        }
        (None, Some(url)) => {
            storage.at(url).map(|_| RestoreSource::Url(url.trim_end_matches('/').to_owned()))?
        }
        _ => return Err(Problem::new("", "set exactly one of `savepoint` and `url`")),
    };
    let rotates = from.encryption.as_ref().is_some_and(|it| it.rotate_every.is_some());
    ensure(!rotates, "encryption.rotateEvery", "has no use, as this key is only read with")?;
    let master_key = from.encryption.as_ref().map(master_key).transpose();
    Ok(Restore { from: source, master_key: master_key.map_err(|problem| problem.under("encryption"))? })
}

impl Storage {
    /// Another place, reached with the same endpoint and credentials.
    pub fn at(&self, url: &str) -> Result<Storage, Problem> {
        let scheme = if let Storage::Bucket { cloud, .. } = self { cloud.scheme() } else { "file" };
        let url = plain_url("url", url, &[scheme]).map_err(|problem| {
            Problem::new("url", format!("{}, like that of state.storage", problem.message))
        })?;
        match self {
            Storage::Bucket { cloud, endpoint, .. } => bucket(&url, cloud.clone(), endpoint),
            Storage::Folder { claim_name, .. } => folder(&url, claim_name),
        }
    }
}

fn checkpoints(settings: crds::Checkpoint) -> Result<Checkpointing, Problem> {
    let interval =
        duration::setting("interval", settings.interval.as_deref().unwrap_or("30s"), ["1s", LONGEST])?;
    let min_pause =
        settings.min_pause.map(|text| duration::setting("minPause", &text, ["0s", LONGEST])).transpose()?;
    Ok(Checkpointing {
        interval,
        min_pause: min_pause.unwrap_or(Duration::from_secs(15).min(interval / 2)),
        timeout: duration::setting("timeout", settings.timeout.as_deref().unwrap_or("10m"), ["1s", LONGEST])?,
        tolerable_failures: count(
            "tolerableFailures",
            settings.tolerable_failures.unwrap_or(3),
            0..=1_000_000,
        )?,
        retain: count("retain", settings.retain.unwrap_or(3), 1..=100)? as usize,
    })
}

fn rocksdb(settings: crds::RocksDb) -> Result<RocksDb, Problem> {
    let size = |field: &str, text: &Option<String>| {
        let bytes =
            text.as_deref().map(memory::bytes).transpose().map_err(|error| Problem::new(field, error))?;
        ensure(
            bytes.is_none_or(|bytes| (MIB..=MIB * MIB).contains(&bytes)),
            field,
            "must be from 1Mi to 1Ti",
        )?;
        Ok::<_, Problem>(bytes)
    };
    let universal = settings.compaction_style == Some(CompactionStyle::Universal);
    let has_levels = settings.level_base_size.is_some() || settings.level_size_multiplier.is_some();
    ensure(!universal || !has_levels, "compactionStyle", "`Universal` has no use for the sizes of levels")?;
    Ok(RocksDb {
        block_cache: size("blockCacheSize", &settings.block_cache_size)?,
        write_buffers: size("writeBufferSize", &settings.write_buffer_size)?,
        target_file: size("targetFileSize", &settings.target_file_size)?.unwrap_or(32 * MIB),
        level_base: size("levelBaseSize", &settings.level_base_size)?.unwrap_or(128 * MIB),
        level_multiplier: count(
            "levelSizeMultiplier",
            settings.level_size_multiplier.unwrap_or(10),
            2..=100,
        )?,
        universal,
        compaction_trigger: count("compactionTrigger", settings.compaction_trigger.unwrap_or(4), 2..=16)?,
        background_jobs: count("backgroundJobs", settings.background_jobs.unwrap_or(2), 2..=32)?,
    })
}

fn storage(storage: &crds::Storage) -> Result<Storage, Problem> {
    let url = plain_url("url", &storage.url, &["s3", "gs", "az", "file"])?;
    let (scheme, credentials) = (url.scheme(), storage.credentials.clone().unwrap_or_default());
    for (field, is_set, schemes) in [
        ("endpoint", storage.endpoint.is_some(), &["s3", "gs", "az"][..]),
        ("region", storage.region.is_some(), &["s3"]),
        ("account", storage.account.is_some(), &["az"]),
        ("claimName", storage.claim_name.is_some(), &["file"]),
        ("credentials.accessKeyId", credentials.access_key_id.is_some(), &["s3"]),
        ("credentials.secretAccessKey", credentials.secret_access_key.is_some(), &["s3"]),
        ("credentials.serviceAccountKey", credentials.service_account_key.is_some(), &["gs"]),
        ("credentials.accountKey", credentials.account_key.is_some(), &["az"]),
    ] {
        ensure(!is_set || schemes.contains(&scheme), field, format!("has no use with {scheme}://"))?;
    }
    let cloud = match scheme {
        "file" => return folder(&url, &storage.claim_name),
        "gs" => Cloud::Google { service_account_key: credentials.service_account_key },
        "az" => {
            let is_name =
                |name: &String| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
            let account = storage.account.clone().filter(is_name);
            let account =
                account.ok_or(Problem::new("account", "az:// needs the name of the storage account"))?;
            Cloud::Azure { account, account_key: credentials.account_key }
        }
        _ => {
            let (id, secret) = (credentials.access_key_id, credentials.secret_access_key);
            ensure(
                id.is_some() == secret.is_some(),
                "credentials",
                "set both `accessKeyId` and `secretAccessKey`",
            )?;
            let pair =
                |(access_key_id, secret_access_key)| AwsCredentials { access_key_id, secret_access_key };
            Cloud::S3 { region: storage.region.clone(), credentials: id.zip(secret).map(pair) }
        }
    };
    endpoint("endpoint", storage.endpoint.as_deref())?;
    bucket(&url, cloud, &storage.endpoint)
}

fn bucket(url: &Url, cloud: Cloud, endpoint: &Option<String>) -> Result<Storage, Problem> {
    let scheme = url.scheme();
    let bucket = url.host_str().filter(|_| url.port().is_none()).ok_or_else(|| {
        Problem::new("url", format!("write `{scheme}://bucket/prefix`, and a server's address in `endpoint`"))
    })?;
    let prefix = url.path().trim_matches('/');
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-=".contains(&byte);
    ensure(prefix.bytes().all(plain), "url", "the prefix may hold only letters, digits and `/._-=`")?;
    Ok(Storage::Bucket {
        cloud,
        bucket: bucket.to_owned(),
        prefix: prefix.to_owned(),
        endpoint: endpoint.clone(),
    })
}

fn folder(url: &Url, claim_name: &Option<String>) -> Result<Storage, Problem> {
    claim_name.iter().try_for_each(|name| names::object("claimName", name))?;
    let path = url.to_file_path().ok().filter(|path| path.parent().is_some());
    let path =
        path.ok_or(Problem::new("url", "name a folder by its whole path, as in `file:///var/lib/culvert`"))?;
    Ok(Storage::Folder { path, claim_name: claim_name.clone() })
}
