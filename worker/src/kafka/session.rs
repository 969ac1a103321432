//! A stage's loop: poll, run the stage, and commit its output with its offsets.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use culvert_state::Shards;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::client::{TIMEOUT, code};
use super::membership::Membership;
use super::start::Start;
use super::topics::Topic;
use super::transactions::Transactions;
use super::{Job, native, offsets};
use crate::fault::Fault;
use crate::stage::{Bookmark, Input, Outbox, Record, Request, Stage};
use crate::status::Report;

const COMMIT_INTERVAL: Duration = Duration::from_millis(100);
/// How long a poll waits, and so how soon finished background work is noticed.
const POLL_WAIT: Duration = Duration::from_millis(20);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct StageSetup {
    pub group: String,
    pub topics: Vec<Topic>,
    pub epoch: Option<String>,
    pub kept_headers: Vec<CString>,
    /// For the stage that reads the shuffle log.
    pub shards: Option<Arc<Shards>>,
}

/// An input that the group has given to this worker. It is paused unless it is `Reading`.
#[derive(Clone, Copy, PartialEq)]
enum Owned {
    /// The stage does not have it yet.
    Unstarted,
    Paused,
    Seeking {
        offset: i64,
        since: Instant,
    },
    Reading {
        from: i64,
    },
}

/// One stay in the consumer group.
pub(super) struct Session<'a, S> {
    job: &'a Job<'a>,
    setup: &'a StageSetup,
    stage: &'a mut S,
    membership: Membership<'a>,
    owned: BTreeMap<Input, Owned>,
    committed: Vec<(Input, Bookmark)>,
    next_commit: Instant,
    next_topic_check: Instant,
    joined: bool,
    /// When to look next whether every partition has an owner, and whether one lacked it last time.
    group_check: Option<(Instant, bool)>,
    /// Only a new consumer can go on.
    spent: bool,
    failures: u32,
}

impl<'a, S: Stage> Session<'a, S> {
    /// Returns `Ok` when the job is stopping, or when the stage should join again.
    pub fn run(job: &'a Job<'a>, setup: &'a StageSetup, stage: &'a mut S) -> Result<(), Fault> {
        let id = format!("{}.{}", setup.group, job.worker.ordinal);
        let mut session = Session {
            membership: Membership::join(&job.connection, &setup.group, &id, &setup.topics)?,
            job,
            setup,
            stage,
            owned: BTreeMap::new(),
            committed: Vec::new(),
            next_commit: Instant::now(),
            next_topic_check: Instant::now(),
            joined: false,
            group_check: Some((Instant::now() + CHECK_INTERVAL, false)),
            spent: false,
            failures: 0,
        };
        let mut result = Ok(());
        while result.is_ok() && !session.spent && !job.is_stopping() {
            // Whatever went wrong, the way back is the same: a new producer settles the last
            // transaction, and the stage starts again from what the broker has committed.
            result = Transactions::start(job, &id, &setup.topics).and_then(|mut out| {
                let result = session.serve(&mut out);
                out.abandon();
                result
            });
            session.forget();
            result = result.or_else(|fault| session.ride_out(fault));
        }
        session.membership.leave();
        result
    }

    fn ride_out(&mut self, fault: Fault) -> Result<(), Fault> {
        if fault.is_lasting() {
            return Err(fault);
        }
        self.failures += 1;
        // One failure is routine: a rebalance can overtake a commit.
        if self.failures == 1 {
            tracing::info!(stage = self.setup.group, "recovering: {fault}");
        } else {
            let report = Report {
                rules_generation: self.stage.rules_generation(),
                ..Report::stopped_by(fault.trouble())
            };
            self.job.worker.board.report(&self.setup.group, report);
            self.job.worker.stop.sleep(LONGEST_BACKOFF.min(COMMIT_INTERVAL * (1 << self.failures.min(8))));
        }
        Ok(())
    }

    fn forget(&mut self) {
        let paused = self.membership.consumer.pause(&self.membership.list(self.owned.keys().copied()));
        self.spent |= paused.is_err();
        for (input, owned) in &mut self.owned {
            self.stage.release(*input);
            *owned = Owned::Unstarted;
        }
        *self.stage.outbox() = Outbox::default();
        self.committed.clear();
    }

    fn serve(&mut self, out: &mut Transactions) -> Result<(), Fault> {
        let started = Instant::now();
        while !self.spent && !self.job.is_stopping() {
            let busy = self.stage.work(out)?;
            self.follow_requests()?;
            self.read(if busy { Duration::ZERO } else { POLL_WAIT }, out)?;
            self.follow_rebalances(out)?;
            self.start_inputs(out)?;
            self.follow_requests()?;
            if self.stage.is_full() || Instant::now() >= self.next_commit {
                self.commit(out)?;
                // A fault that comes back at once should stay reported, and not flicker.
                if self.failures < 2 || started.elapsed() > 2 * LONGEST_BACKOFF {
                    self.report();
                }
                if started.elapsed() > 2 * LONGEST_BACKOFF {
                    self.failures = 0;
                }
                self.check_group();
                if Instant::now() >= self.next_topic_check {
                    self.start().check_topics()?;
                    self.next_topic_check = Instant::now() + CHECK_INTERVAL;
                }
            }
        }
        self.commit(out)
    }

