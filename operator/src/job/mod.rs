//! The StreamJob controller: observe, decide, apply.

mod admit;
mod apply;
mod canary;
mod counts;
mod decide;
mod health;
mod hold;
mod keys;
pub mod observe;
mod render;
mod rollout;
mod savepoints;
mod scaling;
#[cfg(test)]
mod tests;
mod upgrade;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use culvert_crds::{MaskingRule, Savepoint, StreamJob, StreamJobStatus};
use culvert_plan::JobName;
use futures::{Stream, StreamExt};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};

use crate::cluster::{Cluster, status_of, untyped};
use crate::control::{cached, log_failure, never_fails};
use crate::objects::{JOB_LABEL, Owner};

/// A StreamJob, as far as the offline checks can take it.
struct Job {
    owner: Owner,
    generation: i64,
    checked: Result<admit::Checked, culvert_plan::protocol::Trouble>,
    /// It holds even if the rest of the spec is wrong.
    suspends: bool,
    /// The value of [`keys::ROTATE_ANNOTATION`].
    rotation: Option<String>,
    status: StreamJobStatus,
}

impl Job {
    fn new(owner: Owner, generation: i64, spec: &serde_json::Value, status: StreamJobStatus) -> Job {
        Job {
            checked: admit::check(&owner.job, spec),
            suspends: spec["suspend"] == true,
            rotation: None,
            owner,
            generation,
            status,
        }
    }
}

fn job_named(name: &str, namespace: Option<String>) -> Option<ObjectRef<DynamicObject>> {
    Some(ObjectRef::new_with(name, untyped::<StreamJob>()).within(&namespace?))
}

/// Gives the StreamJobs as the controller knows them, and the controller.
pub fn start(
    cluster: Arc<Cluster>,
    savepoints: Store<Savepoint>,
    savepoint_changes: impl Stream<Item = watcher::Result<Savepoint>> + Send + 'static,
) -> (Store<DynamicObject>, impl Future<Output = ()>) {
    let (kind, rule_kind, ours) =
        (untyped::<StreamJob>(), untyped::<MaskingRule>(), watcher::Config::default().labels(JOB_LABEL));
    let (jobs, changes) = cached(cluster.watched_untyped(&kind), kind.clone());
    // Each pass says when the next is due. If its own write of status started one, rising counts would never rest.
    let hasher = RandomState::new();
    let spec_of =
        move |job: &DynamicObject| Some(hasher.hash_one((&job.metadata.uid, job.metadata.generation)));
    let known = jobs.clone();
    let jobs_of_rule = move |rule: DynamicObject| {
        let uses_it = |job: &&Arc<DynamicObject>| {
            job.metadata.namespace == rule.metadata.namespace
                && culvert_plan::names_rule(&job.data["spec"], &rule.name_any())
        };
        Vec::from_iter(
            known
                .state()
                .iter()
                .filter(uses_it)
                .filter_map(|job| job_named(&job.name_any(), job.namespace())),
        )
    };
    let stores = (jobs.clone(), savepoints);
    let pass = move |job: Arc<DynamicObject>, cluster: Arc<Cluster>| {
        let stores = stores.clone();
        async move { cluster.pass("StreamJob", &*job, reconcile(&job, &cluster, &stores)).await }
    };
    let controller = Controller::for_stream_with(
        changes.predicate_filter(spec_of, Default::default()),
        jobs.clone(),
        kind,
    )
    .owns(cluster.watched::<StatefulSet>(), ours.clone())
    .watches(cluster.watched::<Pod>(), ours, |pod| job_named(pod.labels().get(JOB_LABEL)?, pod.namespace()))
    .watches_with(cluster.watched_untyped(&rule_kind), rule_kind, Default::default(), jobs_of_rule)
    .watches_stream(savepoint_changes, |savepoint| job_named(&savepoint.spec.job, savepoint.namespace()))
    .with_config(controller::Config::default().debounce(Duration::from_millis(20)))
    .run(pass, never_fails, cluster)
    .for_each(log_failure);
    (jobs, controller)
}

async fn reconcile(
    object: &DynamicObject,
    cluster: &Cluster,
    (jobs, savepoints): &(Store<DynamicObject>, Store<Savepoint>),
) -> kube::Result<Action> {
    if object.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    savepoints.wait_until_ready().await.ok();
    // Boxed after the wait, so that a thousand jobs in line take little memory.
    let turn = cluster.turn().await;
    Box::pin(async {
        let name = JobName { namespace: object.namespace().unwrap_or_default(), name: object.name_any() };
        let (owner, generation) =
            (Owner { job: name, uid: object.uid().unwrap_or_default() }, object.metadata.generation);
        let job = Job::new(owner, generation.unwrap_or_default(), &object.data["spec"], status_of(object));
        let job = Job { rotation: object.annotations().get(keys::ROTATE_ANNOTATION).cloned(), ..job };
        let (mut seen, _turn) = observe::observe(cluster, &job, savepoints, turn).await?;
        seen.is_id_taken = observe::is_id_taken(object, &jobs.state());
        let decision = decide::decide(&job, &seen, &cluster.settings.workers, Timestamp::now());
        if decision.status != job.status || !decision.actions.is_empty() {
            // Also when it has not changed: it fails if the job was read stale, and then nothing is done.
            let kind = untyped::<StreamJob>();
            let written = cluster
                .report(&kind, &object.metadata, [&job.status, &decision.status], |it| &it.conditions)
                .await?;
            match apply::apply(cluster, &job.owner.job.namespace, &decision.actions).await {
                Err(error) if !matches!(&error, kube::Error::Api(reply) if reply.code == 409) => {
                    let refused = health::refused(&job, &decision.status, &error, Timestamp::now());
                    cluster
                        .report(&kind, &written, [&decision.status, &refused], |it| &it.conditions)
                        .await?;
                    return Err(error);
                }
                other => other?,
            }
        }
        Ok(Action::requeue(decision.look_again))
    })
    .await
}
