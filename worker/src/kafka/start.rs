//! Finds where each input starts, without ever guessing.

use std::collections::BTreeMap;

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::topic_partition_list::TopicPartitionListElem;

use super::client::{TIMEOUT, committed, reachable_offsets_at};
use super::membership::Membership;
use super::offsets::Unusable;
use super::positions::Recorded;
use super::transactions::Transactions;
use super::{Job, StageSetup, offsets, positions, topics};
use crate::audit::Trail;
use crate::fault::Fault;
use crate::stage::{Bookmark, Input, Start};

const START_OVER: &str = "start over with a new id";

/// An offset and its metadata.
type Stored = (i64, String);

pub(super) struct Starter<'a> {
    pub job: &'a Job<'a>,
    pub setup: &'a StageSetup,
    pub membership: &'a Membership<'a>,
}

impl Starter<'_> {
    /// See [`crate::stage::Link::starts`].
    pub fn starts(
        &self,
        inputs: &[Input],
        mut out: Option<&mut Transactions>,
    ) -> Result<Vec<(Input, Start, Trail)>, Fault> {
        // Before the bookmarks: a log is trimmed only behind what is committed.
        let firsts = self.first_offsets(inputs)?;
        let inputs = &Vec::from_iter(firsts.keys().copied());
        if inputs.is_empty() {
            return Ok(Vec::new());
        }
        let (first, stored) = (|input| firsts[&input], self.committed(inputs)?);
        let own = stored.iter().filter(|(_, (_, metadata))| !metadata.is_empty());
        let mut bookmarks =
            BTreeMap::from_iter(own.filter_map(|(input, it)| Some((*input, self.read(*input, it).ok()?))));
        let others = Vec::from_iter(inputs.iter().copied().filter(|input| !bookmarks.contains_key(input)));
        let recorded =
            if others.is_empty() { Default::default() } else { self.recorded(out.as_deref_mut())? };
        for &input in &others {
            bookmarks.insert(input, self.begin(input, stored.get(&input), &recorded, first(input))?);
        }
        for input in others {
            let value = positions::value(self.setup, bookmarks[&input].offset, None);
            out.iter_mut().try_for_each(|out| out.record_position(&self.key(input), &value))?;
        }
        let start = |(input, bookmark): (Input, Bookmark)| {
            let spans = stored.get(&input).map(|(_, metadata)| offsets::trail(metadata)).unwrap_or_default();
            (input, Start { bookmark, first_offset: first(input) }, Trail::new(spans, bookmark.offset))
        };
        Ok(bookmarks.into_iter().map(start).collect())
    }

    /// For an input that has no offset which this epoch has committed.
    fn begin(
        &self,
        input: Input,
        stored: Option<&Stored>,
        recorded: &Recorded,
        first: i64,
    ) -> Result<Bookmark, Fault> {
        let Starter { setup, membership, .. } = self;
        let (record, at) =
            (recorded.started.get(&self.key(input)), |offset| Bookmark { offset, ..Bookmark::default() });
        let parked = record.and_then(|record| Some((record.started_at, record.parked.clone()?)));
        let stored = stored.or(parked.as_ref());
        let follows =
            stored.is_none_or(|(_, metadata)| offsets::is_earlier(metadata, setup.epoch.as_deref()));
        let is_new_epoch = follows && record.is_none_or(|record| record.epoch != setup.epoch);
        if let Some(restored) = setup.restored.as_ref().filter(|_| is_new_epoch) {
            return Ok(restored.get(&input).map_or(at(first), |place| (*place).into()));
        } else if let Some(stored) = stored {
            return match self.read(input, stored) {
                Err(Unusable::OtherEpoch) if is_new_epoch && setup.cause.is_some() => Ok(at(stored.0)),
                other => other.map_err(|problem| self.lost(input, &problem.to_string())),
            };
        } else if record.is_some() || self.newest_checkpoint(input)?.is_some() {
            // A worker that the group has dropped may be seeing what its successor has done since.
            return Err(match self.committed(&[input])?.is_empty() {
                true => self.lost(input, "is gone, though the job has read there before"),
                false => {
                    Fault::passing("KafkaFailed", "another worker has started on a partition of this one")
                }
            });
        }
        let chosen = recorded
            .first_start
            .as_ref()
            .and_then(|all| all.get(membership.topic(input))?.get(&input.partition));
        // A shard needs its whole log, so its log must not start any later.
        Ok(at(if setup.shards.is_some() { 0 } else { chosen.copied().unwrap_or(first) }))
    }

    fn read(&self, input: Input, (offset, metadata): &Stored) -> Result<Bookmark, Unusable> {
        let StageSetup { topics, epoch, shards, .. } = self.setup;
        offsets::bookmark(*offset, metadata, &topics[input.topic].id, epoch.as_deref(), shards.is_some())
    }

    /// The broker holds the answer back until no open transaction can change it.
    fn committed(&self, inputs: &[Input]) -> Result<BTreeMap<Input, Stored>, Fault> {
        let Starter { membership, setup, .. } = self;
        let stored = committed(&membership.consumer, membership.list(inputs.iter().copied()), 3 * TIMEOUT);
        let stored =
            membership.checked(&format!("fetch the offsets of the group `{}`", setup.group), stored)?;
        let read = |entry: &TopicPartitionListElem| match entry.offset() {
            Offset::Offset(offset) => Some((
                membership.input(entry.topic(), entry.partition())?,
                (offset, entry.metadata().to_owned()),
            )),
            _ => None,
        };
        Ok(stored.elements().iter().filter_map(read).collect())
    }

    pub fn key(&self, input: Input) -> String {
        positions::key(&self.setup.group, self.membership.topic(input), input.partition)
    }

    /// Its offset.
    fn newest_checkpoint(&self, input: Input) -> Result<Option<i64>, Fault> {
        let Some(shards) = &self.setup.shards else { return Ok(None) };
        let newest =
            self.job.worker.runtime.block_on(shards.newest_checkpoint(input.partition.unsigned_abs()))?;
        Ok(newest.map(|position| position.offset))
    }

    /// Of those that have a leader.
    fn first_offsets(&self, inputs: &[Input]) -> Result<BTreeMap<Input, i64>, Fault> {
        let list = self.membership.list(inputs.iter().copied());
        let found = reachable_offsets_at(&self.membership.consumer, list, Offset::Beginning, TIMEOUT / 3);
        Ok(topics::offsets(
            &self.setup.topics,
            &self.membership.checked("find where partitions start and end", found)?,
        ))
    }

    /// Names the input that is being read at an offset which its partition does not have.
    pub fn check_in_range(&self, input: Input, offset: i64) -> Result<(), Fault> {
        let range =
            self.membership.consumer.fetch_watermarks(self.membership.topic(input), input.partition, TIMEOUT);
        let (first, end) = self.membership.checked("find where a partition starts and ends", range)?;
        match offset {
            // A stale worker may have trimmed it, behind a checkpoint that a new recovery will find.
            _ if offset < first
                && self.setup.shards.is_some()
                && self.newest_checkpoint(input)? >= Some(first) =>
            {
                Ok(())
            }
            _ if offset < first => {
                Err(self
                    .lost(input, &format!("is {offset}, but the records before {first} have been deleted")))
            }
            _ if offset > end => {
                Err(self.lost(input, &format!("is {offset}, but the partition ends at {end}")))
            }
            _ => Ok(()),
        }
    }

    /// The client library would read on in a new topic, from its offsets in the old one.
    pub fn check_topics(&self) -> Result<(), Fault> {
        match self.setup.topics.iter().position(|topic| self.job.admin.was_replaced(topic)) {
            Some(topic) => Err(self.lost(Input { topic, partition: 0 }, &Unusable::OtherTopic.to_string())),
            None => Ok(()),
        }
    }

    fn lost(&self, input: Input, what: &str) -> Fault {
        let (group, topic, partition) = (&self.setup.group, self.membership.topic(input), input.partition);
        let way_out = match self.setup.shards {
            Some(_) => format!("set state.restoreFrom, or {START_OVER}"),
            None => format!("set that offset with kafka-consumer-groups, or {START_OVER}"),
        };
        Fault::lasting(
            "PositionLost",
            format!("the offset of the group `{group}` in {topic} partition {partition} {what}; {way_out}"),
        )
    }
}
