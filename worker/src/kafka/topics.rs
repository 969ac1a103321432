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

use super::client::{Connection, Diagnosis, KAFKA_FAILED, TIMEOUT};
use super::native::{self, Description};
use crate::fault::Fault;
use crate::stage::Input;

/// Room for the largest record, with its key and headers.
const WHOLE_RECORD_BYTES: &str = "20971520";

#[derive(Clone, Debug)]
pub(super) struct Topic {
    pub name: String,
    pub partitions: u32,
    /// It changes when the topic is deleted and made again.
    pub id: String,
    pub denied: Vec<Operation>,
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
        let failed = |error| self.fault(format!("look up the topic `{name}`"), &error);
        let metadata = self.client().inner().fetch_metadata(Some(name), TIMEOUT).map_err(failed)?;
        let Some(topic) = metadata.topics().first() else { return Ok(None) };
        match topic.error().map(Code::from) {
            None => {
                let described = native::describe(self.client().inner(), name, TIMEOUT);
                let Description { id, denied } =
                    described.ok_or_else(|| failed(KafkaError::MetadataFetch(Code::OperationTimedOut)))?;
                Ok(Some(Topic {
                    name: name.to_owned(),
                    partitions: topic.partitions().len() as u32,
                    id,
                    denied,
                }))
            }
            Some(Code::UnknownTopicOrPartition) => Ok(None),
            Some(code) => Err(failed(KafkaError::MetadataFetch(code))),
        }
    }

    pub fn require(&self, name: &str) -> Result<Topic, Fault> {
        self.find(name)?.ok_or_else(|| {
            Fault::lasting("TopicMissing", format!("the topic `{name}` does not exist; create it"))
        })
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

    pub fn ensure(&self, name: &str, kind: Internal) -> Result<Topic, Fault> {
        let topic = match self.find(name)? {
            Some(topic) => topic,
            None => self.create(name, kind)?,
        };
        let unfit =
            |need: String| Fault::lasting("TopicUnfit", format!("the topic `{name}` must have {need}"));
        if topic.partitions != kind.partitions() {
            return Err(unfit(format!("{} partitions, but has {}", kind.partitions(), topic.partitions)));
        }
        let settings = self.settings(name)?;
        for (setting, needed) in kind.settings() {
            let actual = settings.get(setting).and_then(|entry| entry.value.as_deref()).unwrap_or_default();
            if actual != *needed {
                return Err(unfit(format!("{setting}={needed}, but has {actual}")));
            }
        }
        Ok(topic)
    }

    fn settings(&self, name: &str) -> Result<ConfigResource, Fault> {
        let failed = |error| self.fault(format!("read the settings of the topic `{name}`"), &error);
        let resources = [ResourceSpecifier::Topic(name)];
        let described = self.runtime.block_on(self.client().describe_configs(&resources, &options()));
        match described.map_err(failed)?.pop() {
            Some(Ok(settings)) if !settings.entries.is_empty() => Ok(settings),
            Some(Err(code)) => Err(failed(KafkaError::AdminOp(code))),
            // The client library drops the error of a refused request, and gives no entries.
            _ => self.require(name).and(Err(failed(KafkaError::AdminOp(Code::TopicAuthorizationFailed)))),
        }
    }

    /// The most that a batch of records may take there, once it is compressed.
    pub fn largest_batch(&self, topic: &Topic) -> Result<usize, Fault> {
        let settings = self.settings(&topic.name)?;
        let limit = settings.get("max.message.bytes").and_then(|entry| entry.value.as_ref()?.parse().ok());
        Ok(limit.unwrap_or(usize::MAX))
    }

    pub fn was_replaced(&self, topic: &Topic) -> bool {
        native::describe(self.client().inner(), &topic.name, TIMEOUT / 10)
            .is_some_and(|now| now.id != topic.id)
    }

    pub fn create(&self, name: &str, kind: Internal) -> Result<Topic, Fault> {
        let failed = |error| self.fault(format!("create the topic `{name}`"), &error);
        // -1 is the broker's default replication factor.
        let mut topic = NewTopic::new(name, kind.partitions().cast_signed(), TopicReplication::Fixed(-1));
        topic.config.extend(kind.settings());
        if let Internal::Shuffle { has_whole_records: true, .. } = kind {
            topic.config.push(("max.message.bytes", WHOLE_RECORD_BYTES));
        }
        for result in
            self.runtime.block_on(self.client().create_topics([&topic], &options())).map_err(failed)?
        {
            match result {
                Ok(_) | Err((_, Code::TopicAlreadyExists)) => {}
                Err((_, code)) => return Err(failed(KafkaError::AdminOp(code))),
            }
        }
        // Brokers hear of it a moment after the controller has answered.
        let until = Instant::now() + TIMEOUT;
        while Instant::now() < until {
            if let Ok(Some(topic)) = self.find(name) {
                return Ok(topic);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Err(failed(KafkaError::AdminOp(Code::OperationTimedOut)))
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
