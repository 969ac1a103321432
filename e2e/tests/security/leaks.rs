use std::collections::BTreeSet;

use super::*;

#[test]
fn with_the_most_verbose_logs_no_value_password_or_key_is_anywhere_but_the_output() {
    let _turn = beside_others();
    let (cluster, payments) = (Namespace::create("leaks"), Payments::generate(20_000));
    let ((mut masking, broker, topics), mut spend) =
        (job("payments", "leaks"), Manifest::example("spend").with_topic_prefix("leaks"));
    broker.create_topics(&spend.topics()[1..]);
    add_audit_log(&mut masking);
    let encryption = Vault::master_key(&mut spend, "leaks");
    (masking.spec_mut()["audit"]["encryption"], spend.spec_mut()["state"]["encryption"]) =
        (encryption.clone(), encryption);
    spend.spec_mut()["state"]["checkpoint"] = json!({"interval": "1s"});
    for (name, manifest) in [("spend", &mut spend), ("payments", &mut masking)] {
        manifest.spec_mut()["parallelism"] = json!({"workers": 1});
        broker.grant(manifest, &cluster.id(name));
        cluster.apply(manifest);
    }
    payments.send(&broker, &topics[0], 0..10_000);
    let broken = &payments.events[0][..payments.events[0].len() - 1];
    broker.send([rdkafka::producer::BaseRecord::to(&topics[0]).payload(broken)]);
    cluster.wait_for_status(JOB, "/keys/active", 1);
    let has_checkpoint =
        || bucket_files(&cluster.id("spend")).iter().any(|(path, _)| path.contains("/checkpoints/"));
    wait_for("a checkpoint under the first key", || holds(has_checkpoint(), "none"));
    cluster.kubectl(&["annotate", JOB, "culvert.dev/rotate-key=now"]).unwrap();
    cluster.wait_for_status(JOB, "/keys/state", json!([2]));
    // A sealed part names its key after its first byte.
    let parts = bucket_files(&cluster.id("spend")).into_iter().filter(|(path, _)| path.contains("/files/"));
    assert_eq!(BTreeSet::from_iter(parts.map(|(_, bytes)| bytes[1..9].to_vec())).len(), 1);
    payments.send(&broker, &topics[0], 10_000..20_000);
    let mut output = Reader::new(&topics[1]);
    output.wait_for(20_000);
    cluster.take_savepoint("sample", "Retain");
    // Errors must not quote what was refused.
    spend.set_secret("spend-kafka", json!({"password": "a-refused-password"}));
    cluster.apply(&spend);
    wait_for("the refusal", || holds(cluster.logs().contains("WrongPassword"), "not logged"));

    let (mut places, mut keys) = (Vec::new(), Vec::new());
    for (name, manifest) in [("spend", &spend), ("payments", &masking)] {
        let (id, pod) = (cluster.id(name), format!("culvert-{name}-0"));
        for (path, bytes) in bucket_files(&id) {
            keys.extend(
                path.contains("/keys/").then(|| Vault::unwrap("leaks", &format!("leaks/{name}"), &bytes)),
            );
            places.push((path.clone(), [path.into_bytes(), bytes].concat()));
        }
        places.extend(
            broker
                .internal_topics(&id)
                .into_iter()
                .map(|topic| (topic.clone(), Reader::new(&topic).catch_up().bytes())),
        );
        let address = format!(
            "http://{}:8080/status",
            cluster.get(&format!("pod/{pod}"))["status"]["podIP"].as_str().unwrap()
        );
        places.push((address.clone(), on_node(&["curl", "-fsS", &address])));
        let mut with_vault = manifest.clone();
        with_vault.0.retain(|object| object["metadata"]["name"] != "vault");
        with_vault.0.extend(spend.0.iter().filter(|object| object["metadata"]["name"] == "vault").cloned());
        places.push((
            format!("the audit log of {name}"),
            with_vault.culvert(&["audit", "-n", "leaks"]).unwrap().into(),
        ));
    }
    let objects = cluster.kubectl(&["get", "culvert,all,configmaps,events", "-o", "json"]).unwrap();
    places.extend([("logs".into(), cluster.logs().into()), ("objects".into(), objects.into())]);
    places.push(("dead letters".into(), Reader::new(&topics[2]).wait_for(1).bytes()));

    let token = spend.0.iter().find_map(|object| object["stringData"]["token"].as_str()).unwrap();
    let passwords = spellings([
        "payments-password",
        "a-refused-password",
        "spend-password",
        &env("AWS_SECRET_ACCESS_KEY"),
        token.trim(),
    ]);
    assert!(keys.len() >= 5);
    let (keys, planted) = (spellings(keys), payments.planted());
    for (place, bytes) in &places {
        planted.assert_absent(place, bytes);
        assert!(!keys.is_match(bytes) && !passwords.is_match(bytes), "a key or password is in {place}");
    }
    // The disk has the job's Secrets, and the output its accounts, which shows that the search works.
    let disk = cluster.disk("culvert-spend-0");
    planted.assert_absent("the disk", &disk);
    assert!(!keys.is_match(&disk) && passwords.is_match(&disk));
    assert!(matches!(planted.count(&output.bytes()), (0, 20_000..)));
}
