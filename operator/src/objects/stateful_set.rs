//! The StatefulSet that runs a job's workers.

use std::collections::{BTreeMap, BTreeSet};

use culvert_crds::PodSettings;
use culvert_plan::protocol::{
    CONFIG_DIR, MATERIALS_DIR, MOUNT_ROOT, READY_PATH, SECRETS_DIR, STATE_DIR, STATUS_PORT, WorkerConfig,
};
use culvert_plan::rules::{Source, sources};
use culvert_plan::{Plan, Storage, digest};
use serde_json::{Value, json};

use super::{Kind, Object, Owner};
use crate::settings::WorkerDefaults;

const USER: i64 = 65532;
const ORDINAL_VARIABLE: &str = "CULVERT_ORDINAL";

pub fn stateful_set(owner: &Owner, plan: &Plan, config: &WorkerConfig, defaults: &WorkerDefaults) -> Object {
    let spec = &config.spec;
    let pod = merged(&defaults.pod, spec.pod.clone().unwrap_or_default());
    let mut labels = json!(pod.labels.unwrap_or_default());
    for (name, value) in owner.labels().as_object().into_iter().flatten() {
        labels[name] = value.clone();
    }
    let mut env: Vec<_> =
        pod.env.iter().flatten().filter(|it| it.name != ORDINAL_VARIABLE).map(|it| json!(it)).collect();
    let ordinal = json!({"fieldRef": {"fieldPath": "metadata.labels['apps.kubernetes.io/pod-index']"}});
    env.push(json!({"name": ORDINAL_VARIABLE, "valueFrom": ordinal}));
    let (volumes, mounts) = volumes(owner, plan, config);
    let container = json!({
        "name": "worker",
        "image": spec.image.as_ref().unwrap_or(&defaults.image),
        "command": ["culvert", "worker", "--ordinal", format!("$({ORDINAL_VARIABLE})"), "--revision", config.revision],
        "env": env,
        "ports": [{"name": "status", "containerPort": STATUS_PORT}],
        "resources": spec.resources.as_ref().or(defaults.resources.as_ref()),
        "volumeMounts": mounts,
        "readinessProbe": {"httpGet": {"path": READY_PATH, "port": "status"}, "periodSeconds": 2},
        "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
    });
    let mut template = json!({
        "metadata": {"labels": labels, "annotations": pod.annotations},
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
        "replicas": plan.workers,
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
    owner.object(Kind::StatefulSet, owner.name(), json!({"spec": spec}))
}

/// It depends on the template, so that another template gets other claims.
pub fn claim_name(plan: &Plan) -> Option<String> {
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
    plan: &Plan,
    WorkerConfig { rules, .. }: &WorkerConfig,
) -> (Vec<Value>, Vec<Value>) {
    let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
    let mut mount = |name: &str, path: Value, mut source: Value| {
        source["name"] = json!(name);
        volumes.push(source);
        mounts.push(json!({"name": name, "mountPath": path}));
    };
    let own = |folder: &str| json!(format!("{MOUNT_ROOT}/{folder}"));
    let projected = |sources: Vec<Value>| json!({"projected": {"defaultMode": 0o440, "sources": sources}});

    let mut config = vec![json!({"configMap": {"name": owner.name()}})];
    if let Some(state) = plan.state.as_ref() {
        config.push(json!({"secret": {"name": owner.key_name(&state.master_key)}}));
        if state.volume.is_none() {
            mount(STATE_DIR, own(STATE_DIR), json!({"emptyDir": {}}));
        }
        if let Storage::Folder { path, claim_name } = &state.storage {
            mount("storage", json!(path), json!({"persistentVolumeClaim": {"claimName": claim_name}}));
        }
    }
    mount(CONFIG_DIR, own(CONFIG_DIR), projected(config));
    // Only the values that the job names, and not the rest of their Secrets.
    let secrets = plan.secrets().into_iter().map(|secret| {
        json!({"secret": {"name": secret.name, "items": [{"key": secret.key, "path": format!("{}/{}", secret.name, secret.key)}]}})
    });
    let secrets: Vec<_> = secrets.collect();
    if !secrets.is_empty() {
        mount(SECRETS_DIR, own(SECRETS_DIR), projected(secrets));
    }
    // Optional, so that a pod whose dictionary is gone starts, and can say so.
    let materials = BTreeSet::from_iter(rules.values().flat_map(sources)).into_iter().map(|source| {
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
