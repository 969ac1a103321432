//! The least that any job on this client library can cost: the same login and compression as
//! Culvert's, but no group, no transactions and no look at the records.

use std::time::Duration;

use anyhow::Result;
use culvert_e2e::env;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message};

use crate::sink::from_beginning;

pub fn copy(source: &str, sink: &str, count: usize) -> Result<()> {
    let mut login = ClientConfig::new();
    login.set("bootstrap.servers", env("CULVERT_E2E_KAFKA")).set("security.protocol", "SASL_SSL");
    login.set("ssl.ca.location", env("CULVERT_E2E_CA")).set("sasl.mechanism", "SCRAM-SHA-512");
    login.set("sasl.username", "payments").set("sasl.password", "payments-password");
    let mut reading = login.clone();
    reading.set("group.id", sink).set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
    let consumer = from_beginning(reading.set("fetch.queue.backoff.ms", "10"), source)?;
    let producer: BaseProducer =
        login.set("compression.type", "lz4").set("delivery.report.only.error", "true").create()?;
    for message in consumer.iter().take(count) {
        let message = message?;
        let mut record = BaseRecord::<[u8], [u8]>::to(sink).partition(message.partition());
        (record.key, record.payload) = (message.key(), message.payload());
        while let Err((error, unsent)) = producer.send(record) {
            anyhow::ensure!(error == KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), error);
            record = unsent;
            producer.poll(Duration::from_millis(1));
        }
    }
    Ok(producer.flush(Duration::from_secs(60))?)
}
