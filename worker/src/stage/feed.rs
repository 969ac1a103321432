//! The sending half of a stateful step: lateness, partial totals, and the choice of a shard.

use std::ops::Range;
use std::time::Instant;

use culvert_plan::expr::{Expr, Row};
use culvert_plan::{Aggregate, Stateful, StatefulKind, Window};
use indexmap::IndexMap;
use indexmap::map::Entry;

use super::frames::Frames;
use super::passage::Item;
use super::{Blueprint, Output};
use crate::fault::Fault;
use crate::invalid::{Invalid, MAX_GROUP_BYTES};
use crate::shuffle::{Carried, END_OF_VALUE, Group, LateRecord, Partial, Progress, Straggler, shard_of};
use crate::stateful::Totals;

/// A partial total that has grown by this much is sent on, so that it always fits a frame.
const LARGEST_GROWTH: usize = 128 << 10;
/// More than an entry takes beyond its text, in memory or in a frame.
const ENTRY_BYTES: usize = 2 * size_of::<(Group, Gathered)>();

struct Gathered {
    totals: Totals,
    records: u64,
    /// In bytes, since its first record.
    growth: usize,
}

pub(super) struct Feed {
    pub index: usize,
    pub step: Stateful,
    /// What was last read: its [`Group::values`], and what it adds.
    part: (String, Totals),
    /// In the order of first appearance, which running totals come out in.
    partials: IndexMap<Group, Gathered, foldhash::fast::RandomState>,
    partial_bytes: usize,
    most_bytes: usize,
    /// The last record's pane, and the end of its first window.
    pane: (Range<i64>, i64),
    /// The last record's [`Group::first_end`].
    first_end: Option<i64>,
    frames: Frames,
}

impl Feed {
    pub fn new(blueprint: Blueprint, index: usize) -> Option<Feed> {
        Some(Feed {
            index,
            step: blueprint.plan.stateful.get(index)?.clone(),
            part: Default::default(),
            partials: IndexMap::default(),
            partial_bytes: 0,
            most_bytes: blueprint.limits.gathered,
            pane: (0..0, 0),
            first_end: None,
            frames: Frames::new(index, blueprint.shards),
        })
    }

    /// Nothing is counted yet, so that a record that is invalid in part can count for nothing.
    pub fn read(&mut self, row: &Row) -> Result<(), Invalid> {
        let (values, totals) = &mut self.part;
        match &self.step.kind {
            StatefulKind::Aggregate(Aggregate { group_by, aggregations, .. }) => {
                write_values(group_by.iter().map(|(_, expr)| expr), row, values)?;
                totals.read(aggregations, row)?;
            }
            StatefulKind::Deduplicate(step) if write_values(step.by.iter(), row, values)? => {}
            StatefulKind::Deduplicate(_) => values.clear(),
        }
        if values.len() + totals.text_bytes() > MAX_GROUP_BYTES {
            Err(Invalid::GroupTooLarge)
        } else {
            Ok(())
        }
    }

    /// Whether the record's own watermark has ended all its fixed windows. For sessions the shard decides.
    pub fn is_late(&mut self, item: &Item) -> bool {
        let (Some(Window::Fixed(windows)), Some(time)) = (self.step.window(), item.time) else {
            return false;
        };
        if !self.pane.0.contains(&time) {
            self.pane = (windows.pane(time), windows.first_window(time).end);
        }
        let first_open = item.watermark.filter(|it| self.pane.1 <= *it).map(|it| windows.first_window(it));
        self.first_end = first_open.as_ref().map(|window| window.end);
        first_open.is_some_and(|window| time < window.start)
    }

    /// Whether the record is so far behind that it is late unless it joins a session.
    #[inline]
    pub fn needs_open_session(&self, item: &Item) -> bool {
        matches!(self.step.window(), Some(Window::Session { gap }) if item.time.map(|it| it + gap) < item.watermark)
    }

