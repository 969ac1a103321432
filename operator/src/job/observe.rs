//! Gathers all that a decision about a job depends on. It changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use culvert_crds::MaskingRule;
use culvert_keys::{KeyService, WrappedKey};
use culvert_plan::SecretValues;
use culvert_plan::protocol::{CONFIG_FILE, STATUS_PATH, STATUS_PORT, Trouble, WorkerConfig, WorkerStatus};
use culvert_plan::rules::Source;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, ResourceExt};

use super::Job;
use super::admit::admit;
use crate::acceptance::{self, Accepted};
use crate::cluster::{Cluster, untyped};
use crate::objects::{APPLIED_ANNOTATION, JOB_LABEL, Kind};

/// A job chooses its workers' image, so their answers are bounded.
const LARGEST_STATUS_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Observed {
    /// Each MaskingRule that the job names and that exists.
    pub rules: BTreeMap<String, Result<Accepted, Trouble>>,
    pub secrets: SecretValues,
    pub missing_secrets: BTreeSet<String>,
    pub key: Key,
    /// The digest that each of the job's objects was last applied with.
    pub applied: BTreeMap<Kind, String>,
    /// An object of someone else's that has the name of one of the job's.
    pub foreign: Option<String>,
    pub config: Option<WorkerConfig>,
    pub replicas: Option<i64>,
    /// The name of the StatefulSet's claim template, if it has one.
    pub claim: Option<String>,
    /// What the StatefulSet makes pods from, once it has caught up with its spec.
    pub pod_revision: Option<String>,
    pub pods: Vec<SeenPod>,
}

#[derive(Default)]
pub enum Key {
    /// There is one already, or the job has no use for one yet.
    #[default]
    NotNeeded,
    /// It means nothing until it is stored.
    Generated(WrappedKey),
    Failed(String),
}

#[derive(Clone, Default)]
pub struct SeenPod {
    pub name: String,
    pub revision: Option<String>,
    pub terminating: bool,
    /// What Kubernetes says keeps it from running.
    pub stuck: Option<Trouble>,
    pub status: Option<WorkerStatus>,
}

pub async fn observe(cluster: &Cluster, job: &Job) -> kube::Result<Observed> {
    let (owner, mut seen) = (&job.owner, Observed::default());
    let namespace = &owner.job.namespace;
    let plan = job.checked.as_ref().ok().map(|checked| &checked.plan);
    let master_key = plan.and_then(|plan| plan.state.as_ref()).map(|state| &state.master_key);

    let named = [Kind::ConfigMap, Kind::Service, Kind::StatefulSet].map(|kind| (kind, owner.name()));
    for (kind, name) in named.into_iter().chain(master_key.map(|key| (Kind::Secret, owner.key_name(key)))) {
        match cluster.api(&kind.resource(), namespace).get_opt(&name).await? {
            Some(object) if object.labels().get(JOB_LABEL) == Some(&owner.job.name) => {
                seen.note(kind, &object)
            }
            Some(_) => seen.foreign = Some(format!("{kind:?} `{name}`")),
            None => {}
        }
    }
    let selector = ListParams::default().labels(&format!("{JOB_LABEL}={}", owner.job.name));
    let pods = Api::<Pod>::namespaced(cluster.client.clone(), namespace).list(&selector).await?;
    let ours =
        pods.iter().filter(|pod| pod.owner_references().iter().any(|parent| parent.name == owner.name()));
    seen.pods = join_all(ours.map(|pod| look_at(cluster, pod))).await;

    let Some(plan) = plan else { return Ok(seen) };
    for name in plan.rule_names() {
        if let Some(rule) = cluster.api(&untyped::<MaskingRule>(), namespace).get_opt(name).await? {
            seen.rules
                .insert(name.to_owned(), acceptance::judge(cluster, namespace, &rule.data["spec"]).await?);
        }
    }
    for wanted in plan.secrets() {
        let Some(mut values) = cluster.values(namespace, &Source::Secret(wanted.clone())).await? else {
            seen.missing_secrets.insert(wanted.name.clone());
            continue;
        };
        if let Some(value) = values.remove(&wanted.key) {
            seen.secrets.insert(wanted, value);
        }
    }
    if let Some(master_key) =
        master_key.filter(|_| !seen.applied.contains_key(&Kind::Secret) && admit(job, &seen).is_ok())
    {
        let key = async { KeyService::new(&owner.job, master_key, &seen.secrets).await?.generate().await };
        seen.key = key.await.map_or_else(|error| Key::Failed(error.to_string()), Key::Generated);
    }
    Ok(seen)
}

impl Observed {
    fn note(&mut self, kind: Kind, object: &DynamicObject) {
        self.applied.insert(kind, object.annotations().get(APPLIED_ANNOTATION).cloned().unwrap_or_default());
        let data = &object.data;
        match kind {
            Kind::ConfigMap => {
                self.config =
                    data["data"][CONFIG_FILE].as_str().and_then(|json| serde_json::from_str(json).ok())
            }
            Kind::StatefulSet => {
                self.replicas = data["spec"]["replicas"].as_i64();
                self.claim =
                    data["spec"]["volumeClaimTemplates"][0]["metadata"]["name"].as_str().map(str::to_owned);
                let caught_up = data["status"]["observedGeneration"].as_i64() == object.metadata.generation;
                self.pod_revision =
                    data["status"]["updateRevision"].as_str().filter(|_| caught_up).map(str::to_owned);
            }
            Kind::Secret | Kind::Service => {}
        }
    }
}

async fn look_at(cluster: &Cluster, pod: &Pod) -> SeenPod {
    let ask = async {
        let address = SocketAddr::new(pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?, STATUS_PORT);
        let reply = cluster.http.get(format!("http://{address}{STATUS_PATH}")).send().await.ok()?;
        reply.content_length().filter(|length| *length <= LARGEST_STATUS_BYTES)?;
        reply.json().await.ok()
    };
    let status: Option<WorkerStatus> = ask.await;
    SeenPod {
        name: pod.name_any(),
        revision: pod.labels().get("controller-revision-hash").cloned(),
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
