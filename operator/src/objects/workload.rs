//! The pods of one revision: its workers, and the one that checks it.

use std::collections::{BTreeMap, BTreeSet};

use culvert_crds::{PodSettings, Revision, StreamJobSpec};
use culvert_plan::protocol::{
    CONFIG_DIR, LIVE_PATH, MATERIALS_DIR, MOUNT_ROOT, READY_PATH, SECRETS_DIR, STATE_DIR, STATUS_PORT,
    TOKEN_FILE, VAULT_DIR,
};
use culvert_plan::rules::Source;
use culvert_plan::{MasterKey, Plan, Storage, digest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{COMPONENT_LABEL, Kind, Object, Owner, REVISION_LABEL};
use crate::settings::WorkerDefaults;

const USER: i64 = 65532;
const ORDINAL_VARIABLE: &str = "CULVERT_ORDINAL";

/// It is made once and stored, so that neither a new operator nor new defaults restart a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    /// The StatefulSet's, but for its count.
    spec: Value,
    /// The paths of the dictionaries and keys that its pods mount.
    pub materials: BTreeSet<String>,
}

/// What pods need beyond their spec.
pub struct Mounts {
    pub materials: BTreeSet<Source>,
    pub earlier_keys: Vec<MasterKey>,
}

impl Workload {
    pub fn new(
        (owner, revision): (&Owner, &Revision),
        (spec, plan): (&StreamJobSpec, &Plan),
        mounts: &Mounts,
        defaults: &WorkerDefaults,
    ) -> Workload {
        let spec = set_spec((owner, revision), (spec, plan), mounts, defaults);
        Workload { spec, materials: mounts.materials.iter().map(Source::path).collect() }
    }

    pub fn claim(&self) -> Option<&str> {
        self.spec["volumeClaimTemplates"][0]["metadata"]["name"].as_str()
    }
}

pub fn stateful_set(owner: &Owner, workload: &Workload, workers: i32) -> Object {
    let mut body = json!({"spec": workload.spec});
    body["spec"]["replicas"] = json!(workers);
    owner.object(Kind::StatefulSet, owner.name(), body)
}

/// A worker's pod without its claim, and without the rules that would keep it away from the workers.
pub fn check_pod(owner: &Owner, workload: &Workload) -> Object {
    let mut pod = workload.spec["template"].clone();
    pod["metadata"]["labels"][COMPONENT_LABEL] = json!("check");
    let spec = &mut pod["spec"];
    spec["topologySpreadConstraints"].take();
    spec["affinity"]["podAntiAffinity"].take();
    spec["terminationGracePeriodSeconds"] = json!(1);
    let container = &mut spec["containers"][0];
    container["command"] = json!(["culvert", "worker"]);
    container["volumeMounts"]
        .as_array_mut()
        .into_iter()
        .for_each(|it| it.retain(|it| it["name"].as_str() != workload.claim()));
    culvert_plan::drop_nulls(&mut pod);
    owner.object(Kind::Pod, owner.check_name(), pod)
}

fn set_spec(
    (owner, revision): (&Owner, &Revision),
    (spec, plan): (&StreamJobSpec, &Plan),
    mounted: &Mounts,
    defaults: &WorkerDefaults,
) -> Value {
    let pod = merged(&defaults.pod, spec.pod.clone().unwrap_or_default());
    let mut metadata = json!({"labels": pod.labels, "annotations": pod.annotations});
    owner.label(&mut metadata);
    (metadata["labels"][COMPONENT_LABEL], metadata["labels"][REVISION_LABEL]) =
        (json!("worker"), json!(revision.name));
    let mut env: Vec<_> =
        pod.env.iter().flatten().filter(|it| it.name != ORDINAL_VARIABLE).map(|it| json!(it)).collect();
    let ordinal = json!({"fieldRef": {"fieldPath": "metadata.labels['apps.kubernetes.io/pod-index']"}});
    env.push(json!({"name": ORDINAL_VARIABLE, "valueFrom": ordinal}));
    let (volumes, mounts) = volumes(owner, &revision.name, plan, mounted);
    let container = json!({
        "name": "worker",
        "image": revision.image,
        "command": ["culvert", "worker", "--ordinal", format!("$({ORDINAL_VARIABLE})")],
        "env": env,
        "ports": [{"name": "status", "containerPort": STATUS_PORT}],
        "resources": spec.resources.as_ref().or(defaults.resources.as_ref()),
        "volumeMounts": mounts,
        "readinessProbe": {"httpGet": {"path": READY_PATH, "port": "status"}, "periodSeconds": 2},
        "livenessProbe": {"httpGet": {"path": LIVE_PATH, "port": "status"}, "timeoutSeconds": 10, "failureThreshold": 6},
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
    });
    let mut template = json!({
        "metadata": metadata,
        "spec": {
            "containers": [container],
            "volumes": volumes,
            "serviceAccountName": spec.service_account_name.as_ref().or(defaults.service_account_name.as_ref()),
            // Workers never call the API. Cloud identities bring tokens of their own.
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": USER,
                "runAsGroup": USER,
                "fsGroup": USER,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "nodeSelector": pod.node_selector,
            "affinity": pod.affinity,
            "tolerations": pod.tolerations,
            "topologySpreadConstraints": pod.topology_spread_constraints,
            "priorityClassName": pod.priority_class_name,
        },
    });
    culvert_plan::drop_nulls(&mut template);
    let mut spec = json!({
        "serviceName": owner.name(),
        "selector": {"matchLabels": owner.selector()},
        "podManagementPolicy": "Parallel",
        // A rolling update waits for ever on a pod of a bad template, so the operator replaces pods.
        "updateStrategy": {"type": "OnDelete"},
        "template": template,
    });
    if let Some((name, volume)) =
        claim_name(plan).zip(plan.state.as_ref().and_then(|state| state.volume.as_ref()))
    {
        let mut claim = json!({"metadata": volume.metadata, "spec": volume.spec});
        claim["metadata"]["name"] = json!(name);
        claim["spec"]["accessModes"] =
            json!(volume.spec.access_modes.clone().unwrap_or(vec!["ReadWriteOnce".to_owned()]));
        culvert_plan::drop_nulls(&mut claim);
        spec["volumeClaimTemplates"] = json!([claim]);
        // A claim holds only a copy of what storage and the shuffle log have.
        spec["persistentVolumeClaimRetentionPolicy"] =
            json!({"whenDeleted": "Delete", "whenScaled": "Delete"});
    }
    spec
}

