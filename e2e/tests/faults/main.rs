//! Disasters on three real brokers. Nothing is lost or repeated, or the job stops and says why.

mod brokers;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::thread::sleep;
use std::time::{Duration, Instant};

use culvert_e2e::*;
use nix::sys::signal::Signal;
use rdkafka::producer::BaseRecord;
use serde_json::json;
use tempfile::TempDir;

/// A test that disturbs the brokers has them alone.
static BROKER: RwLock<()> = RwLock::new(());
const CHECKPOINT: &str = "stored a checkpoint";

fn share_broker() -> RwLockReadGuard<'static, ()> {
    BROKER.read().unwrap_or_else(PoisonError::into_inner)
}

fn own_brokers() -> RwLockWriteGuard<'static, ()> {
    BROKER.write().unwrap_or_else(PoisonError::into_inner)
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn files(folder: &Path, part: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let inside = |path: PathBuf| if path.is_dir() { files(&path, part) } else { vec![path] };
    let mut found =
        Vec::from_iter(paths.flat_map(inside).filter(|path| path.to_str().unwrap().contains(part)));
    found.sort();
    found
}

/// In place, so that a process that has the file open sees it too.
fn spoil(path: &Path) {
    use std::os::unix::fs::FileExt;
    if let Ok(file) = fs::File::options().write(true).open(path) {
        let length = file.metadata().unwrap().len();
        file.write_all_at(&vec![b'x'; (length / 8) as usize], length - length / 4).unwrap();
    }
}

#[test]
fn fifty_kills_under_load() {
    let (_shared, (ledger, _), disks) = (share_broker(), Ledger::new("kills", 10), TempDir::new().unwrap());
    // One restart in three is on a new disk.
    let start = |worker: usize, life: usize| {
        Process::on_disk(
            &ledger.manifest,
            "kills",
            worker as u32,
            &disks.path().join(format!("{worker}-{}", life / 6)),
        )
    };
    let (mut workers, feeder, mut restores) = (vec![start(0, 0), start(1, 0)], ledger.feed(), 0);
    for kill in 0..50 {
        if kill % 10 == 0 {
            ledger.wait_for_results();
        }
        sleep(Duration::from_millis(200 + kill as u64 * 617 % 1900));
        let mut victim = workers.remove(kill % 2);
        assert!(victim.is_running());
        restores += victim.log().matches("restored from a checkpoint").count();
        drop(victim);
        workers.insert(kill % 2, start(kill % 2, kill + 1));
    }
    feeder.stop_and_check("kills");
    assert!(restores > 0);
}

#[test]
fn a_worker_with_state_is_frozen_past_its_session() {
    let (_shared, (ledger, _)) = (share_broker(), Ledger::new("asleep", 10));
    let (workers, feeder) =
        ([0, 1].map(|worker| Process::start(&ledger.manifest, "asleep", worker)), ledger.feed());
    workers[0].wait_for_log(CHECKPOINT);
    workers[0].signal(Signal::SIGSTOP);
    sleep(seconds(12));
    ledger.wait_for_results();
    // The other has trimmed the log meanwhile.
    sleep(seconds(5));
    let checkpoints = workers[0].log().matches(CHECKPOINT).count();
    workers[0].signal(Signal::SIGCONT);
    workers[0].wait_for_more(CHECKPOINT, checkpoints + 6);
    feeder.stop_and_check("asleep");
    workers.into_iter().for_each(Process::stop);
}

#[test]
fn a_frozen_worker_that_wakes_after_its_partitions_moved_repeats_nothing() {
    let _shared = share_broker();
    let (manifest, broker, topics) = open_job("payments", "frozen");
    let (payments, mut sink) = (Payments::generate(60_000), Reader::new(&topics[1]));
    let workers = [0, 1].map(|worker| Process::start(&manifest, "frozen", worker));
    workers.iter().for_each(|worker| worker.wait_for_log("partitions=3"));
    std::thread::scope(|threads| {
        threads.spawn(|| payments.send(&broker, &topics[0], 0..40_000));
        wait_for("some output", || holds(broker.offsets(&topics[1], 0).1 > 0, "none"));
        workers[0].signal(Signal::SIGSTOP);
    });
    payments.send(&broker, &topics[0], 40_000..50_000);
    sink.wait_for(50_000);
    workers[0].signal(Signal::SIGCONT);
    wait_for("it to join again", || {
        holds(workers[0].log().matches("partitions=3").count() > 1, "it has not")
    });
    payments.send(&broker, &topics[0], 50_000..60_000);
    sink.wait_for(60_000);
    workers.into_iter().for_each(Process::stop);
    assert_same(&sink.catch_up().texts(), &payments.masked);
}

