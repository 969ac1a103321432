//! A stateful stage: it recovers the shards that it is given, feeds them and checkpoints them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use culvert_plan::Checkpointing;
use culvert_plan::details::{Checkpoints, Wait};
use culvert_plan::protocol::{Holding, Trouble};
use culvert_state::{Cut, ShardState, Shards, Stored};

use super::saving::Saving;
use super::schedule::Schedule;
use super::shard::Shard;
use super::task::Task;
use super::{
    Blueprint, Bookmark, Halt, HaltState, Input, Keeping, Limits, Outbox, Outlet, Output, Record, Request,
    SURVEY_INTERVAL, Stage, Start,
};
use crate::clock::Now;
use crate::fault::Fault;
use crate::invalid::Block;
use crate::shuffle::Frame;
use crate::stateful::Outcome;

/// Each try recovers the shard, so they must not come too fast.
const RETRY_AFTER: Duration = Duration::from_secs(3);

struct Slot {
    /// Its bookmark follows the shard.
    start: Start,
    phase: Phase,
}

enum Phase {
    Recovering(Task<ShardState>),
    Open(Box<Open>),
    /// It stands at a result, since this time.
    Blocked(Block, Instant),
}

struct Open {
    shard: Shard,
    /// Its input is paused until it has nothing left to fire.
    firing: bool,
    schedule: Schedule,
    checkpoint: Option<Task<Stored>>,
    /// Of its files, under the active key.
    rewrite: Option<Task<()>>,
}

pub(super) struct ShardStage {
    outlet: Outlet,
    keeping: Keeping,
    checkpoints: Checkpointing,
    limits: Limits,
    slots: BTreeMap<Input, Slot>,
    discards: BTreeMap<Input, Task<()>>,
    saving: Saving,
    outbox: Outbox,
}

impl ShardStage {
    pub fn new(blueprint: Blueprint, step: usize, keeping: Keeping) -> ShardStage {
        ShardStage {
            outlet: Outlet::new(blueprint, step),
            keeping,
            checkpoints: blueprint.plan.state.as_ref().expect("a stateful step has state").checkpoints,
            limits: blueprint.limits,
            slots: BTreeMap::new(),
            discards: BTreeMap::new(),
            saving: Saving::default(),
            outbox: Outbox::default(),
        }
    }

    fn open(&self) -> impl Iterator<Item = (Input, &Open)> {
        self.slots.iter().filter_map(|(input, slot)| {
            if let Phase::Open(open) = &slot.phase { Some((*input, &**open)) } else { None }
        })
    }

    /// Applies a frame, if there is one, and fires some of what is due.
    fn advance(
        &mut self,
        input: Input,
        frame: Option<(i64, Frame)>,
        now: Now,
        out: &mut dyn Output,
    ) -> Result<(), Fault> {
        let Some(Slot { start, phase }) = self.slots.get_mut(&input) else { return Ok(()) };
        let Phase::Open(open) = phase else { return Ok(()) };
        let place = (input, frame.as_ref().map_or(open.shard.position.offset - 1, |(offset, _)| *offset));
        let (mut carried, invalid) = (0, self.outbox.tally.counts.invalid);
        let emit = &mut |outcome: Outcome| {
            self.outlet
                .emit(outcome, place, now.millis, &mut self.outbox.tally.counts, out)
                .map(|()| carried += 1)
        };
        let applied = frame.map_or(Ok(()), |(offset, frame)| open.shard.apply(offset, frame, emit));
        let fired = applied.and_then(|()| open.shard.fire(self.limits.effort, emit));
        if carried > 0 {
            let sums = self.outbox.carried.entry(input).or_default();
            *sums = [sums[0] + carried, sums[1] + self.outbox.tally.counts.invalid - invalid];
        }
        let bookmark = &mut start.bookmark;
        bookmark.applied = open.shard.to_commit();
        bookmark.offset = bookmark.offset.max(bookmark.applied.offset);
        match fired {
            Ok(more) if more == open.firing => {}
            Ok(more) => {
                open.firing = more;
                self.outbox.requests.push((
                    input,
                    if more { Request::Pause } else { Request::ReadFrom(open.shard.position.offset) },
                ));
            }
            Err(stopped) => {
                *phase = Phase::Blocked(stopped.block()?, now.instant);
                self.outbox.requests.push((input, Request::Pause));
            }
        }
        Ok(())
    }
}

impl Open {
    /// Only right after a commit.
    fn checkpoint_if_due(&mut self, keeping: &Keeping, now: Now) -> Result<(), Fault> {
        if self.schedule.start(self.shard.position, now.instant) {
            self.shard.save()?;
            let (shards, state) = (keeping.shards.clone(), self.shard.state.clone());
            self.checkpoint =
                Some(Task::start(&keeping.spawn, async move { shards.checkpoint(state).await }));
        }
        Ok(())
    }