    /// Counts what was last read, for the `item` that was last found not to be late.
    pub fn fold(
        &mut self,
        item: &Item,
        is_first_row: bool,
        if_late: Option<LateRecord>,
        out: &mut dyn Output,
    ) -> Result<(), Fault> {
        let ((values, part), time) = (&mut self.part, item.time.unwrap_or_default());
        let count = u64::from(is_first_row);
        let mut group =
            Group { pane: self.pane.0.start, first_end: self.first_end, values: values.as_str().into() };
        if let Some(Window::Session { gap }) = self.step.window() {
            if let Some(watermark) = item.watermark.filter(|watermark| time < *watermark) {
                let (values, totals, origin) = (group.values, std::mem::take(part), item.origin);
                return self.pass_on(
                    Straggler { values, totals, records: count, time, watermark, origin, if_late },
                    out,
                );
            }
            // Records less than a gap apart are in one session, whatever else comes.
            group.pane = time - time.rem_euclid(*gap);
            part.add_span(time);
        }
        let mut is_too_large = false;
        match self.partials.entry(group) {
            Entry::Occupied(entry) => {
                let Gathered { totals, records, growth } = entry.into_mut();
                let grown = totals.add(part);
                *records += count;
                (*growth, self.partial_bytes) = (*growth + grown, self.partial_bytes + grown);
                is_too_large = *growth > LARGEST_GROWTH;
            }
            Entry::Vacant(entry) => {
                self.partial_bytes += ENTRY_BYTES + values.len() + part.weight();
                entry.insert(Gathered { totals: std::mem::take(part), records: count, growth: 0 });
            }
        }
        self.relieve(is_too_large, out)
    }

    fn pass_on(&mut self, straggler: Straggler, out: &mut dyn Output) -> Result<(), Fault> {
        let Straggler { values, totals, if_late, .. } = &straggler;
        let bytes = size_of::<Straggler>()
            + values.len()
            + totals.weight()
            + if_late.as_ref().map_or(0, LateRecord::weight);
        self.frames.with_room(shard_of(values, self.frames.shards()), bytes, out)?.stragglers.push(straggler);
        self.relieve(false, out)
    }

    /// Sends all that it has gathered, if that is too much or if it `has_to`.
    #[inline]
    fn relieve(&mut self, has_to: bool, out: &mut dyn Output) -> Result<(), Fault> {
        if has_to || self.partial_bytes + self.frames.bytes > self.most_bytes {
            self.pack(out).and_then(|()| self.frames.send_all(out))?;
        }
        Ok(())
    }

    fn pack(&mut self, out: &mut dyn Output) -> Result<(), Fault> {
        self.partial_bytes = 0;
        for (group, Gathered { totals, records, .. }) in self.partials.drain(..) {
            let (shard, bytes) =
                (shard_of(&group.values, self.frames.shards()), 36 + group.values.len() + totals.weight());
            self.frames.with_room(shard, bytes, out)?.partials.push(Partial { group, totals, records });
        }
        Ok(())
    }

    /// Whether the log takes what was last read, as `text` in `envelope`.
    pub fn can_relay(&self, envelope: &Carried, text: &str, out: &dyn Output) -> bool {
        envelope.weight() + self.part.0.len() + text.len() <= out.frame_room()
    }

    /// Sends on the whole of what was last read.
    pub fn relay(&mut self, envelope: Carried, text: &str, out: &mut dyn Output) -> Result<(), Fault> {
        let record = Carried { by: self.part.0.clone(), text: text.to_owned(), ..envelope };
        self.frames
            .with_room(shard_of(&record.by, self.frames.shards()), record.weight(), out)?
            .records
            .push(record);
        self.relieve(false, out)
    }

    /// Returns how many entries it has sent since the last time.
    pub fn flush(&mut self, progress: Progress, now: Instant, out: &mut dyn Output) -> Result<u64, Fault> {
        self.pack(out)?;
        self.frames.flush(progress, now, out).map(|()| std::mem::take(&mut self.frames.sent))
    }

    pub fn shards(&self) -> usize {
        self.frames.shards()
    }

    pub fn reset(&mut self) {
        self.partials.clear();
        self.partial_bytes = 0;
        self.frames.reset();
    }
}

/// Returns whether any is not null.
fn write_values<'a>(
    exprs: impl Iterator<Item = &'a Expr>,
    row: &Row,
    out: &mut String,
) -> Result<bool, Invalid> {
    out.clear();
    let mut any = false;
    for expr in exprs {
        any |= expr.with_value(row, |value| value.write_canonical(out).map(|()| !value.is_null()))?;
        out.push(END_OF_VALUE);
    }
    Ok(any)
}
