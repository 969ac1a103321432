//! The sending half of a stateful step: lateness, partial totals, and the choice of a shard.

use std::ops::Range;
use std::time::Instant;

use culvert_plan::expr::{Expr, Row};
use culvert_plan::{Aggregate, Stateful, StatefulKind, Window};
use indexmap::IndexMap;
use indexmap::map::Entry;

use super::frames::Frames;
use super::{Blueprint, Output};
use crate::fault::Fault;
use crate::invalid::{Invalid, MAX_GROUP_BYTES};
use crate::shuffle::{Carried, END_OF_VALUE, Group, Progress, shard_of};
use crate::stateful::Totals;

/// A partial total that has grown by this much is sent on, so that it always fits a frame.
const LARGEST_GROWTH: usize = 128 << 10;
/// More than an entry takes beyond its text, in memory or in a frame.
const ENTRY_BYTES: usize = 2 * size_of::<(Group, Totals, usize)>();

pub(super) struct Feed {
    pub index: usize,
    pub step: Stateful,
    /// What was last read: its [`Group::values`], and what it adds.
    part: (String, Totals),
    /// Each with its growth. In the order of first appearance, which running totals come out in.
    partials: IndexMap<Group, (Totals, usize), foldhash::fast::RandomState>,
    partial_bytes: usize,
    most_bytes: usize,
    /// The last record's pane, and the end of its first window.
    pane: (Range<i64>, i64),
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

    /// Whether a record is late, by its own partition's `watermark`.
    pub fn is_late(&mut self, time: i64, watermark: Option<i64>) -> bool {
        match self.step.window() {
            None => false,
            Some(Window::Session { .. }) => Some(time) < watermark,
            Some(Window::Fixed(windows)) => {
                if !self.pane.0.contains(&time) {
                    self.pane = (windows.pane(time), windows.first_window(time).end);
                }
                Some(self.pane.1) <= watermark
            }
        }
    }

    /// Counts what was last read, at the `time` that was last found not to be late.
    pub fn fold(&mut self, time: i64, out: &mut dyn Output) -> Result<(), Fault> {
        let (values, part) = &mut self.part;
        let mut group = Group { pane: self.pane.0.start, values: values.as_str().into() };
        if let Some(Window::Session { gap }) = self.step.window() {
            // Records less than a gap apart are in one session, whatever else comes.
            group.pane = time - time.rem_euclid(*gap);
            part.add_span(time);
        }
        let mut is_too_large = false;
        match self.partials.entry(group) {
            Entry::Occupied(entry) => {
                let (totals, growth) = entry.into_mut();
                let grown = totals.add(part);
                (*growth, self.partial_bytes) = (*growth + grown, self.partial_bytes + grown);
                is_too_large = *growth > LARGEST_GROWTH;
            }
            Entry::Vacant(entry) => {
                self.partial_bytes += ENTRY_BYTES + values.len() + part.weight();
                entry.insert((std::mem::take(part), 0));
            }
        }
        if is_too_large || self.partial_bytes + self.frames.bytes > self.most_bytes {
            self.pack(out).and_then(|()| self.frames.send_all(out))?;
        }
        Ok(())
    }

    fn pack(&mut self, out: &mut dyn Output) -> Result<(), Fault> {
        self.partial_bytes = 0;
        for (group, (totals, _)) in self.partials.drain(..) {
            let (shard, bytes) =
                (shard_of(&group.values, self.frames.shards()), 16 + group.values.len() + totals.weight());
            self.frames.with_room(shard, bytes, out)?.partials.push((group, totals));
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
        if self.frames.bytes > self.most_bytes {
            self.frames.send_all(out)?;
        }
        Ok(())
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
