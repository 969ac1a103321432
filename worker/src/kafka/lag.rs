//! What successive looks at the broker say about a job's lag. Pure.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use culvert_plan::details::Progress;

/// A stage has a backlog if it has not yet read all that was there so long ago.
const BACKLOG: Duration = Duration::from_secs(5);
/// A partition with lag has stalled if it has not moved for so long.
const STALL: Duration = Duration::from_secs(10);

pub(super) struct LagWatch {
    /// Offsets move only at commits.
    slack: Duration,
    /// For each stage: the sum of its partitions' ends.
    earlier: VecDeque<(Instant, BTreeMap<usize, i64>)>,
    /// Since when, and at which offset, each partition with lag has stood.
    standing: BTreeMap<(usize, String, i32), (Instant, Option<i64>)>,
    pub has_backlog: bool,
}

impl LagWatch {
    pub fn new(commit_interval: Duration) -> LagWatch {
        LagWatch {
            slack: 2 * commit_interval,
            earlier: VecDeque::new(),
            standing: BTreeMap::new(),
            has_backlog: false,
        }
    }

    /// Marks the partitions that have stalled.
    pub fn observe(&mut self, partitions: &mut [Progress], now: Instant) {
        let (before, mut committed, mut ends) =
            (std::mem::take(&mut self.standing), BTreeMap::new(), BTreeMap::new());
        for it in partitions {
            let (offset, lag) = (it.offset.unwrap_or(0), it.lag.unwrap_or(0));
            *committed.entry(it.stage).or_insert(0) += offset;
            *ends.entry(it.stage).or_insert(0) += offset + lag.cast_signed();
            if lag > 0 {
                let key = (it.stage, it.topic.clone(), it.partition);
                let since =
                    before.get(&key).filter(|(_, then)| *then == it.offset).map_or(now, |(since, _)| *since);
                it.stalled_seconds =
                    Some(now - since).filter(|time| *time >= STALL + self.slack).map(|time| time.as_secs());
                self.standing.insert(key, (since, it.offset));
            }
        }
        let old = || self.earlier.pop_front_if(|(at, _)| now - *at >= BACKLOG + self.slack);
        if let Some((_, then)) = std::iter::from_fn(old).last() {
            self.has_backlog = then.iter().any(|(stage, end)| committed.get(stage) < Some(end));
        }
        self.earlier.push_back((now, ends));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_partition_that_has_lag_and_stands_still_has_stalled() {
        let (start, mut watch) = (Instant::now(), LagWatch::new(Duration::from_secs(1)));
        let mut look = |second, states: [(i64, u64); 3]| {
            let progress = |(partition, (offset, lag))| Progress {
                partition,
                offset: Some(offset),
                lag: Some(lag),
                ..Progress::default()
            };
            let mut partitions = Vec::from_iter((0..).zip(states).map(progress));
            watch.observe(&mut partitions, start + Duration::from_secs(second));
            (Vec::from_iter(partitions.iter().map(|it| it.stalled_seconds)), watch.has_backlog)
        };
        assert_eq!(look(0, [(5, 9), (5, 1), (5, 0)]), (vec![None; 3], false));
        assert_eq!(look(11, [(5, 9), (6, 1), (5, 0)]), (vec![None; 3], true));
        assert_eq!(look(12, [(5, 9), (7, 1), (5, 3)]), (vec![Some(12), None, None], true));
        assert_eq!(look(30, [(14, 1), (8, 0), (8, 0)]), (vec![None; 3], false));
    }
}