    fn follow_checkpoint(&mut self, input: Input, now: Now, outbox: &mut Outbox) -> Result<(), Fault> {
        let finished = self.checkpoint.as_mut().and_then(Task::finished);
        let Some(result) = finished.or_else(|| self.schedule.overdue(now.instant).map(Err)) else {
            return Ok(());
        };
        self.checkpoint = None;
        outbox.checkpoints.push(self.schedule.end(result.clone().map(|stored| stored.bytes), now));
        match result {
            Ok(stored) => {
                outbox.requests.extend(stored.trim_before.map(|it| (input, Request::TrimBefore(it))))
            }
            Err(fault) if fault.is_of_local_state() => {
                self.shard.state.distrust();
                return Err(fault);
            }
            Err(fault) => tracing::warn!(shard = input.partition, "a checkpoint failed: {fault}"),
        }
        Ok(())
    }
}

impl Stage for ShardStage {
    fn assign(&mut self, input: Input, start: Start) {
        let (shards, shard) = (self.keeping.shards.clone(), input.partition.unsigned_abs());
        let recovery = async move { shards.recover(shard, start.first_offset, start.bookmark.applied).await };
        self.discards.remove(&input);
        if let Some(halt) = start.bookmark.halt.filter(|halt| halt.state != HaltState::Ready) {
            self.saving.expect(input, halt.id);
        }
        self.slots.insert(
            input,
            Slot { start, phase: Phase::Recovering(Task::start(&self.keeping.spawn, recovery)) },
        );
    }

    fn release(&mut self, input: Input) {
        if self.slots.remove(&input).is_none() {
            return;
        }
        self.outlet.passage.reset();
        let (shards, shard) = (self.keeping.shards.clone(), input.partition.unsigned_abs());
        self.discards
            .insert(input, Task::start(&self.keeping.spawn, async move { shards.discard(shard).await }));
    }

    fn forget(&mut self) {
        self.slots.clear();
        self.outlet.passage.reset();
    }

    fn accept(&mut self, record: &Record, out: &mut dyn Output) -> Result<(), Fault> {
        let open = match self.slots.get(&record.input).map(|slot| &slot.phase) {
            Some(Phase::Open(open)) if !open.firing && record.offset >= open.shard.position.offset => open,
            _ => return Ok(()),
        };
        if let Some((version, _)) = self.keeping.shuffle.keys.key_of(record.value.unwrap_or_default()) {
            open.shard.state.log_key.store(version, Ordering::Relaxed);
        }
        let shard = record.input.partition.unsigned_abs() as usize;
        let frame = self.keeping.shuffle.open(shard, record.offset, record.value.unwrap_or_default())?;
        if !open.shard.is_replaying() {
            self.outbox.tally.received += frame.entries();
        }
        self.advance(record.input, Some((record.offset, frame)), record.read_at, out)
    }

    fn nothing_before(&mut self, input: Input, offset: i64) {
        if let Some(Slot { start: Start { bookmark, .. }, .. }) = self.slots.get_mut(&input) {
            bookmark.offset = bookmark.offset.max(offset);
        }
    }

    fn restore(&mut self, now: Now) -> Result<usize, Fault> {
        self.saving.follow();
        for Slot { start, phase } in self.slots.values_mut() {
            if let Phase::Recovering(task) = phase
                && let Some(state) = task.finished()
            {
                let shard = Shard::new(&self.outlet.step, self.outlet.index, state?, start.bookmark.applied)?;
                let schedule = Schedule::new(self.checkpoints, start.bookmark.applied, now.instant);
                // It may have been saved in the middle of a window.
                *phase = Phase::Open(Box::new(Open {
                    shard,
                    firing: true,
                    schedule,
                    checkpoint: None,
                    rewrite: None,
                }));
            }
        }
        Ok(self.open().count())
    }

    fn work(&mut self, now: Now, out: &mut dyn Output) -> Result<bool, Fault> {
        let Some((input, _)) = self.open().find(|(_, open)| open.firing) else { return Ok(false) };
        self.advance(input, None, now, out).map(|()| true)
    }

    fn survey_interval(&self) -> Option<Duration> {
        self.outlet.passage.feeds().then_some(SURVEY_INTERVAL)
    }

    fn wants_commit(&self) -> bool {
        self.open().map(|(_, open)| open.shard.machine.unsaved_bytes()).sum::<usize>() >= self.limits.changes
    }

    fn flush(&mut self, now: Now, out: &mut dyn Output) -> Result<(), Fault> {
        let current = self.open().filter(|(_, open)| !open.shard.is_replaying());
        let passed = Vec::from_iter(current.map(|(input, open)| (input, open.shard.machine.passed())));
        self.outlet.flush(passed.into_iter(), now.instant, &mut self.outbox.tally, out)
    }

