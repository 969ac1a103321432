use culvert_crds::Phase;
use serde_json::json;

use super::world::World;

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
fn the_operators_identity_goes_only_to_an_allowed_endpoint() {
    let mut world = World::new();
    world.job.spec["steps"] = json!([{"aggregate": {"name": "all", "compute": {"rows": "count(*)"}}}]);
    let encryption = json!({"awsKms": {"keyId": "key", "endpoint": "https://kms.example"}});
    world.job.spec["state"] = json!({"storage": {"url": "s3://bucket"}, "encryption": encryption});
    assert_eq!(world.settle(), "InvalidSpec");
    world.settings.allowed_kms_endpoints.push("https://kms.example".into());
    assert_eq!(world.settle(), "Running");
}
