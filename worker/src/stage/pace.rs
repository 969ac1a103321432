//! What a survey says about the source's partitions: which are idle, which holds the watermark
//! back, and which have run too far ahead of it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use culvert_plan::{EventTime, Plan};

use super::frames::ANNOUNCE_EVERY;
use super::{Bookmark, Input, Survey};
use crate::clock::Now;
use crate::shuffle::{Mark, Progress};

/// A watermark is announced only beside a survey this recent. So a record that was in Kafka any
/// longer is never passed by because its partition was taken for idle, or was not known.
const FRESH_FOR: Duration = Duration::from_secs(2);

/// A source partition of this worker's.
#[derive(Default)]
pub(super) struct Lane {
    pub bookmark: Bookmark,
    /// When it last had a record with a time. Tombstones and invalid records have none.
    silent_since: Option<Instant>,
    /// Records read since it was last seen near the slowest partition.
    pub lead: u64,
    pub is_ahead: bool,
    /// See [`super::Outbox::carried`].
    pub carried: [u64; 2],
    announced: Option<i64>,
}

impl Lane {
    pub fn new(bookmark: Bookmark) -> Lane {
        Lane { bookmark, ..Lane::default() }
    }

    pub fn move_to(&mut self, offset: i64) {
        self.bookmark.offset = self.bookmark.offset.max(offset);
    }

    /// For a record with a time, which has `reached` a watermark.
    #[inline]
    pub fn had_record(&mut self, reached: Option<i64>, now: Instant) {
        (self.bookmark.watermark, self.bookmark.idle) = (self.bookmark.watermark.max(reached), false);
        (self.silent_since, self.lead) = (Some(now), self.lead + 1);
    }
}

/// The active partition that is furthest behind.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Standing {
    pub held_by: Option<Input>,
    pub watermark: Option<i64>,
    pub idle: usize,
}

/// Where the last survey found a partition.
#[derive(Clone, Copy)]
struct Extent {
    offset: i64,
    end: i64,
}

pub(super) struct Pace {
    settings: EventTime,
    /// How far in event time a partition may be ahead of the slowest without counting as ahead.
    /// A live partition trails by up to `idleAfter`, one window is open anyway, and another
    /// worker's watermark is as old as its last commit.
    drift: i64,
    lead: u64,
    surveyed: Option<Now>,
    partitions: Vec<u32>,
    unread: Vec<(Input, i64)>,
    extents: BTreeMap<Input, Extent>,
    ticked: Option<Instant>,
    pub standing: Option<Standing>,
}

impl Pace {
    /// Only state that ends in event time has a use for one.
    pub fn new(plan: &Plan, lead: u64) -> Option<Pace> {
        let (reach, settings) =
            (plan.stateful.iter().filter_map(|step| step.reach_millis()).max()?, plan.time.clone()?);
        let drift = reach.max(settings.idle_after.as_millis() as i64)
            + settings.out_of_order_millis
            + 2 * plan.commit_interval.as_millis() as i64;
        let (partitions, unread, extents) = Default::default();
        Some(Pace {
            settings,
            drift,
            lead,
            surveyed: None,
            partitions,
            unread,
            extents,
            ticked: None,
            standing: None,
        })
    }

