//! Stages: what a job does between reading and committing. They know nothing of Kafka or files.

mod driver;
mod event_time;
mod feed;
mod frames;
mod hold;
mod link;
mod outlet;
mod output;
mod pace;
mod packing;
mod partition_clock;
mod passage;
mod queue;
mod rows;
mod saving;
mod schedule;
mod shard;
mod shards;
mod source;
mod task;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use culvert_crds::WatermarkStatus;
use culvert_plan::Plan;
use culvert_plan::details::{Checkpoint, Checkpoints, Wait};
use culvert_plan::memory::{Budget, RecordBudget};
use culvert_plan::protocol::{Counts, Holding, RuleCounts, TrialCounts, Trouble};
use culvert_state::{Cut, Position, Shards};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub use driver::Driver;
pub use hold::{Halt, HaltState, Overview};
pub use link::{Link, Rebalance};
pub use outlet::Outlet;
pub use output::{Header, Origin, Outgoing, Output, OwnedHeaders, Route, Sink};
pub use partition_clock::PartitionClock;
use passage::Passage;
use shards::ShardStage;
pub use source::SourceStage;
pub use task::Spawn;

use crate::clock::Now;
use crate::fault::Fault;
use crate::services::Services;
use crate::steps::Program;

/// For each input: the records that went into a stage's steps, and the invalid ones among them.
pub type Throughput = BTreeMap<Input, [u64; 2]>;

/// A partition that a stage reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Input {
    /// An index into the stage's topics.
    pub topic: usize,
    pub partition: i32,
}

pub struct Record<'a> {
    pub input: Input,
    pub offset: i64,
    pub key: Option<&'a [u8]>,
    /// `None` is a tombstone.
    pub value: Option<&'a [u8]>,
    pub timestamp: Option<i64>,
    /// Only those that the job keeps.
    pub headers: &'a [Header<'a>],
    /// It would not fit in memory, so it comes without key, value and headers.
    pub is_too_large: bool,
    pub read_at: Now,
}

/// All that is committed for one input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bookmark {
    /// It may lie past transaction markers, so that a stage with nothing to read shows no lag.
    pub offset: i64,
    /// Of a source partition.
    pub watermark: Option<i64>,
    pub clock: PartitionClock,
    /// It has had no record with a time for a while. It may have unread ones.
    pub idle: bool,
    /// Of a shard.
    pub applied: Position,
    /// The driver fills it in.
    pub halt: Option<Halt>,
}

/// Where an input stands when a stage gets it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Start {
    pub bookmark: Bookmark,
    /// Of a shard's log, which has been trimmed before it.
    pub first_offset: i64,
}

/// What the broker knows of the whole job, other workers' inputs included.
#[derive(Debug, Default)]
pub struct Survey {
    /// How many partitions each source topic has. Only a source stage that tells time gets these two.
    pub partitions: Vec<u32>,
    pub inputs: BTreeMap<Input, Surveyed>,
    /// How many offsets the slowest shard of the next stage is behind its log.
    pub backlog: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Surveyed {
    pub bookmark: Option<Bookmark>,
    /// The high watermark, so it counts open transactions. It was read after the bookmark, and is
    /// `None` for a partition whose leader is away.
    pub end: Option<i64>,
}

/// When a stage has had enough of something.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Bytes of changes, before it commits and saves them.
    pub changes: usize,
    /// Bytes for the next stage, before it sends them.
    pub gathered: usize,
    /// Entries that it fires, before it looks whether a commit is due.
    pub effort: usize,
    /// Records that a partition reads while it is far ahead, before it is paused.
    pub lead: u64,
    /// Of [`Survey::backlog`], before its inputs are paused.
    pub backlog: i64,
    pub record: RecordBudget,
}

impl Limits {
    pub fn of(budget: &Budget) -> Limits {
        Limits {
            changes: budget.changes,
            gathered: budget.gathered,
            effort: 20_000,
            lead: 100_000,
            backlog: 5_000,
            record: budget.record,
        }
    }
}

/// What a stage asks of whoever feeds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Pause,
    ReadFrom(i64),
    /// No recovery needs the records before this offset any more.
    TrimBefore(i64),
}

#[derive(Default)]
pub struct Tally {
    pub counts: Counts,
    /// Partial totals and records, from the stage before and to the next.
    pub received: u64,
    pub relayed: u64,
    pub rules: Vec<RuleCounts>,
    pub trial: TrialCounts,
}

impl Tally {
    pub fn add(&mut self, other: Tally) {
        self.counts += other.counts;
        self.received += other.received;
        self.relayed += other.relayed;
        self.trial.add(&other.trial);
        other.rules.into_iter().for_each(|counts| counts.add_to(&mut self.rules));
    }
}

