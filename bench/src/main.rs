//! Measures both examples beside simple baselines, in one run, and then a large state. It checks every output.

mod copy;
mod files;
mod kafka;
mod measure;
mod report;
mod state;
mod tree;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Runs everything and prints the tables. `./dev bench` starts the services for it
    Report {
        #[arg(default_value_t = 1_000_000)]
        events: usize,
        /// Runs only one of the two parts
        #[arg(long, value_parser = ["speed", "state"])]
        only: Option<String>,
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
        Command::Report { events, only } => {
            let runs = |part| only.as_deref().is_none_or(|only| only == part);
            runs("speed").then(|| report::report(events)).transpose()?;
            if runs("state") { state::report(10 * events) } else { Ok(()) }
        }
        Command::Measure { command } => measure::run_and_print(&command),
        Command::Tree { input, output } => tree::mask_file(&input, &output),
        Command::Copy { source, sink, count } => copy::copy(&source, &sink, count),
    }
}
