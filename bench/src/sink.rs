//! Reads what a job commits.

use std::time::{Duration, Instant};

use anyhow::Result;
use culvert_e2e::Broker;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Offset, TopicPartitionList};

use crate::process::PATIENCE;

pub struct Sink(BaseConsumer);

impl Sink {
    pub fn new(topic: &str) -> Result<Sink> {
        let mut config = Broker::config();
        config.set("group.id", "reader").set("fetch.queue.backoff.ms", "10").set("fetch.wait.max.ms", "20");
        let (consumer, mut partitions): (BaseConsumer, _) = (config.create()?, TopicPartitionList::new());
        let count = consumer.fetch_metadata(Some(topic), PATIENCE)?.topics()[0].partitions().len();
        partitions.add_partition_range(topic, 0, count as i32 - 1);
        partitions.set_all_offsets(Offset::Beginning)?;
        consumer.assign(&partitions)?;
        Ok(Sink(consumer))
    }

    /// A poll also returns early, with nothing, after it has served some other event.
    pub fn next(&self, patience: Duration) -> Result<Option<BorrowedMessage<'_>>> {
        let until = Instant::now() + patience;
        let mut polls = std::iter::repeat_with(|| self.0.poll(Duration::from_millis(100)));
        Ok(polls.find(|it| it.is_some() || Instant::now() > until).flatten().transpose()?)
    }
}
