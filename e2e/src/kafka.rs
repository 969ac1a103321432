//! The broker, as its administrator sees it.

use std::collections::BTreeSet;
use std::io::{Seek, Write};
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::ToBytes;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::{Manifest, block_on, env, holds, output, wait_for};

pub const PARTITIONS: i32 = 6;
pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Broker {
    admin: AdminClient<DefaultClientContext>,
    producer: BaseProducer,
}

impl Broker {
    pub fn config() -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", env("CULVERT_E2E_KAFKA_PLAIN")).set("partitioner", "murmur2_random");
        // Otherwise a producer's queue fills with reports that nobody reads.
        config.set("delivery.report.only.error", "true").set_log_level(RDKafkaLogLevel::Error);
        config
    }

    pub fn connect() -> Broker {
        let producer = Broker::config().set("enable.idempotence", "true").create().unwrap();
        Broker { admin: Broker::config().create().unwrap(), producer }
    }

    pub fn create_topics(&self, names: &[impl AsRef<str>]) {
        self.create_with(names, &[]);
    }

    /// Deletes a topic, and makes it again with these settings.
    pub fn replace_topic(&self, name: &str, settings: &[(&str, &str)]) {
        self.delete_topic(name);
        self.create_with(&[name], settings);
    }

    pub fn delete_topic(&self, name: &str) {
        block_on(self.admin.delete_topics(&[name], &AdminOptions::new())).unwrap().remove(0).unwrap();
    }

    /// Those of the job with this id, in order.
    pub fn internal_topics(&self, id: &str) -> Vec<String> {
        let metadata = self.admin.inner().fetch_metadata(None, TIMEOUT).unwrap();
        let names = metadata.topics().iter().map(|topic| topic.name().to_owned());
        BTreeSet::from_iter(names.filter(|name| name.starts_with(&format!("{id}.")))).into_iter().collect()
    }

    pub fn create_with(&self, names: &[impl AsRef<str>], settings: &[(&str, &str)]) {
        self.create_sized(names, PARTITIONS, settings);
    }

    pub fn create_sized(&self, names: &[impl AsRef<str>], partitions: i32, settings: &[(&str, &str)]) {
        let new = |name| NewTopic {
            config: settings.to_vec(),
            ..NewTopic::new(name, partitions, TopicReplication::Fixed(1))
        };
        let topics: Vec<_> = names.iter().map(AsRef::as_ref).map(new).collect();
        for result in block_on(self.admin.create_topics(&topics, &AdminOptions::new())).unwrap() {
            let name = result.unwrap();
            wait_for("a new topic", || holds(self.partitions(&name) > 0, &name));
        }
    }

    /// The producer asks, so that it can write to all of them.
    pub fn partitions(&self, topic: &str) -> i32 {
        let metadata = self.producer.client().fetch_metadata(Some(topic), TIMEOUT).unwrap();
        metadata.topics()[0].partitions().len() as i32
    }

    pub fn grow(&self, topic: &str, partitions: i32) {
        let more = NewPartitions::new(topic, partitions as usize);
        block_on(self.admin.create_partitions([&more], &AdminOptions::new())).unwrap().remove(0).unwrap();
        wait_for("the new partitions", || holds(self.partitions(topic) == partitions, topic));
    }

    /// As `kafka-consumer-groups` shows it.
    pub fn lag(&self, group: &str, topic: &str) -> i64 {
        (0..self.partitions(topic)).map(|partition| self.offsets(topic, partition).1).sum::<i64>()
            - self.committed(group, topic)
    }

    /// Sets a group's offset in each partition, as `kafka-consumer-groups` does.
    pub fn set_offsets(&self, group: &str, topic: &str, offsets: &[i64]) {
        let (consumer, mut list): (BaseConsumer, _) =
            (Broker::config().set("group.id", group).create().unwrap(), TopicPartitionList::new());
        (0..)
            .zip(offsets)
            .for_each(|(at, offset)| list.add_partition_offset(topic, at, Offset::Offset(*offset)).unwrap());
        wait_for("the offsets to be set", || {
            consumer.commit(&list, CommitMode::Sync).map_err(|error| error.to_string())
        });
    }

    /// A producer inside a transaction.
    pub fn transaction(id: &str) -> BaseProducer {
        let producer: BaseProducer = Broker::config()
            .set("transactional.id", id)
            .set("transaction.timeout.ms", "120000")
            .create()
            .unwrap();
        producer.init_transactions(TIMEOUT).and_then(|()| producer.begin_transaction()).unwrap();
        producer
    }

    /// The first offset of a partition, and the one after its last.
    pub fn offsets(&self, topic: &str, partition: i32) -> (i64, i64) {
        self.admin.inner().fetch_watermarks(topic, partition, TIMEOUT).unwrap()
    }

    /// The sum of a group's offsets in a topic.
    pub fn committed(&self, group: &str, topic: &str) -> i64 {
        let consumer: BaseConsumer = Broker::config()
            .set("group.id", group)
            .set("isolation.level", "read_uncommitted")
            .create()
            .unwrap();
        let mut list = TopicPartitionList::new();
        list.add_partition_range(topic, 0, self.partitions(topic) - 1);
        let offsets = wait_for("the coordinator", || {
            consumer.committed_offsets(list.clone(), TIMEOUT).map_err(|error| error.to_string())
        });
        offsets
            .elements()
            .iter()
            .filter_map(|entry| entry.offset().to_raw())
            .filter(|offset| *offset > 0)
            .sum()
    }

    pub fn delete_records(&self, topic: &str, partition: i32) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, partition, Offset::End).unwrap();
        block_on(self.admin.delete_records(&list, &AdminOptions::new())).unwrap();
    }

    pub fn delete_group(&self, group: &str) {
        wait_for("the group to be empty", || {
            let results = block_on(self.admin.delete_groups(&[group], &AdminOptions::new())).unwrap();
            holds(results[0].is_ok(), results)
        });
    }

    pub fn send<'a>(&self, records: impl IntoIterator<Item = BaseRecord<'a, str, str>>) {
        send_all(&self.producer, records);
    }

    pub fn send_bytes<'a>(&self, records: impl IntoIterator<Item = BaseRecord<'a, [u8], [u8]>>) {
        send_any(&self.producer, records);
    }

    /// Sends each key, with the value `{}`, through Kafka's own Java producer.
    pub fn send_from_java(&self, topic: &str, keys: &[&str]) {
        let mut lines = tempfile::tempfile().unwrap();
        keys.iter().for_each(|key| writeln!(lines, "{key}\t{{}}").unwrap());
        lines.rewind().unwrap();
        output(
            java_tool("org.apache.kafka.tools.ConsoleProducer")
                .args(["--topic", topic, "--reader-property", "parse.key=true"])
                .stdin(lines),
        );
    }

    /// Grants what `culvert check --acls` prints, and no more.
    pub fn grant(&self, job: &Manifest, id: &str) {
        self.grant_to(job.spec()["kafka"]["sasl"]["username"].as_str().unwrap(), job, id);
    }

    pub fn grant_to(&self, user: &str, job: &Manifest, id: &str) {
        let acls = job.culvert(&["check", "--acls", "--id", id]).unwrap();
        std::thread::scope(|threads| {
            for line in acls.lines() {
                threads.spawn(move || self.allow(&[user], line));
            }
        });
    }

    /// `acl` is a line as that command prints them.
    pub fn allow(&self, users: &[impl AsRef<str>], acl: &str) {
        let principals = users.iter().map(|user| format!("--allow-principal=User:{}", user.as_ref()));
        output(
            java_tool("org.apache.kafka.tools.AclCommand").arg("--add").args(principals).args(acl.split(' ')),
        );
    }

    /// The one before stops working.
    pub fn set_password(&self, user: &str, password: &str) {
        let credential = format!("--add-config=SCRAM-SHA-512=[password={password}]");
        output(java_tool("kafka.admin.ConfigCommand").args(["--alter", "--user", user, &credential]));
    }
}

