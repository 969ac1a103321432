//! How many workers a job has, and why.

use std::time::Duration;

use culvert_crds::ScalingStatus;
use culvert_plan::Workers;
use culvert_plan::protocol::SourceReport;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::decide::Pass;

/// Of the busiest worker's time, in percent. A count is chosen for the second, so that no change
/// brings the load near the other threshold.
const OVERLOADED: u32 = 80;
const AIM: u32 = 50;

/// Counts that give each worker nearly the same share of `units`, and the ends of the range. One
/// that does not lighten the fullest worker is of no use.
fn even_counts(units: u32, min: u32, max: u32) -> Vec<u32> {
    let useful = Vec::from_iter(
        (min..=max).filter(|&count| count == min || units.div_ceil(count) < units.div_ceil(count - 1)),
    );
    let is_even = |count: u32| u64::from(count * units.div_ceil(count)) * 100 <= u64::from(units) * 115;
    useful
        .iter()
        .copied()
        .filter(|&count| count == min || is_even(count) || Some(&count) == useful.last())
        .collect()
}

impl Pass<'_> {
    pub(super) fn scale(&mut self) {
        let mut scaling = self.status.scaling.clone();
        let source = self.reports().find_map(|worker| worker.source);
        if let Some(source) = source {
            let bounded = |count: u32| count.min(1_000_000).cast_signed();
            (scaling.partitions, scaling.shards) = (bounded(source.partitions), bounded(source.shards));
        }
        // A rebalance would spoil a savepoint.
        let Some(plan) = self.plan().filter(|_| self.status.hold.is_none()) else { return };
        let units = scaling.partitions.max(scaling.shards).unsigned_abs();
        let unit = if scaling.shards > scaling.partitions { "shards" } else { "partitions" };
        let since = [scaling.overloaded_since.take(), scaling.underused_since.take()];
        let (workers, reason, message) = match plan.workers {
            _ if units == 0 => {
                (1, "PartitionsUnknown", "one worker runs until it has counted the partitions".to_owned())
            }
            Workers::Fixed(least) | Workers::ByLoad { min: least, .. } if least > units => (
                units,
                "LimitedByPartitions",
                format!("{least} were asked for, but there are only {units} {unit}"),
            ),
            Workers::Fixed(count) if units.is_multiple_of(count) => {
                (count, "Fixed", format!("each has {} of the {units} {unit}", units / count))
            }
            Workers::Fixed(count) => {
                let even = Vec::from_iter((1..=units.min(1000)).filter(|it| units.is_multiple_of(*it)));
                (
                    count,
                    "Uneven",
                    format!(
                        "{units} {unit} do not spread evenly over {count} workers; they do over {even:?}"
                    ),
                )
            }
            Workers::ByLoad { min, max, up_after, down_after } => {
                let counts = even_counts(units, min, max.min(units));
                return self.follow_load(scaling, since, (&counts, units), source, [up_after, down_after]);
            }
        };
        self.status.scaling =
            ScalingStatus { workers: workers.cast_signed(), reason: reason.to_owned(), message, ..scaling };
    }

    /// Messages hold figures only of the moment of a change, so that a steady load writes no status.
    fn follow_load(
        &mut self,
        mut scaling: ScalingStatus,
        [overloaded_since, underused_since]: [Option<Time>; 2],
        (counts, units): (&[u32], u32),
        source: Option<SourceReport>,
        [up_after, down_after]: [Duration; 2],
    ) {
        let (current, most) = (scaling.workers.unsigned_abs(), counts[counts.len() - 1]);
        let busy = self.reports().map(|worker| worker.busy_percent).max().unwrap_or(0).min(100);
        let source = source.filter(|_| self.is_steady() && self.status.upgrade.is_none());
        let enough = || {
            let suffices = |count: &u32| busy * units.div_ceil(*count) <= AIM * units.div_ceil(current);
            counts.iter().copied().find(suffices).unwrap_or(most)
        };
        let change = match source {
            _ if !counts.contains(&current) || !is_by_load(&scaling.reason) => {
                let count = counts.iter().copied().find(|count| *count >= current).unwrap_or(most);
                Some((
                    count,
                    IN_RANGE,
                    format!("it is the nearest count in the range that spreads {units} partitions well"),
                ))
            }
            Some(source) if busy >= OVERLOADED && source.has_backlog && current == most => {
                (scaling.reason != AT_MOST).then(|| {
                    (
                        most,
                        AT_MOST,
                        "the workers fall behind, and neither parallelism.max nor the partitions allow more"
                            .to_owned(),
                    )
                })
            }
            Some(source) if busy >= OVERLOADED && source.has_backlog => {
                let since = scaling.overloaded_since.insert(overloaded_since.unwrap_or(self.time()));
                let message = format!(
                    "with {current}, the busiest was busy {busy}% of the time, and the lag was {}",
                    source.lag
                );
                (self.age(since) >= up_after).then(|| (enough(), SCALED_UP, message))
            }
            Some(source) if !source.has_backlog && enough() < current => {
                let since = scaling.underused_since.insert(underused_since.unwrap_or(self.time()));
                let message = format!(
                    "with {current}, the busiest was busy {busy}% of the time, and there was no backlog"
                );
                // One step, as only that much is known to have been enough all the while.
                let lower = counts.iter().copied().rfind(|count| *count < current).unwrap_or(current);
                (self.age(since) >= down_after).then_some((lower, SCALED_DOWN, message))
            }
            Some(source) if scaling.reason == AT_MOST && !source.has_backlog => {
                Some((current, IN_RANGE, "the workers keep up".to_owned()))
            }
            _ => None,
        };
        if let Some((workers, reason, message)) = change {
            (scaling.overloaded_since, scaling.underused_since) = (None, None);
            (scaling.workers, scaling.reason, scaling.message) =
                (workers.cast_signed(), reason.to_owned(), message);
        }
        self.status.scaling = scaling;
    }
}

const IN_RANGE: &str = "InRange";
const AT_MOST: &str = "AtMaximum";
const SCALED_UP: &str = "ScaledUp";
const SCALED_DOWN: &str = "ScaledDown";

fn is_by_load(reason: &str) -> bool {
    [IN_RANGE, AT_MOST, SCALED_UP, SCALED_DOWN].contains(&reason)
}

#[test]
fn counts_are_those_that_spread_partitions_evenly() {
    assert_eq!(even_counts(12, 1, 12), [1, 2, 3, 4, 6, 12]);
    assert_eq!(even_counts(6, 1, 5), [1, 2, 3]);
    assert_eq!(even_counts(7, 1, 7), [1, 2, 4, 7]);
    assert_eq!(even_counts(10, 1, 4), [1, 2, 4], "the last is better than none");
    assert_eq!(even_counts(6, 4, 6), [4, 6]);
}
