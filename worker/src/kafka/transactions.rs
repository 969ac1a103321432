//! A stage's transactional producer.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use culvert_plan::rules::RULES_HEADER;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientContext, Message as _, TopicPartitionList};

use super::Job;
use super::client::{Connection, Diagnosis, RECORD_OVERHEAD_BYTES, TIMEOUT};
use super::topics::Topic;
use super::writer::{Message, Writer};
use crate::fault::Fault;
use crate::invalid::Invalid;
use crate::shuffle::{Frame, Shuffle};
use crate::stage::{Header, Origin, Outgoing, Output, Route};

const POLL_SLICE: Duration = Duration::from_millis(1);
const DEFAULT_BATCH_BYTES: usize = 900 << 10;
/// The library refuses a larger record, however well it compresses.
const LARGEST_RECORD_BYTES: usize = 4 * culvert_masking::MAX_RECORD_BYTES;
/// More than the framing of a batch and its one record.
const FRAMING_BYTES: usize = 200;
/// The library compresses in blocks of this size.
const LZ4_BLOCK_BYTES: usize = 64 << 10;

pub(super) struct Destinations {
    pub sink: Topic,
    pub dead_letter: Option<Topic>,
    /// These two have one for each stateful step.
    pub late: Vec<Option<Topic>>,
    pub logs: Vec<(Topic, Shuffle)>,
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
    writer: Writer<Deliveries>,
    destinations: &'a Destinations,
    sources: &'a [Topic],
    /// What the sink, each late topic and the next stage's log take in one batch.
    sink_room: usize,
    late_room: Vec<usize>,
    log_room: usize,
    /// Whether the codec packs at least as well as LZ4.
    compresses: bool,
    /// Since the queue was last empty.
    queued_bytes: usize,
    most_queued: usize,
    open: bool,
}

impl<'a> Transactions<'a> {
    /// Fences every earlier producer with this `id`, and settles the transaction it left open.
    pub fn start(job: &'a Job, stage: usize, id: &str) -> Result<Self, Fault> {
        let destinations @ Destinations { sink, late, dead_letter, logs, .. } = &job.destinations;
        let room =
            |topic: Option<&Topic>| topic.map_or(Ok(usize::MAX), |topic| job.admin.largest_batch(topic));
        let (sink_room, log_room) = (room(Some(sink))?, room(logs.get(stage).map(|(topic, _)| topic))?);
        let late_room = late.iter().map(|topic| room(topic.as_ref())).collect::<Result<Vec<_>, _>>()?;
        let smallest =
            late_room.iter().fold(sink_room.min(log_room).min(room(dead_letter.as_ref())?), |a, b| a.min(*b));
        let largest_record = LARGEST_RECORD_BYTES.to_string();
        let mut config = job.connection.config(&[
            ("transactional.id", id),
            ("partitioner", "murmur2_random"),
            ("compression.type", "lz4"),
            // A commit does not wait for it.
            ("linger.ms", "25"),
            ("retry.backoff.ms", "10"),
            ("message.max.bytes", &largest_record),
            ("delivery.report.only.error", "true"),
        ]);
        // The library does not split a batch that a topic refuses.
        let batch =
            config.get("batch.size").and_then(|size| size.parse().ok()).unwrap_or(DEFAULT_BATCH_BYTES);
        config.set("batch.size", batch.min(smallest / 10 * 9).max(1).to_string());
        let producer = config.create_with_context(Deliveries::default());
        let transactions = Transactions {
            writer: producer
                .map(Writer::new)
                .map_err(|error| Diagnosis::default().fault("make a producer", &error))?,
            compresses: matches!(config.get("compression.type"), Some("lz4" | "zstd" | "gzip")),
            sources: &job.setups[0].topics,
            destinations,
            sink_room,
            late_room,
            log_room,
            queued_bytes: 0,
            most_queued: job.budget.unsent,
            open: false,
        };
        transactions.sign_in(&job.connection);
        // Without a connection to a broker of the cluster, the library looks for its coordinator only after half a second.
        transactions.writer.producer.client().fetch_watermarks(&sink.name, 0, TIMEOUT / 5).ok();
        transactions.checked(
            &format!("start transactions as `{id}`"),
            transactions.writer.producer.init_transactions(TIMEOUT),
        )?;
        Ok(transactions)
    }

