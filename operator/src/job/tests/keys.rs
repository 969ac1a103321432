use std::time::Duration;

use serde_json::json;

use super::world::World;

impl World {
    fn keys_needed(&mut self) -> Vec<u32> {
        self.run(15);
        self.job.status.keys.clone().unwrap().state
    }
}

#[test]
fn a_data_key_rotates_when_it_is_old_and_once_for_each_request() {
    let mut world = World::stateful();
    world.now += Duration::from_secs(89 * 86_400);
    assert_eq!(world.keys_needed(), [1]);
    world.now += Duration::from_secs(86_400);
    assert_eq!(world.keys_needed(), [1, 2]);
    (world.workers.has_rewritten, world.rotation) = (true, Some("now".into()));
    assert_eq!(world.keys_needed(), [3]);
    assert_eq!((world.run(60), world.workers.writers.len()), (vec![], 1));
}

#[test]
fn a_key_is_used_only_once_every_worker_has_it_wherever_the_operator_dies() {
    for writes in 0..10 {
        let mut world = World::stateful();
        (world.workers.without_keys, world.rotation) = (Some("pod-1"), Some("now".into()));
        (world.staleness, world.writes_left) = (writes % 3, Some(writes));
        world.run(10);
        world.writes_left = None;
        assert_eq!((world.keys_needed(), world.reason()), (vec![1], "Running"));
        world.workers.without_keys = None;
        assert_eq!(world.keys_needed(), [1, 2]);
    }
}

#[test]
fn a_master_key_is_needed_until_all_is_wrapped_again_and_changes_with_no_restart() {
    let mut world = World::stateful();
    let pods = world.pod_uids();
    world.workers.without_keys = Some("pod-0");
    for key in ["second", "third"] {
        world.job.spec["state"]["encryption"]["awsKms"]["keyId"] = json!(key);
        world.run(10);
    }
    let earlier = |world: &World| world.seen.revisions.values().next().unwrap().config.earlier_keys.len();
    assert_eq!((world.reason(), earlier(&world)), ("Rewrapping", 2));
    world.workers.without_keys = None;
    assert_eq!(world.settle(), "Running");
    assert_eq!((earlier(&world), world.job.status.master_keys.len(), world.pod_uids()), (0, 1, pods));
}

#[test]
fn the_audit_log_can_move_to_a_master_key_of_its_own() {
    let mut world = World::stateful();
    world.workers.without_keys = Some("pod-0");
    let mut own = world.job.spec["state"]["encryption"].clone();
    own["awsKms"]["keyId"] = json!("audit");
    world.job.spec["audit"] = json!({"encryption": own});
    world.run(3);
    let configs = world.seen.revisions.values().map(|stored| &stored.config);
    assert_eq!(
        Vec::from_iter(configs.filter(|it| it.spec.audit.is_some()).map(|it| it.earlier_keys.len())),
        [1]
    );
    world.workers.without_keys = None;
    assert_eq!(world.settle(), "Running");
    assert_eq!(world.job.status.master_keys.len(), 2);
}
