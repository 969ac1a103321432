//! The stateful stage: it recovers the shards that it is given, feeds them and checkpoints them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use culvert_plan::Aggregate;
use culvert_plan::protocol::Trouble;
use culvert_state::{Position, ShardState, Shards, StateError};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::{Bookmark, Input, Outbox, Output, Record, Request, Stage};
use crate::aggregate::Shard;
use crate::fault::Fault;
use crate::shuffle::Shuffle;

/// Once unsaved changes take this much memory, the stage commits and saves them.
pub const CACHE_BYTES: usize = 64 << 20;

/// Work off the polling thread. It is cancelled when dropped.
struct Task<T>(JoinHandle<Result<T, StateError>>);

impl<T> Task<T> {
    fn finished(&mut self, runtime: &Handle) -> Option<Result<T, Fault>> {
        self.0.is_finished().then(|| match runtime.block_on(&mut self.0) {
            Ok(result) => Ok(result?),
            Err(cancelled) => Err(Fault::passing("Stopping", cancelled)),
        })
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

enum Slot {
    Recovering { task: Task<ShardState>, committed: Position },
    Open(Box<Open>),
}

struct Open {
    shard: Shard,
    /// Its input is paused until it has nothing left to fire.
    firing: bool,
    next_checkpoint: Option<Instant>,
    checkpointed: Position,
    checkpoint: Option<(Task<Option<i64>>, Position)>,
    checkpoint_failure: Option<Fault>,
}

pub struct ShardStage {
    step: Aggregate,
    shuffle: Shuffle,
    shards: Arc<Shards>,
    runtime: Handle,
    slots: BTreeMap<Input, Slot>,
    outbox: Outbox,
}

fn open(slots: &mut BTreeMap<Input, Slot>) -> impl Iterator<Item = (Input, &mut Open)> {
    slots.iter_mut().filter_map(|(input, slot)| match slot {
        Slot::Open(open) => Some((*input, &mut **open)),
        Slot::Recovering { .. } => None,
    })
}

impl ShardStage {
    pub fn new(step: &Aggregate, shuffle: Shuffle, shards: Arc<Shards>, runtime: Handle) -> ShardStage {
        ShardStage {
            step: step.clone(),
            shuffle,
            shards,
            runtime,
            slots: BTreeMap::new(),
            outbox: Outbox::default(),
        }
    }

    #[cfg(test)]
    pub(super) fn waits_for_other_threads(&self) -> bool {
        self.slots.values().any(|slot| match slot {
            Slot::Recovering { task, .. } => !task.0.is_finished(),
            Slot::Open(open) => open.checkpoint.as_ref().is_some_and(|(task, _)| !task.0.is_finished()),
        })
    }

    fn open(&self) -> impl Iterator<Item = &Open> {
        self.slots.values().filter_map(|slot| match slot {
            Slot::Open(open) => Some(&**open),
            Slot::Recovering { .. } => None,
        })
    }
}

impl Stage for ShardStage {
    fn assign(&mut self, input: Input, bookmark: Bookmark) {
        let committed = Position { offset: bookmark.offset, fired: bookmark.fired };
        let (shards, shard) = (self.shards.clone(), input.partition.unsigned_abs());
        let task = Task(self.runtime.spawn(async move { shards.recover(shard, committed).await }));
        self.slots.insert(input, Slot::Recovering { task, committed });
    }

    fn release(&mut self, input: Input) {
        self.slots.remove(&input);
    }

    fn accept(&mut self, record: &Record, out: &mut impl Output) -> Result<(), Fault> {
        let Some(Slot::Open(open)) = self.slots.get_mut(&record.input) else {
            return Ok(());
        };
        if open.firing || record.offset < open.shard.position().offset {
            return Ok(());
        }
        let shard = record.input.partition.unsigned_abs() as usize;
        let frame = self.shuffle.open(shard, record.offset, record.value.unwrap_or_default())?;
        open.shard.apply(record.offset, frame, &mut self.outbox.counts, out)?;
        open.firing = open.shard.fire(&mut self.outbox.counts, out)?;
        if open.firing {
            self.outbox.requests.push((record.input, Request::Pause));
        }
        Ok(())
    }

    fn work(&mut self, out: &mut impl Output) -> Result<bool, Fault> {
        for slot in self.slots.values_mut() {
            if let Slot::Recovering { task, committed } = slot
                && let Some(state) = task.finished(&self.runtime)
            {
                *slot = Slot::Open(Box::new(Open {
                    shard: Shard::new(&self.step, state?, *committed)?,
                    // It may have been saved in the middle of a window.
                    firing: true,
                    next_checkpoint: None,
                    checkpointed: Position::default(),
                    checkpoint: None,
                    checkpoint_failure: None,
                }));
            }
        }
        let Some((input, open)) = open(&mut self.slots).find(|(_, open)| open.firing) else {
            return Ok(false);
        };
        open.firing = open.shard.fire(&mut self.outbox.counts, out)?;
        if !open.firing {
            self.outbox.requests.push((input, Request::ReadFrom(open.shard.position().offset)));
        }
        Ok(true)
    }

    fn is_full(&self) -> bool {
        self.open().map(|open| open.shard.unsaved_bytes()).sum::<usize>() >= CACHE_BYTES
    }

    fn bookmarks(&self) -> Vec<(Input, Bookmark)> {
        let bookmark = |(input, slot): (&Input, &Slot)| {
            let Position { offset, fired } = match slot {
                Slot::Recovering { committed, .. } => *committed,
                Slot::Open(open) => open.shard.to_commit(),
            };
            (*input, Bookmark { offset, fired, watermark: None })
        };
        self.slots.iter().map(bookmark).collect()
    }

    fn committed(&mut self, now: Instant) -> Result<(), Fault> {
        let (full, interval) = (self.is_full(), self.step.state.checkpoint_interval);
        for (input, open) in open(&mut self.slots) {
            open.shard.mark_committed();
            if let Some((task, position)) = &mut open.checkpoint
                && let Some(result) = task.finished(&self.runtime)
            {
                if let Ok(trim) = result {
                    open.checkpointed = *position;
                    self.outbox.requests.extend(trim.map(|offset| (input, Request::TrimBefore(offset))));
                }
                (open.checkpoint, open.checkpoint_failure) = (None, result.err());
            }
            let position = open.shard.position();
            let due = now >= *open.next_checkpoint.get_or_insert(now + interval)
                && open.checkpoint.is_none()
                && position > open.checkpointed;
            if full || due {
                open.shard.save()?;
            }
            if due {
                let (shards, state) = (self.shards.clone(), open.shard.state());
                let task = Task(self.runtime.spawn(async move { shards.checkpoint(state).await }));
                open.checkpoint = Some((task, position));
                open.next_checkpoint = Some(now + interval);
            }
        }
        Ok(())
    }

    fn outbox(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    fn troubles(&self) -> Vec<Trouble> {
        let failure = self.open().find_map(|open| open.checkpoint_failure.as_ref());
        let trouble = |fault| {
            Trouble::new("CheckpointFailed", format!("results still flow, but a checkpoint failed: {fault}"))
        };
        failure.map(trouble).into_iter().collect()
    }
}
