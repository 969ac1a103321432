//! What a job can read, where it starts, and the settings of its clients and storage.

use std::thread::sleep;
use std::time::{Duration, Instant};

use culvert_e2e::*;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

/// A job that passes on every JSON object.
fn copying(name: &str) -> (Manifest, Broker, Vec<String>) {
    let (mut manifest, broker, topics) = open_job("payments", name);
    manifest.spec_mut()["steps"] = json!([{"filter": {"where": "true"}}]);
    (manifest, broker, topics)
}

fn named(name: &str) -> String {
    json!({"name": name}).to_string()
}

fn send(broker: &Broker, topic: &str, partition: i32, name: &str) {
    broker.send([BaseRecord::to(topic).partition(partition).payload(named(name).as_str())]);
}

#[test]
fn each_start_applies_once_and_a_new_partition_is_read_whole_within_30_seconds() {
    let (manifest, broker, topics) = copying("start");
    let (source, now) = (&topics[0], jiff::Timestamp::now());
    for (name, ago) in [("first", 30_000), ("second", 20_000), ("third", 10_000)] {
        broker.send([BaseRecord::to(source)
            .partition(0)
            .timestamp(now.as_millisecond() - ago)
            .payload(named(name).as_str())]);
    }
    broker.set_offsets("earlier", source, &[1]);
    let time = (now - Duration::from_secs(15)).to_string();
    let start = |id: &str, from: &str| {
        let mut manifest = manifest.clone();
        manifest.spec_mut()["source"]["startFrom"] = json!(from);
        manifest.spec_mut()["sink"]["topic"] = json!(id);
        Process::start(&manifest, id, 0)
    };
    let jobs = [
        ("start-earliest", "Earliest"),
        ("start-group", "group:earlier"),
        ("start-time", &time),
        ("start-latest", "Latest"),
    ];
    broker.create_topics(&jobs.map(|(id, _)| id));
    let error = start("start-group", "group:misspelt").error();
    assert!(error.contains("the group `misspelt` has no offset in start-payments partition 0"), "{error}");
    for (id, from) in jobs {
        let worker = start(id, from);
        wait_for("it to start", || holds(broker.committed(id, source) == 3, id));
        worker.stop();
    }

    send(&broker, source, 1, "while it was stopped");
    let _workers = jobs.map(|(id, _)| start(id, "Latest"));
    jobs.iter().for_each(|(id, _)| wait_for("it to go on", || holds(broker.committed(id, source) == 4, id)));
    let grown = Instant::now();
    broker.grow(source, PARTITIONS + 1);
    send(&broker, source, PARTITIONS, "in a new partition");
    let all = ["first", "second", "third", "while it was stopped", "in a new partition"].map(named);
    for (skipped, (id, _)) in jobs.into_iter().enumerate() {
        assert_same(&Reader::new(id).wait_for(all.len() - skipped).texts(), &all[skipped..]);
    }
    assert!(grown.elapsed() < Duration::from_secs(30));
}

#[test]
fn several_topics_are_read_in_every_codec_with_their_headers() {
    let ((mut manifest, broker, topics), codecs) = (copying("codecs"), ["gzip", "snappy", "lz4", "zstd"]);
    let sources = codecs.map(|codec| format!("codecs-{codec}"));
    for (topic, codec) in sources.iter().zip(codecs) {
        // The broker then compresses it itself, as a Java producer would.
        broker.create_with(&[topic], &[("compression.type", codec)]);
        let headers = OwnedHeaders::new().insert(Header { key: "trace", value: Some(codec) });
        broker.send([BaseRecord::to(topic).headers(headers).payload(named(&codec.repeat(500)).as_str())]);
    }
    manifest.spec_mut()["source"]["topics"] = json!(sources);
    let (_worker, mut sink) = (Process::start(&manifest, "codecs", 0), Reader::new(&topics[1]));
    assert_same(&sink.wait_for(4).texts(), &codecs.map(|codec| named(&codec.repeat(500))));
    assert!(sink.records.iter().all(|record| record.text().contains(&record.headers[0].1)));
}

