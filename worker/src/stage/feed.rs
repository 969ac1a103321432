//! The sending half of a stateful step: lateness, partial totals, and the choice of a shard.

use std::ops::Range;
use std::time::Instant;

use culvert_plan::expr::{Expr, Row};
use culvert_plan::{Aggregate, Stateful, StatefulKind, Window};
use indexmap::IndexMap;

use super::frames::Frames;
use super::{Blueprint, Output};
use crate::fault::Fault;
use crate::invalid::{Invalid, MAX_GROUP_BYTES, Stopped};
use crate::shuffle::{Carried, END_OF_VALUE, Group, Progress, shard_of};
use crate::stateful::Totals;

/// A partial total that has grown by this much is sent on, so that it always fits a frame.
const LARGEST_GROWTH: usize = 128 << 10;
/// More than an entry takes beyond its text, in memory or in a frame.
const ENTRY_BYTES: usize = 2 * size_of::<(Group, Totals, usize)>();

pub(super) struct Feed {
    pub index: usize,
    pub step: Stateful,
    /// One for each result of the record in hand. Those past `pending` are spare.
    parts: Vec<(Group, Totals)>,
    pending: usize,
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
            parts: Vec::new(),
            pending: 0,
            partials: IndexMap::default(),
            partial_bytes: 0,
            most_bytes: blueprint.limits.gathered,
            pane: (0..0, 0),
            frames: Frames::new(index, blueprint.shards),
        })
    }

    pub fn begin_record(&mut self) {
        self.pending = 0;
    }

    /// Reads one of the record's results. Nothing is counted yet, so a record that is invalid in
    /// part counts for nothing.
    pub fn read(&mut self, row: &Row) -> Result<(), Invalid> {
        if self.parts.len() == self.pending {
            self.parts.push(Default::default());
        }
        let (Group { values, .. }, totals) = &mut self.parts[self.pending];
        self.pending += 1;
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

    /// Counts what was read, unless it is late by its own partition's `watermark`. Returns whether it counted.
    pub fn fold(&mut self, time: i64, watermark: Option<i64>, out: &mut dyn Output) -> Result<bool, Fault> {
        let (pane, is_late) = match self.step.window() {
            None => (0, false),
            // Records less than a gap apart are in one session, whatever else comes.
            Some(Window::Session { gap }) => {
                self.parts[..self.pending].iter_mut().for_each(|(_, totals)| totals.add_span(time));
                (time - time.rem_euclid(*gap), Some(time) < watermark)
            }
            Some(Window::Fixed(windows)) => {
                if !self.pane.0.contains(&time) {
                    self.pane = (windows.pane(time), windows.first_window(time).end);
                }
                (self.pane.0.start, Some(self.pane.1) <= watermark)
            }
        };
        for at in (0..self.pending).filter(|_| !is_late) {
            self.parts[at].0.pane = pane;
            let (group, part) = &self.parts[at];
            let Some((totals, growth)) = self.partials.get_mut(group) else {
                self.partial_bytes += ENTRY_BYTES + group.values.len() + part.weight();
                self.partials.insert(group.clone(), (part.clone(), 0));
                continue;
            };
            let grown = totals.add(part);
            (*growth, self.partial_bytes) = (*growth + grown, self.partial_bytes + grown);
            if *growth > LARGEST_GROWTH {
                self.pack(out)?;
            }
        }
        if self.partial_bytes + self.frames.bytes > self.most_bytes {
            self.pack(out).and_then(|()| self.frames.send_all(out))?;
        }
        Ok(!is_late)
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

    /// Sends on the whole of each result that was read.
    pub fn relay(&mut self, mut records: Vec<Carried>, out: &mut dyn Output) -> Result<(), Stopped> {
        records
            .iter_mut()
            .zip(&self.parts)
            .for_each(|(record, (group, _))| record.by.clone_from(&group.values));
        if records.iter().any(|record| weight(record) > out.frame_room()) {
            return Err(Invalid::TooLargeForTopic.into());
        }
        for record in records {
            self.frames
                .with_room(shard_of(&record.by, self.frames.shards()), weight(&record), out)?
                .records
                .push(record);
        }
        if self.frames.bytes > self.most_bytes {
            self.frames.send_all(out)?;
        }
        Ok(())
    }

    pub fn flush(&mut self, progress: Progress, now: Instant, out: &mut dyn Output) -> Result<(), Fault> {
        self.pack(out)?;
        self.frames.flush(progress, now, out)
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
        let value = expr.value(row)?;
        value.write_canonical(out).map_err(|flaw| expr.error(flaw))?;
        out.push(END_OF_VALUE);
        any |= !value.is_null();
    }
    Ok(any)
}

fn weight(record: &Carried) -> usize {
    let length = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
    let headers = record.headers.iter().map(|(name, value)| 16 + name.len() + length(value)).sum::<usize>();
    let rules = record.rules_header.as_ref().map_or(0, String::len);
    size_of::<Carried>() + record.by.len() + record.text.len() + length(&record.key) + headers + rules
}