/// What a stage has to say, gathered until whoever drives it takes it.
#[derive(Default)]
pub struct Outbox {
    pub requests: Vec<(Input, Request)>,
    /// Since the last commit.
    pub tally: Tally,
    /// Likewise.
    pub carried: Throughput,
    /// Those that have ended. `None` has failed.
    pub checkpoints: Vec<Option<Checkpoint>>,
}

/// A commit is `flush`, then `bookmarks` committed together with the output, then `committed`.
/// After any failure the stage is told to `forget`, and the output since the last commit is discarded.
pub trait Stage: Send {
    /// The input starts paused.
    fn assign(&mut self, input: Input, start: Start);

    /// The input goes to another worker. A commit came just before.
    fn release(&mut self, input: Input);

    /// Drops every input, and all that was not committed.
    fn forget(&mut self);

    fn accept(&mut self, record: &Record, out: &mut dyn Output) -> Result<(), Fault>;

    /// Comes after each run of records, before anything else is asked of it.
    fn settle(&mut self, _out: &mut dyn Output) -> Result<(), Fault> {
        Ok(())
    }

    /// The input has only transaction markers and aborted records left before `offset`.
    fn nothing_before(&mut self, input: Input, offset: i64);

    /// Takes in what has finished in the background. It writes nothing, and returns how many inputs are open.
    fn restore(&mut self, now: Now) -> Result<usize, Fault>;

    /// Does some work that needs no record. Returns whether more is waiting.
    fn work(&mut self, _now: Now, _out: &mut dyn Output) -> Result<bool, Fault> {
        Ok(false)
    }

    /// How often it needs a survey, if at all.
    fn survey_interval(&self) -> Option<Duration>;

    /// `now` is from before the survey was made.
    fn surveyed(&mut self, _survey: &Survey, _now: Now) {}

    /// Whether it needs a commit before its time.
    fn wants_commit(&self) -> bool {
        false
    }

    fn flush(&mut self, now: Now, out: &mut dyn Output) -> Result<(), Fault>;

    fn bookmarks(&self) -> Vec<(Input, Bookmark)>;

    fn committed(&mut self, now: Now) -> Result<(), Fault>;

    /// Whether the input has nothing left to do before its bookmark.
    fn rests(&self, _input: Input) -> bool {
        true
    }

    /// Names the hold whose savepoint is wanted. Zero is none.
    fn save_for(&mut self, _hold: i64) {}

    /// The input's pause has just been committed.
    fn paused(
        &mut self,
        _input: Input,
        _halt: Halt,
        _cut: Option<&Arc<Cut>>,
        _now: Now,
    ) -> Result<(), Fault> {
        Ok(())
    }

    /// Helps to leave old data keys behind. Checkpoints need a log that moves, so it sends every shard
    /// of the next stage an empty frame.
    fn nudge(&mut self, _out: &mut dyn Output) -> Result<(), Fault> {
        Ok(())
    }

    /// See [`culvert_plan::protocol::WorkerStatus::oldest_keys`].
    fn oldest_keys(&self) -> Vec<u32> {
        Vec::new()
    }

    /// Of the masks that this transaction's records go through, if there are any.
    fn rules_header(&self) -> Option<Arc<str>> {
        None
    }

    fn report_hold(&self, _holding: &mut Holding) {}

    fn outbox(&mut self) -> &mut Outbox;

    fn troubles(&self) -> Vec<Trouble>;

    /// Why it has had an input paused.
    fn wait(&self, _input: Input) -> Option<Wait> {
        None
    }

    fn checkpoints(&self, _input: Input) -> Checkpoints {
        Checkpoints::default()
    }

    fn watermark(&self) -> Option<WatermarkStatus> {
        None
    }

    fn rules_generation(&self) -> i64;
}

/// What every stage of a worker is made from.
#[derive(Clone, Copy)]
pub struct Blueprint<'a> {
    pub plan: &'a Plan,
    pub program: &'a watch::Receiver<Program>,
    /// Of each stateful step.
    pub shards: usize,
    pub limits: Limits,
    pub services: &'a Services,
}

/// What a stateful stage needs beyond that.
pub struct Keeping {
    pub shards: Arc<Shards>,
    pub shuffle: crate::shuffle::Shuffle,
    pub spawn: Spawn,
}

impl Blueprint<'_> {
    /// `keeping` has one for each stateful step.
    pub fn stages(self, keeping: impl IntoIterator<Item = Keeping>) -> Vec<Box<dyn Stage>> {
        let stateful =
            keeping.into_iter().enumerate().map(|(step, it)| Box::new(ShardStage::new(self, step, it)) as _);
        [Box::new(SourceStage::new(self)) as _].into_iter().chain(stateful).collect()
    }
}

const SURVEY_INTERVAL: Duration = Duration::from_secs(1);