#[test]
fn a_record_of_10_mb_passes_a_mask_and_a_shuffle_with_its_key_and_headers() {
    let (mut manifest, broker, topics) = open_job("spend", "large");
    topics[..2].iter().for_each(|topic| broker.replace_topic(topic, &[("max.message.bytes", "11000000")]));
    manifest.0.extend(Manifest::example("payments").only("MaskingRule").0);
    manifest.spec_of("MaskingRule")["rules"] = json!([{"name": "name", "fields": ["$.name"]}]);
    manifest.spec_of("MaskingRule")["tests"].take();
    manifest.spec_mut()["source"]["eventTime"].take();
    manifest.spec_mut()["steps"] = json!([
        {"mask": {"rules": ["payments-pii"], "recordKey": "Keep", "keepHeaders": ["trace"]}},
        {"deduplicate": {"name": "once", "by": ["id"], "within": "1h"}},
    ]);
    manifest.spec_mut()["sink"]["deadLetterTopic"] = json!(topics[2]);
    let noise = String::from_iter(
        (0..625_000_u64).map(|index| format!("{:016x}", index.wrapping_mul(0x9e37_79b9_7f4a_7c15))),
    );
    let record = |id: u32, name: &str| json!({"id": id, "name": name, "noise": noise}).to_string();
    let sender = Sender::new(&[("message.max.bytes", "11000000")]);
    for id in [1, 1, 2] {
        let headers = OwnedHeaders::new().insert(Header { key: "trace", value: Some("t") });
        sender.send([BaseRecord::to(&topics[0]).key("k").headers(headers).payload(&record(id, "Li"))]);
    }
    broker.send([BaseRecord::to(&topics[0]).key("k")]);
    let (_worker, mut sink) = (Process::start(&manifest, "large", 0), Reader::new(&topics[1]));
    assert!(Reader::new(&topics[2]).wait_for(1).texts()[0].contains("Tombstone"));
    let mut found = sink.wait_for(2).texts();
    found.sort();
    assert!(found == [1, 2].map(|id| record(id, "[REDACTED]")));
    let Record { key, headers, .. } = &sink.records[0];
    assert_eq!((key.as_deref(), &*headers[0].0, &*headers[1].0), (Some("k"), "trace", "culvert.rules"));
}

#[test]
fn a_compacted_topic_with_aborted_records_is_read_across_its_gaps() {
    let (manifest, broker, topics) = copying("compacted");
    broker.replace_topic(
        &topics[0],
        &[("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")],
    );
    let (aborted, mut round) = (Sender::in_transaction("compacted-writer"), 0);
    aborted.send([BaseRecord::to(&topics[0]).partition(0).key("never").payload("{}")]);
    aborted.abort();
    wait_for("compaction", || {
        round += 1;
        let keys = ["kept".to_owned(), format!("once-{round}")];
        broker.send(
            keys.iter().map(|key| BaseRecord::to(&topics[0]).partition(0).key(key.as_str()).payload("{}")),
        );
        holds(Reader::new(&topics[0]).catch_up().records.len() + 3 < 2 * round, round)
    });
    let (worker, mut sink) = (Process::start(&manifest, "compacted", 0), Reader::new(&topics[1]));
    wait_for("no lag", || holds(broker.lag("compacted", &topics[0]) == 0, "some"));
    worker.stop();
    let keys = Vec::from_iter(
        sink.catch_up().records.iter().filter_map(|record| record.key.clone()).filter(|key| key != "kept"),
    );
    assert_same(&keys, &Vec::from_iter((1..=round).map(|round| format!("once-{round}"))));
}

#[test]
fn properties_and_the_commit_interval_take_effect() {
    let ((mut manifest, broker, topics), proxy) = (copying("tuned"), Proxy::to_broker(1));
    manifest.spec_mut()["kafka"]["bootstrapServers"] = json!([proxy.address]);
    manifest.spec_mut()["kafka"]["properties"] =
        json!({"compression.type": "none", "client.id": "chosen-name", "linger.ms": 1});
    manifest.spec_mut()["sink"]["commitInterval"] = json!("5m");
    let (name, (seen, sightings)) = ("plain ".repeat(99), std::sync::mpsc::channel());
    let wanted = name.clone();
    proxy.set(move |bytes| {
        let text = String::from_utf8_lossy(bytes);
        seen.send(text.contains("chosen-name") && text.contains(&wanted)).ok();
        Fate::Pass
    });
    send(&broker, &topics[0], 0, &name);
    let (worker, mut sink) = (Process::start(&manifest, "tuned", 0), Reader::new(&topics[1]));
    wait_for("the record to be written", || holds(sightings.try_iter().any(|it| it), "it was not"));
    // Longer than a transaction may last by default.
    sleep(Duration::from_secs(25));
    assert!(sink.catch_up().records.is_empty() && !worker.log().contains("recovering"));
    worker.stop();
    assert_eq!(sink.wait_for(1).texts(), [named(&name)]);
}