    /// Feeds the stage until a commit is due, the stage wants something, or nothing is waiting.
    fn read(&mut self, mut wait: Duration, out: &mut Transactions) -> Result<(), Fault> {
        while let Some(polled) = self.membership.consumer.poll(std::mem::take(&mut wait)) {
            let message = match polled {
                Ok(message) => message,
                Err(error) => return self.consumer_error(&error),
            };
            let Some(input) = self.membership.input(message.topic(), message.partition()) else { continue };
            if matches!(self.owned.get(&input), Some(Owned::Reading { .. })) {
                let (offset, timestamp) = (message.offset(), message.timestamp().to_millis());
                let headers = &native::headers(&message, &self.setup.kept_headers);
                self.stage.accept(
                    &Record {
                        input,
                        offset,
                        key: message.key(),
                        value: message.payload(),
                        timestamp,
                        headers,
                    },
                    out,
                )?;
            }
            if !self.stage.outbox().requests.is_empty()
                || self.stage.is_full()
                || Instant::now() >= self.next_commit
            {
                break;
            }
        }
        Ok(())
    }

    fn consumer_error(&self, error: &KafkaError) -> Result<(), Fault> {
        let Session { membership, setup, .. } = self;
        let fault = || membership.fault(&format!("read as the group `{}`", setup.group), error);
        if let Some((cause, text)) = membership.consumer.client().fatal_error() {
            return Err(match cause {
                Code::FencedInstanceId => {
                    let ordinal = self.job.worker.ordinal;
                    Fault::lasting(
                        "Replaced",
                        format!("another process has joined `{}` as worker {ordinal}", setup.group),
                    )
                }
                _ => Fault::lasting(
                    "KafkaFailed",
                    format!("Kafka: the group `{}` failed: {text}", setup.group),
                ),
            });
        }
        match code(error) {
            // The library reconnects by itself, and brokers close idle connections all the time.
            Some(Code::BrokerTransportFailure | Code::Resolve | Code::OperationTimedOut) => Ok(()),
            Some(Code::AllBrokersDown) => {
                let answer = membership.consumer.fetch_metadata(Some(&setup.topics[0].name), TIMEOUT / 2);
                answer.map(drop).map_err(|_| fault())
            }
            Some(Code::AutoOffsetReset | Code::OffsetOutOfRange) => {
                let next: BTreeMap<_, _> = self.consumed()?.into_iter().collect();
                for (input, owned) in &self.owned {
                    if let Owned::Reading { from } = owned {
                        self.start().check_in_range(*input, *next.get(input).unwrap_or(from))?;
                    }
                }
                Err(fault())
            }
            // Also a batch that cannot be decoded, which the library would otherwise step over.
            _ => Err(fault()),
        }
    }

