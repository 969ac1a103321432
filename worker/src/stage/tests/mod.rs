//! Both stages on real RocksDB, under seeded crashes, against a plain count.

mod world;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use culvert_plan::manifest::{Manifests, specs};
use culvert_plan::rules::{Materials, RuleSpecs};
use culvert_plan::{Plan, SecretValues};
use culvert_state::{Shards, Store};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::sync::watch;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use world::{Driver, Log, Written};

use super::{Fold, ShardStage, SourceStage, Stage};
use crate::lineage::{FirstStart, open_lineage};
use crate::shuffle::Shuffle;
use crate::steps::Steps;

const SPEND: &str = include_str!("../../../../examples/spend.yaml");
const PARTITIONS: usize = 3;
const MINUTE: i64 = 60_000;

struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = xxh3_64_with_seed(b"roll", self.0);
        self.0 as usize % limit
    }
}

fn load(yaml: &str) -> (Plan, RuleSpecs) {
    let yaml = yaml.replace("awsKms: {keyId: alias/stream-state}", "secret: {name: master, key: key}");
    let mut manifests = Manifests::default();
    assert!(manifests.add("job.yaml", yaml.as_bytes()).is_empty());
    let plan = manifests.jobs[0].plan().unwrap();
    let rules = specs(&manifests.rules_of(&manifests.jobs[0], &plan).unwrap());
    (plan, rules)
}

fn event(time: i64, account: usize, cents: usize) -> Vec<u8> {
    json!({"ts": time, "account": account, "amountCents": cents}).to_string().into_bytes()
}

/// Runs `plan` over `source`, with crashes and a number of shards that follow from `dice`.
fn run(plan: &Plan, source: &Log, dice: &mut Dice) -> Written {
    let (runtime, folder, step) =
        (Runtime::new().unwrap(), TempDir::new().unwrap(), plan.aggregate.as_ref().unwrap());
    let (store, mut secrets) =
        (Store::folder(&folder.path().join("storage")).unwrap(), SecretValues::default());
    secrets.insert(step.state.master_key.secrets()[0], vec![1; 32]);
    let shard_count = 1 + dice.below(3);
    let first_start = Some(FirstStart { shards: shard_count as u32, key: None });
    let lineage =
        runtime.block_on(open_lineage(plan, &step.state, &secrets, &store, first_start, false)).unwrap();
    let shuffle = Shuffle::new(plan, &lineage);
    let on_new_disk = |disk: usize| {
        let shards =
            Shards::new(store.clone(), lineage.clone(), &folder.path().join(disk.to_string())).unwrap();
        ShardStage::new(step, shuffle.clone(), Arc::new(shards), runtime.handle().clone())
    };
    let fold = Fold::new(step, plan.format.clone(), shuffle.clone(), vec![source.len() as u32]);
    let steps = watch::channel(Steps::compile(plan, &RuleSpecs::new(), &Materials::default(), 1).unwrap()).1;
    let mut first = Driver::new(SourceStage::new(plan, steps, Some(fold)), source.len());
    let mut second = Driver::new(on_new_disk(0), shard_count);

    let (mut all, mut now) = (Written::default(), Instant::now());
    for turn in 1..1500 {
        now += Duration::from_millis(300);
        let shard = dice.below(shard_count);
        match dice.below(300) {
            0..120 => drop(first.step(source, dice.below(source.len()))),
            120..240 => second.step_when_ready(&all.shuffle, shard),
            240..265 => first.commit(now, &mut all),
            265..290 => second.commit(now, &mut all),
            roll @ 290..296 => {
                if roll % 2 == 0 {
                    first.commit_unheard(now, &mut all);
                }
                first.crash(|_| {});
            }
            roll => {
                if roll % 2 == 0 {
                    second.commit_unheard(now, &mut all);
                }
                second.crash(|stage| {
                    if roll < 298 {
                        *stage = on_new_disk(turn)
                    }
                });
            }
        }
    }
    first.drain(source);
    first.commit(now + Duration::from_secs(1), &mut all);
    second.drain(&all.shuffle);
    second.commit(now, &mut all);
    all
}

