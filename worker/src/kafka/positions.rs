//! `<id>.positions`: which partitions a job has ever started on.
//!
//! A partition without a committed offset is either new, or has lost its offset. Only this topic
//! can tell the two apart.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::client::{Connection, Diagnosis, TIMEOUT, code};
use super::topics::Topic;
use crate::fault::Fault;

const VERSION: u32 = 1;

pub(super) fn key(group: &str, topic: &str, partition: i32) -> String {
    format!("{group}/{topic}/{partition}")
}

pub(super) fn value(started_at: i64) -> String {
    serde_json::json!({"version": VERSION, "startedAt": started_at}).to_string()
}

/// The [`key`] of every partition that the job has started on.
pub(super) fn recorded(connection: &Connection, topic: &Topic) -> Result<BTreeSet<Vec<u8>>, Fault> {
    let action = format!("read the topic `{}`", topic.name);
    let mut config = connection.reader_config(&connection.job_id);
    config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10");
    let consumer: BaseConsumer<Diagnosis> = config
        .create_with_context(Diagnosis::default())
        .map_err(|error| Diagnosis::default().fault(&action, &error))?;
    let failed = |error| consumer.context().fault(&action, &error);
    let mut start = TopicPartitionList::new();
    start.add_partition_offset(&topic.name, 0, Offset::Beginning).map_err(failed)?;
    consumer.assign(&start).map_err(failed)?;
    let (mut keys, until) = (BTreeSet::new(), Instant::now() + 3 * TIMEOUT);
    while Instant::now() < until {
        match consumer.poll(Duration::from_millis(100)) {
            Some(Ok(message)) => keys.extend(message.key().map(<[u8]>::to_vec)),
            Some(Err(KafkaError::PartitionEOF(_))) => return Ok(keys),
            Some(Err(error)) if code(&error) != Some(Code::BrokerTransportFailure) => {
                return Err(failed(error));
            }
            _ => {}
        }
    }
    Err(failed(KafkaError::MessageConsumption(Code::OperationTimedOut)))
}
