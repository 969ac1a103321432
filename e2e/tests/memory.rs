//! Input that is small on the broker and large in memory, for a worker that the kernel kills at 256 MiB.

use culvert_e2e::*;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

/// Runs the job until it has read all its source and is `done`.
fn run(manifest: &Manifest, id: &str, broker: &Broker, mut done: impl FnMut() -> bool) {
    let cgroup = Cgroup::new(id, 256);
    let mut worker = Process::in_cgroup(manifest, id, &cgroup);
    worker.wait_for_log("mebibytes=256");
    wait_for("the job to finish", || {
        assert!(worker.is_running(), "it has run out of memory");
        let lag = broker.lag(id, &manifest.topics()[0]);
        holds(lag == 0 && done(), lag)
    });
    println!("{id} has taken {} MiB", worker.peak_memory());
    worker.stop();
}

/// It puts all that it is given at once into batches of up to `batch_bytes`, before compression.
fn packer(codec: &str, batch_bytes: &str) -> Sender {
    Sender::new(&[
        ("compression.type", codec),
        ("linger.ms", "60000"),
        ("batch.size", batch_bytes),
        ("batch.num.messages", "1000000"),
        ("queue.buffering.max.messages", "1000000"),
        ("message.max.bytes", "400000000"),
    ])
}

