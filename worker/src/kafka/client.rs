//! What every Kafka client of a job shares: its settings, and how its errors are told.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use culvert_crds::{Kafka, SaslMechanism};
use culvert_plan::SecretValues;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext};

use crate::fault::Fault;

/// How long a request to the broker may take before it counts as failed.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

/// It holds the password, so it has no `Debug`.
pub(super) struct Connection {
    config: ClientConfig,
    pub job_id: String,
}

impl Connection {
    pub fn new(kafka: &Kafka, secrets: &SecretValues, job_id: &str) -> Result<Connection, Fault> {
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
        Ok(Connection { config, job_id: job_id.to_owned() })
    }

    pub fn config(&self) -> ClientConfig {
        self.config.clone()
    }

    /// For a consumer that sees only committed records, and never picks an offset by itself.
    pub fn reader_config(&self, group: &str) -> ClientConfig {
        let mut config = self.config();
        config
            .set("group.id", group)
            .set("isolation.level", "read_committed")
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("auto.offset.reset", "error")
            .set("check.crcs", "true")
            .set("fetch.wait.max.ms", "100");
        config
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

impl rdkafka::consumer::ConsumerContext for Diagnosis {}
