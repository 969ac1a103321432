use culvert_crds::{CanaryPhase, Phase};
use culvert_plan::protocol::{RuleCounts, TrialCounts};
use serde_json::json;

use super::world::World;

impl World {
    /// Of the MaskingRule, as all workers run it.
    fn generation_in_use(&self) -> i64 {
        self.job.status.masking_rules[0].generation
    }

    fn set_guarded_rule(&mut self, path: &str) {
        self.set_rule_spec(
            json!({"rules": [{"name": "rule", "fields": [path]}], "canary": {"duration": "2m"}}),
        );
    }
}

#[test]
fn a_job_is_not_ready_until_its_workers_have_an_edited_rule() {
    let mut world = World::running();
    world.set_rule("$.b");
    assert_eq!(world.reconcile(), ["status", "ConfigMap", "touch"]);
    assert!(world.reconcile().contains(&"touch".into()));
    assert_eq!((world.reason(), world.generation_in_use()), ("RulesChanging", 1));
    assert_eq!(world.settle(), "Running");
    assert_eq!((world.generation_in_use(), world.pod_uids()), (2, vec!["1".into()]));
}

#[test]
fn a_deleted_rule_leaves_the_last_rules_running() {
    let mut world = World::running();
    world.seen.rules.clear();
    assert_eq!((world.run(5), world.job.status.phase), (vec!["status".into()], Some(Phase::Degraded)));
}

#[test]
fn an_edited_rule_goes_live_beside_a_spec_that_is_refused() {
    let mut world = World::stateful();
    world.job.spec["steps"][1]["aggregate"]["groupBy"] = json!(["shop"]);
    world.set_rule("$.b");
    assert_eq!(world.settle(), "IncompatibleChange");
    assert_eq!(world.generation_in_use(), 2);
}

#[test]
fn rules_keep_rising_after_their_config_map_is_lost() {
    let mut world = World::running();
    world.seen.revisions.clear();
    world.set_rule("$.b");
    assert_eq!(world.settle(), "Running");
    assert_eq!((world.job.status.rules_generation, world.pod_uids()), (2, vec!["1".into()]));
}

#[test]
fn a_rule_that_feeds_state_is_judged_like_a_change_of_state() {
    let mut world = World::stateful();
    world.set_rule("$.account");
    assert_eq!(world.settle(), "IncompatibleChange");
    assert!(
        world.message().contains("pii/rule")
            && world.message().contains("`all`")
            && world.generation_in_use() == 1
    );
    world.job.spec["upgrade"] = json!({"mode": "DiscardState"});
    assert_eq!(world.settle(), "Running");
    assert_eq!((world.generation_in_use(), world.workers.writers.len()), (2, 2));
}

#[test]
fn a_canary_is_promoted_only_within_all_its_limits() {
    let counts = |records, exposed, rejected, nanos| TrialCounts {
        records,
        exposed,
        rejected,
        nanos,
        id: String::new(),
    };
    for (trial, phase, finding) in [
        (counts(100, 0, 0, [10, 50]), CanaryPhase::Promoted, "on 100 records"),
        (counts(99, 0, 0, [10, 10]), CanaryPhase::Running, "minRecords"),
        (counts(100, 1, 0, [10, 10]), CanaryPhase::HeldBack, "maxExposed"),
        (counts(100, 0, 1, [10, 10]), CanaryPhase::HeldBack, "maxRejected"),
        (counts(100, 0, 0, [10, 51]), CanaryPhase::HeldBack, "maxTimePercent"),
    ] {
        let mut world = World::running();
        world.set_guarded_rule("$.b");
        world.workers.trial = trial;
        world.run(110);
        assert_eq!(world.generation_in_use(), 1);
        world.run(20);
        // As after a restart.
        world.workers.trial = TrialCounts::default();
        world.run(20);
        let canary = world.job.status.canary.clone().unwrap();
        assert!(canary.phase == phase && canary.message.contains(finding), "{canary:?}");
        assert_eq!(world.generation_in_use(), if phase == CanaryPhase::Promoted { 2 } else { 1 });
    }
}

#[test]
fn an_upgrade_does_not_carry_an_edit_past_its_canary() {
    let mut world = World::running();
    world.workers.trial = TrialCounts { records: 1, exposed: 1, ..TrialCounts::default() };
    world.set_guarded_rule("$.b");
    world.job.spec["sink"]["topic"] = json!("other");
    assert_eq!(world.settle(), "CanaryHeldBack");
    assert_eq!((world.workers.writers.len(), world.generation_in_use()), (2, 1));
    world.set_guarded_rule("$.a");
    assert_eq!(world.settle(), "Running");
}

#[test]
fn a_rule_is_flagged_until_it_has_matched_once_and_counts_are_written_ever_more_rarely() {
    let mut world = World::running();
    let rule = RuleCounts::of(
        "pii",
        &world.seen.revisions.values().next().unwrap().config.rules.specs["pii"].rules[0],
    );
    let mut after = |seconds, records, matches| {
        world.workers.rules = vec![RuleCounts { records, matches, ..rule.clone() }];
        let (writes, status) = (world.run(seconds).len(), &world.job.status);
        (
            status.rules[0].matches,
            status.rules[0].never_matched,
            status.conditions.iter().find(|it| it.type_ == "RulesMatch").unwrap().reason.clone(),
            writes,
        )
    };
    assert_eq!(after(10, 0, 0), (0, true, "NoRecords".into(), 0));
    assert_eq!(after(2, 5, 0), (0, true, "NeverMatched".into(), 1));
    assert_eq!(after(2, 6, 1), (0, true, "NeverMatched".into(), 0));
    assert_eq!(after(9, 7, 2), (2, false, "AllMatched".into(), 1));
    assert_eq!(after(2400, 1, 0), (0, false, "AllMatched".into(), 1), "its worker has restarted");
    assert_eq!(
        (1..=360).map(|records| after(5, records, 1).3).sum::<usize>(),
        3,
        "in half an hour of steady load"
    );
}
