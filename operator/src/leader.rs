//! Lets one replica work at a time.

use std::time::Duration;

use anyhow::{Context, bail};
use kube::Client;
use kube_lease_manager::LeaseManagerBuilder;
use tokio::signal::unix::{SignalKind, signal};

const LEASE_SECONDS: u64 = 15;
/// It is renewed so long before it runs out.
const GRACE_SECONDS: u64 = 10;
const RELEASE_WITHIN: Duration = Duration::from_secs(3);

/// Runs `work` once this replica leads, until a signal. Work may be cut off at any point.
///
/// A leader that is frozen past its lease can overlap with the next. Every pass writes a status
/// that is conditional on what it has read before it acts, so the two still agree on each step.
pub async fn lead(
    client: Client,
    lease: &str,
    identity: &str,
    work: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let manager = LeaseManagerBuilder::new(client.clone(), lease)
        .with_namespace(client.default_namespace())
        .with_identity(identity)
        .with_duration(LEASE_SECONDS)
        .with_grace(GRACE_SECONDS);
    let (mut leads, election) =
        manager.build().await.context("could not read or create the Lease")?.watch().await;
    let term = async {
        leads.wait_for(|leads| *leads).await.ok();
        tracing::info!("leading");
        tokio::select! { () = work => {}, _ = leads.wait_for(|leads| !*leads) => {} }
    };
    tokio::select! {
        () = term => bail!("this replica has lost the lead"),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    // That releases the lease, so that the next leader need not wait for it to run out.
    drop(leads);
    tokio::time::timeout(RELEASE_WITHIN, election).await.ok();
    Ok(())
}
