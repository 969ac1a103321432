//! Gathers all that a decision about a job depends on. It changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use culvert_crds::{MaskingRule, Savepoint};
use culvert_plan::protocol::{CONFIG_FILE, STATUS_PATH, Trouble, WorkerConfig, WorkerStatus};
use culvert_plan::rules::Source;
use culvert_plan::{JobName, Plan, SecretValues, check_job};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DynamicObject, ListParams};
use kube::runtime::reflector::Store;
use kube::{Api, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::SemaphorePermit;

use super::Job;
use super::admit::ids_clash;
use crate::acceptance::{self, Accepted};
use crate::cluster::{Cluster, untyped};
use crate::objects::{APPLIED_ANNOTATION, JOB_LABEL, Kind, Owner, REVISION_LABEL, WORKLOAD_FILE, Workload};

const LARGEST_STATUS_BYTES: u64 = 1 << 20;

#[derive(Clone, Default)]
pub struct Observed {
    /// Each MaskingRule that the spec or a revision names, and that exists.
    pub rules: BTreeMap<String, Result<Accepted, Trouble>>,
    pub secrets: SecretValues,
    pub missing_secrets: BTreeSet<String>,
    /// Of the Secrets that the spec names.
    pub secret_versions: Vec<String>,
    pub is_id_taken: bool,
    /// The digest that each of the job's objects was last applied with.
    pub applied: BTreeMap<(Kind, String), String>,
    /// An object of someone else's that has the name of one of the job's.
    pub foreign: Option<String>,
    /// By name.
    pub revisions: BTreeMap<String, Stored>,
    pub stateful_set: Option<SeenSet>,
    pub pods: Vec<SeenPod>,
    pub check_pod: Option<SeenPod>,
    /// All of the namespace, oldest first.
    pub savepoints: Vec<Arc<Savepoint>>,
}

/// What a revision's ConfigMap holds.
#[derive(Clone)]
pub struct Stored {
    pub config: WorkerConfig,
    pub plan: Plan,
    pub workload: Workload,
}

#[derive(Clone)]
pub struct SeenSet {
    pub replicas: Option<i64>,
    /// The name of its claim template, if it has one.
    pub claim: Option<String>,
    /// What it makes pods from.
    pub revision: Option<String>,
}

#[derive(Clone, Default)]
pub struct SeenPod {
    pub name: String,
    pub uid: String,
    pub revision: Option<String>,
    pub terminating: bool,
    /// What Kubernetes says keeps it from running.
    pub stuck: Option<Trouble>,
    pub status: Option<WorkerStatus>,
}

impl SeenPod {
    pub fn trouble(&self) -> Option<Trouble> {
        let trouble =
            self.stuck.as_ref().or(self.status.as_ref().and_then(|status| status.troubles.first()))?;
        Some(Trouble::new(&trouble.reason, format!("{}: {}", self.name, trouble.message)))
    }

    pub fn is_of(&self, revision: &str) -> bool {
        self.revision.as_deref() == Some(revision) && !self.terminating
    }
}

/// It gives its turn up while it waits for workers.
pub(super) async fn observe<'a>(
    cluster: &'a Cluster,
    job: &Job,
    savepoints: &Store<Savepoint>,
    mut turn: SemaphorePermit<'a>,
) -> kube::Result<(Observed, SemaphorePermit<'a>)> {
    let (owner, mut seen) = (&job.owner, Observed::default());
    let (namespace, plan) = (&owner.job.namespace, job.checked.as_ref().ok().map(|checked| &checked.plan));
    seen.savepoints = savepoints.state();
    seen.savepoints.retain(|savepoint| savepoint.metadata.namespace.as_ref() == Some(namespace));
    seen.savepoints.sort_by_cached_key(|savepoint| (savepoint.creation_timestamp(), savepoint.name_any()));
    let pods = seen.read_objects(cluster, job).await?;
    let stored = seen.revisions.values().flat_map(|stored| stored.config.rules.specs.keys().cloned());
    for name in
        BTreeSet::from_iter(stored.chain(plan.iter().flat_map(|plan| plan.rule_names()).map(str::to_owned)))
    {
        if let Some(rule) = cluster.api(&untyped::<MaskingRule>(), namespace).get_opt(&name).await? {
            seen.rules.insert(name, acceptance::judge(cluster, &rule).await?);
        }
    }
    for wanted in plan.iter().flat_map(|plan| plan.secrets()) {
        let Some((mut values, version)) = cluster.values(namespace, &Source::Secret(wanted.clone())).await?
        else {
            seen.missing_secrets.insert(wanted.name.clone());
            continue;
        };
        seen.secret_versions.push(version);
        if let Some(value) = values.remove(&wanted.key) {
            seen.secrets.insert(wanted, value);
        }
    }
    if !pods.is_empty() {
        drop(turn);
        seen.pods = join_all(pods.iter().map(|pod| look_at(cluster, pod))).await;
        seen.check_pod = seen.pods.extract_if(.., |pod| pod.name == owner.check_name()).next();
        turn = cluster.turn().await;
    }
    Ok((seen, turn))
}

