//! When an input pauses for a savepoint, an upgrade or a suspension, and when it goes on. Pure.
//!
//! Pausing is a commit that stores the hold's id with the offset, so it binds the input's next owner
//! too. Going on is a commit of its own, before anything is read. So a shard that has read its log
//! to the end, and then sees all inputs of all earlier stages paused, has had all that comes
//! before the cut and nothing that comes after it.
//!
//! An ordinary savepoint must not stop the job for long. So each input first commits that it is ready, and
//! none pauses until all have: orders can take a minute to reach a pod, and a shard to be restored. And if the
//! pause then gets nowhere, as when a pod dies, all go on, and the operator tries again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use culvert_plan::protocol::{Hold, Orders};
use culvert_state::Position;
use serde::{Deserialize, Serialize};

use super::{Input, Surveyed};

/// How long an ordinary savepoint's pause waits for an input that does not move.
const STANDSTILL: Duration = Duration::from_secs(3);

/// The last hold that an input has heard of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Halt {
    pub id: i64,
    pub state: HaltState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HaltState {
    /// It reads on, and could pause at once.
    Ready,
    Paused,
    /// Paused, with a copy of its bookmark where that cannot expire.
    Parked,
    Passed,
}

impl Halt {
    pub fn pauses(self) -> bool {
        matches!(self.state, HaltState::Paused | HaltState::Parked)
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

pub(super) fn any(stages: &[BTreeMap<Input, Surveyed>], halt: Halt) -> bool {
    stages.iter().flat_map(BTreeMap::values).any(|seen| seen.bookmark.and_then(|it| it.halt) == Some(halt))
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
    halt.is_none_or(|halt| halt.id < hold.id || halt == Halt { id: hold.id, state: HaltState::Ready })
}

/// Notices when a pause gets nowhere.
pub(super) struct PauseWatch {
    pub id: i64,
    /// Of the last overview.
    seen: Instant,
    /// The inputs that are to pause next, by stage. Each has stood at this position since this time.
    awaited: BTreeMap<(usize, Input), (Position, Instant)>,
}

impl PauseWatch {
    pub fn new(id: i64, now: Instant) -> PauseWatch {
        PauseWatch { id, seen: now, awaited: BTreeMap::new() }
    }

    pub fn has_stalled(&mut self, overview: Option<&Overview>, now: Instant) -> bool {
        if let Some(stages) = overview {
            let (before, id) = (std::mem::take(&mut self.awaited), self.id);
            let next = (0..stages.len()).find(|stage| !all_paused(&stages[*stage..=*stage], id));
            for (stage, (input, seen)) in
                next.into_iter().flat_map(|it| stages[it].iter().map(move |all| (it, all)))
            {
                // A source has no position, as reading on brings it no closer to a pause.
                let bookmark = seen.bookmark.unwrap_or_default();
                let earlier = before.get(&(stage, *input)).filter(|(at, _)| *at == bookmark.applied);
                if !bookmark.halt.is_some_and(|halt| halt.id == id && halt.pauses()) {
                    self.awaited.insert((stage, *input), earlier.copied().unwrap_or((bookmark.applied, now)));
                }
            }
            self.seen = now;
        }
        self.awaited
            .values()
            .map(|(_, since)| *since)
            .chain([self.seen])
            .any(|since| now >= since + STANDSTILL)
    }
}

/// What one stage knows at one moment.
pub(super) struct Situation<'a> {
    pub stage: usize,
    pub orders: &'a Orders,
    pub overview: Option<&'a Overview>,
    pub now: i64,
    /// See [`PauseWatch`].
    pub has_stalled: bool,
}

impl Situation<'_> {
    /// The halt to commit next, if it changes. `rests_at` is the offset of an input that has nothing
    /// left to do before it, and is from before the overview was made.
    pub fn next(&self, input: Input, halt: Option<Halt>, rests_at: Option<i64>) -> Option<Halt> {
        let due = in_force(self.orders, self.now).filter(|hold| is_due(hold, halt));
        let goes_on =
            || halt.filter(|it| it.pauses() && self.has_ended(it.id)).map(|it| (it.id, HaltState::Passed));
        let next = due.and_then(|hold| Some((hold.id, self.step(hold, input, halt, rests_at)?)));
        next.or_else(goes_on).map(|(id, state)| Halt { id, state })
    }

