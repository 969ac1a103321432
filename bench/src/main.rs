//! Measures both examples beside simple baselines, in one run, and checks every output.

mod copy;
mod files;
mod kafka;
mod measure;
mod report;
mod tree;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Runs everything and prints the table. `./dev bench` starts the services for it
    Report {
        #[arg(default_value_t = 1_000_000)]
        events: usize,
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
        Command::Report { events } => report::report(events),
        Command::Measure { command } => measure::run_and_print(&command),
        Command::Tree { input, output } => tree::mask_file(&input, &output),
        Command::Copy { source, sink, count } => copy::copy(&source, &sink, count),
    }
}
