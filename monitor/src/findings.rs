//! Says in words why a job lags, why its windows stay open and which rules do nothing. Pure.

use std::time::Duration;

use culvert_crds::RecordCounts;
use culvert_plan::Plan;
use culvert_plan::details::Wait;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::stages::{PartitionView, StageView};
use crate::view::RuleView;
use crate::{Health, JobView, SeenWorker};

/// As for scaling up.
const BUSY_PERCENT: u32 = 80;
/// A watermark that trails the clock by this much more than `outOfOrder` is worth a word.
const TRAIL: Duration = Duration::from_secs(15);
const MOST_NAMED: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
enum Severity {
    Error,
    Warning,
    Notice,
}

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    severity: Severity,
    reason: String,
    message: String,
}

fn finding(severity: Severity, reason: &str, message: impl ToString) -> Finding {
    Finding { severity, reason: reason.to_owned(), message: message.to_string() }
}

/// The worst come first.
pub(crate) fn findings(view: &JobView, plan: Option<&Plan>, workers: &[SeenWorker]) -> Vec<Finding> {
    let job = &view.summary;
    let severity = if job.health == Health::Stalled { Severity::Error } else { Severity::Notice };
    let mut all = Vec::from_iter(job.cause.iter().map(|it| finding(severity, &it.reason, &it.message)));
    // The job's status can be some seconds behind its workers, and its rules are judged afresh below.
    let is_told = |message: &String| job.cause.as_ref().is_some_and(|cause| cause.message.contains(message));
    let troubles = view.pods.iter().flat_map(|pod| pod.troubles.iter().map(move |it| (&pod.name, it)));
    all.extend(
        troubles
            .filter(|(_, it)| !is_told(&it.message))
            .take(MOST_NAMED)
            .map(|(pod, it)| finding(Severity::Error, &it.reason, format!("{pod}: {}", it.message))),
    );
    let warnings = job.warnings.iter().filter(|it| it.reason != "NeverMatched");
    all.extend(warnings.map(|it| finding(Severity::Warning, &it.reason, &it.message)));
    let silent = some_of(view.pods.iter().filter(|pod| !pod.answers).map(|pod| pod.name.clone()));
    all.extend(silent.map(|pods| {
        finding(
            Severity::Warning,
            "WorkerSilent",
            format!("no answer from {pods}, so the figures here are incomplete"),
        )
    }));
    let unknown = workers.iter().find_map(|it| it.details.as_ref()?.lag_unknown.as_ref());
    all.extend(
        unknown.map(|why| {
            finding(Severity::Warning, "LagUnknown", format!("a partition may be offline. {why}"))
        }),
    );
    let told = all.len();
    for (index, stage) in view.stages.iter().enumerate() {
        all.extend(
            stalls(stage)
                .chain(pressure(stage, view.stages.get(index + 1)))
                .chain(failing_checkpoints(stage)),
        );
    }
    if all.len() == told
        && workers
            .iter()
            .any(|it| it.status.as_ref().and_then(|it| it.source).is_some_and(|it| it.has_backlog))
    {
        all.extend(backlog(&view.stages));
    }
    all.extend(plan.and_then(|plan| open_windows(view, plan)));
    all.extend(late_records(&view.records));
    all.extend(view.rules.iter().filter(|it| it.counts.records > 0).filter_map(unmatched));
    all.sort_by_key(|it| it.severity);
    all
}

fn some_of(mut names: impl Iterator<Item = String>) -> Option<String> {
    let first = Vec::from_iter(names.by_ref().take(MOST_NAMED)).join(", ");
    let more = Some(names.count()).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    (!first.is_empty()).then(|| first + &more.unwrap_or_default())
}

fn name(partition: &PartitionView) -> String {
    format!("`{}` partition {}", partition.topic, partition.partition)
}

fn why_it_stands(partition: &PartitionView) -> (Severity, &'static str) {
    match partition.wait {
        Some(Wait::InvalidRecord) => {
            (Severity::Error, "the next record is invalid, and there is no sink.deadLetterTopic")
        }
        Some(Wait::Dependency) => {
            (Severity::Error, "the next record waits for a schema, a database or other rules")
        }
        Some(Wait::NoLeader) => (Severity::Error, "it has no leader"),
        Some(Wait::Failing) => (Severity::Error, "its worker keeps failing"),
        Some(Wait::Backpressure) => (Severity::Warning, "the next stage is too far behind"),
        Some(Wait::Ahead) => {
            (Severity::Notice, "it is far ahead in event time, and waits for the slowest partition")
        }
        Some(Wait::Hold) => {
            (Severity::Notice, "the job is paused for a savepoint, an upgrade or a suspension")
        }
        Some(Wait::Restoring) => (Severity::Notice, "its state is being restored"),
        Some(Wait::Firing) => (Severity::Notice, "the results of a window are being written"),
        None if partition.worker.is_none() => (Severity::Error, "no worker that answers has it"),
        None => {
            (Severity::Warning, "its worker gets no records, as when a producer has left a transaction open")
        }
    }
}

/// One for each cause.
fn stalls(stage: &StageView) -> impl Iterator<Item = Finding> {
    let mut stalled = Vec::from_iter(stage.partitions.iter().filter(|it| it.stalled_seconds.is_some()));
    stalled.sort_by_key(|it| why_it_stands(it));
    let tell = |alike: &[&PartitionView]| {
        let (severity, why) = why_it_stands(alike[0]);
        let (names, seconds) = (
            some_of(alike.iter().map(|it| name(it)))?,
            alike.iter().flat_map(|it| it.stalled_seconds).min()?,
        );
        let time = span(seconds.try_into().ok()?);
        Some(finding(
            severity,
            "PartitionStalled",
            format!("nothing has been read from {names} for {time}: {why}"),
        ))
    };
    Vec::from_iter(stalled.chunk_by(|a, b| why_it_stands(a) == why_it_stands(b)).filter_map(tell)).into_iter()
}

