//! `culvert run` on a real broker, object store and key service.

use std::collections::BTreeMap;
use std::time::Duration;

use culvert_e2e::*;
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

#[test]
fn windows_stay_exact_while_workers_die_with_their_disks_and_the_log_is_trimmed() {
    let (mut manifest, broker, topics) = job("spend", "crash");
    manifest.spec_mut()["state"]["checkpoint"] = json!({"interval": "1s"});
    manifest.spec_mut()["kafka"]["sasl"]["mechanism"] = json!("SCRAM-SHA-256");
    manifest.spec_mut()["kafka"]["sasl"]["username"] = json!("tester");
    manifest.set_secret("spend-kafka", json!({"password": "tester-password\n"}));
    broker.grant(&manifest, "crash");
    let payments = Payments::generate(140_000);
    let start = |worker| Process::start(&manifest, "crash", worker);
    let mut workers = vec![start(0), start(1)];
    workers.iter().for_each(|worker| worker.wait_for_log("rebalanced"));
    for round in 0..140 {
        payments.send(&broker, &topics[0], round * 1000..(round + 1) * 1000);
        std::thread::sleep(Duration::from_millis(100));
        match round {
            // Each of the two windows closes just before a kill.
            40 | 66 | 126 => {
                drop(std::mem::replace(&mut workers[round / 60 % 2], start(round as u32 / 60 % 2)))
            }
            85 => workers.push(start(2)),
            110 => workers.pop().unwrap().stop(),
            _ => {}
        }
    }
    let (windows, mut sink) = (payments.closed_windows(), Reader::new(&topics[1]));
    sink.wait_for(windows.len());
    let first_offsets = || (0..PARTITIONS).map(|shard| broker.offsets("crash.per-minute.1.shuffle", shard).0);
    assert!(first_offsets().any(|first| first > 0), "the shuffle log was never trimmed");
    assert!(workers.iter().any(|worker| worker.log().contains("restored from a checkpoint")));
    workers.into_iter().for_each(Process::stop);
    assert_same(&sink.catch_up().texts(), &windows);
    assert_eq!(Reader::new(&topics[2]).catch_up().records.len(), 0);
}

#[test]
fn a_second_process_with_the_same_number_replaces_the_first() {
    let (manifest, broker, topics) = open_job("payments", "twin");
    let (payments, mut sink) = (Payments::generate(2000), Reader::new(&topics[1]));
    let first = Process::start(&manifest, "twin", 0);
    payments.send(&broker, &topics[0], 0..1000);
    sink.wait_for(1000);
    let second = Process::start(&manifest, "twin", 0);
    assert!(first.error().contains("another process has joined `twin` as worker 0"));
    payments.send(&broker, &topics[0], 1000..2000);
    sink.wait_for(2000);
    second.stop();
    assert_same(&sink.catch_up().texts(), &payments.masked);
}

#[test]
fn without_a_dead_letter_topic_only_the_invalid_records_partition_waits() {
    let (mut manifest, broker, topics) = open_job("payments", "waits");
    let (payments, mut sink) = (Payments::generate(2), Reader::new(&topics[1]));
    let record = |partition, value| BaseRecord::to(&topics[0]).partition(partition).payload(value);
    broker.send([record(0, "{"), record(0, &payments.events[0]), record(1, &payments.events[1])]);
    let dead_letter_topic = manifest.spec_mut()["sink"]["deadLetterTopic"].take();
    let worker = Process::start(&manifest, "waits", 0);
    worker.wait_for_log("waits-payments partition 0 waits at offset 0: the record is not valid JSON");
    sink.wait_for(1);
    worker.stop();
    assert_eq!(sink.catch_up().texts(), [&payments.masked[1]]);

    manifest.spec_mut()["sink"]["deadLetterTopic"] = dead_letter_topic;
    let _worker = Process::start(&manifest, "waits", 0);
    assert_same(&sink.wait_for(2).texts(), &payments.masked);
    Reader::new(&topics[2]).wait_for(1);
}

