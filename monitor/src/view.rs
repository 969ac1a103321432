//! All that the page shows of one job. Pure.

use culvert_crds::{
    CanaryStatus, KeysStatus, RecordCounts, Rule, RuleStatus, Savepoint, SavepointPhase, ScalingStatus,
    StreamJobStatus, UpgradeStatus, WatermarkStatus,
};
use culvert_plan::details::WorkerDetails;
use culvert_plan::protocol::{Trouble, WorkerStatus};
use culvert_plan::rules::Rules;
use culvert_plan::{Plan, sums};
use jiff::Timestamp;
use serde::Serialize;

use crate::JobSummary;
use crate::findings::{Finding, findings};
use crate::stages::{StageView, stages};

pub struct Seen<'a> {
    pub summary: JobSummary,
    pub status: StreamJobStatus,
    /// Of the revision that the workers run, which the spec may be ahead of.
    pub running: Option<(&'a Plan, &'a Rules)>,
    pub workers: Vec<SeenWorker>,
    pub savepoints: Vec<Savepoint>,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct SeenWorker {
    pub name: String,
    /// What Kubernetes says keeps it from running.
    pub stuck: Option<Trouble>,
    pub status: Option<WorkerStatus>,
    pub details: Option<WorkerDetails>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JobView {
    #[serde(flatten)]
    pub(crate) summary: JobSummary,
    pub(crate) now: Timestamp,
    findings: Vec<Finding>,
    sources: Vec<String>,
    sink: Option<String>,
    pub(crate) stages: Vec<StageView>,
    pub records: RecordCounts,
    pub(crate) watermark: Option<WatermarkStatus>,
    pub(crate) rules: Vec<RuleView>,
    canary: Option<CanaryStatus>,
    upgrade: Option<UpgradeStatus>,
    keys: Option<KeysStatus>,
    /// Newest first.
    savepoints: Vec<SavepointView>,
    scaling: ScalingStatus,
    pub(crate) pods: Vec<PodView>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RuleView {
    #[serde(flatten)]
    pub counts: RuleStatus,
    /// Of the MaskingRule.
    generation: Option<i64>,
    /// Empty is the whole record.
    pub fields: Vec<String>,
    finds: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SavepointView {
    name: String,
    phase: SavepointPhase,
    time: Option<Timestamp>,
    size_bytes: Option<i64>,
    key_versions: Vec<u32>,
}

#[derive(Serialize)]
pub(crate) struct PodView {
    pub name: String,
    pub answers: bool,
    ready: bool,
    pub troubles: Vec<Trouble>,
}

impl JobView {
    pub fn of(Seen { summary, status, running, workers, savepoints, now }: Seen) -> JobView {
        let reports = Vec::from_iter(workers.iter().flat_map(|worker| &worker.status));
        let (plan, watermark) =
            (running.map(|(plan, _)| plan), reports.iter().find_map(|it| it.watermark.clone()));
        let mut savepoints = Vec::from_iter(savepoints.into_iter().map(savepoint));
        savepoints.sort_by_key(|it| std::cmp::Reverse(it.time.unwrap_or(Timestamp::MAX)));
        let mut view = JobView {
            summary,
            now,
            findings: Vec::new(),
            sources: plan.map(|plan| plan.topics.clone()).unwrap_or_default(),
            sink: plan.map(|plan| plan.sink_topic.clone()),
            stages: plan.map(|plan| stages(plan, &workers, watermark.as_ref())).unwrap_or_default(),
            records: sums::records(&reports),
            watermark,
            rules: running.map(|(_, it)| rules(it, &reports, &status.rules)).unwrap_or_default(),
            canary: status.canary,
            upgrade: status.upgrade,
            keys: status.keys,
            savepoints,
            scaling: status.scaling,
            pods: workers.iter().map(pod).collect(),
        };
        view.findings = findings(&view, plan, &workers);
        view
    }
}

fn rules(running: &Rules, reports: &[&WorkerStatus], earlier: &[RuleStatus]) -> Vec<RuleView> {
    let view = |(counts, rule): (RuleStatus, &Rule)| RuleView {
        generation: running.generations.get(&counts.masking_rule).copied(),
        fields: rule.fields.clone().unwrap_or_default(),
        finds: finds(rule),
        counts,
    };
    let specs = running.specs.values().flat_map(|spec| &spec.rules);
    sums::rules(&running.specs, reports, earlier).into_iter().zip(specs).map(view).collect()
}

/// A regex is not quoted, as it can spell out what it hides.
fn finds(rule: &Rule) -> String {
    match &rule.detect {
        Some(detectors) => Vec::from_iter(detectors.iter().map(|it| format!("{it:?}"))).join(", "),
        None if rule.regex.is_some() => "a regex".to_owned(),
        None if rule.regex_from.is_some() => "a list of regexes".to_owned(),
        None if rule.dictionary.is_some() => "a dictionary".to_owned(),
        None => "the whole value".to_owned(),
    }
}

fn savepoint(savepoint: Savepoint) -> SavepointView {
    let status = savepoint.status.unwrap_or_default();
    SavepointView {
        name: savepoint.metadata.name.unwrap_or_default(),
        phase: status.phase.unwrap_or(SavepointPhase::Pending),
        time: status
            .time
            .or(savepoint.metadata.creation_timestamp)
            .and_then(|it| Timestamp::from_second(it.0.as_second()).ok()),
        size_bytes: status.size_bytes,
        key_versions: status.key_versions,
    }
}

fn pod(SeenWorker { name, stuck, status, .. }: &SeenWorker) -> PodView {
    PodView {
        name: name.clone(),
        answers: status.is_some(),
        ready: status.as_ref().is_some_and(|it| it.ready),
        troubles: stuck.iter().chain(status.iter().flat_map(|it| &it.troubles)).cloned().collect(),
    }
}
