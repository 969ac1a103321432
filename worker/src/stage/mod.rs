//! Stages: what a job does between reading and committing. They know nothing of Kafka or files.

mod fold;
mod passage;
mod shards;
mod source;
#[cfg(test)]
mod tests;

use std::time::Instant;

use culvert_plan::protocol::{Counts, RuleCounts, Trouble};
use serde::{Deserialize, Serialize};

pub use fold::{ANNOUNCE_EVERY, Fold};
pub use shards::{CACHE_BYTES, ShardStage};
pub use source::SourceStage;

use crate::fault::Fault;
use crate::invalid::Invalid;

/// A partition that a stage reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Input {
    /// An index into the stage's topics.
    pub topic: usize,
    pub partition: i32,
}

pub type Header<'a> = (&'a str, Option<&'a [u8]>);

#[derive(Default)]
pub struct Record<'a> {
    pub input: Input,
    pub offset: i64,
    pub key: Option<&'a [u8]>,
    /// `None` is a tombstone.
    pub value: Option<&'a [u8]>,
    pub timestamp: Option<i64>,
    /// Only those that the job keeps.
    pub headers: &'a [Header<'a>],
}

/// All that is committed for one input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bookmark {
    pub offset: i64,
    /// Of a source partition.
    pub watermark: Option<i64>,
    /// Of a shard: see [`culvert_state::Position`].
    pub fired: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Sink,
    Late,
    Shuffle { shard: usize },
}

pub struct Outgoing<'a> {
    pub route: Route,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub timestamp: Option<i64>,
    /// The source partition, whose order a record without a key keeps.
    pub origin: i32,
    pub headers: &'a [Header<'a>],
    pub rules_header: Option<&'a str>,
}

impl<'a> Outgoing<'a> {
    pub fn new(route: Route, value: &'a [u8]) -> Outgoing<'a> {
        Outgoing {
            route,
            key: None,
            value: Some(value),
            timestamp: None,
            origin: 0,
            headers: &[],
            rules_header: None,
        }
    }
}

pub trait Output {
    /// Whether its destination takes a record of that size.
    fn fits(&self, _record: &Outgoing) -> bool {
        true
    }

    fn send(&mut self, record: Outgoing) -> Result<(), Fault>;

    /// Reports an invalid record by its coordinates. Returns false if there is nowhere to.
    fn dead_letter(&mut self, input: Input, offset: i64, why: &Invalid) -> Result<bool, Fault>;
}

/// What a stage asks of whoever feeds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Pause,
    ReadFrom(i64),
    /// No recovery needs the records before this offset any more.
    TrimBefore(i64),
}

/// What a stage has to say, gathered until whoever drives it takes it.
#[derive(Default)]
pub struct Outbox {
    pub requests: Vec<(Input, Request)>,
    /// Since the last commit.
    pub counts: Counts,
    pub rules: Vec<RuleCounts>,
}

/// A commit is `flush`, then `bookmarks` committed together with the output, then `committed`.
/// After any failure, every input is released and the output since the last commit is discarded.
pub trait Stage {
    /// The input starts paused.
    fn assign(&mut self, input: Input, bookmark: Bookmark);

    /// Forgets the input. Whatever was not committed for it is lost, so all inputs must go
    /// together unless a commit came just before.
    fn release(&mut self, input: Input);

    fn accept(&mut self, record: &Record, out: &mut impl Output) -> Result<(), Fault>;

    /// The input has only transaction markers and aborted records left before `offset`.
    fn nothing_before(&mut self, _input: Input, _offset: i64) {}

    /// Does some work that needs no record. Returns whether more is waiting.
    fn work(&mut self, _out: &mut impl Output) -> Result<bool, Fault> {
        Ok(false)
    }

    /// Whether memory asks for a commit before its time.
    fn is_full(&self) -> bool;

    fn flush(&mut self, _now: Instant, _out: &mut impl Output) -> Result<(), Fault> {
        Ok(())
    }

    fn bookmarks(&self) -> Vec<(Input, Bookmark)>;

    fn committed(&mut self, now: Instant) -> Result<(), Fault>;

    fn outbox(&mut self) -> &mut Outbox;

    fn troubles(&self) -> Vec<Trouble>;

    /// The rules that it masks with, if it masks.
    fn rules_generation(&self) -> Option<i64> {
        None
    }
}
