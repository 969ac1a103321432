//! A stage's transactional producer.

use std::time::{Duration, Instant};

use culvert_plan::rules::RULES_HEADER;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientContext, Message, TopicPartitionList};

use super::Job;
use super::client::{Diagnosis, TIMEOUT};
use super::topics::Topic;
use crate::fault::Fault;
use crate::invalid::Invalid;
use crate::stage::{Input, Outgoing, Output, Route};

/// The library's own flush waits in slices of 100 ms, as long as a whole commit interval.
const POLL_SLICE: Duration = Duration::from_millis(1);
const LARGEST_BATCH_BYTES: usize = 1 << 20;
/// The library refuses a larger record, however well it compresses.
const LARGEST_RECORD_BYTES: usize = 4 * culvert_masking::MAX_RECORD_BYTES;
/// More than the framing of a batch and its one record.
const FRAMING_BYTES: usize = 200;
/// The library compresses in blocks of this size.
const LZ4_BLOCK_BYTES: usize = 64 << 10;

pub(super) struct Destinations {
    pub sink: Topic,
    pub late: Option<Topic>,
    pub dead_letter: Option<Topic>,
    pub shuffle: Option<Topic>,
    pub positions: Topic,
}

#[derive(Default)]
struct Deliveries(Diagnosis);

impl ClientContext for Deliveries {
    fn error(&self, error: KafkaError, reason: &str) {
        self.0.error(error, reason);
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.0.log(level, facility, message);
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    /// A failed delivery also fails its transaction. This only keeps the cause.
    fn delivery(&self, result: &DeliveryResult, (): ()) {
        if let Err((error, message)) = result
            && !matches!(error.rdkafka_error_code(), Some(Code::PurgeQueue | Code::PurgeInflight))
        {
            self.0.note(format!("writing to `{}`: {error}", message.topic()));
        }
    }
}

pub(super) struct Transactions<'a> {
    producer: BaseProducer<Deliveries>,
    destinations: &'a Destinations,
    sources: &'a [Topic],
    /// What the sink, and the late topic, take in one batch.
    largest: [usize; 2],
    open: bool,
}

impl<'a> Transactions<'a> {
    /// Fences every earlier producer with this `id`, and settles the transaction it left open.
    pub fn start(job: &'a Job, id: &str, sources: &'a [Topic]) -> Result<Self, Fault> {
        let destinations @ Destinations { sink, late, dead_letter, shuffle, .. } = &job.destinations;
        let limit =
            |topic: Option<&Topic>| topic.map_or(Ok(usize::MAX), |topic| job.admin.largest_batch(topic));
        let largest = [limit(Some(sink))?, limit(late.as_ref())?];
        let smallest =
            largest[0].min(largest[1]).min(limit(dead_letter.as_ref())?).min(limit(shuffle.as_ref())?);
        let mut config = job.connection.config();
        config
            // The library does not split a batch that a topic refuses.
            .set("batch.size", (smallest.min(LARGEST_BATCH_BYTES) / 10 * 9).max(1).to_string())
            .set("transactional.id", id)
            // A dead worker's open transaction holds readers up for this long.
            .set("transaction.timeout.ms", TIMEOUT.as_millis().to_string())
            .set("partitioner", "murmur2_random")
            .set("compression.type", "lz4")
            .set("linger.ms", "5")
            .set("retry.backoff.ms", "10")
            .set("queue.buffering.max.kbytes", "65536")
            .set("message.max.bytes", LARGEST_RECORD_BYTES.to_string())
            .set("delivery.report.only.error", "true");
        let producer = config.create_with_context(Deliveries::default());
        let producer = producer.map_err(|error| Diagnosis::default().fault("make a producer", &error))?;
        let transactions = Transactions { producer, destinations, sources, largest, open: false };
        transactions.checked(
            &format!("start transactions as `{id}`"),
            transactions.producer.init_transactions(TIMEOUT),
        )?;
        Ok(transactions)
    }

    fn checked(&self, action: &str, result: KafkaResult<()>) -> Result<(), Fault> {
        result.map_err(|error| {
            self.producer.poll(10 * POLL_SLICE);
            self.producer.context().0.fault(action, &error)
        })
    }

    pub fn is_open(&self) -> bool {
        self.open
    }

    fn begin(&mut self) -> Result<(), Fault> {
        if !self.open {
            self.checked("begin a transaction", self.producer.begin_transaction())?;
            self.open = true;
        }
        Ok(())
    }

