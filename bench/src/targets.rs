//! The ratios that Culvert aims for, beside those that a run has measured.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::engine::Engine::{self, Copy, Culvert, Flink, Streams};
use crate::figures::{Figures, Measure};
use crate::report::{
    DATABASES, FILE_MASKING, FILE_WINDOWS, FORMATS, KAFKA_MASKING, KAFKA_WINDOWS, LATENCY, LOOKUPS, PROFILE,
    RULES, SHAPES, STATE, TENFOLD,
};

#[derive(Clone, Copy)]
enum Aim {
    AtLeast(f64),
    AtMost(f64),
}

use Aim::{AtLeast, AtMost};

pub struct Target {
    name: &'static str,
    value: f64,
    aim: Aim,
}

/// Those that the parts which ran can tell.
pub fn targets(figures: &Figures, keys: usize) -> Vec<Target> {
    // Against the best of the others.
    let against = |table, others: &[Engine], measure| {
        let others = others.iter().filter_map(|engine| figures.median(table, engine.name(), measure));
        let best = others.reduce(if measure == Measure::Rate { f64::max } else { f64::min });
        Some(figures.median(table, Culvert.name(), measure)? / best?)
    };
    let cost = |table, row, base, measure| {
        Some(figures.median(table, base, measure)? / figures.median(table, row, measure)?)
    };
    let tenfold = |(row, base)| {
        SHAPES.into_iter().filter_map(|table| cost(table, row, base, Measure::Bytes)).reduce(f64::max)
    };
    let peers = &[Flink, Streams];
    let all = [
        (
            "Masking, Kafka to Kafka, to the faster peer",
            against(KAFKA_MASKING, peers, Measure::Rate),
            AtLeast(4.0),
        ),
        (
            "Masking, Kafka to Kafka, to a bare copy",
            against(KAFKA_MASKING, &[Copy], Measure::Rate),
            AtLeast(0.7),
        ),
        (
            "Windows, Kafka to Kafka, to the faster peer",
            against(KAFKA_WINDOWS, peers, Measure::Rate),
            AtLeast(10.0),
        ),
        ("Masking from a file, to Flink", against(FILE_MASKING, &[Flink], Measure::Rate), AtLeast(10.0)),
        ("Windows from a file, to Flink", against(FILE_WINDOWS, &[Flink], Measure::Rate), AtLeast(15.0)),
        (
            "Cost of encryption, in percent",
            figures.median(PROFILE, KAFKA_WINDOWS, Measure::Encryption),
            AtMost(3.0),
        ),
        (
            "The same with state larger than memory",
            figures.median(STATE, &format!("{keys} keys"), Measure::Encryption),
            AtMost(3.0),
        ),
        (
            "99th percentile, in milliseconds",
            figures.median(LATENCY, Culvert.name(), Measure::Latency),
            AtMost(250.0),
        ),
        ("99th percentile, to the quicker peer", against(LATENCY, peers, Measure::Latency), AtMost(1.0)),
        (
            "Peak memory, masking, to the smaller peer",
            against(KAFKA_MASKING, peers, Measure::Memory),
            AtMost(0.25),
        ),
        (
            "Start to first commit, to the quicker peer",
            against(LATENCY, peers, Measure::Start),
            AtMost(1.0 / 3.0),
        ),
        ("Time with 50 rules, to 4", cost(RULES, "50 rules", "4 rules", Measure::Rate), AtMost(1.5)),
        ("Cost of a byte at ten times the records", tenfold(TENFOLD[0]), AtMost(1.5)),
        ("Cost of a byte at ten times the record size", tenfold(TENFOLD[1]), AtMost(1.5)),
        ("Cost of a byte at ten times the keys", tenfold(TENFOLD[2]), AtMost(1.5)),
        ("Cost of a byte at ten times the partitions", tenfold(TENFOLD[3]), AtMost(1.5)),
        ("Protobuf, to JSON", cost(FORMATS, "JSON", "Protobuf", Measure::Rate), AtLeast(1.0)),
        (
            "99th percentile with a lookup, in milliseconds",
            DATABASES.iter().filter_map(|it| figures.median(LOOKUPS, it, Measure::Latency)).reduce(f64::max),
            AtMost(80.0),
        ),
    ];
    all.into_iter().filter_map(|(name, value, aim)| Some(Target { name, value: value?, aim })).collect()
}

impl Target {
    fn is_met(&self) -> bool {
        match self.aim {
            AtLeast(least) => self.value >= least,
            AtMost(most) => self.value <= most,
        }
    }

    fn aim(&self) -> String {
        let (words, bound) = match self.aim {
            AtLeast(least) => ("at least", least),
            AtMost(most) => ("at most", most),
        };
        format!("{words} {}", (bound * 100.0).round() / 100.0)
    }

    pub fn json(&self) -> Value {
        json!({"measure": self.name, "value": self.value, "aim": self.aim(), "met": self.is_met()})
    }
}

pub fn table(targets: &[Target]) -> String {
    let mut text = "| Measure | Culvert | Aim | Met |\n| --- | --: | --- | --- |\n".to_owned();
    for target @ Target { name, value, .. } in targets {
        let (decimals, met) =
            (if *value < 100.0 { 2 } else { 0 }, if target.is_met() { "yes" } else { "no" });
        _ = writeln!(text, "| {name} | {value:.decimals$} | {} | {met} |", target.aim());
    }
    text
}

#[test]
fn culvert_is_held_against_the_better_peer() {
    let mut figures = Figures::default();
    for (engine, rate, memory) in [(Culvert, 900.0, 50.0), (Flink, 100.0, 250.0), (Streams, 300.0, 500.0)] {
        figures.add(KAFKA_MASKING, engine.name(), vec![(Measure::Rate, rate), (Measure::Memory, memory)]);
    }
    let found = Vec::from_iter(targets(&figures, 0).iter().map(|target| (target.value, target.is_met())));
    assert_eq!(found, [(3.0, false), (0.2, true)]);
}
