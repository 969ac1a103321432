//! A stage's link to the broker, for one stay in its consumer group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::client::{KAFKA_FAILED, TIMEOUT, code};
use super::membership::Membership;
use super::meter::Meter;
use super::packed::{MOST_EXPANSION, Packed, Unpacked, unreadable};
use super::scout::Scout;
use super::start::Starter;
use super::transactions::Transactions;
use super::{Job, StageSetup, offsets, positions, topics};
use crate::audit::Trail;
use crate::clock::Now;
use crate::fault::{Fault, REPLACED};
use crate::stage::{
    Bookmark, HaltState, Input, Link, Overview, Rebalance, Record, Start, Survey, Throughput,
};

/// How long a poll waits, and so how soon finished background work is noticed.
const POLL_WAIT: Duration = Duration::from_millis(20);
/// For an answer that is not needed.
const WAKING_WAIT: Duration = Duration::from_millis(200);
const BATCH_RECORDS: usize = 64;
/// The library's least.
const LEAST_FETCH_BYTES: usize = 1_000;

type Take<'a> = dyn FnMut(&Record) -> Result<bool, Fault> + 'a;

pub(super) struct KafkaLink<'a> {
    job: &'a Job<'a>,
    setup: &'a StageSetup,
    pub membership: Membership<'a>,
    /// Only a new consumer can go on.
    pub is_spent: bool,
    /// The inputs that are not paused, each with the offset that it was moved to, or has been unpacked up to.
    reading: BTreeMap<Input, i64>,
    /// Nothing was being read before the inputs that have been resumed since the last poll.
    is_asleep: bool,
    /// Since when each has refused to seek.
    seeking: BTreeMap<Input, Instant>,
    own_scout: Option<Scout<'a>>,
    next_scout: Option<Scout<'a>>,
    /// One for each stage, from the first hold on.
    all_scouts: Vec<Scout<'a>>,
    /// The inputs that have their bookmark in `<id>.positions`.
    parked: BTreeSet<Input>,
    /// After a failure they may be ahead of what is committed, and must be cleared.
    pub trails: BTreeMap<Input, Trail>,
    masked: Option<(Arc<str>, Throughput)>,
    pub meter: Meter,
    /// The batch that is being read in pieces. It comes before all that `membership` holds.
    packed: Option<(Input, Packed)>,
}

