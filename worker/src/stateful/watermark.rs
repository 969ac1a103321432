//! A shard's watermark, which follows from its log alone.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::shuffle::{Mark, Progress};
use crate::stage::Input;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Watermark {
    heard: BTreeMap<Input, Heard>,
    /// The most partitions that each topic is known to have.
    partitions: Vec<u32>,
    /// It never falls, even when a partition wakes or is added.
    pub reached: Option<i64>,
}

#[derive(Default, Serialize, Deserialize)]
struct Heard {
    mark: Mark,
    /// The furthest that anyone has seen the partition reach.
    end: i64,
}

/// What a shard can count on having had.
#[derive(Clone, Copy)]
pub(super) struct Frontier {
    pub watermark: i64,
    /// The lowest watermark of the inputs that are not idle. It is lower than the shard's while one that has
    /// woken catches up.
    pub lowest: Option<i64>,
    /// The first of the inputs whose watermark is not past the shard's.
    pub held_by: Option<Input>,
}

impl Watermark {
    pub fn frontier(&self) -> Option<Frontier> {
        let watermark = self.reached?;
        if self.heard.is_empty() || !self.has_heard_all() {
            return Some(Frontier { watermark, lowest: None, held_by: Some(Input::default()) });
        }
        Some(Frontier {
            watermark,
            lowest: self.active().map(|(_, own)| own).fold(self.reached, Option::min),
            held_by: self.active().find(|(_, own)| *own <= self.reached).map(|(input, _)| input),
        })
    }

    fn has_heard_all(&self) -> bool {
        self.heard.len() >= self.partitions.iter().sum::<u32>() as usize
    }

    /// Each with its watermark.
    fn active(&self) -> impl Iterator<Item = (Input, Option<i64>)> {
        let active = self.heard.iter().filter(|(_, heard)| heard.mark.idle_at < Some(heard.end));
        active.map(|(input, heard)| (*input, heard.mark.watermark))
    }

    pub fn at(reached: Option<i64>) -> Watermark {
        Watermark { reached, ..Watermark::default() }
    }

    pub fn hear(&mut self, progress: &Progress) {
        self.partitions.resize(self.partitions.len().max(progress.partitions.len()), 0);
        for (known, count) in self.partitions.iter_mut().zip(&progress.partitions) {
            *known = (*known).max(*count);
        }
        for (input, mark) in &progress.marks {
            self.heard.entry(*input).or_default().mark = *mark;
        }
        for (input, end) in &progress.unread {
            let heard = self.heard.entry(*input).or_default();
            heard.end = heard.end.max(*end);
        }
        // A partition not yet heard from may hold anything, so it holds the shard back.
        if self.has_heard_all() {
            let highest = || self.heard.values().filter_map(|heard| heard.mark.watermark).max();
            self.reached = self.reached.max(self.active().map(|(_, own)| own).min().unwrap_or_else(highest));
        }
    }
}