    fn checked(&self, action: &str, result: KafkaResult<()>) -> Result<(), Fault> {
        result.map_err(|error| {
            self.writer.producer.poll(10 * POLL_SLICE);
            self.writer.producer.context().0.fault(action, &error)
        })
    }

    pub fn is_open(&self) -> bool {
        self.open
    }

    fn begin(&mut self) -> Result<(), Fault> {
        if !self.open {
            self.checked("begin a transaction", self.writer.producer.begin_transaction())?;
            self.open = true;
        }
        Ok(())
    }

    fn produce(&mut self, message: &Message) -> Result<(), Fault> {
        self.begin()?;
        let action = || format!("write to `{}`", message.topic);
        // The library's own limit would have to leave room for the largest record at all times.
        if self.queued_bytes > self.most_queued && !self.drain() {
            return self.checked(&action(), Err(KafkaError::Flush(Code::OperationTimedOut)));
        }
        self.queued_bytes += RECORD_OVERHEAD_BYTES + length(message.key) + length(message.value);
        self.queued_bytes += header_bytes(message.headers) + header_bytes(message.own_header.as_slice());
        // A full queue drains, or its records time out and fail the transaction.
        loop {
            match self.writer.send(message) {
                Ok(()) => return Ok(()),
                Err(KafkaError::MessageProduction(Code::QueueFull)) => self.writer.producer.poll(POLL_SLICE),
                error => return self.checked(&action(), error),
            }
        }
    }

    pub fn record_position(&mut self, key: &str, value: &str) -> Result<(), Fault> {
        let (topic, key, value) =
            (&self.destinations.positions.name, Some(key.as_bytes()), Some(value.as_bytes()));
        self.produce(&Message { topic, key, value, ..Message::default() })
    }

    /// Returns whether the broker has answered for everything.
    fn drain(&mut self) -> bool {
        let until = Instant::now() + TIMEOUT;
        self.queued_bytes = 0;
        while Instant::now() < until {
            if self.writer.flush(10 * POLL_SLICE) {
                // What is left are the library's errors and log lines.
                (0..self.writer.producer.in_flight_count())
                    .for_each(|_| self.writer.producer.poll(Duration::ZERO));
                return true;
            }
            self.writer.producer.poll(POLL_SLICE);
        }
        false
    }

    /// The library's call can outlast its timeout for ever, if connections are reset during it. It
    /// is then left behind with its producer, which the next one fences.
    fn send_offsets(&self, offsets: TopicPartitionList, group: ConsumerGroupMetadata) -> KafkaResult<()> {
        let (producer, (done, outcome)) = (self.writer.producer.clone(), mpsc::channel());
        std::thread::spawn(move || {
            done.send(producer.send_offsets_to_transaction(&offsets, &group, TIMEOUT))
        });
        outcome
            .recv_timeout(TIMEOUT + TIMEOUT / 10)
            .unwrap_or(Err(KafkaError::Global(Code::OperationTimedOut)))
    }

    /// Commits the output with the offsets. The broker refuses if the group's metadata shows a stale member.
    pub fn commit(
        &mut self,
        offsets: Option<(TopicPartitionList, ConsumerGroupMetadata)>,
    ) -> Result<(), Fault> {
        self.begin()?;
        // So that the last records are on their way while the offsets are.
        self.writer.flush(POLL_SLICE);
        if let Some((offsets, group)) = offsets {
            self.checked("commit offsets", self.send_offsets(offsets, group))?;
        }
        self.drain();
        self.checked("commit a transaction", self.writer.producer.commit_transaction(TIMEOUT))?;
        self.open = false;
        Ok(())
    }

