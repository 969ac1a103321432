use culvert_crds::{CanaryPhase, Phase};
use culvert_plan::protocol::{ALL_INVALID, RuleCounts, TrialCounts, Trouble};
use culvert_plan::rules::KeptState;
use serde_json::{Value, json};

use super::world::World;

impl World {
    /// Of the MaskingRule, as all workers run it.
    fn generation_in_use(&self) -> i64 {
        self.job.status.masking_rules[0].generation
    }

    /// The reason that it settles on, and the generation then in use.
    fn outcome(&mut self) -> (&str, i64) {
        self.settle();
        (self.reason(), self.generation_in_use())
    }

    /// An edit that can only hide more.
    fn add_path(&mut self, path: &str) {
        self.set_rule_spec(json!({"rules": [{"name": "rule", "fields": ["$.a", path]}]}));
    }

    /// `spec` with what the job's message asks to be confirmed.
    fn confirm(&self, field: &str, mut spec: Value) -> Value {
        let asked = self.message().split(&format!("confirm.{field} to \"")).nth(1).unwrap();
        spec["confirm"][field] = json!(asked.split('"').next());
        spec
    }

    fn keeps_state(&self) -> KeptState {
        self.seen.revisions.values().next().unwrap().config.rules.keeps_state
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
    world.add_path("$.b");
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
    world.add_path("$.b");
    assert_eq!(world.settle(), "IncompatibleChange");
    assert_eq!(world.generation_in_use(), 2);
}

#[test]
fn rules_keep_rising_after_their_config_map_is_lost() {
    let mut world = World::running();
    world.seen.revisions.clear();
    world.add_path("$.b");
    assert_eq!(world.settle(), "Running");
    assert_eq!((world.job.status.rules_generation, world.pod_uids()), (2, vec!["1".into()]));
}

fn tried(records: u64, exposed: u64, altered: u64) -> TrialCounts {
    TrialCounts { records, exposed, altered, ..TrialCounts::default() }
}

#[test]
fn a_typo_is_held_back_by_default_and_a_confirmation_fits_one_edit() {
    let (mut world, rule) = (World::running(), |path| json!({"rules": [{"name": "rule", "fields": [path]}]}));
    world.set_rule_spec(rule("$.b"));
    assert_eq!(world.outcome(), ("CanaryRunning", 1), "no record has come");
    world.workers.trial = tried(1, 1, 0);
    assert_eq!(world.settle(), "CanaryHeldBack");
    let mut confirmed = world.confirm("exposure", rule("$.b"));
    world.set_rule_spec(confirmed.clone());
    assert_eq!(world.outcome(), ("Running", 3));
    confirmed["rules"] = rule("$.c")["rules"].take();
    world.set_rule_spec(confirmed);
    assert_eq!(world.outcome(), ("CanaryHeldBack", 3));
}

#[test]
fn an_edit_that_may_mend_a_stalled_partition_waits_for_no_more_records() {
    let mut world = World::running();
    world.set_rule("$.b");
    world.workers.trial = tried(1, 0, 0);
    world.run(70);
    assert_eq!(world.generation_in_use(), 1);
    world.workers.troubles = vec![Trouble::new("InvalidRecord", "it waits")];
    world.run(5);
    assert_eq!(world.generation_in_use(), 2);
}

#[test]
fn an_edit_that_may_feed_state_is_judged_on_live_records() {
    let mut world = World::stateful();
    world.set_rule_spec(
        json!({"rules": [{"name": "rule", "fields": ["$.a"]}, {"name": "all", "detect": ["Email"]}]}),
    );
    world.workers.trial = tried(100, 0, 0);
    world.run(30);
    assert_eq!((world.reason(), world.keeps_state()), ("CanaryRunning", KeptState::None));
    assert_eq!(world.outcome(), ("Running", 2));
    assert_eq!((world.workers.writers.len(), world.keeps_state()), (1, KeptState::Own));
}

#[test]
fn an_edit_that_alters_what_state_is_kept_by_needs_a_confirmation_or_a_discard() {
    for discards in [false, true] {
        let (mut world, spec) =
            (World::stateful(), json!({"rules": [{"name": "rule", "fields": ["$.a", "$.account"]}]}));
        world.set_rule_spec(spec.clone());
        world.workers.trial = tried(3, 0, 3);
        assert_eq!(world.outcome(), ("IncompatibleChange", 1));
        match discards {
            true => world.job.spec["upgrade"] = json!({"mode": "DiscardState"}),
            false => world.set_rule_spec(world.confirm("keepState", spec)),
        }
        assert_eq!(world.settle(), "Running");
        let expected = if discards { (2, 2, KeptState::None) } else { (3, 1, KeptState::Any) };
        assert_eq!((world.generation_in_use(), world.workers.writers.len(), world.keeps_state()), expected);
    }
}

#[test]
fn another_token_key_waits_until_it_is_confirmed() {
    let spec = json!({"tokenKey": {"name": "tokens", "key": "key"}, "rules": [{"name": "rule", "action": {"token": {}}}]});
    let set = |world: &mut World, spec: Value, key: &str| {
        world.set_rule_spec(spec);
        let accepted = world.seen.rules.get_mut("pii").unwrap().as_mut().unwrap();
        accepted.rules.materials.insert("Secret/tokens/key".into(), key.into());
    };
    let mut world = World::new();
    set(&mut world, spec.clone(), "first");
    assert_eq!(world.settle(), "Running");
    set(&mut world, spec.clone(), "second");
    assert_eq!(world.outcome(), ("TokenKeyChanged", 2));
    let confirmed = world.confirm("tokenKey", spec);
    set(&mut world, confirmed.clone(), "second");
    assert_eq!(world.outcome(), ("Running", 4));
    set(&mut world, confirmed, "third");
    assert_eq!(world.settle(), "TokenKeyChanged");
}

#[test]
fn the_way_back_to_a_list_that_passed_its_canary_is_tried_again() {
    let mut world = World::new();
    world.set_rule_spec(
        json!({"rules": [{"name": "rule", "dictionary": {"secret": {"name": "words", "key": "list"}}}]}),
    );
    let mut set = |content: &str, outgrown: &[&str], trial| {
        let accepted = world.seen.rules.get_mut("pii").unwrap().as_mut().unwrap();
        accepted.rules.materials.insert("Secret/words/list".into(), content.into());
        (accepted.outgrown, world.workers.trial) =
            (outgrown.iter().map(ToString::to_string).collect(), trial);
        world.settle().to_owned()
    };
    assert_eq!(
        [set("a", &[], tried(0, 0, 0)), set("b", &[], tried(100, 0, 0)), set("c", &["b"], tried(0, 0, 0))],
        ["Running"; 3]
    );
    assert_eq!(set("b", &[], tried(1, 1, 0)), "CanaryHeldBack");
}

#[test]
fn a_job_that_sets_every_record_aside_is_not_ready() {
    let mut world = World::running();
    world.workers.warnings = vec![Trouble::new(ALL_INVALID, "all of them")];
    assert_eq!(world.settle(), ALL_INVALID);
    assert_eq!(world.job.status.phase, Some(Phase::Degraded));
    world.workers.warnings.clear();
    assert_eq!(world.settle(), "Running");
}

#[test]
fn a_path_that_no_record_has_is_flagged_though_its_rule_matches() {
    let mut world = World::running();
    world.add_path("$.cadr");
    world.settle();
    let mut counts = RuleCounts::of(
        "pii",
        &world.seen.revisions.values().next().unwrap().config.rules.specs["pii"].rules[0],
    );
    (counts.records, counts.matches, counts.paths[0].1) = (5, 5, 5);
    world.workers.rules = vec![counts];
    world.run(20);
    let condition = world.job.status.conditions.iter().find(|it| it.type_ == "RulesMatch").unwrap();
    assert!(
        condition.status == "False" && condition.message.ends_with("pii/rule at $.cadr"),
        "{condition:?}"
    );
}

#[test]
fn a_canary_is_promoted_only_within_all_its_limits() {
    let counts = |records, exposed, rejected, nanos| TrialCounts {
        records,
        exposed,
        rejected,
        nanos,
        ..TrialCounts::default()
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