    fn start(&self) -> Start<'_> {
        Start { job: self.job, setup: self.setup, membership: &self.membership }
    }

    /// The offset after all that has been polled, transaction markers included.
    fn consumed(&self) -> Result<Vec<(Input, i64)>, Fault> {
        let positions = self.membership.checked("tell its position", self.membership.consumer.position())?;
        let elements = positions.elements();
        let reading = elements.iter().filter_map(|entry| {
            let input = self.membership.input(entry.topic(), entry.partition())?;
            match (self.owned.get(&input)?, entry.offset()) {
                (Owned::Reading { .. }, Offset::Offset(offset)) => Some((input, offset)),
                _ => None,
            }
        });
        Ok(reading.collect())
    }

    fn follow_rebalances(&mut self, out: &mut Transactions) -> Result<(), Fault> {
        while let Some((rebalance, inputs)) = self.membership.next_rebalance() {
            if rebalance.assigned {
                self.joined = true;
                self.owned.extend(inputs.iter().map(|input| (*input, Owned::Unstarted)));
            } else {
                let started = inputs
                    .iter()
                    .any(|input| self.owned.get(input).is_some_and(|owned| *owned != Owned::Unstarted));
                if started && self.membership.consumer.assignment_lost() {
                    return Err(Fault::passing(
                        "KafkaFailed",
                        "the group gave this worker's partitions to others",
                    ));
                }
                self.commit(out)?;
                for input in &inputs {
                    self.stage.release(*input);
                    self.owned.remove(input);
                }
                self.committed.retain(|(input, _)| self.owned.contains_key(input));
            }
            self.membership.answer_rebalance().inspect_err(|_| self.spent = true)?;
            tracing::info!(stage = self.setup.group, partitions = self.owned.len(), "rebalanced");
        }
        Ok(())
    }

    fn start_inputs(&mut self, out: &mut Transactions) -> Result<(), Fault> {
        let unstarted = self.owned.iter().filter(|(_, owned)| **owned == Owned::Unstarted);
        let inputs: Vec<_> = unstarted.map(|(input, _)| *input).collect();
        if inputs.is_empty() {
            return Ok(());
        }
        // Fetching offsets may wait out someone else's transaction, which ours must not.
        self.commit(out)?;
        let bookmarks: Vec<_> = self.start().bookmarks(&inputs, out)?.into_iter().collect();
        if out.is_open() {
            self.commit_bookmarks(&bookmarks, out)?;
        }
        for (input, bookmark) in bookmarks {
            self.owned.insert(input, Owned::Paused);
            self.stage.assign(input, bookmark);
        }
        self.committed = self.stage.bookmarks();
        Ok(())
    }

    fn follow_requests(&mut self) -> Result<(), Fault> {
        let membership = &self.membership;
        for (input, request) in std::mem::take(&mut self.stage.outbox().requests) {
            let Some(owned) = self.owned.get_mut(&input) else { continue };
            match request {
                Request::Pause => {
                    membership
                        .checked("pause a partition", membership.consumer.pause(&membership.list([input])))?;
                    *owned = Owned::Paused;
                }
                Request::ReadFrom(offset) => *owned = Owned::Seeking { offset, since: Instant::now() },
                Request::TrimBefore(offset) => {
                    self.job.admin.trim(membership.topic(input), input.partition, offset)
                }
            }
        }
        for (&input, owned) in &mut self.owned {
            let Owned::Seeking { offset, since } = *owned else { continue };
            match membership.consumer.seek(
                membership.topic(input),
                input.partition,
                Offset::Offset(offset),
                TIMEOUT,
            ) {
                Ok(()) => {
                    membership.checked(
                        "resume a partition",
                        membership.consumer.resume(&membership.list([input])),
                    )?;
                    *owned = Owned::Reading { from: offset };
                }
                // A partition that was just assigned takes a moment before it can seek.
                Err(_) if since.elapsed() < TIMEOUT => {}
                Err(error) => {
                    self.spent = true;
                    return Err(membership.fault("move to an offset", &error));
                }
            }
        }
        Ok(())
    }

    fn commit(&mut self, out: &mut Transactions) -> Result<(), Fault> {
        // An offset left on a marker would be out of range once retention has removed the marker.
        for (input, offset) in self.consumed()? {
            self.stage.nothing_before(input, offset);
        }
        self.stage.flush(Instant::now(), out)?;
        let bookmarks = self.stage.bookmarks();
        if out.is_open() || bookmarks != self.committed {
            self.commit_bookmarks(&bookmarks, out)?;
            self.committed = bookmarks;
        }
        let Outbox { counts, rules, .. } = self.stage.outbox();
        self.job.worker.board.count(std::mem::take(counts), std::mem::take(rules));
        self.next_commit = Instant::now() + COMMIT_INTERVAL;
        self.stage.committed(Instant::now())
    }

    /// Sends every offset, moved or not: they are what lets the broker fence a stale worker.
    fn commit_bookmarks(&self, bookmarks: &[(Input, Bookmark)], out: &mut Transactions) -> Result<(), Fault> {
        let mut list = TopicPartitionList::new();
        for (input, bookmark) in bookmarks {
            let mut entry = list.add_partition(self.membership.topic(*input), input.partition);
            self.membership.checked("commit offsets", entry.set_offset(Offset::Offset(bookmark.offset)))?;
            entry.set_metadata(offsets::metadata(
                *bookmark,
                &self.setup.topics[input.topic].id,
                self.setup.epoch.as_deref(),
            ));
        }
        let group = self.membership.consumer.group_metadata().filter(|_| !bookmarks.is_empty());
        out.commit(
            &list,
            &group.ok_or(Fault::passing("KafkaFailed", "this worker has no partition to commit for"))?,
        )
    }

    fn report(&self) {
        let report = Report {
            ready: self.joined,
            troubles: self.stage.troubles(),
            rules_generation: self.stage.rules_generation(),
        };
        self.job.worker.board.report(&self.setup.group, report);
    }

    /// Joining again starts the rebalance that an earlier life of this worker left unfinished.
    fn check_group(&mut self) {
        let Some((_, lacked)) = self.group_check.filter(|(due, _)| Instant::now() >= *due) else { return };
        let complete = self.membership.is_complete();
        self.spent |= lacked && complete == Some(false);
        self.group_check =
            (complete != Some(true)).then(|| (Instant::now() + CHECK_INTERVAL, complete.is_some()));
    }
}
