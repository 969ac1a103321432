//! Session windows. A session runs from its first record to a gap after its last.

use std::collections::BTreeSet;

use culvert_state::{Changes, Db, StateError};
use serde::{Deserialize, Serialize};

use super::shelf::{Space, Stored, TIME_BYTES, malformed, text_of, time_key, time_of, timed};
use super::table::Table;
use super::{Emit, Logic, Outcome, Total, Totals, effort_of};
use crate::invalid::Stopped;
use crate::shuffle::{Frame, Group};

pub(super) const ENDS: u8 = b'e';

pub(super) struct Sessions {
    gap: i64,
    /// By group and end.
    open: Table<Session>,
    /// By end and group, which is the order in which they fire.
    ends: Table<()>,
    /// By group, a time inside their session, and value. So no merge has to move them.
    distinct: Table<()>,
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
            open: Table::load(space, b's')?,
            ends: Table::load(space, ENDS)?,
            distinct: Table::load(space, b'd')?,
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

    /// Returns how many entries it took.
    fn close(&mut self, db: &dyn Db, group: &[u8], end: i64, emit: Emit) -> Result<usize, Stopped> {
        let Session { start, mut totals, counts_distinct } =
            self.open.get(db, &within(group, end))?.ok_or_else(malformed)?;
        self.open.remove(within(group, end));
        let distinct =
            counts_distinct.then(|| self.distinct.scan(db, &within(group, start), &within(group, end)));
        let keys = distinct
            .into_iter()
            .flatten()
            .map(|entry| Ok(entry?.0.into_owned()))
            .collect::<Result<Vec<_>, StateError>>()?;
        let values = BTreeSet::from_iter(keys.iter().map(|key| &key[group.len() + TIME_BYTES..]));
        values.into_iter().for_each(|value| totals.count_one(value));
        emit(Outcome::Result(Total { window: Some(start..end), values: text_of(group)?, totals: &totals }))?;
        Ok(1 + keys.into_iter().map(|key| self.distinct.remove(key)).count())
    }
}

impl Logic for Sessions {
    fn add(&mut self, db: &dyn Db, frame: Frame, watermark: Option<i64>, emit: Emit) -> Result<(), Stopped> {
        for (Group { values, .. }, mut totals) in frame.partials {
            let (mut start, last) = totals.take_span().ok_or_else(malformed)?;
            let (group, mut end) = (values.as_bytes(), last + self.gap);
            if Some(start) < watermark {
                emit(Outcome::Late(Total { window: Some(start..end), values: &values, totals: &totals }))?;
                continue;
            }
            let touching = self.touching(db, group, start, end)?;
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
        }
        Ok(())
    }

    fn fire(&mut self, db: &dyn Db, watermark: i64, effort: usize, emit: Emit) -> Result<bool, Stopped> {
        let (mut due, mut planned, mut rest) = (Vec::new(), 0, None);
        for entry in self.ends.scan(db, &[], &timed(watermark, &[])) {
            let key = entry?.0.into_owned();
            if planned >= effort {
                rest = Some(key);
                break;
            }
            planned += effort_of(&key);
            due.push(key);
        }
        let mut spent = 0;
        for key in due {
            if spent >= effort {
                rest = Some(key);
                break;
            }
            spent += self.close(db, &key[TIME_BYTES..], time_of(&key)?, emit)?;
        }
        let more = rest.is_some();
        self.ends.drop_before(rest.unwrap_or_else(|| timed(watermark, &[])));
        Ok(more)
    }

    fn unsaved_bytes(&self) -> usize {
        self.open.bytes + self.ends.bytes + self.distinct.bytes
    }

    fn save(&mut self, changes: &mut dyn Changes) {
        self.open.save(changes);
        self.ends.save(changes);
        self.distinct.save(changes);
    }
}
