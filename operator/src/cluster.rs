//! The operator's access to Kubernetes and to workers.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use culvert_plan::protocol::STATUS_PORT;
use culvert_plan::rules::Source;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use k8s_openapi::{ByteString, NamespaceResourceScope};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::runtime::controller::Action;
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::acceptance::Verdicts;
use crate::conditions;
use crate::control::Retries;
use crate::lists::Lists;
use crate::metrics::OperatorMetrics;
use crate::settings::Settings;

pub const MANAGER: &str = "culvert-operator";
const TURNS: usize = 16;
const WORKER_TIMEOUT: Duration = Duration::from_secs(2);
/// The most that an Event's note may hold.
const LONGEST_NOTE: usize = 1024;

pub struct Cluster {
    pub client: Client,
    http: reqwest::Client,
    pub metrics: OperatorMetrics,
    pub settings: Settings,
    pub verdicts: Verdicts,
    pub lists: Lists,
    retries: Retries,
    /// Passes that call the API at once. One that waits for a worker holds no turn.
    turns: Semaphore,
    recorder: Recorder,
}

/// Users' resources are watched untyped, because one that fails to parse would stop a typed watch.
pub fn untyped<K: Resource<DynamicType = ()>>() -> ApiResource {
    ApiResource::erase::<K>(&())
}

pub fn status_of<S: DeserializeOwned + Default>(object: &DynamicObject) -> S {
    S::deserialize(&object.data["status"]).unwrap_or_default()
}

impl Cluster {
    pub async fn connect(mut settings: Settings, own_pod: &str) -> anyhow::Result<Cluster> {
        let client = Client::try_default().await.context("could not connect to Kubernetes")?;
        if settings.workers.image.is_empty() {
            let pod = Api::<Pod>::default_namespaced(client.clone())
                .get(own_pod)
                .await
                .context("could not read its own pod")?;
            let container =
                pod.spec.into_iter().flat_map(|it| it.containers).find(|it| it.name == "operator");
            settings.workers.image =
                container.and_then(|it| it.image).context("its pod has no container `operator`")?;
        }
        // A job chooses its workers' image, so their answers must not lead anywhere else.
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .timeout(WORKER_TIMEOUT);
        Ok(Cluster {
            recorder: Recorder::new(client.clone(), MANAGER.into()),
            http: http.build()?,
            client,
            settings,
            metrics: OperatorMetrics::default(),
            verdicts: Verdicts::default(),
            lists: Lists::default(),
            retries: Retries::default(),
            turns: Semaphore::new(TURNS),
        })
    }

    pub fn api(&self, kind: &ApiResource, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, kind)
    }

    /// For all namespaces that the operator looks at.
    pub fn watched<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        match &self.settings.watch_namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        }
    }

    pub fn watched_untyped(&self, kind: &ApiResource) -> Api<DynamicObject> {
        match &self.settings.watch_namespace {
            Some(namespace) => self.api(kind, namespace),
            None => Api::all_with(self.client.clone(), kind),
        }
    }

    /// Runs one pass of the controller of `kind`.
    pub async fn pass<K: Resource>(
        &self,
        kind: &str,
        object: &K,
        pass: impl Future<Output = kube::Result<Action>>,
    ) -> kube::Result<Action> {
        let _timer = self.metrics.passes.with_label_values(&[kind]).start_timer();
        self.retries.around(object, pass, &self.metrics.failures.with_label_values(&[kind])).await
    }

    /// A job chooses its workers' image, so their answers are bounded.
    pub async fn ask<T: DeserializeOwned>(&self, pod: &Pod, path: &str, most_bytes: u64) -> Option<T> {
        let address = SocketAddr::new(pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?, STATUS_PORT);
        let reply = self.http.get(format!("http://{address}{path}")).send().await.ok()?;
        reply.content_length().filter(|length| *length <= most_bytes)?;
        reply.json().await.ok()
    }

    pub async fn turn(&self) -> SemaphorePermit<'_> {
        self.turns.acquire().await.expect("it is never closed")
    }

    /// Writes a status, and an Event for each condition that has news. It fails with a conflict
    /// unless the object is still as `object` has it, and gives its next version.
    pub async fn report<S: Serialize>(
        &self,
        kind: &ApiResource,
        object: &ObjectMeta,
        [before, after]: [&S; 2],
        conditions_of: impl Fn(&S) -> &[Condition],
    ) -> kube::Result<ObjectMeta> {
        let (namespace, name) =
            (object.namespace.clone().unwrap_or_default(), object.name.clone().unwrap_or_default());
        let patch: Patch<Value> =
            Patch::Merge(json!({"metadata": {"resourceVersion": object.resource_version}, "status": after}));
        let object = self.api(kind, &namespace).patch_status(&name, &PatchParams::default(), &patch).await?;
        for (news, is_warning) in conditions::news(conditions_of(before), conditions_of(after)) {
            tracing::info!(kind = kind.kind, namespace, name, reason = news.reason, "{}", news.message);
            let event = Event {
                type_: if is_warning { EventType::Warning } else { EventType::Normal },
                reason: news.reason.clone(),
                note: Some(news.message[..news.message.floor_char_boundary(LONGEST_NOTE)].to_owned()),
                action: "Reconcile".to_owned(),
                secondary: None,
            };
            if let Err(error) = self.recorder.publish(&event, &object.object_ref(kind)).await {
                tracing::warn!(namespace, name, %error, "could not record an Event");
            }
        }
        Ok(object.metadata)
    }

    /// The values of a Secret or ConfigMap, if it exists, and its version.
    pub async fn values(
        &self,
        namespace: &str,
        source: &Source,
    ) -> kube::Result<Option<(BTreeMap<String, Vec<u8>>, String)>> {
        let bytes = |values: Option<BTreeMap<String, ByteString>>| {
            values.into_iter().flatten().map(|(key, value)| (key, value.0))
        };
        let (client, name) = (self.client.clone(), &source.reference().name);
        Ok(match source {
            Source::Secret(_) => Api::<Secret>::namespaced(client, namespace)
                .get_opt(name)
                .await?
                .map(|it| (bytes(it.data).collect(), it.metadata.resource_version.unwrap_or_default())),
            Source::ConfigMap(_) => {
                Api::<ConfigMap>::namespaced(client, namespace).get_opt(name).await?.map(|it| {
                    let texts = it.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
                    (
                        texts.chain(bytes(it.binary_data)).collect(),
                        it.metadata.resource_version.unwrap_or_default(),
                    )
                })
            }
        })
    }
}