    pub fn sign_in(&self, connection: &Connection) {
        connection.sign_in(self.writer.producer.client());
    }

    /// Frees readers sooner than the timeout would. If it fails, the next producer settles things.
    pub fn abandon(self) {
        if self.open {
            self.writer.producer.purge(rdkafka::producer::PurgeConfig::default().queue());
            self.writer.producer.poll(10 * POLL_SLICE);
            if let Err(error) = self.writer.producer.abort_transaction(Duration::from_secs(1)) {
                tracing::debug!(%error, "could not abort a transaction");
            }
        }
    }
}

fn length(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(0, <[u8]>::len)
}

/// At most, in a batch.
fn header_bytes(headers: &[Header]) -> usize {
    headers.iter().map(|(name, value)| 10 + name.len() + length(*value)).sum()
}

/// Keeps the records of one source partition together, and so in order.
fn beside(origin: Origin, topic: &Topic) -> i32 {
    origin.input.partition % topic.partitions.max(1).cast_signed()
}

impl Output for Transactions<'_> {
    fn fits(&self, record: &Outgoing) -> bool {
        let limit = if let Route::Late(step) = record.route { self.late_room[step] } else { self.sink_room };
        let value = record.value.unwrap_or_default();
        let rest = FRAMING_BYTES
            + length(record.key)
            + record.rules_header.map_or(0, str::len)
            + header_bytes(record.headers);
        // Another implementation of LZ4 compresses it, hence the margin.
        let compressed = || {
            value
                .chunks(LZ4_BLOCK_BYTES)
                .map(|block| lz4_flex::block::compress(block).len() * 11 / 10 + 8)
                .sum::<usize>()
        };
        rest + value.len() <= LARGEST_RECORD_BYTES
            && (rest + value.len() <= limit || self.compresses && rest + compressed() <= limit)
    }

    fn send(&mut self, record: Outgoing) -> Result<(), Fault> {
        let Destinations { sink, late, .. } = self.destinations;
        let topic = if let Route::Late(step) = record.route { late[step].as_ref() } else { Some(sink) };
        // Only a step that drops late records lacks a topic.
        let Some(topic) = topic else { return Ok(()) };
        self.produce(&Message {
            topic: &topic.name,
            partition: record.key.is_none().then(|| beside(record.origin, topic)),
            key: record.key,
            value: record.value,
            timestamp: record.timestamp,
            headers: record.headers,
            own_header: record.rules_header.map(|rules| (RULES_HEADER, Some(rules.as_bytes()))),
        })
    }

    /// What does not compress grows a little, in the frame and again in the batch.
    fn frame_room(&self) -> usize {
        (self.log_room / 100 * 98).saturating_sub(2 * FRAMING_BYTES)
    }

    fn shuffle(&mut self, step: usize, shard: usize, frame: Frame) -> Result<(), Fault> {
        let (topic, shuffle) = &self.destinations.logs[step];
        let (partition, value) = (Some(shard as i32), Some(&shuffle.seal(shard, &frame)[..]));
        self.produce(&Message { topic: &topic.name, partition, value, ..Message::default() })
    }

    fn dead_letter(&mut self, origin: Origin, why: &Invalid) -> Result<bool, Fault> {
        let Some(topic) = &self.destinations.dead_letter else { return Ok(false) };
        let letter = serde_json::json!({
            "topic": origin.step.map_or_else(|| &self.sources[origin.input.topic], |step| &self.destinations.logs[step].0).name,
            "partition": origin.input.partition,
            "offset": origin.offset,
            "reason": why.reason(),
            "message": why.to_string(),
        })
        .to_string();
        let (partition, value) = (Some(beside(origin, topic)), Some(letter.as_bytes()));
        self.produce(&Message { topic: &topic.name, partition, value, ..Message::default() }).map(|()| true)
    }
}
