//! The source stage's half of an aggregate: lateness, partial totals and their way to the shards.

use std::time::{Duration, Instant};

use culvert_masking::Format;
use culvert_plan::Aggregate;
use culvert_plan::expr::{Column, read_columns};
use jiff::Timestamp;

use super::{Input, Outgoing, Output, Route};
use crate::aggregate::{Contribution, Partials, event_time};
use crate::fault::Fault;
use crate::invalid::Invalid;
use crate::shuffle::{Frame, Shuffle, Watermarks};
use crate::steps::Steps;

/// With the largest group on top, a frame stays well inside a broker's default 1 MB.
const FRAME_BYTES: usize = 512 << 10;
/// The most that one total takes in a frame.
const TOTAL_BYTES: usize = 40;
/// How soon a shard that gets no data hears that a watermark has moved.
pub const ANNOUNCE_EVERY: Duration = Duration::from_secs(1);

pub struct Fold {
    step: Aggregate,
    shuffle: Shuffle,
    source_format: Format,
    /// The step's columns, then the time if there is a window.
    columns: Vec<Column>,
    /// One for each result of the record in hand. Those past `pending` are spare.
    contributions: Vec<Contribution>,
    pending: usize,
    partials: Partials,
    partitions: Vec<u32>,
    /// What each shard was last told.
    announced: Vec<Vec<(Input, i64)>>,
    announced_to_all: Option<Instant>,
    /// The highest watermark that our own clock allowed, when it was last read.
    clock_bound: i64,
}

impl Fold {
    /// `partitions` has the partition count of each source topic.
    pub fn new(step: &Aggregate, source_format: Format, shuffle: Shuffle, partitions: Vec<u32>) -> Fold {
        let time = step.window.iter().map(|window| &window.time_field);
        Fold {
            columns: step.columns().chain(time).cloned().collect(),
            step: step.clone(),
            source_format,
            contributions: Vec::new(),
            pending: 0,
            partials: Partials::default(),
            partitions,
            announced: vec![Vec::new(); shuffle.shards],
            announced_to_all: None,
            clock_bound: i64::MIN,
            shuffle,
        }
    }

    pub(super) fn assign(&mut self, input: Input) {
        let known = &mut self.partitions[input.topic];
        *known = (*known).max(input.partition.unsigned_abs() + 1);
    }

    /// Drops what was gathered, and has every shard told the watermarks again.
    pub(super) fn reset(&mut self) {
        self.partials = Partials::default();
        self.announced.fill(Vec::new());
    }

    pub(super) fn is_full(&self) -> bool {
        self.partials.is_full()
    }

    /// Reads what the `steps` made of `record`, and its event time. Nothing is counted yet, so a
    /// record that is invalid in part counts for nothing.
    pub(super) fn read(&mut self, steps: &Steps, record: &str) -> Result<Option<i64>, Invalid> {
        let mut time = None;
        self.pending = 0;
        for result in steps.results(record) {
            let values = read_columns(steps.format(&self.source_format), result, &self.columns)?
                .ok_or(Invalid::NotAnObject)?;
            if self.contributions.len() == self.pending {
                self.contributions.push(Contribution::default());
            }
            self.contributions[self.pending].read(&self.step, &values)?;
            self.pending += 1;
            if steps.is_empty() {
                time = self
                    .step
                    .window
                    .as_ref()
                    .zip(values.last())
                    .map(|(window, value)| event_time(window, value));
            }
        }
        // Time belongs to the source record, which a step may have changed.
        if let Some(window) = self.step.window.as_ref().filter(|_| !steps.is_empty()) {
            let values = read_columns(&self.source_format, record, std::slice::from_ref(&window.time_field))?;
            time = Some(event_time(window, &values.ok_or(Invalid::NotAnObject)?[0]));
        }
        time.transpose()
    }

    /// Counts the record that was just read and moves its partition's `watermark`, unless its
    /// window has ended. `stamped` is when the record was written. Returns whether it counted.
    pub(super) fn count(
        &mut self,
        time: Option<i64>,
        stamped: Option<i64>,
        watermark: &mut Option<i64>,
    ) -> bool {
        let mut window_start = 0;
        if let Some((window, time)) = self.step.window.as_ref().zip(time) {
            window_start = time - time.rem_euclid(window.size_millis);
            if Some(window_start + window.size_millis) <= *watermark {
                return false;
            }
            // The caps keep one record from a fast clock from making all the others late. Its
            // Kafka timestamp may come from that same clock.
            let raised = (time - window.out_of_order_millis).min(stamped.unwrap_or(i64::MAX));
            if raised > self.clock_bound {
                self.clock_bound = Timestamp::now().as_millisecond() - window.out_of_order_millis;
            }
            *watermark = (*watermark).max(Some(raised.min(self.clock_bound)));
        }
        for contribution in &mut self.contributions[..self.pending] {
            contribution.group.window_start = window_start;
            self.partials.add(contribution);
        }
        true
    }

    pub(super) fn flush(
        &mut self,
        watermarks: Vec<(Input, i64)>,
        now: Instant,
        out: &mut impl Output,
    ) -> Result<(), Fault> {
        let shuffle = &self.shuffle;
        let mut send = |shard, frame: Frame| {
            out.send(Outgoing::new(Route::Shuffle { shard }, &shuffle.seal(shard, &frame)))
        };
        let mut frames: Vec<(Frame, usize)> = (0..shuffle.shards).map(|_| Default::default()).collect();
        for (group, totals) in self.partials.drain() {
            let shard = group.shard(shuffle.shards);
            if frames[shard].1 >= FRAME_BYTES {
                send(shard, std::mem::take(&mut frames[shard]).0)?;
            }
            frames[shard].1 += size_of::<i128>() + group.values.len() + TOTAL_BYTES * totals.0.len();
            frames[shard].0.partials.push((group, totals));
        }
        let to_all = self.announced_to_all.is_none_or(|then| now >= then + ANNOUNCE_EVERY);
        if to_all {
            self.announced_to_all = Some(now);
        }
        for (shard, ((mut frame, _), announced)) in frames.into_iter().zip(&mut self.announced).enumerate() {
            if !frame.partials.is_empty() || to_all && *announced != watermarks {
                announced.clone_from(&watermarks);
                frame.watermarks =
                    Watermarks { partitions: self.partitions.clone(), watermarks: watermarks.clone() };
                send(shard, frame)?;
            }
        }
        Ok(())
    }
}
