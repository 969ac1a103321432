//! A user's first day: install the chart, apply the examples, and lose workers on the way.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use culvert_e2e::*;
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

const EVENTS: usize = 200_000;
const BEFORE_THE_KILLS: usize = 90_000;
const AFTER_THE_KILLS: usize = 30_000;

#[test]
fn the_examples_give_exact_results_through_crashes_and_leak_nothing() {
    let (cluster, broker) = (Namespace::create("first-run"), Broker::connect());
    broker.create_topics(&["payments", "payments.masked", "payments.invalid", "spend", "spend.late"]);
    for name in ["payments", "spend"] {
        let manifest = Manifest::example(name);
        broker.grant(&manifest, &cluster.id(name));
        cluster.apply(&manifest);
    }
    let payments = Payments::generate(EVENTS);
    let planted = payments.planted();
    cluster.kubectl(&["wait", "--for=condition=Ready", "streamjobs", "--all", "--timeout=180s"]).unwrap();

    let cut_short = &payments.events[0][..payments.events[0].len() - 1];
    broker.send([BaseRecord::to("payments").partition(3).key("acct").payload(cut_short)]);
    payments.send(&broker, "payments", 0..BEFORE_THE_KILLS);
    wait_for("a checkpoint of every shard", || {
        let files = bucket_files(&cluster.id("spend"));
        let shards: BTreeSet<_> =
            files.iter().filter_map(|(path, _)| Some(path.split_once("/checkpoints/")?.0)).collect();
        holds(shards.len() == PARTITIONS as usize, shards)
    });
    planted.assert_absent("the disk that is about to be lost", &cluster.disk("culvert-spend-1"));

    let (killed, mut logs) = (AtomicBool::new(false), String::new());
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let mut sent = BEFORE_THE_KILLS;
            while !killed.load(Ordering::Relaxed) && sent < EVENTS - AFTER_THE_KILLS {
                payments.send(&broker, "payments", sent..sent + 500);
                sent += 500;
                std::thread::sleep(Duration::from_millis(50));
            }
            payments.send(&broker, "payments", sent..EVENTS - AFTER_THE_KILLS);
        });
        std::thread::sleep(Duration::from_secs(2));
        cluster.kill("culvert-spend-1");
        cluster.kill("culvert-payments-0");
        logs += &cluster.kubectl(&["logs", "culvert-spend-1"]).unwrap();
        cluster.kubectl(&["delete", "pod", "culvert-spend-1", "--now"]).unwrap();
        killed.store(true, Ordering::Relaxed);
    });
    payments.send(&broker, "payments", EVENTS - AFTER_THE_KILLS..EVENTS);

    // The API server sorts the names under `compute`.
    let canonical = |text: &str| {
        let mut result: Value = serde_json::from_str(text).unwrap();
        result.sort_all_objects();
        result.to_string()
    };
    let windows: Vec<_> = payments.closed_windows().iter().map(|text| canonical(text)).collect();
    let (mut masked, mut spend) = (Reader::new("payments.masked"), Reader::new("spend"));
    masked.wait_for(EVENTS);
    spend.wait_for(windows.len());
    cluster.wait_for_reason("streamjob/payments", "Running");
    cluster.wait_for_reason("streamjob/spend", "Running");
    let restarts = &cluster.get("pod/culvert-payments-0")["status"]["containerStatuses"][0]["restartCount"];
    assert_eq!(restarts, 1);
    logs += &cluster.logs();
    assert!(logs.contains("restored from a checkpoint"));

    let source = Reader::new("payments").catch_up().bytes();
    let (cards, accounts) = planted.count(&source);
    assert!(cards > EVENTS && accounts > EVENTS, "the search misses what the source has");
    planted.assert_absent("the logs", logs.as_bytes());
    let objects = cluster.kubectl(&["get", "culvert,all,configmaps,events", "-o", "json"]).unwrap();
    planted.assert_absent("status and Events", objects.as_bytes());
    for topic in ["per-minute.1.shuffle", "positions"] {
        let topic = format!("{}.{topic}", cluster.id("spend"));
        planted.assert_absent(&topic, &Reader::new(&topic).catch_up().bytes());
    }
    for (path, content) in bucket_files(&cluster.id("spend")) {
        planted.assert_absent(&path, &[path.as_bytes(), &content].concat());
    }
    for pod in ["payments-0", "payments-1", "spend-0", "spend-1"] {
        planted.assert_absent(pod, &cluster.disk(&format!("culvert-{pod}")));
    }
    assert_rocksdb_cannot_open(&cluster.disk("culvert-spend-0"));

    // With the workers gone, nothing more can arrive.
    cluster.kubectl(&["delete", "streamjobs", "--all", "--cascade=foreground"]).unwrap();
    wait_for("the workers to go", || holds(cluster.get("pods")["items"][0].is_null(), "some remain"));
    assert_same(&masked.catch_up().texts(), &payments.masked);
    assert_same(&spend.catch_up().texts().into_iter().map(canonical).collect::<Vec<_>>(), &windows);
    assert_eq!(Reader::new("spend.late").catch_up().records.len(), 0);

    let mut dead_letters = Reader::new("payments.invalid");
    let message = format!("the record is not valid JSON at byte {}", cut_short.len());
    let letter = json!({"topic": "payments", "partition": 3, "offset": 0, "reason": "InvalidJson", "message": message});
    assert_eq!(dead_letters.catch_up().texts(), [letter.to_string()]);
    assert!(dead_letters.records[0].key.is_none() && dead_letters.records[0].headers.is_empty());
}

fn assert_rocksdb_cannot_open(disk: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("disk.tar"), disk).unwrap();
    assert!(Command::new("tar").args(["-xf", "disk.tar"]).current_dir(&folder).status().unwrap().success());
    let tables = Command::new("find").arg(folder.path()).args(["-name", "*.sst"]).output().unwrap().stdout;
    let tables = String::from_utf8(tables).unwrap();
    assert!(!tables.is_empty(), "the disk has no state");
    for table in tables.lines() {
        let shard = std::path::Path::new(table).parent().unwrap();
        let opened = rocksdb::DB::open_for_read_only(&rocksdb::Options::default(), shard, false);
        assert_eq!(opened.unwrap_err().kind(), rocksdb::ErrorKind::Corruption);
    }
}
