//! What the operator does with manifests that are incomplete, wrong or edited.

use culvert_e2e::*;
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

const JOB: &str = "streamjob/payments";
const RULE: &str = "maskingrule/payments-pii";
const POD: &str = "pod/culvert-payments-0";

/// `payments.yaml` with one worker, on new topics.
fn payments(name: &'static str) -> (Namespace, Manifest, Broker, Vec<String>) {
    let (mut manifest, broker, topics) = open_job("payments", name);
    manifest.spec_mut()["parallelism"]["workers"] = json!(1);
    (Namespace::create(name), manifest, broker, topics)
}

#[test]
fn a_missing_or_invalid_rule_or_secret_starts_nothing_and_says_why() {
    let (cluster, manifest) =
        (Namespace::create("refusals"), Manifest::example("payments").with_topic_prefix("refusals"));
    let refused = |reason: &str, cause: &str| {
        let message = cluster.wait_for_reason(JOB, reason);
        assert!(message.contains(cause), "{message}");
        assert_eq!(cluster.get(JOB)["status"]["phase"], "Pending");
        assert_eq!(cluster.get("statefulset/culvert-payments"), Value::Null);
        wait_for("a warning", || {
            let events = cluster.kubectl(&["events", "--for", JOB, "--types=Warning"])?;
            holds(events.contains(reason) && events.contains(cause), events)
        });
    };
    cluster.apply(&manifest.only("StreamJob"));
    refused("RuleMissing", "`payments-pii` does not exist");

    let mut misspelt = manifest.only("MaskingRule");
    misspelt.spec_of("MaskingRule")["rules"][2]["requried"] = json!(true);
    cluster.try_apply(&misspelt, &["--validate=false"]).unwrap();
    refused("InvalidRule", "spec.rules[2].requried: unknown field");
    cluster.wait_for_reason(RULE, "InvalidRule");

    cluster.apply(&manifest.only("MaskingRule"));
    refused("SecretMissing", "`kafka-ca` does not exist");
    let mut secrets = manifest.only("Secret");
    secrets.set_secret("kafka-ca", json!({"ca.crt": "not a certificate"}));
    cluster.apply(&secrets);
    refused("InvalidSecret", "holds no PEM certificate");

    // What only a worker can find out reaches the status too.
    cluster.apply(&manifest);
    assert!(cluster.wait_for_reason(JOB, "KafkaAccessDenied").contains("refusals-payments"));
    let broker = Broker::connect();
    broker.grant(&manifest, &cluster.id("payments"));
    assert!(cluster.wait_for_reason(JOB, "TopicMissing").contains("refusals-payments"));
    broker.create_topics(&manifest.topics());
    cluster.wait_for_reason(JOB, "Running");
}

#[test]
fn an_edited_rule_reaches_a_running_worker_and_a_broken_edit_does_not() {
    let (cluster, mut manifest, broker, topics) = payments("edits");
    let (events, mut sink) = (Payments::generate(1), Reader::new(&topics[1]));
    let mut mask_one = || {
        events.send(&broker, &topics[0], 0..1);
        let count = sink.records.len() + 1;
        let record = sink.wait_for(count).records[count - 1].clone();
        (serde_json::from_str::<Value>(record.text()).unwrap()["merchant"].take(), record.headers)
    };
    cluster.apply(&manifest);
    cluster.wait_for_reason(JOB, "Running");
    let (before, started) = (mask_one(), cluster.containers());
    assert_ne!(before.0, "[REDACTED]");

    let rules = manifest.spec_of("MaskingRule")["rules"].as_array_mut().unwrap();
    rules.insert(2, json!({"name": "shop", "fields": ["$.merchant"]}));
    cluster.apply(&manifest);
    cluster.kubectl(&["wait", JOB, "--for=jsonpath={.status.rulesGeneration}=2", "--timeout=60s"]).unwrap();
    cluster.wait_for_reason(JOB, "Running");
    let after = mask_one();
    assert!(after.0 == "[REDACTED]" && after.1 != before.1, "{after:?}");

    manifest.spec_of("MaskingRule")["rules"][2]["regex"] = json!("(");
    cluster.apply(&manifest);
    assert!(cluster.wait_for_reason(JOB, "InvalidRule").contains("keep the last accepted"));
    assert_eq!(mask_one(), after);

    manifest.spec_of("MaskingRule")["rules"][2] = json!({"name": "shop", "fields": ["$.shop"]});
    manifest.spec_of("MaskingRule")["tests"] = json!([{"name": "any", "input": "{}", "output": "{}"}]);
    cluster.apply(&manifest);
    assert!(cluster.wait_for_reason(JOB, "TestFailed").contains("the test `any` fails"));
    cluster.wait_for_reason(RULE, "TestFailed");
    assert_eq!(mask_one(), after);

    // A worker that starts afresh has the last good rules too.
    cluster.kubectl(&["delete", RULE]).unwrap();
    assert!(cluster.wait_for_reason(JOB, "RuleMissing").contains("keep the last accepted"));
    assert_eq!(cluster.containers(), started);
    cluster.kubectl(&["delete", POD]).unwrap();
    assert_eq!(mask_one(), after);
}