#[test]
fn all_brokers_are_killed_and_a_worker_is_told_to_stop_meanwhile() {
    let (_alone, (ledger, _)) = (own_brokers(), Ledger::new("outage", 10));
    let ([staying, mut leaving], feeder) =
        ([0, 1].map(|worker| Process::start(&ledger.manifest, "outage", worker)), ledger.feed());
    ledger.wait_for_results();
    leaving.wait_for_log(CHECKPOINT);
    let outage = Outage::kill(&Node::all());
    sleep(seconds(2));
    let asked = Instant::now();
    leaving.signal(Signal::SIGTERM);
    assert!(leaving.exit_code().is_some());
    // A pod's default grace period.
    assert!(asked.elapsed() < seconds(30));
    drop(outage);
    ledger.wait_for_results();
    feeder.stop_and_check("outage");
    staying.stop();
}

#[test]
fn the_network_of_one_worker_is_cut() {
    let (_shared, (ledger, _), proxy) = (share_broker(), Ledger::new("cut", 10), Proxy::to_broker(1));
    let mut behind_proxy = ledger.manifest.clone();
    behind_proxy.spec_mut()["kafka"]["bootstrapServers"] = json!([proxy.address]);
    let (cut, other, feeder) =
        (Process::start(&behind_proxy, "cut", 0), Process::start(&ledger.manifest, "cut", 1), ledger.feed());
    // Several resets, so that one is likely to fall into the sending of offsets.
    for (fate, length) in [(Fate::Hold, 16), (Fate::Reset, 3), (Fate::Reset, 3), (Fate::Reset, 3)] {
        cut.wait_for_more(CHECKPOINT, cut.log().matches(CHECKPOINT).count() + 3);
        proxy.set(move |_| fate);
        sleep(seconds(length));
        proxy.set(|_| Fate::Pass);
    }
    other.stop();
    feeder.stop_and_check("cut");
    cut.stop();
}

#[test]
fn the_object_store_is_away_for_a_minute() {
    let (_shared, (mut ledger, broker), proxy) =
        (share_broker(), Ledger::new("away", 10), Proxy::to_store(None));
    ledger.manifest.spec_mut()["state"]["storage"]["endpoint"] = json!(format!("http://{}", proxy.address));
    ledger.manifest.spec_mut()["state"]["checkpoint"]["timeout"] = json!("5s");
    let (worker, feeder) = (Process::start(&ledger.manifest, "away", 0), ledger.feed());
    worker.wait_for_more(CHECKPOINT, 20);
    for fate in [Fate::Reset, Fate::Hold] {
        proxy.set(move |_| fate);
        sleep(seconds(30));
        ledger.wait_for_results();
    }
    worker.wait_for_log("results still flow, but checkpoints keep failing");
    let first_offset = || broker.offsets("away.once.1.shuffle", 0).0;
    let held = first_offset();
    proxy.set(|_| Fate::Pass);
    wait_for("the log to be trimmed again", || holds(first_offset() > held, held));
    drop(worker);
    let _on_a_new_disk = Process::start(&ledger.manifest, "away", 0);
    feeder.stop_and_check("away");
}

#[test]
fn the_local_disk_is_full_for_a_while() {
    let (_shared, (ledger, _), disk) = (share_broker(), Ledger::new("full", 10), TempDir::new().unwrap());
    let (worker, feeder) = (Process::on_small_disk(&ledger.manifest, "full", disk.path()), ledger.feed());
    worker.wait_for_more(CHECKPOINT, 12);
    let filler = format!("{}{}/filler", worker.root(), disk.path().display());
    let mut file = fs::File::create(&filler).unwrap();
    wait_for("the worker to say that the disk is full", || {
        std::io::copy(&mut std::io::repeat(1), &mut file).unwrap_err();
        holds(
            worker
                .log()
                .lines()
                .any(|line| line.contains("LocalStateFailed") && line.contains("No space left")),
            "it has not",
        )
    });
    drop(file);
    fs::remove_file(filler).unwrap();
    feeder.stop_and_check("full");
    worker.stop();
}

#[test]
fn the_local_disk_is_wiped_and_corrupted_in_use_and_at_rest() {
    let (_shared, (ledger, _), disk) = (share_broker(), Ledger::new("disk", 10), TempDir::new().unwrap());
    let (start, feeder) = (|| Process::on_disk(&ledger.manifest, "disk", 0, disk.path()), ledger.feed());
    let worker = start();
    worker.wait_for_more(CHECKPOINT, 12);
    let spoil_tables = || files(disk.path(), ".sst").iter().for_each(|path| spoil(path));
    let wipe =
        || fs::read_dir(disk.path()).unwrap().for_each(|epoch| _ = fs::remove_dir_all(epoch.unwrap().path()));
    for harm in [&wipe as &dyn Fn(), &spoil_tables] {
        let noticed = worker.log().matches("local state:").count();
        wait_for("the worker to notice", || {
            harm();
            holds(worker.log().matches("local state:").count() > noticed, "it has not")
        });
        ledger.wait_for_results();
    }
    drop(worker);
    spoil_tables();
    let worker = start();
    worker.wait_for_log("restored from a checkpoint");
    ledger.wait_for_results();
    drop(worker);
    // Nothing that was spoilt has reached storage.
    let _on_a_new_disk = Process::start(&ledger.manifest, "disk", 0);
    feeder.stop_and_check("disk");
}

