//! What every Kafka client of a job shares: its settings, and how its errors are told.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::Duration;

use culvert_plan::Plan;
use rdkafka::client::Client;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use super::native;
use crate::fault::Fault;
use crate::login::{Login, diagnose, refusal};

/// How long a request to the broker may take before it counts as failed.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) const ACCESS_DENIED: &str = "KafkaAccessDenied";
/// Where nothing more is known.
pub(super) const KAFKA_FAILED: &str = "KafkaFailed";

/// About what the library keeps for a record, beyond its bytes.
pub(super) const RECORD_OVERHEAD_BYTES: usize = 300;

/// It holds the password, so it has no `Debug`.
pub(super) struct Connection {
    config: ClientConfig,
    /// With a count of how often its settings have changed. Clients keep those that they were made with.
    login: RwLock<(Arc<Login>, u64)>,
    /// The job's own settings.
    properties: BTreeMap<String, String>,
    servers: Vec<String>,
    pub job_id: String,
}

impl Connection {
    pub fn new(plan: &Plan, login: Login) -> Connection {
        let Plan { kafka, id: job_id, .. } = plan;
        // The library looks for new leaders when a try to reconnect fails, and by default waits up to 10 s between tries.
        let first_backoff = plan.kafka_properties.get("reconnect.backoff.ms").and_then(|it| it.parse().ok());
        let mut config = ClientConfig::new();
        config
            .set("reconnect.backoff.max.ms", first_backoff.unwrap_or(0_u32).max(1_000).to_string())
            .set("bootstrap.servers", kafka.bootstrap_servers.join(","))
            .set("client.id", job_id)
            .set("ssl.endpoint.identification.algorithm", "https")
            .set("allow.auto.create.topics", "false")
            .set("topic.metadata.refresh.interval.ms", "15000")
            .set("socket.keepalive.enable", "true")
            .set("socket.nagle.disable", "true")
            .set("enable.metrics.push", "false")
            .set_log_level(RDKafkaLogLevel::Warning);
        let (login, servers) = (RwLock::new((login.into(), 0)), kafka.bootstrap_servers.clone());
        Connection {
            config,
            login,
            properties: plan.kafka_properties.clone(),
            servers,
            job_id: job_id.clone(),
        }
    }

