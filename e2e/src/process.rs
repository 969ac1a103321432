//! `culvert run` against Kafka.

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::{Cgroup, Manifest, culvert, holds, wait_for};

/// It is killed when dropped, and its local state goes with it.
pub struct Process {
    child: Child,
    folder: TempDir,
}

impl Process {
    pub fn start(manifest: &Manifest, id: &str, worker: u32) -> Process {
        Process::start_with(Command::new(culvert()), manifest, id, worker, None)
    }

    /// Its local state is in `disk`, and outlives it.
    pub fn on_disk(manifest: &Manifest, id: &str, worker: u32, disk: &Path) -> Process {
        Process::start_with(Command::new(culvert()), manifest, id, worker, Some(disk))
    }

    /// It sees a file system of 32 MiB at `disk`. Others reach that through [`Process::root`].
    pub fn on_small_disk(manifest: &Manifest, id: &str, disk: &Path) -> Process {
        let mut command = Command::new("unshare");
        command.args([
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            r#"mount -t tmpfs -o size=32m small "$0" && exec "$@""#,
        ]);
        command.arg(disk).arg(culvert());
        Process::start_with(command, manifest, id, 0, Some(disk))
    }

    pub fn in_cgroup(manifest: &Manifest, id: &str, cgroup: &Cgroup) -> Process {
        Process::start_with(cgroup.command(&culvert()), manifest, id, 0, None)
    }

    fn start_with(
        mut command: Command,
        manifest: &Manifest,
        id: &str,
        worker: u32,
        disk: Option<&Path>,
    ) -> Process {
        let folder = TempDir::new().unwrap();
        command.arg("run").arg(manifest.write(folder.path())).args([
            "--id",
            id,
            "--worker",
            &worker.to_string(),
        ]);
        command.args(disk.into_iter().flat_map(|disk| [Path::new("--state-dir"), disk]));
        command.env("TMPDIR", folder.path()).env("CULVERT_LOG", "trace");
        // So that tests with two workers run both ways of scanning.
        command.args((worker % 2 == 1).then_some("--scalar"));
        let child = command.stderr(File::create(folder.path().join("log")).unwrap()).spawn().unwrap();
        Process { child, folder }
    }

    /// The most memory that it has had, in MiB.
    pub fn peak_memory(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap()
            >> 10
    }

    pub fn root(&self) -> String {
        format!("/proc/{}/root", self.child.id())
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        self.wait_for_more(text, 0);
    }

    /// Until the log has `text` more than `count` times.
    #[track_caller]
    pub fn wait_for_more(&self, text: &str, count: usize) {
        wait_for(&format!("`{text}` in the log"), || {
            holds(self.log().matches(text).count() > count, "not there")
        });
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        wait_for("culvert to end", || self.child.try_wait().unwrap().ok_or("it runs".to_owned())).code()
    }

    #[track_caller]
    pub fn stop(mut self) {
        self.signal(Signal::SIGTERM);
        assert_eq!(self.exit_code(), Some(0));
    }

    /// Waits for it to fail, and gives its error.
    #[track_caller]
    pub fn error(mut self) -> String {
        assert_eq!(self.exit_code(), Some(1));
        self.log().lines().filter(|line| line.starts_with("error: ")).collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        // Shown only for a test that fails.
        let log = self.log();
        let mut lines = Vec::from_iter(log.lines().filter(|line| !line.contains(" DEBUG ")));
        println!(
            "--- process {}\n{}",
            self.child.id(),
            lines.split_off(lines.len().saturating_sub(60)).join("\n")
        );
    }
}
