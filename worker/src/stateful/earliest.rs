//! `deduplicate` with `keep: Earliest`: records wait for the watermark, and so are compared in the order of their times.

use culvert_state::{Changes, Db, StateError};

use super::seen::{Expiry, Seen};
use super::shelf::{Space, Stored, TIME_BYTES, input_key, time_key, time_of, timed};
use super::table::Table;
use super::{Emit, Frontier, Logic, Outcome, effort_of};
use crate::invalid::Stopped;
use crate::shuffle::{Carried, Frame};

pub(super) struct Earliest {
    seen: Seen,
    /// By the time at which each is due, its key, and its [`place`] among the others of that key.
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

/// Late records come after those that are on time, and keep the order of their partitions. Two that are on
/// time and due together have one place, which the first to arrive keeps: the other is its duplicate.
fn place(record: &Carried) -> [[u8; 8]; 4] {
    let (Carried { origin, time, .. }, due) = (record, due(record));
    match *time < due {
        true => [time_key(due), input_key(origin.input), time_key(origin.offset), time_key(*time)],
        false => [time_key(due), [0; 8], [0; 8], [0; 8]],
    }
}

fn due(record: &Carried) -> i64 {
    record.watermark.map_or(record.time, |watermark| watermark.max(record.time))
}

impl Logic for Earliest {
    fn add(&mut self, db: &dyn Db, frame: Frame, watermark: Option<i64>, emit: Emit) -> Result<(), Stopped> {
        for record in frame.records {
            let mut key = timed(due(&record).max(watermark.unwrap_or(i64::MIN)), record.by.as_bytes());
            if !frame.is_version_1 {
                key.extend(place(&record).as_flattened());
            }
            if record.by.is_empty() {
                emit(Outcome::Kept(&record))?;
            } else if self.held.get(db, &key)?.is_none() {
                self.held.put_new(key, record);
            }
        }
        Ok(())
    }

    fn fire(&mut self, db: &dyn Db, frontier: Frontier, effort: usize, emit: Emit) -> Result<bool, Stopped> {
        let (end, mut spent, mut rest) = (timed(frontier.watermark, &[]), 0, None);
        for entry in self.held.scan(db, &[], &end) {
            let (key, record) = entry?;
            if spent >= effort {
                rest = Some(key.into_owned());
                break;
            }
            spent += effort_of(record.text.len());
            let has_place = key.len() > TIME_BYTES + record.by.len();
            let expiry = if has_place { Expiry::Own } else { Expiry::Version1(Some(time_of(&key)?)) };
            self.seen.offer(db, &record, expiry, emit)?;
        }
        let more = rest.is_some();
        self.held.drop_before(rest.unwrap_or(end));
        Ok(more || self.seen.fire(db, frontier, effort, emit)?)
    }

    fn unsaved_bytes(&self) -> usize {
        self.held.bytes + self.seen.unsaved_bytes()
    }

    fn save(&mut self, changes: &mut dyn Changes) {
        self.held.save(changes);
        self.seen.save(changes);
    }
}
