//! One broker's process, which a test can kill, stop or freeze.

use std::path::{Path, PathBuf};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::{Broker, env, holds, wait_for};

/// By its id, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node(pub i32);

impl Node {
    pub fn all() -> Vec<Node> {
        (1..=env("CULVERT_E2E_BROKERS").parse().unwrap()).map(Node).collect()
    }

    fn pid_file(self) -> PathBuf {
        Path::new(&env("CULVERT_E2E_WORK")).join(format!("kafka-{}.pid", self.0))
    }

    pub fn pid(self) -> i32 {
        wait_for("the broker's process", || {
            std::fs::read_to_string(self.pid_file()).unwrap_or_default().trim().parse().or(Err("none".to_owned()))
        })
    }

    pub fn kill(self) -> Outage {
        self.signal(Signal::SIGKILL)
    }

    /// It hands its partitions over first, as in a rolling restart.
    pub fn shut_down(self) -> Outage {
        self.signal(Signal::SIGTERM)
    }

    pub fn freeze(self) -> Outage {
        self.signal(Signal::SIGSTOP)
    }

    fn signal(self, signal: Signal) -> Outage {
        let (pid, is_frozen) = (Pid::from_raw(self.pid()), signal == Signal::SIGSTOP);
        kill(pid, signal).unwrap();
        wait_for("the broker to end", || holds(is_frozen || kill(pid, None).is_err(), self));
        Outage { node: self, is_frozen }
    }
}

/// The broker is away for as long as this is kept. Dropping it waits until all replicas have caught up.
pub struct Outage {
    node: Node,
    is_frozen: bool,
}

impl Drop for Outage {
    fn drop(&mut self) {
        match self.is_frozen {
            true => kill(Pid::from_raw(self.node.pid()), Signal::SIGCONT).unwrap(),
            false => std::fs::remove_file(self.node.pid_file()).unwrap(),
        }
        self.node.pid();
        Broker::connect().wait_until_in_sync();
    }
}
