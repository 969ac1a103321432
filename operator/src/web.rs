//! The operator's ports: probes and metrics on one, and the web page on the other.
//!
//! A forwarded port can lead to any replica, so nothing here needs the controllers.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use culvert_crds::{Savepoint, StreamJob, StreamJobStatus, UpgradePhase};
use culvert_monitor::{
    JobSummary, JobView, Jobs, Seen, SeenWorker, Unavailable, everywhere, loopback_only, page, probe, serve,
};
use culvert_plan::JobName;
use culvert_plan::protocol::{DETAILS_PATH, LIVE_PATH, METRICS_PATH, READY_PATH, STATUS_PORT};
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DynamicObject, ListParams};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::sync::Semaphore;

use crate::cluster::{Cluster, status_of, untyped};
use crate::job::observe;
use crate::objects::{Kind, Owner};

const PAGE_PORT: u16 = 8081;
/// Enough for 20,000 partitions.
const LARGEST_DETAILS_BYTES: u64 = 4 << 20;
/// These two bound the memory that viewers can take.
const VIEWS_AT_ONCE: usize = 2;
const WORKERS_AT_ONCE: usize = 16;
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone)]
struct Viewer {
    cluster: Arc<Cluster>,
    /// With only as much of their status as the list and the metrics need.
    jobs: Store<DynamicObject>,
    turns: Arc<Semaphore>,
}

pub async fn start(cluster: Arc<Cluster>) -> std::io::Result<()> {
    let writer = reflector::store::Writer::new(untyped::<StreamJob>());
    let viewer = Viewer {
        cluster: cluster.clone(),
        jobs: writer.as_reader(),
        turns: Semaphore::new(VIEWS_AT_ONCE).into(),
    };
    let events =
        watcher(cluster.watched_untyped(&untyped::<StreamJob>()), watcher::Config::default().page_size(100));
    tokio::spawn(events.default_backoff().modify(slim).reflect(writer).for_each(async |event| {
        event.inspect_err(|error| tracing::warn!(%error, "a watch failed")).ok();
    }));
    let health = Router::new()
        .route(LIVE_PATH, get(probe(true)))
        .route(
            READY_PATH,
            get(async |State(it): State<Viewer>| {
                probe(it.has_listed() && it.cluster.client.apiserver_version().await.is_ok())
            }),
        )
        .route(METRICS_PATH, get(async |State(it): State<Viewer>| it.cluster.metrics.scrape(it.statuses())));
    serve(&everywhere(STATUS_PORT), health.with_state(viewer.clone())).await?;
    match cluster.settings.exposes_page {
        true => serve(&everywhere(PAGE_PORT), page(viewer)).await.map(drop),
        false => {
            serve(&[(Ipv4Addr::LOCALHOST, PAGE_PORT).into()], loopback_only(page(viewer))).await.map(drop)
        }
    }
}

fn slim(job: &mut DynamicObject) {
    let mut status = job.data["status"].take();
    let is_needed =
        |name: &str| matches!(name, "phase" | "conditions" | "workers" | "readyWorkers" | "lastSavepoint");
    status.as_object_mut().into_iter().for_each(|fields| fields.retain(|name, _| is_needed(name)));
    // As text, which takes a fraction of the memory of a tree.
    job.data = json!(status.to_string());
    (job.metadata.managed_fields, job.metadata.annotations, job.metadata.labels) = (None, None, None);
}

impl Viewer {
    fn has_listed(&self) -> bool {
        self.jobs.wait_until_ready().now_or_never().is_some()
    }

    fn statuses(&self) -> impl Iterator<Item = (JobName, StreamJobStatus)> {
        self.jobs.state().into_iter().map(|job| {
            let status = job.data.as_str().and_then(|text| serde_json::from_str(text).ok());
            (
                JobName { namespace: job.namespace().unwrap_or_default(), name: job.name_any() },
                status.unwrap_or_default(),
            )
        })
    }

    async fn look(&self, job: JobName) -> kube::Result<Option<JobView>> {
        let (cluster, _turn) = (&*self.cluster, self.turns.acquire().await);
        let Some(object) = cluster.api(&untyped::<StreamJob>(), &job.namespace).get_opt(&job.name).await?
        else {
            return Ok(None);
        };
        let (owner, status) =
            (Owner { job, uid: object.uid().unwrap_or_default() }, status_of::<StreamJobStatus>(&object));
        let restoring =
            status.upgrade.as_ref().filter(|it| it.phase == UpgradePhase::Restoring).map(|it| &it.to);
        let (namespace, mut stored) = (&owner.job.namespace, None);
        if let Some(revision) = restoring.or(status.revision.as_ref()) {
            let files = cluster
                .api(&Kind::ConfigMap.resource(), namespace)
                .get_opt(&owner.config_name(&revision.name))
                .await?;
            stored = files.and_then(|it| observe::stored(&it.data["data"]));
        }
        let mut pods = observe::pods(cluster, &owner).await?;
        pods.retain(|pod| pod.name_any() != owner.check_name());
        pods.sort_by_cached_key(|pod| (pod.name_any().len(), pod.name_any()));
        let mut savepoints = Api::<Savepoint>::namespaced(cluster.client.clone(), namespace)
            .list(&ListParams::default())
            .await?
            .items;
        savepoints.retain(|it| it.spec.job == owner.job.name);
        Ok(Some(JobView::of(Seen {
            workers: stream::iter(pods)
                .map(|pod| worker(cluster, pod))
                .buffered(WORKERS_AT_ONCE)
                .collect()
                .await,
            summary: JobSummary::of(owner.job.clone(), &status),
            running: stored.as_ref().map(|it| (&it.plan, &it.config.rules)),
            status,
            savepoints,
            now: jiff::Timestamp::now(),
        })))
    }
}

async fn worker(cluster: &Cluster, pod: Pod) -> SeenWorker {
    let (seen, details) =
        tokio::join!(observe::look_at(cluster, &pod), cluster.ask(&pod, DETAILS_PATH, LARGEST_DETAILS_BYTES));
    SeenWorker { name: seen.name, stuck: seen.stuck, status: seen.status, details }
}

impl Jobs for Viewer {
    fn list(&self) -> Result<Vec<JobSummary>, Unavailable> {
        let jobs = self
            .has_listed()
            .then(|| self.statuses().map(|(job, status)| JobSummary::of(job, &status)).collect());
        jobs.ok_or(Unavailable("the operator has not yet listed the StreamJobs".to_owned()))
    }

    async fn view(&self, job: JobName) -> Result<Option<JobView>, Unavailable> {
        // So no name from a request becomes part of a path at the API server, unless a job has it.
        if self
            .jobs
            .get(&ObjectRef::new_with(&job.name, untyped::<StreamJob>()).within(&job.namespace))
            .is_none()
        {
            return Ok(None);
        }
        let look = self.look(job).map_err(|error| Unavailable(format!("Kubernetes: {error}")));
        let timed_out = |_| Unavailable("Kubernetes or the workers took too long to answer".to_owned());
        tokio::time::timeout(PATIENCE, look).await.map_err(timed_out)?
    }
}
