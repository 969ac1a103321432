//! Watermarks on a real broker: at any parallelism, behind a stall, and with idle, new and fast partitions.

use std::thread::sleep;
use std::time::Duration;

use culvert_e2e::*;
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

const MINUTE: i64 = 60_000;
/// The start of a minute, long ago.
const BASE: i64 = 1_767_225_600_000;

/// `spend.yaml` with these settings of event time on top.
fn spend(name: &str, time: Value) -> (Manifest, Broker, Vec<String>) {
    let (mut manifest, broker, topics) = open_job("spend", name);
    manifest.spec_mut()["source"]["eventTime"]
        .as_object_mut()
        .unwrap()
        .extend(time.as_object().unwrap().clone());
    (manifest, broker, topics)
}

fn event(minute: i64) -> String {
    json!({"ts": BASE + minute * MINUTE, "account": "a", "amountCents": 1}).to_string()
}

fn send(broker: &Broker, topic: &str, events: &[(i32, i64)]) {
    let events = Vec::from_iter(events.iter().map(|(partition, minute)| (*partition, event(*minute))));
    broker.send(
        events
            .iter()
            .map(|(partition, event)| BaseRecord::to(topic).partition(*partition).payload(event.as_str())),
    );
}

/// Each result's minute and count.
fn counts(reader: &mut Reader, count: usize) -> Vec<(i64, i64)> {
    let read = |text: &str| {
        let row: Value = serde_json::from_str(text).unwrap();
        let start: jiff::Timestamp = row["windowStart"].as_str().unwrap().parse().unwrap();
        ((start.as_millisecond() - BASE) / MINUTE, row["payments"].as_i64().unwrap())
    };
    let mut counts = Vec::from_iter(reader.wait_for(count).texts().into_iter().map(read));
    counts.sort();
    counts
}

