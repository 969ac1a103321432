//! A stage's loop: poll, run the stage, and commit its output with its offsets.
//!
//! It runs on Kafka and in the simulation alike.

mod holds;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use culvert_plan::details::Wait;
use culvert_plan::protocol::{Holding, KeyOrders, Orders, Trouble};

use super::hold::PauseWatch;
use super::{Bookmark, Halt, Input, Link, Outbox, Output, Rebalance, Request, Stage, Tally};
use crate::fault::Fault;
use crate::savepoint::Describe;

/// A survey may fail this often in a row before that is reported.
const TOLERABLE_SURVEYS: u32 = 5;
/// How often an input without a leader is tried.
const START_INTERVAL: Duration = Duration::from_secs(1);
const NUDGE_INTERVAL: Duration = Duration::from_secs(1);

/// An input that the group has given to this worker. It is paused unless it is `Reading`.
#[derive(Clone, Copy, PartialEq)]
enum Owned {
    /// The stage does not have it yet.
    Unstarted,
    /// The same, as it had no leader when it was last tried.
    Leaderless,
    Paused,
    Wanted {
        from: i64,
    },
    Reading {
        from: i64,
    },
}

impl Owned {
    fn is_started(self) -> bool {
        !matches!(self, Owned::Unstarted | Owned::Leaderless)
    }
}

pub struct Driver {
    pub stage: Box<dyn Stage>,
    /// Of committed transactions, until it is taken.
    pub tally: Tally,
    pub has_joined: bool,
    commit_interval: Duration,
    most_backlog: i64,
    owned: BTreeMap<Input, Owned>,
    committed: Vec<(Input, Bookmark)>,
    next_commit: Option<Instant>,
    next_survey: Option<Instant>,
    next_start: Option<Instant>,
    failed_surveys: Option<(u32, Fault)>,
    /// The next stage is too far behind.
    pub is_throttled: bool,
    index: usize,
    about: Describe,
    orders: Orders,
    halts: BTreeMap<Input, Halt>,
    next_hold_check: Option<Instant>,
    pause_watch: Option<PauseWatch>,
    next_nudge: Option<Instant>,
    /// The hold that it has seen all stages paused by.
    at_rest: i64,
    /// One that ran out, or was given up, before an input had paused for it.
    missed: i64,
    /// Inputs that the stage has, but that were only looked at, as it had to wait.
    unrecorded: Vec<Input>,
    /// How many inputs are open.
    pub restored: usize,
}

impl Driver {
    pub fn new(
        (index, stage): (usize, Box<dyn Stage>),
        about: Describe,
        commit_interval: Duration,
        most_backlog: i64,
    ) -> Driver {
        Driver {
            stage,
            tally: Tally::default(),
            has_joined: false,
            commit_interval,
            most_backlog,
            owned: BTreeMap::new(),
            committed: Vec::new(),
            next_commit: None,
            next_survey: None,
            next_start: None,
            failed_surveys: None,
            is_throttled: false,
            index,
            about,
            orders: Orders::default(),
            halts: BTreeMap::new(),
            next_hold_check: None,
            pause_watch: None,
            next_nudge: None,
            at_rest: 0,
            missed: 0,
            unrecorded: Vec::new(),
            restored: 0,
        }
    }

    pub fn orders(&self) -> &Orders {
        &self.orders
    }

    pub fn obey(&mut self, orders: Orders) {
        self.stage
            .save_for(orders.hold.as_ref().filter(|hold| hold.savepoint.is_some()).map_or(0, |hold| hold.id));
        (self.orders, self.next_hold_check) = (orders, None);
    }

    pub fn holding(&self) -> Holding {
        let paused_by = self.halts.values().filter(|halt| halt.pauses()).map(|halt| halt.id).max();
        let mut holding =
            Holding { paused_by: paused_by.unwrap_or(0), at_rest: self.at_rest, ..Holding::default() };
        self.stage.report_hold(&mut holding);
        holding.missed = self.missed;
        holding
    }

    /// Whatever goes wrong, the way back is the same: [`Driver::forget`], and a new producer, which
    /// settles the last transaction. The stage then starts again from what the broker has committed.
    pub fn turn<L: Link>(&mut self, link: &mut L, out: &mut L::Out) -> Result<(), Fault> {
        self.restored = self.stage.restore(link.now())?;
        if self.orders.waits {
            link.poll(true, &mut |_| Ok(true))?;
            return self.follow_rebalances(link, out).and_then(|()| self.start_inputs(link, out));
        }
        self.record_inputs(link, out)?;
        self.follow_holds(link, out)?;
        self.nudge(link.now().instant, out)?;
        let is_busy = self.stage.work(link.now(), out)?;
        self.follow_requests(link)?;
        link.poll(!is_busy, &mut |record| {
            self.stage.accept(record, out)?;
            let due = self.next_commit.min(self.next_survey.or(self.next_commit));
            Ok(self.stage.outbox().requests.is_empty()
                && !self.stage.wants_commit()
                && Some(record.read_at.instant) < due)
        })?;
        self.stage.settle(out)?;
        self.follow_requests(link)?;
        self.follow_rebalances(link, out)?;
        self.start_inputs(link, out)?;
        self.survey(link)?;
        if self.stage.wants_commit() || Some(link.now().instant) >= self.next_commit {
            self.commit(link, out)?;
        }
        Ok(())
    }

