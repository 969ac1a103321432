//! The `culvert` command.

mod aggregate;
mod cli;
mod fault;
mod file;
mod invalid;
mod kafka;
mod lineage;
mod local_dir;
mod pod;
mod shuffle;
mod stage;
mod status;
mod steps;

use std::process::ExitCode;

fn main() -> ExitCode {
    // A panic's message can quote the text that it happened in, and that text may be a record.
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        eprintln!("culvert: internal error at {place}; please report it");
        std::process::exit(1);
    }));
    cli::main()
}
