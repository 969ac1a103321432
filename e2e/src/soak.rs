//! Two jobs under load on three brokers, and the faults that they are put through.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::json;

use crate::{
    Broker, Feeder, Ledger, Manifest, Node, Outage, PARTITIONS, Process, Reader, assert_same, holds, wait_for,
};

/// Longer than a broker's session, so that a frozen one loses its partitions.
const FROZEN_FOR: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    SourceLeader,
    ShuffleLeader,
    GroupCoordinator,
    TransactionCoordinator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill(Role),
    Freeze(Role),
    /// The next broker in turn.
    Restart,
    /// All of the jobs' topics lose a replica, and get another.
    Reassign,
    KillWorker,
    FreezeWorker,
}

/// The longest that some partition has had no committed record.
#[derive(Clone, Copy, Debug)]
pub struct Gaps {
    pub source: Duration,
    /// That of the job without state, which writes each record as it comes.
    pub sink: Duration,
}

pub struct Soak {
    id: String,
    ledger: Ledger,
    broker: Broker,
    feeder: Feeder,
    /// The ledger's two, and then that of a job which copies its source.
    workers: Vec<Process>,
    copying: Manifest,
    watches: [Watch; 2],
    /// It picks among equals.
    turn: usize,
}

impl Soak {
    pub fn start(id: &str) -> Soak {
        let (mut ledger, broker) = Ledger::new(id, 10);
        ledger.manifest.spec_mut()["kafka"]["properties"].take();
        ledger.manifest.spec_mut()["state"]["checkpoint"] = json!({"interval": "5s"});
        let (mut copying, copies) = (ledger.manifest.clone(), format!("{id}-copy"));
        let spec = copying.spec_mut();
        (spec["steps"], spec["sink"]["topic"]) = (json!([{"filter": {"where": "true"}}]), json!(copies));
        (spec["state"], spec["source"]["eventTime"]) = Default::default();
        broker.create_topics(&[&copies]);
        let (watches, feeder) =
            ([&ledger.topics[0], &copies].map(|it| Watch::start(it)), ledger.feed_from(0, 30));
        let mut soak = Soak {
            id: id.to_owned(),
            ledger,
            broker,
            feeder,
            workers: Vec::new(),
            copying,
            watches,
            turn: 0,
        };
        soak.workers = (0..3).map(|index| soak.start_worker(index)).collect();
        soak.wait_for_output();
        soak
    }

    fn copy_id(&self) -> String {
        format!("{}-copy", self.id)
    }

    fn start_worker(&self, index: usize) -> Process {
        match index {
            2 => Process::start(&self.copying, &self.copy_id(), 0),
            _ => Process::start(&self.ledger.manifest, &self.id, index as u32),
        }
    }

    fn broker_in(&self, role: Role) -> Node {
        let Soak { broker, id, turn, .. } = self;
        let group = if turn % 2 == 0 { self.copy_id() } else { format!("{id}.per-minute") };
        match role {
            Role::SourceLeader => broker.leader(&self.ledger.topics[0], *turn as i32 % PARTITIONS),
            Role::ShuffleLeader => broker.leader(&format!("{id}.once.1.shuffle"), *turn as i32 % 3),
            Role::GroupCoordinator => broker.group_coordinator(&group),
            Role::TransactionCoordinator => broker.transaction_coordinator(&format!("{}.0", self.copy_id())),
        }
    }

