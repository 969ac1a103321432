//! When a shard takes its checkpoints, and what their failures mean.

use std::time::Instant;

use culvert_plan::Checkpointing;
use culvert_plan::details::{Checkpoint, Checkpoints};
use culvert_plan::protocol::Trouble;
use culvert_state::Position;

use crate::clock::Now;
use crate::fault::Fault;

pub(super) struct Schedule {
    settings: Checkpointing,
    next: Instant,
    /// The one on its way: when it started, and of which position.
    running: Option<(Instant, Position)>,
    stored: Position,
    /// One is due now, whatever the interval.
    is_hurried: bool,
    pub history: Checkpoints,
    last_failure: Option<Fault>,
}

impl Schedule {
    /// None is due until the shard is past `assigned`. Only a commit of its own shows that this
    /// worker is not stale, and a stale one's checkpoint must not come between the owner's.
    pub fn new(settings: Checkpointing, assigned: Position, now: Instant) -> Schedule {
        Schedule {
            settings,
            next: now + settings.interval,
            running: None,
            stored: assigned,
            is_hurried: false,
            history: Checkpoints::default(),
            last_failure: None,
        }
    }

    /// Says whether one is due, and if so counts it as started.
    pub fn start(&mut self, position: Position, now: Instant) -> bool {
        let is_due = self.running.is_none()
            && (std::mem::take(&mut self.is_hurried) || now >= self.next)
            && position > self.stored;
        if is_due {
            (self.running, self.next) = (Some((now, position)), now + self.settings.interval);
        }
        is_due
    }

    pub fn hurry(&mut self) {
        self.is_hurried = true;
    }

    /// Whether stopping now would cut a checkpoint off.
    pub fn is_hurrying(&self) -> bool {
        self.is_hurried || self.running.is_some()
    }

    pub fn overdue(&self, now: Instant) -> Option<Fault> {
        let is_overdue = self.running.is_some_and(|(started, _)| now >= started + self.settings.timeout);
        is_overdue.then(|| Fault::passing("CheckpointFailed", "it took longer than state.checkpoint.timeout"))
    }

    /// `outcome` has its size. Returns it, unless it has failed.
    pub fn end(&mut self, outcome: Result<u64, Fault>, now: Now) -> Option<Checkpoint> {
        let (started, position) = self.running.take()?;
        self.next = self.next.max(now.instant + self.settings.min_pause);
        let seconds = (now.instant - started).as_secs_f64();
        let last = outcome.as_ref().ok().map(|&bytes| Checkpoint { ended: now.millis, seconds, bytes });
        match last {
            Some(_) => (self.stored, self.history) = (position, Checkpoints { last, failures: 0 }),
            None => self.history.failures += 1,
        }
        self.last_failure = outcome.err();
        last
    }

    pub fn trouble(&self) -> Option<Trouble> {
        let fault = self
            .last_failure
            .as_ref()
            .filter(|_| self.history.failures > self.settings.tolerable_failures)?;
        Some(Trouble::new(
            "CheckpointFailed",
            format!("results still flow, but checkpoints keep failing: {fault}"),
        ))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn every_setting_has_its_effect() {
        let (seconds, zero) = (Duration::from_secs, Instant::now());
        let settings = Checkpointing {
            interval: seconds(30),
            min_pause: seconds(15),
            timeout: seconds(100),
            tolerable_failures: 1,
            retain: 3,
        };
        let (mut schedule, at) =
            (Schedule::new(settings, Position { offset: 0, fired: 9 }, zero), |second| {
                zero + seconds(second)
            });
        let offset = |offset| Position { offset, fired: 0 };
        let now = |second| Now { instant: at(second), millis: 7 };
        assert!(!schedule.start(Position { offset: 0, fired: 9 }, at(30)), "it has committed nothing");
        assert!(!schedule.start(offset(1), at(29)) && schedule.start(offset(1), at(30)));
        assert!(!schedule.start(offset(2), at(61)), "one is running");
        assert_eq!(schedule.end(Ok(5), now(62)), Some(Checkpoint { ended: 7, seconds: 32.0, bytes: 5 }));
        assert!(!schedule.start(offset(2), at(76)), "the pause");
        assert!(!schedule.start(offset(1), at(77)), "nothing has changed");
        for (start, is_reported) in [(77, false), (200, true)] {
            assert!(schedule.start(offset(2), at(start)) && schedule.overdue(at(start + 99)).is_none());
            assert_eq!(schedule.end(Err(schedule.overdue(at(start + 100)).unwrap()), now(start + 100)), None);
            assert_eq!(schedule.trouble().is_some(), is_reported);
        }
        assert!(schedule.start(offset(2), at(400)));
        schedule.end(Ok(5), now(401));
        assert_eq!(schedule.trouble(), None);
    }
}
