//! A shard's watermark, which follows from its log alone.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::shuffle::Watermarks;
use crate::stage::Input;

/// Stored with a shard's state.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Clock {
    pub heard: BTreeMap<Input, i64>,
    /// The most partitions that each source topic is known to have.
    partitions: Vec<u32>,
    /// The lowest watermark of all partitions. It never falls, even when a partition is added.
    pub watermark: Option<i64>,
}

impl Clock {
    pub fn hear(&mut self, news: &Watermarks) {
        self.partitions.resize(self.partitions.len().max(news.partitions.len()), 0);
        for (known, count) in self.partitions.iter_mut().zip(&news.partitions) {
            *known = (*known).max(*count);
        }
        for &(input, watermark) in &news.watermarks {
            let known = self.heard.entry(input).or_insert(watermark);
            *known = (*known).max(watermark);
        }
        // A partition not yet heard from may hold anything, so it holds the shard back.
        if self.heard.len() >= self.partitions.iter().sum::<u32>() as usize {
            self.watermark = self.watermark.max(self.heard.values().min().copied());
        }
    }
}
