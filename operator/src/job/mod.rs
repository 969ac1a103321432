//! The StreamJob controller: observe, decide, apply.

mod admit;
mod apply;
mod counts;
mod decide;
mod observe;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use culvert_crds::{MaskingRule, StreamJob, StreamJobStatus};
use culvert_plan::JobName;
use futures::StreamExt;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::api::DynamicObject;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher;
use kube::{Api, ResourceExt};

use crate::cluster::{Cluster, status_of, untyped};
use crate::objects::{JOB_LABEL, Owner};

const RETRY_AFTER: Duration = Duration::from_secs(5);

/// A StreamJob, as far as the offline checks can take it.
struct Job {
    owner: Owner,
    generation: i64,
    checked: Result<admit::Checked, culvert_plan::protocol::Trouble>,
    status: StreamJobStatus,
}

/// Gives the StreamJobs as the controller knows them, and the controller.
pub fn start(cluster: Arc<Cluster>) -> (Store<DynamicObject>, impl Future<Output = ()>) {
    let (client, kind) = (&cluster.client, untyped::<StreamJob>());
    let ours = watcher::Config::default().labels(JOB_LABEL);
    let jobs = Controller::new_with(Api::all_with(client.clone(), &kind), Default::default(), kind.clone());
    let (store, known, rule_kind) = (jobs.store(), jobs.store(), untyped::<MaskingRule>());
    let job_of_pod = |pod: Pod| {
        Some(
            ObjectRef::new_with(pod.labels().get(JOB_LABEL)?, untyped::<StreamJob>())
                .within(&pod.namespace()?),
        )
    };
    let jobs_of_rule = move |rule: DynamicObject| {
        let uses_it = |job: &&Arc<DynamicObject>| {
            let steps = job.data["spec"]["steps"].as_array().into_iter().flatten();
            let mut names = steps.flat_map(|step| step["mask"]["rules"].as_array().into_iter().flatten());
            job.namespace() == rule.namespace() && names.any(|name| *name == rule.name_any())
        };
        known
            .state()
            .iter()
            .filter(uses_it)
            .map(|job| ObjectRef::from_obj_with(&**job, kind.clone()))
            .collect::<Vec<_>>()
    };
    let controller = jobs
        .owns(Api::<StatefulSet>::all(client.clone()), ours.clone())
        .watches(Api::<Pod>::all(client.clone()), ours, job_of_pod)
        .watches_with(Api::all_with(client.clone(), &rule_kind), rule_kind, Default::default(), jobs_of_rule)
        .with_config(controller::Config::default().debounce(Duration::from_millis(250)).concurrency(16))
        .shutdown_on_signal()
        .run(reconcile, |_, _, _| Action::requeue(RETRY_AFTER), cluster)
        .for_each(log_failure);
    (store, controller)
}

pub async fn log_failure<T>(result: Result<T, controller::Error<kube::Error, watcher::Error>>) {
    match result {
        Ok(_) | Err(controller::Error::ObjectNotFound(_)) => {}
        Err(controller::Error::ReconcilerFailed(error, object)) => {
            tracing::warn!(%object, %error, "could not reconcile")
        }
        Err(controller::Error::QueueError(error)) => tracing::warn!(%error, "a watch failed"),
        Err(error) => tracing::warn!(%error, "a controller failed"),
    }
}

async fn reconcile(object: Arc<DynamicObject>, cluster: Arc<Cluster>) -> kube::Result<Action> {
    if object.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let name = JobName { namespace: object.namespace().unwrap_or_default(), name: object.name_any() };
    let job = Job {
        checked: admit::check(&name, &object.data["spec"], &cluster.settings),
        owner: Owner { job: name, uid: object.uid().unwrap_or_default() },
        generation: object.metadata.generation.unwrap_or_default(),
        status: status_of(&object),
    };
    let seen = observe::observe(&cluster, &job).await?;
    let decision = decide::decide(&job, &seen, &cluster.settings.workers, Timestamp::now());
    let kind = untyped::<StreamJob>();
    cluster.report(&kind, &object, [&job.status, &decision.status], |status| &status.conditions).await?;
    if let Err(error) = apply::apply(&cluster, &job.owner.job.namespace, &decision.actions).await {
        let refused = decide::refused(&job, &decision.status, &error, Timestamp::now());
        cluster.report(&kind, &object, [&decision.status, &refused], |status| &status.conditions).await?;
        return Err(error);
    }
    Ok(Action::requeue(decision.look_again))
}
