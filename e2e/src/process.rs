//! `culvert run` against Kafka.

use std::fs::File;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::{Manifest, culvert, holds, wait_for};

/// It is killed when dropped, and its local state goes with it.
pub struct Process {
    child: Child,
    folder: TempDir,
}

impl Process {
    pub fn start(manifest: &Manifest, id: &str, worker: u32) -> Process {
        let folder = TempDir::new().unwrap();
        let mut command = Command::new(culvert());
        command.arg("run").arg(manifest.write(folder.path())).args([
            "--id",
            id,
            "--worker",
            &worker.to_string(),
        ]);
        command.env("TMPDIR", folder.path()).env("CULVERT_LOG", "debug");
        let child = command.stderr(File::create(folder.path().join("log")).unwrap()).spawn().unwrap();
        Process { child, folder }
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_for(&format!("`{text}` in the log"), || holds(self.log().contains(text), "not there"));
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    #[track_caller]
    fn exit_code(&mut self) -> Option<i32> {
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
        println!("--- process {}\n{}", self.child.id(), self.log());
    }
}
