//! Looks topics up, and makes or verifies a job's internal ones.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use culvert_plan::acls::Operation;
use rdkafka::admin::{
    AdminClient, AdminOptions, ConfigResource, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{Offset, TopicPartitionList};
use tokio::runtime::Handle;

use super::admission::TopicLimits;
use super::client::{Connection, Diagnosis, KAFKA_FAILED, TIMEOUT};
use super::native::{self, Description};
use super::replication::Replication;
use crate::fault::Fault;
use crate::stage::Input;

/// Room for the largest record, with its key and headers.
const WHOLE_RECORD_BYTES: &str = "20971520";
/// What brokers without topic ids give for every topic.
const NO_ID: &str = "AAAAAAAAAAAAAAAAAAAAAA";
/// A question is put again after this long, as it may have gone to a broker that is frozen.
const ONE_TRY: Duration = Duration::from_secs(3);
/// Brokers hear of a new topic, or a new ACL, a moment after one another.
const HEARD_WITHIN: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub(super) struct Topic {
    pub name: String,
    pub partitions: u32,
    /// The fewest that a partition has, as one that is being moved has more.
    pub replicas: u32,
    /// See [`are_different`].
    pub id: String,
    pub denied: Vec<Operation>,
}

/// Whether two ids show that a topic was deleted and made again.
pub(super) fn are_different(id: &str, other: &str) -> bool {
    id != other && id != NO_ID && other != NO_ID
}

pub(super) fn input(topics: &[Topic], name: &str, partition: i32) -> Option<Input> {
    Some(Input { topic: topics.iter().position(|topic| topic.name == name)?, partition })
}

pub(super) fn list(topics: &[Topic], inputs: impl IntoIterator<Item = Input>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    inputs.into_iter().for_each(|input| _ = list.add_partition(&topics[input.topic].name, input.partition));
    list
}

/// Every partition of topics that have so many.
pub(super) fn inputs(counts: impl IntoIterator<Item = u32>) -> Vec<Input> {
    let of_topic = |(topic, count): (usize, u32)| {
        (0..count.cast_signed()).map(move |partition| Input { topic, partition })
    };
    counts.into_iter().enumerate().flat_map(of_topic).collect()
}

/// The entries that have an offset.
pub(super) fn offsets(topics: &[Topic], list: &TopicPartitionList) -> BTreeMap<Input, i64> {
    let read = |entry: &TopicPartitionListElem| match entry.offset() {
        Offset::Offset(offset) => Some((input(topics, entry.topic(), entry.partition())?, offset)),
        _ => None,
    };
    list.elements().iter().filter_map(read).collect()
}

#[derive(Clone, Copy)]
pub(super) enum Internal {
    Positions,
    /// It is the state's write-ahead log, so only Culvert may decide what is deleted from it.
    Shuffle {
        shards: u32,
        has_whole_records: bool,
    },
}

impl Internal {
    fn partitions(self) -> u32 {
        match self {
            Internal::Positions => 1,
            Internal::Shuffle { shards, .. } => shards,
        }
    }

    fn settings(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Internal::Positions => &[("cleanup.policy", "compact")],
            Internal::Shuffle { .. } => {
                &[("cleanup.policy", "delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")]
            }
        }
    }
}

pub(super) struct Admin {
    client: RwLock<Arc<AdminClient<Diagnosis>>>,
    /// As they advertised themselves when it connected.
    pub brokers: Vec<String>,
    runtime: Handle,
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT))
}

/// Asks until the answer is final. One broker may be away, or may not have heard what the others have.
fn patiently<T>(mut ask: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
    let started = Instant::now();
    loop {
        match ask() {
            Err(fault) if started.elapsed() < if fault.is_lasting() { HEARD_WITHIN } else { 2 * TIMEOUT } => {
                std::thread::sleep(Duration::from_millis(100));
            }
            outcome => return outcome,
        }
    }
}