    fn nudge(&mut self, now: Instant, out: &mut dyn Output) -> Result<(), Fault> {
        let KeyOrders { oldest, active, .. } = self.orders.keys;
        // Without an input, it has nothing to commit with.
        if oldest < active && self.restored > 0 && Some(now) >= self.next_nudge {
            self.next_nudge = Some(now + NUDGE_INTERVAL);
            self.stage.nudge(out)?;
        }
        Ok(())
    }

    /// Returns whether the link can still be used.
    pub fn forget(&mut self, link: &mut impl Link) -> bool {
        self.stage.forget();
        *self.stage.outbox() = Outbox::default();
        (self.committed, self.halts, self.unrecorded) = Default::default();
        self.owned.values_mut().for_each(|owned| *owned = Owned::Unstarted);
        self.owned.keys().all(|input| link.pause(*input).is_ok())
    }

    /// After [`Driver::forget`], when the link is replaced.
    pub fn leave(&mut self) {
        self.owned.clear();
        self.has_joined = false;
    }

    pub fn troubles(&self) -> Vec<Trouble> {
        let failing = self.failed_surveys.iter().filter(|(count, _)| *count > TOLERABLE_SURVEYS);
        self.stage.troubles().into_iter().chain(failing.map(|(_, fault)| fault.trouble())).collect()
    }

    /// Each input, and why it is not being read.
    pub fn inputs(&self) -> impl Iterator<Item = (Input, Option<Wait>)> {
        self.owned.iter().map(|(&input, owned)| {
            let is_held = self.orders.waits || self.halts.get(&input).is_some_and(|halt| halt.pauses());
            let own = is_held.then_some(Wait::Hold).or(self.is_throttled.then_some(Wait::Backpressure));
            (
                input,
                (*owned == Owned::Leaderless).then_some(Wait::NoLeader).or(self.stage.wait(input)).or(own),
            )
        })
    }

    fn follow_rebalances<L: Link>(&mut self, link: &mut L, out: &mut L::Out) -> Result<(), Fault> {
        while let Some(rebalance) = link.rebalance() {
            let is_started = |input| self.owned.get(input).is_some_and(|owned| owned.is_started());
            match &rebalance {
                Rebalance::Assigned(inputs) => {
                    self.has_joined = true;
                    self.owned.extend(inputs.iter().map(|input| (*input, Owned::Unstarted)));
                }
                Rebalance::Lost(inputs) if inputs.iter().any(is_started) => {
                    return Err(Fault::passing(
                        "KafkaFailed",
                        "the group gave this worker's partitions to others",
                    ));
                }
                Rebalance::Revoked(inputs) | Rebalance::Lost(inputs) => {
                    self.commit(link, out)?;
                    for input in inputs {
                        self.stage.release(*input);
                        self.owned.remove(input);
                        self.halts.remove(input);
                    }
                    self.committed.retain(|(input, _)| self.owned.contains_key(input));
                    self.unrecorded.retain(|input| self.owned.contains_key(input));
                    self.next_survey = None;
                }
            }
            link.answer_rebalance()?;
            tracing::info!(partitions = self.owned.len(), "rebalanced");
        }
        Ok(())
    }

    fn start_inputs<L: Link>(&mut self, link: &mut L, out: &mut L::Out) -> Result<(), Fault> {
        let is_due = Some(link.now().instant) >= self.next_start;
        let unstarted = self
            .owned
            .iter()
            .filter(|(_, owned)| **owned == Owned::Unstarted || is_due && !owned.is_started());
        let inputs: Vec<_> = unstarted.map(|(input, _)| *input).collect();
        if inputs.is_empty() {
            return Ok(());
        }
        // Fetching offsets may wait out someone else's transaction, which ours must not.
        self.commit(link, out)?;
        self.start(&inputs, link, out)?;
        let looked_at =
            inputs.into_iter().filter(|input| self.orders.waits && self.owned[input].is_started());
        self.unrecorded.extend(looked_at);
        Ok(())
    }

    fn record_inputs<L: Link>(&mut self, link: &mut L, out: &mut L::Out) -> Result<(), Fault> {
        match std::mem::take(&mut self.unrecorded) {
            inputs if inputs.is_empty() => Ok(()),
            inputs => self.start(&inputs, link, out),
        }
    }