impl Driver<ShardStage> {
    /// Waits out work on other threads, which would otherwise take most turns.
    fn step_when_ready(&mut self, log: &Log, shard: usize) {
        while self.stage.waits_for_other_threads() {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.step(log, shard);
    }
}

/// Five minutes of events in each partition, some far out of order, then one that ends them all.
fn events(dice: &mut Dice) -> Log {
    let mut partition = || {
        let mut one = |index: i64| {
            let delay = if dice.below(8) == 0 { dice.below(90_000) } else { dice.below(5_000) };
            event(index * 2_000 - delay as i64, dice.below(12), dice.below(1000))
        };
        (0..150).map(&mut one).chain([event(99 * MINUTE, 0, 0)]).collect()
    };
    (0..PARTITIONS).map(|_| partition()).collect()
}

fn number(record: &[u8], field: &str) -> i64 {
    serde_json::from_slice::<Value>(record).unwrap()[field].as_i64().unwrap()
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

#[test]
fn windows_and_late_records_are_the_same_whatever_crashes() {
    let plan = load(SPEND).0;
    for seed in 0..12 {
        let mut dice = Dice(seed);
        let (source, mut totals, mut late) = (events(&mut dice), BTreeMap::new(), Vec::new());
        for records in &source {
            let mut newest = i64::MIN / 2;
            for record in &records[..records.len() - 1] {
                let start = number(record, "ts").div_euclid(MINUTE) * MINUTE;
                if start + MINUTE <= newest - 5_000 {
                    late.push(String::from_utf8(record.clone()).unwrap());
                    continue;
                }
                newest = newest.max(number(record, "ts"));
                let total: &mut (i64, i64) = totals.entry((start, number(record, "account"))).or_default();
                *total = (total.0 + 1, total.1 + number(record, "amountCents"));
            }
        }
        let time = |millis| jiff::Timestamp::from_millisecond(millis).unwrap();
        let expected = totals.into_iter().map(|((start, account), (payments, cents))| {
            let (start, end) = (time(start), time(start + MINUTE));
            json!({"windowStart": start, "windowEnd": end, "account": account, "payments": payments, "cents": cents}).to_string()
        });
        let written = run(&plan, &source, &mut dice);
        assert!(!late.is_empty());
        assert_eq!(sorted(written.sink), sorted(expected), "seed {seed}");
        assert_eq!(sorted(written.late), sorted(late), "seed {seed}");
    }
}

#[test]
fn a_running_total_only_rises_and_ends_exact_whatever_crashes() {
    let about_time = ["eventTime:", "window:", "tumbling:", "late:", "spend.late"];
    let lines = SPEND.lines().filter(|line| !about_time.iter().any(|word| line.contains(word)));
    let plan = load(&lines.collect::<Vec<_>>().join("\n")).0;
    for seed in 100..106 {
        let mut dice = Dice(seed);
        let (source, mut expected, mut last) = (events(&mut dice), BTreeMap::new(), BTreeMap::new());
        source
            .iter()
            .flatten()
            .for_each(|record| *expected.entry(number(record, "account")).or_insert(0) += 1);
        for row in run(&plan, &source, &mut dice).sink {
            let total = number(row.as_bytes(), "payments");
            assert!(last.insert(number(row.as_bytes(), "account"), total) < Some(total), "seed {seed}");
        }
        assert_eq!(last, expected, "seed {seed}");
    }
}

#[test]
fn a_partition_that_was_never_heard_from_keeps_windows_open() {
    let (plan, busy) = (load(SPEND).0, vec![event(0, 1, 1), event(9 * MINUTE, 1, 1)]);
    assert_eq!(run(&plan, &vec![busy.clone(), vec![]], &mut Dice(1)).sink.len(), 0);
    assert_eq!(run(&plan, &vec![busy.clone(), busy], &mut Dice(1)).sink.len(), 1);
}

#[test]
fn new_rules_start_at_a_commit_and_free_a_partition_that_waits() {
    let payments = include_str!("../../../../examples/payments.yaml");
    let (plan, strict) = load(payments);
    let lenient = load(&payments.replace("required: true", "required: false")).1;
    let (newest, steps) = watch::channel(Steps::compile(&plan, &strict, &Materials::default(), 1).unwrap());
    let (mut driver, mut all) = (Driver::new(SourceStage::new(&plan, steps, None), 1), Written::default());
    let source = vec![vec![br#"{"note":"li@example.com"}"#.to_vec()]];
    newest.send_replace(Steps::compile(&plan, &lenient, &Materials::default(), 2).unwrap());
    driver.step(&source, 0);
    assert!(driver.stage.troubles()[0].message.contains("waits at offset 0: the required rule `card`"));
    driver.commit(Instant::now(), &mut all);
    driver.drain(&source);
    driver.commit(Instant::now(), &mut all);
    assert_eq!((all.sink, driver.stage.troubles()), (vec![r#"{"note":"[REDACTED]"}"#.to_owned()], vec![]));
}
