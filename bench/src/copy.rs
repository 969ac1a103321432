//! A bare transactional copy: Culvert's client library, login, compression and commit interval,
//! with no look at the records. It makes the `rdkafka` crate's usual calls, one for each record.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use culvert_e2e::env;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::process::PATIENCE;

const COMMIT_INTERVAL: Duration = Duration::from_millis(100);

/// Runs until it is killed.
pub fn copy(id: &str, source: &str, sink: &str) -> Result<()> {
    let client = |settings: &[(&str, &str)]| {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", env("CULVERT_E2E_KAFKA")).set("security.protocol", "SASL_SSL");
        config.set("ssl.ca.location", env("CULVERT_E2E_CA")).set("sasl.mechanism", "SCRAM-SHA-512");
        config.set("sasl.username", "payments").set("sasl.password", "payments-password");
        config.extend(settings.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        config
    };
    let consumer: BaseConsumer = client(&[
        ("group.id", id),
        ("auto.offset.reset", "earliest"),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("check.crcs", "true"),
        ("fetch.queue.backoff.ms", "10"),
        ("queued.max.messages.kbytes", "8192"),
        ("fetch.max.bytes", "2097152"),
    ])
    .create()?;
    let producer: BaseProducer = client(&[
        ("transactional.id", id),
        ("compression.type", "lz4"),
        ("linger.ms", "20"),
        ("retry.backoff.ms", "10"),
        ("queue.buffering.max.messages", "0"),
        ("delivery.report.only.error", "true"),
    ])
    .create()?;
    consumer.subscribe(&[source])?;
    producer.init_transactions(PATIENCE)?;
    while let Some(first) = consumer.iter().next() {
        producer.begin_transaction()?;
        let due = Instant::now() + COMMIT_INTERVAL;
        let rest = std::iter::from_fn(|| consumer.poll(due.checked_duration_since(Instant::now())?));
        for message in std::iter::once(first).chain(rest) {
            let message = message?;
            let mut record = BaseRecord::<[u8], [u8]>::to(sink).partition(message.partition());
            (record.key, record.payload) = (message.key(), message.payload());
            producer.send(record).map_err(|(error, _)| error)?;
        }
        let mut read = consumer.position()?.to_topic_map();
        read.retain(|_, offset| matches!(offset, Offset::Offset(_)));
        let group = consumer.group_metadata().context("no group")?;
        producer.send_offsets_to_transaction(
            &TopicPartitionList::from_topic_map(&read)?,
            &group,
            PATIENCE,
        )?;
        // The library's own flush waits in slices of 100 ms.
        while producer.in_flight_count() > 0 {
            producer.poll(Duration::from_millis(1));
        }
        producer.commit_transaction(PATIENCE)?;
    }
    Ok(())
}
