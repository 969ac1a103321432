//! Looks at what other workers and stages have committed, without waiting for their transactions.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use super::client::{Connection, Diagnosis, committed, reachable_offsets_at};
use super::{StageSetup, offsets, topics};
use crate::fault::Fault;
use crate::stage::{Input, Surveyed};

/// The stage waits meanwhile, perhaps with a transaction open.
const PATIENCE: Duration = Duration::from_secs(1);

/// Looks at one stage.
pub(super) struct Scout<'a> {
    /// Taken only when it is dropped.
    consumer: Option<BaseConsumer<Diagnosis>>,
    connection: &'a Connection,
    setup: &'a StageSetup,
}

impl<'a> Scout<'a> {
    pub fn new(connection: &'a Connection, setup: &'a StageSetup) -> Result<Scout<'a>, Fault> {
        Ok(Scout {
            consumer: Some(connection.visitor(&setup.group, &[("isolation.level", "read_uncommitted")])?),
            connection,
            setup,
        })
    }

    /// Each topic's partition count, and every partition.
    pub fn look(&self) -> Result<(Vec<u32>, BTreeMap<Input, Surveyed>), Fault> {
        let consumer = self.consumer.as_ref().expect("it has not been dropped");
        self.connection.sign_in(consumer.client());
        while consumer.poll(Duration::ZERO).is_some() {}
        let action = || format!("see how far the group `{}` has come", self.setup.group);
        self.look_with(consumer).map_err(|error| consumer.context().fault(&action(), &error))
    }

    fn look_with(
        &self,
        consumer: &BaseConsumer<Diagnosis>,
    ) -> KafkaResult<(Vec<u32>, BTreeMap<Input, Surveyed>)> {
        let StageSetup { topics: all, epoch, shards, .. } = self.setup;
        let count = |topic: &topics::Topic| {
            if shards.is_some() {
                return Ok(topic.partitions);
            }
            let metadata = consumer.fetch_metadata(Some(&topic.name), PATIENCE)?;
            let count = metadata.topics().first().map(|topic| topic.partitions().len() as u32);
            count.filter(|count| *count > 0).ok_or(KafkaError::MetadataFetch(Code::UnknownTopicOrPartition))
        };
        let counts = all.iter().map(count).collect::<KafkaResult<Vec<_>>>()?;
        let list: TopicPartitionList = topics::list(all, topics::inputs(counts.iter().copied()));
        let committed = committed(consumer, list.clone(), PATIENCE)?;
        let ends = topics::offsets(all, &reachable_offsets_at(consumer, list, Offset::End, PATIENCE)?);
        let mut inputs = BTreeMap::new();
        for entry in committed.elements() {
            let Some(input) = topics::input(all, entry.topic(), entry.partition()) else { continue };
            let read = |offset| {
                offsets::bookmark(offset, entry.metadata(), &all[input.topic].id, epoch.as_deref(), false)
                    .ok()
            };
            let bookmark = if let Offset::Offset(offset) = entry.offset() { read(offset) } else { None };
            inputs.insert(input, Surveyed { bookmark, end: ends.get(&input).copied() });
        }
        Ok((counts, inputs))
    }
}

impl Drop for Scout<'_> {
    /// Dropping a consumer can hang while the broker is away.
    fn drop(&mut self) {
        let consumer = self.consumer.take();
        std::thread::spawn(move || drop(consumer));
    }
}
