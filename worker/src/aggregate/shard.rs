//! One shard of an aggregate: a pure function of its log, which reads no clock.
//!
//! Recovery is therefore only a replay. Up to the committed position the same calls make the same
//! changes, and the output that readers have already seen is muted.

use std::sync::Arc;

use culvert_plan::Aggregate;
use culvert_plan::protocol::Counts;
use culvert_state::{Position, ShardState, StateError};

use super::Group;
use super::results::Results;
use super::table::Table;
use crate::fault::Fault;
use crate::shuffle::Frame;
use crate::stage::{Input, Output, Route};

/// The most results that one call fires, which bounds a transaction however large a window is.
const RESULTS_AT_ONCE: usize = if cfg!(test) { 3 } else { 50_000 };

pub struct Shard {
    state: Arc<ShardState>,
    table: Table,
    results: Results,
    window_millis: Option<i64>,
    position: Position,
    committed: Position,
    saved: Position,
}

impl Shard {
    pub fn new(step: &Aggregate, state: ShardState, committed: Position) -> Result<Shard, Fault> {
        let position = state.db.position().map_err(distrusting(&state))?;
        Ok(Shard {
            table: Table::load(&state.db).map_err(distrusting(&state))?,
            state: Arc::new(state),
            results: Results::new(step),
            window_millis: step.window.as_ref().map(|window| window.size_millis),
            position,
            committed,
            saved: position,
        })
    }

    pub fn state(&self) -> Arc<ShardState> {
        self.state.clone()
    }

    /// How far the log has been applied. During a replay this is behind [`Shard::to_commit`].
    pub fn position(&self) -> Position {
        self.position
    }

    pub fn to_commit(&self) -> Position {
        self.position.max(self.committed)
    }

    pub fn unsaved_bytes(&self) -> usize {
        self.table.changed_bytes
    }

    pub fn watermark_of(&mut self, input: Input) -> Option<i64> {
        self.table.clock().heard.get(&input).copied()
    }

    /// Applies the log's record at `offset`. [`Shard::fire`] must have nothing left.
    pub fn apply(
        &mut self,
        offset: i64,
        frame: Frame,
        counts: &mut Counts,
        out: &mut impl Output,
    ) -> Result<(), Fault> {
        let muted = offset < self.committed.offset;
        if !muted && self.position < self.committed {
            let message = format!(
                "the shuffle log has no records from offset {} to {}, which the state needs; start over with a new id",
                self.position.offset, self.committed.offset
            );
            return Err(Fault::lasting("StateLost", message));
        }
        let first_open = self.first_open_window();
        for (group, part) in frame.partials {
            if first_open.is_some_and(|open| group.window_start < open) {
                // Only a partition that was added after the window closed can send this.
                if !muted {
                    self.results.send(Route::Late, &group, &part, out)?;
                    counts.late += 1;
                }
                continue;
            }
            let running = (self.window_millis.is_none() && !muted).then(|| group.clone());
            let totals = self.table.add(&self.state.db, group, part).map_err(distrusting(&self.state))?;
            if let Some(group) = running {
                self.results.send(Route::Sink, &group, totals, out)?;
                counts.written += 1;
            }
        }
        self.table.clock().hear(&frame.watermarks);
        self.position = Position { offset: offset + 1, fired: 0 };
        Ok(())
    }

    /// Emits some results of windows that have ended. Returns whether more may be waiting.
    pub fn fire(&mut self, counts: &mut Counts, out: &mut impl Output) -> Result<bool, Fault> {
        let Some(end) = self.first_open_window().map(Group::first_of) else {
            return Ok(false);
        };
        let due = self
            .table
            .take_before(&self.state.db, &end, RESULTS_AT_ONCE)
            .map_err(distrusting(&self.state))?;
        for (group, totals) in &due {
            if self.position >= self.committed {
                self.results.send(Route::Sink, group, totals, out)?;
                counts.written += 1;
            }
            self.position.fired += 1;
        }
        Ok(due.len() == RESULTS_AT_ONCE)
    }

    /// Ends every window, as the end of a file does.
    pub fn end_time(&mut self) {
        self.table.clock().watermark = Some(i64::MAX);
    }

    pub fn mark_committed(&mut self) {
        self.committed = self.to_commit();
    }

    /// Moves changes to RocksDB, but never ones that are not committed.
    pub fn save(&mut self) -> Result<(), Fault> {
        if self.saved < self.position && self.position <= self.committed {
            self.table.save(&self.state.db, self.position).map_err(distrusting(&self.state))?;
            self.saved = self.position;
        }
        Ok(())
    }

    fn first_open_window(&mut self) -> Option<i64> {
        let (size, watermark) = (self.window_millis?, self.table.clock().watermark?);
        Some(watermark - watermark.rem_euclid(size))
    }
}

/// Local state is only a cache, so any failure of it leads to a recovery without it.
fn distrusting(state: &ShardState) -> impl Fn(StateError) -> Fault {
    |error| {
        state.distrust();
        Fault::passing("LocalStateFailed", error)
    }
}
