use std::sync::Arc;

use culvert_crds::Phase;
use kube::api::DynamicObject;
use serde_json::json;

use super::world::World;
use crate::job::observe::is_id_taken;

#[test]
fn a_settled_job_causes_no_writes_under_a_new_operator_too() {
    for mut world in [World::running(), World::stateful()] {
        world.settings.workers.image = "newer".into();
        assert_eq!(world.run(700), [""; 0]);
    }
}

#[test]
fn nothing_starts_until_the_rule_is_there_and_valid() {
    let mut world = World::new();
    world.seen.rules.clear();
    assert_eq!((world.run(5), world.reason()), (vec!["status".into()], "RuleMissing"));
    world.set_rule("$[");
    assert_eq!((world.run(5), world.reason()), (vec!["status".into()], "InvalidRule"));
    assert_eq!(world.job.status.phase, Some(Phase::Pending));
    world.set_rule("$.a");
    assert_eq!(world.tick(), ["status", "ConfigMap", "Service", "StatefulSet", "PodDisruptionBudget"]);
}

#[test]
fn another_owners_object_is_left_alone() {
    let mut world = World::new();
    world.seen.foreign = Some("Service `culvert-job`".into());
    assert_eq!((world.run(5), world.reason()), (vec!["status".into()], "NameTaken"));
}

#[test]
fn of_two_jobs_with_one_id_the_one_that_has_run_keeps_it() {
    let job = |namespace: &str, year: i32, id: Option<&str>, has_run: bool| {
        let metadata = json!({"namespace": namespace, "name": "job", "uid": namespace, "creationTimestamp": format!("{year}-01-01T00:00:00Z")});
        Arc::new(
            serde_json::from_value::<DynamicObject>(
                json!({"metadata": metadata, "spec": {"id": id}, "status": {"hasRun": has_run}}),
            )
            .unwrap(),
        )
    };
    for (id, other_has_run, taken) in [
        ("culvert.a.job", false, [false, true]),
        ("culvert.a.job", true, [true, false]),
        ("culvert.a.job.step", false, [false, true]),
        ("culvert.a", true, [false, true]),
        ("culvert", true, [false, true]),
        ("culvert.a.job2", false, [false, false]),
    ] {
        let jobs = [job("a", 2025, None, false), job("b", 2026, Some(id), other_has_run)];
        assert_eq!(jobs.each_ref().map(|job| is_id_taken(job, &jobs)), taken, "{id}");
    }
}
