//! `<id>.positions`: where a job first started, which partitions it has ever started on, and where
//! it stands while it is suspended.
//!
//! A partition without a committed offset is either new, or has lost its offset. Only this topic
//! can tell the two apart.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use super::StageSetup;
use super::client::{Connection, TIMEOUT, code, offsets_at};
use super::packed::{self, BatchTime, Packed};
use super::topics::Topic;
use crate::fault::Fault;

const VERSION: u32 = 1;
/// No group's name has a colon.
const FIRST_START: &str = "first-start:";

/// For each topic, the offset that each of its partitions starts at.
pub(super) type Offsets = BTreeMap<String, BTreeMap<i32, i64>>;

#[derive(Serialize, Deserialize)]
struct FirstStart {
    version: u32,
    offsets: Offsets,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Started {
    version: u32,
    pub started_at: i64,
    /// The name and cause of the epoch.
    pub epoch: Option<String>,
    pub cause: Option<String>,
    /// An offset's metadata. With it, `started_at` is the group's offset: going on removes it in the
    /// same transaction.
    pub parked: Option<String>,
}

#[derive(Default)]
pub(super) struct Recorded {
    /// Every partition that the job has started on, by its [`key`].
    pub started: BTreeMap<String, Started>,
    /// Workers race to propose one, and the earliest in the topic holds.
    pub first_start: Option<Offsets>,
}

pub(super) fn key(group: &str, topic: &str, partition: i32) -> String {
    format!("{group}/{topic}/{partition}")
}

pub(super) fn value(setup: &StageSetup, started_at: i64, parked: Option<String>) -> String {
    let (epoch, cause) = (setup.epoch.clone(), setup.cause.clone());
    let mut value = serde_json::json!(Started { version: VERSION, started_at, epoch, cause, parked });
    culvert_plan::drop_nulls(&mut value);
    value.to_string()
}

/// A key and a value. The key is new, so that compaction never lets a later proposal win.
pub(super) fn proposal(offsets: Offsets) -> (String, String) {
    let key = format!("{FIRST_START}{:x}", u64::from_be_bytes(culvert_keys::random()));
    (key, serde_json::json!(FirstStart { version: VERSION, offsets }).to_string())
}

pub(super) fn recorded(connection: &Connection, topic: &Topic) -> Result<Recorded, Fault> {
    let consumer = connection
        .visitor(&connection.job_id, &[("enable.partition.eof", "true"), ("fetch.wait.max.ms", "10")])?;
    let failed = |error| consumer.context().fault(&format!("read the topic `{}`", topic.name), &error);
    let mut start = TopicPartitionList::new();
    start.add_partition(&topic.name, 0);
    // Left to find the start itself, a new consumer first waits half a second for the partition's leader.
    offsets_at(&consumer, start, Offset::Beginning, TIMEOUT)
        .and_then(|start| consumer.assign(&start))
        .map_err(failed)?;
    let (mut recorded, until) = (Recorded::default(), Instant::now() + 3 * TIMEOUT);
    while Instant::now() < until {
        match consumer.poll(Duration::from_millis(100)) {
            Some(Ok(message)) => recorded.add_all(&message)?,
            Some(Err(KafkaError::PartitionEOF(_))) => {
                // Closing takes 100 ms.
                std::thread::spawn(|| drop(consumer));
                return Ok(recorded);
            }
            Some(Err(error)) if code(&error) != Some(Code::BrokerTransportFailure) => {
                return Err(failed(error));
            }
            _ => {}
        }
    }
    Err(failed(KafkaError::MessageConsumption(Code::OperationTimedOut)))
}

impl Recorded {
    fn add_all(&mut self, message: &impl Message) -> Result<(), Fault> {
        let (topic, key, value) = (message.topic(), message.key(), message.payload());
        let Some(packed) = Packed::open(key, value, message.offset(), || BatchTime::Created(0)) else {
            return self.add(topic, key, value);
        };
        let failed = |error| packed::unreadable(topic, &error);
        let mut packed = packed.map_err(failed)?;
        while let Some(record) = packed.next(0, usize::MAX).map_err(failed)? {
            self.add(topic, record.key, record.value)?;
        }
        Ok(())
    }

    fn add(&mut self, topic: &str, key: Option<&[u8]>, value: Option<&[u8]>) -> Result<(), Fault> {
        let (key, payload) = (String::from_utf8_lossy(key.unwrap_or_default()), value.unwrap_or_default());
        let unreadable = || {
            Fault::lasting(
                "PositionLost",
                format!("`{topic}` has a record of another program, or of a newer release"),
            )
        };
        if !key.starts_with(FIRST_START) {
            let stored =
                serde_json::from_slice::<Started>(payload).ok().filter(|stored| stored.version == VERSION);
            self.started.insert(key.into_owned(), stored.ok_or_else(unreadable)?);
        } else if self.first_start.is_none() {
            let stored =
                serde_json::from_slice::<FirstStart>(payload).ok().filter(|stored| stored.version == VERSION);
            self.first_start = Some(stored.ok_or_else(unreadable)?.offsets);
        }
        Ok(())
    }
}
