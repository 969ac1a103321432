//! Tumbling, hopping and cumulating windows. A window is fired by merging its panes, in the order of their keys.
//!
//! Totals that have missed some of their windows wait beside the panes, and enter theirs just before
//! the first window that they count in fires.

use std::borrow::Cow;
use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::ops::Range;

use culvert_plan::Fixed;
use culvert_state::{Changes, Db, StateError};
use serde::{Deserialize, Serialize};

use super::pane_table::PaneTable;
use super::shelf::{Cell, Space, TIME_BYTES, just_after, text_of, time_of, timed};
use super::table::Table;
use super::{Emit, Frontier, Logic, Outcome, Total, Totals, spend};
use crate::invalid::Stopped;
use crate::shuffle::{Frame, Group, Partial, shard_of};

pub(super) const CURSOR: u8 = b'c';
pub(super) const INHERITED: u8 = b'i';
pub(super) const DEFERRED: u8 = b'f';

pub(super) struct Panes {
    windows: Fixed,
    /// By pane and group. Each distinct value follows its group, as an entry without totals.
    entries: PaneTable,
    cursor: Cell<Cursor>,
    inherited: Inherited,
    /// No entry is in an earlier pane.
    earliest: i64,
    /// As `entries`, after the end of the first window that each counts in.
    deferred: Table<Totals>,
    /// The lowest such end.
    first_deferred: Option<i64>,
    missed: Cell<Vec<Missed>>,
}

/// Totals of a woken or new partition, which the late topic has yet to get for some closed windows. One
/// frame can hold too many of those for one transaction.
#[derive(Serialize, Deserialize)]
struct Missed {
    pane: i64,
    values: String,
    totals: Totals,
    /// Those windows end after this time, and by that.
    after: i64,
    until: i64,
}

/// How far firing has come.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Cursor {
    /// The windows that end by then have fired whole.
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

fn first_end(deferred: &Table<Totals>, db: &dyn Db) -> Result<Option<i64>, StateError> {
    deferred.scan(db, &[], &timed(i64::MAX, &[])).next().map(|entry| time_of(&entry?.0)).transpose()
}

impl Panes {
    pub fn load(space: Space, windows: &Fixed) -> Result<Panes, StateError> {
        let (entries, cursor, inherited) =
            (PaneTable::load(space, b'g')?, space.cell(CURSOR)?, space.cell(INHERITED)?.value);
        let earliest = entries.first_pane(space.db, i64::MIN..i64::MAX)?.unwrap_or(i64::MAX);
        let (windows, deferred, missed) = (windows.clone(), Table::load(space, DEFERRED)?, space.cell(b'm')?);
        let first_deferred = first_end(&deferred, space.db)?;
        Ok(Panes { windows, entries, cursor, inherited, earliest, deferred, first_deferred, missed })
    }

    /// Gives out a partial result for the first window that has closed without it, and notes the others.
    /// Returns the end of the first that is open, if there is one.
    fn miss(&mut self, partial: &Partial, watermark: i64, emit: Emit) -> Result<Option<i64>, Stopped> {
        let Partial { group: Group { pane, first_end, ref values }, ref totals, records } = *partial;
        let first = self.windows.first_window(first_end.map_or(pane, |end| end - 1));
        let open = Some(self.windows.first_window(watermark)).filter(|open| open.start <= pane);
        let (after, late) = (first.end, if open.is_some() { 0 } else { records });
        emit(Outcome::Late(Total { window: Some(first), values, totals }, late))?;
        if self.windows.slide < self.windows.size {
            let (values, totals) = (values.to_string(), totals.clone());
            self.missed.value.push(Missed { pane, values, totals, after, until: watermark });
        }
        Ok(open.map(|open| open.end))
    }

    /// Returns whether it has given out all that is missed before `effort` ran out.
    fn give_out_missed(&mut self, effort: &mut usize, emit: Emit) -> Result<bool, Stopped> {
        while let Some(Missed { pane, values, totals, after, until }) = self.missed.value.last_mut() {
            let window = self.windows.first_window(*after);
            if window.start > *pane || window.end > *until {
                self.missed.value.pop();
            } else if *effort == 0 {
                return Ok(false);
            } else {
                *after = window.end;
                spend(effort, values.len());
                emit(Outcome::Late(Total { window: Some(window), values, totals }, 0))?;
            }
        }
        Ok(true)
    }