/// Returns once the broker has them all.
pub fn send_all<'a>(producer: &BaseProducer, records: impl IntoIterator<Item = BaseRecord<'a, str, str>>) {
    send_any(producer, records);
}

pub fn send_any<'a, K: ToBytes + ?Sized + 'a, V: ToBytes + ?Sized + 'a>(
    producer: &BaseProducer,
    records: impl IntoIterator<Item = BaseRecord<'a, K, V>>,
) {
    for mut record in records {
        while let Err((error, unsent)) = producer.send(record) {
            assert_eq!(error, KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull));
            record = unsent;
            producer.poll(Duration::from_millis(5));
        }
    }
    producer.flush(TIMEOUT).unwrap();
}

/// The broker is down for as long as this is kept.
pub struct Outage(());

impl Outage {
    pub fn begin() -> Outage {
        let pid = std::fs::read_to_string(env("CULVERT_E2E_KAFKA_PID")).unwrap();
        kill(Pid::from_raw(pid.trim().parse().unwrap()), Signal::SIGKILL).unwrap();
        Outage(())
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        std::fs::remove_file(env("CULVERT_E2E_KAFKA_PID")).unwrap();
        let probe: BaseConsumer = Broker::config().create().unwrap();
        wait_for("the broker", || {
            probe.fetch_metadata(None, TIMEOUT / 30).map(drop).map_err(|error| error.to_string())
        });
    }
}

fn java_tool(class: &str) -> Command {
    let mut command = Command::new("java");
    command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", &env("CULVERT_KAFKA_CLASSPATH")]);
    command.arg(class).args(["--bootstrap-server", &env("CULVERT_E2E_KAFKA_PLAIN")]);
    command
}
