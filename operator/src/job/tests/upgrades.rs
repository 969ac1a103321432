use culvert_crds::{OpeningCause, Phase, SavepointPhase, SecretRef};
use serde_json::{Value, json};

use super::workers::{ABSENT, CRASHES};
use super::world::World;

type Edit = fn(&mut Value);

fn reshard(spec: &mut Value) {
    spec["state"]["shards"] = json!(3);
}

impl World {
    #[track_caller]
    fn assert_flows(&mut self, revisions: usize) {
        let commits = self.workers.commits;
        self.run(2);
        assert!(self.workers.commits > commits, "{:#?}", self.job.status);
        assert_eq!(
            (self.workers.writers.len(), self.seen.revisions.len(), self.seen.check_pod.is_none()),
            (revisions, 1, true)
        );
    }
}

/// The model of the workers holds each run to the order of output.
#[test]
fn the_operator_can_die_after_any_write_of_an_upgrade_and_read_stale() {
    let scenarios: [(Edit, &str, usize, usize); 5] = [
        (|spec| spec["sink"]["topic"] = json!("other"), "Running", 2, 1),
        (reshard, "Running", 2, 1),
        (
            |spec| (spec["upgrade"], spec["image"]) = (json!({"mode": "LastState"}), json!("next")),
            "Running",
            2,
            0,
        ),
        (
            |spec| (spec["upgrade"], spec["image"]) = (json!({"mode": "DiscardState"}), json!("next")),
            "Running",
            2,
            0,
        ),
        (|spec| (spec["image"], spec["state"]["shards"]) = (json!(CRASHES), json!(3)), "RolledBack", 1, 1),
    ];
    for (edit, reason, revisions, savepoints) in scenarios {
        for (staleness, downtime) in [(0, 0), (1, 25), (3, 2)] {
            let mut deaths = 0;
            for writes in 0.. {
                let mut world = World::stateful();
                edit(&mut world.job.spec);
                (world.staleness, world.writes_left) = (staleness, Some(writes));
                let is_dead = (0..45).any(|_| (world.tick(), world.writes_left == Some(0)).1);
                world.run(downtime);
                world.writes_left = None;
                assert_eq!(world.settle(), reason, "after {writes} writes, {staleness} stale");
                world.assert_flows(revisions);
                let completed = world
                    .seen
                    .savepoints
                    .iter()
                    .filter(|it| it.status.as_ref().unwrap().phase == Some(SavepointPhase::Completed));
                assert_eq!((completed.count(), world.workers.folders.len()), (savepoints, savepoints));
                deaths += 1;
                if !is_dead {
                    break;
                }
            }
            assert!(deaths > 12);
        }
    }
}

#[test]
fn a_corrected_or_undone_spec_is_accepted_at_any_point() {
    for (seconds, is_undone) in (0..45).flat_map(|seconds| [(seconds, false), (seconds, true)]) {
        let mut world = World::stateful();
        let first = world.job.spec.clone();
        world.job.spec["image"] = json!(CRASHES);
        world.run(seconds);
        world.job.spec = first;
        if !is_undone {
            reshard(&mut world.job.spec);
        }
        assert_eq!(world.settle(), "Running");
        world.assert_flows(if is_undone { 1 } else { 2 });
        assert_eq!(world.workers.folders.len(), world.seen.savepoints.len(), "files were left behind");
    }
}

#[test]
fn a_failed_check_or_a_refusal_stops_nothing() {
    let edits: [(Edit, &str); 3] = [
        (|spec| spec["image"] = json!(ABSENT), "CheckFailed"),
        (|spec| spec["steps"][1]["aggregate"]["name"] = json!("other"), "IncompatibleChange"),
        (|spec| spec["state"]["restoreFrom"] = json!({"savepoint": "none"}), "SavepointMissing"),
    ];
    for (edit, reason) in edits {
        let mut world = World::stateful();
        let (pods, commits) = (world.pod_uids(), world.workers.commits);
        edit(&mut world.job.spec);
        world.run(630);
        assert_eq!((world.reason(), world.job.status.upgrade.is_none()), (reason, true));
        assert_eq!((world.pod_uids(), world.workers.commits - commits), (pods, 2 * 630));
    }
}

