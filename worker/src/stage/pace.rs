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
    /// Since when, and at which offset, it has had nothing to read.
    empty: Option<(Instant, i64)>,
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
        if offset > self.bookmark.offset {
            (self.bookmark.offset, self.bookmark.idle) = (offset, false);
        }
    }
}

/// The active partition that is furthest behind.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Standing {
    pub held_by: Option<Input>,
    pub watermark: Option<i64>,
    pub idle: usize,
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
    offsets: BTreeMap<Input, i64>,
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
        let (partitions, unread, offsets) = Default::default();
        Some(Pace {
            settings,
            drift,
            lead,
            surveyed: None,
            partitions,
            unread,
            offsets,
            ticked: None,
            standing: None,
        })
    }

    pub fn observe(&mut self, survey: &Survey, lanes: &mut BTreeMap<Input, Lane>, now: Now) {
        if self.surveyed.is_none_or(|last| now.instant > last.instant + FRESH_FOR) {
            self.offsets.clear();
        }
        (self.surveyed, self.partitions) = (Some(now), survey.partitions.clone());
        self.unread.clear();
        let (mut active, mut idle) = (Vec::new(), Vec::new());
        for (&input, seen) in &survey.inputs {
            let own = lanes.get_mut(&input).map(|lane| self.look_at(lane, seen.end, now.instant));
            let bookmark = own.or(seen.bookmark).unwrap_or_default();
            let has_unread = seen.end > bookmark.offset;
            // An owner whose offset stands still may be frozen, with news of idleness on its way.
            let has_moved =
                self.offsets.insert(input, bookmark.offset).is_some_and(|last| last != bookmark.offset);
            self.unread.extend(
                (own.is_none() && has_unread && (bookmark.idle || !has_moved)).then_some((input, seen.end)),
            );
            match bookmark.idle && !has_unread {
                true => idle.push(bookmark.watermark),
                false => active.push((bookmark.watermark, input, has_unread)),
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

        // Nothing is gained by waiting for a partition that has never had a record.
        let slowest = active.iter().find(|(watermark, _, has_unread)| watermark.is_some() || *has_unread);
        let horizon = slowest.map_or(Some(i64::MAX), |(watermark, ..)| watermark.map(|it| it + self.drift));
        for lane in lanes.values_mut() {
            if lane.bookmark.watermark <= horizon {
                lane.lead = 0;
            }
            lane.is_ahead = lane.lead >= self.lead;
        }
    }

    fn look_at(&self, lane: &mut Lane, end: i64, now: Instant) -> Bookmark {
        let offset = lane.bookmark.offset;
        let is_empty = end <= offset && !lane.is_ahead && !self.settings.is_processing();
        lane.empty = is_empty.then(|| lane.empty.filter(|(_, at)| *at == offset).unwrap_or((now, offset)));
        lane.bookmark.idle = lane
            .empty
            .is_some_and(|(since, _)| lane.bookmark.idle || now >= since + self.settings.idle_after);
        lane.bookmark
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
                let follows_clock = bookmark.idle && self.settings.close_when_idle;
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