    pub fn login(&self) -> (Arc<Login>, u64) {
        self.login.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn switch_to(&self, other: &Connection) {
        let mut own = self.login.write().unwrap_or_else(PoisonError::into_inner);
        let new = other.login().0;
        *own = (new.clone(), own.1 + u64::from(new.settings != own.0.settings));
    }

    /// Every client needs this when it is made, and again for each new token: a token is not among its settings.
    pub fn sign_in(&self, client: &Client<impl ClientContext>) {
        self.login().0.token.iter().for_each(|(token, expiry)| native::set_token(client, token, *expiry));
    }

    /// What is wrong on the way to the brokers, unless one of them can be reached.
    pub fn diagnose(&self) -> Option<Fault> {
        let (login, mut first) = (self.login().0, None);
        for server in &self.servers {
            first = first.or(Some(diagnose(server, &login).err()?));
        }
        first
    }

    /// The job's `kafka.properties` override `settings`, but have none that a guarantee rests on.
    pub fn config(&self, settings: &[(&str, &str)]) -> ClientConfig {
        let mut config = self.config.clone();
        config.extend(settings.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        config.extend(self.login().0.settings.iter().map(|(name, value)| (name.to_string(), value.clone())));
        config.extend(self.properties.clone());
        config
    }

    /// For a consumer that sees only committed records, and never picks an offset by itself.
    pub fn reader_config(&self, group: &str, settings: &[(&str, &str)]) -> ClientConfig {
        let own = [
            ("group.id", group),
            ("isolation.level", "read_committed"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", "error"),
            ("check.crcs", "true"),
            ("fetch.wait.max.ms", "100"),
            // A fetch from a frozen broker would hold its partitions for a minute after they have moved.
            ("socket.timeout.ms", "10000"),
        ];
        self.config(&[&own, settings].concat())
    }

    /// A consumer that does not join its group.
    pub fn visitor(&self, group: &str, settings: &[(&str, &str)]) -> Result<BaseConsumer<Diagnosis>, Fault> {
        let consumer = self.reader_config(group, settings).create_with_context(Diagnosis::default());
        consumer
            .inspect(|it: &BaseConsumer<_>| self.sign_in(it.client()))
            .map_err(|error| Diagnosis::default().fault("make a consumer", &error))
    }

    pub fn offsets_of(
        &self,
        group: &str,
        partitions: TopicPartitionList,
    ) -> Result<TopicPartitionList, Fault> {
        let consumer = self.visitor(group, &[])?;
        committed(&consumer, partitions, TIMEOUT).map_err(|error| {
            consumer.context().fault(&format!("fetch the offsets of the group `{group}`"), &error)
        })
    }
}

/// Keeps the last error that a client reported on the side. A call that fails often says only
/// that it timed out, while this has the cause, such as a refused password.
#[derive(Default)]
pub(super) struct Diagnosis(Mutex<Option<String>>);

impl Diagnosis {
    pub fn note(&self, cause: String) {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // The broker hangs up after a refusal, and that says less.
        if refusal(&cause).is_some() || last.as_deref().and_then(refusal).is_none() {
            *last = Some(cause);
        }
    }

    pub fn fault(&self, action: &str, error: &KafkaError) -> Fault {
        let cause = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        let cause = cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
        let message = format!("Kafka: could not {action}: {error}{cause}");
        match code(error) {
            Some(
                Code::TopicAuthorizationFailed
                | Code::GroupAuthorizationFailed
                | Code::TransactionalIdAuthorizationFailed
                | Code::ClusterAuthorizationFailed,
            ) => Fault::lasting(
                ACCESS_DENIED,
                format!("{message}; grant the ACLs that `culvert check --acls` prints"),
            ),
            _ => match refusal(&message) {
                Some((reason, remedy)) => Fault::passing(reason, format!("{message}; {remedy}")),
                None => Fault::passing(KAFKA_FAILED, message),
            },
        }
    }
}

pub(super) fn code(error: &KafkaError) -> Option<Code> {
    match error {
        KafkaError::AdminOp(code) | KafkaError::MessageConsumptionFatal(code) => Some(*code),
        other => other.rdkafka_error_code(),
    }
}

impl ClientContext for Diagnosis {
    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(%error, reason, "a Kafka client reported an error");
        if !matches!(code(&error), Some(Code::AllBrokersDown | Code::PartitionEOF)) {
            // The time since connecting would make each repeat of one error look new.
            self.note(reason.split(" (after ").next().unwrap_or(reason).to_owned());
        }
    }

    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "{message}");
    }
}

impl ConsumerContext for Diagnosis {}

/// For each partition, the offset that `at` stands for: its start, its end, or the first record from a
/// time in milliseconds on. The end is the last stable offset, unless the consumer reads uncommitted.
pub(super) fn offsets_at<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: TopicPartitionList,
    at: Offset,
    timeout: Duration,
) -> KafkaResult<TopicPartitionList> {
    match reachable_offsets_at(consumer, partitions.clone(), at, timeout)? {
        found if found.count() == partitions.count() => Ok(found),
        _ => Err(KafkaError::OffsetFetch(Code::LeaderNotAvailable)),
    }
}

/// The same, without the partitions that have no leader.
pub(super) fn reachable_offsets_at<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    mut partitions: TopicPartitionList,
    at: Offset,
    timeout: Duration,
) -> KafkaResult<TopicPartitionList> {
    partitions.set_all_offsets(at)?;
    let (answer, mut found) =
        (consumer.offsets_for_times(partitions.clone(), timeout), TopicPartitionList::new());
    for entry in answer.iter().flat_map(TopicPartitionList::elements).filter(|entry| entry.error().is_ok()) {
        found.add_partition_offset(entry.topic(), entry.partition(), entry.offset())?;
    }
    // The library would go by the leaders that it knows for a long time.
    if found.count() < partitions.count() {
        for topic in BTreeSet::from_iter(partitions.elements().iter().map(|entry| entry.topic())) {
            consumer.fetch_metadata(Some(topic), timeout)?;
        }
    }
    match answer {
        // That is how it says that none has a leader.
        Err(error) if code(&error) != Some(Code::UnknownPartition) => Err(error),
        _ => Ok(found),
    }
}

/// What the consumer's group has committed.
pub(super) fn committed<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: TopicPartitionList,
    timeout: Duration,
) -> KafkaResult<TopicPartitionList> {
    let found = consumer.committed_offsets(partitions, timeout)?;
    found.elements().iter().try_for_each(|entry| entry.error())?;
    Ok(found)
}