#[test]
fn a_dictionary_is_reloaded_while_running_and_a_rule_that_never_matches_is_flagged() {
    let (cluster, mut manifest, broker, topics) = payments("dictionary");
    let words =
        |first: &str| (1..100_000).fold(format!("{first}\n"), |words, index| words + &format!("zq{index}\n"));
    let set_words = |words: String| {
        let mut secret = Manifest(Vec::new());
        secret.set_secret("words", json!({"list": words}));
        // It is too large for the annotation of a client-side apply.
        cluster.try_apply(&secret, &["--server-side"]).unwrap();
    };
    let mut sink = Reader::new(&topics[1]);
    let mut mask_one = || {
        broker
            .send([BaseRecord::to(&topics[0]).partition(0).payload(r#""zqfirst zqsecond zq99999 Berlin""#)]);
        let count = sink.records.len() + 1;
        sink.wait_for(count).texts()[count - 1].to_owned()
    };
    manifest.spec_of("MaskingRule")["rules"] = json!([
        {"name": "people", "dictionary": {"secret": {"name": "words", "key": "list"}}, "action": {"replace": "#"}},
        {"name": "towns", "dictionary": {"configMap": {"name": "towns", "key": "list"}}, "action": {"replace": "@"}},
        {"name": "typo", "fields": ["$.cadr"]},
    ]);
    set_words(words("zqfirst"));
    cluster.apply(&manifest);
    cluster.wait_for_reason(JOB, "ConfigMapMissing");
    cluster.kubectl(&["create", "configmap", "towns", "--from-literal=list=berlin"]).unwrap();
    assert_eq!(mask_one(), r##""# zqsecond # @""##);
    let started = cluster.containers();

    for resource in [JOB, RULE] {
        wait_for("the counts", || {
            let rules = cluster.get(resource)["status"]["rules"].take();
            let found = rules
                .as_array()
                .into_iter()
                .flatten()
                .map(|it| json!([it["name"], it["matches"], it["neverMatched"]]));
            holds(
                Value::from_iter(found)
                    == json!([["people", 1, false], ["towns", 1, false], ["typo", 0, true]]),
                rules,
            )
        });
    }
    assert!(
        cluster
            .kubectl(&["events", "--for", JOB, "--types=Warning"])
            .unwrap()
            .contains("nothing: payments-pii/typo")
    );

    set_words(words("zqfirst\nzqsecond"));
    cluster.kubectl(&["wait", JOB, "--for=jsonpath={.status.rulesGeneration}=2", "--timeout=60s"]).unwrap();
    cluster.wait_for_reason(JOB, "Running");
    assert_eq!(mask_one(), r##""# # # @""##);
    set_words("zq,".repeat(100));
    assert!(cluster.wait_for_reason(JOB, "InvalidRule").contains("put one word on each line"));
    assert_eq!((mask_one(), cluster.containers()), (r##""# # # @""##.to_owned(), started));
    let objects = cluster.kubectl(&["get", "culvert,configmaps,events", "-o", "json"]).unwrap();
    for word in ["zqfirst", "zqsecond", "zq99999", "zq,"] {
        assert!(!objects.contains(word) && !cluster.logs().contains(word));
    }
}

#[test]
fn pod_settings_reach_the_pod_and_a_job_carries_on_through_changes_and_deletion() {
    let (cluster, mut manifest, broker, topics) = payments("settings");
    let (events, mut sink) = (Payments::generate(300), Reader::new(&topics[1]));
    cluster.kubectl(&["create", "serviceaccount", "masker"]).unwrap();
    let spec = manifest.spec_mut();
    spec["image"] = json!("localhost/absent:test");
    spec["serviceAccountName"] = json!("masker");
    spec["resources"] = json!({"limits": {"memory": "300Mi"}});
    spec["pod"] = json!({
        "labels": {"team": "risk"},
        "annotations": {"owner": "risk"},
        "env": [{"name": "CULVERT_LOG", "value": "info"}],
        "nodeSelector": {"disk": "none-such"},
        "tolerations": [{"key": "busy", "operator": "Exists"}],
    });
    cluster.apply(&manifest);
    cluster.wait_for_reason(JOB, "Unschedulable");
    let pod = cluster.get(POD);
    let (metadata, spec, worker) = (&pod["metadata"], &pod["spec"], &pod["spec"]["containers"][0]);
    assert_eq!([&metadata["labels"]["team"], &metadata["annotations"]["owner"]], ["risk", "risk"]);
    assert_eq!([&spec["serviceAccountName"], &spec["tolerations"][0]["key"]], ["masker", "busy"]);
    assert_eq!(
        [&worker["image"], &worker["resources"]["limits"]["memory"]],
        ["localhost/absent:test", "300Mi"]
    );
    assert_eq!(
        [&worker["env"][0]["name"], &worker["env"][1]["value"]],
        ["AWS_EC2_METADATA_DISABLED", "info"]
    );

    // A StatefulSet alone would wait for ever on the pod that cannot run.
    manifest.spec_mut()["image"] = json!(env("CULVERT_E2E_IMAGE"));
    manifest.spec_mut()["pod"]["nodeSelector"] = json!({"kubernetes.io/os": "linux"});
    cluster.apply(&manifest);
    events.send(&broker, &topics[0], 0..100);
    sink.wait_for(100);
    let started = cluster.containers();
    manifest.spec_mut()["parallelism"]["workers"] = json!(2);
    cluster.apply(&manifest);
    cluster.wait_for_reason(JOB, "Running");
    assert!(cluster.get(JOB)["status"]["readyWorkers"] == 2 && cluster.containers().starts_with(&started));
    events.send(&broker, &topics[0], 100..200);

    let mut renamed = manifest.clone();
    renamed.spec_mut()["id"] = json!("another");
    assert!(cluster.try_apply(&renamed, &[]).unwrap_err().contains("id is immutable"));
    cluster.kubectl(&["delete", JOB]).unwrap();
    wait_for("its pods to go", || holds(cluster.get("pods")["items"][0].is_null(), "some remain"));
    events.send(&broker, &topics[0], 200..300);
    cluster.apply(&manifest);
    cluster.wait_for_reason(JOB, "Running");
    assert_same(&sink.wait_for(300).texts(), &events.masked);
}

#[test]
fn the_word_count_keeps_its_state_on_a_claim_and_refuses_a_change_that_it_cannot_follow() {
    let (cluster, broker, job) = (Namespace::create("words"), Broker::connect(), "streamjob/word-count");
    let mut manifest = Manifest::example("word-count");
    broker.create_topics(&manifest.topics());
    manifest.0.push(json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "stream-state"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "100Mi"}}},
    }));
    let mut sink = Reader::new("word-counts");
    let mut count_one = |total: usize| {
        broker.send([BaseRecord::to("lines").payload("again")]);
        assert_eq!(
            sink.wait_for(total).texts()[total - 1],
            json!({"word": "again", "total": total}).to_string()
        );
    };
    cluster.apply(&manifest);
    count_one(1);
    cluster.wait_for_reason(job, "Running");

    let mut regrouped = manifest.clone();
    regrouped.spec_mut()["steps"][1]["aggregate"]["groupBy"] = json!(["line"]);
    cluster.apply(&regrouped);
    assert!(cluster.wait_for_reason(job, "IncompatibleChange").contains("groupBy"));
    count_one(2);

    cluster.kubectl(&["delete", job]).unwrap();
    wait_for("its pods to go", || holds(cluster.get("pods")["items"][0].is_null(), "some remain"));
    cluster.apply(&manifest);
    count_one(3);
}

#[test]
fn a_volume_keeps_local_state_and_status_names_the_partition_that_holds_time_back() {
    let (cluster, (mut manifest, broker, topics)) =
        (Namespace::create("volume"), open_job("spend", "volume"));
    let (job, pod, spec) = ("streamjob/spend", "pod/culvert-spend-0", manifest.spec_mut());
    spec["parallelism"]["workers"] = json!(1);
    spec["resources"] = json!({"limits": {"memory": "300Mi"}});
    spec["source"]["eventTime"]["idleAfter"] = json!("1h");
    spec["state"]["checkpoint"] = json!({"interval": "1s"});
    spec["state"]["volume"] = json!({"spec": {"resources": {"requests": {"storage": "100Mi"}}}});
    let send = |partitions: &[i32], time: i64| {
        let event = json!({"ts": time, "amountCents": 1}).to_string();
        broker.send(
            partitions
                .iter()
                .map(|partition| BaseRecord::to(&topics[0]).partition(*partition).payload(event.as_str())),
        );
    };
    let logged = |text: &str| cluster.kubectl(&["logs", pod]).is_ok_and(|log| log.contains(text));
    cluster.apply(&manifest);
    send(&[2], 6_000);
    send(&[0, 1, 3, 4, 5], 70_000);
    send(&[0], 0);
    wait_for("the figures", || {
        let status = cluster.get(job)["status"].take();
        let watermark = json!({"time": "1970-01-01T00:00:01Z", "heldBy": {"topic": topics[0], "partition": 2}, "idlePartitions": 0});
        holds(status["watermark"] == watermark && status["records"]["late"] == 1, status.to_string())
    });
    assert!(logged(r#""mebibytes":300"#) && logged("stored a checkpoint"));

    let mut sink = Reader::new(&topics[1]);
    cluster.kubectl(&["delete", pod]).unwrap();
    send(&[2], 70_000);
    sink.wait_for(1);
    assert!(logged("rebalanced") && !logged("restored from a checkpoint"));

    manifest.spec_mut()["state"]["volume"]["metadata"] = json!({"labels": {"tier": "fast"}});
    cluster.apply(&manifest);
    wait_for("another claim", || {
        let claims = cluster.get("persistentvolumeclaims")["items"].take();
        holds(
            claims[0]["metadata"]["labels"]["tier"] == "fast"
                && claims[1].is_null()
                && logged("restored from a checkpoint"),
            claims,
        )
    });
    send(&[0, 1, 2, 3, 4, 5], 200_000);
    assert!(sink.wait_for(2).texts().iter().any(|row| row.contains(r#""payments":6"#)));
}

#[test]
fn the_operator_cannot_list_or_change_secrets_or_write_a_spec() {
    let _installed = Namespace::create("rights");
    let operator = "--as=system:serviceaccount:culvert-system:culvert-operator";
    let can = |verb, kind| kubectl(&["auth", "can-i", "-n", "rights", operator, verb, kind]).is_ok();
    assert!(can("get", "secrets"));
    for (verb, kind) in
        [("list", "secrets"), ("patch", "secrets"), ("patch", "streamjobs"), ("patch", "maskingrules")]
    {
        assert!(!can(verb, kind), "{verb} {kind}");
    }
}
