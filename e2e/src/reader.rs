//! A `read_committed` reader of a whole topic.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::Headers;
use rdkafka::{Message, Offset, TopicPartitionList};

use crate::kafka::TIMEOUT;
use crate::{Broker, holds, wait_for};

#[derive(Clone, Debug)]
pub struct Record {
    pub partition: i32,
    pub key: Option<String>,
    pub key_bytes: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub timestamp: Option<i64>,
    pub headers: Vec<(String, String)>,
}

impl Record {
    pub fn text(&self) -> &str {
        str::from_utf8(self.value.as_deref().unwrap()).unwrap()
    }
}

pub struct Reader {
    topic: String,
    pub records: Vec<Record>,
    /// The offset after the last record of each partition.
    next: Vec<Offset>,
}

impl Reader {
    pub fn new(topic: &str) -> Reader {
        Reader { topic: topic.to_owned(), records: Vec::new(), next: Vec::new() }
    }

    /// Reads all that is committed now.
    pub fn catch_up(&mut self) -> &mut Reader {
        let mut config = Broker::config();
        config.set("group.id", "reader").set("enable.auto.commit", "false").set("fetch.wait.max.ms", "10");
        config.set("isolation.level", "read_committed").set("enable.partition.eof", "true");
        let consumer: BaseConsumer = config.set("fetch.queue.backoff.ms", "10").create().unwrap();
        let metadata = wait_for("metadata", || {
            consumer.fetch_metadata(Some(&self.topic), TIMEOUT / 20).map_err(|it| it.to_string())
        });
        self.next.resize(metadata.topics()[0].partitions().len(), Offset::Beginning);
        assert!(!self.next.is_empty(), "there is no topic {}", self.topic);
        let mut list = TopicPartitionList::new();
        for (partition, offset) in (0..).zip(&self.next) {
            list.add_partition_offset(&self.topic, partition, *offset).unwrap();
        }
        consumer.assign(&list).unwrap();
        let (mut ended, deadline) = (BTreeSet::new(), Instant::now() + TIMEOUT);
        while ended.len() < self.next.len() {
            assert!(Instant::now() < deadline, "could not read {} to its end", self.topic);
            match consumer.poll(Duration::from_millis(100)) {
                Some(Err(KafkaError::PartitionEOF(partition))) => drop(ended.insert(partition)),
                // One of several brokers is away.
                Some(Err(error)) if error.rdkafka_error_code() == Some(Code::BrokerTransportFailure) => {}
                Some(message) => self.keep(&message.unwrap()),
                None => {}
            }
        }
        self
    }

    fn keep(&mut self, message: &impl Message) {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let headers = message.headers().into_iter().flat_map(Headers::iter);
        self.next[message.partition() as usize] = Offset::Offset(message.offset() + 1);
        self.records.push(Record {
            partition: message.partition(),
            key: message.key().map(text),
            key_bytes: message.key().map(<[u8]>::to_vec),
            value: message.payload().map(<[u8]>::to_vec),
            timestamp: message.timestamp().to_millis(),
            headers: headers.map(|header| (header.key.to_owned(), text(header.value.unwrap()))).collect(),
        });
    }

    #[track_caller]
    pub fn wait_for(&mut self, count: usize) -> &mut Reader {
        wait_for(&format!("{count} records in {}", self.topic), || {
            let found = self.catch_up().records.len();
            holds(found >= count, found)
        });
        self
    }

    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        self.records.iter().filter_map(|record| record.value.as_deref())
    }

    pub fn texts(&self) -> Vec<&str> {
        self.records.iter().map(Record::text).collect()
    }

    /// Every key, value and header, for searching.
    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for Record { key, value, headers, .. } in &self.records {
            bytes.extend(format!("{key:?} {headers:?} ").bytes().chain(value.iter().flatten().copied()));
        }
        bytes
    }
}
