//! A stage's transactional producer.

use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use culvert_plan::rules::RULES_HEADER;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientContext, Message as _, TopicPartitionList};

use super::Job;
use super::admission::{Admission, FRAMING_BYTES, LARGEST_RECORD_BYTES, Refusal, header_bytes, length};
use super::client::{Connection, Diagnosis, RECORD_OVERHEAD_BYTES, TIMEOUT, code};
use super::destinations::{Destination, Destinations, ShuffleLog};
use super::topics::Topic;
use super::writer::{Message, Writer};
use crate::clock::Now;
use crate::fault::Fault;
use crate::invalid::Invalid;
use crate::shuffle::{Frame, Serial};
use crate::stage::{Origin, Outgoing, Output, Route, Sink};

const POLL_SLICE: Duration = Duration::from_millis(1);
/// A killed broker's partitions and coordinators move after about 10 s, and a transaction should ride that out.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(18);
/// Offsets that take longer are more likely lost in the library than slow, and a new producer is the quicker way on.
const OFFSETS_PATIENCE: Duration = Duration::from_secs(3);
const DEFAULT_BATCH_BYTES: usize = 900 << 10;

#[derive(Default)]
struct Deliveries {
    diagnosis: Diagnosis,
    refusals: Mutex<Vec<Refusal>>,
}

impl ClientContext for Deliveries {
    fn error(&self, error: KafkaError, reason: &str) {
        self.diagnosis.error(error, reason);
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.diagnosis.log(level, facility, message);
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = usize;

    /// A failed delivery also fails its transaction. This only keeps the cause.
    fn delivery(&self, result: &DeliveryResult, timestamp: usize) {
        let Err((error, message)) = result else { return };
        let code = error.rdkafka_error_code().unwrap_or(Code::Unknown);
        if !matches!(code, Code::PurgeQueue | Code::PurgeInflight | Code::InvalidDifferentRecord) {
            self.diagnosis.note(format!("writing to `{}`: {error}", message.topic()));
            self.refusals.lock().unwrap_or_else(PoisonError::into_inner).extend(Refusal::of(
                code,
                message,
                timestamp as i64,
            ));
        }
    }
}

/// The library's call to send offsets can outlast its timeout for ever: it looks for a lost coordinator
/// again only when some connection comes or goes.
/// So it is made on a thread that can be left behind with its producer, which the next one fences.
struct OffsetSender {
    requests: mpsc::Sender<(TopicPartitionList, ConsumerGroupMetadata)>,
    outcomes: mpsc::Receiver<KafkaResult<()>>,
    patience: Duration,
}

impl OffsetSender {
    /// The patience grows with the `failures` in a row, so that a broker that is only slow gets its time.
    fn start(producer: Arc<BaseProducer<Deliveries>>, failures: u32) -> OffsetSender {
        let ((requests, waiting), (done, outcomes)) = (mpsc::channel(), mpsc::channel());
        std::thread::spawn(move || {
            waiting.iter().try_for_each(|(offsets, group)| {
                done.send(producer.send_offsets_to_transaction(&offsets, &group, COMMIT_TIMEOUT))
            })
        });
        let patience =
            (OFFSETS_PATIENCE * failures.saturating_sub(1)).clamp(OFFSETS_PATIENCE, COMMIT_TIMEOUT);
        OffsetSender { requests, outcomes, patience }
    }

    /// It must not be used again after an error.
    fn send(&self, offsets: TopicPartitionList, group: ConsumerGroupMetadata) -> KafkaResult<()> {
        self.requests.send((offsets, group)).ok();
        self.outcomes.recv_timeout(self.patience).unwrap_or(Err(KafkaError::Global(Code::OperationTimedOut)))
    }
}

pub(super) struct Transactions<'a> {
    writer: Writer<Deliveries>,
    offsets: OffsetSender,
    destinations: &'a Destinations,
    /// See [`Destination::index`].
    pub admissions: Vec<Admission>,
    sources: &'a [Topic],
    /// What the next stage's log takes in one batch.
    log_room: usize,
    last_frame: Serial,
    /// Whether the codec packs at least as well as LZ4.
    compresses: bool,
    /// Since the queue was last empty.
    queued_bytes: usize,
    most_queued: usize,
    open: bool,
    /// Its last commit has failed because the group was rebalanced meanwhile.
    pub was_overtaken: bool,
}

impl<'a> Transactions<'a> {
    /// Fences every earlier producer with this `id`, and settles the transaction it left open.
    pub fn start(
        job: &'a Job,
        admissions: Vec<Admission>,
        stage: usize,
        id: &str,
        failures: u32,
    ) -> Result<Self, Fault> {
        let log_room = job.destinations.logs.get(stage).map_or(usize::MAX, |log| log.batch_bytes);
        let smallest = admissions.iter().map(|it| it.limits.batch_bytes).fold(log_room, usize::min);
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
        let writer = producer
            .map(Writer::new)
            .map_err(|error| Diagnosis::default().fault("make a producer", &error))?;
        let transactions = Transactions {
            offsets: OffsetSender::start(writer.producer.clone(), failures),
            writer,
            compresses: matches!(config.get("compression.type"), Some("lz4" | "zstd" | "gzip")),
            sources: &job.setups[0].topics,
            destinations: &job.destinations,
            admissions,
            log_room,
            last_frame: Serial::of_new_writer(),
            queued_bytes: 0,
            most_queued: job.budget.unsent,
            open: false,
            was_overtaken: false,
        };
        transactions.sign_in(&job.connection);
        // Without a connection to a broker of the cluster, the library looks for its coordinator only after half a second.
        let producer = &transactions.writer.producer;
        producer.client().fetch_watermarks(&job.destinations.sink.topic.name, 0, TIMEOUT / 20).ok();
        transactions
            .checked(&format!("start transactions as `{id}`"), producer.init_transactions(COMMIT_TIMEOUT))?;
        Ok(transactions)
    }

