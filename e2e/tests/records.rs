//! What becomes of a Kafka record's key, headers, time and order.

use std::collections::BTreeMap;
use std::time::Duration;

use culvert_e2e::*;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

/// A job that takes any JSON.
fn lenient_job(name: &str) -> (Manifest, Broker, Vec<String>) {
    let (mut manifest, broker, topics) = open_job("payments", name);
    manifest.spec_of("MaskingRule")["rules"] = json!([{"name": "name", "fields": ["$.name"]}]);
    (manifest, broker, topics)
}

fn partitions(reader: &Reader) -> BTreeMap<&str, i32> {
    reader.records.iter().map(|record| (record.key.as_deref().unwrap(), record.partition)).collect()
}

#[test]
fn keys_times_and_tombstones_pass_but_headers_and_aborted_records_do_not() {
    let (manifest, broker, topics) = open_job("payments", "shape");
    let (source, payments) = (&topics[0], Payments::generate(3));
    let aborted = Sender::in_transaction("aborted");
    aborted.send([BaseRecord::to(source).key("k").payload(&payments.events[2])]);
    aborted.abort();
    let time = 1000 * jiff::Timestamp::now().as_second();
    let headers = OwnedHeaders::new().insert(Header { key: "card", value: Some("5555555555554444") });
    broker.send([
        BaseRecord::to(source).key("k").payload(payments.events[0].as_str()).timestamp(time).headers(headers),
        BaseRecord::to(source).key("k"),
        BaseRecord::to(source).partition(4).payload(payments.events[1].as_str()),
    ]);
    let (worker, mut sink) = (Process::start(&manifest, "shape", 0), Reader::new(&topics[1]));
    sink.wait_for(3);
    worker.stop();
    sink.catch_up().records.sort_by_key(|record| record.key.is_none());
    let [masked, tombstone, keyless] = &sink.records[..] else { panic!("{:?}", sink.records) };
    assert_eq!(
        (masked.text(), masked.key.as_deref(), masked.timestamp),
        (&*payments.masked[0], Some("k"), Some(time))
    );
    assert!(
        matches!(&masked.headers[..], [(name, value)] if name == "culvert.rules" && value.starts_with("payments-pii@"))
    );
    assert_eq!(
        (&tombstone.value, &tombstone.key, tombstone.partition),
        (&None, &masked.key, masked.partition)
    );
    assert_eq!((keyless.text(), keyless.partition), (&*payments.masked[1], 4));
}

#[test]
fn keys_land_where_a_java_producer_puts_them() {
    let (manifest, broker, topics) = lenient_job("java");
    let numbered: Vec<_> = (0..50).map(|index| format!("账户{}", "é".repeat(index))).collect();
    let keys: Vec<_> = numbered.iter().map(String::as_str).chain(["", "a", "ab", "abc", "😀"]).collect();
    broker.create_topics(&["java-reference"]);
    broker.send_from_java("java-reference", &keys);
    broker.send(keys.iter().map(|key| BaseRecord::to(&topics[0]).partition(0).key(*key).payload("{}")));
    let _worker = Process::start(&manifest, "java", 0);
    let [mut sink, mut reference] = [&topics[1], "java-reference"].map(Reader::new);
    assert_eq!(partitions(sink.wait_for(keys.len())), partitions(reference.wait_for(keys.len())));
}

#[test]
fn a_token_key_keeps_its_order_and_its_tombstone_and_only_named_headers_pass() {
    let (mut manifest, broker, topics) = lenient_job("tokens");
    manifest.set_secret("tokens", json!({"key": "0123456789abcdef".repeat(2)}));
    manifest.spec_of("MaskingRule")["tokenKey"] = json!({"name": "tokens", "key": "key"});
    manifest.spec_mut()["steps"][0]["mask"]["recordKey"] = json!("Token");
    manifest.spec_mut()["steps"][0]["mask"]["keepHeaders"] = json!(["trace"]);
    let pairs = [("trace", "1"), ("card", "5555555555554444"), ("trace", "2")];
    let headers = pairs
        .iter()
        .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value: Some(*value) }));
    let (keys, values) = (["k", "l", "m"], (0..3000).map(|index| index.to_string()).collect::<Vec<_>>());
    let record =
        |index: usize| BaseRecord::to(&topics[0]).key(keys[index % 3]).payload(values[index].as_str());
    broker.send((0..3000).map(record).chain([BaseRecord::to(&topics[0]).key("k").headers(headers)]));
    let _workers = [0, 1].map(|worker| Process::start(&manifest, "tokens", worker));

    // Another implementation computed it from docs/masking.md.
    let token = Some("tok1_d4decdd067c99551ebb2e5e745138e59");
    let mut sink = Reader::new(&topics[1]);
    let mut own: Vec<_> =
        sink.wait_for(3001).records.iter().filter(|record| record.key.as_deref() == token).collect();
    let tombstone = own.pop().unwrap();
    assert!(own.iter().map(|record| record.text()).eq(values.iter().step_by(3)));
    assert_eq!((&tombstone.value, tombstone.partition), (&None, own[0].partition));
    assert_eq!(json!(tombstone.headers[..2]), json!([["trace", "1"], ["trace", "2"]]));
    assert_eq!(tombstone.headers[2..], own[0].headers);
}