    fn start<L: Link>(&mut self, inputs: &[Input], link: &mut L, out: &mut L::Out) -> Result<(), Fault> {
        let starts = link.starts(inputs, Some(&mut *out).filter(|_| !self.orders.waits))?;
        if link.has_output(out) {
            link.commit(&Vec::from_iter(starts.iter().map(|(input, start)| (*input, start.bookmark))), out)?;
        }
        let known = BTreeMap::from_iter(self.bookmarks());
        // One that was only looked at before must not go on from there.
        for input in inputs.iter().filter(|input| starts.iter().all(|(found, _)| found != *input)) {
            self.stage.release(*input);
            self.halts.remove(input);
            self.owned.insert(*input, Owned::Leaderless);
            self.next_start = Some(link.now().instant + START_INTERVAL);
        }
        for (input, start) in
            starts.into_iter().filter(|(input, start)| known.get(input) != Some(&start.bookmark))
        {
            self.owned.insert(input, Owned::Paused);
            self.halts.remove(&input);
            self.halts.extend(start.bookmark.halt.map(|halt| (input, halt)));
            self.stage.assign(input, start);
        }
        (self.committed, self.next_survey, self.next_hold_check) = (self.bookmarks(), None, None);
        self.follow_requests(link)
    }

    fn bookmarks(&self) -> Vec<(Input, Bookmark)> {
        let mut bookmarks = self.stage.bookmarks();
        bookmarks.iter_mut().for_each(|(input, bookmark)| bookmark.halt = self.halts.get(input).copied());
        bookmarks
    }

    /// Pauses what may not be read. [`Driver::pass_markers`] must have come since the last poll.
    fn hold_back(&mut self, link: &mut impl Link) -> Result<(), Fault> {
        let now = link.now().millis;
        for (input, owned) in self.owned.clone() {
            if let Owned::Reading { from } = owned
                && !self.may_read(input, now)
            {
                link.pause(input)?;
                self.owned.insert(input, Owned::Wanted { from });
            }
        }
        Ok(())
    }

    fn follow_requests(&mut self, link: &mut impl Link) -> Result<(), Fault> {
        for (input, request) in std::mem::take(&mut self.stage.outbox().requests) {
            let Some(owned) = self.owned.get_mut(&input) else { continue };
            if matches!((request, *owned), (Request::Pause | Request::ReadFrom(_), Owned::Reading { .. })) {
                link.pause(input)?;
            }
            match request {
                Request::Pause => *owned = Owned::Paused,
                Request::ReadFrom(from) => *owned = Owned::Wanted { from },
                Request::TrimBefore(offset) => link.trim(input, offset),
            }
        }
        let wanted = self.owned.iter().filter_map(|(input, owned)| match owned {
            Owned::Wanted { from } => Some((*input, *from)),
            _ => None,
        });
        for (input, from) in Vec::from_iter(wanted) {
            if self.may_read(input, link.now().millis) && link.read_from(input, from)? {
                self.owned.insert(input, Owned::Reading { from });
            }
        }
        Ok(())
    }

    /// An offset left on a marker would show as lag, and be out of range once retention removed it.
    fn pass_markers(&mut self, link: &impl Link) -> Result<(), Fault> {
        for (input, offset) in link.consumed()? {
            if let Some(Owned::Reading { from }) = self.owned.get_mut(&input) {
                *from = offset.max(*from);
                self.stage.nothing_before(input, offset);
            }
        }
        Ok(())
    }

    /// While surveys fail, records flow and watermarks stand still.
    fn survey(&mut self, link: &mut impl Link) -> Result<(), Fault> {
        let now = link.now();
        if self.stage.survey_interval().is_none() || Some(now.instant) < self.next_survey {
            return Ok(());
        }
        self.pass_markers(link)?;
        match link.survey() {
            Ok(survey) => {
                self.stage.surveyed(&survey, now);
                (self.is_throttled, self.failed_surveys) = (survey.backlog > self.most_backlog, None);
            }
            Err(fault) => {
                self.failed_surveys =
                    Some((self.failed_surveys.as_ref().map_or(1, |(count, _)| count + 1), fault))
            }
        }
        self.next_survey = self.stage.survey_interval().map(|interval| link.now().instant + interval);
        self.hold_back(link)?;
        self.follow_requests(link)
    }

    pub fn commit<L: Link>(&mut self, link: &mut L, out: &mut L::Out) -> Result<(), Fault> {
        if self.orders.waits {
            return Ok(());
        }
        self.record_inputs(link, out)?;
        self.pass_markers(link)?;
        self.stage.flush(link.now(), out)?;
        let carried = std::mem::take(&mut self.stage.outbox().carried);
        if let Some(rules) = self.stage.rules_header().filter(|_| !carried.is_empty()) {
            link.note_masked(rules, carried);
        }
        // Every offset is sent, moved or not: they are what lets the broker fence a stale worker.
        let bookmarks = self.bookmarks();
        if link.has_output(out) || bookmarks != self.committed {
            link.commit(&bookmarks, out)?;
            self.committed = bookmarks;
        }
        self.tally.add(std::mem::take(&mut self.stage.outbox().tally));
        let now = link.now();
        self.next_commit = Some(now.instant + self.commit_interval);
        self.stage.committed(now)?;
        self.follow_requests(link)
    }
}