impl<'a> KafkaLink<'a> {
    pub fn join(job: &'a Job<'a>, stage: usize, instance: &str) -> Result<KafkaLink<'a>, Fault> {
        let (setup, next) = (&job.setups[stage], job.setups.get(stage + 1));
        let scout =
            |setup: Option<&'a StageSetup>| setup.map(|setup| Scout::new(&job.connection, setup)).transpose();
        let partitions = setup.topics.iter().map(|topic| topic.partitions as usize).sum();
        // A fetch from each broker comes on top of the queue. Sealed records do not compress, but a source's may.
        let fetch_bytes = match setup.shards {
            Some(_) => usize::MAX,
            None => job.budget.decompressed / MOST_EXPANSION / job.admin.brokers.len().min(partitions).max(1),
        };
        let fetch_bytes = fetch_bytes.min(job.budget.fetched / 8).max(LEAST_FETCH_BYTES);
        let membership = Membership::join(
            &job.connection,
            &setup.group,
            instance,
            &setup.topics,
            &job.budget,
            fetch_bytes,
        )?;
        Ok(KafkaLink {
            own_scout: scout(Some(setup).filter(|_| stage == 0 && job.worker.plan.follows_partitions()))?,
            next_scout: scout(next)?,
            membership,
            packed: None,
            job,
            setup,
            is_spent: false,
            reading: BTreeMap::new(),
            is_asleep: false,
            seeking: BTreeMap::new(),
            all_scouts: Vec::new(),
            parked: BTreeSet::new(),
            trails: BTreeMap::new(),
            masked: None,
            meter: Meter::new(
                job.worker.board.metrics.stage(&job.worker.plan.stage_name(stage)),
                Instant::now(),
            ),
        })
    }

    pub fn starter(&self) -> Starter<'_> {
        Starter { job: self.job, setup: self.setup, membership: &self.membership }
    }

    /// Hands over what `membership` holds, up to a batch that is still packed. Returns whether `take` wants more.
    fn hand_over(&mut self, take: &mut Take) -> Result<bool, Fault> {
        let (read_at, mut wants_more, mut last, mut count) = (Now::read(), true, None, 0);
        for message in self.membership.batches.held() {
            count += 1;
            if let Some((error, reason)) = message.error() {
                self.membership.consumer.context().error(error.clone(), &reason);
                self.consumer_error(&error)?;
                continue;
            }
            let source @ (_, partition) = message.source();
            last.take_if(|(known, _)| *known != source);
            let find = || {
                self.membership
                    .input(message.topic(), partition)
                    .filter(|input| self.reading.contains_key(input))
            };
            let (_, Some(input)) = *last.get_or_insert_with(|| (source, find())) else { continue };
            let (offset, key, value) = (message.offset(), message.key(), message.value());
            if let Some(packed) = Packed::open(key, value, offset, || message.time()) {
                self.packed = Some((input, packed.map_err(|error| unreadable(message.topic(), &error))?));
                break;
            }
            wants_more &= take(&Record {
                input,
                offset,
                key,
                value,
                timestamp: message.time().of_record(0),
                headers: &message.headers(self.setup.kept_headers.as_ref()),
                is_too_large: false,
                read_at,
            })?;
        }
        self.membership.batches.release_first(count);
        Ok(wants_more)
    }

    /// Hands over a few records of the packed batch. Returns whether `take` wants more.
    fn unpack(&mut self, take: &mut Take) -> Result<bool, Fault> {
        let Some((input, mut packed)) = self.packed.take() else { return Ok(true) };
        let (read_at, from, mut wants_more) = (Now::read(), self.reading[&input], true);
        let most_bytes = if self.setup.shards.is_some() { usize::MAX } else { self.job.budget.record.text };
        for _ in 0..BATCH_RECORDS {
            let next = packed
                .next(from, most_bytes)
                .map_err(|error| unreadable(self.membership.topic(input), &error));
            let Some(Unpacked { offset, timestamp, key, value, mut headers, is_too_large }) = next? else {
                return Ok(true);
            };
            headers
                .retain(|(name, _)| self.setup.kept_headers.as_ref().is_none_or(|kept| kept.contains(*name)));
            wants_more = take(&Record {
                input,
                offset,
                key,
                value,
                timestamp,
                headers: &headers,
                is_too_large,
                read_at,
            })?;
            self.reading.insert(input, offset + 1);
            if !wants_more {
                break;
            }
        }
        self.packed = Some((input, packed));
        Ok(wants_more)
    }

    /// Hands over records until none is waiting, or `take` wants no more.
    fn read(&mut self, take: &mut Take) -> Result<(), Fault> {
        // A frame of a shuffle log is a batch already.
        let most = if self.setup.shards.is_some() { 1 } else { BATCH_RECORDS };
        loop {
            let wants_more = match (&self.packed, self.membership.batches.held().first()) {
                (Some(_), _) => self.unpack(take)?,
                (None, Some(first)) => {
                    self.meter.read(first.time().of_record(0));
                    self.hand_over(take)?
                }
                (None, None) => false,
            };
            if !wants_more || self.job.is_stopping() {
                return Ok(());
            }
            self.membership.batches.fill(most, Duration::ZERO);
        }
    }

    /// Drops what has been fetched of the input, and not handed over.
    fn stop_reading(&mut self, input: Input) {
        self.reading.remove(&input);
        self.packed.take_if(|(own, _)| *own == input);
        self.membership.batches.release_partition(self.membership.topic(input), input.partition);
    }

    /// How far the library has got, for the inputs that are being read.
    fn positions(&self) -> Result<Vec<(Input, i64)>, Fault> {
        let positions = self.membership.checked("tell its position", self.membership.consumer.position())?;
        let mut positions = Vec::from_iter(topics::offsets(&self.setup.topics, &positions));
        positions.retain(|(input, _)| self.reading.contains_key(input));
        Ok(positions)
    }

    fn consumer_error(&self, error: &KafkaError) -> Result<(), Fault> {
        let (consumer, StageSetup { group, topics, .. }) = (&self.membership.consumer, self.setup);
        let fault = || self.membership.fault(&format!("read as the group `{group}`"), error);
        match (consumer.client().fatal_error(), code(error)) {
            (Some((Code::FencedInstanceId, _)), _) => Err(Fault::lasting(
                REPLACED,
                format!("another process has joined `{group}` as worker {}", self.job.worker.ordinal),
            )),
            (Some((_, text)), _) => {
                Err(Fault::lasting(KAFKA_FAILED, format!("Kafka: the group `{group}` failed: {text}")))
            }
            // The library reconnects by itself, and brokers close idle connections all the time.
            (_, Some(Code::BrokerTransportFailure | Code::Resolve | Code::OperationTimedOut)) => Ok(()),
            (_, Some(Code::AllBrokersDown)) => {
                consumer.fetch_metadata(Some(&topics[0].name), TIMEOUT / 2).map(drop).map_err(|_| fault())
            }
            (_, Some(Code::AutoOffsetReset | Code::OffsetOutOfRange)) => {
                let mut next = self.reading.clone();
                next.extend(self.positions()?);
                self.starter().check_topics()?;
                next.into_iter()
                    .try_for_each(|(input, offset)| self.starter().check_in_range(input, offset))?;
                Err(fault())
            }
            // Also a batch that cannot be decoded, which the library would otherwise step over.
            _ => Err(fault()),
        }
    }
}

