//! What the controllers share: their watches, and how a failure of one resource is kept from the others.

use std::collections::HashMap;
use std::fmt::Debug;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::{FutureExt, Stream};
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
/// What was read is out of date, and the watch is about to bring what is not.
const AFTER_CONFLICT: Duration = Duration::from_millis(100);
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A cache, and each object that changes in it or leaves it. The stream fills the cache.
pub fn cached<K>(
    api: Api<K>,
    kind: K::DynamicType,
) -> (Store<K>, impl Stream<Item = watcher::Result<K>> + Send + use<K>)
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    K::DynamicType: Eq + std::hash::Hash + Clone + Send + Sync,
{
    let writer = reflector::store::Writer::new(kind);
    // These two are most of an object, and so of the operator's memory.
    let slim = |object: &mut K| {
        object.meta_mut().managed_fields = None;
        object.annotations_mut().remove(LAST_APPLIED);
    };
    let events = watcher(api, watcher::Config::default().page_size(100)).default_backoff().modify(slim);
    (writer.as_reader(), events.reflect(writer).touched_objects())
}

/// Each resource that keeps failing waits twice as long as the last time.
#[derive(Default)]
pub struct Retries(Mutex<HashMap<String, u32>>);

impl Retries {
    pub async fn around<K: Resource>(
        &self,
        object: &K,
        pass: impl Future<Output = kube::Result<Action>>,
        failed: &prometheus::Counter,
    ) -> kube::Result<Action> {
        let outcome = AssertUnwindSafe(pass).catch_unwind().await;
        let (mut failures, uid) =
            (self.0.lock().unwrap_or_else(PoisonError::into_inner), object.uid().unwrap_or_default());
        let error = match outcome {
            Ok(Ok(action)) => return Ok((failures.remove(&uid), action).1),
            Ok(Err(kube::Error::Api(reply))) if reply.code == 409 => {
                return Ok(Action::requeue(AFTER_CONFLICT));
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => "an internal error; please report it".to_owned(),
        };
        failed.inc();
        let count = failures.entry(uid).or_default();
        let wait = LONGEST_RETRY.min(FIRST_RETRY * (1 << (*count).min(10)));
        *count += 1;
        tracing::warn!(
            namespace = object.namespace(),
            name = object.name_any(),
            error,
            ?wait,
            "could not reconcile"
        );
        Ok(Action::requeue(wait))
    }
}

pub fn never_fails<K, C>(_: Arc<K>, _: &kube::Error, _: Arc<C>) -> Action {
    Action::requeue(LONGEST_RETRY)
}

pub async fn log_failure<T>(result: Result<T, controller::Error<kube::Error, watcher::Error>>) {
    match result {
        Ok(_) | Err(controller::Error::ObjectNotFound(_)) => {}
        Err(controller::Error::QueueError(error)) => tracing::warn!(%error, "a watch failed"),
        Err(error) => tracing::warn!(%error, "a controller failed"),
    }
}