    pub fn observe(&mut self, survey: &Survey, lanes: &mut BTreeMap<Input, Lane>, now: Now) {
        if self.surveyed.is_none_or(|last| now.instant > last.instant + FRESH_FOR) {
            self.extents.clear();
        }
        (self.surveyed, self.partitions) = (Some(now), survey.partitions.clone());
        self.unread.clear();
        let (mut active, mut idle) = (Vec::new(), Vec::new());
        for (&input, seen) in &survey.inputs {
            let own = lanes.get_mut(&input);
            let (is_own, mut bookmark) =
                (own.is_some(), own.as_ref().map(|lane| lane.bookmark).or(seen.bookmark).unwrap_or_default());
            // It may have any records, so no watermark moves. But no other partition is paused for it.
            let Some(end) = seen.end else {
                self.surveyed = None;
                active.push((bookmark.watermark, input, false));
                continue;
            };
            let last = self.extents.insert(input, Extent { offset: bookmark.offset, end });
            let has_moved = last.is_some_and(|last| last.offset != bookmark.offset);
            // Under a steady flow, a partition is never quite at its end.
            let keeps_up = bookmark.offset >= last.map_or(end, |last| last.end.min(end));
            if let Some(lane) = own {
                self.look_at(lane, keeps_up, now);
                bookmark = lane.bookmark;
            }
            let has_unread = end > bookmark.offset;
            // An owner whose offset stands still may be frozen, with news of idleness on its way.
            if has_unread && (bookmark.idle || !is_own && !has_moved) {
                self.unread.push((input, end));
            }
            match bookmark.idle && (keeps_up || has_moved) {
                true => idle.push(bookmark.watermark),
                // Nothing is gained by waiting for a partition that has never had a record.
                false => active.push((bookmark.watermark, input, bookmark.watermark.is_some() || has_unread)),
            }
        }
        active.sort();
        let watermark =
            active.first().map_or(idle.iter().copied().max().flatten(), |(watermark, ..)| *watermark);
        self.standing = Some(Standing {
            held_by: active.first().map(|(_, input, _)| *input),
            watermark,
            idle: idle.len(),
        });

        let slowest = active.iter().find(|(_, _, is_awaited)| *is_awaited);
        let horizon = slowest.map_or(Some(i64::MAX), |(watermark, ..)| watermark.map(|it| it + self.drift));
        for lane in lanes.values_mut() {
            if lane.bookmark.watermark <= horizon {
                lane.lead = 0;
            }
            lane.is_ahead = lane.lead >= self.lead;
        }
    }

    fn look_at(&self, lane: &mut Lane, keeps_up: bool, now: Now) {
        let silence = now.instant - *lane.silent_since.get_or_insert(now.instant);
        if keeps_up && !self.settings.is_processing() {
            let Bookmark { watermark, clock, idle, .. } = &mut lane.bookmark;
            *idle |= silence >= self.settings.idle_after && !lane.is_ahead;
            let silence = if *idle { Duration::MAX } else { silence };
            *watermark = (*watermark).max(clock.at_end(&self.settings, silence, now.millis));
        }
    }

    /// What the shards are to be told. In processing time it moves the watermarks too.
    pub fn progress(&mut self, lanes: &mut BTreeMap<Input, Lane>, now: Now) -> Progress {
        let ticks = self.settings.is_processing()
            && self.ticked.is_none_or(|then| now.instant >= then + ANNOUNCE_EVERY);
        if ticks {
            self.ticked = Some(now.instant);
        }
        let fresh = self.surveyed.filter(|surveyed| now.instant <= surveyed.instant + FRESH_FOR);
        let marks = lanes.iter_mut().map(|(input, Lane { bookmark, announced, .. })| {
            bookmark.watermark = bookmark.watermark.max(ticks.then_some(now.millis));
            if let Some(surveyed) = fresh {
                let by_the_clock = surveyed.millis - self.settings.out_of_order_millis;
                let is_read = self.extents.get(input).is_some_and(|seen| bookmark.offset >= seen.end);
                let follows_clock = bookmark.idle && is_read && self.settings.close_when_idle;
                *announced =
                    bookmark.watermark.map(|own| if follows_clock { own.max(by_the_clock) } else { own });
            } else if !bookmark.idle {
                *announced = (*announced).min(bookmark.watermark);
            }
            (*input, Mark { watermark: *announced, idle_at: bookmark.idle.then_some(bookmark.offset) })
        });
        let marks = marks.collect();
        Progress { partitions: self.partitions.clone(), marks, unread: self.unread.clone() }
    }

    /// After a change of inputs, what it knows may be about others.
    pub fn distrust(&mut self) {
        self.surveyed = None;
    }
}
