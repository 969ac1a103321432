//! The Kubernetes objects that a job becomes.

mod workload;

use culvert_crds::API_VERSION;
use culvert_plan::protocol::{CONFIG_FILE, STATUS_PORT, WorkerConfig};
use culvert_plan::{JobName, digest};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::ApiResource;
use serde_json::{Value, json};

pub use workload::{Mounts, Workload, check_pod, stateful_set};

use crate::cluster::untyped;

/// Names the StreamJob, on every object and pod of its own.
pub const JOB_LABEL: &str = "culvert.dev/job";
/// On a revision's ConfigMap and pods.
pub const REVISION_LABEL: &str = "culvert.dev/revision";
/// Tells workers from a check pod.
const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
/// In a revision's ConfigMap, beside what the workers read.
pub const WORKLOAD_FILE: &str = "workload.json";
/// The digest of an object as the operator last applied it.
pub const APPLIED_ANNOTATION: &str = "culvert.dev/applied";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    ConfigMap,
    Service,
    StatefulSet,
    PodDisruptionBudget,
    Pod,
}

impl Kind {
    pub fn resource(self) -> ApiResource {
        match self {
            Kind::ConfigMap => untyped::<ConfigMap>(),
            Kind::Service => untyped::<Service>(),
            Kind::StatefulSet => untyped::<StatefulSet>(),
            Kind::PodDisruptionBudget => untyped::<PodDisruptionBudget>(),
            Kind::Pod => untyped::<Pod>(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub kind: Kind,
    pub name: String,
    pub digest: String,
    pub body: Value,
}

/// The StreamJob that objects belong to, and are deleted with.
pub struct Owner {
    pub job: JobName,
    pub uid: String,
}

impl Owner {
    /// The name of the job's Service, StatefulSet and PodDisruptionBudget.
    pub fn name(&self) -> String {
        format!("culvert-{}", self.job.name)
    }

    pub fn config_name(&self, revision: &str) -> String {
        format!("{}-{revision}", self.name())
    }

    pub fn check_name(&self) -> String {
        format!("{}-check", self.name())
    }

    fn selector(&self) -> Value {
        json!({JOB_LABEL: self.job.name, COMPONENT_LABEL: "worker"})
    }

    pub fn selector_text(&self) -> String {
        format!("{JOB_LABEL}={},{COMPONENT_LABEL}=worker", self.job.name)
    }

    /// The job's own labels are not copied: Argo CD prunes whatever carries its tracking labels.
    fn label(&self, metadata: &mut Value) {
        let own = [
            (JOB_LABEL, &*self.job.name),
            ("app.kubernetes.io/name", "culvert-worker"),
            ("app.kubernetes.io/managed-by", "culvert"),
        ];
        own.into_iter().for_each(|(name, value)| metadata["labels"][name] = json!(value));
    }

    fn object(&self, kind: Kind, name: String, mut body: Value) -> Object {
        let resource = kind.resource();
        body["apiVersion"] = json!(resource.api_version);
        body["kind"] = json!(resource.kind);
        let metadata = &mut body["metadata"];
        (metadata["name"], metadata["namespace"]) = (json!(name), json!(self.job.namespace));
        self.label(metadata);
        metadata["ownerReferences"] = json!([{"apiVersion": API_VERSION, "kind": "StreamJob", "name": self.job.name, "uid": self.uid, "controller": true}]);
        let digest = digest(&body);
        body["metadata"]["annotations"][APPLIED_ANNOTATION] = json!(digest);
        Object { kind, name, digest, body }
    }
}

/// All that a revision is. A rollback goes back to it.
pub fn config_map(owner: &Owner, revision: &str, config: &WorkerConfig, workload: &Workload) -> Object {
    let data = json!({CONFIG_FILE: json!(config).to_string(), WORKLOAD_FILE: json!(workload).to_string()});
    owner.object(
        Kind::ConfigMap,
        owner.config_name(revision),
        json!({"metadata": {"labels": {REVISION_LABEL: revision}}, "data": data}),
    )
}

/// A worker that is not ready may always go, so that a broken job never blocks a drain.
pub fn disruption_budget(owner: &Owner) -> Object {
    let spec = json!({"selector": {"matchLabels": owner.selector()}, "maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
    owner.object(Kind::PodDisruptionBudget, owner.name(), json!({"spec": spec}))
}

pub fn service(owner: &Owner) -> Object {
    let spec = json!({
        "clusterIP": "None",
        "publishNotReadyAddresses": true,
        "selector": owner.selector(),
        "ports": [{"name": "status", "port": STATUS_PORT}],
    });
    owner.object(Kind::Service, owner.name(), json!({"spec": spec}))
}
