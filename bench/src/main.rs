//! Measures Culvert beside Flink and Kafka Streams in one run, and checks every output.

mod chart;
mod copy;
mod engine;
mod figures;
mod files;
mod formats;
mod kafka;
mod latency;
mod lifecycle;
mod process;
mod profile;
mod report;
mod sink;
mod state;
mod targets;
mod workload;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Parser, ValueEnum};
use serde_json::json;

use report::Report;
use targets::Target;

/// `./dev bench` starts the services for these.
#[derive(Parser)]
enum Command {
    /// Runs these parts, prints their tables and JSON, and leaves bench.json and bench.svg in a folder
    Report {
        #[arg(value_parser = clap::value_parser!(u32).range(1000..))]
        events: u32,
        #[arg(value_parser = clap::value_parser!(u32).range(1..))]
        rounds: u32,
        folder: PathBuf,
        #[arg(required = true)]
        parts: Vec<Part>,
    },
    /// Measures upgrades and the operator, on a cluster
    Lifecycle { events: usize },
    /// Copies records from one topic to another, in transactions
    Copy { id: String, source: String, sink: String },
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Peers,
    Shapes,
    State,
    Formats,
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Report { events, rounds, folder, parts } => {
            report(events as usize, rounds as usize, &folder, &parts)
        }
        Command::Lifecycle { events } => {
            lifecycle::upgrades(events / 4 * 3).and_then(|()| lifecycle::many_jobs(events / 1000))
        }
        Command::Copy { id, source, sink } => copy::copy(&id, &source, &sink),
    }
}

fn report(events: usize, rounds: usize, folder: &Path, parts: &[Part]) -> Result<()> {
    let mut report = Report::new(events, rounds)?;
    parts.iter().try_for_each(|part| match part {
        Part::Peers => report.peers(),
        Part::Shapes => report.shapes(),
        Part::State => report.state(),
        Part::Formats => report.formats(),
    })?;
    let (figures, targets) = (&report.figures, targets::targets(&report.figures, 10 * events));
    println!(
        "{events} events. The median of {rounds} runs, with their range; the large window runs once. Every output was checked.\n"
    );
    let aims = Vec::from_iter(targets.iter().map(Target::json));
    let all = json!({"events": events, "targets": aims, "figures": figures.json()});
    println!("{}{}\n{all}", targets::table(&targets), figures.tables());
    std::fs::write(folder.join("bench.json"), format!("{all:#}\n"))?;
    Ok(chart::chart(figures).map_or(Ok(()), |chart| std::fs::write(folder.join("bench.svg"), chart))?)
}
