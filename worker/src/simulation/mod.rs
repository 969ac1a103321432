//! The production stages, their driver and the checkpoint protocol, over a modelled Kafka, disk and
//! store that fail at every step. Each run follows from its seed, and is held against a batch computation.
//!
//! `CULVERT_SEEDS=5..9` picks the seeds.

mod broker;
mod dice;
mod disk;
mod group;
mod jobs;
mod link;
mod mistakes;
mod operator;
mod reference;
mod store;
mod traffic;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use jobs::Job;
use mistakes::Mistake;
use world::World;

/// How often each kind of event happened.
type Seen = BTreeMap<&'static str, u64>;

fn seeds() -> Range<u64> {
    let text = std::env::var("CULVERT_SEEDS").unwrap_or("0..1000".to_owned());
    let (first, end) = text.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn every_result_comes_once_whatever_fails() {
    let (jobs, threads) = (&Job::all(), std::thread::available_parallelism().unwrap().get());
    let (seen, failures) = (Mutex::new(Seen::new()), Mutex::new(Vec::new()));
    let run = |seed| match World::run(jobs, seed, None) {
        Ok(events) => events
            .into_iter()
            .for_each(|(event, count)| *seen.lock().unwrap().entry(event).or_default() += count),
        Err(why) => failures.lock().unwrap().push(format!("seed {seed}: {why}")),
    };
    std::thread::scope(|scope| {
        for thread in 0..threads {
            scope.spawn(move || seeds().skip(thread).step_by(threads).for_each(run));
        }
    });
    let (seen, failures) = (seen.into_inner().unwrap(), failures.into_inner().unwrap());
    println!("{seen:#?}");
    assert!(failures.is_empty(), "{failures:#?}");
    let expected = [
        "crash",
        "lost commit reply",
        "stale commit refused",
        "shard moved",
        "restore",
        "trim",
        "damaged checkpoint",
        "idle partition",
        "new partition",
        "partition paused",
        "blocked",
        "late partial",
        "commit inside a window",
        "savepoint",
        "abandoned savepoint",
        "ordinary savepoint",
        "upgrade",
        "fast clock",
        "idle among tombstones",
        "leaderless partition",
        "shuffle record repeated",
    ];
    for event in expected.iter().filter(|_| seeds().count() >= 1000) {
        assert!(seen.get(event) > Some(&20), "the seeds hardly tried this: {event}");
    }
}

#[test]
fn a_seed_gives_the_same_run_each_time() {
    let jobs = Job::all();
    (0..10).for_each(|seed| assert_eq!(World::run(&jobs, seed, None), World::run(&jobs, seed, None)));
}

#[test]
fn each_deliberate_mistake_is_caught() {
    let jobs = Job::all();
    for (mistake, sign) in [
        (Mistake::NoFencing, "surplus"),
        (Mistake::UnmutedReplay, "surplus"),
        (Mistake::SavingBeforeCommit, "ahead of Kafka"),
        (Mistake::TrimmingTooFar, "its log has been trimmed"),
        (Mistake::TrustingIdleness, "late: surplus"),
    ] {
        let caught = (0..5000)
            .find(|seed| World::run(&jobs, *seed, Some(mistake)).is_err_and(|why| why.contains(sign)));
        println!("{mistake:?} was caught by the seed {caught:?}");
        assert!(caught.is_some(), "{mistake:?}");
    }
}
