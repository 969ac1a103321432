use super::*;

#[test]
fn a_job_gets_no_secret_id_or_key_of_another() {
    let _turn = beside_others();
    let (ledger, _) = Ledger::new("tenants", 4);
    let (own, other) = (Namespace::create("landlord"), Namespace::create("lodger"));
    let mut manifest = ledger.manifest.clone();
    manifest.spec_mut()["parallelism"] = json!({"workers": 1});
    own.apply(&manifest);
    own.wait_for_reason(JOB, "Running");

    other.apply(&manifest.only("StreamJob"));
    other.wait_for_reason(JOB, "SecretMissing");
    other.kubectl(&["delete", JOB]).unwrap();
    manifest.spec_mut()["id"] = json!(own.id("spend"));
    other.apply(&manifest);
    other.wait_for_reason(JOB, "IdTaken");
    assert_eq!(other.containers(), "");

    // With the id free, the same storage and the same master key.
    own.kubectl(&["delete", JOB, "--cascade=foreground"]).unwrap();
    let message = other.wait_for_reason(JOB, "KeyUnavailable");
    assert!(message.contains("belongs to another job"), "{message}");
    let (path, file) = bucket_files(&own.id("spend"))
        .into_iter()
        .find(|(path, _)| path.ends_with("spend/keys/1.json"))
        .unwrap();
    replace_in_bucket(&path, Some(String::from_utf8(file).unwrap().replace("landlord", "lodger").as_bytes()));
    wait_for("the key service to refuse", || {
        let message = other.wait_for_reason(JOB, "KeyUnavailable");
        holds(message.contains("InvalidCiphertext"), message)
    });
}
