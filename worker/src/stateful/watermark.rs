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

impl Watermark {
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
        if self.heard.len() >= self.partitions.iter().sum::<u32>() as usize {
            let active = self.heard.values().filter(|heard| heard.mark.idle_at < Some(heard.end));
            let highest = || self.heard.values().filter_map(|heard| heard.mark.watermark).max();
            self.reached =
                self.reached.max(active.map(|heard| heard.mark.watermark).min().unwrap_or_else(highest));
        }
    }
}
