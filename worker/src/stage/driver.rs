//! A stage's loop: poll, run the stage, and commit its output with its offsets.
//!
//! It runs on Kafka and in the simulation alike.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use culvert_plan::protocol::Trouble;

use super::{Bookmark, Input, Outbox, Output, Record, Request, Stage, Start, Survey, Tally};
use crate::clock::Now;
use crate::fault::Fault;

/// A survey may fail this often in a row before that is reported.
const TOLERABLE_SURVEYS: u32 = 5;

pub enum Rebalance {
    Assigned(Vec<Input>),
    Revoked(Vec<Input>),
    /// Others may have them already, so nothing can be committed for them.
    Lost(Vec<Input>),
}

/// A place in a consumer group.
pub trait Link {
    /// A transactional producer.
    type Out: Output;

    fn now(&self) -> Now;

    /// Hands records to `take` until none is waiting or it returns false.
    fn poll(
        &mut self,
        may_wait: bool,
        take: &mut dyn FnMut(&Record) -> Result<bool, Fault>,
    ) -> Result<(), Fault>;

    /// What the group waits on. It stays until it is answered.
    fn rebalance(&self) -> Option<Rebalance>;

    /// New inputs start paused.
    fn answer_rebalance(&mut self) -> Result<(), Fault>;

    /// Waits until no open transaction can change the answer. An input that is new to the job is
    /// recorded in `out`, to be committed with its bookmark.
    fn starts(&mut self, inputs: &[Input], out: &mut Self::Out) -> Result<Vec<(Input, Start)>, Fault>;

    fn pause(&mut self, input: Input) -> Result<(), Fault>;

    /// Returns false if it has to be asked again.
    fn read_from(&mut self, input: Input, offset: i64) -> Result<bool, Fault>;

    fn trim(&mut self, input: Input, before: i64);

    /// For inputs that are being read: the offset after all that was polled, transaction markers included.
    fn consumed(&self) -> Result<Vec<(Input, i64)>, Fault>;

    fn survey(&mut self) -> Result<Survey, Fault>;

    fn has_output(&self, out: &Self::Out) -> bool;

    /// The broker refuses if this member is stale. An error leaves open whether it took effect.
    fn commit(&mut self, bookmarks: &[(Input, Bookmark)], out: &mut Self::Out) -> Result<(), Fault>;
}

/// An input that the group has given to this worker. It is paused unless it is `Reading`.
#[derive(Clone, Copy, PartialEq)]
enum Owned {
    /// The stage does not have it yet.
    Unstarted,
    Paused,
    Wanted {
        from: i64,
    },
    Reading {
        from: i64,
    },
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
    failed_surveys: Option<(u32, Fault)>,
    /// The next stage is too far behind.
    is_throttled: bool,
}

impl Driver {
    pub fn new(stage: Box<dyn Stage>, commit_interval: Duration, most_backlog: i64) -> Driver {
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
            failed_surveys: None,
            is_throttled: false,
        }
    }

    /// Whatever goes wrong, the way back is the same: [`Driver::forget`], and a new producer, which
    /// settles the last transaction. The stage then starts again from what the broker has committed.
    pub fn turn<L: Link>(&mut self, link: &mut L, out: &mut L::Out) -> Result<(), Fault> {
        let is_busy = self.stage.work(link.now(), out)?;
        self.follow_requests(link)?;
        link.poll(!is_busy, &mut |record| {
            self.stage.accept(record, out)?;
            let due = self.next_commit.min(self.next_survey.or(self.next_commit));
            Ok(self.stage.outbox().requests.is_empty()
                && !self.stage.wants_commit()
                && Some(record.read_at.instant) < due)
        })?;
        self.follow_requests(link)?;
        self.follow_rebalances(link, out)?;
        self.start_inputs(link, out)?;
        self.survey(link)?;
        if self.stage.wants_commit() || Some(link.now().instant) >= self.next_commit {
            self.commit(link, out)?;
        }
        Ok(())
    }

    /// Returns whether the link can still be used.
    pub fn forget(&mut self, link: &mut impl Link) -> bool {
        self.stage.forget();
        *self.stage.outbox() = Outbox::default();
        self.committed.clear();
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

    fn follow_rebalances<L: Link>(&mut self, link: &mut L, out: &mut L::Out) -> Result<(), Fault> {
        while let Some(rebalance) = link.rebalance() {
            let is_started = |input| self.owned.get(input).is_some_and(|owned| *owned != Owned::Unstarted);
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
                    }
                    self.committed.retain(|(input, _)| self.owned.contains_key(input));
                    self.next_survey = None;
                }
            }
            link.answer_rebalance()?;
            tracing::info!(partitions = self.owned.len(), "rebalanced");
        }
        Ok(())
    }

    fn start_inputs<L: Link>(&mut self, link: &mut L, out: &mut L::Out) -> Result<(), Fault> {
        let unstarted = self.owned.iter().filter(|(_, owned)| **owned == Owned::Unstarted);
        let inputs: Vec<_> = unstarted.map(|(input, _)| *input).collect();
        if inputs.is_empty() {
            return Ok(());
        }
        // Fetching offsets may wait out someone else's transaction, which ours must not.
        self.commit(link, out)?;
        let starts = link.starts(&inputs, out)?;
        if link.has_output(out) {
            link.commit(&Vec::from_iter(starts.iter().map(|(input, start)| (*input, start.bookmark))), out)?;
        }
        for (input, start) in starts {
            self.owned.insert(input, Owned::Paused);
            self.stage.assign(input, start);
        }
        (self.committed, self.next_survey) = (self.stage.bookmarks(), None);
        self.follow_requests(link)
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
        for (input, owned) in self.owned.iter_mut().filter(|_| !self.is_throttled) {
            if let Owned::Wanted { from } = *owned
                && link.read_from(*input, from)?
            {
                *owned = Owned::Reading { from };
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
        for (input, owned) in self.owned.iter_mut().filter(|_| self.is_throttled) {
            if let Owned::Reading { from } = *owned {
                link.pause(*input)?;
                *owned = Owned::Wanted { from };
            }
        }
        self.follow_requests(link)
    }

    pub fn commit<L: Link>(&mut self, link: &mut L, out: &mut L::Out) -> Result<(), Fault> {
        self.pass_markers(link)?;
        self.stage.flush(link.now(), out)?;
        // Every offset is sent, moved or not: they are what lets the broker fence a stale worker.
        let bookmarks = self.stage.bookmarks();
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
