//! One shard of a stateful step, and its place in its log.
//!
//! Recovery is only a replay. Up to the committed position the same frames make the same changes,
//! and the output that readers have already seen is muted.

use std::sync::Arc;

use culvert_plan::Stateful;
use culvert_state::{Position, ShardState};

use crate::fault::Fault;
use crate::invalid::Stopped;
use crate::shuffle::Frame;
use crate::stateful::{Emit, Machine, Outcome};

/// After an error it must be dropped, and its position is that of the outcome that was not sent.
pub(super) struct Shard {
    pub state: Arc<ShardState>,
    pub machine: Machine,
    /// How far the log has been applied.
    pub position: Position,
    committed: Position,
    saved: Position,
}

impl Shard {
    pub fn new(
        step: &Stateful,
        index: usize,
        state: ShardState,
        committed: Position,
    ) -> Result<Shard, Fault> {
        let loaded =
            state.db.position().and_then(|position| Ok((position, Machine::load(step, index, &*state.db)?)));
        let (position, machine) = loaded.inspect_err(|_| state.distrust())?;
        Ok(Shard { state: Arc::new(state), machine, position, committed, saved: position })
    }

    pub fn is_replaying(&self) -> bool {
        self.position < self.committed
    }

    pub fn to_commit(&self) -> Position {
        self.position.max(self.committed)
    }

    /// Applies the log's record at `offset`. [`Shard::fire`] must have nothing left.
    pub fn apply(&mut self, offset: i64, frame: Frame, emit: Emit) -> Result<(), Stopped> {
        if offset >= self.committed.offset && self.is_replaying() {
            let message = format!(
                "the shuffle log has no records from offset {} to {}, which the state needs; start over with a new id",
                self.position.offset, self.committed.offset
            );
            return Err(Fault::lasting("StateLost", message).into());
        }
        self.position = Position { offset: offset + 1, fired: 0 };
        self.run(emit, |machine, db, emit| machine.apply(db, frame, emit))
    }

    /// Returns whether more is due.
    pub fn fire(&mut self, effort: usize, emit: Emit) -> Result<bool, Stopped> {
        self.run(emit, |machine, db, emit| machine.fire(db, effort, emit))
    }

    fn run<T>(
        &mut self,
        emit: Emit,
        work: impl FnOnce(&mut Machine, &dyn culvert_state::Db, Emit) -> Result<T, Stopped>,
    ) -> Result<T, Stopped> {
        let mut unless_seen = |outcome: Outcome| {
            if self.position >= self.committed {
                emit(outcome)?;
            }
            self.position.fired += 1;
            Ok(())
        };
        // Local state is only a cache, so any failure of it leads to a recovery without it.
        work(&mut self.machine, &*self.state.db, &mut unless_seen).inspect_err(|stopped| match stopped {
            Stopped::Fault(fault) if fault.is_of_local_state() => self.state.distrust(),
            _ => {}
        })
    }

    pub fn mark_committed(&mut self) {
        self.committed = self.to_commit();
    }

    /// Moves changes to the database, but never ones that are not committed.
    pub fn save(&mut self) -> Result<(), Fault> {
        if self.position <= self.committed && (self.saved < self.position || self.machine.unsaved_bytes() > 0)
        {
            let saved = self.state.db.advance(self.position, |changes| self.machine.save(changes));
            saved.inspect_err(|_| self.state.distrust())?;
            self.saved = self.position;
        }
        Ok(())
    }
}
