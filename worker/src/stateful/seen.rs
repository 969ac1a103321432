//! `deduplicate`: the times of the records that were kept.
//!
//! Time is cut into stretches as long as `within`. A key has one time in each, a duplicate lies in
//! its own stretch or a neighbour, and a stretch is dropped whole.

use culvert_state::{Changes, Db, StateError};

use super::shelf::{Space, timed};
use super::table::Table;
use super::{Emit, Logic, Outcome};
use crate::invalid::Stopped;
use crate::shuffle::{Carried, Frame};

pub(super) struct Seen {
    within: i64,
    kept: Table<i64>,
}

impl Seen {
    pub fn load(space: Space, within: i64) -> Result<Seen, StateError> {
        Ok(Seen { within, kept: Table::load(space, b'k')? })
    }

    fn key(&self, time: i64, record: &Carried) -> Vec<u8> {
        timed(time.div_euclid(self.within), record.by.as_bytes())
    }

    fn is_remembered(&self, time: i64, watermark: Option<i64>) -> bool {
        Some(time + self.within) > watermark
    }

    fn is_duplicate(&self, db: &dyn Db, record: &Carried) -> Result<bool, StateError> {
        for near in [0, -self.within, self.within] {
            // By the record's own watermark: the shard's depends on how the batches fell.
            let counts = |kept: i64| {
                (kept - record.time).abs() < self.within && self.is_remembered(kept, record.watermark)
            };
            if self.kept.get(db, &self.key(record.time + near, record))?.is_some_and(counts) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives `record` out unless it is a duplicate. Nothing that `watermark` has ended is remembered.
    pub fn offer(
        &mut self,
        db: &dyn Db,
        record: &Carried,
        watermark: Option<i64>,
        emit: Emit,
    ) -> Result<(), Stopped> {
        // Records that all lack their id are not thereby the same.
        let has_id = !record.by.is_empty();
        if has_id && self.is_duplicate(db, record)? {
            return Ok(());
        }
        if has_id && self.is_remembered(record.time, watermark.max(record.watermark)) {
            self.kept.put(self.key(record.time, record), record.time);
        }
        emit(Outcome::Kept(record))
    }
}

impl Logic for Seen {
    fn add(&mut self, db: &dyn Db, frame: Frame, watermark: Option<i64>, emit: Emit) -> Result<(), Stopped> {
        frame.records.iter().try_for_each(|record| self.offer(db, record, watermark, emit))
    }

    fn fire(&mut self, _: &dyn Db, watermark: i64, _: usize, _: Emit) -> Result<bool, Stopped> {
        self.kept.drop_before(timed((watermark - self.within).div_euclid(self.within), &[]));
        Ok(false)
    }

    fn unsaved_bytes(&self) -> usize {
        self.kept.bytes
    }

    fn save(&mut self, changes: &mut dyn Changes) {
        self.kept.save(changes);
    }
}
