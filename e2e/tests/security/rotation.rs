use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;

use super::*;

const NAME: &str = "rotation";

struct Running {
    cluster: Namespace,
    ledger: Ledger,
    manifest: Manifest,
}

impl Running {
    fn set_login(&mut self, authorities: &[&str], [certificate, key]: [&[u8]; 2], password: &str) {
        let trusted = Vec::from_iter(authorities.iter().flat_map(|name| Pki::read(&format!("{name}.crt"))));
        let files = [
            ("ca.crt", &trusted[..]),
            ("tls.crt", certificate),
            ("tls.key", key),
            ("password", password.as_bytes()),
        ];
        self.manifest.set_secret_files("login", &files);
        self.cluster.apply(&self.manifest);
    }

    #[track_caller]
    fn flows(&self) {
        self.cluster.wait_for_reason(JOB, "Running");
        self.ledger.wait_for_results();
    }

    #[track_caller]
    fn wait_for_protection(&self, reason: &str) {
        let path = r#"-o=jsonpath={.status.conditions[?(@.type=="Protected")].reason}"#;
        wait_for(reason, || {
            self.cluster.kubectl(&["get", JOB, path]).and_then(|found| holds(found == reason, found))
        });
    }

    #[track_caller]
    fn wait_for_new_logins(&self, count: usize) {
        let taken = || self.cluster.logs().matches("took new Kafka credentials").count();
        wait_for("both workers to take them", || holds(taken() == 2 * count, taken()));
    }

    fn ask_for_rotation(&self, value: &str) {
        self.cluster
            .kubectl(&["annotate", "--overwrite", JOB, &format!("culvert.dev/rotate-key={value}")])
            .unwrap();
    }

    #[track_caller]
    fn change_master_key(&mut self, encryption: Value) {
        self.manifest.spec_mut()["state"]["encryption"] = encryption.clone();
        self.cluster.apply(&self.manifest);
        self.cluster.wait_for_status(JOB, "/masterKeys", json!([encryption]));
        self.flows();
    }

    fn rotate_credentials(&mut self, [old_certificate, old_key]: [&[u8]; 2]) {
        let ([certificate, key], both) = (Pki::issue("rotor", "next-ca"), ["ca", "next-ca"]);
        self.set_login(&both, [&certificate, old_key], "rotor-password");
        self.wait_for_protection("InvalidSecret");
        self.flows();
        // The Secret is ahead of the broker.
        self.set_login(&both, [&certificate, &key], "second-password");
        self.wait_for_protection("WrongPassword");
        self.flows();
        Broker::connect().set_password("rotor", "second-password");
        self.wait_for_new_logins(1);
        self.wait_for_protection("Current");
        // The restart ends every connection, and after it only the next authority counts, both ways.
        let outage = Outage::kill(&Node::all());
        for (from, to) in [("next-rotating.pem", "rotating.pem"), ("next-ca.crt", "rotating-trust.pem")] {
            std::fs::copy(Pki::path(from), Pki::path(to)).unwrap();
        }
        drop(outage);
        self.set_login(&["next-ca"], [&certificate, &key], "second-password");
        self.wait_for_new_logins(2);
        self.flows();
        let mut revoked = self.manifest.clone();
        let files = [
            ("ca.crt", &Pki::read("next-ca.crt")[..]),
            ("tls.crt", old_certificate),
            ("tls.key", old_key),
            ("password", b"second-password"),
        ];
        revoked.set_secret_files("login", &files);
        assert!(revoked.culvert(&["check", "-n", NAME]).unwrap_err().contains("ClientCertificateRefused"));
    }

    fn rotate_data_key(&self) {
        Vault::frozen(AssertUnwindSafe(|| {
            self.ask_for_rotation("first");
            self.wait_for_protection("RotationFailed");
            self.flows();
        }));
        self.cluster.wait_for_status(JOB, "/keys/state", json!([2]));
        self.cluster.wait_for_status(JOB, "/keys/savepoints", json!([1]));
    }
}

