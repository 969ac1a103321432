use std::time::Duration;

use rdkafka::producer::BaseRecord;

use super::*;

/// With a flipped bit, cut short, and swapped.
fn harms(own: &[u8], other: &[u8]) -> [Vec<u8>; 3] {
    let mut flipped = own.to_vec();
    flipped[own.len() * 7 / 8] ^= 1;
    assert!(own != other);
    [flipped, own[..own.len() - 1].to_vec(), other.to_vec()]
}

/// Does each harm to a file and deletes it, expecting `read` to fail each time, and puts it back.
#[track_caller]
fn assert_detected((path, own): &(String, Vec<u8>), other: &[u8], read: impl Fn() -> Result<String, String>) {
    for (index, harm) in harms(own, other).iter().map(|bytes| Some(&bytes[..])).chain([None]).enumerate() {
        replace_in_bucket(path, harm);
        let error = read().expect_err(&format!("harm {index} to {path}"));
        assert!(error.contains("cannot be read") || harm.is_none(), "harm {index} to {path}: {error}");
    }
    replace_in_bucket(path, Some(own));
}

fn files_in(id: &str, folder: &str) -> Vec<(String, Vec<u8>)> {
    bucket_files(id).into_iter().filter(|(path, _)| path.contains(folder)).collect()
}

#[test]
fn harm_to_a_savepoint_or_the_audit_log_is_detected() {
    let _turn = beside_others();
    let (cluster, (ledger, broker)) = (Namespace::create("harm"), Ledger::new("harm", 4));
    let (manifest, id) = (&ledger.manifest, cluster.id("spend"));
    ledger.send(&broker, 0..4000);
    cluster.apply(manifest);
    Reader::new(&ledger.topics[1]).wait_for(1);
    let [url, _] = ["one", "two"].map(|name| cluster.take_savepoint(name, "Retain"));
    cluster.kubectl(&["delete", JOB, "--cascade=foreground"]).unwrap();

    let inspect = || manifest.culvert(&["savepoint", "inspect", "--verify", &url]);
    for kind in ["/manifest.json", "/parts/"] {
        let [own, other] = ["/one-", "/two-"].map(|name| {
            Vec::from_iter(files_in(&id, name).into_iter().filter(|(path, _)| path.contains(kind)))
        });
        assert_detected(&own[0], &other[0].1, inspect);
        // In one savepoint too, a part cannot stand in for another.
        own[1..].iter().take(1).for_each(|file| assert_detected(file, &own[0].1, inspect));
    }
    inspect().unwrap();

    let entries = files_in(&id, "/audit/log/");
    let verify = || manifest.culvert(&["audit", "-n", "harm"]);
    assert_detected(&entries[0], &entries[1].1, verify);
    assert_detected(&entries[1], &entries[0].1, verify);
    // Only a head from elsewhere shows that the end is gone.
    let last = entries.last().unwrap();
    std::fs::write(Pki::path("last-entry"), &last.1).unwrap();
    let hash = output(std::process::Command::new("sha256sum").arg(Pki::path("last-entry")));
    let head = format!("--head={}:{}", entries.len(), String::from_utf8_lossy(&hash[..64]));
    let verify = || manifest.culvert(&["audit", "-n", "harm", &head]);
    assert_detected(last, &entries[0].1, verify);
    verify().unwrap();
}

#[test]
fn harm_to_a_checkpoint_is_detected_and_changes_no_result() {
    let _turn = beside_others();
    let (ledger, broker) = Ledger::new("tampered", 4);
    let (mut sent, mut worker) = (0, Process::start(&ledger.manifest, "tampered", 0));
    worker.wait_for_log("rebalanced");
    let manifests = |shard: usize| files_in("tampered", &format!("/once/shard-{shard}/checkpoints/"));
    for (folder, harm) in
        ["checkpoints", "files"].into_iter().flat_map(|folder| (0..3).map(move |harm| (folder, harm)))
    {
        let before = manifests(0);
        wait_for("a new checkpoint", || {
            ledger.send(&broker, sent..sent + 200);
            sent += 200;
            let now = manifests(0);
            holds(
                broker.offsets("tampered.once.1.shuffle", 0).0 > 0
                    && now.len() >= 3
                    && now.iter().all(|file| !before.contains(file))
                    && !manifests(1).is_empty(),
                now.len(),
            )
        });
        worker.stop();
        let [own, other] =
            [0, 1].map(|shard| files_in("tampered", &format!("/once/shard-{shard}/{folder}/")));
        own.iter().for_each(|(path, bytes)| replace_in_bucket(path, Some(&harms(bytes, &other[0].1)[harm])));
        let error = Process::start(&ledger.manifest, "tampered", 0).error();
        assert!(error.contains("shard 0 of the step `once` has no checkpoint that can be read"), "{error}");
        own.iter().for_each(|(path, bytes)| replace_in_bucket(path, Some(bytes)));
        worker = Process::start(&ledger.manifest, "tampered", 0);
    }
    ledger.close_and_check("tampered", sent);
}

#[test]
fn harm_to_a_shuffle_record_is_detected() {
    let _turn = beside_others();
    for harm in 0..3 {
        let id = format!("forged-{harm}");
        let (ledger, broker) = Ledger::new(&id, 4);
        let worker = Process::start(&ledger.manifest, &id, 0);
        ledger.send(&broker, 0..3000);
        Reader::new(&ledger.topics[1]).wait_for(1);
        let topic = format!("{id}.per-minute.1.shuffle");
        let mut log = Reader::new(&topic);
        let records = &log.catch_up().records;
        let [own, other] = [0, 1]
            .map(|shard| records.iter().rfind(|it| it.partition == shard).unwrap().value.clone().unwrap());
        broker.send_bytes([BaseRecord::to(&topic).partition(0).payload(&harms(&own, &other)[harm][..])]);
        let error = worker.error();
        assert!(error.contains("the shuffle record at partition 0"), "{error}");
    }
}
