//! Deals the entries of a savepoint's shards out to any number of new ones.

use std::collections::BTreeMap;

use culvert_plan::{Stateful, StatefulKind, Window};
use culvert_state::StateError;

use super::panes::{self, Cursor, Inherited};
use super::seen::{RETENTION, Retention};
use super::shelf::{Bounds, TIME_BYTES, cell_key, decode, encode, malformed, text_of};
use super::watermark::Watermark;
use super::{WATERMARK, WRITERS, sessions};
use crate::shuffle::{END_OF_VALUE, shard_of};

/// For one step.
pub struct Resharder<'a> {
    step: &'a Stateful,
    /// In the new job.
    index: u8,
    shards: usize,
    /// The watermark of each old shard so far.
    reached: Vec<Option<i64>>,
    /// The last key of each table.
    ceilings: BTreeMap<u8, Vec<u8>>,
    retention: Retention,
}

impl<'a> Resharder<'a> {
    pub fn new(step: &'a Stateful, index: usize, shards: usize) -> Resharder<'a> {
        let (reached, ceilings, retention) = Default::default();
        Resharder { step, index: index as u8, shards, reached, ceilings, retention }
    }

    /// The old shards come in the order of their numbers.
    pub fn begin_shard(&mut self) {
        self.reached.push(None);
    }

    /// The new shard and key of an entry. What describes an old shard as a whole has none.
    pub fn deal(&mut self, key: &[u8], value: &[u8]) -> Result<Option<(usize, Vec<u8>)>, StateError> {
        match *key {
            [_, 0, WATERMARK] => {
                *self.reached.last_mut().ok_or_else(malformed)? = decode::<Watermark>(value)?.reached;
                Ok(None)
            }
            [_, 0, RETENTION] => {
                self.retention.merge(decode(value)?);
                Ok(None)
            }
            // A new epoch's log takes no frame of an earlier one.
            [_, 0, _] | [_, WRITERS, ..] => Ok(None),
            [_, table, ref rest @ ..] => {
                let ceiling = self.ceilings.entry(table).or_default();
                if rest > ceiling.as_slice() {
                    rest.clone_into(ceiling);
                }
                let shard =
                    shard_of(self.group(table, rest).ok_or_else(malformed).and_then(text_of)?, self.shards);
                Ok(Some((shard, [&[self.index], &key[1..]].concat())))
            }
            _ => Err(malformed()),
        }
    }

    /// The values in a table's key that pick its shard.
    fn group<'k>(&self, table: u8, key: &'k [u8]) -> Option<&'k [u8]> {
        let (count, before) = match &self.step.kind {
            StatefulKind::Deduplicate(step) => (step.by.len(), TIME_BYTES),
            StatefulKind::Aggregate(step) => {
                let before = match (&step.window, table) {
                    (Some(Window::Fixed(_)), panes::DEFERRED) => 2 * TIME_BYTES,
                    (Some(Window::Fixed(_)), _) | (Some(Window::Session { .. }), sessions::ENDS) => {
                        TIME_BYTES
                    }
                    (Some(Window::Session { .. }), sessions::WAITING) => sessions::TURN_BYTES,
                    (Some(Window::Session { .. }) | None, _) => 0,
                };
                (step.group_by.len(), before)
            }
        };
        let rest = key.get(before..)?;
        let values = rest.split_inclusive(|byte| *byte == END_OF_VALUE as u8).take(count);
        Some(&rest[..values.map(<[u8]>::len).sum()])
    }

    /// The entries that every new shard gets. It has heard of no partition yet, and is as far in time
    /// as the furthest old one, so it first fires what the others had not.
    pub fn finish(self) -> Vec<([u8; 3], Vec<u8>)> {
        let watermark = Watermark::at(self.reached.iter().copied().max().flatten());
        let mut cells = vec![(WATERMARK, encode(&watermark))];
        cells.extend(self.ceilings.into_iter().map(|(table, last)| (table, encode(&Bounds::up_to(last)))));
        if self.step.aggregate().is_none() {
            cells.push((RETENTION, encode(&self.retention)));
        }
        if let Some(Window::Fixed(windows)) = self.step.window() {
            let until = self.reached.iter().copied().min().flatten().map(|reached| windows.last_end(reached));
            cells.push((panes::CURSOR, encode(&Cursor::at(until))));
            cells.push((panes::INHERITED, encode(&Inherited(self.reached))));
        }
        cells.into_iter().map(|(tag, value)| (cell_key(self.index, tag), value)).collect()
    }
}