    fn bookmarks(&self) -> Vec<(Input, Bookmark)> {
        self.slots.iter().map(|(input, slot)| (*input, slot.start.bookmark)).collect()
    }

    fn committed(&mut self, now: Now) -> Result<(), Fault> {
        let (is_full, has_new_rules) = (self.wants_commit(), self.outlet.passage.take_new_rules());
        let mut freed = Vec::new();
        for (&input, Slot { start, phase }) in &mut self.slots {
            let may_pass = |block: &Block, since| {
                has_new_rules || matches!(block, Block::Waits(_)) && now.instant >= since + RETRY_AFTER
            };
            freed.extend(
                matches!(phase, Phase::Blocked(block, since) if may_pass(block, *since))
                    .then_some((input, *start)),
            );
            let Phase::Open(open) = phase else { continue };
            open.shard.mark_committed();
            open.follow_checkpoint(input, now, &mut self.outbox)?;
            open.checkpoint_if_due(&self.keeping, now)?;
            if is_full {
                open.shard.save()?;
            }
        }
        freed.into_iter().for_each(|(input, start)| self.assign(input, start));
        Ok(())
    }

    fn rests(&self, input: Input) -> bool {
        let phase = self.slots.get(&input).map(|slot| &slot.phase);
        matches!(phase, Some(Phase::Open(open)) if !open.firing && !open.shard.is_replaying())
    }

    fn save_for(&mut self, hold: i64) {
        self.saving.turn_to(hold);
    }

    fn paused(&mut self, input: Input, halt: Halt, cut: Option<&Arc<Cut>>, now: Now) -> Result<(), Fault> {
        let Some(Slot { phase: Phase::Open(open), .. }) = self.slots.get_mut(&input) else { return Ok(()) };
        if let Some(cut) = cut {
            open.shard.save()?;
            let (_, snapshot) =
                open.shard.state.db.snapshot().inspect_err(|_| open.shard.state.distrust())?;
            self.saving.upload(&self.keeping, input, cut, snapshot);
        }
        // The workers that come next then have nothing to replay.
        if halt.state == HaltState::Parked {
            open.schedule.hurry();
        }
        open.checkpoint_if_due(&self.keeping, now)
    }

    fn nudge(&mut self, out: &mut dyn Output) -> Result<(), Fault> {
        for Slot { phase, .. } in self.slots.values_mut() {
            // A failure shows in the shard's own reads and writes too.
            if let Phase::Open(open) = phase
                && open.rewrite.as_mut().is_none_or(|rewrite| rewrite.finished().is_some())
            {
                open.rewrite =
                    Some(Task::start(&self.keeping.spawn, Shards::rewrite(open.shard.state.clone())));
            }
        }
        self.outlet.passage.nudge(out)
    }

    fn oldest_keys(&self) -> Vec<u32> {
        self.open()
            .map(|(_, open)| open.shard.state.oldest_key.load(Ordering::Relaxed))
            .filter(|version| *version > 0)
            .collect()
    }

    fn rules_header(&self) -> Option<Arc<str>> {
        self.outlet.passage.steps.rules_header.clone()
    }

    fn report_hold(&self, holding: &mut Holding) {
        self.saving.report(holding);
        holding.is_checkpointing = self.open().any(|(_, open)| open.schedule.is_hurrying());
    }

    fn outbox(&mut self) -> &mut Outbox {
        &mut self.outbox
    }

    fn troubles(&self) -> Vec<Trouble> {
        let blocked = self.slots.iter().filter_map(|(input, slot)| {
            let Phase::Blocked(block, _) = &slot.phase else { return None };
            let (shard, step) = (input.partition, &self.outlet.step.name);
            block.trouble(
                format_args!("shard {shard} of the step `{step}` waits at a result"),
                "set sink.deadLetterTopic, or change the job",
            )
        });
        blocked.chain(self.open().find_map(|(_, open)| open.schedule.trouble())).collect()
    }

    fn wait(&self, input: Input) -> Option<Wait> {
        match &self.slots.get(&input)?.phase {
            Phase::Recovering(_) => Some(Wait::Restoring),
            Phase::Open(open) if open.shard.is_replaying() => Some(Wait::Restoring),
            Phase::Open(open) => open.firing.then_some(Wait::Firing),
            Phase::Blocked(block, _) => Some(block.wait()),
        }
    }

    fn checkpoints(&self, input: Input) -> Checkpoints {
        match self.slots.get(&input).map(|slot| &slot.phase) {
            Some(Phase::Open(open)) => open.schedule.history,
            _ => Checkpoints::default(),
        }
    }

    fn rules_generation(&self) -> i64 {
        self.outlet.passage.steps.rules_generation
    }
}
