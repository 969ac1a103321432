//! The operator's Prometheus metrics. Only the leader speaks of jobs, so that no sum counts one twice.

use std::sync::atomic::{AtomicBool, Ordering};

use axum::response::Response;
use culvert_crds::StreamJobStatus;
use culvert_monitor::Metrics;
use culvert_plan::JobName;
use prometheus::{CounterVec, HistogramVec};

const BUCKETS: &[f64] = &[0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0];

pub struct OperatorMetrics {
    all: Metrics,
    leads: AtomicBool,
    pub passes: HistogramVec,
    pub failures: CounterVec,
}

impl Default for OperatorMetrics {
    fn default() -> OperatorMetrics {
        let all = Metrics::default();
        OperatorMetrics {
            leads: AtomicBool::new(false),
            passes: all.histogram(
                "reconcile_duration_seconds",
                "How long a pass of a controller took.",
                &["kind"],
                BUCKETS,
            ),
            failures: all.counter("reconcile_failures_total", "Passes that failed.", &["kind"]),
            all,
        }
    }
}

impl OperatorMetrics {
    /// A replica that loses the lead exits.
    pub fn lead(&self) {
        self.leads.store(true, Ordering::Relaxed);
    }

    pub fn scrape(&self, jobs: impl Iterator<Item = (JobName, StreamJobStatus)>) -> Response {
        let (scrape, leads) = (self.all.scrape(), self.leads.load(Ordering::Relaxed));
        scrape.value("operator_leader", "Whether this replica leads.", Some(leads.into()));
        let jobs = Vec::from_iter(jobs.filter(|_| leads));
        let conditions = jobs.iter().flat_map(|(job, status)| {
            let known = status.conditions.iter().filter(|it| it.status != "Unknown");
            known.map(|it| {
                ([job.namespace.clone(), job.name.clone(), it.type_.clone()], (it.status == "True").into())
            })
        });
        scrape.gauges(
            "job_condition",
            "Whether a condition of a StreamJob is true.",
            ["namespace", "streamjob", "condition"],
            conditions,
        );
        let by_job = |name, help, of: fn(&StreamJobStatus) -> Option<f64>| {
            let rows = jobs
                .iter()
                .filter_map(|(job, status)| Some(([job.namespace.clone(), job.name.clone()], of(status)?)));
            scrape.gauges(name, help, ["namespace", "streamjob"], rows);
        };
        by_job("job_workers", "The workers that it should have.", |it| Some(it.workers.into()));
        by_job("job_ready_workers", "Those that are ready.", |it| Some(it.ready_workers.into()));
        by_job("job_last_savepoint_timestamp_seconds", "When its last savepoint was taken.", |it| {
            Some(it.last_savepoint.as_ref()?.time.0.as_second() as f64)
        });
        scrape.finish()
    }
}
