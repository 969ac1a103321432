//! What happens to one broker of three.

use super::*;

#[test]
fn leaders_and_coordinators_are_killed_frozen_restarted_and_reassigned() {
    use Fault::*;
    use Role::*;
    let (_alone, mut soak) = (own_brokers(), Soak::start("shaken"));
    // Each broker also leads a third of all partitions.
    let coordinators = [TransactionCoordinator, GroupCoordinator];
    for fault in [coordinators.map(Kill), coordinators.map(Freeze)].concat() {
        println!("{fault:?}: {:.1?}", soak.inflict(fault));
    }
    for fault in [Restart, Restart, Restart, Reassign] {
        println!("{fault:?}: {:.1?}", soak.inflict(fault));
    }
    soak.balance();
    soak.check();
}

#[test]
fn a_partition_without_a_leader_holds_up_no_other() {
    let (_alone, (mut manifest, broker, topics)) = (own_brokers(), open_job("payments", "offline"));
    manifest.spec_mut()["steps"] = json!([{"filter": {"where": "true"}}]);
    manifest.spec_mut()["source"]["topics"] = json!(["offline-source"]);
    broker.create_on("offline-source", &[&[3], &[1]], &[]);
    let send = |partition, value| {
        broker.send([BaseRecord::to("offline-source").partition(partition).payload(value)])
    };
    send(0, r#"{"on":3}"#);
    let outage = Outage::shut_down(Node(3));
    send(1, r#"{"on":1}"#);
    let (worker, mut sink) = (Process::start(&manifest, "offline", 0), Reader::new(&topics[1]));
    assert_eq!(sink.wait_for(1).texts(), [r#"{"on":1}"#]);
    drop(outage);
    assert_eq!(sink.wait_for(2).texts()[1], r#"{"on":3}"#);
    worker.stop();
}

#[test]
fn internal_topics_are_as_safe_as_the_users_and_others_are_reported() {
    let (_shared, (ledger, broker)) = (share_broker(), Ledger::new("safe", 10));
    // First starts, for which some broker has nearly always not heard of a new topic yet.
    for id in ["safe-1", "safe-2", "safe-3", "safe-4"] {
        let worker = Process::start(&ledger.manifest, id, 0);
        worker.wait_for_more("rebalanced", 2);
        let topics = broker.internal_topics(id);
        assert_eq!(topics.len(), 3);
        for topic in &topics {
            assert_eq!(
                (broker.replicas(topic, 0).len(), &*broker.setting(topic, "min.insync.replicas")),
                (3, "2")
            );
        }
        assert!(!worker.log().contains("UnderReplicated"));
    }
    broker.create_on("unsafe.positions", &[&[1]], &[("cleanup.policy", "compact")]);
    let warning = "the topic `unsafe.positions` has a replication factor of 1";
    assert!(ledger.manifest.culvert(&["check", "--id", "unsafe"]).unwrap().contains(warning));
    Process::start(&ledger.manifest, "unsafe", 0).wait_for_log(warning);
    // It would have no leader while its broker is away.
    broker.delete_topic("unsafe.positions");
}
