use culvert_crds::{Savepoint, SavepointPhase, SavepointSpec};
use kube::ResourceExt;
use serde_json::json;

use super::world::World;

impl World {
    fn ask_for(&mut self, name: &str) {
        self.add_savepoint(Savepoint::new(name, SavepointSpec { job: "job".into(), deletion_policy: None }));
    }

    fn phases(&self) -> Vec<Option<SavepointPhase>> {
        self.seen.savepoints.iter().map(|it| it.status.as_ref()?.phase).collect()
    }
}

#[test]
fn each_savepoint_is_taken_once_wherever_the_operator_dies() {
    for writes in 0..25 {
        let mut world = World::stateful();
        ["one", "two"].into_iter().for_each(|name| world.ask_for(name));
        (world.staleness, world.writes_left) = (writes % 4, Some(writes));
        world.run(30);
        world.writes_left = None;
        assert_eq!(world.settle(), "Running");
        assert_eq!(
            (world.phases(), world.workers.folders.len()),
            (vec![Some(SavepointPhase::Completed); 2], 2)
        );
    }
}

#[test]
fn one_that_fails_says_why_and_one_that_cannot_start_waits() {
    let mut world = World::stateful();
    world.workers.cannot_save = true;
    world.ask_for("one");
    assert_eq!(world.settle(), "Running");
    let status = world.seen.savepoints[0].status.clone().unwrap();
    assert!(
        status.phase == Some(SavepointPhase::Failed)
            && status.conditions[0].message.contains("storage is away")
    );

    let mut world = World::running();
    world.ask_for("one");
    world.settle();
    assert_eq!(world.seen.savepoints[0].status.as_ref().unwrap().conditions[0].reason, "JobHasNoState");
}

#[test]
fn the_job_says_that_it_is_paused_and_a_pause_that_was_given_up_is_tried_again() {
    let mut world = World::stateful();
    world.workers.cannot_pause = true;
    world.ask_for("one");
    world.run_until("PausedForSavepoint");
    world.workers.cannot_pause = false;
    assert_eq!(world.settle(), "Running");
    for (name, stalls) in [("two", 4), ("three", 100)] {
        world.workers.stalls = stalls;
        world.ask_for(name);
        assert_eq!(world.settle(), "Running");
    }
    assert_eq!(
        world.phases(),
        [SavepointPhase::Completed, SavepointPhase::Completed, SavepointPhase::Failed].map(Some)
    );
}

#[test]
fn a_schedule_keeps_its_newest_and_leaves_a_users_own_alone() {
    let mut world = World::stateful();
    world.ask_for("own");
    world.job.spec["state"]["savepoints"] = json!({"schedule": "*/5 * * * *", "retain": 2});
    world.run(1520);
    let names = Vec::from_iter(world.seen.savepoints.iter().map(|it| it.name_any()));
    assert_eq!(names, ["own", "job-1800001200", "job-1800001500"]);
    assert_eq!((world.workers.folders.len(), world.workers.writers.len()), (3, 1));

    world.workers.cannot_save = true;
    world.run(900);
    let [completed, failed] = [SavepointPhase::Completed, SavepointPhase::Failed].map(Some);
    assert_eq!(
        world.phases(),
        [completed, completed, completed, failed],
        "failures must not push good ones out"
    );
}