impl Admin {
    pub fn connect(connection: &Connection, runtime: &Handle) -> Result<Admin, Fault> {
        let unusable =
            |error| Fault::lasting(KAFKA_FAILED, format!("Kafka: the settings were refused: {error}"));
        // Only a consumer hands over the errors that say why no broker answers.
        let probe: BaseConsumer<Diagnosis> =
            connection.config(&[]).create_with_context(Diagnosis::default()).map_err(unusable)?;
        connection.sign_in(probe.client());
        let look = |timeout| {
            let metadata = probe
                .fetch_metadata(Some(&format!("{}.positions", connection.job_id)), timeout)
                .map_err(|error| {
                (0..10).for_each(|_| drop(probe.poll(Duration::from_millis(20))));
                probe.context().fault("connect", &error)
            })?;
            Ok(Vec::from_iter(
                metadata.brokers().iter().map(|broker| format!("{}:{}", broker.host(), broker.port())),
            ))
        };
        let brokers = look(TIMEOUT / 5).or_else(|fault: Fault| match fault.is(KAFKA_FAILED) {
            true => connection.diagnose().map_or_else(|| look(TIMEOUT), Err),
            false => Err(fault),
        })?;
        let client: AdminClient<_> =
            connection.config(&[]).create_with_context(Diagnosis::default()).map_err(unusable)?;
        connection.sign_in(client.inner());
        Ok(Admin { client: RwLock::new(client.into()), runtime: runtime.clone(), brokers })
    }

    fn client(&self) -> Arc<AdminClient<Diagnosis>> {
        self.client.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn switch_to(&self, other: &Admin) {
        let _dropped_after_the_lock = std::mem::replace(
            &mut *self.client.write().unwrap_or_else(PoisonError::into_inner),
            other.client(),
        );
    }

    fn fault(&self, action: String, error: &KafkaError) -> Fault {
        self.client().inner().context().fault(&action, error)
    }

    pub fn find(&self, name: &str) -> Result<Option<Topic>, Fault> {
        patiently(|| self.look_up(name))
    }

    fn look_up(&self, name: &str) -> Result<Option<Topic>, Fault> {
        let failed = |error| self.fault(format!("look up the topic `{name}`"), &error);
        let metadata = self.client().inner().fetch_metadata(Some(name), ONE_TRY).map_err(failed)?;
        let Some(topic) = metadata.topics().first() else { return Ok(None) };
        match topic.error().map(Code::from) {
            None => {
                let described = native::describe(self.client().inner(), name, ONE_TRY);
                let Description { id, denied } =
                    described.ok_or_else(|| failed(KafkaError::MetadataFetch(Code::OperationTimedOut)))?;
                Ok(Some(Topic {
                    name: name.to_owned(),
                    partitions: topic.partitions().len() as u32,
                    replicas: topic
                        .partitions()
                        .iter()
                        .map(|it| it.replicas().len() as u32)
                        .min()
                        .unwrap_or(1),
                    id,
                    denied,
                }))
            }
            Some(Code::UnknownTopicOrPartition) => Ok(None),
            Some(code) => Err(failed(KafkaError::MetadataFetch(code))),
        }
    }

    pub fn require(&self, name: &str) -> Result<Topic, Fault> {
        let missing =
            || Fault::lasting("TopicMissing", format!("the topic `{name}` does not exist; create it"));
        patiently(|| self.look_up(name)?.ok_or_else(missing))
    }

    pub fn delete(&self, name: &str) -> Result<(), Fault> {
        let failed = |error| self.fault(format!("delete the topic `{name}`"), &error);
        match self.runtime.block_on(self.client().delete_topics(&[name], &options())).map_err(failed)?.pop() {
            Some(Err((_, code))) if code != Code::UnknownTopicOrPartition => {
                Err(failed(KafkaError::AdminOp(code)))
            }
            _ => Ok(()),
        }
    }

    pub fn ensure(&self, name: &str, kind: Internal, replication: Replication) -> Result<Topic, Fault> {
        let topic = match self.find(name)? {
            Some(topic) => topic,
            None => self.create(name, kind, replication)?,
        };
        let unfit =
            |need: String| Fault::lasting("TopicUnfit", format!("the topic `{name}` must have {need}"));
        if topic.partitions != kind.partitions() {
            return Err(unfit(format!("{} partitions, but has {}", kind.partitions(), topic.partitions)));
        }
        let settings = self.settings(&topic)?;
        for (setting, needed) in kind.settings() {
            let actual = value(&settings, setting).unwrap_or_default();
            if actual != *needed {
                return Err(unfit(format!("{setting}={needed}, but has {actual}")));
            }
        }
        Ok(topic)
    }

    fn settings(&self, Topic { name, denied, .. }: &Topic) -> Result<ConfigResource, Fault> {
        let failed = |error| self.fault(format!("read the settings of the topic `{name}`"), &error);
        let (resources, options) =
            ([ResourceSpecifier::Topic(name)], options().request_timeout(Some(ONE_TRY)));
        // The client library drops the error of a request that has failed, and gives no entries.
        let is_denied = denied.contains(&Operation::DescribeConfigs);
        let unsaid = if is_denied { Code::TopicAuthorizationFailed } else { Code::UnknownTopicOrPartition };
        patiently(|| {
            match self
                .runtime
                .block_on(self.client().describe_configs(&resources, &options))
                .map_err(failed)?
                .pop()
            {
                Some(Ok(settings)) if !settings.entries.is_empty() => Ok(settings),
                Some(Err(code)) => Err(failed(KafkaError::AdminOp(code))),
                _ => Err(failed(KafkaError::AdminOp(unsaid))),
            }
        })
    }

    pub fn limits(&self, topic: &Topic) -> Result<TopicLimits, Fault> {
        self.settings(topic).map(|settings| TopicLimits::read(|name| value(&settings, name)))
    }

    /// A job need not be allowed to read its sources' settings.
    pub fn replication(&self, topic: &Topic) -> Result<Replication, Fault> {
        let may_read = !topic.denied.contains(&Operation::DescribeConfigs);
        let settings = may_read.then(|| self.settings(topic)).transpose()?;
        let in_sync = settings.as_ref().and_then(|it| value(it, "min.insync.replicas")?.parse().ok());
        Ok(Replication { replicas: topic.replicas, in_sync: in_sync.unwrap_or(1) })
    }

    pub fn replication_like<'a>(
        &self,
        mut topics: impl Iterator<Item = &'a Topic>,
    ) -> Result<Replication, Fault> {
        topics.try_fold(Replication::NONE, |safest, topic| Ok(safest.max(self.replication(topic)?)))
    }

