//! Input that is small on the broker and large in memory, for a worker that the kernel kills at 256 MiB.

use culvert_e2e::*;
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

#[test]
fn a_backlog_that_expands_hundreds_of_times_is_read_in_pieces() {
    // In batches of 1 MB, these expand about 200, 300 and 10,000 times.
    for (codec, padding, count) in
        [("zstd", 1_000, 400_000), ("gzip", 3_000, 130_000), ("zstd", 100_000, 4_000)]
    {
        let id = format!("packed-{padding}");
        let (mut manifest, broker, topics) = open_job("payments", &id);
        manifest.spec_mut()["steps"] = json!([{"filter": {"where": "n % 1000 = 0"}}]);
        let (sender, padding) =
            (Sender::new(&[("compression.type", codec), ("linger.ms", "50")]), "x".repeat(padding));
        for (partition, first) in (0..PARTITIONS).cycle().zip((0..count).step_by(count / 10)) {
            let records = (first..first + count / 10).map(|n| format!(r#"{{"n":{n},"pad":"{padding}"}}"#));
            let (records, to) =
                (Vec::from_iter(records), || BaseRecord::<str, str>::to(&topics[0]).partition(partition));
            sender.send(records.iter().map(|record| to().payload(record)));
        }
        run(&manifest, &id, &broker, || true);
        assert_eq!(Reader::new(&topics[1]).catch_up().records.len(), count / 1000);
    }
}

#[test]
fn a_batch_that_expands_past_the_limit_holds_up_only_its_partition() {
    let (mut manifest, broker, topics) = open_job("payments", "bomb");
    manifest.spec_mut()["steps"] = json!([{"filter": {"where": "true"}}]);
    let sender = Sender::new(&[("compression.type", "zstd"), ("message.max.bytes", "400000000")]);
    let send = |partition, value: &str| {
        sender.send([BaseRecord::<str, str>::to(&topics[0]).partition(partition).payload(value)])
    };
    ["{}", &" ".repeat(300 << 20), "{}"].into_iter().for_each(|value| send(0, value));
    let cgroup = Cgroup::new("bomb", 256);
    let worker = Process::in_cgroup(&manifest, "bomb", &cgroup);
    worker.wait_for_log("bomb-payments partition 0 waits at a batch");
    send(1, "{}");
    Reader::new(&topics[1]).wait_for(2);
    worker.stop();
    assert_eq!(broker.committed("bomb", &topics[0]), 2);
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