#[test]
fn a_backlog_that_expands_hundreds_of_times_is_read_in_pieces() {
    let (mut manifest, broker, topics) = open_job("payments", "packed");
    broker.replace_topic(&topics[0], &[("max.message.bytes", "20000000")]);
    manifest.spec_mut()["steps"] = json!([{"filter": {"where": "n % 1000 = 0"}}]);
    let mut sent = 0;
    // Each partition changes without warning from plain records to 300 MB in batches, or in one.
    for (partition, (codec, batch_bytes, padding, count)) in (0..).zip([
        ("zstd", "1000000", 1_000, 300_000),
        ("zstd", "1000000", 100_000, 3_000),
        ("zstd", "400000000", 100_000, 3_000),
        ("gzip", "400000000", 100_000, 3_000),
        ("lz4", "400000000", 100_000, 3_000),
        // What the library keeps for each record is the most of these.
        ("zstd", "400000000", 0, 900_000),
    ]) {
        for (sender, padding, count) in
            [(packer("none", "10000"), 0, 20_000), (packer(codec, batch_bytes), padding, count)]
        {
            let padding = "x".repeat(padding);
            let records =
                Vec::from_iter((sent..sent + count).map(|n| format!(r#"{{"n":{n},"pad":"{padding}"}}"#)));
            sender.send(
                records
                    .iter()
                    .map(|it| BaseRecord::<str, str>::to(&topics[0]).partition(partition).payload(it)),
            );
            sent += count;
        }
    }
    run(&manifest, "packed", &broker, || true);
    assert_eq!(Reader::new(&topics[1]).catch_up().records.len(), sent / 1000);
}

#[test]
fn a_record_larger_than_the_limit_is_set_aside_and_the_rest_of_its_batch_is_read() {
    let (mut manifest, broker, topics) = open_job("payments", "bomb");
    broker.replace_topic(&topics[0], &[("max.message.bytes", "20000000")]);
    manifest.spec_mut()["steps"] = json!([{"filter": {"where": "true"}}]);
    let (codecs, bomb) = (["gzip", "lz4", "zstd"], " ".repeat(300 << 20));
    for codec in codecs {
        let to = |value| BaseRecord::<str, str>::to(&topics[0]).partition(0).payload(value);
        packer(codec, "400000000").send(["{}", &bomb, "{}"].map(to));
    }
    run(&manifest, "bomb", &broker, || true);
    assert_eq!(Reader::new(&topics[1]).catch_up().texts(), ["{}"; 6]);
    let letter =
        |text: &str| serde_json::from_str(text).map(|it: Value| json!([it["offset"], it["reason"]])).unwrap();
    let letters = Vec::from_iter(Reader::new(&topics[2]).catch_up().texts().into_iter().map(letter));
    assert_eq!(letters, [1, 4, 7].map(|offset| json!([offset, "TooLarge"])));
}

#[test]
fn a_batch_that_is_read_in_pieces_gives_each_record_once_across_kills() {
    let (mut manifest, broker, topics) = open_job("payments", "pieces");
    manifest.spec_mut()["steps"] = json!([{"filter": {"where": "n % 100 = 0"}}]);
    let (count, now) = (400_000, jiff::Timestamp::now().as_millisecond());
    let texts = Vec::from_iter((0..count).map(|n| (n, n.to_string(), format!(r#"{{"n":{n}}}"#))));
    let records = || {
        texts.iter().map(|(n, key, value)| {
            let headers = OwnedHeaders::new().insert(Header { key: "n", value: Some(key) });
            BaseRecord::to(&topics[0])
                .partition(0)
                .key(key)
                .payload(value)
                .timestamp(now - n)
                .headers(headers)
        })
    };
    broker.replace_topic(&topics[0], &[("max.message.bytes", "20000000"), ("compression.type", "zstd")]);
    let aborted = Sender::in_transaction("pieces-aborted");
    aborted.send(records().take(30_000));
    aborted.abort();
    packer("zstd", "400000000").send(records());
    let mut reached = 100_000;
    for _ in 0..2 {
        let _killed = Process::start(&manifest, "pieces", 0);
        reached = wait_for("a commit inside the batch", || {
            Some(broker.committed("pieces", &topics[0]))
                .filter(|offset| *offset > reached.min(count))
                .ok_or("none".into())
        });
    }
    run(&manifest, "pieces", &broker, || true);
    let mut sink = Reader::new(&topics[1]);
    let written = sink.catch_up().records.iter();
    let written = written.map(|it| format!("{:?} {} {:?} {:?}", it.key, it.text(), it.timestamp, it.headers));
    let expected = texts.iter().step_by(100);
    let expected = expected
        .map(|(n, key, value)| format!("{:?} {value} {:?} {:?}", Some(key), Some(now - n), [("n", key)]));
    assert_same(&Vec::from_iter(written), &Vec::from_iter(expected));
}

#[test]
fn a_record_with_too_many_matches_is_set_aside_and_a_large_one_is_masked() {
    let (mut manifest, broker, topics) = open_job("payments", "dense");
    topics[..2].iter().for_each(|topic| broker.replace_topic(topic, &[("max.message.bytes", "20000000")]));
    manifest.spec_of("MaskingRule")["tests"].take();
    manifest.spec_of("MaskingRule")["rules"] = json!([
        {"name": "numbers", "fields": ["$.numbers[*]"]},
        {"name": "digits", "fields": ["$.digits"], "regex": "[0-9]"},
        {"name": "cards", "fields": ["$.note"], "detect": ["PaymentCard"]},
    ]);
    let note =
        |filler: &str, card| json!({"note": format!("{} {card}", filler.repeat((15 << 20) / filler.len()))});
    let too_dense = [json!({"numbers": vec![1; 3 << 20]}), json!({"digits": "1 ".repeat(7 << 20)})];
    let large = |card| [note("word ", card), note("\u{ad}", card)];
    let sender = Sender::new(&[("message.max.bytes", "20000000")]);
    for record in too_dense.iter().chain(&large("4111111111111111")).map(Value::to_string) {
        sender.send([BaseRecord::<str, str>::to(&topics[0]).partition(0).payload(&record)]);
    }
    run(&manifest, "dense", &broker, || true);
    let (mut sink, mut dead) = (Reader::new(&topics[1]), Reader::new(&topics[2]));
    assert_eq!(dead.catch_up().texts().iter().filter(|it| it.contains("memory limit")).count(), 2);
    assert!(sink.catch_up().texts() == large("[REDACTED]").map(|it| it.to_string()));
}

#[test]
fn a_session_of_two_million_distinct_values_closes() {
    let (mut manifest, broker, topics) = open_job("spend", "wide");
    manifest.spec_mut()["source"]["eventTime"]["idleAfter"] = json!("1s");
    manifest.spec_mut()["steps"] = json!([
        {"explode": {"values": "ids", "as": "id"}},
        {"aggregate": {
            "name": "visit",
            "window": {"session": {"gap": "30m"}},
            "compute": {"ids": "count(DISTINCT id)"},
            "late": {"drop": {}},
        }},
    ]);
    let event = |ts: i64, first: i64| {
        json!({"ts": ts, "ids": Vec::from_iter((first..first + 1000).map(|id| format!("visitor-{id:032}")))})
            .to_string()
    };
    // The last hundred have been seen before, and move the session's start.
    let events = (0..2100).map(|index| event(if index < 2000 { 9_000 } else { 8_000 }, index % 2000 * 1000));
    let events = Vec::from_iter(events.chain([event(86_400_000, 0)]));
    broker.send(events.iter().map(|event| BaseRecord::to(&topics[0]).partition(0).payload(event.as_str())));
    let mut sink = Reader::new(&topics[1]);
    run(&manifest, "wide", &broker, || !sink.catch_up().records.is_empty());
    assert!(sink.texts()[0].ends_with(r#""ids":2000000}"#), "{:?}", sink.texts());
}
