use culvert_e2e::*;
use serde_json::{Value, json};

use super::*;

fn add_filter(spec: &mut Value) {
    spec["steps"].as_array_mut().unwrap().insert(0, json!({"filter": {"where": "ts IS NOT NULL"}}));
}

#[test]
fn an_upgrade_keeps_state_and_one_that_cannot_work_leaves_the_job_running() {
    let _turn = beside_others();
    let (mut job, feeder) = Running::start("upgrades", 2);
    let first = job.cluster.containers();
    job.change(add_filter);
    let started = job.cluster.containers();
    assert_ne!(started, first);
    let savepoint = job.cluster.get("savepoints")["items"][0].take();
    assert_eq!(savepoint["status"]["phase"], "Completed");
    assert_eq!(savepoint["status"]["url"], job.cluster.get(JOB)["status"]["lastSavepoint"]["url"]);

    job.attempt("CheckFailed", |spec| spec["image"] = json!("localhost/absent:test"));
    assert_eq!(job.cluster.argo_health(JOB), "Degraded");
    let mut login = Manifest::example("spend");
    login.set_secret("wrong", json!({"password": "not-the-password"}));
    job.cluster.apply(&login.only("Secret"));
    let message = job.attempt("CheckFailed", |spec| {
        spec["kafka"] = login.spec()["kafka"].clone();
        spec["kafka"]["sasl"]["password"]["name"] = json!("wrong");
    });
    assert!(message.contains("uthentication"), "{message}");
    // It may look at the topics, and write to none.
    let topics = format!("--topic=upgrades- --topic={}. --resource-pattern-type=prefixed", job.id);
    job.broker.allow(&["spend"], &format!("{topics} --operation=Read --operation=DescribeConfigs"));
    let message = job.attempt("CheckFailed", |spec| spec["kafka"] = login.spec()["kafka"].clone());
    assert!(message.contains("lacks Write on the topic `upgrades-"), "{message}");
    let message = job.attempt("IncompatibleChange", |spec| {
        spec["steps"][2]["aggregate"]["window"]["tumbling"]["size"] = json!("1h")
    });
    assert!(
        message.contains("`per-minute`, window changed") && message.contains("DiscardState"),
        "{message}"
    );
    job.ledger.wait_for_results();
    assert_eq!(job.cluster.containers(), started);

    // The check pod has no claim, so only the workers find that this one cannot be bound.
    let message = job.attempt("RolledBack", |spec| {
        spec["upgrade"] = json!({"timeout": "30s"});
        spec["state"]["volume"] =
            json!({"spec": {"storageClassName": "none-such", "resources": {"requests": {"storage": "1Gi"}}}});
    });
    assert!(message.contains("PersistentVolumeClaim"), "{message}");
    job.ledger.wait_for_results();

    job.change(|spec| spec["state"]["shards"] = json!(4));
    let logs = |epoch| ["once", "per-minute"].map(|step| format!("{}.{step}.{epoch}.shuffle", job.id));
    let expected = [&logs(2)[..], &[format!("{}.positions", job.id)]].concat();
    wait_for("the first epoch to go", || {
        let (topics, files) = (job.broker.internal_topics(&job.id), bucket_files(&job.id));
        holds(topics == expected && files.iter().all(|(path, _)| !path.contains("/1-")), topics)
    });
    assert_eq!(job.broker.partitions(&expected[0]), 4);
    job.change(|spec| {
        spec["upgrade"] = json!({"mode": "LastState"});
        spec["steps"].as_array_mut().unwrap().remove(0);
    });
    feeder.stop_and_check(&job.id);
    assert_eq!(job.cluster.get("savepoints")["items"].as_array().unwrap().len(), 3);
}

#[test]
fn state_is_added_discarded_and_removed_and_the_sources_carry_on() {
    let _turn = beside_others();
    let (cluster, (mut manifest, broker, topics)) = (Namespace::create("modes"), open_job("spend", "modes"));
    let (state, mut sink) = (manifest.spec_mut()["state"].take(), Reader::new(&topics[1]));
    let filter = json!({"filter": {"where": "n > 0"}});
    let total = |sum: &str| json!({"aggregate": {"name": "all", "compute": {"total": sum}}});
    let once = json!({"deduplicate": {"name": "once", "by": ["n"], "within": "1h"}});
    manifest.spec_mut()["source"]["eventTime"].take();
    manifest.spec_mut()["parallelism"].take();
    for (steps, mode, number, result) in [
        (json!([filter]), "Savepoint", 1, r#"{"n":1}"#),
        (json!([filter, total("sum(n)")]), "Savepoint", 2, r#"{"total":2}"#),
        (json!([once, total("sum(n)")]), "Savepoint", 4, r#"{"total":6}"#),
        (json!([total("sum(n * 10)")]), "DiscardState", 8, r#"{"total":80}"#),
        (json!([filter]), "DiscardState", 16, r#"{"n":16}"#),
    ] {
        let spec = manifest.spec_mut();
        spec["state"] = if steps == json!([filter]) { Value::Null } else { state.clone() };
        (spec["steps"], spec["upgrade"]) = (steps, json!({"mode": mode}));
        cluster.apply(&manifest);
        cluster.wait_for_reason(JOB, "Running");
        broker
            .send([rdkafka::producer::BaseRecord::to(&topics[0])
                .payload(json!({"n": number}).to_string().as_str())]);
        let count = sink.records.len() + 1;
        assert_eq!(sink.wait_for(count).texts()[count - 1..], [result]);
    }
}

#[test]
fn the_operator_can_be_killed_upgraded_or_absent() {
    let _turn = alone();
    let (mut job, feeder) = Running::start("killed", 1);
    for (phase, shards) in [("Pausing", 2), ("Restoring", 4)] {
        let (leader, reached) =
            (Operator::leader(), format!("--for=jsonpath={{.status.upgrade.phase}}={phase}"));
        job.manifest.spec_mut()["state"]["shards"] = json!(shards);
        job.cluster.apply(&job.manifest);
        job.cluster.kubectl(&["wait", JOB, &reached, "--timeout=120s"]).unwrap();
        Operator::kill(&leader);
        job.flows();
        assert_eq!(job.cluster.get(JOB)["status"]["scaling"]["shards"], shards);
    }

    // Other defaults for the workers, and one namespace only.
    let (started, outside) = (job.cluster.containers(), Namespace::create("unwatched"));
    Operator::install(&["watchNamespace=killed", "workers.pod.labels.release=next"]);
    wait_for("the old replicas to go", || holds(Operator::pods().len() == 2, Operator::pods()));
    outside.apply(&Manifest::example("payments").only("MaskingRule"));
    job.cluster.apply(&savepoint("watched", "Retain"));
    job.cluster.wait_for_reason("savepoint/watched", "Completed");
    assert_eq!(outside.get("maskingrule/payments-pii")["status"]["observedGeneration"], -1);
    assert!(kubectl(&["get", "clusterrole/culvert-operator"]).is_err());
    assert_eq!(job.cluster.containers(), started);

    Operator::install(&["operator.replicas=0"]);
    wait_for("the operator to go", || holds(Operator::pods().is_empty(), Operator::pods()));
    feeder.stop_and_check(&job.id);
    let deleted = kubectl(&["delete", "namespace", "killed", "--timeout=120s"]);
    Operator::install(&[]);
    Operator::leader();
    deleted.unwrap();
}
