//! A stage's place in its consumer group.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use culvert_plan::memory::Budget;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::batches::Batches;
use super::client::{Connection, Diagnosis, RECORD_OVERHEAD_BYTES, TIMEOUT};
use super::native;
use super::topics::{self, Topic};
use crate::fault::Fault;
use crate::stage::{Input, Rebalance};

/// Dropping a consumer can hang while the broker is away.
const LEAVE_WITHIN: Duration = Duration::from_secs(3);

#[derive(Clone)]
struct Change {
    assigned: bool,
    partitions: TopicPartitionList,
}

/// Holds each rebalance for the session, which has to commit before it answers.
#[derive(Default)]
pub(super) struct Context {
    diagnosis: Diagnosis,
    waiting: Mutex<VecDeque<Change>>,
    leaving: AtomicBool,
}

impl Context {
    fn waiting(&self) -> MutexGuard<'_, VecDeque<Change>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for Context {
    fn error(&self, error: KafkaError, reason: &str) {
        self.diagnosis.error(error, reason);
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.diagnosis.log(level, facility, message);
    }
}

impl ConsumerContext for Context {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        event: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        let assigned = event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        let rebalance = Change { assigned, partitions: partitions.clone() };
        if self.leaving.load(Ordering::Relaxed) {
            answer(consumer, rebalance).ok();
        } else {
            self.waiting().push_back(rebalance);
        }
    }
}

/// New partitions are left paused, until the stage says where to read from.
fn answer(consumer: &BaseConsumer<Context>, Change { assigned, mut partitions }: Change) -> KafkaResult<()> {
    if !assigned {
        return consumer.incremental_unassign(&partitions);
    }
    // Never a logical offset: the library's lookup of one can overtake a later seek.
    partitions.set_all_offsets(Offset::Offset(0))?;
    // Paused first: a fetch at an offset that has been deleted would stop the partition for good.
    for entry in partitions.elements() {
        native::introduce(consumer.client(), entry.topic(), entry.partition());
    }
    consumer.pause(&partitions)?;
    consumer.incremental_assign(&partitions)
}

pub(super) struct Membership<'a> {
    /// First, so that it is dropped first.
    pub batches: Batches,
    pub consumer: BaseConsumer<Context>,
    group: &'a str,
    topics: &'a [Topic],
}

impl<'a> Membership<'a> {
    pub fn join(
        connection: &Connection,
        group: &'a str,
        instance: &str,
        topics: &'a [Topic],
        budget: &Budget,
        fetch_bytes: usize,
    ) -> Result<Self, Fault> {
        let (queue_bytes, largest_batch) = (budget.fetched, budget.largest_batch.to_string());
        let (kilobytes, fetch_bytes) = ((queue_bytes >> 11).to_string(), fetch_bytes.to_string());
        let records = (queue_bytes / 2 / RECORD_OVERHEAD_BYTES).to_string();
        let settings = [
            ("group.instance.id", instance),
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("queued.max.messages.kbytes", &kilobytes),
            ("queued.min.messages", &records),
            // Neither refuses a larger record.
            ("fetch.max.bytes", &fetch_bytes),
            ("message.max.bytes", &fetch_bytes),
            ("receive.message.max.bytes", &largest_batch),
            ("fetch.queue.backoff.ms", "10"),
        ];
        let config = connection.reader_config(group, &settings);
        let action = format!("join the group `{group}`");
        let consumer = config.create_with_context(Context::default());
        let consumer: BaseConsumer<_> =
            consumer.map_err(|error| Diagnosis::default().fault(&action, &error))?;
        let membership = Membership { batches: Batches::new(consumer.client()), consumer, group, topics };
        connection.sign_in(membership.consumer.client());
        let names: Vec<_> = topics.iter().map(|topic| topic.name.as_str()).collect();
        membership.checked(&action, membership.consumer.subscribe(&names))?;
        Ok(membership)
    }

    pub fn fault(&self, action: &str, error: &KafkaError) -> Fault {
        self.consumer.context().diagnosis.fault(action, error)
    }

