//! Puts two jobs through seeded faults, and checks their results. Takes a number of faults, or of minutes
//! with an `m`, and a seed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use culvert_e2e::Fault::*;
use culvert_e2e::Role::*;
use culvert_e2e::{Gaps, Soak};

fn main() {
    let [length, seed] = [1, 2].map(|index| std::env::args().nth(index).expect("see ./dev"));
    let (most, time) = match length.strip_suffix('m') {
        Some(minutes) => (u64::MAX, Duration::from_mins(minutes.parse().unwrap())),
        None => (length.parse().unwrap(), Duration::MAX),
    };
    let roles = [SourceLeader, ShuffleLeader, GroupCoordinator, TransactionCoordinator];
    let others = [Restart, Restart, Restart, Reassign, KillWorker, KillWorker, KillWorker, FreezeWorker];
    let faults = [&roles.map(Kill)[..], &roles.map(Freeze), &others].concat();
    println!("seed {seed}");
    let (mut soak, started, mut seen) =
        (Soak::start("soak"), Instant::now(), BTreeMap::<_, Vec<Gaps>>::new());
    for number in (1..=most).take_while(|_| started.elapsed() < time) {
        let roll = xxhash_rust::xxh3::xxh3_64_with_seed(&number.to_le_bytes(), seed.parse().unwrap());
        let fault = faults[roll as usize % faults.len()];
        let gaps = soak.inflict(fault);
        println!("{number:>4} {:>6.0?} {fault:?}: {gaps:.1?}", started.elapsed());
        seen.entry(fault).or_default().push(gaps);
        if number % 4 == 0 {
            soak.balance();
        }
    }
    soak.check();
    println!("\nAll results are exact. Gaps in seconds, as median and longest:\n");
    println!("| Fault | Times | Source | Sink |\n| --- | --: | --: | --: |");
    for (fault, all) in seen {
        let figures = |of: fn(&Gaps) -> Duration| {
            let mut gaps = Vec::from_iter(all.iter().map(of));
            gaps.sort();
            format!("{:.1}, {:.1}", gaps[gaps.len() / 2].as_secs_f64(), gaps[gaps.len() - 1].as_secs_f64())
        };
        println!("| {fault:?} | {} | {} | {} |", all.len(), figures(|it| it.source), figures(|it| it.sink));
    }
}
