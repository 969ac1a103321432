//! `deduplicate` with `keep: Earliest`: records wait for the watermark, and so are compared in the order of their times.

use culvert_state::{Changes, Db, StateError};

use super::seen::Seen;
use super::shelf::{Space, Stored, time_of, timed};
use super::table::Table;
use super::{Emit, Logic, Outcome, effort_of};
use crate::invalid::Stopped;
use crate::shuffle::{Carried, Frame};

pub(super) struct Earliest {
    seen: Seen,
    /// By the time at which each is due, and its key.
    held: Table<Carried>,
}

impl Stored for Carried {
    fn heap_bytes(&self) -> usize {
        self.weight()
    }
}

impl Earliest {
    pub fn load(space: Space, within: i64) -> Result<Earliest, StateError> {
        Ok(Earliest { seen: Seen::load(space, within)?, held: Table::load(space, b'h')? })
    }
}

impl Logic for Earliest {
    fn add(&mut self, db: &dyn Db, frame: Frame, watermark: Option<i64>, emit: Emit) -> Result<(), Stopped> {
        for record in frame.records {
            // A late one is not lost. It comes after all that its partition's watermark had passed.
            let due = record.watermark.max(watermark).map_or(record.time, |it| it.max(record.time));
            let key = timed(due, record.by.as_bytes());
            if record.by.is_empty() {
                emit(Outcome::Kept(&record))?;
            } else if self.held.get(db, &key)?.is_none() {
                self.held.put_new(key, record);
            }
        }
        Ok(())
    }

    fn fire(&mut self, db: &dyn Db, watermark: i64, effort: usize, emit: Emit) -> Result<bool, Stopped> {
        let (end, mut spent, mut rest) = (timed(watermark, &[]), 0, None);
        for entry in self.held.scan(db, &[], &end) {
            let (key, record) = entry?;
            if spent >= effort {
                rest = Some(key.into_owned());
                break;
            }
            spent += effort_of(record.text.as_bytes());
            self.seen.offer(db, &record, Some(time_of(&key)?), emit)?;
        }
        let more = rest.is_some();
        self.held.drop_before(rest.unwrap_or(end));
        Ok(more || self.seen.fire(db, watermark, effort, emit)?)
    }

    fn unsaved_bytes(&self) -> usize {
        self.held.bytes + self.seen.unsaved_bytes()
    }

    fn save(&mut self, changes: &mut dyn Changes) {
        self.held.save(changes);
        self.seen.save(changes);
    }
}
