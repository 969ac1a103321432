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
mod reference;
mod store;
mod traffic;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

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
    let run = |thread: usize| {
        let outcomes = seeds().skip(thread).step_by(threads).map(|seed| (seed, World::run(jobs, seed, None)));
        outcomes.fold(Seen::new(), |seen, (seed, outcome)| {
            added(seen, outcome.unwrap_or_else(|why| panic!("seed {seed}: {why}")))
        })
    };
    let seen = std::thread::scope(|scope| {
        let running = Vec::from_iter((0..threads).map(|thread| scope.spawn(move || run(thread))));
        running.into_iter().map(|thread| thread.join().unwrap()).fold(Seen::new(), added)
    });
    println!("{seen:#?}");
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
    ];
    for event in expected.iter().filter(|_| seeds().count() >= 1000) {
        assert!(seen.get(event) > Some(&20), "the seeds hardly tried this: {event}");
    }
}

fn added(mut seen: Seen, more: Seen) -> Seen {
    more.into_iter().for_each(|(event, count)| *seen.entry(event).or_default() += count);
    seen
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
