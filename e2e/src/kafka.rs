//! The broker, as its administrator sees it.

use std::collections::BTreeSet;
use std::io::{Seek, Write};
use std::process::Command;
use std::sync::RwLock;
use std::time::Duration;

use rdkafka::admin::{
    AdminClient, AdminOptions, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::metadata::{Metadata, MetadataPartition};
use rdkafka::producer::BaseRecord;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use serde_json::json;

use crate::{Manifest, Node, Sender, block_on, env, holds, output, wait_for};

pub const PARTITIONS: i32 = 6;
pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);

/// A frozen broker answers nothing, so a question is soon put again.
const ONE_TRY: Duration = Duration::from_secs(3);

pub struct Broker {
    admin: AdminClient<DefaultClientContext>,
    /// It is replaced when a topic is made, as it would refuse records by what it last knew.
    sender: RwLock<Sender>,
}

impl Broker {
    pub fn config() -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", env("CULVERT_E2E_KAFKA_PLAIN")).set("partitioner", "murmur2_random");
        config.set_log_level(RDKafkaLogLevel::Error);
        config
    }

    pub fn addresses() -> Vec<String> {
        env("CULVERT_E2E_KAFKA_PLAIN").split(',').map(str::to_owned).collect()
    }

    pub fn connect() -> Broker {
        Broker { admin: Broker::config().create().unwrap(), sender: Sender::new(&[]).into() }
    }

    fn metadata(&self, topic: Option<&str>) -> Metadata {
        wait_for("metadata", || {
            self.admin.inner().fetch_metadata(topic, ONE_TRY).map_err(|it| it.to_string())
        })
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
        wait_for("the topic to be gone", || holds(self.partitions(name) == 0, name));
    }

    /// Those of the job with this id, in order.
    pub fn internal_topics(&self, id: &str) -> Vec<String> {
        let metadata = self.metadata(None);
        let names = metadata.topics().iter().map(|topic| topic.name().to_owned());
        BTreeSet::from_iter(names.filter(|name| name.starts_with(&format!("{id}.")))).into_iter().collect()
    }

    pub fn create_with(&self, names: &[impl AsRef<str>], settings: &[(&str, &str)]) {
        self.create_sized(names, PARTITIONS, settings);
    }

    /// With a replica on each broker, of which a majority must be in sync.
    pub fn create_sized(&self, names: &[impl AsRef<str>], partitions: i32, settings: &[(&str, &str)]) {
        let replicas = Node::all().len() as i32;
        let majority = (replicas / 2 + 1).to_string();
        let new = |name| NewTopic {
            config: [&[("min.insync.replicas", majority.as_str())], settings].concat(),
            ..NewTopic::new(name, partitions, TopicReplication::Fixed(replicas))
        };
        self.create(&Vec::from_iter(names.iter().map(AsRef::as_ref).map(new)));
    }

    /// Each partition is on the brokers with these ids.
    pub fn create_on(&self, name: &str, replicas: &[&[i32]], settings: &[(&str, &str)]) {
        let topic = NewTopic::new(name, replicas.len() as i32, TopicReplication::Variable(replicas));
        self.create(&[NewTopic { config: settings.to_vec(), ..topic }]);
    }

    fn create(&self, topics: &[NewTopic]) {
        for result in block_on(self.admin.create_topics(topics, &AdminOptions::new())).unwrap() {
            result.unwrap();
        }
        topics.iter().for_each(|topic| self.wait_for_leaders(topic.name, topic.num_partitions));
        *self.sender.write().unwrap() = Sender::new(&[]);
    }

    /// Brokers hear of a partition a moment after the controller has made it.
    fn wait_for_leaders(&self, topic: &str, partitions: i32) {
        wait_for("new partitions", || holds(self.partitions(topic) == partitions, topic));
        (0..partitions).for_each(|partition| _ = self.offsets(topic, partition));
    }

    /// The sender asks, so that it can write to all of them.
    pub fn partitions(&self, topic: &str) -> i32 {
        let metadata = wait_for("metadata", || self.sender.read().unwrap().metadata(topic, ONE_TRY));
        metadata.topics()[0].partitions().len() as i32
    }

    pub fn grow(&self, topic: &str, partitions: i32) {
        let more = NewPartitions::new(topic, partitions as usize);
        block_on(self.admin.create_partitions([&more], &AdminOptions::new())).unwrap().remove(0).unwrap();
        self.wait_for_leaders(topic, partitions);
    }

    pub fn setting(&self, topic: &str, name: &str) -> String {
        let settings =
            block_on(self.admin.describe_configs(&[ResourceSpecifier::Topic(topic)], &AdminOptions::new()));
        settings.unwrap().remove(0).unwrap().get(name).unwrap().value.clone().unwrap()
    }

    pub fn set(&self, topic: &str, name: &str, value: &str) {
        let setting = format!("--add-config={name}={value}");
        output(java_tool("kafka.admin.ConfigCommand").args(["--alter", "--topic", topic, &setting]));
        wait_for("the setting", || holds(self.setting(topic, name) == value, name));
    }

    fn describe<T>(&self, topic: &str, partition: i32, read: impl Fn(&MetadataPartition) -> T) -> T {
        let metadata = self.metadata(Some(topic));
        read(metadata.topics()[0].partitions().iter().find(|it| it.id() == partition).unwrap())
    }

    pub fn replicas(&self, topic: &str, partition: i32) -> Vec<i32> {
        self.describe(topic, partition, |it| it.replicas().to_vec())
    }

    /// Its id is -1 if there is none.
    pub fn leader(&self, topic: &str, partition: i32) -> Node {
        Node(self.describe(topic, partition, MetadataPartition::leader))
    }

    pub fn group_coordinator(&self, group: &str) -> Node {
        self.coordinator("__consumer_offsets", group)
    }

    pub fn transaction_coordinator(&self, id: &str) -> Node {
        self.coordinator("__transaction_state", id)
    }

    /// Kafka picks the partition by Java's hash of the key.
    fn coordinator(&self, topic: &str, key: &str) -> Node {
        let hash = key.bytes().fold(0_i32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        self.leader(topic, hash.abs() % self.partitions(topic))
    }

    pub fn wait_until_in_sync(&self) {
        wait_for("all brokers and replicas", || {
            let metadata = self.metadata(None);
            let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
            let is_whole = partitions.all(|it| it.leader() > 0 && it.isr().len() == it.replicas().len());
            holds(is_whole && metadata.brokers().len() == Node::all().len(), "some are behind")
        });
    }

    /// Moves all partitions of these topics to the brokers with these ids.
    pub fn reassign(&self, topics: &[String], replicas: &[i32]) {
        let all = topics.iter().flat_map(|topic| (0..self.partitions(topic)).map(move |it| (topic, it)));
        let (all, plan) = (Vec::from_iter(all), tempfile::NamedTempFile::new().unwrap());
        let moves =
            all.iter().map(|(topic, it)| json!({"topic": topic, "partition": it, "replicas": replicas}));
        std::fs::write(&plan, json!({"version": 1, "partitions": Vec::from_iter(moves)}).to_string())
            .unwrap();
        output(
            java_tool("org.apache.kafka.tools.reassign.ReassignPartitionsCommand")
                .args(["--execute", "--reassignment-json-file"])
                .arg(plan.path()),
        );
        wait_for("the replicas to move", || {
            holds(all.iter().all(|(topic, it)| self.replicas(topic, *it) == replicas), topics)
        });
        self.wait_until_in_sync();
    }

    /// Gives each partition back to its first replica.
    pub fn balance_leaders(&self) {
        let mut elect = java_tool("org.apache.kafka.tools.LeaderElectionCommand");
        elect.args(["--election-type", "preferred", "--all-topic-partitions"]);
        wait_for("an election", || crate::try_output(&mut elect));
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

    /// The first offset of a partition, and the one after its last.
    pub fn offsets(&self, topic: &str, partition: i32) -> (i64, i64) {
        wait_for("the partition's leader", || {
            let offsets = self.admin.inner().fetch_watermarks(topic, partition, ONE_TRY);
            // The client goes by what it last heard of the topic, which may have grown since.
            offsets.inspect_err(|_| _ = self.metadata(Some(topic))).map_err(|it| it.to_string())
        })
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
        self.sender.read().unwrap().send(records);
    }

    pub fn send_bytes<'a>(&self, records: impl IntoIterator<Item = BaseRecord<'a, [u8], [u8]>>) {
        self.sender.read().unwrap().send(records);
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

fn java_tool(class: &str) -> Command {
    let mut command = Command::new("java");
    command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", &env("CULVERT_KAFKA_CLASSPATH")]);
    command.arg(class).args(["--bootstrap-server", &env("CULVERT_E2E_KAFKA_PLAIN")]);
    command
}