/// Totals survive a lost disk after the log has been trimmed, so they come from storage.
fn keeps_state(name: &str, storage: Value, key: &str) {
    let (mut manifest, broker, topics) = job("word-count", name);
    manifest.set_secret("storage", json!({"key": key}));
    let state = &mut manifest.spec_mut()["state"];
    (state["storage"], state["shards"], state["checkpoint"]) =
        (storage, json!(1), json!({"interval": "1s", "retain": 1}));
    let (mut sink, mut trimmed) = (Reader::new(&topics[1]), 0);
    for total in 1..=3 {
        broker.send([BaseRecord::to(&topics[0]).payload("again")]);
        let worker = Process::start(&manifest, name, 0);
        assert_eq!(
            sink.wait_for(total).texts()[total - 1],
            json!({"word": "again", "total": total}).to_string()
        );
        trimmed = wait_for("the log to be trimmed", || {
            let first = broker.offsets(&format!("{name}.counts.1.shuffle"), 0).0;
            holds(first > trimmed, first).map(|()| first)
        });
        assert!(!worker.log().contains("a checkpoint failed"));
    }
}

#[test]
fn checkpoints_go_to_azure() {
    let credentials = json!({"accountKey": {"name": "storage", "key": "key"}});
    let storage = json!({"url": "az://stream-state/culvert", "account": "tester", "endpoint": env("CULVERT_E2E_AZURE"), "credentials": credentials});
    keeps_state("azure", storage, &env("CULVERT_E2E_AZURE_KEY"));
}

/// Google has no emulator of its XML API. MinIO answers the same requests, on a public bucket, but
/// knows neither Google's login nor its conditions on writes.
fn google(endpoint: &str) -> (Value, String) {
    let credentials = json!({"serviceAccountKey": {"name": "storage", "key": "key"}});
    let key = json!({"disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""});
    (json!({"url": "gs://public/culvert", "endpoint": endpoint, "credentials": credentials}), key.to_string())
}

#[test]
fn checkpoints_go_through_the_client_for_google() {
    let proxy = Proxy::to_store(Some(("x-goog-if-generation-match: 0", "if-none-match: *")));
    let (storage, key) = google(&format!("http://{}", proxy.address));
    keeps_state("google", storage, &key);
}

#[test]
fn a_store_that_ignores_conditional_writes_is_refused_before_a_key_is_made() {
    let ((mut manifest, ..), (storage, key)) =
        (job("word-count", "careless"), google(&env("CULVERT_E2E_S3")));
    manifest.set_secret("storage", json!({"key": key}));
    manifest.spec_mut()["state"]["storage"] = storage;
    let checked = manifest.culvert(&["check", "--id", "careless"]).unwrap_err();
    for error in [checked, Process::start(&manifest, "careless", 0).error()] {
        assert!(error.contains("honours conditional writes"), "{error}");
    }
}

#[test]
fn a_savepoint_of_each_format_restores_on_topics_that_it_has_never_seen() {
    ["savepoint-1", "savepoint-2"].into_iter().for_each(restores);
}

fn restores(name: &str) {
    let (folder, broker) = (tempfile::TempDir::new().unwrap(), Broker::connect());
    let archive = checkout().join(format!("worker/tests/stored/{name}.tar.gz"));
    assert!(
        std::process::Command::new("tar")
            .arg("-xf")
            .arg(archive)
            .arg("-C")
            .arg(folder.path())
            .status()
            .unwrap()
            .success()
    );
    let mut manifest =
        Manifest::read("worker/tests/stored/savepoint.yaml").as_administrator().with_topic_prefix(name);
    let (state, url) = (&mut manifest.spec_mut()["state"], format!("file://{}", folder.path().display()));
    state["restoreFrom"] = json!({"url": url, "encryption": state["encryption"]});
    (state["storage"], state["shards"]) = (json!({"url": format!("{url}/own")}), json!(3));
    let topics = manifest.topics();
    broker.create_topics(&topics);
    let error = Process::start(&manifest, name, 0).error();
    assert!(error.contains("set source.startFrom"), "{error}");

    let events =
        [(3, 3), (4, 4), (5, 600_000)].map(|(id, t)| json!({"id": id, "t": t, "word": "a"}).to_string());
    for partition in 0..PARTITIONS {
        broker.send(
            events
                .iter()
                .map(|event| BaseRecord::to(&topics[0]).partition(partition).payload(event.as_str())),
        );
    }
    manifest.spec_mut()["source"]["startFrom"] = json!("Earliest");
    let (_worker, mut sink) = (Process::start(&manifest, name, 0), Reader::new(&topics[1]));
    assert!(
        sink.wait_for(2).texts().iter().all(|row| row.ends_with(r#""word":"a","ids":4,"total":4}"#)),
        "{:?}",
        sink.texts()
    );
}
