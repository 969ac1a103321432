//! A worker's HTTP ports. No route changes anything.

use std::time::Instant;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use culvert_crds::{KeysStatus, Phase, StreamJobStatus};
use culvert_monitor::{Health, JobSummary, JobView, Jobs, Seen, SeenWorker, Unavailable, probe};
use culvert_plan::JobName;
use culvert_plan::protocol::{DETAILS_PATH, LIVE_PATH, METRICS_PATH, READY_PATH, STATUS_PATH};

use crate::status::Board;

/// For the operator, the kubelet and Prometheus.
pub fn status_routes(board: Board) -> Router {
    Router::new()
        .route(STATUS_PATH, get(async |State(board): State<Board>| Json(board.status())))
        .route(DETAILS_PATH, get(async |State(board): State<Board>| Json(board.details())))
        .route(READY_PATH, get(async |State(board): State<Board>| probe(board.status().ready)))
        .route(LIVE_PATH, get(async |State(board): State<Board>| probe(board.is_live(Instant::now()))))
        .route(METRICS_PATH, get(async |State(board): State<Board>| board.metrics.scrape(&board)))
        .with_state(board)
}

/// The one job of `culvert run`, as the page shows it.
pub struct OwnJob {
    pub name: JobName,
    pub ordinal: u32,
    pub board: Board,
}

impl OwnJob {
    fn summary(&self) -> JobSummary {
        let status = self.board.status();
        let (phase, health) = match (status.troubles.first(), status.ready) {
            (Some(_), _) => (Phase::Degraded, Health::Stalled),
            (None, true) => (Phase::Running, Health::Ready),
            (None, false) => (Phase::Starting, Health::Reconciling),
        };
        JobSummary {
            job: self.name.clone(),
            phase,
            health,
            cause: status.troubles.first().cloned(),
            warnings: status.warnings,
            workers: 1,
            ready_workers: status.ready.into(),
        }
    }
}

impl Jobs for OwnJob {
    fn list(&self) -> Result<Vec<JobSummary>, Unavailable> {
        Ok(vec![self.summary()])
    }

    async fn view(&self, name: JobName) -> Result<Option<JobView>, Unavailable> {
        let (status, running) = (self.board.status(), self.board.running());
        let keys = status.keys.as_ref().map(|keys| KeysStatus::of(keys.active, keys.created));
        let worker = SeenWorker {
            name: format!("worker {}", self.ordinal),
            stuck: None,
            status: Some(status),
            details: Some(self.board.details()),
        };
        Ok((name == self.name).then(|| {
            JobView::of(Seen {
                summary: self.summary(),
                status: StreamJobStatus { keys, ..StreamJobStatus::default() },
                running: running.as_ref().map(|(plan, rules)| (plan, &**rules)),
                workers: vec![worker],
                savepoints: Vec::new(),
                now: jiff::Timestamp::now(),
            })
        }))
    }
}
