//! A worker's Prometheus metrics. Labels come from the job's spec, and never from a record or a partition.

use std::collections::BTreeMap;

use axum::response::Response;
use culvert_monitor::{Metrics, Scrape};
use culvert_plan::details::{Checkpoint, OwnedInput, Progress, Wait, WorkerDetails};
use culvert_plan::protocol::WorkerStatus;
use culvert_plan::{Plan, sums};
use prometheus::{Counter, CounterVec, Histogram, HistogramVec};

use crate::status::Board;

const STAGE: &[&str] = &["stage"];
const SHORT: &[f64] = &[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];
const LONG: &[f64] = &[0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0, 3600.0];

/// What is counted as it happens. The rest is read from the board at each scrape.
pub struct WorkerMetrics {
    all: Metrics,
    counters: [CounterVec; 9],
    histograms: [HistogramVec; 3],
}

#[derive(Clone)]
pub struct StageMetrics {
    pub records_in: Counter,
    pub records_out: Counter,
    pub invalid: Counter,
    pub late: Counter,
    pub partly_late: Counter,
    pub busy: Counter,
    pub backpressure: Counter,
    pub recoveries: Counter,
    checkpoint_failures: Counter,
    pub latency: Histogram,
    pub commits: Histogram,
    checkpoints: Histogram,
}

impl StageMetrics {
    /// `None` has failed.
    pub fn checkpoint(&self, ended: Option<Checkpoint>) {
        ended.map_or_else(|| self.checkpoint_failures.inc(), |it| self.checkpoints.observe(it.seconds));
    }
}

impl Default for WorkerMetrics {
    fn default() -> WorkerMetrics {
        let all = Metrics::default();
        let counters = [
            ("records_in_total", "Records or partial totals that a stage has read and committed."),
            (
                "records_out_total",
                "Records or partial totals that it has written to the sink or the next stage.",
            ),
            ("records_invalid_total", "Records that went to the dead-letter topic."),
            ("records_late_total", "Records that were late for all their windows."),
            (
                "records_partly_late_total",
                "Records that missed some of their windows, and count in the others.",
            ),
            ("busy_seconds_total", "Time spent on records, without commits."),
            ("backpressure_seconds_total", "Time spent paused, as the next stage was too far behind."),
            ("recoveries_total", "Times that a stage went back to its last commit after a failure."),
            ("checkpoint_failures_total", "Checkpoints of a shard that failed."),
        ];
        let histograms = [
            (
                "latency_seconds",
                "From the Kafka timestamp of a transaction's oldest input to its commit.",
                LONG,
            ),
            ("commit_duration_seconds", "How long a commit took.", SHORT),
            ("checkpoint_duration_seconds", "How long a checkpoint of a shard took.", LONG),
        ];
        WorkerMetrics {
            counters: counters.map(|(name, help)| all.counter(name, help, STAGE)),
            histograms: histograms.map(|(name, help, buckets)| all.histogram(name, help, STAGE, buckets)),
            all,
        }
    }
}

impl WorkerMetrics {
    pub fn stage(&self, name: &str) -> StageMetrics {
        let [
            records_in,
            records_out,
            invalid,
            late,
            partly_late,
            busy,
            backpressure,
            recoveries,
            checkpoint_failures,
        ] = self.counters.each_ref().map(|it| it.with_label_values(&[name]));
        let [latency, commits, checkpoints] =
            self.histograms.each_ref().map(|it| it.with_label_values(&[name]));
        StageMetrics {
            records_in,
            records_out,
            invalid,
            late,
            partly_late,
            busy,
            backpressure,
            recoveries,
            checkpoint_failures,
            latency,
            commits,
            checkpoints,
        }
    }

    pub fn scrape(&self, board: &Board) -> Response {
        let (scrape, status) = (self.all.scrape(), board.status());
        scrape.value("worker_ready", "Whether every stage has joined its group.", Some(status.ready.into()));
        if let Some((plan, rules)) = board.running() {
            let rules = sums::rules(&rules.specs, &[&status], &[]);
            let labelled = || rules.iter().map(|rule| ([rule.masking_rule.clone(), rule.name.clone()], rule));
            let labels = ["masking_rule", "rule"];
            let records = labelled().map(|(labels, rule)| (labels, rule.records as f64));
            scrape.counters("rule_records_total", "Records that a rule has seen.", labels, records);
            let matches = labelled().map(|(labels, rule)| (labels, rule.matches as f64));
            scrape.counters("rule_matches_total", "Records in which it masked something.", labels, matches);
            time_and_keys(&scrape, &plan, &status);
            stages(&scrape, &plan, &board.details());
        }
        scrape.finish()
    }
}

fn time_and_keys(scrape: &Scrape, plan: &Plan, WorkerStatus { watermark, keys, .. }: &WorkerStatus) {
    let time = watermark.as_ref().and_then(|it| it.time.as_ref()?.parse::<jiff::Timestamp>().ok());
    scrape.value(
        "watermark_timestamp_seconds",
        "The job's watermark.",
        time.map(|it| it.as_duration().as_secs_f64()),
    );
    scrape.value("windowed", "Whether results wait for the watermark.", Some(plan.has_window().into()));
    let created = keys.as_ref().map(|keys| keys.created as f64);
    scrape.value(
        "key_version",
        "The data key that all is written under.",
        keys.as_ref().map(|it| it.active.into()),
    );
    scrape.value("key_created_timestamp_seconds", "When that key was made.", created);
    let period = created.and(plan.rotate_every()).map(|it| it.as_secs_f64());
    scrape.value("key_rotation_period_seconds", "The age at which it is replaced.", period);
}

fn stages(scrape: &Scrape, plan: &Plan, details: &WorkerDetails) {
    let by_stage = |name, help, first, of: fn(&OwnedInput) -> f64| {
        let stages = details.stages.iter().filter(|it| it.stage >= first);
        scrape.gauges(
            name,
            help,
            ["stage"],
            stages.map(|it| ([plan.stage_name(it.stage)], it.inputs.iter().map(of).sum())),
        );
    };
    by_stage("checkpoint_size_bytes", "The size of the last checkpoints of this worker's shards.", 1, |it| {
        it.checkpoints.last.map_or(0.0, |it| it.bytes as f64)
    });
    by_stage("checkpoint_failing_shards", "Its shards whose last checkpoint failed.", 1, |it| {
        (it.checkpoints.failures > 0).into()
    });
    by_stage("paused_partitions", "Its partitions that wait for something that ends by itself.", 0, |it| {
        it.wait.is_some_and(Wait::is_routine).into()
    });
    scrape.value(
        "lag_unknown",
        "Whether worker 0 has failed to see the job's offsets.",
        Some(details.lag_unknown.is_some().into()),
    );
    let by_topic = |name, help, of: fn(&Progress) -> f64| {
        let mut sums = BTreeMap::new();
        for it in &details.partitions {
            // A shuffle topic's name changes with each epoch.
            let topic = if it.stage == 0 { it.topic.clone() } else { "shuffle".to_owned() };
            *sums.entry([plan.stage_name(it.stage), topic]).or_default() += of(it);
        }
        scrape.gauges(name, help, ["stage", "topic"], sums);
    };
    by_topic("lag_offsets", "Offsets that the job has not committed. From worker 0.", |it| {
        it.lag.unwrap_or(0) as f64
    });
    by_topic("stalled_partitions", "Partitions that have lag and do not move. From worker 0.", |it| {
        it.stalled_seconds.is_some().into()
    });
    by_topic("idle_partitions", "Partitions that hold no window open. From worker 0.", |it| it.idle.into());
}