impl<'a> Link for KafkaLink<'a> {
    type Out = Transactions<'a>;

    fn now(&self) -> Now {
        Now::read()
    }

    fn poll(
        &mut self,
        may_wait: bool,
        take: &mut dyn FnMut(&Record) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        let wait =
            if may_wait { POLL_WAIT.min(self.job.worker.plan.commit_interval / 2) } else { Duration::ZERO };
        let (consumer, started) = (&self.membership.consumer, Instant::now());
        // Resuming does not wake the library's threads, which sleep for a second. Any request does.
        if std::mem::take(&mut self.is_asleep) && !self.reading.is_empty() {
            let mut list = self.membership.list(self.reading.keys().copied());
            list.set_all_offsets(Offset::End)
                .and_then(|()| consumer.offsets_for_times(list, WAKING_WAIT))
                .ok();
        }
        // Rebalances and errors, all of them: records come through their own queue, and must not overtake these.
        for _ in 0..=self.membership.batches.other_events() {
            match consumer.poll(Duration::ZERO) {
                None => {}
                Some(Err(error)) => self.consumer_error(&error)?,
                Some(Ok(_)) => {
                    return Err(Fault::passing(KAFKA_FAILED, "Kafka: a paused partition gave a record"));
                }
            }
        }
        self.membership.batches.fill(1, if self.packed.is_some() { Duration::ZERO } else { wait });
        self.meter.waited += started.elapsed();
        // After a failure, every input is read again from what is committed.
        self.read(take)
            .inspect_err(|_| self.membership.batches.release_first(self.membership.batches.held().len()))
    }

    fn rebalance(&self) -> Option<Rebalance> {
        self.membership.next_rebalance()
    }

    fn answer_rebalance(&mut self) -> Result<(), Fault> {
        if let Some(Rebalance::Revoked(inputs) | Rebalance::Lost(inputs)) = self.rebalance() {
            inputs.iter().for_each(|input| self.stop_reading(*input));
            self.trails.retain(|input, _| !inputs.contains(input));
            self.seeking.clear();
        }
        self.membership.answer_rebalance().inspect_err(|_| self.is_spent = true)
    }

    fn starts(
        &mut self,
        inputs: &[Input],
        out: Option<&mut Transactions>,
    ) -> Result<Vec<(Input, Start)>, Fault> {
        let note = |(input, start, trail): (Input, Start, Trail)| {
            self.parked.extend(is_parked(&start.bookmark).then_some(input));
            self.trails.insert(input, trail);
            (input, start)
        };
        Ok(Starter { job: self.job, setup: self.setup, membership: &self.membership }
            .starts(inputs, out)?
            .into_iter()
            .map(note)
            .collect())
    }

    fn pause(&mut self, input: Input) -> Result<(), Fault> {
        self.stop_reading(input);
        self.seeking.remove(&input);
        self.membership
            .checked("pause a partition", self.membership.consumer.pause(&self.membership.list([input])))
    }

