//! Avro and Protobuf on a real registry, written and read by their own libraries, and real databases.

mod avro;
mod confluent;
mod databases;
mod protobuf;

use culvert_e2e::*;
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

const CARD: &str = "5555555555554444";
const MASKED_CARD: &str = "555555******4444";

/// The example `payments`, with this format and these rules.
fn typed_job(name: &str, format: &str, rules: Value) -> (Manifest, Broker, Vec<String>) {
    let (mut manifest, broker, topics) = open_job("payments", name);
    (*manifest.spec_of("MaskingRule"), manifest.spec_mut()["source"]["format"]) = (rules, json!(format));
    (manifest, broker, topics)
}

/// `login` has the fields beside `url` and `ca`.
fn behind(front: &Server, mut login: Value, manifest: &mut Manifest) {
    let ca = std::fs::read_to_string(env("CULVERT_E2E_CA")).unwrap();
    manifest.set_secret("registry", json!({"ca.crt": ca, "secret": "open-sesame", "wrong": "open-barley"}));
    (login["url"], login["ca"]) =
        (json!(format!("https://{}", front.address)), json!({"name": "registry", "key": "ca.crt"}));
    manifest.spec_mut()["source"]["schemaRegistry"] = login;
}

fn send(broker: &Broker, topic: &str, partition: i32, records: &[Vec<u8>]) {
    broker.send_bytes(
        records.iter().map(|record| BaseRecord::to(topic).partition(partition).payload(&record[..])),
    );
}

fn reasons(topic: &str, count: usize) -> Vec<String> {
    let reason =
        |letter: &&str| serde_json::from_str::<Value>(letter).unwrap()["reason"].as_str().unwrap().to_owned();
    Reader::new(topic).wait_for(count).texts().iter().map(reason).collect()
}

#[track_caller]
fn assert_lacks(bytes: impl AsRef<[u8]>, secrets: &[&str]) {
    let text = String::from_utf8_lossy(bytes.as_ref());
    assert!(secrets.iter().all(|secret| !text.contains(secret)), "{text}");
}
