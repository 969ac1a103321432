//! Rules on trial: they run beside those in use on a share of the records, and their output is discarded.

use std::time::{Duration, Instant};

use culvert_masking::{Format, Masker};
use culvert_plan::protocol::TrialCounts;

#[derive(Clone)]
pub(super) struct Trial {
    pub masker: Masker,
    percent: u64,
    /// The records so far. They are picked by its hash, so that no rhythm in the data can dodge them.
    seen: u64,
    counts: TrialCounts,
    scratch: String,
}

impl Trial {
    pub fn new(id: &str, percent: u32, masker: Masker) -> Trial {
        let counts = TrialCounts { id: id.to_owned(), ..TrialCounts::default() };
        Trial { masker, percent: percent.into(), seen: 0, counts, scratch: String::new() }
    }

    pub fn run(&mut self, in_use: &mut Masker, format: &Format, record: &str) {
        self.seen += 1;
        if xxhash_rust::xxh3::xxh3_64(&self.seen.to_le_bytes()) % 100 >= self.percent {
            return;
        }
        let [(own, own_time), (tried, tried_time)] =
            [&mut *in_use, &mut self.masker].map(|masker| timed(masker, format, record, &mut self.scratch));
        let counts = &mut self.counts;
        counts.records += 1;
        counts.rejected += u64::from(own && !tried);
        if own && tried {
            counts.exposed += u64::from(self.masker.exposes(in_use, record));
            counts.nanos[0] += own_time.as_nanos() as u64;
            counts.nanos[1] += tried_time.as_nanos() as u64;
        }
    }

    pub fn take_counts(&mut self) -> TrialCounts {
        let empty = TrialCounts { id: self.counts.id.clone(), ..TrialCounts::default() };
        std::mem::replace(&mut self.counts, empty)
    }
}

/// Whether it accepts the record, and the shorter of two runs: one can meet a cold cache, or lose the processor.
fn timed(masker: &mut Masker, format: &Format, record: &str, out: &mut String) -> (bool, Duration) {
    let mut run = || {
        let started = Instant::now();
        out.clear();
        (masker.mask(format, record, out).is_ok(), started.elapsed())
    };
    run().min(run())
}
