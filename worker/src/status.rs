//! What a worker says about itself.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use culvert_plan::protocol::{Counts, READY_PATH, RuleCounts, STATUS_PATH, Trouble, WorkerStatus};

/// The news from one part of the worker, such as a stage.
#[derive(Default)]
pub struct Report {
    pub ready: bool,
    pub troubles: Vec<Trouble>,
    pub rules_generation: Option<i64>,
}

impl Report {
    pub fn stopped_by(trouble: Trouble) -> Report {
        Report { troubles: vec![trouble], ..Report::default() }
    }
}

#[derive(Default)]
struct Parts {
    reports: BTreeMap<String, Report>,
    counts: Counts,
    rules: Vec<RuleCounts>,
}

#[derive(Clone, Default)]
pub struct Board(Arc<Mutex<Parts>>);

impl Board {
    fn parts(&self) -> MutexGuard<'_, Parts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Replaces the last report of `part`, and logs the troubles that are new in it.
    pub fn report(&self, part: &str, report: Report) {
        let mut parts = self.parts();
        let before = parts.reports.entry(part.to_owned()).or_default();
        for trouble in report.troubles.iter().filter(|trouble| !before.troubles.contains(trouble)) {
            tracing::warn!(part, reason = trouble.reason, "{}", trouble.message);
        }
        *before = report;
    }

    pub fn withdraw(&self, part: &str) {
        self.parts().reports.remove(part);
    }

    pub fn count(&self, committed: Counts, rules: Vec<RuleCounts>) {
        let mut parts = self.parts();
        parts.counts += committed;
        rules.into_iter().for_each(|counts| counts.add_to(&mut parts.rules));
    }

    pub fn status(&self) -> WorkerStatus {
        let parts = self.parts();
        let reports = || parts.reports.values();
        WorkerStatus {
            rules_generation: reports().find_map(|report| report.rules_generation).unwrap_or(0),
            ready: !parts.reports.is_empty() && reports().all(|report| report.ready),
            troubles: reports().flat_map(|report| report.troubles.clone()).collect(),
            counts: parts.counts,
            rules: parts.rules.clone(),
        }
    }

    /// No route changes anything.
    pub fn router(self) -> Router {
        let ready = async |State(board): State<Board>| match board.status().ready {
            true => StatusCode::OK,
            false => StatusCode::SERVICE_UNAVAILABLE,
        };
        Router::new()
            .route(STATUS_PATH, get(async |State(board): State<Board>| Json(board.status())))
            .route(READY_PATH, get(ready))
            .with_state(self)
    }
}
