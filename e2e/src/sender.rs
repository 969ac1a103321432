//! A producer that checks every delivery, so that a missing record is never the test's own doing.

use std::sync::Mutex;
use std::time::Duration;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::ToBytes;
use rdkafka::metadata::Metadata;
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientContext, Message};

use crate::{Broker, PATIENCE};

#[derive(Default)]
struct Failures(Mutex<Vec<String>>);

impl ClientContext for Failures {}

impl ProducerContext for Failures {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult, (): ()) {
        if let Err((error, record)) = result {
            self.0.lock().unwrap().push(format!(
                "{} partition {}: {error}",
                record.topic(),
                record.partition()
            ));
        }
    }
}

pub struct Sender(BaseProducer<Failures>);

impl Sender {
    pub fn new(settings: &[(&str, &str)]) -> Sender {
        let mut config = Broker::config();
        config.set("enable.idempotence", "true").set("delivery.report.only.error", "true");
        // So that it soon leaves a frozen broker.
        config.set("socket.timeout.ms", "5000").set("topic.metadata.refresh.interval.ms", "2000");
        config.extend(settings.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        Sender(config.create_with_context(Failures::default()).unwrap())
    }

    pub fn in_transaction(id: &str) -> Sender {
        let sender = Sender::new(&[("transactional.id", id), ("transaction.timeout.ms", "120000")]);
        sender.0.init_transactions(PATIENCE).and_then(|()| sender.0.begin_transaction()).unwrap();
        sender
    }

    /// Returns once the broker has them all.
    #[track_caller]
    pub fn send<'a, K: ToBytes + ?Sized + 'a, V: ToBytes + ?Sized + 'a>(
        &self,
        records: impl IntoIterator<Item = BaseRecord<'a, K, V>>,
    ) {
        for mut record in records {
            while let Err((error, unsent)) = self.0.send(record) {
                assert_eq!(error, KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull));
                record = unsent;
                self.0.poll(Duration::from_millis(5));
            }
        }
        self.0.flush(PATIENCE).unwrap();
        assert_eq!(self.0.context().0.lock().unwrap().first(), None, "the test could not send its input");
    }

    pub(crate) fn metadata(&self, topic: &str, timeout: Duration) -> Result<Metadata, String> {
        self.0.client().fetch_metadata(Some(topic), timeout).map_err(|error| error.to_string())
    }

    pub fn commit(self) {
        self.0.commit_transaction(PATIENCE).unwrap();
    }

    pub fn abort(self) {
        self.0.abort_transaction(PATIENCE).unwrap();
    }
}