#[test]
fn a_job_too_broken_for_a_savepoint_goes_on_and_can_be_upgraded_without_one() {
    for (cannot_pause, cause) in [(true, "did not all pause and catch up"), (false, "storage is away")] {
        let mut world = World::stateful();
        (world.workers.cannot_pause, world.workers.cannot_save) = (cannot_pause, !cannot_pause);
        world.job.spec["image"] = json!("next");
        world.run_until("SavepointFailed");
        assert!(
            world.message().contains(cause) && world.message().contains("LastState"),
            "{}",
            world.message()
        );
        world.run(10);
        world.assert_flows(1);
        world.job.spec["upgrade"] = json!({"mode": "LastState"});
        assert_eq!(world.settle(), "Running");
        world.assert_flows(2);
    }
}

#[test]
fn a_job_that_is_mended_while_suspended_never_goes_on_with_its_old_spec() {
    let edits: [(Edit, &str); 4] = [
        (|spec| spec["sink"]["topic"] = json!("other"), "Running"),
        (reshard, "Running"),
        (|spec| spec["image"] = json!(CRASHES), "RolledBack"),
        (|spec| spec["sink"]["topic"] = json!("not a name"), "InvalidSpec"),
    ];
    for (edit, reason) in edits {
        let mut world = World::stateful();
        world.job.spec["suspend"] = json!(true);
        assert_eq!(world.settle(), "Suspended");
        assert!(world.seen.pods.is_empty() && world.job.status.suspension.as_ref().unwrap().offsets_saved);
        edit(&mut world.job.spec);
        world.job.spec["suspend"] = json!(false);
        let commits = world.workers.commits;
        while world.workers.writers.len() == 1 && world.now.as_second() < 1_800_000_300 {
            assert_eq!(world.workers.commits, commits);
            world.tick();
        }
        assert_eq!(world.settle(), reason);
        assert_eq!(world.job.status.phase == Some(Phase::Suspended), reason != "Running");
    }
}

#[test]
fn a_broken_job_can_be_suspended_in_the_middle_of_an_upgrade() {
    for seconds in 0..20 {
        let mut world = World::stateful();
        world.workers.cannot_pause = seconds == 0;
        reshard(&mut world.job.spec);
        world.run(seconds);
        world.job.spec["suspend"] = json!(true);
        assert_eq!(world.settle(), "Suspended");
        assert_eq!(world.message().contains("could not save"), seconds == 0);
        (world.job.spec["suspend"], world.workers.cannot_pause) = (json!(false), false);
        assert_eq!(world.settle(), "Running");
        world.assert_flows(2);
    }
}

#[test]
fn a_restore_or_discard_is_asked_for_once_and_only_by_the_job_itself() {
    let mut world = World::stateful();
    let mut cause_of = |edit: &dyn Fn(&mut World)| {
        edit(&mut world);
        world.tick();
        let cause = world.job.status.upgrade.clone().unwrap().to.opening.map(|opening| opening.cause);
        assert_eq!(world.settle(), "Running");
        assert_eq!(world.job.status.revision.as_ref().unwrap().opening, None);
        cause
    };
    let restore = |url: Value| move |world: &mut World| world.job.spec["state"]["restoreFrom"] = url.clone();
    assert_eq!(cause_of(&restore(json!({"url": "s3://bucket/a"}))), Some(OpeningCause::Restore));
    assert_eq!(cause_of(&restore(Value::Null)), None);
    assert_eq!(cause_of(&restore(json!({"url": "s3://bucket/a"}))), None);
    let other_mounts = |world: &mut World| {
        world.job.spec["upgrade"] = json!({"mode": "DiscardState"});
        let rules = &mut world.seen.rules.get_mut("pii").unwrap().as_mut().unwrap().rules;
        rules.specs.get_mut("pii").unwrap().token_key =
            Some(SecretRef { name: "key".into(), key: "key".into() });
        rules.materials.insert("Secret/key/key".into(), "1".into());
    };
    assert_eq!(cause_of(&other_mounts), None);
    assert_eq!(cause_of(&|world| world.job.spec["image"] = json!("next")), Some(OpeningCause::Discard));
}
