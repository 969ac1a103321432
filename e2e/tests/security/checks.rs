use std::net::TcpListener;

use super::*;

fn as_user(manifest: &Manifest, user: &str, authority: &str) -> Manifest {
    let (mut manifest, [certificate, key]) = (manifest.clone(), Pki::issue(user, authority));
    let (ca, other_ca) = (Pki::read("ca.crt"), Pki::read("next-ca.crt"));
    let files = [
        ("ca.crt", &ca[..]),
        ("other.crt", &other_ca),
        ("tls.crt", &certificate),
        ("tls.key", &key),
        ("password", b"not-the-password"),
    ];
    manifest.set_secret_files("login", &files);
    manifest.spec_mut()["kafka"] = kafka("KAFKA_MUTUAL", mutual_tls(), Value::Null);
    manifest
}

#[track_caller]
fn failures(manifest: &Manifest, id: &str) -> Vec<String> {
    let report = manifest.culvert(&["check", "--id", id]).unwrap_err();
    assert!(!report.contains("not-the-password"), "{report}");
    report.lines().filter(|line| line.starts_with("FAILED")).map(str::to_owned).collect()
}

#[test]
fn the_check_and_the_jobs_condition_name_each_cause_alike() {
    let _turn = beside_others();
    let cluster = Namespace::create("causes");
    let manifest = as_user(&Manifest::example("payments").with_topic_prefix("causes"), "outsider", "next-ca");
    let host = env("CULVERT_E2E_KAFKA").rsplit_once(':').unwrap().0.to_owned();
    let [silent, closed] = [(); 2].map(|()| TcpListener::bind((&*host, 0)).unwrap());
    let (trusting, none) = (json!({"ca": secret("ca.crt")}), Value::Null);
    let at = |address: String| json!({"bootstrapServers": [address], "tls": trusting});
    let mut plain = scram(512, "login");
    plain["mechanism"] = json!("PLAIN");
    let causes = [
        ("UnknownHost", at("no-such-broker.invalid:9092".to_owned())),
        ("ConnectionRefused", at(closed.local_addr().unwrap().to_string())),
        ("ConnectionTimedOut", at(silent.local_addr().unwrap().to_string())),
        ("TlsFailed", kafka("KAFKA_PLAIN", trusting.clone(), none.clone())),
        ("CertificateUntrusted", kafka("KAFKA", json!({"ca": secret("other.crt")}), scram(512, "login"))),
        ("CertificateExpired", kafka("KAFKA_EXPIRED", trusting.clone(), none.clone())),
        ("WrongHostName", kafka("KAFKA_STRANGER", trusting.clone(), none.clone())),
        ("ClientCertificateRefused", kafka("KAFKA_MUTUAL", mutual_tls(), none.clone())),
        ("WrongPassword", kafka("KAFKA", trusting.clone(), scram(512, "login"))),
        ("WrongMechanism", kafka("KAFKA", trusting.clone(), plain)),
        ("TopicMissing", kafka("KAFKA_PLAIN", json!({"disabled": true}), none)),
    ];
    drop(closed);
    cluster.apply(&Manifest(
        manifest.0.iter().filter(|object| object["kind"] != "StreamJob").cloned().collect(),
    ));
    let jobs = causes.map(|(reason, kafka)| {
        let mut job = manifest.clone();
        (job.spec_mut()["kafka"], job.spec_mut()["parallelism"]) = (kafka, json!({"workers": 1}));
        job.0.last_mut().unwrap()["metadata"]["name"] = json!(reason.to_lowercase());
        cluster.apply(&job.only("StreamJob"));
        (reason, job)
    });
    for (reason, job) in jobs {
        let failures = failures(&job, "causes");
        assert!(failures[0].contains(&format!(": {reason}: ")), "{reason}: {failures:?}");
        cluster.wait_for_reason(&format!("streamjob/{}", reason.to_lowercase()), reason);
    }
}

#[test]
fn each_missing_acl_is_named() {
    let _turn = beside_others();
    let (mut manifest, broker, _) = job("spend", "acls");
    manifest.spec_mut()["source"]["startFrom"] = json!("group:acls-before");
    let printed = manifest.culvert(&["check", "--acls", "--id", "acls"]).unwrap();
    let mut rights = Vec::from_iter(printed.lines().flat_map(|line| {
        let mut parts = line.split(" --operation=");
        let resource = parts.next().unwrap();
        parts.map(move |operation| (resource, operation))
    }));
    assert_eq!(rights.len(), 14);
    // That right shows only until the first check has made the topic.
    rights.sort_by_key(|(_, operation)| *operation != "Create");
    // Each user lacks the right of its number, and the last one lacks none.
    let user = |number: usize| format!("acls-{number}");
    for (number, (resource, operation)) in rights.iter().enumerate() {
        let others = Vec::from_iter((0..=rights.len()).filter(|other| *other != number).map(user));
        broker.allow(&others, &format!("{resource} --operation={operation}"));
    }
    for (number, (resource, operation)) in rights.iter().enumerate() {
        let failures = failures(&as_user(&manifest, &user(number), "ca"), "acls");
        let names_it =
            |line: &str| line.contains(resource) && line.contains(&format!("--operation={operation}"));
        assert!(matches!(&failures[..], [line] if names_it(line)), "{resource} {operation}: {failures:?}");
    }
    as_user(&manifest, &user(rights.len()), "ca").culvert(&["check", "--id", "acls"]).unwrap();
}
