//! The Kubernetes objects that a job becomes.

mod stateful_set;

use culvert_crds::API_VERSION;
use culvert_keys::WrappedKey;
use culvert_plan::protocol::{CONFIG_FILE, KEY_FILE, STATUS_PORT, WorkerConfig};
use culvert_plan::{JobName, MasterKey, digest};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use kube::api::ApiResource;
use serde_json::{Value, json};

pub use stateful_set::{claim_name, stateful_set};

use crate::cluster::untyped;

/// Names the StreamJob, on every object and pod of its own.
pub const JOB_LABEL: &str = "culvert.dev/job";
/// The digest of an object as the operator last applied it.
pub const APPLIED_ANNOTATION: &str = "culvert.dev/applied";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Secret,
    ConfigMap,
    Service,
    StatefulSet,
}

impl Kind {
    pub fn resource(self) -> ApiResource {
        match self {
            Kind::Secret => untyped::<Secret>(),
            Kind::ConfigMap => untyped::<ConfigMap>(),
            Kind::Service => untyped::<Service>(),
            Kind::StatefulSet => untyped::<StatefulSet>(),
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
    /// The name of the job's ConfigMap, Service and StatefulSet.
    pub fn name(&self) -> String {
        format!("culvert-{}", self.job.name)
    }

    /// It depends on the master key, so that the operator never needs to change a Secret.
    pub fn key_name(&self, master_key: &MasterKey) -> String {
        format!("{}-key-{}", self.name(), &digest(&master_key.identity())[..8])
    }

    fn selector(&self) -> Value {
        json!({JOB_LABEL: self.job.name})
    }

    /// The job's own labels are not copied: Argo CD prunes whatever carries its tracking labels.
    fn labels(&self) -> Value {
        json!({JOB_LABEL: self.job.name, "app.kubernetes.io/name": "culvert-worker", "app.kubernetes.io/managed-by": "culvert"})
    }

    fn object(&self, kind: Kind, name: String, mut body: Value) -> Object {
        let resource = kind.resource();
        body["apiVersion"] = json!(resource.api_version);
        body["kind"] = json!(resource.kind);
        body["metadata"] = json!({
            "name": name,
            "namespace": self.job.namespace,
            "labels": self.labels(),
            "ownerReferences": [{"apiVersion": API_VERSION, "kind": "StreamJob", "name": self.job.name, "uid": self.uid, "controller": true}],
        });
        let digest = digest(&body);
        body["metadata"]["annotations"] = json!({APPLIED_ANNOTATION: digest});
        Object { kind, name, digest, body }
    }
}

pub fn config_map(owner: &Owner, config: &WorkerConfig) -> Object {
    owner.object(Kind::ConfigMap, owner.name(), json!({"data": {CONFIG_FILE: json!(config).to_string()}}))
}

pub fn key_secret(owner: &Owner, master_key: &MasterKey, key: &WrappedKey) -> Object {
    let body = json!({"immutable": true, "stringData": {KEY_FILE: json!(key).to_string()}});
    owner.object(Kind::Secret, owner.key_name(master_key), body)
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
