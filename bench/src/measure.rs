//! What a process uses.
//!
//! Linux charges a child with the peak memory of whoever started it, so a small process of ours
//! stands between the benchmark and what it measures.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::process::{Child, Command, Stdio};

use anyhow::{Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::{Signal, kill};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;

#[derive(Clone, Copy)]
pub struct Usage {
    /// User and system time, of all threads.
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

pub struct Measured(Child);

impl Measured {
    pub fn start(program: impl AsRef<OsStr>, arguments: &[&dyn AsRef<OsStr>]) -> Result<Measured> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["measure", "--"]).arg(program).args(arguments);
        Ok(Measured(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?))
    }

    /// Waits for it to end by itself.
    pub fn finish(mut self) -> Result<Usage> {
        let _held_open = self.0.stdin.take();
        self.stop()
    }

    pub fn stop(self) -> Result<Usage> {
        let output = self.0.wait_with_output()?;
        ensure!(output.status.success(), "a measured process failed");
        let (cpu_seconds, peak_mib) = serde_json::from_slice(&output.stdout)?;
        Ok(Usage { cpu_seconds, peak_mib })
    }
}

/// The end of standard input asks the command to stop.
pub fn run_and_print(command: &[OsString]) -> Result<()> {
    let child =
        Command::new(&command[0]).args(&command[1..]).stdin(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let pid = Pid::from_raw(child.id().cast_signed());
    std::thread::spawn(move || {
        io::stdin().read_to_end(&mut Vec::new()).ok();
        kill(pid, Signal::SIGTERM).ok();
    });
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    let micros = (usage.user_time() + usage.system_time()).num_microseconds();
    println!("[{}, {}]", micros as f64 / 1e6, usage.max_rss() as f64 / 1024.0);
    Ok(())
}