fn pressure(stage: &StageView, next: Option<&StageView>) -> Option<Finding> {
    let (own, load) = (&stage.outline.name, stage.load);
    if let Some(next) = next.filter(|_| load.backpressure_percent > 0) {
        let message = format!(
            "`{own}` was paused for {}% of the time, as `{}` is behind",
            load.backpressure_percent, next.outline.name
        );
        return Some(finding(Severity::Warning, "Backpressure", message));
    }
    let worst = stage
        .partitions
        .iter()
        .max_by_key(|it| it.lag)
        .filter(|it| it.lag > Some(0) && load.busy_percent >= BUSY_PERCENT)?;
    let is_skewed = stage.partitions.len() > 2 && worst.lag > stage.lag.map(|all| all.unsigned_abs() / 4 * 3);
    let remedy = match is_skewed {
        true => format!("most of its lag is in {}, which more workers would not relieve", name(worst)),
        false => "give the job more workers or more CPU".to_owned(),
    };
    Some(finding(
        Severity::Warning,
        "Overloaded",
        format!("`{own}` is {}% busy; {remedy}", load.busy_percent),
    ))
}

/// Where nothing else explains it.
fn backlog(stages: &[StageView]) -> Option<Finding> {
    let StageView { outline, load, .. } =
        stages.iter().max_by_key(|it| it.lag).filter(|it| it.lag > Some(0))?;
    let message = format!(
        "`{}` is more than a few seconds behind, though only {}% busy. It spends {}% of its time in commits, and the rest waiting for the broker's records",
        outline.name, load.busy_percent, load.commit_percent
    );
    Some(finding(Severity::Warning, "Backlog", message))
}

fn failing_checkpoints(stage: &StageView) -> Option<Finding> {
    let shards = stage.checkpoints.as_ref().map(|it| it.failing_shards).filter(|shards| *shards > 0)?;
    let message = format!(
        "the last checkpoint failed in {shards} of the shards of `{}`; the workers' logs say why",
        stage.outline.name
    );
    Some(finding(Severity::Warning, "CheckpointFailing", message))
}

fn open_windows(view: &JobView, plan: &Plan) -> Option<Finding> {
    let (watermark, settings) =
        view.watermark.as_ref().zip(plan.time.as_ref()).filter(|_| plan.has_window())?;
    let time = watermark.time.as_ref().and_then(|it| it.parse::<Timestamp>().ok());
    let behind = time.map(|time| view.now.as_second() - time.as_second());
    if behind
        .is_some_and(|seconds| seconds < settings.out_of_order_millis / 1000 + TRAIL.as_secs().cast_signed())
    {
        return None;
    }
    let stands = behind.map_or("there is no watermark yet".to_owned(), |it| {
        format!("the watermark is {} behind the clock", span(it))
    });
    if watermark.held_by.is_none() {
        let message = format!(
            "{stands}, and all partitions are idle: the last windows stay open until more records come, unless source.eventTime.closeWhenIdle is set"
        );
        return time.map(|_| finding(Severity::Notice, "AllIdle", message));
    }
    let holder = view.stages.first()?.partitions.iter().find(|it| it.holds_watermark)?;
    let (severity, why) = match holder {
        PartitionView { stalled_seconds: Some(_), .. } => (Severity::Warning, "has stalled".to_owned()),
        PartitionView { lag: None, .. } => (Severity::Notice, "is the furthest behind".to_owned()),
        PartitionView { lag: Some(1..), .. } => (Severity::Notice, "is still being read".to_owned()),
        _ => {
            let idle_after = span(settings.idle_after.as_secs().cast_signed());
            (
                Severity::Notice,
                format!("has no newer record, and counts as idle only after {idle_after} without any"),
            )
        }
    };
    Some(finding(
        severity,
        "WatermarkHeld",
        format!("{stands}: windows wait for {}, which {why}", name(holder)),
    ))
}

fn late_records(&RecordCounts { late, partly_late, .. }: &RecordCounts) -> Option<Finding> {
    let told = [(late, "came too late for any window"), (partly_late, "missed some of their windows")];
    let told = told.iter().filter(|(count, _)| *count > 0).map(|(count, fate)| format!("{count} {fate}"));
    let message = format!(
        "of the records since the workers started, {}; raise the watermark's delay or, if an idle partition sent them, the idle timeout",
        some_of(told)?
    );
    Some(finding(Severity::Warning, "LateRecords", message))
}

fn unmatched(RuleView { counts, fields, .. }: &RuleView) -> Option<Finding> {
    if !counts.never_matched {
        let paths = some_of(counts.unmatched_paths().map(|path| format!("`{path}`")))?;
        let (name, of) = (&counts.name, &counts.masking_rule);
        let message =
            format!("no record has had {paths}, which the rule `{name}` of `{of}` names; check the spelling");
        return Some(finding(Severity::Warning, "NeverMatched", message));
    }
    let paths = some_of(fields.iter().map(|path| format!("`{path}`")));
    let check = paths
        .map_or("check what it looks for".to_owned(), |paths| format!("check that records have {paths}"));
    let message = format!(
        "the rule `{}` of `{}` has never matched, so it may protect nothing; {check}",
        counts.name, counts.masking_rule
    );
    Some(finding(Severity::Warning, "NeverMatched", message))
}

fn span(seconds: i64) -> String {
    format!("{:#}", SignedDuration::from_secs(if seconds < 3600 { seconds } else { seconds / 60 * 60 }))
}
