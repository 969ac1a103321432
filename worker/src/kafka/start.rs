//! Finds where each input starts, without ever guessing.

use std::collections::BTreeMap;

use rdkafka::Offset;
use rdkafka::consumer::Consumer;

use super::client::{TIMEOUT, offsets_at};
use super::membership::Membership;
use super::transactions::Transactions;
use super::{Job, StageSetup, offsets, positions, topics};
use crate::fault::Fault;
use crate::stage::{Bookmark, Input, Start};

const START_OVER: &str = "start over with a new id";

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
        transactions: &mut Transactions,
    ) -> Result<Vec<(Input, Start)>, Fault> {
        // Before the bookmarks: a log is trimmed only behind what is committed.
        let firsts = self.offsets_at(inputs, Offset::Beginning)?;
        let (first, mut bookmarks) =
            (|input| firsts.get(&input).copied().unwrap_or(0), self.committed(inputs)?);
        let unknown: Vec<_> = inputs.iter().copied().filter(|input| !bookmarks.contains_key(input)).collect();
        let recorded = if unknown.is_empty() { Default::default() } else { self.recorded(transactions)? };
        for &input in &unknown {
            if recorded.started.contains(&self.key(input)) || self.newest_checkpoint(input)?.is_some() {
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
                .and_then(|all| all.get(self.membership.topic(input))?.get(&input.partition));
            // A shard needs its whole log, so its log must not start any later.
            let offset =
                if self.setup.shards.is_some() { 0 } else { chosen.copied().unwrap_or(first(input)) };
            bookmarks.insert(input, Bookmark { offset, ..Bookmark::default() });
        }
        for input in unknown {
            transactions.record_position(&self.key(input), &positions::value(bookmarks[&input].offset))?;
        }
        Ok(bookmarks
            .into_iter()
            .map(|(input, bookmark)| (input, Start { bookmark, first_offset: first(input) }))
            .collect())
    }

    /// The broker holds the answer back until no open transaction can change it.
    fn committed(&self, inputs: &[Input]) -> Result<BTreeMap<Input, Bookmark>, Fault> {
        let Starter { membership, setup, .. } = self;
        let action = format!("fetch the offsets of the group `{}`", setup.group);
        let wanted = membership.list(inputs.iter().copied());
        let stored =
            membership.checked(&action, membership.consumer.committed_offsets(wanted, 3 * TIMEOUT))?;
        let mut bookmarks = BTreeMap::new();
        for entry in stored.elements() {
            membership.checked(&action, entry.error())?;
            if let (Some(input), Offset::Offset(offset)) =
                (membership.input(entry.topic(), entry.partition()), entry.offset())
            {
                let bookmark = offsets::bookmark(
                    offset,
                    entry.metadata(),
                    &setup.topics[input.topic].id,
                    setup.epoch.as_deref(),
                    setup.shards.is_some(),
                );
                bookmarks.insert(input, bookmark.map_err(|problem| self.lost(input, &problem.to_string()))?);
            }
        }
        Ok(bookmarks)
    }

    fn key(&self, input: Input) -> String {
        positions::key(&self.setup.group, self.membership.topic(input), input.partition)
    }

    /// Its offset.
    fn newest_checkpoint(&self, input: Input) -> Result<Option<i64>, Fault> {
        let Some(shards) = &self.setup.shards else { return Ok(None) };
        let newest =
            self.job.worker.runtime.block_on(shards.newest_checkpoint(input.partition.unsigned_abs()))?;
        Ok(newest.map(|position| position.offset))
    }

    pub fn offsets_at(&self, inputs: &[Input], at: Offset) -> Result<BTreeMap<Input, i64>, Fault> {
        let found =
            offsets_at(&self.membership.consumer, self.membership.list(inputs.iter().copied()), at, TIMEOUT);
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
            Some(topic) => {
                Err(self.lost(Input { topic, partition: 0 }, &offsets::Unusable::OtherTopic.to_string()))
            }
            None => Ok(()),
        }
    }

    fn lost(&self, input: Input, what: &str) -> Fault {
        let (group, topic, partition) = (&self.setup.group, self.membership.topic(input), input.partition);
        let way_out = match self.setup.shards {
            Some(_) => START_OVER.to_owned(),
            None => format!("set that offset with kafka-consumer-groups, or {START_OVER}"),
        };
        Fault::lasting(
            "PositionLost",
            format!("the offset of the group `{group}` in {topic} partition {partition} {what}; {way_out}"),
        )
    }
}
