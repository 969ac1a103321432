//! Carries a decision out, up to the first action that fails.

use culvert_crds::Savepoint;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::decide::Action;
use crate::cluster::{Cluster, MANAGER, untyped};
use crate::objects::Kind;
use crate::savepoint::set_finalizer;

const TOUCH_ANNOTATION: &str = "culvert.dev/touched";

pub async fn apply(cluster: &Cluster, namespace: &str, actions: &[Action]) -> kube::Result<()> {
    let savepoints = Api::<Savepoint>::namespaced(cluster.client.clone(), namespace);
    let api = |kind: Kind| cluster.api(&kind.resource(), namespace);
    for action in actions {
        match action {
            Action::Apply(object) if object.kind == Kind::Pod => {
                let body = serde_json::from_value(object.body.clone()).map_err(kube::Error::SerdeError)?;
                unless(&[409], api(object.kind).create(&PostParams::default(), &body).await)?;
            }
            Action::Apply(object) => {
                api(object.kind)
                    .patch(&object.name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(&object.body))
                    .await?;
            }
            Action::Delete(kind, name) => {
                unless(&[404], api(*kind).delete(name, &DeleteParams::background()).await)?
            }
            Action::DeletePod { name, uid } => {
                let preconditions = Preconditions { uid: Some(uid.clone()), resource_version: None };
                unless(
                    STALE,
                    api(Kind::Pod).delete(name, &DeleteParams::default().preconditions(preconditions)).await,
                )?;
            }
            Action::TouchPod { name, stamp } => {
                let patch = Patch::Merge(json!({"metadata": {"annotations": {TOUCH_ANNOTATION: stamp}}}));
                unless(&[404], api(Kind::Pod).patch(name, &PatchParams::default(), &patch).await)?;
            }
            Action::CreateSavepoint(savepoint) => {
                unless(&[409], savepoints.create(&PostParams::default(), savepoint).await)?
            }
            Action::ReportSavepoint(savepoint, after) => {
                let statuses = [&savepoint.status.clone().unwrap_or_default(), after];
                unless(
                    STALE,
                    cluster
                        .report(&untyped::<Savepoint>(), &savepoint.metadata, statuses, |it| &it.conditions)
                        .await,
                )?;
            }
            Action::DropSavepoint(savepoint) if savepoint.metadata.deletion_timestamp.is_some() => {
                unless(STALE, set_finalizer(cluster, savepoint, false).await)?;
            }
            Action::DropSavepoint(savepoint) => {
                unless(&[404], savepoints.delete(&savepoint.name_any(), &DeleteParams::default()).await)?
            }
        }
    }
    Ok(())
}

/// The object has gone or changed since it was read, which brings the job round again.
const STALE: &[u16] = &[404, 409];

fn unless<T>(codes: &[u16], result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(reply)) if codes.contains(&reply.code) => Ok(()),
        other => other.map(drop),
    }
}