    fn checked(&self, action: &str, result: KafkaResult<()>) -> Result<(), Fault> {
        result.map_err(|error| {
            self.writer.producer.poll(10 * POLL_SLICE);
            self.writer.producer.context().diagnosis.fault(action, &error)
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
        let (key, value) = (Some(key.as_bytes()), Some(value.as_bytes()));
        self.produce(&Message { topic: &self.destinations.positions.name, key, value, ..Message::default() })
    }

    /// Returns whether the broker has answered for everything.
    fn drain(&mut self) -> bool {
        let until = Instant::now() + COMMIT_TIMEOUT;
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

    /// Commits the output with the offsets. The broker refuses if the group's metadata shows a stale member.
    pub fn commit(
        &mut self,
        offsets: Option<(TopicPartitionList, ConsumerGroupMetadata)>,
    ) -> Result<(), Fault> {
        self.begin()?;
        // So that the last records are on their way while the offsets are.
        self.writer.flush(POLL_SLICE);
        if let Some((offsets, group)) = offsets {
            let sent = self.offsets.send(offsets, group);
            let is_overtaken =
                |error| matches!(code(error), Some(Code::IllegalGeneration | Code::RebalanceInProgress));
            self.was_overtaken = sent.as_ref().is_err_and(is_overtaken);
            self.checked("commit offsets", sent)?;
        }
        self.drain();
        self.checked("commit a transaction", self.writer.producer.commit_transaction(COMMIT_TIMEOUT))?;
        self.open = false;
        self.admissions.iter_mut().for_each(|admission| admission.committed(Instant::now()));
        Ok(())
    }

    pub fn sign_in(&self, connection: &Connection) {
        connection.sign_in(self.writer.producer.client());
    }

    /// Frees readers sooner than the timeout would. If it fails, the next producer settles things.
    /// Returns the records that the broker has refused.
    pub fn abandon(self) -> Vec<Refusal> {
        let producer = &self.writer.producer;
        if self.open {
            producer.purge(rdkafka::producer::PurgeConfig::default().queue());
            producer.poll(10 * POLL_SLICE);
            if let Err(error) = producer.abort_transaction(Duration::from_secs(1)) {
                tracing::debug!(%error, "could not abort a transaction");
            }
        }
        std::mem::take(&mut producer.context().refusals.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn check_for(&self, destination: &Destination, record: &Outgoing) -> Result<(), Invalid> {
        self.admissions[destination.index].check(record, self.compresses, || Now::read().millis)
    }

    fn send_to(&mut self, Destination { topic, .. }: &Destination, record: &Outgoing) -> Result<(), Fault> {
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
}

/// Keeps the records of one source partition together, and so in order.
fn beside(origin: Origin, topic: &Topic) -> i32 {
    origin.input.partition % topic.partitions.max(1).cast_signed()
}

impl Sink for Transactions<'_> {
    fn check(&self, record: &Outgoing) -> Result<(), Invalid> {
        self.destinations.of(record.route).map_or(Ok(()), |destination| self.check_for(destination, record))
    }

    fn send(&mut self, record: Outgoing) -> Result<(), Fault> {
        self.destinations.of(record.route).map_or(Ok(()), |destination| self.send_to(destination, &record))
    }
}

impl Output for Transactions<'_> {
    fn keeps_late(&self, step: usize) -> bool {
        self.destinations.late[step].is_some()
    }

    /// What does not compress grows a little, in the frame and again in the batch.
    fn frame_room(&self) -> usize {
        (self.log_room / 100 * 98).saturating_sub(2 * FRAMING_BYTES)
    }

    fn shuffle(&mut self, step: usize, shard: usize, frame: Frame) -> Result<(), Fault> {
        let ShuffleLog { topic, shuffle, .. } = &self.destinations.logs[step];
        let sealed = shuffle.seal(shard, frame, &mut self.last_frame);
        let (partition, value) = (Some(shard as i32), Some(&sealed[..]));
        self.produce(&Message { topic: &topic.name, partition, value, ..Message::default() })
    }

    fn dead_letter(&mut self, origin: Origin, why: &Invalid) -> Result<bool, Fault> {
        let Some(destination) = &self.destinations.dead_letter else { return Ok(false) };
        let read = origin
            .step
            .map_or(self.sources.get(origin.input.topic), |step| Some(&self.destinations.logs[step].topic));
        let letter = serde_json::json!({
            "topic": read.map(|topic| &topic.name),
            "partition": origin.input.partition,
            "offset": origin.offset,
            "reason": why.reason(),
            "message": why.to_string(),
        })
        .to_string();
        // As its own key, a letter is compacted away only by one that says the same.
        let key = self.admissions[destination.index].limits.is_compacted.then_some(letter.as_bytes());
        let record = &Outgoing { key, ..Outgoing::new(Route::Sink, letter.as_bytes(), origin) };
        if self.check_for(destination, record).is_err() {
            return Ok(false);
        }
        self.send_to(destination, record).map(|()| true)
    }
}