#[test]
fn rows_of_csv_are_masked_by_their_columns_and_binary_data_is_refused() {
    let (mut manifest, broker, topics) = lenient_job("rows");
    manifest.spec_mut()["source"]["format"] = json!("Csv");
    manifest.spec_mut()["source"]["csv"] = json!({"columns": ["id", "name"], "delimiter": ";"});
    let rows = ["1;\"Li\nWei\"\r\n", "\x08\x02;Li", "3;Li\n4;Wu"];
    broker.send(rows.map(|row| BaseRecord::to(&topics[0]).partition(0).payload(row)));
    let _worker = Process::start(&manifest, "rows", 0);
    let reason = |letter: &&str| serde_json::from_str::<Value>(letter).unwrap()["reason"].take();
    assert_eq!(
        Reader::new(&topics[2]).wait_for(2).texts().iter().map(reason).collect::<Vec<_>>(),
        ["NotText", "InvalidCsv"]
    );
    assert_eq!(Reader::new(&topics[1]).wait_for(1).texts(), ["1;\"[REDACTED]\"\r\n"]);
}

#[test]
fn records_that_the_sink_refuses_are_invalid_and_the_others_pass() {
    let (mut manifest, broker, topics) = open_job("payments", "refused");
    let (forever, large) = (i64::MAX.to_string(), ("max.message.bytes", "3000000"));
    broker.replace_topic(&topics[0], &[("message.timestamp.after.max.ms", &forever), large]);
    // It stores a batch as it is once decompressed, which nothing but a try shows to be too large.
    let week = ("message.timestamp.before.max.ms", "604800000");
    broker.replace_topic(&topics[1], &[("compression.type", "uncompressed"), week]);
    broker.replace_topic(&topics[2], &[("cleanup.policy", "compact")]);
    manifest.spec_mut()["steps"] = json!([{"filter": {"where": "true"}}]);
    let (now, sender) =
        (jiff::Timestamp::now().as_millisecond(), Sender::new(&[("message.max.bytes", "3000000")]));
    let send = |key: Option<&str>, hours: i64, value: &str| {
        let record = BaseRecord::to(&topics[0])
            .partition(0)
            .timestamp(now.saturating_add(hours.saturating_mul(3_600_000)));
        sender.send([BaseRecord { key, ..record.payload(value) }]);
    };
    for hours in [0, 2, 3, -200, i64::MAX, 0] {
        send(Some("k"), hours, "{}");
    }
    send(Some("k"), 0, &json!({"large": "x".repeat(2_000_000)}).to_string());
    send(None, 0, "{}");
    let (worker, mut sink, mut dead) =
        (Process::start(&manifest, "refused", 0), Reader::new(&topics[1]), Reader::new(&topics[2]));
    sink.wait_for(3);
    broker.set(&topics[1], "cleanup.policy", "compact");
    send(None, 0, "{}");
    send(Some("last"), 0, "{}");
    assert_eq!(sink.wait_for(4).records.len(), 4);
    worker.stop();
    let letters = dead.catch_up().texts().into_iter().map(|it| serde_json::from_str::<Value>(it).unwrap());
    let mut found =
        Vec::from_iter(letters.map(|it| format!("{} {}", it["offset"], it["reason"].as_str().unwrap())));
    found.sort();
    let refused = |offset| format!("{offset} {}", if offset == 6 { "TooLarge" } else { "RefusedByTopic" });
    assert_eq!(found, [1, 2, 3, 4, 6, 8].map(refused));

    manifest.spec_mut()["steps"] = json!([{"mask": {"rules": ["payments-pii"], "recordKey": "Drop"}}]);
    let error = manifest.culvert(&["check", "--id", "refused"]).unwrap_err();
    assert!(error.contains("`refused-payments.masked` is compacted"), "{error}");
}
