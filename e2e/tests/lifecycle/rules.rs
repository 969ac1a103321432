use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use culvert_e2e::*;
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

use super::*;

const JOB: &str = "streamjob/payments";
const RULE: &str = "maskingrule/payments-pii";
const CARD: &str = "5555555555554444";

#[test]
fn a_rule_goes_live_at_once_or_after_its_canary_and_one_that_exposes_a_field_never_does() {
    let _turn = alone();
    let (cluster, (mut manifest, _broker, topics)) =
        (Namespace::create("canary"), open_job("payments", "canary"));
    let (source, mut sink) = (topics[0].clone(), Reader::new(&topics[1]));
    let load = Load::start(0, 30, move |broker, range| {
        let events =
            Vec::from_iter(range.map(|id| json!({"id": id, "card": CARD, "shop": "corner"}).to_string()));
        broker.send(events.iter().map(|event| BaseRecord::to(&source).payload(event.as_str())));
    });
    let rules = |shop: &str| json!([{"name": "card", "fields": ["$.card"]}, {"name": "shop", "fields": ["$.shop"], "action": {"replace": shop}}]);
    let mut shows = |text: &str| sink.catch_up().texts().iter().any(|row| row.contains(text));
    *manifest.spec_of("MaskingRule") = json!({"rules": rules("first")});
    cluster.apply(&manifest);
    cluster.wait_for_reason(JOB, "Running");
    let started = cluster.containers();
    let mut edit = |spec: Value| {
        *manifest.spec_of("MaskingRule") = spec;
        cluster.apply(&manifest.only("MaskingRule"));
    };

    edit(json!({"rules": rules("second")}));
    let applied = Instant::now();
    wait_for("the new rule", || holds(shows("second"), "not yet"));
    assert!(applied.elapsed() < Duration::from_secs(5), "{:?}", applied.elapsed());
    cluster.wait_for_status(JOB, "/maskingRules", json!([{"name": "payments-pii", "generation": 2}]));

    let (canary, mut leaky) = (json!({"percent": 50, "duration": "3s", "minRecords": 50}), rules("third"));
    leaky[0]["fields"] = json!(["$.cadr"]);
    edit(json!({"rules": leaky, "canary": canary}));
    assert!(cluster.wait_for_reason(JOB, "CanaryHeldBack").contains("showed a value"));
    let figures = cluster.get(JOB)["status"]["canary"].take();
    assert!(figures["exposed"].as_i64() > Some(0) && figures["exposed"] == figures["records"], "{figures}");
    cluster.wait_for_status(
        RULE,
        "/jobs",
        json!([{"name": "payments", "generation": 2, "canary": "HeldBack"}]),
    );

    let mut strict = rules("third");
    strict.as_array_mut().unwrap().push(json!({"name": "absent", "fields": ["$.absent"], "required": true}));
    edit(json!({"rules": strict, "canary": canary}));
    wait_for("the rejections", || {
        holds(cluster.wait_for_reason(JOB, "CanaryHeldBack").contains("it rejected"), "not yet")
    });
    assert!(!shows("third"));

    edit(json!({"rules": rules("fourth"), "canary": canary}));
    cluster.wait_for_status(JOB, "/maskingRules/0/generation", 5);
    let figures = cluster.get(JOB)["status"]["canary"].take();
    assert!(
        figures["phase"] == "Promoted"
            && figures["records"].as_i64() >= Some(50)
            && figures["timePercent"].as_i64() > Some(0),
        "{figures}"
    );
    wait_for("the promoted rule", || holds(shows("fourth"), "not yet"));
    assert_eq!(cluster.containers(), started);

    let sent = load.stop();
    let rows = sink.wait_for(sent).texts();
    let ids = BTreeSet::from_iter(
        rows.iter().map(|row| serde_json::from_str::<Value>(row).unwrap()["id"].as_u64()),
    );
    assert!(rows.len() == sent && ids.len() == sent && rows.iter().all(|row| !row.contains(CARD)));
}
