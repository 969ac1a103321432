//! Encrypted RocksDB and its checkpoints, on a folder as storage.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use culvert_crds::SecretRef;
use culvert_keys::{DataKey, KeyRing, KeyService};
use culvert_plan::memory::{Budget, MIB};
use culvert_plan::{JobName, MasterKey, RocksDb, SecretValues};
use culvert_state::{
    Epoch, KeyFolder, Lineage, Position, Rocks, ShardState, Shards, StateError, Store, ring_of,
};
use tempfile::TempDir;

const ACCOUNT: &str = "acct-00012345";

const TUNING: RocksDb = RocksDb {
    block_cache: None,
    write_buffers: None,
    target_file: 32 * MIB,
    level_base: 128 * MIB,
    level_multiplier: 10,
    universal: false,
    compaction_trigger: 16,
    background_jobs: 2,
};

struct Job(TempDir, RocksDb);

impl Job {
    fn new() -> Job {
        Job(TempDir::new().unwrap(), TUNING)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    async fn worker(&self, disk: &str) -> Shards {
        self.worker_with_keys(disk).await.0
    }

    async fn worker_with_keys(&self, disk: &str) -> (Shards, KeyRing) {
        let (secret, mut secrets) =
            (SecretRef { name: "master".into(), key: "key".into() }, SecretValues::default());
        secrets.insert(&secret, vec![7; 32]);
        let job = JobName { namespace: "bank".into(), name: "spend".into() };
        let keys = KeyService::new(&job, &MasterKey::Secret(secret), &secrets).await.unwrap();
        let store = Store::folder(&self.path("storage")).unwrap();
        // Every worker offers a key of its own, and all must end up with the first one's.
        KeyFolder::of(&store).create(1, &DataKey::generate(), 0, &keys).await.unwrap();
        let keys = ring_of(&KeyFolder::of(&store).unwrap(0, &[keys]).await.unwrap()).unwrap();
        let lineage = Lineage { epoch: Epoch::first(1, "shape".into()), keys }.record(&store).await.unwrap();
        let budget = Budget { block_cache: MIB, write_buffers: MIB, ..Budget::default() };
        let disk = Rocks::new(&lineage.keys, &self.1, &budget).disk(&self.path(disk)).unwrap();
        (Shards::new(store, lineage.clone(), "step", disk, 3), lineage.keys)
    }

    /// Adds an entry and takes a checkpoint at each of the offsets from 1 to `last`.
    async fn run_until(&self, last: i64) -> Vec<Option<i64>> {
        let shards = self.worker("first").await;
        let (state, mut trims) = (Arc::new(shards.recover(0, 0, at(0)).await.unwrap()), Vec::new());
        for offset in 1..=last {
            add_entry(&state, offset);
            trims.push(shards.checkpoint(state.clone()).await.unwrap().trim_before);
        }
        trims
    }

    /// The offset that a worker recovers to, having checked that its entries are of that offset.
    async fn recovered(&self, disk: &str, committed: i64) -> i64 {
        let state = self.worker(disk).await.recover(0, 0, at(committed)).await.unwrap();
        let offset = state.db.position().unwrap().offset;
        let entries = Vec::from_iter(state.db.scan(b"a"..b"b").map(|entry| entry.unwrap().0));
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
    state.db.advance(at(offset), |changes| changes.put(&key(offset), ACCOUNT.as_bytes())).unwrap();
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

    add_entry(&job.worker("second").await.recover(0, 0, at(3)).await.unwrap(), 4);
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

#[tokio::test(flavor = "multi_thread")]
async fn a_table_file_is_sent_once() {
    let job = Job::new();
    job.run_until(2).await;
    let after_two = files(&job.path("storage"), "/files/").len();
    let job = Job::new();
    job.run_until(3).await;
    // Each has one table more than the last, beside RocksDB's small files.
    assert_eq!(files(&job.path("storage"), "/files/").len(), after_two / 2 * 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_that_the_disk_has_spoilt_never_becomes_a_checkpoint() {
    let job = Job::new();
    let shards = job.worker("first").await;
    let state = Arc::new(shards.recover(0, 0, at(0)).await.unwrap());
    add_entry(&state, 1);
    // Far from the position, whose own block is read in any case.
    state
        .db
        .advance(at(1), |changes| {
            (0..9999_u32).for_each(|n| changes.put(&[*b"zzzz", n.to_be_bytes()].concat(), &[1]))
        })
        .unwrap();
    drop(state.db.snapshot().unwrap());
    flip_a_bit(&files(&job.path("first"), ".sst")[0], 20_000);
    assert!(shards.checkpoint(state).await.unwrap_err().to_string().contains("a wrong checksum"));
    assert_eq!(shards.newest_checkpoint(0).await.unwrap(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn state_that_the_log_no_longer_reaches_is_never_used() {
    let job = Job::new();
    job.run_until(2).await;
    let recover =
        async |first, committed| job.worker("first").await.recover(0, first, at(committed)).await.err();
    assert!(matches!(recover(3, 5).await, Some(StateError::Lost { .. })));
    fs::remove_file(&files(&job.path("storage"), "checkpoints")[0]).unwrap();
    assert!(matches!(recover(1, 1).await, Some(StateError::Overtaken { .. })));
}

#[tokio::test(flavor = "multi_thread")]
async fn tuning_reaches_rocksdb() {
    let tables = async |tuning| {
        let job = Job(TempDir::new().unwrap(), tuning);
        let state = job.worker("first").await.recover(0, 0, at(0)).await.unwrap();
        for batch in 0..24 {
            let entry = |changes: &mut dyn culvert_state::Changes| {
                changes.put(&culvert_keys::random::<8>(), &culvert_keys::random::<1000>())
            };
            state.db.advance(at(batch), |changes| (0..600).for_each(|_| entry(changes))).unwrap();
        }
        let largest = || {
            files(&job.path("first"), ".sst").iter().filter_map(|it| Some(fs::metadata(it).ok()?.len())).max()
        };
        largest().unwrap() as usize
    };
    let eager = RocksDb { compaction_trigger: 2, ..TUNING };
    assert!(tables(eager).await > 3 * MIB);
    assert!(tables(RocksDb { target_file: MIB, ..eager }).await < 3 * MIB);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_is_needed_until_its_files_are_rewritten_and_their_checkpoints_are_gone() {
    for universal in [false, true] {
        let job = Job(TempDir::new().unwrap(), RocksDb { universal, ..TUNING });
        let (shards, keys) = job.worker_with_keys("first").await;
        let (state, mut needed) = (Arc::new(shards.recover(0, 0, at(0)).await.unwrap()), Vec::new());
        state.log_key.store(2, Ordering::Relaxed);
        for offset in 1..=9 {
            if offset == 3 {
                keys.add(2, DataKey::generate());
                keys.activate(2);
            } else if offset == 7 {
                Shards::rewrite(state.clone()).await.unwrap();
            }
            add_entry(&state, offset);
            shards.checkpoint(state.clone()).await.unwrap();
            needed.push(state.oldest_key.load(Ordering::Relaxed));
        }
        assert_eq!(needed, [0, 0, 1, 1, 1, 1, 1, 1, 2]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_files_of_interrupted_checkpoints_are_deleted_but_not_a_later_owners() {
    let job = Job::new();
    job.run_until(1).await;
    let folder = files(&job.path("storage"), "/files/")[0].parent().unwrap().to_owned();
    let over = ["0123456789abcdef0123456789abcdef", "1-5.aa", "1-5.bb#1"].map(|name| folder.join(name));
    let on_their_way = ["3-0.cc", "3-0.dd#1"].map(|name| folder.join(name));
    over.iter().chain(&on_their_way).for_each(|path| fs::write(path, "part").unwrap());

    let shards = job.worker("second").await;
    let state = Arc::new(shards.recover(0, 0, at(1)).await.unwrap());
    add_entry(&state, 2);
    shards.checkpoint(state).await.unwrap();
    assert!(over.iter().all(|path| !path.exists()) && on_their_way.iter().all(|path| path.exists()));
    assert_eq!((job.recovered("third", 1).await, job.recovered("fourth", 2).await), (1, 2));
}
