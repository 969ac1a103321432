//! Drives the real services that `services.sh` and `cluster.sh` start. Any failure is a panic.

mod browser;
mod bucket;
mod cgroup;
mod cluster;
mod database;
mod http;
mod kafka;
mod ledger;
mod load;
mod manifest;
mod node;
mod operator;
mod pki;
mod process;
mod prometheus;
mod proxy;
mod reader;
mod registry;
mod sender;
mod soak;
mod sql;
mod vault;
mod workload;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use browser::Browser;
pub use bucket::{bucket_files, replace_in_bucket};
pub use cgroup::Cgroup;
pub use cluster::{Namespace, kubectl, on_node};
pub use database::Database;
pub use http::{Server, get, host};
pub use kafka::{Broker, PARTITIONS};
pub use ledger::{Feeder, Ledger};
pub use load::Load;
pub use manifest::{Manifest, job, open_job, savepoint};
pub use node::{Node, Outage};
pub use operator::Operator;
pub use pki::Pki;
pub use process::Process;
pub use prometheus::Prometheus;
pub use proxy::{Fate, Proxy};
pub use reader::{Reader, Record};
pub use registry::{Registry, library, serializers};
pub use sender::Sender;
pub use soak::{Fault, Gaps, Role, Soak};
pub use sql::SqlCase;
pub use vault::Vault;
pub use workload::{Payments, Planted, assert_same, spellings};

const PATIENCE: Duration = Duration::from_secs(180);

pub fn env(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this through ./dev"))
}

pub fn checkout() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

pub fn culvert() -> PathBuf {
    Path::new(&env("CULVERT_BIN_DIR")).join("culvert")
}

/// Asks until `probe` gives `Ok`. Its last `Err` says how things stood when patience ran out.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match probe() {
            Ok(found) => return found,
            Err(last) => assert!(Instant::now() < deadline, "gave up waiting for {what}: {last}"),
        }
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// For [`wait_for`].
pub fn holds(condition: bool, otherwise: impl std::fmt::Debug) -> Result<(), String> {
    if condition { Ok(()) } else { Err(format!("{otherwise:?}")) }
}

pub fn try_output(command: &mut Command) -> Result<Vec<u8>, String> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    let failure = || format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    if output.status.success() { Ok(output.stdout) } else { Err(failure()) }
}

#[track_caller]
pub fn output(command: &mut Command) -> Vec<u8> {
    try_output(command).unwrap_or_else(|failure| panic!("{failure}"))
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}
