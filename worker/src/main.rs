//! The `culvert` command.

mod cli;
mod clock;
mod fault;
mod file;
mod invalid;
mod kafka;
mod lineage;
mod local_dir;
mod memory;
mod pod;
mod savepoint;
mod shuffle;
#[cfg(test)]
mod simulation;
mod stage;
mod stateful;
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
