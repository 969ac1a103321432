use culvert_e2e::*;
use serde_json::json;

use super::*;

const BACKLOG: usize = 300_000;

#[test]
fn a_job_is_scaled_suspended_and_applied_again() {
    let _turn = beside_others();
    let (mut job, feeder) = Running::start("scaling", 1);
    let first = job.cluster.containers();
    let scale = |replicas: i32, workers: i32, reason: &str| {
        job.cluster.kubectl(&["scale", JOB, &format!("--replicas={replicas}")]).unwrap();
        job.flows();
        let status = job.cluster.get(JOB)["status"].take();
        assert_eq!(
            [&status["readyWorkers"], &status["scaling"]["reason"]],
            [&json!(workers), &json!(reason)]
        );
    };
    scale(4, 4, "Uneven");
    job.broker.grow(&job.ledger.topics[0], 8);
    job.cluster.wait_for_status(JOB, "/scaling/message", "each has 2 of the 8 partitions");
    scale(2, 2, "Fixed");
    assert!(job.cluster.containers().starts_with(&first));
    assert_eq!(job.cluster.get("poddisruptionbudget/culvert-spend")["status"]["expectedPods"], 2);

    job.manifest.spec_mut()["parallelism"]["workers"] = json!(2);
    assert!(job.attempt("Suspended", |spec| spec["suspend"] = json!(true)).contains("remove spec.suspend"));
    assert_eq!([job.cluster.containers(), job.cluster.argo_health(JOB)], ["", "Suspended"]);
    ["", ".once", ".per-minute"]
        .iter()
        .for_each(|step| job.broker.delete_group(&format!("{}{step}", job.id)));
    job.change(|_| {});

    job.delete();
    job.change(|_| {});
    // Deleted while it is suspended, so that nobody who knows of its pause is left to end it.
    job.attempt("Suspended", |spec| spec["suspend"] = json!(true));
    job.delete();
    job.change(|_| {});
    feeder.stop_and_check(&job.id);
}

#[test]
fn the_count_follows_the_load_and_stays_within_the_partitions() {
    let _turn = beside_others();
    let mut job = Running::prepare("load", 1);
    let spec = job.manifest.spec_mut();
    spec["parallelism"] = json!({"min": 1, "max": 2, "scaleUpAfter": "5s", "scaleDownAfter": "10s"});
    // So that a modest backlog is too much for one worker.
    spec["resources"] = json!({"limits": {"cpu": "200m", "memory": "1Gi"}});
    job.ledger.send(&job.broker, 0..BACKLOG);
    job.cluster.apply(&job.manifest);
    job.cluster.wait_for_status(JOB, "/scaling/workers", 2);
    assert!(
        job.cluster
            .kubectl(&["scale", JOB, "--replicas=1"])
            .unwrap_err()
            .contains("cannot be scaled by hand")
    );
    job.ledger.close_and_check(&job.id, BACKLOG);
    job.cluster.wait_for_status(JOB, "/scaling/reason", "ScaledDown");
    assert_eq!(job.cluster.get(JOB)["status"]["workers"], 1);

    job.manifest.spec_mut()["parallelism"] = json!({"workers": 20});
    job.cluster.apply(&job.manifest);
    job.cluster.wait_for_status(JOB, "/scaling/reason", "LimitedByPartitions");
    assert_eq!(job.cluster.get("statefulset/culvert-spend")["spec"]["replicas"], PARTITIONS);
}
