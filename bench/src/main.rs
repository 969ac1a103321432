//! Measures both examples beside simple baselines, in one run, then a large state, and then upgrades and
//! the operator. It checks every output.

mod copy;
mod files;
mod kafka;
mod lifecycle;
mod measure;
mod report;
mod sink;
mod state;
mod tree;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Runs these parts and prints their tables. `./dev bench` starts the services for it
    Report {
        events: usize,
        #[arg(required = true, value_parser = ["speed", "state", "lifecycle"])]
        parts: Vec<String>,
    },
    /// Runs a command, and prints what it used
    Measure {
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Masks a file as payments.yaml does, through `serde_json::Value`
    Tree { input: PathBuf, output: PathBuf },
    /// Copies records from one topic to another, with no transactions
    Copy { source: String, sink: String, count: usize },
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Report { events, parts } => parts.iter().try_for_each(|part| match part.as_str() {
            "speed" => report::report(events),
            "state" => state::report(10 * events),
            _ => lifecycle::upgrades(events / 4 * 3).and_then(|()| lifecycle::many_jobs(events / 1000)),
        }),
        Command::Measure { command } => measure::run_and_print(&command),
        Command::Tree { input, output } => tree::mask_file(&input, &output),
        Command::Copy { source, sink, count } => copy::copy(&source, &sink, count),
    }
}
