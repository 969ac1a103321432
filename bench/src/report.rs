//! Runs the contestants in turn, and prints the table.

use anyhow::Result;
use culvert_e2e::Payments;

use crate::files::Files;
use crate::kafka::Kafka;
use crate::measure::Usage;

const ROUNDS: usize = 3;

struct Row<'a> {
    name: &'static str,
    /// The index of the row that it is compared with.
    baseline: Option<usize>,
    run: &'a dyn Fn(usize) -> Result<Usage>,
}

pub fn report(events: usize) -> Result<()> {
    eprintln!("Making {events} events");
    let payments = Payments::generate(events);
    let (files, kafka) = (Files::new(&payments)?, Kafka::new(&payments));
    let rows = [
        Row { name: "File: `serde_json::Value` masking", baseline: Some(0), run: &|_| files.tree() },
        Row { name: "File: `payments.yaml`", baseline: Some(0), run: &|_| files.masking() },
        Row { name: "File: `spend.yaml`", baseline: None, run: &|_| files.windows() },
        Row { name: "Kafka: bare copy", baseline: Some(3), run: &|round| kafka.copy(round) },
        Row { name: "Kafka: `payments.yaml`", baseline: Some(3), run: &|round| kafka.masking(round) },
        Row { name: "Kafka: `spend.yaml`", baseline: Some(3), run: &|round| kafka.windows(round) },
    ];
    let mut usages = vec![Vec::new(); rows.len()];
    // In turn, so that a slow spell of the machine falls on all alike.
    for round in 1..=ROUNDS {
        eprintln!("Round {round} of {ROUNDS}");
        for (row, usages) in rows.iter().zip(&mut usages) {
            usages.push((row.run)(round)?);
        }
    }
    let sorted = |row: usize, figure: &dyn Fn(&Usage) -> f64| {
        let mut figures: Vec<_> = usages[row].iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures
    };
    let rates = |row| sorted(row, &|usage| events as f64 / usage.cpu_seconds / 1000.0);
    println!("{events} events, median of {ROUNDS} runs. Every output was checked.\n");
    println!(
        "| Run | Records per CPU-second | Range | To baseline | Peak memory |\n| --- | --: | --: | --: | --: |"
    );
    for (index, Row { name, baseline, .. }) in rows.iter().enumerate() {
        let (own, peak) = (rates(index), sorted(index, &|usage| usage.peak_mib)[ROUNDS / 2]);
        let (lowest, median, highest) = (own[0], own[ROUNDS / 2], own[ROUNDS - 1]);
        let ratio = baseline.map(|row| format!("{:.2}", median / rates(row)[ROUNDS / 2])).unwrap_or_default();
        println!("| {name} | {median:.0}k | {lowest:.0}k to {highest:.0}k | {ratio} | {peak:.0} MiB |");
    }
    Ok(())
}