    fn produce(&mut self, mut record: BaseRecord<[u8], [u8]>) -> Result<(), Fault> {
        self.begin()?;
        // A full queue drains, or its records time out and fail the transaction.
        loop {
            match self.producer.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(Code::QueueFull), unsent)) => record = unsent,
                Err((error, unsent)) => {
                    return self.checked(&format!("write to `{}`", unsent.topic), Err(error));
                }
            }
            self.producer.poll(POLL_SLICE);
        }
    }

    pub fn record_position(&mut self, key: &str, value: &str) -> Result<(), Fault> {
        self.produce(
            BaseRecord::to(&self.destinations.positions.name).key(key.as_bytes()).payload(value.as_bytes()),
        )
    }

    /// Commits the output with `offsets`. The broker refuses if `group` shows a stale member.
    pub fn commit(
        &mut self,
        offsets: &TopicPartitionList,
        group: &ConsumerGroupMetadata,
    ) -> Result<(), Fault> {
        self.begin()?;
        self.checked("commit offsets", self.producer.send_offsets_to_transaction(offsets, group, TIMEOUT))?;
        let until = Instant::now() + TIMEOUT;
        while self.producer.in_flight_count() > 0 && Instant::now() < until {
            self.producer.poll(POLL_SLICE);
        }
        self.checked("commit a transaction", self.producer.commit_transaction(TIMEOUT))?;
        self.open = false;
        Ok(())
    }

    /// Frees readers sooner than the timeout would. If it fails, the next producer settles things.
    pub fn abandon(self) {
        if self.open {
            self.producer.purge(rdkafka::producer::PurgeConfig::default().queue());
            self.producer.poll(10 * POLL_SLICE);
            if let Err(error) = self.producer.abort_transaction(Duration::from_secs(1)) {
                tracing::debug!(%error, "could not abort a transaction");
            }
        }
    }
}

/// Keeps the records of one source partition together, and so in order.
fn beside(origin: i32, topic: &Topic) -> i32 {
    origin % topic.partitions.max(1).cast_signed()
}

impl Output for Transactions<'_> {
    fn fits(&self, record: &Outgoing) -> bool {
        let (limit, value) =
            (self.largest[usize::from(record.route == Route::Late)], record.value.unwrap_or_default());
        let rest = FRAMING_BYTES
            + record.key.map_or(0, <[u8]>::len)
            + record.rules_header.map_or(0, str::len)
            + record
                .headers
                .iter()
                .map(|(name, value)| 10 + name.len() + value.map_or(0, <[u8]>::len))
                .sum::<usize>();
        // Another implementation of LZ4 compresses it, hence the margin.
        let compressed = || {
            value
                .chunks(LZ4_BLOCK_BYTES)
                .map(|block| lz4_flex::block::compress(block).len() * 11 / 10 + 8)
                .sum::<usize>()
        };
        rest + value.len() <= LARGEST_RECORD_BYTES
            && (rest + value.len() <= limit || rest + compressed() <= limit)
    }

    fn send(&mut self, record: Outgoing) -> Result<(), Fault> {
        let Destinations { sink, late, shuffle, .. } = self.destinations;
        let (topic, shard) = match record.route {
            Route::Sink => (Some(sink), None),
            Route::Late => (late.as_ref(), None),
            Route::Shuffle { shard } => (shuffle.as_ref(), Some(shard as i32)),
        };
        // Only a job that drops late records lacks a topic that it sends to.
        let Some(topic) = topic else { return Ok(()) };
        let headers = record.rules_header.map(|rules| {
            let all = record.headers.iter().copied().chain([(RULES_HEADER, Some(rules.as_bytes()))]);
            all.fold(OwnedHeaders::new_with_capacity(record.headers.len() + 1), |all, (key, value)| {
                all.insert(Header { key, value })
            })
        });
        self.produce(BaseRecord {
            topic: &topic.name,
            partition: shard.or(record.key.is_none().then(|| beside(record.origin, topic))),
            key: record.key,
            payload: record.value,
            timestamp: record.timestamp,
            headers,
            delivery_opaque: (),
        })
    }

    fn dead_letter(&mut self, input: Input, offset: i64, why: &Invalid) -> Result<bool, Fault> {
        let Some(topic) = &self.destinations.dead_letter else { return Ok(false) };
        let letter = serde_json::json!({
            "topic": self.sources[input.topic].name,
            "partition": input.partition,
            "offset": offset,
            "reason": why.reason(),
            "message": why.to_string(),
        })
        .to_string();
        let record =
            BaseRecord::to(&topic.name).partition(beside(input.partition, topic)).payload(letter.as_bytes());
        self.produce(record).map(|()| true)
    }
}
