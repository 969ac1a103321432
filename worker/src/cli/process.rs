//! Logging, signals, ports and the runtime.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::fault::Fault;
use crate::kafka::Stop;

/// Well inside a pod's default grace period. Ending at any point is safe, only slower to recover from.
const STOP_WITHIN: Duration = Duration::from_secs(15);

pub(super) fn start_logging(level: Level, as_json: bool) {
    // Libraries log requests and replies at their lower levels, and those can hold keys.
    let filter = Targets::new().with_target("culvert", level).with_default(Level::ERROR);
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let layer = match as_json {
        true => layer.json().flatten_event(true).boxed(),
        false => layer.with_ansi(std::io::stderr().is_terminal()).boxed(),
    };
    tracing_subscriber::registry().with(layer).with(filter).init();
}

/// For storage, key services and the status port. Stages have threads of their own.
pub(super) fn runtime() -> Result<Runtime, Fault> {
    Builder::new_multi_thread().worker_threads(2).enable_all().build().map_err(cannot_start)
}

pub(super) fn stop_on_signal(runtime: &Runtime, stop: Stop) -> Result<(), Fault> {
    let _context = runtime.enter();
    let mut terminate = signal(SignalKind::terminate()).map_err(cannot_start)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(cannot_start)?;
    runtime.spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        stop.request();
        tokio::select! { () = tokio::time::sleep(STOP_WITHIN) => {}, _ = interrupt.recv() => {} }
        tracing::warn!("stopping without a last commit");
        std::process::exit(1);
    });
    Ok(())
}

/// Listens on the first of `addresses` that it can, and returns that.
pub(super) fn serve(
    runtime: &Runtime,
    addresses: &[SocketAddr],
    routes: axum::Router,
) -> Result<SocketAddr, Fault> {
    runtime.block_on(culvert_monitor::serve(addresses, routes)).map_err(cannot_start)
}

fn cannot_start(error: std::io::Error) -> Fault {
    Fault::lasting("StartFailed", error)
}
