//! Keeps one producer's fast clock from making the records of all the others late. Pure.
//!
//! A record's *stamp* is its Kafka timestamp, or its event time if that is later. While a partition's
//! stamps rise in small steps, each record raises the watermark at once. After a jump, the watermark
//! waits until later records or the worker's clock bear the jump out. Meanwhile the jump counts only
//! against records that are stamped after it. So where stamps never go back, each record is judged just
//! as if nothing had waited.

use std::time::Duration;

use culvert_plan::{EventTime, TimeSource};
use serde::{Deserialize, Serialize};

use super::event_time::written_at;
use super::passage::Item;

/// A step of up to `outOfOrder`, or of up to this, is no jump.
const LEAST_STEP_MILLIS: i64 = 1_000;
/// In a backlog, a jump is borne out by so many records over so long, or else by very many. A fast
/// producer's batch has many records too, but lasts no time.
const ENOUGH_RECORDS: u32 = 16;
const ENOUGH_MILLIS: i64 = 60_000;
const VERY_MANY_RECORDS: u32 = 10_000;
/// How old a record can be when a look at its partition finds it read.
const LIVE_MILLIS: i64 = 2_000;
/// At a partition's end, a jump to a time that has passed is borne out by a short silence, and any by a long one.
const SHORT_SILENCE: Duration = Duration::from_secs(1);
const LONG_SILENCE: Duration = Duration::from_secs(10);
/// Far from both real times and an overflow.
const LATEST_STAMP: i64 = 1 << 60;

/// It is stored with the partition's offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionClock {
    /// The highest stamp that has been borne out.
    #[serde(skip_serializing_if = "Option::is_none")]
    trusted: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    jump: Option<Jump>,
    /// The highest watermark of the jumps that later stamps went back from. Those may only have been stragglers.
    #[serde(skip_serializing_if = "Option::is_none")]
    doubted: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Jump {
    /// The stamp that it went to.
    to: i64,
    /// How many have come since.
    records: u32,
    /// How far small steps have led from there. Only this much is borne out with it.
    near: Reading,
    /// How far further jumps have led too.
    far: Reading,
}

/// The highest stamp of some records, and the watermark that they would give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Reading {
    stamp: i64,
    pub watermark: i64,
}

impl Reading {
    /// A record does not raise the watermark past its Kafka timestamp or the worker's clock, less `outOfOrder`.
    #[inline]
    pub fn of(settings: &EventTime, time: i64, item: &Item) -> Reading {
        let (ahead, written) = (zone_allowance(settings), written_at(item).min(LATEST_STAMP));
        Reading {
            stamp: written.max(time - ahead),
            watermark: time.min(written.min(item.now) + ahead) - settings.out_of_order_millis,
        }
    }

    fn max(self, other: Reading) -> Reading {
        Reading { stamp: self.stamp.max(other.stamp), watermark: self.watermark.max(other.watermark) }
    }
}

impl Jump {
    fn to(reading: Reading) -> Jump {
        Jump { to: reading.stamp, records: 0, near: reading, far: reading }
    }
}

fn zone_allowance(settings: &EventTime) -> i64 {
    if let TimeSource::Computed(it) = &settings.source { it.ahead_millis } else { 0 }
}

fn largest_step(settings: &EventTime) -> i64 {
    settings.out_of_order_millis.max(LEAST_STEP_MILLIS)
}

impl PartitionClock {
    pub fn is_unset(&self) -> bool {
        *self == PartitionClock::default()
    }

    /// The watermark of a jump that is not borne out yet, as far as it counts against this record.
    #[inline]
    pub(super) fn pending_for(&self, settings: &EventTime, time: i64, item: &Item) -> Option<i64> {
        let (Jump { near, far, .. }, Reading { stamp, .. }) = (self.jump?, Reading::of(settings, time, item));
        let before = [far, near].into_iter().find(|it| stamp + largest_step(settings) >= it.stamp)?;
        Some(before.watermark.min(stamp + zone_allowance(settings) - settings.out_of_order_millis))
    }

    /// Returns a watermark that the partition has now reached.
    #[inline]
    pub(super) fn observe(&mut self, settings: &EventTime, reading: Reading, now: i64) -> Option<i64> {
        let step = largest_step(settings);
        match self.trusted {
            Some(trusted) if reading.stamp <= trusted => {}
            // The clock that was trusted is still running, so a jump was another's.
            Some(trusted) if reading.stamp <= trusted + step => {
                self.trusted = Some(reading.stamp);
                self.drop_jump(now + step);
            }
            _ => return self.follow_jump(reading, step, now),
        }
        Some(reading.watermark)
    }

    fn follow_jump(&mut self, reading: Reading, step: i64, now: i64) -> Option<i64> {
        let Some(mut jump) = self.jump.filter(|jump| reading.stamp + step >= jump.to) else {
            self.drop_jump(now + step);
            self.jump = Some(Jump::to(reading));
            return None;
        };
        if reading.stamp <= jump.near.stamp + step {
            jump.near = jump.near.max(reading);
        }
        if reading.stamp + step < jump.far.stamp {
            self.doubt(jump.far, now + step);
            jump.far = jump.near;
        }
        (jump.far, jump.records) = (jump.far.max(reading), jump.records + 1);
        self.jump = Some(jump);
        let has_lasted = jump.records >= ENOUGH_RECORDS && reading.stamp >= jump.to + ENOUGH_MILLIS;
        (has_lasted || jump.records >= VERY_MANY_RECORDS).then(|| self.trust(jump))
    }

