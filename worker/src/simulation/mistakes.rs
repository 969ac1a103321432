//! Faults that are put in on purpose, to show that the simulation would notice them.

use std::time::Duration;

use culvert_plan::protocol::Trouble;
use culvert_state::Position;

use crate::clock::Now;
use crate::fault::Fault;
use crate::stage::{Bookmark, Input, Outbox, Output, Record, Stage, Start, Survey};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mistake {
    /// The broker takes a stale member's offsets.
    NoFencing,
    /// A shard is not told how much of its output has been committed.
    UnmutedReplay,
    SavingBeforeCommit,
    /// The log is trimmed up to the committed position.
    TrimmingTooFar,
    /// A worker does not look whether others' idle partitions have records.
    TrustingIdleness,
}

/// A stateful stage that is driven wrongly.
pub struct Misled(pub Box<dyn Stage>, pub Mistake);

impl Stage for Misled {
    fn assign(&mut self, input: Input, mut start: Start) {
        if self.1 == Mistake::UnmutedReplay && start.first_offset == 0 {
            start.bookmark.applied = Position::default();
        }
        self.0.assign(input, start);
    }

    fn flush(&mut self, now: Now, out: &mut dyn Output) -> Result<(), Fault> {
        self.0.flush(now, out)?;
        if self.1 == Mistake::SavingBeforeCommit { self.0.committed(now) } else { Ok(()) }
    }

    fn release(&mut self, input: Input) {
        self.0.release(input);
    }

    fn forget(&mut self) {
        self.0.forget();
    }

    fn accept(&mut self, record: &Record, out: &mut dyn Output) -> Result<(), Fault> {
        self.0.accept(record, out)
    }

    fn nothing_before(&mut self, input: Input, offset: i64) {
        self.0.nothing_before(input, offset);
    }

    fn restore(&mut self, now: Now) -> Result<usize, Fault> {
        self.0.restore(now)
    }

    fn work(&mut self, now: Now, out: &mut dyn Output) -> Result<bool, Fault> {
        self.0.work(now, out)
    }

    fn survey_interval(&self) -> Option<Duration> {
        self.0.survey_interval()
    }

    fn surveyed(&mut self, survey: &Survey, now: Now) {
        self.0.surveyed(survey, now);
    }

    fn wants_commit(&self) -> bool {
        self.0.wants_commit()
    }

    fn bookmarks(&self) -> Vec<(Input, Bookmark)> {
        self.0.bookmarks()
    }

    fn committed(&mut self, now: Now) -> Result<(), Fault> {
        self.0.committed(now)
    }

    fn outbox(&mut self) -> &mut Outbox {
        self.0.outbox()
    }

    fn troubles(&self) -> Vec<Trouble> {
        self.0.troubles()
    }

    fn rules_generation(&self) -> i64 {
        self.0.rules_generation()
    }
}
