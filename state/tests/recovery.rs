//! Encrypted RocksDB and its checkpoints, on a folder as storage.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use culvert_crds::SecretRef;
use culvert_keys::KeyService;
use culvert_plan::{JobName, MasterKey, SecretValues};
use culvert_state::{Changes, Lineage, Position, ShardState, Shards, Store};
use tempfile::TempDir;

const ACCOUNT: &str = "acct-00012345";

struct Job(TempDir);

impl Job {
    fn new() -> Job {
        Job(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    async fn worker(&self, disk: &str) -> Shards {
        let (secret, mut secrets) =
            (SecretRef { name: "master".into(), key: "key".into() }, SecretValues::default());
        secrets.insert(&secret, vec![7; 32]);
        let job = JobName { namespace: "bank".into(), name: "spend".into() };
        let keys = KeyService::new(&job, &MasterKey::Secret(secret), &secrets).await.unwrap();
        let store = Store::folder(&self.path("storage")).unwrap();
        // Every worker offers a key of its own, and all must end up with the first one's.
        let lineage = Lineage::start(&store, &keys, keys.generate().await.unwrap(), 1, "shape".into()).await;
        Shards::new(store, lineage.unwrap(), &self.path(disk)).unwrap()
    }

    /// Adds an entry and takes a checkpoint at each of the offsets from 1 to `last`.
    async fn run_until(&self, last: i64) -> Vec<Option<i64>> {
        let shards = self.worker("first").await;
        let (state, mut trims) = (Arc::new(shards.recover(0, at(0)).await.unwrap()), Vec::new());
        for offset in 1..=last {
            add_entry(&state, offset);
            trims.push(shards.checkpoint(state.clone()).await.unwrap());
        }
        trims
    }

    /// The offset that a worker recovers to, having checked that its entries are of that offset.
    async fn recovered(&self, disk: &str, committed: i64) -> i64 {
        let state = self.worker(disk).await.recover(0, at(committed)).await.unwrap();
        let (offset, mut entries) = (state.db.position().unwrap().offset, Vec::new());
        let keep = |key: &[u8], _: &[u8]| {
            entries.push(key.to_vec());
            true
        };
        state.db.scan(b"a"..b"b", keep).unwrap();
        assert_eq!(entries, (1..=offset).map(key).collect::<Vec<_>>());
        offset
    }
}

fn at(offset: i64) -> Position {
    Position { offset, fired: 0 }
}

fn key(offset: i64) -> Vec<u8> {
    format!("{ACCOUNT}/{offset}").into_bytes()
}

fn add_entry(state: &ShardState, offset: i64) {
    let mut changes = Changes::default();
    changes.put(&key(offset), ACCOUNT.as_bytes());
    state.db.write(changes, at(offset)).unwrap();
}

fn files(folder: &Path, part: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        match path.is_dir() {
            true => found.extend(files(&path, part)),
            false => found.extend(path.to_str().unwrap().contains(part).then_some(path)),
        }
    }
    found.sort();
    found
}

fn flip_a_bit(path: &Path, at: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn no_file_shows_a_key_or_a_value_and_plain_rocksdb_cannot_open_them() {
    let job = Job::new();
    job.run_until(2).await;
    for file in files(job.0.path(), "") {
        let content = String::from_utf8_lossy(&fs::read(&file).unwrap()).to_lowercase();
        assert!(!content.contains(ACCOUNT) && !content.contains(&hex::encode(ACCOUNT)), "{file:?}");
    }
    let shard = files(&job.path("first"), ".sst")[0].parent().unwrap().to_owned();
    let opened = rocksdb::DB::open_for_read_only(&rocksdb::Options::default(), shard, false);
    assert_eq!(opened.unwrap_err().kind(), rocksdb::ErrorKind::Corruption);
}

#[tokio::test(flavor = "multi_thread")]
async fn recovery_takes_the_newest_state_that_is_not_ahead_of_the_commit() {
    let job = Job::new();
    job.run_until(3).await;
    assert_eq!(job.recovered("second", 9).await, 3);
    assert_eq!(job.recovered("third", 2).await, 2);
    assert_eq!(job.recovered("third", 9).await, 3, "a checkpoint is newer than the disk");
    assert_eq!(job.recovered("first", 1).await, 1, "the disk is ahead");

    add_entry(&job.worker("second").await.recover(0, at(3)).await.unwrap(), 4);
    assert_eq!(job.recovered("second", 9).await, 4, "the disk is newer than any checkpoint");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_disk_is_replaced_from_storage() {
    let job = Job::new();
    job.run_until(2).await;
    fs::write(&files(&job.path("first"), "MANIFEST")[0], b"cut short").unwrap();
    assert_eq!(job.recovered("first", 2).await, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_checkpoint_that_was_changed_or_renamed_is_not_used() {
    let job = Job::new();
    job.run_until(2).await;
    let manifests = files(&job.path("storage"), "checkpoints");
    fs::copy(&manifests[0], &manifests[1]).unwrap();
    assert_eq!(job.recovered("second", 2).await, 1);
    files(&job.path("storage"), "/files/").iter().for_each(|part| flip_a_bit(part, 100));
    assert_eq!(job.recovered("third", 2).await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn three_checkpoints_stay_whole_and_the_log_is_trimmed_only_behind_the_oldest() {
    let job = Job::new();
    assert_eq!(job.run_until(6).await, [None, None, Some(1), Some(2), Some(3), Some(4)]);
    assert_eq!(files(&job.path("storage"), "checkpoints").len(), 3);
    for offset in 4..=6 {
        assert_eq!(job.recovered(&format!("disk-{offset}"), offset).await, offset);
    }
}
