//! Carries a decision out.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use serde_json::json;

use super::decide::Action;
use crate::cluster::{Cluster, MANAGER};
use crate::objects::Kind;

const TOUCH_ANNOTATION: &str = "culvert.dev/touched";

pub async fn apply(cluster: &Cluster, namespace: &str, actions: &[Action]) -> kube::Result<()> {
    let pods = Api::<Pod>::namespaced(cluster.client.clone(), namespace);
    for action in actions {
        match action {
            Action::Apply(object) => {
                let api = cluster.api(&object.kind.resource(), namespace);
                if object.kind == Kind::Secret {
                    let secret =
                        serde_json::from_value(object.body.clone()).map_err(kube::Error::SerdeError)?;
                    api.create(&PostParams::default(), &secret).await?;
                } else {
                    api.patch(
                        &object.name,
                        &PatchParams::apply(MANAGER).force(),
                        &Patch::Apply(&object.body),
                    )
                    .await?;
                }
            }
            Action::DeletePod(name) => unless_gone(pods.delete(name, &DeleteParams::default()).await)?,
            Action::DeleteStatefulSet(name) => {
                let api = cluster.api(&Kind::StatefulSet.resource(), namespace);
                unless_gone(api.delete(name, &DeleteParams::background()).await)?;
            }
            Action::TouchPod { name, stamp } => {
                let patch = Patch::Merge(json!({"metadata": {"annotations": {TOUCH_ANNOTATION: stamp}}}));
                unless_gone(pods.patch(name, &PatchParams::default(), &patch).await)?;
            }
        }
    }
    Ok(())
}

fn unless_gone<T>(result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(reply)) if reply.code == 404 => Ok(()),
        other => other.map(drop),
    }
}
