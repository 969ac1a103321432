//! `decide`, against a cluster that does at once what it is told.

use culvert_crds::Phase;
use culvert_plan::JobName;
use culvert_plan::protocol::{CONFIG_FILE, RuleCounts, Trouble, WorkerStatus};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::decide::{Action, decide};
use super::observe::{Observed, SeenPod};
use super::{Job, admit};
use crate::acceptance::{self, Accepted};
use crate::objects::{Kind, Owner};
use crate::settings::Settings;

struct World {
    spec: Value,
    job: Job,
    seen: Observed,
    settings: Settings,
    now: Timestamp,
}

impl World {
    fn new() -> World {
        let spec = json!({
            "kafka": {"bootstrapServers": ["kafka:9093"]},
            "source": {"topics": ["in"]},
            "steps": [{"mask": {"rules": ["pii"], "recordKey": "Keep"}}],
            "sink": {"topic": "out"},
        });
        let owner = Owner { job: JobName { namespace: "bank".into(), name: "job".into() }, uid: "1".into() };
        let job =
            Job { owner, generation: 1, checked: Err(Trouble::new("", "")), status: Default::default() };
        let settings = Settings::parse(r#"{"workers": {"image": "culvert"}}"#).unwrap();
        let mut world = World { spec, job, seen: Observed::default(), settings, now: Timestamp::UNIX_EPOCH };
        world.set_rule("$.a");
        world
    }

    fn running() -> World {
        let mut world = World::new();
        world.reconcile();
        world.start_pod();
        assert_eq!((world.reconcile(), world.reason()), (vec![], "Running"));
        world
    }

    fn set_rule(&mut self, path: &str) {
        let spec = acceptance::read(&json!({"rules": [{"name": "rule", "fields": [path]}]}));
        self.seen
            .rules
            .insert("pii".into(), spec.map(|spec| Accepted { spec, materials: Default::default() }));
    }

    fn start_pod(&mut self) {
        let rules_generation = self.seen.config.as_ref().unwrap().rules_generation;
        let status = Some(WorkerStatus { ready: true, rules_generation, ..WorkerStatus::default() });
        let revision = self.seen.pod_revision.clone();
        self.seen.pods = vec![SeenPod { name: "pod".into(), revision, status, ..SeenPod::default() }];
    }

    /// Names what was done.
    fn reconcile(&mut self) -> Vec<String> {
        self.job.checked = admit::check(&self.job.owner.job, &self.spec, &self.settings);
        let decision = decide(&self.job, &self.seen, &self.settings.workers, self.now);
        self.job.status = decision.status;
        let carry_out = |action| match action {
            Action::Apply(object) => {
                if object.kind == Kind::ConfigMap {
                    self.seen.config =
                        serde_json::from_str(object.body["data"][CONFIG_FILE].as_str().unwrap()).unwrap();
                } else if object.kind == Kind::StatefulSet {
                    self.seen.replicas = object.body["spec"]["replicas"].as_i64();
                    self.seen.pod_revision = Some(object.body["spec"]["template"].to_string());
                }
                self.seen.applied.insert(object.kind, object.digest);
                format!("{:?}", object.kind)
            }
            Action::DeletePod(_) => "delete".to_owned(),
            Action::DeleteStatefulSet(_) => "delete all".to_owned(),
            Action::TouchPod { .. } => "touch".to_owned(),
        };
        decision.actions.into_iter().map(carry_out).collect()
    }

    fn reason(&self) -> &str {
        &self.job.status.conditions[0].reason
    }
}

#[test]
fn a_settled_job_causes_no_writes() {
    let mut world = World::running();
    let before = world.job.status.clone();
    assert_eq!((world.reconcile(), world.job.status), (vec![], before));
}

#[test]
fn nothing_starts_until_the_rule_is_there_and_valid() {
    let mut world = World::new();
    world.seen.rules.clear();
    assert_eq!((world.reconcile(), world.reason()), (vec![], "RuleMissing"));
    world.set_rule("$[");
    assert_eq!((world.reconcile(), world.reason()), (vec![], "InvalidRule"));
    assert_eq!(world.job.status.phase, Some(Phase::Pending));
    world.set_rule("$.a");
    assert_eq!(world.reconcile(), ["ConfigMap", "Service", "StatefulSet"]);
}

#[test]
fn a_job_is_not_ready_until_its_workers_have_an_edited_rule() {
    let mut world = World::running();
    world.set_rule("$.b");
    assert_eq!(world.reconcile(), ["ConfigMap", "touch"]);
    assert_eq!((world.reconcile(), world.reason()), (vec!["touch".into()], "RulesChanging"));
    world.start_pod();
    assert_eq!((world.reconcile(), world.reason()), (vec![], "Running"));
}

#[test]
fn a_deleted_rule_leaves_the_last_rules_running() {
    let mut world = World::running();
    world.seen.rules.clear();
    assert_eq!((world.reconcile(), world.job.status.phase), (vec![], Some(Phase::Degraded)));
}

#[test]
fn rules_keep_rising_after_their_config_map_is_lost() {
    let mut world = World::running();
    world.seen.config = None;
    world.set_rule("$.b");
    assert_eq!(
        (world.reconcile(), world.job.status.rules_generation),
        (vec!["ConfigMap".into(), "touch".into()], 2)
    );
}

#[test]
fn a_new_spec_replaces_pods_but_a_new_count_does_not() {
    let mut world = World::running();
    world.spec["parallelism"] = json!({"workers": 3});
    assert_eq!([world.reconcile(), world.reconcile()].concat(), ["StatefulSet"]);
    world.spec["sink"]["topic"] = json!("other");
    assert_eq!([world.reconcile(), world.reconcile()].concat(), ["ConfigMap", "StatefulSet", "delete"]);
}

#[test]
fn another_owners_object_is_left_alone() {
    let mut world = World::new();
    world.seen.foreign = Some("Service `culvert-job`".into());
    assert_eq!((world.reconcile(), world.reason()), (vec![], "NameTaken"));
}

#[test]
fn the_operators_identity_goes_only_to_an_allowed_endpoint() {
    let mut world = World::new();
    world.spec["steps"] = json!([{"aggregate": {"name": "all", "compute": {"rows": "count(*)"}}}]);
    let encryption = json!({"awsKms": {"keyId": "key", "endpoint": "https://kms.example"}});
    world.spec["state"] = json!({"storage": {"url": "s3://bucket"}, "encryption": encryption});
    assert_eq!((world.reconcile(), world.reason()), (vec![], "InvalidSpec"));
    world.settings.allowed_kms_endpoints.push("https://kms.example".into());
    world.reconcile();
    assert_eq!(world.reason(), "WorkersStarting");
}

#[test]
fn a_rule_is_flagged_until_it_has_matched_once_and_counts_are_written_sparingly() {
    let mut world = World::running();
    let rule = RuleCounts::of("pii", &world.seen.config.as_ref().unwrap().rules["pii"].rules[0]);
    let mut after = |seconds, records, matches| {
        world.now += std::time::Duration::from_secs(seconds);
        world.seen.pods[0].status.as_mut().unwrap().rules =
            vec![RuleCounts { records, matches, ..rule.clone() }];
        world.reconcile();
        let status = &world.job.status;
        (status.rules[0].matches, status.rules[0].never_matched, status.conditions[3].reason.clone())
    };
    assert_eq!(after(10, 0, 0), (0, true, "NoRecords".into()));
    assert_eq!(after(10, 5, 0), (0, true, "NeverMatched".into()));
    assert_eq!(after(1, 6, 1), (0, true, "NeverMatched".into()));
    assert_eq!(after(9, 7, 2), (2, false, "AllMatched".into()));
    assert_eq!(after(10, 1, 0), (0, false, "AllMatched".into()), "its worker has restarted");
}
