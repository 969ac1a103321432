//! Session windows. A session runs from its first record to a gap after its last.
//!
//! A straggler, which is a record behind its partition's watermark, may join only the sessions that this
//! watermark has not ended. So that neither batches nor other partitions' speed decide which those are, it waits
//! until the shard's watermark is as far. Stragglers are then judged in the order of their watermarks,
//! partitions and offsets, each after the sessions that its watermark has ended were closed. A record that is
//! on time touches no such session, so it need not wait.

use std::ops::Range;

use culvert_state::{Changes, Db, StateError};
use serde::{Deserialize, Serialize};

use super::shelf::{
    Space, Stored, TIME_BYTES, input_key, just_after, malformed, text_of, time_key, time_of, timed,
};
use super::table::Table;
use super::{Emit, Frontier, Logic, Outcome, Total, Totals, effort_of, spend};
use crate::invalid::Stopped;
use crate::shuffle::{Frame, Group, LateRecord, Partial, Straggler};

pub(super) const ENDS: u8 = b'e';
pub(super) const WAITING: u8 = b'h';
/// What comes before the group in a key of [`Sessions::waiting`].
pub(super) const TURN_BYTES: usize = 4 * TIME_BYTES;

pub(super) struct Sessions {
    gap: i64,
    /// Whether its inputs are the source's partitions, each of which then sends its stragglers in order.
    follows_source: bool,
    /// By group and end.
    open: Table<Session>,
    /// By end and group, which is the order in which they fire.
    ends: Table<()>,
    /// By group, a time inside their session, and value. So no merge has to move them.
    distinct: Table<()>,
    /// The last keys of `distinct` that the closing session has gathered, and has counted. They only
    /// save passing over deleted ones again.
    closing: [Vec<u8>; 2],
    /// By watermark, partition, offset, time and group.
    waiting: Table<Waiting>,
}

/// What one straggler has for one group, which `explode` can make several rows.
#[derive(Clone, Serialize, Deserialize)]
struct Waiting {
    totals: Totals,
    records: u64,
    if_late: Vec<LateRecord>,
    bytes: usize,
}