    /// For an input that has yet to pause for `hold`.
    fn step(
        &self,
        hold: &Hold,
        input: Input,
        halt: Option<Halt>,
        rests_at: Option<i64>,
    ) -> Option<HaltState> {
        let has_caught_up = |stages: &Overview| {
            let end = stages[self.stage].get(&input).and_then(|seen| seen.end);
            all_paused(&stages[..self.stage], hold.id) && end.is_some() && rests_at >= end
        };
        if hold.until.is_none() {
            return (self.stage == 0 || self.overview.is_some_and(has_caught_up))
                .then_some(HaltState::Parked);
        } else if halt.is_none_or(|halt| halt.id < hold.id) {
            return rests_at.map(|_| HaltState::Ready);
        }
        let stages = self.overview?;
        if any(stages, Halt { id: hold.id, state: HaltState::Passed }) {
            return Some(HaltState::Passed);
        }
        let may_pause =
            if self.stage == 0 { all(stages, |it| it.id >= hold.id) } else { has_caught_up(stages) };
        may_pause.then_some(HaltState::Paused)
    }

    /// A hold that these orders do not know has not ended: they may be older than it.
    fn has_ended(&self, id: i64) -> bool {
        let until = self.orders.hold.as_ref().filter(|hold| hold.id == id).and_then(|hold| hold.until);
        let is_over = |stages: &Overview| {
            all_paused(&stages[stages.len() - 1..], id) || any(stages, Halt { id, state: HaltState::Passed })
        };
        id <= self.orders.released
            || until.is_some_and(|until| {
                self.now >= until || self.has_stalled || self.overview.is_some_and(is_over)
            })
    }
}

#[cfg(test)]
mod tests {
    use super::HaltState::{Passed, Paused, Ready};
    use super::*;
    use crate::stage::Bookmark;

    /// One input for each stage, with how far it has applied its log.
    fn overview(stages: &[(Option<HaltState>, i64)]) -> Overview {
        let stage = |&(state, offset): &(Option<HaltState>, i64)| {
            let (halt, applied) = (state.map(|state| Halt { id: 7, state }), Position { offset, fired: 0 });
            let bookmark = Some(Bookmark { halt, applied, ..Bookmark::default() });
            BTreeMap::from([(Input::default(), Surveyed { bookmark, end: Some(0) })])
        };
        stages.iter().map(stage).collect()
    }

    fn next(stage: usize, states: [Option<HaltState>; 2], has_stalled: bool) -> Option<HaltState> {
        let orders =
            &Orders { hold: Some(Hold { id: 7, savepoint: None, until: Some(9) }), ..Orders::default() };
        let overview = Some(&overview(&states.map(|state| (state, 0))));
        let halt = states[stage].map(|state| Halt { id: 7, state });
        let situation = Situation { stage, orders, overview, now: 8, has_stalled };
        situation.next(Input::default(), halt, Some(0)).map(|it| it.state)
    }

    #[test]
    fn nothing_pauses_for_a_savepoint_until_all_are_ready() {
        assert_eq!(next(0, [None, None], false), Some(Ready));
        assert_eq!(next(0, [Some(Ready), None], false), None);
        assert_eq!(next(0, [Some(Ready), Some(Ready)], false), Some(Paused));
        assert_eq!(next(1, [Some(Ready), Some(Ready)], false), None);
        assert_eq!(next(1, [Some(Paused), Some(Ready)], false), Some(Paused));
        assert_eq!(next(0, [Some(Paused), Some(Paused)], false), Some(Passed));
    }

    #[test]
    fn all_go_on_once_an_awaited_input_has_stood_still() {
        let start = Instant::now();
        let mut watch = PauseWatch::new(7, start);
        let mut has_stalled = |second, offset| {
            let overview = overview(&[(Some(Paused), 0), (Some(Ready), offset)]);
            watch.has_stalled(Some(&overview), start + Duration::from_secs(second))
        };
        assert_eq!(
            [(0, 1), (2, 2), (4, 2), (5, 2)].map(|(at, offset)| has_stalled(at, offset)),
            [false, false, false, true]
        );
        assert_eq!(next(0, [Some(Paused), Some(Ready)], false), None);
        assert_eq!(next(0, [Some(Paused), Some(Ready)], true), Some(Passed));
        assert_eq!(next(1, [Some(Passed), Some(Ready)], false), Some(Passed));
    }
}