#[test]
fn running_totals_carry_on_only_with_the_storage_and_key_that_they_began_with() {
    let (mut manifest, broker, topics) = job("word-count", "words");
    let storage = tempfile::tempdir().unwrap();
    manifest.spec_mut()["state"]["storage"]["url"] = json!(format!("file://{}/a", storage.path().display()));
    let mut sink = Reader::new(&topics[1]);
    let mut count = |line: &str, totals: Value| {
        broker.send([BaseRecord::to(&topics[0]).payload(line)]);
        let worker = Process::start(&manifest, "words", 0);
        wait_for("the totals", || {
            let rows =
                sink.catch_up().texts().into_iter().map(|row| serde_json::from_str::<Value>(row).unwrap());
            let last: BTreeMap<_, _> =
                rows.map(|row| (row["word"].as_str().unwrap().to_owned(), row["total"].clone())).collect();
            holds(json!(last) == totals, last)
        });
        worker.stop();
    };
    count("to be or not to be", json!({"to": 2, "be": 2, "or": 1, "not": 1}));
    count("be quick", json!({"to": 2, "be": 3, "or": 1, "not": 1, "quick": 1}));
    assert_eq!(sink.catch_up().records.len(), 6);

    let error_after = |change: &dyn Fn(&mut Manifest)| {
        let mut changed = manifest.clone();
        change(&mut changed);
        Process::start(&changed, "words", 0).error()
    };
    let error = error_after(&|it| it.set_secret("example-master-key", json!({"key": "k".repeat(32)})));
    assert!(error.contains("the master key is not the one"), "{error}");
    let elsewhere = format!("file://{}/b", storage.path().display());
    let error = error_after(&|it| it.spec_mut()["state"]["storage"]["url"] = json!(elsewhere));
    assert!(error.contains("state.storage has no state for it"), "{error}");
    let error = error_after(&|it| it.spec_mut()["steps"][1]["aggregate"]["groupBy"] = json!(["line"]));
    assert!(error.contains("groupBy changed"), "{error}");

    let mut on_file = std::process::Command::new(culvert());
    on_file.arg("run").arg(manifest.write(storage.path())).args(["--input", "/dev/null", "--state-dir"]);
    let error = on_file.arg(storage.path().join("a/words")).output().unwrap().stderr;
    assert!(String::from_utf8(error).unwrap().contains("on a file and on Kafka cannot share state"));
}

#[test]
fn a_job_that_cannot_start_names_the_cause() {
    let error_after = |change: &dyn Fn(&mut Manifest)| {
        let mut manifest = Manifest::example("payments").with_topic_prefix("absent");
        change(&mut manifest);
        Process::start(&manifest, "absent", 0).error()
    };
    let error = error_after(&|it| it.set_secret("payments-kafka", json!({"password": "a-wrong-password"})));
    assert!(error.contains("invalid credentials") && !error.contains("a-wrong-password"), "{error}");
    let error = error_after(&|it| it.spec_mut()["kafka"]["tls"] = json!({}));
    assert!(error.contains("is not trusted"), "{error}");
    let error = error_after(&|_| {});
    assert!(error.contains("`absent-payments`") && error.contains("grant the ACLs"), "{error}");
    let error = error_after(&|it| *it = it.clone().as_administrator());
    assert!(error.contains("the topic `absent-payments` does not exist"), "{error}");
}

#[test]
fn a_source_whose_oldest_records_are_gone_is_read_on_without_a_hitch() {
    let (manifest, broker, topics) = open_job("payments", "trimmed");
    let (payments, mut sink) = (Payments::generate(500), Reader::new(&topics[1]));
    for start in (0..500).step_by(100) {
        payments.send(&broker, &topics[0], start..start + 100);
        let worker = Process::start(&manifest, "trimmed", 0);
        sink.wait_for(start + 100);
        assert!(!worker.log().contains("AutoOffsetReset") && !worker.log().contains("recovering"));
        worker.stop();
        (0..PARTITIONS).for_each(|partition| broker.delete_records(&topics[0], partition));
    }
    assert_same(&sink.catch_up().texts(), &payments.masked);
}

#[test]
fn a_sink_with_a_small_limit_gets_what_fits_and_the_rest_are_dead_letters() {
    let (manifest, broker, topics) = open_job("payments", "small");
    broker.replace_topic(&topics[1], &[("max.message.bytes", "20000")]);
    let payments = Payments::generate(5000);
    let padded =
        |padding: String| payments.events[0].replacen('{', &format!(r#"{{"pad":{},"#, json!(padding)), 1);
    let (compressible, random) = (padded("a".repeat(500_000)), padded(payments.masked[..1000].concat()));
    broker.send(
        [&compressible, &random].map(|value| BaseRecord::to(&topics[0]).partition(0).payload(value.as_str())),
    );
    payments.send(&broker, &topics[0], 0..5000);
    let _worker = Process::start(&manifest, "small", 0);
    assert_eq!(Reader::new(&topics[1]).wait_for(5001).records.len(), 5001);
    let letter: Value = serde_json::from_str(Reader::new(&topics[2]).wait_for(1).texts()[0]).unwrap();
    assert_eq!(json!([letter["offset"], letter["reason"]]), json!([1, "TooLarge"]));
}