impl Stored for Waiting {
    fn heap_bytes(&self) -> usize {
        self.bytes
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Session {
    start: i64,
    totals: Totals,
    counts_distinct: bool,
}

impl Stored for Session {
    fn heap_bytes(&self) -> usize {
        self.totals.heap_bytes()
    }
}

fn within(group: &[u8], time: i64) -> Vec<u8> {
    [group, &time_key(time)].concat()
}

impl Sessions {
    pub fn load(space: Space, gap: i64) -> Result<Sessions, StateError> {
        Ok(Sessions {
            gap,
            follows_source: space.step == 0,
            open: Table::load(space, b's')?,
            ends: Table::load(space, ENDS)?,
            distinct: Table::load(space, b'd')?,
            closing: Default::default(),
            waiting: Table::load(space, WAITING)?,
        })
    }

    /// The open sessions of a group that touch the time from `start` to `end`, each with its end.
    fn touching(
        &self,
        db: &dyn Db,
        group: &[u8],
        start: i64,
        end: i64,
    ) -> Result<Vec<(i64, Session)>, StateError> {
        let mut found = Vec::new();
        for entry in self.open.scan(db, &within(group, start), &within(group, i64::MAX)) {
            let (key, session) = entry?;
            if session.start > end {
                break;
            }
            found.push((time_of(&key[group.len()..])?, session.into_owned()));
        }
        Ok(found)
    }

    /// Adds `totals` to the session that they start or join, and returns its end. Returns `None` if that
    /// would end before `watermark`.
    fn join(
        &mut self,
        db: &dyn Db,
        group: &[u8],
        Range { mut start, mut end }: Range<i64>,
        totals: &mut Totals,
        watermark: Option<i64>,
    ) -> Result<Option<i64>, StateError> {
        let touching = self.touching(db, group, start, end)?;
        if touching.is_empty() && Some(end) < watermark {
            return Ok(None);
        }
        let mut totals = std::mem::take(totals);
        start = touching.first().map_or(start, |(_, first)| first.start.min(start));
        let distinct = totals.take_distinct(&within(group, start));
        let mut counts_distinct = distinct.into_iter().map(|key| self.distinct.put(key, ())).count() > 0;
        for (other_end, other) in touching {
            totals.add(&other.totals);
            (end, counts_distinct) = (end.max(other_end), counts_distinct || other.counts_distinct);
            self.open.remove(within(group, other_end));
            self.ends.remove(timed(other_end, group));
        }
        self.open.put_new(within(group, end), Session { start, totals, counts_distinct });
        self.ends.put_new(timed(end, group), ());
        Ok(Some(end))
    }

    fn hold(&mut self, db: &dyn Db, straggler: Straggler, watermark: Option<i64>) -> Result<(), StateError> {
        let Straggler { values, totals, records, time, origin, if_late, .. } = straggler;
        let watermark = straggler.watermark.max(watermark.unwrap_or(i64::MIN));
        let turn = [time_key(watermark), input_key(origin.input), time_key(origin.offset), time_key(time)];
        self.waiting.update(db, [turn.as_flattened(), values.as_bytes()].concat(), |stored| {
            let bytes = totals.heap_bytes() + if_late.as_ref().map_or(0, LateRecord::weight);
            match stored {
                Some(waiting) => {
                    waiting.totals.add(&totals);
                    waiting.if_late.extend(if_late);
                    waiting.records += records;
                    waiting.bytes += bytes;
                }
                None => *stored = Some(Waiting { totals, records, if_late: Vec::from_iter(if_late), bytes }),
            }
        })
    }

    /// The key of `waiting` before which no straggler is still to come.
    fn due_before(&self, Frontier { watermark, held_by, .. }: Frontier) -> Vec<u8> {
        match held_by {
            _ if !self.follows_source => timed(watermark, &[]),
            Some(input) => timed(watermark, &[&input_key(input)[..], &[u8::MAX; TIME_BYTES]].concat()),
            None => timed(watermark, &[u8::MAX]),
        }
    }

    /// Returns the end of the session that it is now in, unless it was late.
    fn judge(
        &mut self,
        db: &dyn Db,
        key: &[u8],
        waiting: Waiting,
        emit: Emit,
    ) -> Result<Option<i64>, Stopped> {
        let (time, group) = (time_of(&key[TURN_BYTES - TIME_BYTES..])?, &key[TURN_BYTES..]);
        let (window, Waiting { mut totals, records, if_late, .. }) = (time..time + self.gap, waiting);
        let end = self.join(db, group, window.clone(), &mut totals, Some(time_of(key)?))?;
        if end.is_none() && if_late.is_empty() {
            emit(Outcome::Late(
                Total { window: Some(window), values: text_of(group)?, totals: &totals },
                records,
            ))?;
        } else if end.is_none() {
            for (index, record) in if_late.iter().enumerate() {
                emit(Outcome::LateRecord(record, if index == 0 { records } else { 0 }))?;
            }
        }
        Ok(end)
    }

    /// Closes the sessions that end before `time`. Returns whether it has closed all before `effort` ran out.
    fn close_before(
        &mut self,
        db: &dyn Db,
        time: i64,
        effort: &mut usize,
        emit: Emit,
    ) -> Result<bool, Stopped> {
        let due = self.ends.first_entries(db, (&[], &timed(time, &[])), *effort)?;
        let may_be_more = due.iter().map(|(key, ())| effort_of(key.len())).sum::<usize>() >= (*effort).max(1);
        let mut rest = due.last().filter(|_| may_be_more).map(|(key, ())| just_after(key));
        for (key, ()) in due {
            if *effort == 0 || !self.close(db, &key[TIME_BYTES..], time_of(&key)?, effort, emit)? {
                rest = Some(key);
                break;
            }
        }
        let is_done = rest.is_none();
        self.ends.drop_before(rest.unwrap_or_else(|| timed(time, &[])));
        Ok(is_done)
    }

    /// Returns whether it has closed the session before `effort` ran out.
    fn close(
        &mut self,
        db: &dyn Db,
        group: &[u8],
        end: i64,
        effort: &mut usize,
        emit: Emit,
    ) -> Result<bool, Stopped> {
        let mut session = self.open.get(db, &within(group, end))?.ok_or_else(malformed)?;
        let window = session.start..end;
        if session.counts_distinct && !self.count_distinct(db, group, &window, &mut session.totals, effort)? {
            self.open.put(within(group, end), session);
            return Ok(false);
        }
        self.open.remove(within(group, end));
        spend(effort, group.len());
        emit(Outcome::Result(Total {
            window: Some(window),
            values: text_of(group)?,
            totals: &session.totals,
        }))?;
        Ok(true)
    }

    /// Gathers a session's values under its start, where equal ones become one, and then takes each out
    /// and counts it. Returns whether it has counted all before `effort` ran out.
    fn count_distinct(
        &mut self,
        db: &dyn Db,
        group: &[u8],
        window: &Range<i64>,
        totals: &mut Totals,
        effort: &mut usize,
    ) -> Result<bool, StateError> {
        let [first, later, end] =
            [window.start, window.start + 1, window.end].map(|time| within(group, time));
        for (is_gathered, from, to) in [(false, &later, &end), (true, &first, &later)] {
            let last = &mut self.closing[usize::from(is_gathered)];
            for (key, ()) in self.distinct.first_entries(db, (from.max(last), to), *effort)? {
                match is_gathered {
                    true => totals.count_one(&key[first.len()..]),
                    false => self.distinct.put([&first, &key[first.len()..]].concat(), ()),
                }
                spend(effort, key.len());
                last.clone_from(&key);
                self.distinct.remove(key);
            }
            if *effort == 0 {
                return Ok(false);
            }
        }
        self.closing = Default::default();
        Ok(true)
    }
}

impl Logic for Sessions {
    fn add(&mut self, db: &dyn Db, frame: Frame, watermark: Option<i64>, emit: Emit) -> Result<(), Stopped> {
        for Partial { group: Group { values, .. }, mut totals, records } in frame.partials {
            let (start, last) = totals.take_span().ok_or_else(malformed)?;
            let window = start..last + self.gap;
            if frame.is_version_1 && Some(start) < watermark
                || self.join(db, values.as_bytes(), window.clone(), &mut totals, watermark)?.is_none()
            {
                emit(Outcome::Late(
                    Total { window: Some(window), values: &values, totals: &totals },
                    records,
                ))?;
            }
        }
        Ok(frame.stragglers.into_iter().try_for_each(|straggler| self.hold(db, straggler, watermark))?)
    }

    fn fire(
        &mut self,
        db: &dyn Db,
        frontier: Frontier,
        mut effort: usize,
        emit: Emit,
    ) -> Result<bool, Stopped> {
        let due = self.waiting.first_entries(db, (&[], &self.due_before(frontier)), effort)?;
        if due.is_empty() {
            self.waiting.drop_before(timed(frontier.watermark, &[]));
            return Ok(!self.close_before(db, frontier.watermark, &mut effort, emit)?);
        }
        // No session ends before this, which saves most stragglers a look.
        let mut first_end = i64::MIN;
        for (key, waiting) in due {
            let watermark = time_of(&key)?;
            if first_end < watermark {
                if !self.close_before(db, watermark, &mut effort, emit)? {
                    break;
                }
                let next = self.ends.scan(db, &[], &timed(frontier.watermark, &[])).next();
                first_end = next.map_or(Ok(frontier.watermark), |entry| time_of(&entry?.0))?;
            }
            first_end = first_end.min(self.judge(db, &key, waiting, emit)?.unwrap_or(i64::MAX));
            self.waiting.drop_before(timed(watermark, &[]));
            self.waiting.remove(key);
        }
        Ok(true)
    }

    fn unsaved_bytes(&self) -> usize {
        self.open.bytes + self.ends.bytes + self.distinct.bytes + self.waiting.bytes
    }

    fn save(&mut self, changes: &mut dyn Changes) {
        self.open.save(changes);
        self.ends.save(changes);
        self.distinct.save(changes);
        self.waiting.save(changes);
    }
}