    pub fn checked<T>(&self, action: &str, result: KafkaResult<T>) -> Result<T, Fault> {
        result.map_err(|error| self.fault(action, &error))
    }

    pub fn input(&self, topic: &str, partition: i32) -> Option<Input> {
        topics::input(self.topics, topic, partition)
    }

    pub fn topic(&self, input: Input) -> &'a str {
        &self.topics[input.topic].name
    }

    pub fn list(&self, inputs: impl IntoIterator<Item = Input>) -> TopicPartitionList {
        topics::list(self.topics, inputs)
    }

    /// The rebalance that the group waits on. It stays until it is answered.
    pub fn next_rebalance(&self) -> Option<Rebalance> {
        let Change { assigned, partitions } = self.consumer.context().waiting().front()?.clone();
        let inputs = partitions
            .elements()
            .iter()
            .filter_map(|entry| self.input(entry.topic(), entry.partition()))
            .collect();
        Some(match assigned {
            true => Rebalance::Assigned(inputs),
            false if self.consumer.assignment_lost() => Rebalance::Lost(inputs),
            false => Rebalance::Revoked(inputs),
        })
    }

    pub fn answer_rebalance(&self) -> Result<(), Fault> {
        let rebalance = self.consumer.context().waiting().pop_front();
        rebalance
            .map_or(Ok(()), |rebalance| self.checked("follow a rebalance", answer(&self.consumer, rebalance)))
    }

    /// Whether the group has settled with every partition given to someone. `None` is not yet known.
    ///
    /// A static member that dies between the two rounds of a cooperative rebalance comes back
    /// without starting the second, and what it had given up is then read by nobody.
    pub fn is_complete(&self) -> Option<bool> {
        let groups = self.consumer.fetch_group_list(Some(self.group), TIMEOUT / 5).ok()?;
        let group = groups.groups().first().filter(|group| group.state() == "Stable")?;
        let assigned =
            group.members().iter().map(|member| member.assignment().map_or(Some(0), count_partitions));
        Some(assigned.sum::<Option<u32>>()? >= self.topics.iter().map(|topic| topic.partitions).sum())
    }

    /// A static member that only closes keeps its partitions until its session ends, which suits one that `is_back_soon`.
    pub fn leave(self, is_back_soon: bool) {
        drop(self.batches);
        let consumer = self.consumer;
        let (done, finished) = mpsc::channel();
        std::thread::spawn(move || {
            consumer.context().leaving.store(true, Ordering::Relaxed);
            for rebalance in std::mem::take(&mut *consumer.context().waiting()) {
                answer(&consumer, rebalance).ok();
            }
            if !is_back_soon {
                consumer.unsubscribe();
                let until = Instant::now() + Duration::from_millis(300);
                while Instant::now() < until {
                    consumer.poll(Duration::from_millis(20));
                }
            }
            drop(consumer);
            done.send(()).ok();
        });
        finished.recv_timeout(LEAVE_WITHIN).ok();
    }
}

/// Reads Kafka's `ConsumerProtocolAssignment`: a version, then topics, each with its partitions.
fn count_partitions(mut bytes: &[u8]) -> Option<u32> {
    let mut read = |length: usize| {
        let field = bytes.split_off(..length)?;
        Some(field.iter().fold(0_u32, |number, &byte| number << 8 | u32::from(byte)))
    };
    read(2)?;
    let mut total = 0;
    for _ in 0..read(4)? {
        let name_length = read(2)?;
        read(name_length as usize)?;
        let partitions = read(4)?;
        read(partitions as usize * 4)?;
        total += partitions;
    }
    Some(total)
}

#[test]
fn an_assignment_is_counted_across_its_topics() {
    let bytes =
        b"\0\0\0\0\0\x02\0\x01a\0\0\0\x02\0\0\0\0\0\0\0\x05\0\x02bc\0\0\0\x01\0\0\0\x03\xff\xff\xff\xff";
    assert_eq!(count_partitions(bytes), Some(3));
    assert_eq!(count_partitions(&bytes[..20]), None);
}
