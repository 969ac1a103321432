//! The API server, and an operator that can be given stale reads and be killed after any write.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use culvert_crds::{Savepoint, StreamJobStatus};
use culvert_plan::JobName;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::workers::Workers;
use crate::acceptance::{self, Accepted};
use crate::job::Job;
use crate::job::decide::{Action, decide};
use crate::job::observe::{Observed, SeenPod};
use crate::objects::{Kind, Owner, REVISION_LABEL};
use crate::settings::Settings;

/// The StreamJob.
#[derive(Clone, Default, PartialEq)]
pub struct Resource {
    pub spec: Value,
    generation: i64,
    pub status: StreamJobStatus,
}

pub struct World {
    pub job: Resource,
    pub seen: Observed,
    pub workers: Workers,
    pub settings: Settings,
    pub now: Timestamp,
    pub rotation: Option<String>,
    /// As the last passes found it, newest first.
    past: VecDeque<(Resource, Observed)>,
    last_spec: Value,
    rule_generation: i64,
    /// The operator dies once it has made so many more.
    pub writes_left: Option<usize>,
    /// How many passes behind its caches are, in every second pass.
    pub staleness: usize,
    passes: usize,
}

impl World {
    pub fn new() -> World {
        let spec = json!({
            "kafka": {"bootstrapServers": ["kafka:9093"]},
            "source": {"topics": ["in"]},
            "steps": [{"mask": {"rules": ["pii"], "recordKey": "Keep"}}],
            "sink": {"topic": "out"},
        });
        let mut world = World {
            job: Resource { spec, ..Resource::default() },
            seen: Observed::default(),
            workers: Workers::default(),
            settings: Settings::parse(r#"{"workers": {"image": "culvert"}}"#).unwrap(),
            now: Timestamp::from_second(1_800_000_000).unwrap(),
            rotation: None,
            past: VecDeque::new(),
            last_spec: Value::Null,
            rule_generation: 0,
            writes_left: None,
            staleness: 0,
            passes: 0,
        };
        world.set_rule("$.a");
        world
    }

    pub fn running() -> World {
        let mut world = World::new();
        assert_eq!(world.settle(), "Running");
        world
    }

    /// It masks, and then totals by `account`, with two workers.
    pub fn stateful() -> World {
        let mut world = World::new();
        let (spec, total) = (
            &mut world.job.spec,
            json!({"name": "all", "groupBy": ["account"], "compute": {"rows": "count(*)"}}),
        );
        spec["steps"].as_array_mut().unwrap().push(json!({"aggregate": total}));
        spec["state"] =
            json!({"storage": {"url": "s3://bucket"}, "encryption": {"awsKms": {"keyId": "key"}}});
        spec["parallelism"] = json!({"workers": 2});
        assert_eq!(world.settle(), "Running");
        world
    }

    pub fn set_rule(&mut self, path: &str) {
        self.set_rule_spec(json!({"rules": [{"name": "rule", "fields": [path]}]}));
    }

    pub fn set_rule_spec(&mut self, spec: Value) {
        self.rule_generation += 1;
        let accepted = acceptance::read(&spec)
            .map(|spec| Accepted::new("pii", self.rule_generation, &spec, Default::default()));
        self.seen.rules.insert("pii".into(), accepted);
    }

    pub fn add_savepoint(&mut self, mut savepoint: Savepoint) {
        (savepoint.metadata.uid, savepoint.metadata.creation_timestamp) =
            (Some(savepoint.name_any()), Some(Time(self.now)));
        if self.seen.savepoints.iter().all(|other| other.uid() != savepoint.uid()) {
            self.seen.savepoints.push(savepoint.into());
        }
    }

    /// One pass of the operator. It names the writes that were made.
    pub fn reconcile(&mut self) -> Vec<String> {
        self.job.generation +=
            i64::from(std::mem::replace(&mut self.last_spec, self.job.spec.clone()) != self.job.spec);
        self.past.push_front((self.job.clone(), self.seen.clone()));
        self.past.truncate(self.staleness + 1);
        self.passes += 1;
        let (stale_job, stale) = self.past.back().cloned().unwrap();
        // The job's own objects are read live. The job, savepoints and workers' answers can be old, apart or together.
        let job = if self.passes % 4 < 2 { stale_job } else { self.job.clone() };
        let Observed { pods, check_pod, savepoints, .. } =
            if self.passes % 2 == 1 { stale } else { self.seen.clone() };
        let seen = Observed { pods, check_pod, savepoints, ..self.seen.clone() };
        let owner = Owner { job: JobName { namespace: "bank".into(), name: "job".into() }, uid: "1".into() };
        let read = Job::new(owner, job.generation, &job.spec, job.status.clone());
        let read = Job { rotation: self.rotation.clone(), ..read };
        let decision = decide(&read, &seen, &self.settings.workers, self.now);
        let mut writes = Vec::new();
        if job != self.job
            || decision.status == job.status && decision.actions.is_empty()
            || !self.may_write()
        {
            return writes;
        } else if std::mem::replace(&mut self.job.status, decision.status) != self.job.status {
            writes.push("status".to_owned());
        }
        for action in decision.actions {
            if !self.may_write() {
                break;
            }
            writes.push(self.carry_out(action));
        }
        writes
    }

    fn may_write(&mut self) -> bool {
        self.writes_left
            .as_mut()
            .is_none_or(|left| left.checked_sub(1).inspect(|less| *left = *less).is_some())
    }

    fn carry_out(&mut self, action: Action) -> String {
        let Observed { pods, check_pod, savepoints, .. } = &mut self.seen;
        match action {
            Action::Apply(object) if object.kind == Kind::Pod => {
                let revision = object.body["metadata"]["labels"][REVISION_LABEL].as_str().map(str::to_owned);
                check_pod.get_or_insert(SeenPod {
                    name: object.name,
                    uid: format!("{revision:?}"),
                    revision,
                    ..SeenPod::default()
                });
                "check".to_owned()
            }
            Action::Apply(object) => {
                self.seen.note(object.kind, &serde_json::from_value(object.body).unwrap());
                format!("{:?}", object.kind)
            }
            Action::Delete(kind, name) => {
                self.seen.revisions.retain(|revision, _| !name.ends_with(revision));
                self.seen.applied.remove(&(kind, name));
                format!("delete {kind:?}")
            }
            Action::DeletePod { uid, .. } => {
                pods.iter_mut()
                    .chain(check_pod)
                    .filter(|pod| pod.uid == uid)
                    .for_each(|pod| pod.terminating = true);
                "delete".to_owned()
            }
            Action::TouchPod { name, .. } => {
                self.workers.touched.insert(name);
                "touch".to_owned()
            }
            Action::CreateSavepoint(savepoint) => {
                self.add_savepoint(*savepoint);
                "savepoint".to_owned()
            }
            Action::ReportSavepoint(read, status) => {
                let current =
                    savepoints.iter_mut().find(|it| it.uid() == read.uid() && it.status == read.status);
                current.into_iter().for_each(|it| Arc::make_mut(it).status = Some(status.clone()));
                "savepoint status".to_owned()
            }
            Action::DropSavepoint(savepoint) => {
                savepoints.retain(|other| other.uid() != savepoint.uid());
                "drop savepoint".to_owned()
            }
        }
    }

    /// A pass, and then a second of the cluster's life.
    pub fn tick(&mut self) -> Vec<String> {
        let writes = self.reconcile();
        self.now += Duration::from_secs(1);
        self.workers.tick(&mut self.seen, &self.job.status);
        writes
    }

    /// Runs until nothing is on its way, for two minutes at most, and gives the reason that the job then has.
    pub fn settle(&mut self) -> &str {
        let mut quiet = 0;
        for _ in 0..120 {
            let is_quiet = self.tick().is_empty()
                && self.job.status.conditions[1].status == "False"
                && self.job.status.hold.is_none();
            quiet = if is_quiet { quiet + 1 } else { 0 };
            if quiet > 2 + self.staleness {
                break;
            }
        }
        self.reason()
    }

    /// Gives all writes.
    pub fn run(&mut self, seconds: usize) -> Vec<String> {
        (0..seconds).flat_map(|_| self.tick()).collect()
    }

    #[track_caller]
    pub fn run_until(&mut self, reason: &str) {
        let is_reached = (0..2000).any(|_| (self.tick(), self.reason() == reason).1);
        assert!(is_reached, "{:#?}", self.job.status);
    }

    pub fn reason(&self) -> &str {
        &self.job.status.conditions[0].reason
    }

    pub fn message(&self) -> &str {
        &self.job.status.conditions[0].message
    }

    pub fn pod_uids(&self) -> Vec<String> {
        self.seen.pods.iter().map(|pod| pod.uid.clone()).collect()
    }
}
