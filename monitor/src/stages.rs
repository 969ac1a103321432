//! Joins what each worker says of its own partitions with what worker 0 has seen of all. Pure.

use std::collections::BTreeMap;

use culvert_crds::WatermarkStatus;
use culvert_plan::details::{Checkpoints, Load, Progress, StageDetails, Wait};
use culvert_plan::{Plan, StageOutline, sums};
use jiff::Timestamp;
use serde::Serialize;

use crate::SeenWorker;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct StageView {
    #[serde(flatten)]
    pub outline: StageOutline,
    /// Rates are sums over the workers, and shares are the highest of any.
    #[serde(flatten)]
    pub load: Load,
    pub lag: Option<i64>,
    pub partitions: Vec<PartitionView>,
    /// Of a stateful stage.
    pub checkpoints: Option<CheckpointsView>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PartitionView {
    pub topic: String,
    pub partition: i32,
    pub offset: Option<i64>,
    pub lag: Option<u64>,
    pub watermark: Option<Timestamp>,
    idle: bool,
    pub holds_watermark: bool,
    pub stalled_seconds: Option<u64>,
    pub worker: Option<String>,
    pub wait: Option<Wait>,
    #[serde(skip)]
    checkpoints: Checkpoints,
}

/// Of the last checkpoint of each shard that has taken one since its worker opened it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CheckpointsView {
    shards: usize,
    newest: Option<Timestamp>,
    longest_seconds: f64,
    bytes: i64,
    pub failing_shards: usize,
}

pub(crate) fn stages(
    plan: &Plan,
    workers: &[SeenWorker],
    watermark: Option<&WatermarkStatus>,
) -> Vec<StageView> {
    let details = || workers.iter().filter_map(|worker| Some((&worker.name, worker.details.as_ref()?)));
    let view = |(stage, outline)| {
        let own = Vec::from_iter(details().flat_map(|(worker, all)| {
            all.stages.iter().filter(|it| it.stage == stage).map(move |it| (worker, it))
        }));
        let surveyed = details().flat_map(|(_, all)| &all.partitions).filter(|it| it.stage == stage);
        let mut partitions = partitions(&own, surveyed);
        if let Some(holder) = watermark.and_then(|it| it.held_by.as_ref()) {
            partitions.iter_mut().for_each(|it| {
                it.holds_watermark = (&it.topic, it.partition) == (&holder.topic, holder.partition)
            });
        }
        let lags = || partitions.iter().flat_map(|it| it.lag);
        StageView {
            outline,
            load: own.iter().map(|(_, it)| it.load).fold(Load::default(), together),
            lag: lags().next().map(|_| sums::total(lags())),
            checkpoints: (stage > 0).then(|| checkpoints(&partitions)),
            partitions,
        }
    };
    plan.outline().into_iter().enumerate().map(view).collect()
}

fn together(one: Load, other: Load) -> Load {
    Load {
        in_per_second: one.in_per_second + other.in_per_second,
        out_per_second: one.out_per_second + other.out_per_second,
        busy_percent: one.busy_percent.max(other.busy_percent),
        commit_percent: one.commit_percent.max(other.commit_percent),
        backpressure_percent: one.backpressure_percent.max(other.backpressure_percent),
    }
}

fn partitions<'a>(
    own: &[(&String, &'a StageDetails)],
    surveyed: impl Iterator<Item = &'a Progress>,
) -> Vec<PartitionView> {
    let mut all = BTreeMap::<_, PartitionView>::new();
    for Progress { topic, partition, offset, lag, watermark, idle, stalled_seconds, .. } in surveyed {
        let it = all.entry((topic, *partition)).or_default();
        (it.offset, it.lag, it.idle, it.stalled_seconds) = (*offset, *lag, *idle, *stalled_seconds);
        it.watermark = watermark.and_then(time);
    }
    for (worker, input) in
        own.iter().flat_map(|(worker, stage)| stage.inputs.iter().map(move |it| (*worker, it)))
    {
        let it = all.entry((&input.topic, input.partition)).or_default();
        (it.worker, it.wait, it.checkpoints) = (Some(worker.clone()), input.wait, input.checkpoints);
    }
    all.into_iter()
        .map(|((topic, partition), it)| PartitionView { topic: topic.clone(), partition, ..it })
        .collect()
}

fn checkpoints(shards: &[PartitionView]) -> CheckpointsView {
    let last = || shards.iter().flat_map(|it| it.checkpoints.last);
    CheckpointsView {
        shards: last().count(),
        newest: last().map(|it| it.ended).max().and_then(time),
        longest_seconds: last().map(|it| it.seconds).fold(0.0, f64::max),
        bytes: sums::total(last().map(|it| it.bytes)),
        failing_shards: shards.iter().filter(|it| it.checkpoints.failures > 0).count(),
    }
}

fn time(millis: i64) -> Option<Timestamp> {
    Timestamp::from_millisecond(millis).ok()
}
