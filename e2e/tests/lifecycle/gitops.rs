use std::time::Duration;

use culvert_e2e::*;
use serde_json::{Value, json};

use super::*;

#[test]
fn a_synced_job_has_no_diff_and_causes_no_writes_beside_a_broken_one() {
    let _turn = beside_others();
    let job = Running::prepare("synced", 1);
    let mut broken = job.manifest.only("StreamJob");
    (broken.0[0]["metadata"]["name"], broken.spec_mut()["pod"]) =
        (json!("broken"), json!({"labels": {"not a name": "x"}}));
    let manifest = Manifest([job.manifest.0.clone(), savepoint("first", "Delete").0].concat());
    job.cluster.apply(&Manifest([broken.0, manifest.0.clone()].concat()));
    job.cluster.wait_for_reason("savepoint/first", "Completed");
    job.cluster.wait_for_reason("streamjob/broken", "ApplyFailed");
    job.cluster.wait_for_reason(JOB, "Running");
    assert_eq!(job.cluster.argo_health(JOB), "Healthy");
    assert_eq!(job.cluster.diff(&manifest), Ok(String::new()));
    let table = job.cluster.kubectl(&["get", JOB]).unwrap();
    assert!(
        Vec::from_iter(table.split_whitespace())
            .join(" ")
            .contains("READY WORKERS REASON SAVEPOINT AGE spend Running 1 1 Running"),
        "{table}"
    );

    let kinds = "culvert,configmaps,statefulsets,pods,services,poddisruptionbudgets";
    let versions =
        || job.cluster.kubectl(&["get", kinds, "-o=jsonpath={.items[*].metadata.resourceVersion}"]).unwrap();
    wait_for("a quarter of a minute without a write", || {
        let before = versions();
        std::thread::sleep(Duration::from_secs(15));
        holds(versions() == before, before)
    });
    assert_eq!(job.cluster.get(JOB)["metadata"]["generation"], 1);
}

#[test]
fn a_bad_spec_is_rejected_on_apply() {
    let _turn = beside_others();
    let cluster = Namespace::create("rejections");
    let refusal = |manifest: &Manifest| cluster.try_apply(manifest, &["--dry-run=server"]).unwrap_err();
    let both = json!({"savepoint": "a", "url": "s3://b/c"});
    for (example, kind, parent, field, value, message) in [
        ("spend", "StreamJob", "", "state", Value::Null, "a job needs state"),
        ("spend", "StreamJob", "/source", "eventTime", Value::Null, "a window needs source.eventTime"),
        ("spend", "StreamJob", "/steps/0", "filter", json!({"where": "true"}), "exactly one of mask"),
        ("spend", "StreamJob", "/steps/0/aggregate", "late", Value::Null, "window and late go together"),
        (
            "spend",
            "StreamJob",
            "/steps/0/aggregate/window/tumbling",
            "size",
            json!("1 minute"),
            "should match",
        ),
        ("spend", "StreamJob", "", "parallelism", json!({"min": 3, "max": 2}), "min must not exceed max"),
        ("spend", "StreamJob", "/state", "restoreFrom", both, "exactly one of savepoint, url"),
        ("spend", "StreamJob", "/state", "encryption", json!({}), "exactly one of awsKms, vault, secret"),
        ("payments", "MaskingRule", "", "rules", json!([]), "nothing would be masked"),
        ("payments", "MaskingRule", "/rules/1", "detect", json!(["Email"]), "at most one of detect"),
        ("payments", "MaskingRule", "/rules/0/action", "remove", json!({}), "exactly one of replace"),
    ] {
        let mut manifest = Manifest::example(example).only(kind);
        manifest.spec_of(kind).pointer_mut(parent).unwrap()[field] = value;
        assert!(refusal(&manifest).contains(message), "{message}: {}", refusal(&manifest));
    }
    let mut savepoint = savepoint("fixed", "Retain");
    cluster.apply(&savepoint);
    savepoint.spec_of("Savepoint")["job"] = json!("another");
    assert!(refusal(&savepoint).contains("job is immutable"));
    for example in ["customers", "payments", "spend", "visits", "word-count"] {
        let path = checkout().join(format!("examples/{example}.yaml"));
        cluster.kubectl(&["apply", "--dry-run=server", "-f", path.to_str().unwrap()]).unwrap();
    }
}
