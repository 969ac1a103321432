//! Carries out what [`hold`] decides.

use std::sync::Arc;
use std::time::{Duration, Instant};

use culvert_plan::protocol::Hold;

use super::{Driver, Owned};
use crate::fault::Fault;
use crate::stage::hold::{self, PauseWatch, Situation};
use crate::stage::{Halt, HaltState, Input, Link, Overview};

/// The job's output stands still during a pause, so each step of it should be seen soon.
const HOLD_INTERVAL: Duration = Duration::from_millis(50);

impl Driver {
    /// Only between polls, so that going on is committed before anything is read.
    pub(super) fn follow_holds<L: Link>(&mut self, link: &mut L, out: &mut L::Out) -> Result<(), Fault> {
        let now = link.now();
        let hold = hold::in_force(&self.orders, now.millis);
        let is_paused = self.halts.values().any(|halt| halt.pauses());
        if let Some(expired) =
            self.orders.hold.as_ref().filter(|it| hold.is_none() && self.has_to_pause_for(it))
        {
            self.missed = expired.id;
        }
        if hold.is_none() && !is_paused || Some(now.instant) < self.next_hold_check {
            return Ok(());
        }
        let hold = hold.cloned();
        self.pass_markers(link)?;
        let bookmarks = self.bookmarks();
        let looks = hold.as_ref().is_some_and(|hold| match hold.until {
            Some(_) => is_paused || self.has_to_pause_for(hold),
            None if self.has_to_pause_for(hold) => self.index > 0,
            None => self.at_rest != hold.id,
        });
        // A failure only delays the hold, which has its deadline.
        let overview = looks.then(|| link.overview().ok()).flatten();
        let seen = hold.as_ref().zip(overview.as_ref());
        // Until one input has paused, looking must leave most of the time to the records.
        let has_begun =
            seen.is_some_and(|(hold, all)| hold::any(all, Halt { id: hold.id, state: HaltState::Paused }));
        let took = if has_begun || is_paused { Duration::ZERO } else { link.now().instant - now.instant };
        self.next_hold_check = Some(link.now().instant + HOLD_INTERVAL + took);
        if let Some((hold, _)) = seen.filter(|(hold, all)| hold::all_paused(all, hold.id)) {
            self.at_rest = hold.id;
        }
        let situation = Situation {
            has_stalled: self.watch_pause(hold.as_ref(), overview.as_ref(), link.now().instant),
            stage: self.index,
            orders: &self.orders,
            overview: overview.as_ref(),
            now: now.millis,
        };
        let changes = Vec::from_iter(bookmarks.into_iter().filter_map(|(input, bookmark)| {
            let rests_at = self.stage.rests(input).then_some(bookmark.offset);
            Some((input, situation.next(input, bookmark.halt, rests_at)?))
        }));
        // In a pause it commits anyway: then a stage sees its checkpoints end, and others see it catch up.
        if changes.is_empty() && !is_paused && !has_begun {
            return Ok(());
        }
        for (input, halt) in &changes {
            let was_ready = self.halts.insert(*input, *halt).is_some_and(|it| it.state == HaltState::Ready);
            if was_ready && halt.state == HaltState::Passed {
                self.missed = halt.id;
            }
        }
        self.hold_back(link)?;
        self.commit(link, out)?;
        let folder = hold.as_ref().and_then(|hold| hold.savepoint.as_ref());
        let cut = folder
            .zip(overview)
            .filter(|_| !changes.is_empty())
            .map(|(folder, all)| Arc::new((self.about)().cut(folder, now.millis, &all[0])));
        let mut paused = changes.into_iter().filter(|(_, halt)| halt.pauses());
        paused.try_for_each(|(input, halt)| self.stage.paused(input, halt, cut.as_ref(), now))
    }

    fn has_to_pause_for(&self, hold: &Hold) -> bool {
        let mut started = self.owned.iter().filter(|(_, owned)| Owned::is_started(**owned));
        started.any(|(input, _)| hold::is_due(hold, self.halts.get(input).copied()))
    }

    /// Returns whether the pause for an ordinary savepoint has stalled.
    fn watch_pause(&mut self, hold: Option<&Hold>, overview: Option<&Overview>, now: Instant) -> bool {
        let pauses =
            |id: &i64| self.halts.values().any(|halt| *halt == Halt { id: *id, state: HaltState::Paused });
        let Some(id) = hold.map(|hold| hold.id).filter(pauses) else { return false };
        self.pause_watch.take_if(|watch| watch.id != id);
        let has_stalled = self.pause_watch.get_or_insert(PauseWatch::new(id, now)).has_stalled(overview, now);
        if has_stalled {
            tracing::info!("giving up the pause for a savepoint, as some worker does not follow");
            self.missed = id;
        }
        has_stalled
    }

    /// A source partition does not start while a hold that it has not heard of is in force.
    pub(super) fn may_read(&self, input: Input, now: i64) -> bool {
        let (halt, hold) = (self.halts.get(&input).copied(), hold::in_force(&self.orders, now));
        let is_new = self.index == 0 && hold.is_some_and(|hold| halt.is_none_or(|halt| halt.id < hold.id));
        !(self.orders.waits || self.is_throttled || is_new || halt.is_some_and(|halt| halt.pauses()))
    }
}
