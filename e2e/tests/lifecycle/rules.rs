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
    edit(json!({"rules": leaky}));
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

#[test]
fn state_is_kept_through_an_edit_that_spares_its_fields_and_other_edits_wait_to_be_confirmed() {
    let _turn = beside_others();
    let (mut job, spend) = (Running::prepare("kept-state", 1), super::JOB);
    let canary = json!({"duration": "2s", "minRecords": 20, "maxTimePercent": 10_000});
    let set_key = |manifest: &mut Manifest, digit: &str| {
        manifest.set_secret("tokens", json!({"key": digit.repeat(32)}))
    };
    job.manifest.0.extend(Manifest::example("payments").only("MaskingRule").0);
    *job.manifest.spec_of("MaskingRule") = json!({
        "tokenKey": {"name": "tokens", "key": "key"},
        "rules": [{"name": "mail", "fields": ["$.mail"], "action": {"token": {}}}],
        "canary": canary,
    });
    set_key(&mut job.manifest, "1");
    let mask = json!({"mask": {"rules": ["payments-pii"], "recordKey": "Keep"}});
    job.manifest.spec_mut()["steps"].as_array_mut().unwrap().insert(0, mask);
    let feeder = job.ledger.feed_from(0, BATCH);
    job.cluster.apply(&job.manifest);
    job.flows();

    let with_rule = |rule: Value| {
        let mut manifest = job.manifest.clone();
        manifest.spec_of("MaskingRule")["rules"].as_array_mut().unwrap().push(rule);
        job.cluster.apply(&manifest);
        manifest
    };
    with_rule(json!({"name": "account", "fields": ["$.account"]}));
    assert!(job.cluster.wait_for_reason(spend, "IncompatibleChange").contains("confirm.keepState"));
    let mut edited = with_rule(json!({"name": "anywhere", "detect": ["Email"]}));
    job.cluster.wait_for_status(spend, "/maskingRules/0/generation", 3);

    set_key(&mut edited, "2");
    job.cluster.apply(&edited);
    let message = job.cluster.wait_for_reason(spend, "TokenKeyChanged");
    edited.spec_of("MaskingRule")["confirm"] = json!({"tokenKey": message.split('"').nth(1)});
    job.cluster.apply(&edited);
    job.cluster.wait_for_status(spend, "/maskingRules/0/generation", 4);

    job.cluster.kubectl(&["delete", "pod", "culvert-spend-0"]).unwrap();
    job.flows();
    feeder.stop_and_check(&job.id);
}
