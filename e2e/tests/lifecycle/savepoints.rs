use std::collections::BTreeSet;
use std::process::Command;

use culvert_e2e::*;
use serde_json::{Value, json};

use super::*;

impl Running {
    /// Those that have files in storage.
    fn savepoint_folders(&self) -> BTreeSet<String> {
        let folder =
            |(path, _): (String, _)| Some(path.split_once("/savepoints/")?.1.split('/').next()?.to_owned());
        bucket_files(&self.id).into_iter().filter_map(folder).collect()
    }
}

#[test]
fn a_savepoint_outlasts_a_frozen_and_an_evicted_pod() {
    let _turn = beside_others();
    let (job, feeder) = Running::start("patient", 2);
    let pod = job.cluster.get("pods")["items"][1]["metadata"]["name"].as_str().unwrap().to_owned();
    let read = || job.broker.committed(&job.id, &job.ledger.topics[0]);
    // The other worker reads on, and no longer waits for this one.
    let reads_on = || {
        for _ in 0..5 {
            let (before, since) = (read(), std::time::Instant::now());
            wait_for("the source to be read", || holds(read() > before + 200, before));
            println!("the source was read on after {:.1?}", since.elapsed());
        }
    };
    let evict = || {
        job.cluster.kubectl(&["delete", "pod", &pod, "--wait=false"]).unwrap();
        reads_on();
    };
    for (name, disturb) in
        [("frozen", &(|| job.cluster.frozen(&pod, reads_on)) as &dyn Fn()), ("evicted", &evict)]
    {
        job.cluster.apply(&savepoint(name, "Retain"));
        disturb();
        job.cluster.wait_for_reason(&format!("savepoint/{name}"), "Completed");
        job.flows();
    }
    feeder.stop_and_check(&job.id);
}

#[test]
fn a_savepoint_restores_into_a_new_job_after_the_old_one_and_its_topics_are_gone() {
    let _turn = beside_others();
    let (job, feeder) = Running::start("old-home", 2);
    let url = job.cluster.take_savepoint("moving", "Retain");
    job.ledger.wait_for_results();
    job.cluster.kubectl(&["delete", "savepoint/moving"]).unwrap();
    job.delete();
    job.broker.internal_topics(&job.id).iter().for_each(|topic| job.broker.delete_topic(topic));

    let folder = tempfile::TempDir::new().unwrap();
    let inspect = Command::new(culvert())
        .args(["savepoint", "inspect", "--verify", &url])
        .arg(job.manifest.write(folder.path()))
        .output()
        .unwrap();
    let description: Value =
        serde_json::from_slice(&inspect.stdout).unwrap_or_else(|_| panic!("{inspect:?}"));
    assert_eq!(
        [&description["id"], &description["steps"][1]["name"], &description["steps"][1]["shards"]],
        [&json!(job.id), &json!("per-minute"), &json!(3)]
    );
    assert!(
        description["steps"][0]["entries"].as_u64() > Some(1000)
            && description["sources"][5]["offset"].as_u64() > Some(100)
    );

    let (home, mut manifest) = (Namespace::create("new-home"), job.manifest.clone());
    job.broker.create_topics(&["new-home-spend"]);
    let spec = manifest.spec_mut();
    (spec["sink"]["topic"], spec["state"]["shards"], spec["state"]["restoreFrom"]) =
        (json!("new-home-spend"), json!(5), json!({"url": url}));
    home.apply(&manifest);
    assert!(home.wait_for_reason(JOB, "SavepointUnusable").contains("state.restoreFrom.encryption"));
    manifest.spec_mut()["state"]["restoreFrom"]["encryption"] =
        manifest.spec()["state"]["encryption"].clone();
    home.apply(&manifest);
    home.wait_for_reason(JOB, "Running");
    let mut new = Reader::new("new-home-spend");
    new.wait_for(1);
    // It has acted on that value, so it carries on.
    home.kubectl(&["delete", JOB, "--cascade=foreground"]).unwrap();
    home.apply(&manifest);

    // The old job went on after the savepoint, so the two overlap. Each row must be right, and none may be missing.
    let (expected, mut old) = (job.ledger.results(feeder.load.stop()), Reader::new(&job.ledger.topics[1]));
    job.ledger.close(&job.broker);
    let (expected, old) = (BTreeSet::from_iter(expected.iter().map(String::as_str)), old.catch_up().texts());
    wait_for("all results", || {
        let all = BTreeSet::from_iter(old.iter().copied().chain(new.catch_up().texts()));
        assert_eq!(all.difference(&expected).next(), None);
        holds(all == expected, (all.len(), expected.len()))
    });
    assert_eq!(BTreeSet::from_iter(new.texts()).len(), new.records.len(), "a result came twice");
    assert!(new.records.len() < expected.len(), "it started over");
    assert_eq!(Reader::new(&job.ledger.topics[2]).catch_up().records.len(), 0, "late");
}

#[test]
fn savepoints_are_scheduled_expired_deleted_and_restored_by_name() {
    let _turn = beside_others();
    let mut job = Running::prepare("schedule", 1);
    job.cluster.apply(&savepoint("early", "Delete"));
    job.cluster.wait_for_reason("savepoint/early", "JobMissing");
    let spec = job.manifest.spec_mut();
    spec["steps"] = json!([{"aggregate": {"name": "all", "compute": {"rows": "count(*)"}}}]);
    spec["source"]["eventTime"].take();
    spec["state"]["savepoints"] = json!({"schedule": "* * * * *", "retain": 1});
    job.cluster.apply(&job.manifest);
    job.cluster.wait_for_reason("savepoint/early", "Completed");
    assert_eq!(job.cluster.argo_health("savepoint/early"), "Healthy");

    let mut sink = Reader::new(&job.ledger.topics[1]);
    let mut rows = |count: usize| Vec::from_iter(sink.wait_for(count).texts().into_iter().map(str::to_owned));
    job.ledger.send(&job.broker, 1..2);
    rows(1);
    job.cluster.take_savepoint("one", "Retain");
    job.ledger.send(&job.broker, 2..3);
    rows(2);
    job.attempt("SavepointMissing", |spec| spec["state"]["restoreFrom"] = json!({"savepoint": "none-such"}));
    job.manifest.spec_mut()["state"]["restoreFrom"] = json!({"savepoint": "one"});
    job.cluster.apply(&job.manifest);
    assert_eq!(rows(3), [1, 2, 2].map(|rows| json!({"rows": rows}).to_string()));

    job.cluster.kubectl(&["delete", "savepoint/early", "savepoint/one", "--timeout=60s"]).unwrap();
    let has = |prefix: &str| job.savepoint_folders().iter().any(|folder| folder.starts_with(prefix));
    assert!(!has("early-") && has("one-"));
    let scheduled = |other_than: &str| {
        wait_for("just one scheduled savepoint", || {
            let names =
                job.cluster.kubectl(&["get", "savepoints", "-o=jsonpath={.items[*].metadata.name}"])?;
            let is_it = !names.is_empty() && !names.contains(' ') && names != other_than;
            holds(is_it && has(&names), &names).map(|()| names)
        })
    };
    let first = scheduled("");
    scheduled(&first);
    assert!(!has(&first));
    assert_eq!(rows(3).len(), 3, "the restore acted again");
}