/// It depends on the template, so that another template gets other claims.
fn claim_name(plan: &Plan) -> Option<String> {
    Some(format!("{STATE_DIR}-{}", &digest(plan.state.as_ref()?.volume.as_ref()?)[..8]))
}

/// Labels, annotations and variables add up, and the job's win. Other settings replace the default.
fn merged(defaults: &PodSettings, own: PodSettings) -> PodSettings {
    let base = defaults.clone();
    let both = |base: Option<BTreeMap<_, _>>, own: Option<BTreeMap<_, _>>| {
        Some(base.into_iter().chain(own).flatten().collect())
    };
    let mut env = base.env.unwrap_or_default();
    env.retain(|default| own.env.iter().flatten().all(|variable| variable.name != default.name));
    env.extend(own.env.into_iter().flatten());
    PodSettings {
        labels: both(base.labels, own.labels),
        annotations: both(base.annotations, own.annotations),
        env: Some(env),
        node_selector: own.node_selector.or(base.node_selector),
        affinity: own.affinity.or(base.affinity),
        tolerations: own.tolerations.or(base.tolerations),
        topology_spread_constraints: own.topology_spread_constraints.or(base.topology_spread_constraints),
        priority_class_name: own.priority_class_name.or(base.priority_class_name),
    }
}

fn volumes(
    owner: &Owner,
    revision: &str,
    plan: &Plan,
    Mounts { materials, earlier_keys }: &Mounts,
) -> (Vec<Value>, Vec<Value>) {
    let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
    let mut mount = |name: &str, path: Value, mut source: Value| {
        source["name"] = json!(name);
        volumes.push(source);
        mounts.push(json!({"name": name, "mountPath": path}));
    };
    let own = |folder: &str| json!(format!("{MOUNT_ROOT}/{folder}"));
    let projected = |sources: Vec<Value>| json!({"projected": {"defaultMode": 0o440, "sources": sources}});

    mount(
        CONFIG_DIR,
        own(CONFIG_DIR),
        projected(vec![json!({"configMap": {"name": owner.config_name(revision)}})]),
    );
    if plan.state.as_ref().is_some_and(|state| state.volume.is_none()) {
        mount(STATE_DIR, own(STATE_DIR), json!({"emptyDir": {}}));
    }
    let folders = plan.storages().filter_map(|it| {
        if let Storage::Folder { path, claim_name } = it { Some((path, claim_name)) } else { None }
    });
    for (index, (path, claim_name)) in BTreeMap::from_iter(folders).into_iter().enumerate() {
        mount(
            &format!("storage-{index}"),
            json!(path),
            json!({"persistentVolumeClaim": {"claimName": claim_name}}),
        );
    }
    if plan.needs_pod_token() || earlier_keys.iter().any(MasterKey::needs_pod_token) {
        // With an audience of its own, so that no Vault can use it on the API server.
        let token = json!({"serviceAccountToken": {"audience": "vault", "expirationSeconds": 3600, "path": TOKEN_FILE}});
        mount(VAULT_DIR, own(VAULT_DIR), projected(vec![token]));
    }
    // Only the values that the job names, and not the rest of their Secrets. Those of an earlier master key may go.
    let (needed, earlier) = (plan.secrets(), earlier_keys.iter().flat_map(MasterKey::secrets).collect());
    let secrets = needed.union(&earlier).map(|secret| {
        let items = json!([{"key": secret.key, "path": format!("{}/{}", secret.name, secret.key)}]);
        json!({"secret": {"name": secret.name, "optional": !needed.contains(secret), "items": items}})
    });
    let secrets: Vec<_> = secrets.collect();
    if !secrets.is_empty() {
        mount(SECRETS_DIR, own(SECRETS_DIR), projected(secrets));
    }
    // Optional, so that a pod whose dictionary is gone starts, and can say so.
    let materials = materials.iter().map(|source| {
        let (kind, value) = (if let Source::Secret(_) = source { "secret" } else { "configMap" }, source.reference());
        json!({kind: {"name": value.name, "optional": true, "items": [{"key": value.key, "path": source.path()}]}})
    });
    let materials: Vec<_> = materials.collect();
    if !materials.is_empty() {
        mount(MATERIALS_DIR, own(MATERIALS_DIR), projected(materials));
    }
    mounts.extend(claim_name(plan).map(|name| json!({"name": name, "mountPath": own(STATE_DIR)})));
    (volumes, mounts)
}
