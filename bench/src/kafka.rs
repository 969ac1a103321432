//! A run from Kafka to Kafka, on topics of its own.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use culvert_e2e::{Broker, Node, Sender};
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use tempfile::TempDir;

use crate::engine::{Engine, Job};
use crate::figures::{Measure, Sample};
use crate::process::{PATIENCE, Running, cpu_seconds};
use crate::profile::Profile;
use crate::sink::Sink;
use crate::workload::{Digest, Workload};

/// Starts the name of every topic, group and transactional id.
const PREFIX: &str = "bench";

pub fn new_id() -> String {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    format!("{PREFIX}-{}-{}", std::process::id(), RUNS.fetch_add(1, Ordering::Relaxed))
}

pub fn allow_all() {
    for kind in ["topic", "group", "transactional-id"] {
        let acl = format!("--{kind}={PREFIX} --resource-pattern-type=prefixed --operation=All");
        Broker::connect().allow(&["*"], &acl);
    }
}

pub struct Run<'a> {
    pub engine: Running,
    pub started: Instant,
    pub source: String,
    pub sink: String,
    job: Job,
    workload: &'a Workload,
    broker: Broker,
    /// In the engine's group, without joining it. It sees open transactions.
    observer: BaseConsumer,
    reader: BaseConsumer,
    _folder: TempDir,
}

impl Run<'_> {
    /// The first half of the events is there when the engine starts.
    pub fn start(job: Job, workload: &Workload) -> Result<Run<'_>> {
        let (broker, folder, id) = (Broker::connect(), TempDir::new()?, new_id());
        let [source, sink, aside] = ["in", "out", "aside"].map(|suffix| format!("{id}-{suffix}"));
        broker.create_topics(&[&source, &sink, &aside]);
        if job.partitions > culvert_e2e::PARTITIONS {
            [&source, &sink].into_iter().for_each(|topic| broker.grow(topic, job.partitions));
        }
        Sender::new(&[]).send(workload.half(0).map(|at| workload.record(&source, at)));
        let consumer = |level| Broker::config().set("group.id", &id).set("isolation.level", level).create();
        let (observer, reader) = (consumer("read_uncommitted")?, consumer("read_committed")?);
        let (mut command, started) =
            (job.on_kafka(&id, folder.path(), workload.recast.as_ref())?, Instant::now());
        let engine = Running::start(&mut command)?;
        Ok(Run { engine, started, source, sink, job, workload, broker, observer, reader, _folder: folder })
    }

    fn expected(&self, half: usize) -> Digest {
        match self.job.engine {
            Engine::Copy => Digest::of(&self.workload.payments.events[..self.workload.half(half).end]),
            _ => self.workload.after_half(half, self.job.example),
        }
    }

    /// Until all that a half makes is committed. Returns when it had been written.
    pub fn finish_half(&mut self, half: usize) -> Result<Instant> {
        let list = |topic| {
            let mut list = TopicPartitionList::new();
            list.add_partition_range(topic, 0, self.job.partitions - 1);
            list.set_all_offsets(Offset::End).map(|()| list)
        };
        let (source, sink) = (list(&self.source)?, list(&self.sink)?);
        let sum = |list: Option<TopicPartitionList>| {
            list.iter()
                .flat_map(|it| it.elements())
                .filter_map(|it| it.offset().to_raw())
                .filter(|it| *it > 0)
                .sum::<i64>()
        };
        let end = |of: &BaseConsumer| sum(of.offsets_for_times(sink.clone(), PATIENCE).ok());
        let results = self.workload.after_half(half, self.job.example).count as i64;
        self.engine.wait("writing", || results - end(&self.observer))?;
        let (written, events) = (Instant::now(), self.workload.half(half).end as i64);
        self.engine.wait("reading", || {
            events - sum(self.observer.committed_offsets(source.clone(), PATIENCE).ok())
        })?;
        self.engine.wait("committing", || end(&self.observer) - end(&self.reader)).map(|()| written)
    }

    fn check(&self) -> Result<()> {
        let (sink, expected, mut found) = (Sink::new(&self.sink)?, self.expected(1), Digest::default());
        while let Some(message) =
            sink.next(if found.count < expected.count { PATIENCE } else { Duration::from_millis(200) })?
        {
            found.add(message.payload().unwrap_or_default());
        }
        ensure!(found == expected, "the output is wrong: {} records for {}", found.count, expected.count);
        Ok(())
    }

    pub fn end(self) {
        drop(self.engine);
        [&self.source, &self.sink].into_iter().for_each(|topic| self.broker.delete_topic(topic));
    }
}

/// The second half is written in one transaction. When that commits, a warm engine has a backlog.
pub fn throughput(job: Job, workload: &Workload, profiles: bool) -> Result<Sample> {
    let mut run = Run::start(job, workload)?;
    run.finish_half(0)?;
    let writer = Sender::in_transaction(&run.source);
    writer.send(workload.half(1).map(|at| workload.record(&run.source, at)));
    let broker = Node(1).pid().try_into()?;
    let (engine, events) = (run.engine.pid(), workload.half(1).len() as f64);
    let profile = profiles.then(|| Profile::start(engine)).transpose()?;
    let (before, began) = ([cpu_seconds(engine)?, cpu_seconds(broker)?], Instant::now());
    writer.commit();
    let elapsed = run.finish_half(1)? - began;
    let rate = events / (cpu_seconds(engine)? - before[0]);
    let sample = match profile {
        Some(profile) => vec![(Measure::Encryption, profile.cost_of_encryption()?)],
        None => vec![
            (Measure::Rate, rate),
            (Measure::BrokerRate, events / (cpu_seconds(broker)? - before[1])),
            (Measure::FullLoad, events / elapsed.as_secs_f64()),
            (Measure::Bytes, rate * workload.bytes_for_each()),
            (Measure::Memory, run.engine.peak_mib()?),
        ],
    };
    run.check()?;
    run.end();
    Ok(sample)
}
