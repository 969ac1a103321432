use culvert_e2e::*;
use rdkafka::producer::BaseRecord;
use serde_json::json;

use super::*;

const JOB: &str = "streamjob/enrich";
const SCHEMA: &str = r#"syntax = "proto3"; message Payment { string note = 1; }"#;

#[test]
fn a_list_that_its_canary_held_back_does_not_go_live_with_a_restart() {
    let _turn = beside_others();
    let (cluster, database, (mut manifest, _broker, topics)) =
        (Namespace::create("lists"), Database::start(true), open_job("lookup", "pod-lists"));
    database.sql("CREATE TABLE watched_names (word TEXT); INSERT INTO watched_names VALUES ('Kim'), ('Lee')");
    let settings = database.settings(&mut manifest);
    let rule = manifest.spec_of("MaskingRule");
    (rule["rules"][0]["dictionary"]["database"], rule["rules"][0]["dictionary"]["interval"]) =
        (settings, json!("1s"));
    rule["canary"] = json!({"percent": 100, "duration": "2s", "minRecords": 20, "maxTimePercent": 10_000});
    let set = library(json!({"schemaType": "PROTOBUF", "schema": SCHEMA, "texts": {}}));
    manifest.set_secret_files("types", &[("set", &hex::decode(set[0].as_str().unwrap()).unwrap())]);
    let spec = manifest.spec_mut();
    spec["steps"].as_array_mut().unwrap().remove(0);
    spec["source"] = json!({"topics": [topics[0]], "format": "Protobuf", "descriptorSet": {"secret": {"name": "types", "key": "set"}, "message": "Payment"}});
    let (source, mut sink) = (topics[0].clone(), Reader::new(&topics[1]));
    let load = Load::start(0, 5, move |broker, range| {
        broker.send(range.map(|_| BaseRecord::to(&source).payload("\n\x0bKim Lee Roe")))
    });
    let mut gives = |note: &str| {
        wait_for(note, || holds(sink.catch_up().texts().iter().any(|it| it[2..] == *note), "not yet"))
    };
    cluster.apply(&manifest);
    gives("[REDACTED] [REDACTED] Roe");
    database.sql("INSERT INTO watched_names VALUES ('Roe')");
    gives("[REDACTED] [REDACTED] [REDACTED]");

    database.sql("DELETE FROM watched_names WHERE word = 'Kim'");
    wait_for("the canary", || holds(cluster.get(JOB)["status"]["heldBackLists"][0].is_string(), "not yet"));
    wait_for("the workers' orders", || {
        holds(cluster.get("configmaps").to_string().contains("held_back"), "not yet")
    });
    cluster.kubectl(&["delete", "pod", "culvert-enrich-0"]).unwrap();
    assert!(cluster.wait_for_reason(JOB, "CanaryHeldBack").contains("a list in the database"));
    assert!(Reader::new(&topics[1]).catch_up().texts().iter().all(|it| !it.contains("Kim")));
    manifest.spec_of("MaskingRule")["canary"]["maxExposed"] = json!(1_000_000);
    cluster.apply(&manifest);
    gives("Kim [REDACTED] [REDACTED]");
    assert!(!cluster.logs().contains("database-password"));
    load.stop();
}