    fn defer(
        &mut self,
        db: &dyn Db,
        end: i64,
        Partial { group, mut totals, .. }: Partial,
    ) -> Result<(), StateError> {
        let key = timed(end, &timed(group.pane, group.values.as_bytes()));
        totals.take_distinct(&key).into_iter().for_each(|key| self.deferred.put(key, Totals::default()));
        self.first_deferred = Some(self.first_deferred.map_or(end, |first| first.min(end)));
        self.deferred.update(db, key, |stored| _ = totals.add_to(stored))
    }

    /// Moves what was deferred for the window with this `end` into its panes. Returns whether it has moved
    /// all before `effort` ran out.
    fn admit(&mut self, db: &dyn Db, end: i64, effort: &mut usize) -> Result<bool, StateError> {
        while self.first_deferred == Some(end) {
            if *effort == 0 {
                return Ok(false);
            }
            // The earlier windows of those panes must not fire now.
            self.cursor.value.until = Some(end - 1);
            for (key, totals) in self.deferred.first_entries(db, (&[], &timed(end + 1, &[])), *effort)? {
                let pane = time_of(&key[TIME_BYTES..])?;
                self.entries.add(db, pane, &key[2 * TIME_BYTES..], Some(totals))?;
                self.earliest = self.earliest.min(pane);
                spend(effort, key.len());
                self.deferred.drop_before(just_after(&key));
            }
            self.first_deferred = first_end(&self.deferred, db)?;
        }
        Ok(true)
    }

    /// The first that has something and has not fired.
    fn next_window(&self) -> Option<Range<i64>> {
        let of_panes = self.earliest.max(self.cursor.value.until.unwrap_or(i64::MIN));
        let time = self.first_deferred.map_or(of_panes, |end| of_panes.min(end - 1));
        (time < i64::MAX).then(|| self.windows.first_window(time))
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
            spend(effort, head.rest().len());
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
        for partial in frame.partials {
            let Group { pane, mut first_end, .. } = partial.group;
            let has_missed = first_end.map_or(Some(pane) < closed_until, |end| Some(end) <= watermark);
            if has_missed && frame.is_version_1 {
                let (window, values) = (Some(self.windows.first_window(pane)), &partial.group.values);
                emit(Outcome::Late(Total { window, values, totals: &partial.totals }, partial.records))?;
                continue;
            } else if let Some(watermark) = watermark.filter(|_| has_missed) {
                first_end = self.miss(&partial, watermark, emit)?;
                if first_end.is_none() {
                    continue;
                }
            }
            if let Some(end) = first_end {
                emit(Outcome::PartlyLate(partial.records))?;
                self.defer(db, end, partial)?;
                continue;
            }
            let Partial { group: Group { values, .. }, totals: mut part, .. } = partial;
            for distinct in part.take_distinct(values.as_bytes()) {
                self.entries.add(db, pane, &distinct, None)?;
            }
            self.entries.add(db, pane, values.as_bytes(), Some(part))?;
            self.earliest = self.earliest.min(pane);
        }
        Ok(())
    }

    fn fire(
        &mut self,
        db: &dyn Db,
        frontier: Frontier,
        mut effort: usize,
        emit: Emit,
    ) -> Result<bool, Stopped> {
        if !self.give_out_missed(&mut effort, emit)? {
            return Ok(true);
        }
        while let Some(window) = self.next_window().filter(|window| window.end <= frontier.watermark) {
            if !self.admit(db, window.end, &mut effort)?
                || !self.fire_window(db, &window, &mut effort, emit)?
            {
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
        self.entries.bytes + self.deferred.bytes
    }

    fn save(&mut self, changes: &mut dyn Changes) {
        self.entries.save(changes);
        self.deferred.save(changes);
        self.cursor.save(changes);
        self.missed.save(changes);
    }
}
