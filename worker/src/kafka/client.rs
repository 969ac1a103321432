//! What every Kafka client of a job shares: its settings, and how its errors are told.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use culvert_crds::SaslMechanism;
use culvert_plan::{Plan, SecretValues};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use crate::fault::Fault;

/// How long a request to the broker may take before it counts as failed.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

/// About what the library keeps for a record, beyond its bytes.
pub(super) const RECORD_OVERHEAD_BYTES: usize = 300;

/// It holds the password, so it has no `Debug`.
pub(super) struct Connection {
    config: ClientConfig,
    /// The job's own settings.
    properties: BTreeMap<String, String>,
    pub job_id: String,
}

impl Connection {
    pub fn new(plan: &Plan, secrets: &SecretValues) -> Result<Connection, Fault> {
        let Plan { kafka, id: job_id, .. } = plan;
        let tls = kafka.tls.clone().unwrap_or_default();
        let protocol = match (kafka.sasl.is_some(), tls.disabled == Some(true)) {
            (true, false) => "SASL_SSL",
            (false, false) => "SSL",
            (true, true) => "SASL_PLAINTEXT",
            (false, true) => "PLAINTEXT",
        };
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", kafka.bootstrap_servers.join(","))
            .set("client.id", job_id)
            .set("security.protocol", protocol)
            .set("ssl.endpoint.identification.algorithm", "https")
            .set("allow.auto.create.topics", "false")
            .set("topic.metadata.refresh.interval.ms", "15000")
            .set("socket.keepalive.enable", "true")
            .set("socket.nagle.disable", "true")
            .set("enable.metrics.push", "false")
            .set_log_level(RDKafkaLogLevel::Warning);
        if let Some(ca) = &tls.ca {
            config.set("ssl.ca.pem", secrets.certificates(ca)?);
        }
        if let Some(sasl) = &kafka.sasl {
            let mechanism = match sasl.mechanism {
                SaslMechanism::ScramSha256 => "SCRAM-SHA-256",
                SaslMechanism::ScramSha512 => "SCRAM-SHA-512",
            };
            config.set("sasl.mechanism", mechanism).set("sasl.username", &sasl.username);
            config.set("sasl.password", secrets.text(&sasl.password)?);
        }
        Ok(Connection { config, properties: plan.kafka_properties.clone(), job_id: job_id.clone() })
    }

    /// The job's `kafka.properties` override `settings`, but have none that a guarantee rests on.
    pub fn config(&self, settings: &[(&str, &str)]) -> ClientConfig {
        let mut config = self.config.clone();
        config.extend(settings.iter().map(|(name, value)| (name.to_string(), value.to_string())));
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
        ];
        self.config(&[&own, settings].concat())
    }

    /// A consumer that does not join its group.
    pub fn visitor(&self, group: &str, settings: &[(&str, &str)]) -> Result<BaseConsumer<Diagnosis>, Fault> {
        let consumer = self.reader_config(group, settings).create_with_context(Diagnosis::default());
        consumer.map_err(|error| Diagnosis::default().fault("make a consumer", &error))
    }

    /// With `is_stable`, it waits for the group's open transactions.
    pub fn offsets_of(
        &self,
        group: &str,
        partitions: TopicPartitionList,
        is_stable: bool,
    ) -> Result<TopicPartitionList, Fault> {
        let consumer =
            self.visitor(group, if is_stable { &[] } else { &[("isolation.level", "read_uncommitted")] })?;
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
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(cause);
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
            ) => {
                Fault::lasting("KafkaAccessDenied", format!("{message}; grant the ACLs in docs/streamjob.md"))
            }
            _ => Fault::passing("KafkaFailed", message),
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
    mut partitions: TopicPartitionList,
    at: Offset,
    timeout: Duration,
) -> KafkaResult<TopicPartitionList> {
    partitions.set_all_offsets(at)?;
    let found = consumer.offsets_for_times(partitions, timeout)?;
    found.elements().iter().try_for_each(|entry| entry.error())?;
    Ok(found)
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
