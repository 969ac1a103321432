//! What was measured, as tables and as JSON.

use std::fmt::Write;

use indexmap::IndexMap;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Measure {
    Rate,
    BrokerRate,
    FullLoad,
    Bytes,
    Memory,
    Start,
    Load,
    Latency,
    Encryption,
    Disk,
    Filling,
    Recovery,
    Closing,
}

impl Measure {
    /// Its name, and how a value is shown: what it is divided by, its decimals and its unit.
    fn about(self) -> (&'static str, f64, usize, &'static str) {
        match self {
            Measure::Rate => ("Records per CPU-second", 1e3, 0, "k"),
            Measure::BrokerRate => ("Per CPU-second of the broker", 1e3, 0, "k"),
            Measure::FullLoad => ("Records a second", 1e3, 0, "k"),
            Measure::Bytes => ("Bytes per CPU-second", 1e6, 0, " MB"),
            Measure::Memory => ("Peak memory", 1.0, 0, " MiB"),
            Measure::Start => ("Start to first commit", 1.0, 2, " s"),
            Measure::Load => ("Load, records a second", 1e3, 0, "k"),
            Measure::Latency => ("99th percentile", 1.0, 0, " ms"),
            Measure::Encryption => ("Cost of encryption", 1.0, 1, "%"),
            Measure::Disk => ("State on disk", 1.0, 0, " MiB"),
            Measure::Filling => ("Filling", 1.0, 0, " s"),
            Measure::Recovery => ("Recovery", 1.0, 1, " s"),
            Measure::Closing => ("Closing", 1.0, 0, " s"),
        }
    }

    /// The median, then the range.
    fn show(self, values: &[f64]) -> String {
        let (_, scale, decimals, unit) = self.about();
        let [lowest, median, highest] = spread(values).map(|value| format!("{:.decimals$}", value / scale));
        if lowest == highest {
            format!("{median}{unit}")
        } else {
            format!("{median}{unit} ({lowest}–{highest})")
        }
    }
}

/// Of one run.
pub type Sample = Vec<(Measure, f64)>;

/// The lowest, the median and the highest.
fn spread(values: &[f64]) -> [f64; 3] {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len() - 1;
    [sorted[0], sorted[last / 2].midpoint(sorted[last.div_ceil(2)]), sorted[last]]
}

type Row = IndexMap<Measure, Vec<f64>>;

/// By table, then by row.
#[derive(Default)]
pub struct Figures(IndexMap<&'static str, IndexMap<String, Row>>);

impl Figures {
    pub fn add(&mut self, table: &'static str, row: &str, sample: Sample) {
        let row = self.0.entry(table).or_default().entry(row.to_owned()).or_default();
        sample.into_iter().for_each(|(measure, value)| row.entry(measure).or_default().push(value));
    }

    pub fn median(&self, table: &str, row: &str, measure: Measure) -> Option<f64> {
        Some(spread(self.0.get(table)?.get(row)?.get(&measure)?)[1])
    }

    pub fn tables(&self) -> String {
        let mut text = String::new();
        for (title, rows) in &self.0 {
            let measures = Vec::from_iter(rows[0].keys());
            let cells = |cell: &dyn Fn(Measure) -> String| {
                String::from_iter(measures.iter().map(|it| format!(" {} |", cell(**it))))
            };
            _ = writeln!(
                text,
                "\n| {title} |{}\n| --- |{}",
                cells(&|it| it.about().0.into()),
                cells(&|_| "--:".into())
            );
            for (name, row) in rows {
                _ = writeln!(
                    text,
                    "| {name} |{}",
                    cells(&|it| row.get(&it).map(|values| it.show(values)).unwrap_or_default())
                );
            }
        }
        text
    }

    pub fn json(&self) -> Value {
        let rows =
            self.0.iter().flat_map(|(table, rows)| rows.iter().map(move |(name, row)| (table, name, row)));
        Value::from_iter(rows.flat_map(|(table, name, row)| {
            row.iter().map(move |(measure, runs)| {
                json!({"table": table, "row": name, "measure": measure.about().0, "median": spread(runs)[1], "runs": runs})
            })
        }))
    }
}

#[test]
fn a_figure_is_its_median_with_its_range() {
    assert_eq!(Measure::Rate.show(&[9e3, 1e3, 2e3]), "2k (1–9)");
    assert_eq!(Measure::Start.show(&[4.0, 1.0, 3.0, 2.0]), "2.50 s (1.00–4.00)");
    assert_eq!(Measure::Memory.show(&[7.0]), "7 MiB");
}
