//! The Savepoint controller. A job's controller takes and deletes its savepoints, so this one only
//! keeps their finalizer, and speaks for those that have no job.

use std::sync::Arc;
use std::time::Duration;

use culvert_crds::{DeletionPolicy, Savepoint, SavepointPhase, SavepointStatus, StreamJob};
use culvert_plan::protocol::Trouble;
use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::cluster::{Cluster, untyped};
use crate::conditions::{Health, conditions};
use crate::control::{cached, log_failure, never_fails};

/// Only `deletionPolicy: Delete` gets it, as it keeps a namespace from going while the operator is down.
pub const FINALIZER: &str = "culvert.dev/delete-files";
/// Jobs are not watched.
const LOOK_AGAIN: Duration = Duration::from_secs(10);

pub async fn run(cluster: Arc<Cluster>, jobs: Store<DynamicObject>) {
    let (savepoints, changes) = cached(cluster.watched::<Savepoint>(), ());
    let pass = |savepoint: Arc<Savepoint>, cluster: Arc<Cluster>| {
        let jobs = jobs.clone();
        async move { cluster.pass("Savepoint", &*savepoint, reconcile(&savepoint, &cluster, &jobs)).await }
    };
    Controller::for_stream(changes, savepoints).run(pass, never_fails, cluster).for_each(log_failure).await;
}

async fn reconcile(
    savepoint: &Savepoint,
    cluster: &Cluster,
    jobs: &Store<DynamicObject>,
) -> kube::Result<Action> {
    jobs.wait_until_ready().await.ok();
    let job = ObjectRef::new_with(&savepoint.spec.job, untyped::<StreamJob>())
        .within(&savepoint.namespace().unwrap_or_default());
    let has_job = jobs.get(&job).is_some_and(|job| job.metadata.deletion_timestamp.is_none());
    let (is_deleted, is_guarded) = (savepoint.metadata.deletion_timestamp.is_some(), is_guarded(savepoint));
    let before = savepoint.status.clone().unwrap_or_default();
    // Only a job's workers can reach the files, so without a job they stay.
    let wants_guard = savepoint.spec.deletion_policy == Some(DeletionPolicy::Delete)
        && (!is_deleted || is_guarded && has_job);
    if wants_guard != is_guarded {
        set_finalizer(cluster, savepoint, wants_guard).await?;
    } else if !is_deleted && (before.has_ended() || !has_job) {
        let mut after = SavepointStatus {
            observed_generation: savepoint.metadata.generation.unwrap_or_default(),
            ..before.clone()
        };
        after.conditions.iter_mut().for_each(|it| it.observed_generation = savepoint.metadata.generation);
        if !before.has_ended() {
            let message =
                format!("the StreamJob `{}` does not exist in this namespace; apply it", savepoint.spec.job);
            after = status(
                savepoint,
                SavepointPhase::Pending,
                Health::Stalled,
                &Trouble::new("JobMissing", message),
                Timestamp::now(),
            );
        }
        if after != before {
            cluster
                .report(&untyped::<Savepoint>(), &savepoint.metadata, [&before, &after], |it| &it.conditions)
                .await?;
        }
    }
    Ok(if is_deleted || !before.has_ended() { Action::requeue(LOOK_AGAIN) } else { Action::await_change() })
}

pub fn is_guarded(savepoint: &Savepoint) -> bool {
    savepoint.finalizers().iter().any(|it| it == FINALIZER)
}

pub async fn set_finalizer(cluster: &Cluster, savepoint: &Savepoint, is_set: bool) -> kube::Result<()> {
    let others = savepoint.finalizers().iter().map(String::as_str).filter(|it| *it != FINALIZER);
    let finalizers = Vec::from_iter(others.chain(is_set.then_some(FINALIZER)));
    let patch =
        json!({"metadata": {"resourceVersion": savepoint.resource_version(), "finalizers": finalizers}});
    let api =
        Api::<Savepoint>::namespaced(cluster.client.clone(), &savepoint.namespace().unwrap_or_default());
    api.patch(&savepoint.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
}

pub fn status(
    savepoint: &Savepoint,
    phase: SavepointPhase,
    health: Health,
    why: &Trouble,
    now: Timestamp,
) -> SavepointStatus {
    let (before, generation) =
        (savepoint.status.clone().unwrap_or_default(), savepoint.metadata.generation.unwrap_or_default());
    let conditions = conditions(health, why, generation, &before.conditions, now);
    SavepointStatus { observed_generation: generation, phase: Some(phase), conditions, ..before }
}
