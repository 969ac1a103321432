//! Finds where each input starts, without ever guessing.

use std::collections::BTreeMap;

use rdkafka::Offset;
use rdkafka::consumer::Consumer;

use super::client::TIMEOUT;
use super::membership::Membership;
use super::session::StageSetup;
use super::transactions::Transactions;
use super::{Job, offsets, positions};
use crate::fault::Fault;
use crate::stage::{Bookmark, Input};

const START_OVER: &str = "start over with a new id";

pub(super) struct Start<'a> {
    pub job: &'a Job<'a>,
    pub setup: &'a StageSetup,
    pub membership: &'a Membership<'a>,
}

impl Start<'_> {
    /// The bookmark of each input. A new input's is put into the open transaction, which the
    /// caller commits, with that bookmark, before it reads.
    pub fn bookmarks(
        &self,
        inputs: &[Input],
        transactions: &mut Transactions,
    ) -> Result<BTreeMap<Input, Bookmark>, Fault> {
        let mut bookmarks = self.committed(inputs)?;
        let unknown: Vec<_> = inputs.iter().copied().filter(|input| !bookmarks.contains_key(input)).collect();
        if unknown.is_empty() {
            return Ok(bookmarks);
        }
        let recorded = positions::recorded(&self.job.connection, &self.job.destinations.positions)?;
        for &input in &unknown {
            if recorded.contains(self.key(input).as_bytes()) || self.has_checkpoint(input)? {
                return Err(self.lost(input, "is gone, though the job has read there before"));
            }
            // A shard needs its whole log, so its log must not start any later.
            let offset = if self.setup.shards.is_some() { 0 } else { self.range(input)?.0 };
            bookmarks.insert(input, Bookmark { offset, ..Bookmark::default() });
        }
        for input in unknown {
            transactions.record_position(&self.key(input), &positions::value(bookmarks[&input].offset))?;
        }
        Ok(bookmarks)
    }

    /// The broker holds the answer back until no open transaction can change it.
    fn committed(&self, inputs: &[Input]) -> Result<BTreeMap<Input, Bookmark>, Fault> {
        let Start { membership, setup, .. } = self;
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

    fn has_checkpoint(&self, input: Input) -> Result<bool, Fault> {
        let Some(shards) = &self.setup.shards else { return Ok(false) };
        Ok(self
            .job
            .worker
            .runtime
            .block_on(shards.newest_checkpoint(input.partition.unsigned_abs()))?
            .is_some())
    }

    fn range(&self, input: Input) -> Result<(i64, i64), Fault> {
        let topic = self.membership.topic(input);
        let range = self.membership.consumer.fetch_watermarks(topic, input.partition, TIMEOUT);
        self.membership.checked(&format!("find the offsets of `{topic}`"), range)
    }

    /// Names the input that is being read at an offset which its partition does not have.
    pub fn check_in_range(&self, input: Input, offset: i64) -> Result<(), Fault> {
        let (first, end) = self.range(input)?;
        match offset {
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
