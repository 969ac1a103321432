//! When an input pauses for a savepoint, an upgrade or a suspension, and when it goes on. Pure.
//!
//! Pausing is a commit that stores the hold's id with the offset, so it binds the input's next owner
//! too. Going on is a commit of its own, before anything is read. So a shard that has read its log
//! to the end, and then sees all inputs of all earlier stages paused, has had all that comes
//! before the cut and nothing that comes after it.

use std::collections::BTreeMap;

use culvert_plan::protocol::{Hold, Orders};
use serde::{Deserialize, Serialize};

use super::{Input, Surveyed};

/// The last hold that an input has paused for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Halt {
    pub id: i64,
    pub state: HaltState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HaltState {
    Paused,
    /// Paused, with a copy of its bookmark where that cannot expire.
    Parked,
    Passed,
}

impl Halt {
    pub fn pauses(self) -> bool {
        self.state != HaltState::Passed
    }
}

/// The inputs of each stage, whoever has them.
pub type Overview = Vec<BTreeMap<Input, Surveyed>>;

fn all(stages: &[BTreeMap<Input, Surveyed>], test: impl Fn(Halt) -> bool) -> bool {
    stages
        .iter()
        .flat_map(BTreeMap::values)
        .all(|seen| seen.bookmark.and_then(|it| it.halt).is_some_and(&test))
}

pub(super) fn all_paused(stages: &[BTreeMap<Input, Surveyed>], id: i64) -> bool {
    all(stages, |halt| halt.id == id && halt.pauses())
}

/// The hold that is in force at `now`, in milliseconds.
pub(super) fn in_force(orders: &Orders, now: i64) -> Option<&Hold> {
    orders
        .hold
        .as_ref()
        .filter(|hold| hold.id > orders.released && hold.until.is_none_or(|until| now < until))
}

/// Whether an input has yet to pause for it.
pub(super) fn is_due(hold: &Hold, halt: Option<Halt>) -> bool {
    halt.is_none_or(|halt| halt.id < hold.id)
}

/// What one stage knows at one moment.
pub(super) struct Situation<'a> {
    pub stage: usize,
    pub orders: &'a Orders,
    pub overview: Option<&'a Overview>,
    pub now: i64,
}

impl Situation<'_> {
    /// The halt to commit next, if it changes. `rests_at` is the offset of an input that has nothing
    /// left to do before it, and is from before the overview was made.
    pub fn next(&self, input: Input, halt: Option<Halt>, rests_at: Option<i64>) -> Option<Halt> {
        let due = in_force(self.orders, self.now).filter(|hold| is_due(hold, halt));
        let has_caught_up = |hold: &&Hold| {
            self.stage == 0
                || self.overview.is_some_and(|stages| {
                    let end = stages[self.stage].get(&input).map(|seen| seen.end);
                    all_paused(&stages[..self.stage], hold.id) && end.is_some() && rests_at >= end
                })
        };
        match due.filter(has_caught_up) {
            Some(Hold { id, until: None, .. }) => Some(Halt { id: *id, state: HaltState::Parked }),
            Some(Hold { id, .. }) => Some(Halt { id: *id, state: HaltState::Paused }),
            None => halt
                .filter(|halt| halt.pauses() && self.has_ended(halt.id))
                .map(|halt| Halt { state: HaltState::Passed, ..halt }),
        }
    }

    /// A hold that these orders do not know has not ended: they may be older than it.
    fn has_ended(&self, id: i64) -> bool {
        let until = self.orders.hold.as_ref().filter(|hold| hold.id == id).and_then(|hold| hold.until);
        let is_saved = |stages: &Overview| all(&stages[stages.len() - 1..], |halt| halt.id >= id);
        id <= self.orders.released
            || until.is_some_and(|until| self.now >= until || self.overview.is_some_and(is_saved))
    }
}