/// Of jobs whose ids clash, one that has run keeps its id, and else the oldest.
pub fn is_id_taken(job: &DynamicObject, all: &[Arc<DynamicObject>]) -> bool {
    let id = |job: &DynamicObject| {
        JobName { namespace: job.namespace().unwrap_or_default(), name: job.name_any() }
            .id(job.data["spec"]["id"].as_str())
    };
    let rank = |job: &DynamicObject| {
        (
            job.data["status"]["hasRun"] != true,
            job.data["status"]["revision"].is_null(),
            job.creation_timestamp(),
            job.uid(),
        )
    };
    let (own_id, own_rank) = (id(job), rank(job));
    // Two default ids never clash.
    let has_own_id = |job: &DynamicObject| job.data["spec"]["id"].is_string();
    let others = all
        .iter()
        .filter(|other| other.metadata.uid != job.metadata.uid && (has_own_id(job) || has_own_id(other)));
    // Such as `culvert.payments`, which would keep all later jobs of that namespace from their default ids.
    let is_reserved = |id: &str| id.split('.').next() == Some("culvert") && id.split('.').count() < 3;
    let wins = |other: &DynamicObject| {
        ids_clash(&own_id, &id(other)) && !is_reserved(&id(other)) && rank(other) < own_rank
    };
    is_reserved(&own_id) || others.into_iter().any(|other| wins(other))
}

impl Observed {
    /// These reads are live. Returns the job's pods.
    async fn read_objects(&mut self, cluster: &Cluster, job: &Job) -> kube::Result<Vec<Pod>> {
        let (owner, namespace) = (&job.owner, &job.owner.job.namespace);
        for (kind, name) in
            [Kind::Service, Kind::StatefulSet, Kind::PodDisruptionBudget].map(|kind| (kind, owner.name()))
        {
            match cluster.api(&kind.resource(), namespace).get_opt(&name).await? {
                Some(object) if object.labels().get(JOB_LABEL) == Some(&owner.job.name) => {
                    self.note(kind, &object)
                }
                Some(_) => self.foreign = Some(format!("{kind:?} `{name}`")),
                None => {}
            }
        }
        for object in cluster.api(&Kind::ConfigMap.resource(), namespace).list(&of_revisions(owner)).await? {
            if object.owner_references().iter().any(|parent| parent.uid == owner.uid) {
                self.note(Kind::ConfigMap, &object);
            }
        }
        pods(cluster, owner).await
    }

