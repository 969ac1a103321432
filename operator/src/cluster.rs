//! The operator's access to Kubernetes and to workers.

use std::time::Duration;

use anyhow::Context;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::conditions;
use crate::settings::Settings;

pub const MANAGER: &str = "culvert-operator";
const WORKER_TIMEOUT: Duration = Duration::from_secs(2);
/// The most that an Event's note may hold.
const LONGEST_NOTE: usize = 1024;

pub struct Cluster {
    pub client: Client,
    pub http: reqwest::Client,
    pub settings: Settings,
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
    pub async fn connect(settings: Settings) -> anyhow::Result<Cluster> {
        let client = Client::try_default().await.context("could not connect to Kubernetes")?;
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
        })
    }

    pub fn api(&self, kind: &ApiResource, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, kind)
    }

    /// Writes a changed status, and an Event if its `Ready` condition has news.
    pub async fn report<S: Serialize + PartialEq>(
        &self,
        kind: &ApiResource,
        object: &DynamicObject,
        [before, after]: [&S; 2],
        conditions_of: impl Fn(&S) -> &[Condition],
    ) -> kube::Result<()> {
        if before == after {
            return Ok(());
        }
        let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
        let patch = Patch::Merge(serde_json::json!({"status": after}));
        self.api(kind, &namespace).patch_status(&name, &PatchParams::default(), &patch).await?;
        let Some((ready, stalled)) = conditions::news(conditions_of(before), conditions_of(after)) else {
            return Ok(());
        };
        tracing::info!(kind = kind.kind, namespace, name, reason = ready.reason, "{}", ready.message);
        let event = Event {
            type_: if stalled { EventType::Warning } else { EventType::Normal },
            reason: ready.reason.clone(),
            note: Some(ready.message[..ready.message.floor_char_boundary(LONGEST_NOTE)].to_owned()),
            action: "Reconcile".to_owned(),
            secondary: None,
        };
        if let Err(error) = self.recorder.publish(&event, &object.object_ref(kind)).await {
            tracing::warn!(namespace, name, %error, "could not record an Event");
        }
        Ok(())
    }
}