    #[inline]
    fn drop_jump(&mut self, latest: i64) {
        if let Some(Jump { near, far, .. }) = self.jump.take() {
            [near, far].into_iter().for_each(|reading| self.doubt(reading, latest));
        }
    }

    /// A stamp after `latest` is in the future, and so is wrong beyond doubt.
    fn doubt(&mut self, reading: Reading, latest: i64) {
        self.doubted = self.doubted.max((reading.stamp <= latest).then_some(reading.watermark));
    }

    fn trust(&mut self, Jump { near, far, .. }: Jump) -> i64 {
        (self.trusted, self.jump) = (Some(near.stamp), (far != near).then(|| Jump::to(far)));
        near.watermark
    }

    /// For a partition that has been read to its end, and has had no record for `silence`. Whatever comes
    /// next is written later than `now`. Returns a watermark that the partition has now reached.
    pub(super) fn at_end(&mut self, settings: &EventTime, silence: Duration, now: i64) -> Option<i64> {
        let (step, is_long) = (largest_step(settings), silence >= LONG_SILENCE);
        let mut reached = self.doubted.take_if(|_| is_long);
        while let Some(jump) = self.jump {
            let (has_passed, is_live) = (jump.to <= now + step, jump.far.stamp >= now - step - LIVE_MILLIS);
            if !(is_long || has_passed && (is_live || silence >= SHORT_SILENCE)) {
                break;
            }
            reached = reached.max(Some(self.trust(jump)));
            if !has_passed {
                self.trusted = Some(now);
            }
        }
        reached
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_800_000_000_000;
    const SETTINGS: EventTime = EventTime {
        source: TimeSource::KafkaTimestamp,
        out_of_order_millis: 5_000,
        idle_after: Duration::from_secs(60),
        close_when_idle: false,
    };

    #[derive(Default)]
    struct Partition {
        clock: PartitionClock,
        watermark: Option<i64>,
    }

    impl Partition {
        /// Returns the watermark that the record is judged by.
        fn read(&mut self, time: i64, timestamp: i64) -> Option<i64> {
            let item = &Item { timestamp: Some(timestamp), now: NOW, ..Item::default() };
            let judged = self.watermark.max(self.clock.pending_for(&SETTINGS, time, item));
            let reached = self.clock.observe(&SETTINGS, Reading::of(&SETTINGS, time, item), NOW);
            self.watermark = self.watermark.max(reached);
            judged
        }

        fn rest(&mut self, seconds: u64) -> Option<i64> {
            self.watermark =
                self.watermark.max(self.clock.at_end(&SETTINGS, Duration::from_secs(seconds), NOW));
            self.watermark
        }
    }

    #[test]
    fn where_timestamps_never_go_back_a_record_is_judged_by_all_before_it() {
        for spacing in [1, 700, 6_000, 90_000] {
            let (mut partition, mut highest) = (Partition::default(), None);
            for index in 0..500 {
                let written = NOW - 1000 * spacing + index * spacing + index / 100 * 50 * spacing;
                let time = written - index * 7919 % 200_000;
                assert_eq!(partition.read(time, written), highest, "{spacing} {index}");
                highest = highest.max(Some(time - 5_000));
            }
            assert_eq!(partition.rest(1), highest);
        }
    }

    #[test]
    fn no_share_or_run_of_fast_records_makes_a_good_one_late_in_a_backlog() {
        // So many fast records, in every so many.
        for (fast, period) in [(1, 20), (1, 2), (9, 10), (300, 1000)] {
            for (spacing, ahead, latency) in
                [(30, 120_000, 0), (30, 20_000, 30_000), (30, 86_400_000, 0), (7_000, 600_000, 60_000)]
            {
                if fast * spacing > ENOUGH_MILLIS {
                    continue;
                }
                let mut partition = Partition::default();
                for index in 0..20_000 {
                    let written = NOW - (20_000 - index) * spacing;
                    let (time, case) = (written - latency - index % 4 * 1000, (fast, spacing, ahead, index));
                    match index % period < fast {
                        true => drop(partition.read(time + ahead, written + ahead)),
                        false => assert!(partition.read(time, written) <= Some(time), "{case:?}"),
                    }
                }
                assert!(
                    partition.watermark > Some(NOW - 180_000 - 50 * spacing - latency),
                    "it has stood still"
                );
            }
        }
    }

    #[test]
    fn a_time_ahead_of_a_right_timestamp_is_a_jump_too() {
        let mut partition = Partition::default();
        for written in (NOW - 200_000..NOW).step_by(100) {
            partition.read(written + 50_000, written);
            assert!(partition.read(written - 20_000, written) < Some(written - 20_000));
        }
    }

    #[test]
    fn the_end_of_a_partition_bears_out_the_present_at_once_and_the_rest_after_a_silence() {
        let mut partition = Partition::default();
        partition.read(NOW - 900_000, NOW - 900_000);
        assert_eq!((partition.rest(0), partition.rest(1)), (None, Some(NOW - 905_000)));
        [300_000, 600_000].into_iter().for_each(|ago| _ = partition.read(NOW - ago, NOW - ago));
        assert_eq!((partition.rest(9), partition.rest(10)), (Some(NOW - 605_000), Some(NOW - 305_000)));
        partition.read(NOW - 1_000, NOW - 1_000);
        assert_eq!(partition.rest(0), Some(NOW - 6_000));
        partition.read(NOW + 120_000, i64::MAX);
        assert_eq!((partition.rest(9), partition.rest(10)), (Some(NOW - 6_000), Some(NOW - 5_000)));
    }
}
