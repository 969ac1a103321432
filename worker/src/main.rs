//! The `culvert` command.

mod access;
mod audit;
mod cli;
mod clock;
mod database;
mod fault;
mod file;
mod invalid;
mod kafka;
mod lineage;
mod local_dir;
mod login;
mod memory;
mod metrics;
mod pod;
mod savepoint;
mod server;
mod services;
mod shuffle;
#[cfg(test)]
mod simulation;
mod stage;
mod stateful;
mod status;
mod steps;
mod tables;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: culvert_keys::Scrubbing = culvert_keys::Scrubbing;

fn main() -> ExitCode {
    // A core dump would hold keys and records. This also keeps the user's other processes out of its memory.
    if let Err(error) = nix::sys::prctl::set_dumpable(false) {
        eprintln!("culvert: core dumps could not be turned off: {error}");
        return ExitCode::FAILURE;
    }
    // A panic's message can quote the text that it happened in, and that text may be a record.
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        eprintln!("culvert: internal error at {place}; please report it");
        std::process::exit(1);
    }));
    cli::main()
}
