//! A process that is measured while it runs.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::unistd::Pid;

/// A run that makes no progress for this long has failed.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// User and system time, of all its threads.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    let clock = nix::time::clock_getcpuclockid(Pid::from_raw(pid.cast_signed()))?;
    Ok(Duration::from(clock.now()?).as_secs_f64())
}

/// Runs it to its end. Gives its CPU-seconds, and what it printed.
pub fn run(command: &mut Command) -> Result<(f64, String)> {
    let spent = || getrusage(UsageWho::RUSAGE_CHILDREN).map(|it| it.user_time() + it.system_time());
    let (before, output) = (spent()?, command.output()?);
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(((spent()? - before).num_microseconds() as f64 / 1e6, String::from_utf8(output.stdout)?))
}

/// It is killed when dropped.
pub struct Running {
    child: Child,
    log: File,
}

impl Running {
    pub fn start(command: &mut Command) -> Result<Running> {
        let log = tempfile::tempfile()?;
        let child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.try_clone()?).spawn()?;
        Ok(Running { child, log })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Of its resident set.
    pub fn peak_mib(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.context("the process has ended")?.trim().parse::<f64>()? / 1024.0)
    }

    /// Until nothing is `left` of some work of its.
    pub fn wait(&mut self, work: &str, mut left: impl FnMut() -> i64) -> Result<()> {
        let mut last = (left(), Instant::now());
        while last.0 > 0 {
            if self.child.try_wait()?.is_some() || last.1.elapsed() > PATIENCE {
                let mut log = String::new();
                self.log.rewind().and_then(|()| self.log.read_to_string(&mut log))?;
                anyhow::bail!("{work} has stopped, with {} left:\n{log}", last.0);
            }
            std::thread::sleep(Duration::from_millis(50));
            last = Some((left(), Instant::now())).filter(|now| now.0 != last.0).unwrap_or(last);
        }
        Ok(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
