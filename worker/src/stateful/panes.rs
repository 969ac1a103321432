//! Tumbling and hopping windows. A window is fired by merging its panes, in the order of their keys.

use std::borrow::Cow;
use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::ops::Range;

use culvert_plan::Fixed;
use culvert_state::{Changes, Db, StateError};
use serde::{Deserialize, Serialize};

use super::pane_table::PaneTable;
use super::shelf::{Cell, Space, TIME_BYTES, text_of, timed};
use super::{Emit, Logic, Outcome, Total, Totals, effort_of};
use crate::invalid::Stopped;
use crate::shuffle::{Frame, Group, shard_of};

pub(super) const CURSOR: u8 = b'c';
pub(super) const INHERITED: u8 = b'i';

pub(super) struct Panes {
    windows: Fixed,
    /// By pane and group. Each distinct value follows its group, as an entry without totals.
    entries: PaneTable,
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

/// The next entry of one of a window's panes. They are ordered by what follows the pane in their keys.
struct Head<'a> {
    key: Cow<'a, [u8]>,
    part: Cow<'a, Totals>,
    pane: usize,
}

impl Head<'_> {
    fn rest(&self) -> &[u8] {
        &self.key[TIME_BYTES..]
    }
}

impl Ord for Head<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rest().cmp(other.rest())
    }
}

impl PartialOrd for Head<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.rest() == other.rest()
    }
}

impl Eq for Head<'_> {}

impl Panes {
    pub fn load(space: Space, windows: &Fixed) -> Result<Panes, StateError> {
        let (entries, cursor, inherited) =
            (PaneTable::load(space, b'g')?, space.cell(CURSOR)?, space.cell(INHERITED)?.value);
        let mut panes = Panes { windows: windows.clone(), entries, cursor, inherited, earliest: i64::MAX };
        panes.earliest = panes.entries.first_pane(space.db, i64::MIN..i64::MAX)?.unwrap_or(i64::MAX);
        Ok(panes)
    }

    /// Returns whether it came to the window's end before `effort` ran out.
    fn fire_window(
        &mut self,
        db: &dyn Db,
        window: &Range<i64>,
        effort: &mut usize,
        emit: Emit,
    ) -> Result<bool, Stopped> {
        self.entries.sort(window.clone());
        let (mut panes, mut from) = (Vec::new(), window.start);
        while let Some(pane) = self.entries.first_pane(db, from..window.end)? {
            from = pane + 1;
            panes.push(self.entries.scan(db, pane, &self.cursor.value.next_key));
        }
        let mut heads = BinaryHeap::new();
        for (pane, entries) in panes.iter_mut().enumerate() {
            heads.extend(entries.next().transpose()?.map(|(key, part)| Reverse(Head { key, part, pane })));
        }
        let Cursor { next_key, unfinished, .. } = &mut self.cursor.value;
        let mut group = unfinished
            .take()
            .map(|(values, totals)| (Cow::Owned(timed(0, values.as_bytes())), Cow::Owned(totals)));
        let mut finish = |group: Option<(Cow<[u8]>, Cow<Totals>)>| {
            let Some((key, totals)) = &group else { return Ok(()) };
            let values = text_of(&key[TIME_BYTES..])?;
            match self.inherited.has_fired(values, window) {
                true => Ok(()),
                false => emit(Outcome::Result(Total { window: Some(window.clone()), values, totals })),
            }
        };
        // Several panes can have a key. They are read together, and a distinct value counts once.
        let mut is_new = true;
        while let Some(Reverse(head)) = heads.pop() {
            if is_new && *effort == 0 {
                *next_key = head.rest().to_vec();
                let owned = |(key, totals): (Cow<[u8]>, Cow<Totals>)| {
                    text_of(&key[TIME_BYTES..]).map(|values| (values.to_owned(), totals.into_owned()))
                };
                *unfinished = group.map(owned).transpose()?;
                return Ok(false);
            }
            let is_last = heads.peek().is_none_or(|next| next.0 != head);
            if let Some((key, part)) = panes[head.pane].next().transpose()? {
                heads.push(Reverse(Head { key, part, pane: head.pane }));
            }
            *effort = effort.saturating_sub(effort_of(head.rest()));
            match group
                .as_mut()
                .and_then(|(key, totals)| Some((head.rest().strip_prefix(&key[TIME_BYTES..])?, totals)))
            {
                Some(([], totals)) => drop(totals.to_mut().add(&head.part)),
                Some((distinct, totals)) if is_new => totals.to_mut().count_one(distinct),
                Some(_) => {}
                None => finish(group.replace((head.key, head.part)))?,
            }
            is_new = is_last;
        }
        next_key.clear();
        finish(group).map(|()| true)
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
            for distinct in part.take_distinct(values.as_bytes()) {
                self.entries.add(db, pane, &distinct, None)?;
            }
            self.entries.add(db, pane, values.as_bytes(), Some(part))?;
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
            self.entries.drop_before(still_needed);
            self.earliest = self.entries.first_pane(db, still_needed..i64::MAX)?.unwrap_or(i64::MAX);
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
