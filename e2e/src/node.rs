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
            std::fs::read_to_string(self.pid_file())
                .unwrap_or_default()
                .trim()
                .parse()
                .or(Err("none".to_owned()))
        })
    }
}

/// Brokers are away for as long as this is kept. Dropping it waits until all replicas have caught up.
pub struct Outage {
    nodes: Vec<Node>,
    signal: Signal,
}

impl Outage {
    pub fn kill(nodes: &[Node]) -> Outage {
        Outage::begin(nodes, Signal::SIGKILL)
    }

    /// It hands its partitions over first, as in a rolling restart.
    pub fn shut_down(node: Node) -> Outage {
        Outage::begin(&[node], Signal::SIGTERM)
    }

    pub fn freeze(node: Node) -> Outage {
        Outage::begin(&[node], Signal::SIGSTOP)
    }

    fn begin(nodes: &[Node], signal: Signal) -> Outage {
        for pid in nodes.iter().map(|node| Pid::from_raw(node.pid())) {
            kill(pid, signal).unwrap();
            wait_for("the broker to end", || {
                holds(signal == Signal::SIGSTOP || kill(pid, None).is_err(), pid)
            });
        }
        Outage { nodes: nodes.to_vec(), signal }
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        for node in &self.nodes {
            match self.signal {
                Signal::SIGSTOP => kill(Pid::from_raw(node.pid()), Signal::SIGCONT).unwrap(),
                _ => std::fs::remove_file(node.pid_file()).unwrap(),
            }
        }
        Broker::connect().wait_until_in_sync();
    }
}
