//! The runs through Kafka. Each reads a topic that is already full, over SASL_SSL.

use anyhow::Result;
use culvert_e2e::{Broker, Manifest, Payments, Reader, assert_same, culvert, holds, wait_for};
use serde_json::json;
use tempfile::TempDir;

use crate::measure::{Measured, Usage};

/// Starts the name of every topic, group and transactional id.
const PREFIX: &str = "bench";
const SOURCE: &str = "bench-events";

pub struct Kafka<'a> {
    payments: &'a Payments,
    broker: Broker,
}

impl Kafka<'_> {
    pub fn new(payments: &Payments) -> Kafka<'_> {
        let broker = Broker::connect();
        for kind in ["topic", "group", "transactional-id"] {
            broker.allow(
                &["*"],
                &format!("--{kind}={PREFIX} --resource-pattern-type=prefixed --operation=All"),
            );
        }
        broker.create_topics(&[SOURCE]);
        payments.send(&broker, SOURCE, 0..payments.events.len());
        Kafka { payments, broker }
    }

    pub fn copy(&self, round: usize) -> Result<Usage> {
        let (sink, count) = (format!("{PREFIX}-copy-{round}"), self.payments.events.len().to_string());
        self.broker.create_topics(&[&sink]);
        let usage =
            Measured::start(std::env::current_exe()?, &[&"copy", &SOURCE, &sink, &count])?.finish()?;
        assert_same(&Reader::new(&sink).catch_up().texts(), &self.payments.events);
        Ok(usage)
    }

    pub fn masking(&self, round: usize) -> Result<Usage> {
        self.run_example("payments", round, &self.payments.masked)
    }

    pub fn windows(&self, round: usize) -> Result<Usage> {
        self.run_example("spend", round, &self.payments.closed_windows())
    }

    fn run_example(&self, example: &str, round: usize, expected: &[String]) -> Result<Usage> {
        let (id, folder) = (format!("{PREFIX}-{example}-{round}"), TempDir::new()?);
        let mut manifest = Manifest::example(example).with_topic_prefix(&id);
        manifest.spec_mut()["source"]["topics"] = json!([SOURCE]);
        self.broker.create_topics(&manifest.topics()[1..]);
        let run = Measured::start(culvert(), &[&"run", &manifest.write(folder.path()), &"--id", &id])?;
        // Reading the output meanwhile would take a core from the job.
        wait_for("the job to read its source", || {
            let read = self.broker.committed(&id, SOURCE);
            holds(read == self.payments.events.len() as i64, read)
        });
        let mut sink = Reader::new(&manifest.topics()[1]);
        if manifest.spec()["state"].is_object() {
            sink.wait_for(expected.len());
        }
        let usage = run.stop()?;
        assert_same(&sink.catch_up().texts(), expected);
        Ok(usage)
    }
}