#[test]
fn everything_rotates_under_load_and_an_earlier_savepoint_still_restores() {
    let _alone = SERVICES.write().unwrap_or_else(PoisonError::into_inner);
    let (cluster, (ledger, broker)) = (Namespace::create(NAME), Ledger::new(NAME, 4));
    let (mut manifest, id) = (ledger.manifest.clone(), cluster.id("spend"));
    let (kms, mut vault) =
        (manifest.spec()["state"]["encryption"].clone(), Vault::master_key(&mut manifest, NAME));
    Vault::trust_pods(&cluster, NAME);
    vault["vault"].as_object_mut().unwrap().remove("token");
    vault["vault"]["kubernetes"] = json!({"role": NAME});
    manifest.spec_mut()["state"]["encryption"] = vault.clone();
    manifest.spec_mut()["kafka"] = kafka("KAFKA_ROTATING", mutual_tls(), scram(512, "rotor"));
    broker.grant(&manifest, &id);
    let (feeder, [certificate, key]) = (ledger.feed_from(0, 60), Pki::issue("rotor", "ca"));
    let mut job = Running { cluster, ledger, manifest };
    job.set_login(&["ca"], [&certificate, &key], "rotor-password");
    job.flows();
    let (early, containers) = (job.cluster.take_savepoint("early", "Retain"), job.cluster.containers());

    job.rotate_credentials([&certificate, &key]);
    job.rotate_data_key();
    Vault::run(&["write", "-f", "transit/keys/rotation-next"]);
    vault["vault"]["key"] = json!("rotation-next");
    job.change_master_key(vault);
    Vault::destroy_key(NAME);
    assert_eq!(job.cluster.containers(), containers);

    job.ask_for_rotation("second");
    job.cluster.wait_for_status(JOB, "/keys/next", 3);
    job.cluster.kill("culvert-spend-0");
    job.cluster.wait_for_status(JOB, "/keys/active", 3);
    job.cluster.kubectl(&["delete", "pod/culvert-spend-1", "--force", "--grace-period=0"]).unwrap();
    job.cluster.wait_for_status(JOB, "/keys/state", json!([3]));
    job.change_master_key(kms.clone());
    Vault::destroy_key("rotation-next");
    job.cluster.kubectl(&["delete", "pods", "--all"]).unwrap();
    job.flows();
    let count = feeder.load.stop();
    job.ledger.close_and_check(&id, count);

    let events = json_lines(&job.manifest.culvert(&["audit", "-n", NAME]).unwrap());
    let has = |wanted: Value| {
        events
            .iter()
            .any(|event| wanted.as_object().unwrap().iter().all(|(name, value)| event[name] == *value))
    };
    assert!(has(json!({"event": "Savepoint", "url": early, "keyVersions": [1]})), "{events:?}");
    for action in ["Created", "Unwrapped", "Activated", "Rewrapped"] {
        assert!(
            has(json!({"event": "Key", "of": "state", "version": 2, "action": action})),
            "{action}: {events:?}"
        );
    }

    let (home, mut manifest) = (Namespace::create("restored"), job.manifest.clone().as_administrator());
    broker.create_topics(&["restored"]);
    manifest.spec_mut()["sink"]["topic"] = json!("restored");
    manifest.spec_mut()["state"]["restoreFrom"] = json!({"url": early, "encryption": kms});
    home.apply(&manifest);
    home.wait_for_reason(JOB, "Running");
    // It writes all again that came after the savepoint, so its rows are the last of all.
    let (expected, mut sink) = (job.ledger.results(count), Reader::new("restored"));
    wait_for("the results after the savepoint", || {
        let found = sink.catch_up().texts();
        holds(
            !found.is_empty()
                && BTreeSet::from_iter(expected[expected.len() / 2..].iter().map(String::as_str))
                    .is_subset(&found.iter().copied().collect()),
            found.len(),
        )
    });
    let found = BTreeSet::from_iter(sink.texts());
    assert!(found.len() == sink.records.len() && found.len() < expected.len());
    assert!(found.is_subset(&expected.iter().map(String::as_str).collect()));
    let events = json_lines(&manifest.culvert(&["audit", "-n", "restored"]).unwrap());
    assert!(
        events.iter().any(|event| event["cause"] == "Restore" && event["savepoint"] == *early),
        "{events:?}"
    );
}

#[test]
fn a_lost_master_key_stops_a_start_and_nothing_is_overwritten() {
    let _turn = beside_others();
    let (ledger, broker) = Ledger::new("destroyed", 4);
    let mut manifest = ledger.manifest.clone();
    manifest.spec_mut()["state"]["encryption"] = Vault::master_key(&mut manifest, "destroyed");
    let worker = Process::start(&manifest, "destroyed", 0);
    ledger.send(&broker, 0..4000);
    Reader::new(&ledger.topics[1]).wait_for(1);
    worker.stop();
    Vault::run(&["write", "transit/keys/destroyed/config", "exportable=true", "allow_plaintext_backup=true"]);
    let backup = Vault::run(&["read", "-field=backup", "transit/backup/destroyed"]);
    let files = bucket_files("destroyed");
    Vault::destroy_key("destroyed");
    // First it is gone, and then another has its name.
    for _ in 0..2 {
        let error = Process::start(&manifest, "destroyed", 0).error();
        assert!(error.contains("Vault could not decrypt the data key under `destroyed`"), "{error}");
        Vault::run(&["write", "-f", "transit/keys/destroyed"]);
    }
    assert!(bucket_files("destroyed") == files);
    Vault::run(&["write", "transit/restore/destroyed", "force=true", &format!("backup={}", backup.trim())]);
    let _worker = Process::start(&manifest, "destroyed", 0);
    ledger.send(&broker, 4000..6000);
    ledger.close_and_check("destroyed", 6000);
}
