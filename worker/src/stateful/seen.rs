//! `deduplicate`: the times of the records that were kept.
//!
//! Time is cut into stretches as long as `within`. A key has one time in each, a duplicate lies in
//! its own stretch or a neighbour, and a stretch is dropped whole. A partition that is idle or has just
//! woken is behind the shard's watermark, so the stretches that its own watermark still needs are spared.

use std::collections::{BTreeMap, BTreeSet};

use culvert_state::{Changes, Db, StateError};
use serde::{Deserialize, Serialize};

use super::shelf::{Cell, Space, timed};
use super::table::Table;
use super::{Emit, Frontier, Logic, Outcome};
use crate::invalid::Stopped;
use crate::shuffle::{Carried, Frame};
use crate::stage::Input;

pub(super) const RETENTION: u8 = b'r';

pub(super) struct Seen {
    within: i64,
    kept: Table<i64>,
    retention: Cell<Retention>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Retention {
    /// For each source partition: the stretches that hold records which its watermark has not let go.
    needed: BTreeMap<Input, BTreeSet<i64>>,
    /// The first stretch that the shard's watermark has not ended.
    first_current: Option<i64>,
}

impl Retention {
    pub fn merge(&mut self, other: Retention) {
        other.needed.into_iter().for_each(|(input, more)| self.needed.entry(input).or_default().extend(more));
    }
}

/// Which watermark lets a kept record go.
#[derive(Clone, Copy)]
pub(super) enum Expiry {
    /// That of each later record's own partition, as the shard's depends on how the batches fell.
    Own,
    /// The shard's too, which is this. See [`Frame::is_version_1`].
    Version1(Option<i64>),
}

impl Seen {
    pub fn load(space: Space, within: i64) -> Result<Seen, StateError> {
        Ok(Seen { within, kept: Table::load_without_floor(space, b'k')?, retention: space.cell(RETENTION)? })
    }

    fn stretch(&self, time: i64) -> i64 {
        time.div_euclid(self.within)
    }

    fn is_remembered(&self, time: i64, watermark: Option<i64>) -> bool {
        Some(time + self.within) > watermark
    }

    fn is_duplicate(&self, db: &dyn Db, record: &Carried, first: Option<i64>) -> Result<bool, StateError> {
        let counts = |kept: i64| {
            (kept - record.time).abs() < self.within && self.is_remembered(kept, record.watermark)
        };
        for stretch in [0, -1, 1].map(|near| self.stretch(record.time) + near) {
            if Some(stretch) >= first
                && self.kept.get(db, &timed(stretch, record.by.as_bytes()))?.is_some_and(counts)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives `record` out unless it is a duplicate.
    pub fn offer(
        &mut self,
        db: &dyn Db,
        record: &Carried,
        expiry: Expiry,
        emit: Emit,
    ) -> Result<(), Stopped> {
        let (first, watermark) = match expiry {
            Expiry::Own => (None, record.watermark),
            Expiry::Version1(watermark) => {
                (self.retention.value.first_current, watermark.max(record.watermark))
            }
        };
        // Records that all lack their id are not thereby the same.
        let has_id = !record.by.is_empty();
        if has_id && self.is_duplicate(db, record, first)? {
            return Ok(());
        }
        if has_id && self.is_remembered(record.time, watermark) {
            self.remember(record);
        }
        emit(Outcome::Kept(record))
    }

    fn remember(&mut self, record: &Carried) {
        let (stretch, first) =
            (self.stretch(record.time), record.watermark.map(|it| self.stretch(it - self.within)));
        self.kept.put(timed(stretch, record.by.as_bytes()), record.time);
        // An aggregate's results are never behind.
        if record.origin.step.is_none() {
            let needed = self.retention.value.needed.entry(record.origin.input).or_default();
            needed.insert(stretch);
            while needed.first().copied() < first {
                needed.pop_first();
            }
        }
    }
}

impl Logic for Seen {
    fn add(&mut self, db: &dyn Db, frame: Frame, watermark: Option<i64>, emit: Emit) -> Result<(), Stopped> {
        let expiry = if frame.is_version_1 { Expiry::Version1(watermark) } else { Expiry::Own };
        frame.records.iter().try_for_each(|record| self.offer(db, record, expiry, emit))
    }

    fn fire(&mut self, _: &dyn Db, frontier: Frontier, _: usize, _: Emit) -> Result<bool, Stopped> {
        self.retention.value.first_current = Some(self.stretch(frontier.watermark - self.within));
        let Some(end) = frontier.lowest.map(|it| self.stretch(it - self.within)) else { return Ok(false) };
        let spared = self.retention.value.needed.values().flat_map(|needed| needed.range(..end)).copied();
        let mut from = i64::MIN;
        for next in BTreeSet::from_iter(spared.chain([end])) {
            if from < next {
                self.kept.drop_range(timed(from, &[])..timed(next, &[]));
            }
            from = next + 1;
        }
        Ok(false)
    }

    fn unsaved_bytes(&self) -> usize {
        self.kept.bytes
    }

    fn save(&mut self, changes: &mut dyn Changes) {
        self.kept.save(changes);
        self.retention.save(changes);
    }
}