    pub fn was_replaced(&self, topic: &Topic) -> bool {
        native::describe(self.client().inner(), &topic.name, TIMEOUT / 10)
            .is_some_and(|now| are_different(&now.id, &topic.id))
    }

    pub fn create(&self, name: &str, kind: Internal, like: Replication) -> Result<Topic, Fault> {
        let failed = |error| self.fault(format!("create the topic `{name}`"), &error);
        let Replication { replicas, in_sync } = like.for_new_topic();
        let in_sync = in_sync.to_string();
        // -1 is the broker's default replication factor, which is no less than one.
        let factor = TopicReplication::Fixed(if replicas > 1 { replicas.cast_signed() } else { -1 });
        let mut topic = NewTopic::new(name, kind.partitions().cast_signed(), factor);
        topic.config.extend(kind.settings());
        topic.config.extend((replicas > 1).then_some(("min.insync.replicas", in_sync.as_str())));
        if let Internal::Shuffle { has_whole_records: true, .. } = kind {
            topic.config.push(("max.message.bytes", WHOLE_RECORD_BYTES));
        }
        patiently(|| {
            match self
                .runtime
                .block_on(self.client().create_topics([&topic], &options()))
                .map_err(failed)?
                .pop()
            {
                Some(Err((_, code))) if code != Code::TopicAlreadyExists => {
                    Err(failed(KafkaError::AdminOp(code)))
                }
                _ => Ok(()),
            }
        })?;
        patiently(|| self.look_up(name)?.ok_or_else(|| failed(KafkaError::AdminOp(Code::OperationTimedOut))))
    }

    /// Deletes a partition's oldest records, in the background. The next call makes up for a failure.
    pub fn trim(&self, topic: &str, partition: i32, before: i64) {
        let mut offsets = TopicPartitionList::new();
        if offsets.add_partition_offset(topic, partition, Offset::Offset(before)).is_err() {
            return;
        }
        let (deleted, topic) = (self.client().delete_records(&offsets, &options()), topic.to_owned());
        self.runtime.spawn(async move {
            let outcome = deleted.await.and_then(|list| list.elements().iter().try_for_each(|entry| entry.error()));
            if let Err(error) = outcome {
                tracing::warn!(topic, partition, %error, "could not trim the shuffle log, so it keeps growing");
            }
        });
    }
}

fn value<'a>(settings: &'a ConfigResource, name: &str) -> Option<&'a str> {
    settings.get(name)?.value.as_deref()
}