#[test]
fn the_newest_checkpoint_is_corrupted_and_then_all_are() {
    let (_shared, (mut ledger, _), storage) =
        (share_broker(), Ledger::new("spoilt", 10), TempDir::new().unwrap());
    ledger.manifest.spec_mut()["state"]["storage"] =
        json!({"url": format!("file://{}", storage.path().display())});
    let (start, feeder) = (|| Process::start(&ledger.manifest, "spoilt", 0), ledger.feed());
    start().wait_for_more(CHECKPOINT, 36);
    spoil(
        files(storage.path(), "once/shard-0/checkpoints")
            .iter()
            .rfind(|path| path.extension().unwrap() == "json")
            .unwrap(),
    );
    // Of the other step, the newest part, which only the newest checkpoint can name.
    let parts = files(storage.path(), "per-minute/shard-1/files");
    spoil(parts.iter().max_by_key(|path| fs::metadata(path).unwrap().modified().unwrap()).unwrap());
    let worker = start();
    worker.wait_for_log("skipping a checkpoint");
    feeder.stop_and_check("spoilt");
    worker.stop();

    files(storage.path(), "once/shard-2/files").iter().for_each(|path| spoil(path));
    let error = start().error();
    assert!(
        error.contains("shard 2 of the step `once` has no checkpoint that can be read")
            && error.contains("new id"),
        "{error}"
    );
}

#[test]
fn deleted_records_and_expired_offsets_stop_the_job_until_its_offsets_are_set() {
    let (_shared, (manifest, broker, topics)) = (share_broker(), open_job("payments", "lost"));
    let (payments, start, mut sink) =
        (Payments::generate(300), || Process::start(&manifest, "lost", 0), Reader::new(&topics[1]));
    payments.send(&broker, &topics[0], 0..100);
    let worker = start();
    sink.wait_for(100);
    worker.stop();

    payments.send(&broker, &topics[0], 100..200);
    (0..PARTITIONS).for_each(|partition| broker.delete_records(&topics[0], partition));
    let way_out = "set that offset with kafka-consumer-groups";
    let error = start().error();
    assert!(
        error.contains("lost-payments partition")
            && error.contains("have been deleted")
            && error.contains(way_out),
        "{error}"
    );
    // The broker does the same to a group that has been empty for offsets.retention.minutes.
    broker.delete_group("lost");
    let error = start().error();
    assert!(
        error.contains("is gone, though the job has read there before") && error.contains(way_out),
        "{error}"
    );

    broker.set_offsets(
        "lost",
        &topics[0],
        &Vec::from_iter((0..PARTITIONS).map(|partition| broker.offsets(&topics[0], partition).0)),
    );
    payments.send(&broker, &topics[0], 200..300);
    let _worker = start();
    assert_same(&sink.wait_for(200).texts(), &[&payments.masked[..100], &payments.masked[200..]].concat());
}

#[test]
fn expired_offsets_of_a_stateful_step_stop_the_job() {
    let (_shared, (ledger, broker)) = (share_broker(), Ledger::new("expired", 10));
    ledger.send(&broker, 0..3000);
    let worker = Process::start(&ledger.manifest, "expired", 0);
    Reader::new(&ledger.topics[1]).wait_for(1);
    worker.stop();
    broker.delete_group("expired.per-minute");
    let error = Process::start(&ledger.manifest, "expired", 0).error();
    assert!(
        error.contains("`expired.per-minute`") && error.contains("is gone") && error.contains("new id"),
        "{error}"
    );
}

#[test]
fn a_source_that_is_deleted_and_made_again_stops_the_job() {
    let _shared = share_broker();
    let (manifest, broker, topics) = open_job("payments", "again");
    let (payments, worker) = (Payments::generate(400), Process::start(&manifest, "again", 0));
    payments.send(&broker, &topics[0], 0..100);
    Reader::new(&topics[1]).wait_for(100);
    worker.signal(Signal::SIGSTOP);
    broker.replace_topic(&topics[0], &[]);
    payments.send(&broker, &topics[0], 100..400);
    worker.signal(Signal::SIGCONT);
    for error in [worker.error(), Process::start(&manifest, "again", 0).error()] {
        assert!(error.contains("deleted and made again") || error.contains("is gone"), "{error}");
        assert!(error.contains("start over with a new id"), "{error}");
    }
}

#[test]
fn a_shuffle_record_that_is_sent_again_counts_once() {
    let (_shared, (mut ledger, broker)) = (share_broker(), Ledger::new("echo", 10));
    // So that the log is not trimmed while it is read.
    ledger.manifest.spec_mut()["state"]["checkpoint"].take();
    ledger.send(&broker, 0..3000);
    let worker = Process::start(&ledger.manifest, "echo", 0);
    Reader::new(&ledger.topics[1]).wait_for(1);
    let topic = "echo.per-minute.1.shuffle";
    let mut log = Reader::new(topic);
    let again = log.catch_up().records.iter();
    broker.send_bytes(
        again.map(|it| BaseRecord::to(topic).partition(it.partition).payload(it.value.as_deref().unwrap())),
    );
    worker.wait_for_log("in the log a second time");
    ledger.close_and_check("echo", 3000);
}