    pub fn note(&mut self, kind: Kind, object: &DynamicObject) {
        let applied = object.annotations().get(APPLIED_ANNOTATION).cloned().unwrap_or_default();
        self.applied.insert((kind, object.name_any()), applied);
        let (spec, text) = (&object.data["spec"], |value: &Value| value.as_str().map(str::to_owned));
        match kind {
            Kind::ConfigMap => self
                .revisions
                .extend(object.labels().get(REVISION_LABEL).cloned().zip(stored(&object.data["data"]))),
            Kind::StatefulSet => {
                self.stateful_set = Some(SeenSet {
                    replicas: spec["replicas"].as_i64(),
                    claim: text(&spec["volumeClaimTemplates"][0]["metadata"]["name"]),
                    revision: text(&spec["template"]["metadata"]["labels"][REVISION_LABEL]),
                });
            }
            Kind::Service | Kind::PodDisruptionBudget | Kind::Pod => {}
        }
    }

    /// What the workers of a revision have answered.
    pub fn reports<'a>(&'a self, revision: &'a str) -> impl Iterator<Item = &'a WorkerStatus> + Clone {
        self.pods.iter().filter(|pod| pod.is_of(revision)).flat_map(|pod| &pod.status)
    }

    pub fn trouble_of(&self, revision: &str) -> Option<Trouble> {
        self.pods.iter().filter(|pod| pod.is_of(revision)).find_map(SeenPod::trouble)
    }

    /// Whether a revision has just so many pods, all ready, and no other pod is left.
    pub fn is_steady(&self, revision: &str, workers: i32) -> bool {
        self.pods.len() == workers as usize
            && self.reports(revision).filter(|it| it.ready).count() == self.pods.len()
    }
}

fn of_revisions(owner: &Owner) -> ListParams {
    ListParams::default().labels(&format!("{JOB_LABEL}={},{REVISION_LABEL}", owner.job.name))
}

/// Its workers, and its check pod.
pub async fn pods(cluster: &Cluster, owner: &Owner) -> kube::Result<Vec<Pod>> {
    let api = Api::<Pod>::namespaced(cluster.client.clone(), &owner.job.namespace);
    let mut pods = api.list(&of_revisions(owner)).await?.items;
    pods.retain(|pod| {
        pod.owner_references().iter().any(|parent| parent.name == owner.name() || parent.uid == owner.uid)
    });
    Ok(pods)
}

pub fn stored(files: &Value) -> Option<Stored> {
    fn read<T: DeserializeOwned>(file: &Value) -> Option<T> {
        serde_json::from_str(file.as_str()?).ok()
    }
    let config: WorkerConfig = read(&files[CONFIG_FILE])?;
    Some(Stored {
        plan: check_job(&config.job, &config.spec).ok()?,
        workload: read(&files[WORKLOAD_FILE])?,
        config,
    })
}

pub async fn look_at(cluster: &Cluster, pod: &Pod) -> SeenPod {
    let status = cluster.ask(pod, STATUS_PATH, LARGEST_STATUS_BYTES).await;
    SeenPod {
        name: pod.name_any(),
        uid: pod.uid().unwrap_or_default(),
        revision: pod.labels().get(REVISION_LABEL).cloned(),
        terminating: pod.metadata.deletion_timestamp.is_some(),
        stuck: stuck(pod),
        status,
    }
}

fn stuck(pod: &Pod) -> Option<Trouble> {
    let status = pod.status.as_ref()?;
    let unscheduled =
        status.conditions.iter().flatten().filter(|it| it.type_ == "PodScheduled" && it.status == "False");
    let waiting =
        status.container_statuses.iter().flatten().filter_map(|it| it.state.as_ref()?.waiting.as_ref());
    let causes =
        unscheduled.map(|it| (&it.reason, &it.message)).chain(waiting.map(|it| (&it.reason, &it.message)));
    causes
        .filter_map(|(reason, message)| Some(Trouble::new(reason.as_ref()?, message.as_ref()?)))
        .find(|trouble| !matches!(trouble.reason.as_str(), "ContainerCreating" | "PodInitializing"))
}