    /// Returns once all is well again. Both jobs must go on while a killed broker is away.
    pub fn inflict(&mut self, fault: Fault) -> Gaps {
        self.turn += 1;
        self.watches.iter().for_each(|watch| _ = watch.take_longest_gap());
        let (next, worker) = (self.turn as i32 % 3 + 1, self.turn % 2);
        match fault {
            Fault::Kill(role) => {
                let _outage = Outage::kill(&[self.broker_in(role)]);
                self.wait_for_output();
            }
            Fault::Freeze(role) => {
                let _outage = Outage::freeze(self.broker_in(role));
                sleep(FROZEN_FOR);
            }
            Fault::Restart => drop(Outage::shut_down(Node(next))),
            Fault::Reassign => {
                let topics = [self.ledger.topics.clone(), self.broker.internal_topics(&self.id)].concat();
                let order = [next, next % 3 + 1, (next + 1) % 3 + 1];
                [&order[..2], &order]
                    .into_iter()
                    .for_each(|replicas| self.broker.reassign(&topics, replicas));
            }
            Fault::KillWorker => {
                self.workers[worker].signal(Signal::SIGKILL);
                self.workers[worker] = self.start_worker(worker);
            }
            Fault::FreezeWorker => {
                self.workers[worker].signal(Signal::SIGSTOP);
                sleep(FROZEN_FOR * (1 + self.turn as u32 / 2 % 2));
                self.workers[worker].signal(Signal::SIGCONT);
            }
        }
        self.wait_for_output();
        let [source, sink] = self.watches.each_ref().map(Watch::take_longest_gap);
        Gaps { source, sink }
    }

    /// Until records that are sent from now on have passed both jobs.
    fn wait_for_output(&mut self) {
        let since = Instant::now() + Duration::from_millis(500);
        wait_for("copies in every partition", || {
            self.workers.iter_mut().for_each(|worker| assert!(worker.is_running(), "a worker has ended"));
            holds(self.watches.iter().all(|watch| watch.has_all_since(since)), "some have none")
        });
        let results = Watch::start(&self.ledger.topics[1]);
        wait_for("results", || holds(results.has_all_since(since), "some partitions have none"));
    }

    /// Spreads the leaders again, which the brokers do only every five minutes.
    pub fn balance(&self) {
        self.broker.balance_leaders();
    }

    /// Each result and each copy has come once.
    pub fn check(self) {
        let copy_id = self.copy_id();
        self.feeder.stop_and_check(&self.id);
        wait_for("all copies", || holds(self.broker.lag(&copy_id, &self.ledger.topics[0]) == 0, "it lags"));
        self.workers.into_iter().for_each(Process::stop);
        let (mut source, mut copies) = (Reader::new(&self.ledger.topics[0]), Reader::new(&copy_id));
        assert_same(&copies.catch_up().texts(), &source.catch_up().texts());
    }
}

#[derive(Default)]
struct Arrivals {
    last: BTreeMap<i32, Instant>,
    longest_gap: Duration,
}

/// Notes when committed records arrive in a topic, until it is dropped.
struct Watch(Arc<Mutex<Arrivals>>);

impl Watch {
    fn start(topic: &str) -> Watch {
        let mut config = Broker::config();
        config.set("group.id", "watch").set("enable.auto.commit", "false").set("fetch.wait.max.ms", "100");
        // So that a gap is the topic's, and not this reader's.
        config.set("topic.metadata.refresh.interval.ms", "1000").set("socket.timeout.ms", "3000");
        let (consumer, mut list): (BaseConsumer, _) = (config.create().unwrap(), TopicPartitionList::new());
        list.add_partition_range(topic, 0, PARTITIONS - 1);
        list.set_all_offsets(Offset::End).and_then(|()| consumer.assign(&list)).unwrap();
        let watch = Watch(Arc::default());
        let shared = Arc::downgrade(&watch.0);
        std::thread::spawn(move || {
            while let Some(arrivals) = shared.upgrade() {
                let Some(Ok(record)) = consumer.poll(Duration::from_millis(100)) else { continue };
                let Arrivals { last, longest_gap } = &mut *arrivals.lock().unwrap();
                let gap = last.insert(record.partition(), Instant::now()).map(|before| before.elapsed());
                *longest_gap = gap.unwrap_or_default().max(*longest_gap);
            }
        });
        watch
    }

    fn has_all_since(&self, time: Instant) -> bool {
        self.0.lock().unwrap().last.values().filter(|last| **last > time).count() == PARTITIONS as usize
    }

    fn take_longest_gap(&self) -> Duration {
        std::mem::take(&mut self.0.lock().unwrap().longest_gap)
    }
}
