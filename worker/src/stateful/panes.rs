//! Tumbling and hopping windows. A window is fired by merging its panes, in the order of their keys.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use culvert_plan::Fixed;
use culvert_state::{Changes, Db, StateError};
use serde::{Deserialize, Serialize};

use super::table::{Cell, Space, TIME_BYTES, Table, text_of, time_of, timed};
use super::{Emit, Logic, Outcome, Total, Totals, effort_of};
use crate::invalid::Stopped;
use crate::shuffle::{Frame, Group, shard_of};

pub(super) const CURSOR: u8 = b'c';
pub(super) const INHERITED: u8 = b'i';

pub(super) struct Panes {
    windows: Fixed,
    /// By pane and group. Each distinct value follows its group, as an entry without totals.
    entries: Table<Totals>,
    cursor: Cell<Cursor>,
    inherited: Inherited,
    /// No entry is in an earlier pane.
    earliest: i64,
}

/// How far firing has come.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Cursor {
    /// The end of the last window that has fired whole.
    until: Option<i64>,
    /// In the next window: the first key, after its pane, that has not been read.
    next_key: Vec<u8>,
    /// The group that was being read.
    unfinished: Option<(String, Totals)>,
}

impl Cursor {
    pub fn at(until: Option<i64>) -> Cursor {
        Cursor { until, ..Cursor::default() }
    }
}

/// The watermark of each shard of the savepoint that this one was filled from. They can differ, and
/// a pane outlives the first of its hopping windows.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Inherited(pub Vec<Option<i64>>);

impl Inherited {
    fn has_fired(&self, values: &str, window: &Range<i64>) -> bool {
        !self.0.is_empty() && Some(window.end) <= self.0[shard_of(values, self.0.len())]
    }
}

impl Panes {
    pub fn load(space: Space, windows: &Fixed) -> Result<Panes, StateError> {
        let (entries, cursor, inherited) =
            (space.table(b'g')?, space.cell(CURSOR)?, space.cell(INHERITED)?.value);
        let mut panes = Panes { windows: windows.clone(), entries, cursor, inherited, earliest: i64::MAX };
        panes.earliest = panes.first_pane(space.db, i64::MIN..i64::MAX)?.unwrap_or(i64::MAX);
        Ok(panes)
    }

    fn first_pane(&self, db: &dyn Db, times: Range<i64>) -> Result<Option<i64>, StateError> {
        let first = self.entries.scan(db, &timed(times.start, &[]), &timed(times.end, &[])).next();
        first.map(|entry| time_of(&entry?.0)).transpose()
    }

    /// Returns whether it came to the window's end before `effort` ran out.
    fn fire_window(
        &mut self,
        db: &dyn Db,
        window: &Range<i64>,
        effort: &mut usize,
        emit: Emit,
    ) -> Result<bool, Stopped> {
        let (mut panes, mut from) = (Vec::new(), window.start);
        while let Some(pane) = self.first_pane(db, from..window.end)? {
            from = pane + 1;
            panes.push(self.entries.scan(db, &timed(pane, &self.cursor.value.next_key), &timed(from, &[])));
        }
        let Cursor { next_key, unfinished, .. } = &mut self.cursor.value;
        let (mut heads, mut parts) = (BinaryHeap::new(), vec![Totals::default(); panes.len()]);
        let mut advance = |index: usize, heads: &mut BinaryHeap<_>, part: &mut Totals| {
            if let Some((key, totals)) = panes[index].next().transpose()? {
                *part = totals;
                heads.push(Reverse((key[TIME_BYTES..].to_vec(), index)));
            }
            Ok::<(), StateError>(())
        };
        parts.iter_mut().enumerate().try_for_each(|(index, part)| advance(index, &mut heads, part))?;
        let mut finish = |group: Option<(String, Totals)>| match &group {
            Some((values, totals)) if !self.inherited.has_fired(values, window) => {
                emit(Outcome::Result(Total { window: Some(window.clone()), values, totals }))
            }
            _ => Ok(()),
        };
        let mut last = None;
        while let Some(Reverse((key, index))) = heads.pop() {
            let is_new = last.as_ref() != Some(&key);
            if is_new && *effort == 0 {
                *next_key = key;
                return Ok(false);
            }
            *effort = effort.saturating_sub(effort_of(&key));
            let part = std::mem::take(&mut parts[index]);
            match unfinished
                .as_mut()
                .and_then(|(values, totals)| Some((key.strip_prefix(values.as_bytes())?, totals)))
            {
                Some(([], totals)) => drop(totals.add(&part)),
                Some((distinct, totals)) if is_new => totals.count_one(distinct),
                Some(_) => {}
                None => finish(unfinished.replace((text_of(&key)?.to_owned(), part)))?,
            }
            advance(index, &mut heads, &mut parts[index])?;
            last = Some(key);
        }
        next_key.clear();
        finish(unfinished.take()).map(|()| true)
    }
}

impl Logic for Panes {
    fn add(&mut self, db: &dyn Db, frame: Frame, watermark: Option<i64>, emit: Emit) -> Result<(), Stopped> {
        // A pane's first window has ended if the pane starts before the end of the last that has.
        let closed_until = watermark
            .filter(|_| !frame.partials.is_empty())
            .map(|watermark| self.windows.last_end(watermark));
        for (Group { pane, values }, mut part) in frame.partials {
            if Some(pane) < closed_until {
                let window = Some(self.windows.first_window(pane));
                emit(Outcome::Late(Total { window, values: &values, totals: &part }))?;
                continue;
            }
            let key = timed(pane, values.as_bytes());
            part.take_distinct(&key).into_iter().for_each(|key| self.entries.put(key, Totals::default()));
            self.entries.update(db, key, |stored| _ = part.add_to(stored))?;
            self.earliest = self.earliest.min(pane);
        }
        Ok(())
    }

    fn fire(&mut self, db: &dyn Db, watermark: i64, mut effort: usize, emit: Emit) -> Result<bool, Stopped> {
        while self.earliest < i64::MAX {
            let window =
                self.windows.first_window(self.earliest.max(self.cursor.value.until.unwrap_or(i64::MIN)));
            if window.end > watermark {
                break;
            } else if !self.fire_window(db, &window, &mut effort, emit)? {
                return Ok(true);
            }
            self.cursor.value.until = Some(window.end);
            let still_needed = self.windows.first_window(window.end).start;
            self.entries.drop_before(timed(still_needed, &[]));
            self.earliest = self.first_pane(db, still_needed..i64::MAX)?.unwrap_or(i64::MAX);
        }
        Ok(false)
    }

    fn unsaved_bytes(&self) -> usize {
        self.entries.bytes
    }

    fn save(&mut self, changes: &mut dyn Changes) {
        self.entries.save(changes);
        self.cursor.save(changes);
    }
}