    fn read_from(&mut self, input: Input, offset: i64) -> Result<bool, Fault> {
        let membership = &self.membership;
        match membership.consumer.seek(
            membership.topic(input),
            input.partition,
            Offset::Offset(offset),
            TIMEOUT,
        ) {
            Ok(()) => {
                membership.batches.add(membership.topic(input), input.partition);
                membership
                    .checked("resume a partition", membership.consumer.resume(&membership.list([input])))?;
                self.seeking.remove(&input);
                self.is_asleep |= self.reading.is_empty();
                self.stop_reading(input);
                self.reading.insert(input, offset);
                Ok(true)
            }
            // A partition that was just assigned takes a moment before it can seek.
            Err(_) if self.seeking.entry(input).or_insert_with(Instant::now).elapsed() < TIMEOUT => Ok(false),
            Err(error) => {
                self.is_spent = true;
                Err(membership.fault("move to an offset", &error))
            }
        }
    }

    fn trim(&mut self, input: Input, before: i64) {
        self.job.admin.trim(self.membership.topic(input), input.partition, before);
    }

    fn consumed(&self) -> Result<Vec<(Input, i64)>, Fault> {
        let held =
            self.membership.batches.held().iter().map(|it| self.membership.input(it.topic(), it.source().1));
        let unfinished =
            BTreeSet::from_iter(held.flatten().chain(self.packed.as_ref().map(|(input, _)| *input)));
        // The library's position is already past what has not been handed over.
        let handed_over = |(input, position)| {
            (input, if unfinished.contains(&input) { self.reading[&input] } else { position })
        };
        Ok(self.positions()?.into_iter().map(handed_over).collect())
    }

    fn survey(&mut self) -> Result<Survey, Fault> {
        let look = |scout: &Option<Scout>| {
            scout.as_ref().map(Scout::look).transpose().map(Option::unwrap_or_default)
        };
        let lags = look(&self.next_scout)?
            .1
            .into_values()
            .filter_map(|log| Some(log.end? - log.bookmark.unwrap_or_default().offset));
        let (partitions, inputs) = look(&self.own_scout)?;
        Ok(Survey { partitions, inputs, backlog: lags.max().unwrap_or(0) })
    }

    fn overview(&mut self) -> Result<Overview, Fault> {
        for setup in &self.job.setups[self.all_scouts.len()..] {
            self.all_scouts.push(Scout::new(&self.job.connection, setup)?);
        }
        self.all_scouts.iter().map(|scout| Ok(scout.look()?.1)).collect()
    }

    fn note_masked(&mut self, rules: Arc<str>, carried: Throughput) {
        self.masked = self.job.audit_store.as_ref().map(|_| (rules, carried));
    }

    fn has_output(&self, out: &Transactions) -> bool {
        out.is_open()
    }

    fn commit(&mut self, bookmarks: &[(Input, Bookmark)], out: &mut Transactions) -> Result<(), Fault> {
        let (mut list, started) = (TopicPartitionList::new(), Instant::now());
        let ((rules, carried), now) = (self.masked.take().unwrap_or_default(), Now::read().millis);
        for (input, bookmark) in bookmarks {
            let spans = self.trails.get_mut(input).map(|trail| {
                trail.extend(bookmark.offset, &rules, carried.get(input).copied().unwrap_or_default(), now);
                trail.spans.clone()
            });
            let topic = &self.setup.topics[input.topic];
            let mut entry = list.add_partition(&topic.name, input.partition);
            self.membership.checked("commit offsets", entry.set_offset(Offset::Offset(bookmark.offset)))?;
            let metadata = offsets::metadata(
                *bookmark,
                &topic.id,
                self.setup.epoch.as_deref(),
                spans.unwrap_or_default(),
            );
            entry.set_metadata(&metadata);
            let parked = is_parked(bookmark).then_some(metadata);
            if self.parked.remove(input) || parked.is_some() {
                self.parked.extend(parked.as_ref().map(|_| *input));
                out.record_position(
                    &self.starter().key(*input),
                    &positions::value(self.setup, bookmark.offset, parked),
                )?;
            }
        }
        // Without an offset, the broker would fence nothing.
        let group = self.membership.consumer.group_metadata().filter(|_| !bookmarks.is_empty());
        let group =
            group.ok_or(Fault::passing(KAFKA_FAILED, "this worker has no partition to commit for"))?;
        out.commit(Some((list, group))).map(|()| self.meter.committed(started.elapsed(), Now::read().millis))
    }
}

fn is_parked(bookmark: &Bookmark) -> bool {
    bookmark.halt.is_some_and(|halt| halt.state == HaltState::Parked)
}