#[test]
fn one_two_and_five_workers_give_the_same_results_and_late_records() {
    let (mut manifest, broker, topics) = open_job("spend", "same");
    manifest.spec_mut()["steps"] = json!([
        {"deduplicate": {"name": "once", "by": ["id"], "within": "30s"}},
        {"aggregate": {
            "name": "visits",
            "window": {"session": {"gap": "1s"}},
            "groupBy": ["account"],
            "compute": {"cents": "sum(amountCents)", "kinds": "count(DISTINCT amountCents)"},
            "late": {"topic": topics[2]},
        }},
        {"aggregate": {
            "name": "trend",
            "window": {"hopping": {"size": "1m", "slide": "20s"}},
            "groupBy": ["account % 50 AS bucket"],
            "compute": {"visits": "count(*)", "mean": "avg(cents)", "most": "max(kinds)"},
            "late": {"drop": {}},
        }},
    ]);
    let event = |index: i64| {
        let (id, delay) = (index - 6 * i64::from(index % 17 == 0), index * index % 7919);
        json!({"id": id, "ts": BASE + index * 10 - delay, "account": id * 31 % 400, "amountCents": format!("{}.5", id % 9)}).to_string()
    };
    let events = Vec::from_iter((0..30_000).map(event).chain((0..6).map(|last| event(1_000_000 + last))));
    broker.send((0..).zip(&events).map(|(index, event)| {
        BaseRecord::to(&topics[0]).partition(index % PARTITIONS).payload(event.as_str())
    }));
    let outputs = [1, 2, 5].map(|workers| {
        let (id, mut manifest) = (format!("same-{workers}"), manifest.clone());
        let (sink, late) = (format!("{id}-sink"), format!("{id}-late"));
        broker.create_topics(&[&sink, &late]);
        manifest.spec_mut()["sink"]["topic"] = json!(sink);
        manifest.spec_mut()["steps"][1]["aggregate"]["late"]["topic"] = json!(late);
        manifest.spec_mut()["state"]["shards"] = json!(workers);
        let running = Vec::from_iter((0..workers).map(|worker| Process::start(&manifest, &id, worker)));
        let mut readers = [sink, late].map(|topic| Reader::new(&topic));
        wait_for("each bucket's last window", || {
            let ends = readers[0]
                .catch_up()
                .texts()
                .into_iter()
                .filter(|row| row.contains(r#""windowStart":"2026-01-01T00:05:00Z""#));
            let (ended, lag) =
                (ends.count(), broker.lag(&format!("{id}.trend"), &format!("{id}.trend.1.shuffle")));
            holds(ended > 0 && lag == 0 && broker.lag(&id, &topics[0]) == 0, (ended, lag))
        });
        sleep(Duration::from_secs(4));
        running.into_iter().for_each(Process::stop);
        readers.map(|mut reader| Vec::from_iter(reader.catch_up().texts().into_iter().map(str::to_owned)))
    });
    let lengths = outputs[0].each_ref().map(Vec::len);
    assert!(lengths[0] > 800 && lengths[1] > 1000, "{lengths:?}");
    for [sink, late] in &outputs[1..] {
        assert_same(sink, &outputs[0][0]);
        assert_same(late, &outputs[0][1]);
    }
}

#[test]
fn a_stalled_sink_makes_nothing_late() {
    let ((mut ledger, _), proxy) = (Ledger::new("stalled", 10), Proxy::to_broker(1));
    ledger.manifest.spec_mut()["kafka"]["bootstrapServers"] = json!([proxy.address]);
    ledger.manifest.spec_mut()["source"]["eventTime"]["idleAfter"] = json!("5s");
    let feeder = ledger.feed();
    let workers = [0, 1].map(|worker| Process::start(&ledger.manifest, "stalled", worker));
    ledger.wait_for_results();
    let sink = ledger.topics[1].clone();
    // A request's API key follows its length, and that of Produce is 0.
    let writes_to_sink = move |bytes: &[u8]| {
        bytes.get(4..6) == Some(&[0, 0])
            && bytes.windows(sink.len()).take(200).any(|it| it == sink.as_bytes())
    };
    proxy.set(move |bytes| if writes_to_sink(bytes) { Fate::Hold } else { Fate::Pass });
    sleep(Duration::from_secs(25));
    assert!(workers.iter().any(|worker| worker.log().contains("recovering")), "the sink did not stall");
    proxy.set(|_| Fate::Pass);
    feeder.stop_and_check("stalled");
}

#[test]
fn a_week_of_backlog_behind_idle_partitions_makes_nothing_late_though_one_worker_starts_first() {
    let (mut ledger, broker) = Ledger::new("backlog", 10_000);
    ledger.manifest.spec_mut()["source"]["eventTime"]["idleAfter"] = json!("1s");
    ledger.manifest.spec_mut()["kafka"]["properties"]["session.timeout.ms"] = json!(60_000);
    // First, or the partitions would fall idle, and those that woke first would leave the others behind.
    ledger.send(&broker, 0..1200);
    let start = |worker| Process::start(&ledger.manifest, "backlog", worker);
    let workers = [0, 1].map(start);
    workers.iter().for_each(|worker| worker.wait_for_log(r#"group="backlog"}: rebalanced partitions=3"#));
    Reader::new(&ledger.topics[1]).wait_for(1);
    sleep(Duration::from_secs(5));
    drop(workers);

    ledger.send(&broker, 1200..60_000);
    let (lag, _first) = (broker.lag("backlog", &ledger.topics[0]), start(0));
    wait_for("its half to be read", || {
        holds(broker.lag("backlog", &ledger.topics[0]) < lag / 10 * 6, "it is not")
    });
    sleep(Duration::from_secs(4));
    let _second = start(1);
    ledger.close_and_check("backlog", 60_000);
}

#[test]
fn an_open_transaction_holds_the_watermark_and_lag_ends_at_zero_on_its_marker() {
    let (manifest, broker, topics) = spend("marker", json!({"idleAfter": "1s"}));
    let open = Sender::in_transaction("marker-writer");
    open.send([BaseRecord::<str, str>::to(&topics[0]).partition(4).payload(&event(0))]);
    send(&broker, &topics[0], &[(0, 0), (0, 9)]);
    let worker = Process::start(&manifest, "marker", 0);
    worker.wait_for_log("marker-payments.masked partition 4 holds the watermark back");
    assert_eq!(Reader::new(&topics[1]).catch_up().records.len(), 0);
    open.commit();
    assert_eq!(counts(&mut Reader::new(&topics[1]), 1), [(0, 2)]);
    wait_for("no lag", || holds(broker.lag("marker", &topics[0]) == 0, "some"));
}

#[test]
fn idle_partitions_let_windows_close_and_what_they_add_later_is_a_partial_result() {
    let (manifest, broker, topics) = spend("idle", json!({"idleAfter": "1s"}));
    let (_worker, mut sink, mut late) =
        (Process::start(&manifest, "idle", 0), Reader::new(&topics[1]), Reader::new(&topics[2]));
    send(&broker, &topics[0], &[(0, 0), (0, 2)]);
    assert_eq!(counts(&mut sink, 1), [(0, 1)]);
    send(&broker, &topics[0], &[(1, 0), (1, 2)]);
    assert_eq!(counts(&mut late, 1), [(0, 1)]);

    broker.grow(&topics[0], PARTITIONS + 1);
    send(&broker, &topics[0], &[(PARTITIONS, 2), (0, 9)]);
    assert_eq!(counts(&mut sink, 2), [(0, 1), (2, 3)]);
}

#[test]
fn close_when_idle_closes_the_last_window() {
    let (manifest, broker, topics) = spend("last", json!({"idleAfter": "1s", "closeWhenIdle": true}));
    send(&broker, &topics[0], &[(0, 5), (3, 5)]);
    let _worker = Process::start(&manifest, "last", 0);
    assert_eq!(counts(&mut Reader::new(&topics[1]), 1), [(5, 2)]);
}

#[test]
fn a_partition_far_ahead_is_paused_until_the_slowest_moves() {
    let (manifest, broker, topics) = spend("ahead", json!({"idleAfter": "1h"}));
    send(&broker, &topics[0], &[(0, 0)]);
    let (worker, lag) = (Process::start(&manifest, "ahead", 0), || broker.lag("ahead", &topics[0]));
    send(&broker, &topics[0], &vec![(1, 999); 120_000]);
    worker.wait_for_log("paused=true");
    send(&broker, &topics[0], &[(1, 999)]);
    sleep(Duration::from_secs(3));
    assert!(lag() > 0);
    send(
        &broker,
        &topics[0],
        &Vec::from_iter((0..PARTITIONS).filter(|it| *it != 1).map(|partition| (partition, 2000))),
    );
    wait_for("no lag", || holds(lag() == 0, "some"));
    send(&broker, &topics[0], &[(1, 2000)]);
    assert_eq!(counts(&mut Reader::new(&topics[1]), 2), [(0, 1), (999, 120_001)]);
}

#[test]
fn time_can_come_from_the_kafka_timestamp_or_the_clock() {
    let (mut manifest, broker, topics) = open_job("spend", "clocks");
    let now = jiff::Timestamp::now().as_millisecond() / MINUTE * MINUTE;
    broker.send(
        [9, 9, 5]
            .map(|ago| BaseRecord::to(&topics[0]).partition(0).timestamp(now - ago * MINUTE).payload("{}")),
    );
    manifest.spec_mut()["source"]["eventTime"] = json!({"clock": "KafkaTimestamp", "idleAfter": "1s"});
    let (worker, mut sink) = (Process::start(&manifest, "clocks-kafka", 0), Reader::new(&topics[1]));
    assert_eq!(counts(&mut sink, 1), [((now - BASE) / MINUTE - 9, 2)]);
    worker.stop();

    manifest.spec_mut()["source"]["eventTime"] = json!({"clock": "Processing"});
    manifest.spec_mut()["steps"][0]["aggregate"]["window"] = json!({"session": {"gap": "3s"}});
    let _worker = Process::start(&manifest, "clocks-processing", 0);
    let (minute, count) = counts(&mut sink, 2)[1];
    assert!(minute >= (now - BASE) / MINUTE && count == 3);
}

#[test]
fn a_shard_waits_at_a_result_that_overflows_until_there_is_a_dead_letter_topic() {
    let (mut manifest, broker, topics) = spend("overflow", json!({"idleAfter": "1s"}));
    let events = [("a", 1.0), ("b", 9e37), ("b", 9e37), ("c", 1.0)];
    let events = events
        .map(|(account, cents)| json!({"ts": BASE, "account": account, "amountCents": cents}).to_string());
    broker.send(
        events
            .iter()
            .chain([&event(9)])
            .map(|event| BaseRecord::to(&topics[0]).partition(0).payload(event.as_str())),
    );
    manifest.spec_mut()["state"]["shards"] = json!(1);
    let (worker, mut sink) = (Process::start(&manifest, "overflow", 0), Reader::new(&topics[1]));
    worker.wait_for_log("shard 0 of the step `per-minute` waits at a result: steps[0].aggregate.compute.cents: a value overflows");
    worker.stop();
    assert_eq!(sink.catch_up().records.len(), 1);
    broker.create_topics(&["overflow-dead"]);
    manifest.spec_mut()["sink"]["deadLetterTopic"] = json!("overflow-dead");
    let _worker = Process::start(&manifest, "overflow", 0);
    assert!(Reader::new("overflow-dead").wait_for(1).texts()[0].contains("NumberOutOfRange"));
    assert_eq!(counts(&mut sink, 2), [(0, 1), (0, 1)]);
}

#[test]
fn a_fast_clock_makes_no_record_late_live_or_in_a_backlog() {
    let (mut manifest, broker, topics) = spend("fast", json!({"idleAfter": "2s", "closeWhenIdle": true}));
    manifest.spec_mut()["steps"][0]["aggregate"]["window"]["tumbling"]["size"] = json!("1s");
    let now = || jiff::Timestamp::now().as_millisecond();
    let send = |times: Vec<i64>| {
        let times = Vec::from_iter((0..).zip(times).map(|(index, time)| match index % 20 {
            0 => (time + 2 * MINUTE, json!({"ts": time + 2 * MINUTE}).to_string()),
            _ => (time, json!({"ts": time, "account": "good"}).to_string()),
        }));
        let to = |time| BaseRecord::to(&topics[0]).partition(0).timestamp(time);
        broker.send(times.iter().map(|(time, event)| to(*time).payload(event.as_str())));
    };
    // What was written while no worker ran.
    send((-1000..0).map(|index| now() + 30 * index).collect());
    let (worker, mut sink) = (Process::start(&manifest, "fast", 0), Reader::new(&topics[1]));
    for _ in 0..25 {
        send(vec![now(); 20]);
        sleep(Duration::from_millis(200));
    }
    wait_for("all good records", || {
        assert_eq!(Reader::new(&topics[2]).catch_up().texts().first(), None, "late");
        let good = sink.catch_up().texts().into_iter().filter(|row| row.contains("good"));
        let count = good
            .map(|row| serde_json::from_str::<Value>(row).unwrap()["payments"].as_i64().unwrap())
            .sum::<i64>();
        holds(count == 1500 / 20 * 19, count)
    });
    worker.stop();
}

#[test]
fn a_partition_with_only_tombstones_and_invalid_records_falls_idle() {
    let (mut manifest, broker, topics) = spend("noise", json!({"idleAfter": "2s"}));
    broker.create_topics(&["noise-dead"]);
    manifest.spec_mut()["sink"]["deadLetterTopic"] = json!("noise-dead");
    let source = topics[0].clone();
    let noise = Load::start(0, 1, move |broker, _| {
        broker.send([
            BaseRecord::to(&source).partition(1).key("gone"),
            BaseRecord::to(&source).partition(2).payload("{"),
        ]);
    });
    send(&broker, &topics[0], &[(0, 0), (0, 2)]);
    // Its Kafka timestamp is as late as one can be.
    broker.set(&topics[0], "message.timestamp.after.max.ms", &i64::MAX.to_string());
    broker.send([BaseRecord::to(&topics[0]).partition(0).timestamp(i64::MAX - 1).payload(event(1).as_str())]);
    let _workers = [0, 1].map(|worker| Process::start(&manifest, "noise", worker));
    assert_eq!(counts(&mut Reader::new(&topics[1]), 1), [(0, 1)]);
    noise.stop();
}

#[test]
fn a_partition_that_wakes_behind_is_deduplicated_and_counts_in_the_open_windows() {
    let (mut manifest, broker, topics) = spend("woken", json!({"idleAfter": "1s"}));
    let steps = manifest.spec_mut()["steps"].as_array_mut().unwrap();
    steps[0]["aggregate"]["window"] = json!({"hopping": {"size": "3m", "slide": "1m"}});
    steps.insert(0, json!({"deduplicate": {"name": "once", "by": ["id"], "within": "10s"}}));
    let send = |partition, minute, ids: &[i32]| {
        let events =
            Vec::from_iter(ids.iter().map(|id| json!({"id": id, "ts": BASE + minute * MINUTE}).to_string()));
        broker.send(
            events
                .iter()
                .map(|event| BaseRecord::to(&topics[0]).partition(partition).payload(event.as_str())),
        );
    };
    send(1, 0, &[1]);
    send(0, 10, &[2]);
    let (mut worker, mut sink) = (Process::start(&manifest, "woken", 0), Reader::new(&topics[1]));
    assert_eq!(counts(&mut sink, 3), [(-2, 1), (-1, 1), (0, 1)]);
    // The first is a copy of its last record before it fell idle.
    send(1, 0, &[1]);
    send(1, 4, &[3, 3, 4, 4, 5]);
    send(1, 8, &[6, 6]);
    let mut late = Reader::new(&topics[2]);
    assert_eq!(counts(&mut late, 4), [(2, 3), (3, 3), (4, 3), (6, 1)]);
    send(0, 30, &[7]);
    assert_eq!(counts(&mut sink, 7)[3..], [(7, 1), (8, 2), (9, 1), (10, 1)]);
    worker.signal(nix::sys::signal::Signal::SIGTERM);
    assert_eq!(worker.exit_code(), Some(0));
    assert!(
        worker.log().contains("0 invalid, 3 late\n1 missed some"),
        "records are counted, not partial results"
    );
}
