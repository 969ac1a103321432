//! A job with two stateful steps, and week-old events whose results are easy to work out.

use std::collections::BTreeMap;
use std::ops::Range;

use rdkafka::producer::BaseRecord;
use serde_json::json;

use crate::{Broker, Load, Manifest, Reader, assert_same, holds, open_job, wait_for};

const WEEK: i64 = 7 * 86_400_000;
const EVENTS_IN_A_WINDOW: usize = 1000;
const ACCOUNTS: usize = 301;

#[derive(Clone)]
pub struct Ledger {
    pub manifest: Manifest,
    /// The source, the sink and the late topic.
    pub topics: Vec<String>,
    /// Of event time.
    start: i64,
    step: i64,
}

impl Ledger {
    /// `name` is also the id to run it under. Events are `step` milliseconds apart.
    pub fn new(name: &str, step: i64) -> (Ledger, Broker) {
        let (mut manifest, broker, topics) = open_job("spend", name);
        let (spec, window) = (manifest.spec_mut(), step * EVENTS_IN_A_WINDOW as i64);
        spec["steps"][0]["aggregate"]["window"]["tumbling"]["size"] = json!(format!("{window}ms"));
        // As the API server would.
        spec["steps"][0]["aggregate"]["compute"].sort_all_objects();
        let deduplicate = json!({"deduplicate": {"name": "once", "by": ["id"], "within": "1m"}});
        spec["steps"].as_array_mut().unwrap().insert(0, deduplicate);
        spec["state"]["checkpoint"] = json!({"interval": "1s"});
        spec["state"]["shards"] = json!(3);
        spec["kafka"]["properties"] = json!({"session.timeout.ms": 10_000});
        let start = (jiff::Timestamp::now().as_millisecond() - WEEK) / window * window - window;
        (Ledger { manifest, topics, start, step }, broker)
    }

    fn event(&self, index: usize) -> String {
        let time = self.start + self.step * index as i64;
        json!({"id": index, "ts": time, "account": index % ACCOUNTS, "amountCents": index}).to_string()
    }

    /// Every tenth is sent again, to another partition.
    pub fn send(&self, broker: &Broker, range: Range<usize>) {
        let partitions = broker.partitions(&self.topics[0]);
        let copies = range.flat_map(|index| {
            (0..=usize::from(index % 10 == 0)).map(move |copy| (index, (index + copy) as i32 % partitions))
        });
        let events = Vec::from_iter(copies.map(|(index, partition)| (self.event(index), partition)));
        broker.send(events.iter().map(|(event, partition)| {
            BaseRecord::to(&self.topics[0]).partition(*partition).payload(event.as_str())
        }));
    }

    /// Sends about 1,000 events a second.
    pub fn feed(&self) -> Feeder {
        self.feed_from(0, 150)
    }

    /// Sends `batch` events at a time, several times a second.
    pub fn feed_from(&self, first: usize, batch: usize) -> Feeder {
        let ledger = self.clone();
        Feeder {
            ledger: self.clone(),
            load: Load::start(first, batch, move |broker, range| ledger.send(broker, range)),
        }
    }

    /// What the first `count` events give.
    pub fn results(&self, count: usize) -> Vec<String> {
        let mut totals = BTreeMap::<_, (usize, usize)>::new();
        for index in 0..count {
            let total = totals.entry((index / EVENTS_IN_A_WINDOW, index % ACCOUNTS)).or_default();
            *total = (total.0 + 1, total.1 + index);
        }
        let time = |window: usize| {
            jiff::Timestamp::from_millisecond(self.start + self.step * (window * EVENTS_IN_A_WINDOW) as i64)
                .unwrap()
        };
        let result = |((window, account), (payments, cents))| json!({"windowStart": time(window), "windowEnd": time(window + 1), "account": account, "cents": cents, "payments": payments});
        totals.into_iter().map(|total| result(total).to_string()).collect()
    }

    /// Ends all windows.
    pub fn close(&self, broker: &Broker) {
        let (topic, last) =
            (&self.topics[0], json!({"ts": jiff::Timestamp::now().as_millisecond()}).to_string());
        broker.send(
            (0..broker.partitions(topic))
                .map(|partition| BaseRecord::to(topic).partition(partition).payload(last.as_str())),
        );
    }

    /// Ends all windows of the first `count` events, and checks that each result came once and nothing late.
    #[track_caller]
    pub fn close_and_check(&self, id: &str, count: usize) {
        let broker = Broker::connect();
        self.close(&broker);
        let (results, mut sink, mut late) =
            (self.results(count), Reader::new(&self.topics[1]), Reader::new(&self.topics[2]));
        wait_for("all results", || {
            assert_eq!(late.catch_up().texts().first(), None, "late");
            holds(sink.catch_up().records.len() >= results.len(), (sink.records.len(), results.len()))
        });
        for step in ["once", "per-minute"] {
            let group = format!("{id}.{step}");
            let lag = || broker.lag(&group, broker.internal_topics(&group).last().unwrap());
            wait_for("the shards to have no lag", || holds(lag() == 0, step));
        }
        assert_same(&sink.catch_up().texts(), &results);
        assert_eq!(late.catch_up().records.len(), 0);
    }

    /// Until more results have been committed than are now.
    #[track_caller]
    pub fn wait_for_results(&self) {
        let mut sink = Reader::new(&self.topics[1]);
        let count = sink.catch_up().records.len();
        sink.wait_for(count + 1);
    }
}

pub struct Feeder {
    ledger: Ledger,
    pub load: Load,
}

impl Feeder {
    #[track_caller]
    pub fn stop_and_check(self, id: &str) {
        self.ledger.close_and_check(id, self.load.stop());
    }
}
