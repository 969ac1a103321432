//! The `culvert-operator` binary. It turns StreamJobs into workers, and never connects to Kafka.

mod acceptance;
mod cluster;
mod conditions;
mod control;
mod job;
mod leader;
mod lists;
mod metrics;
mod objects;
mod rule;
mod savepoint;
mod settings;
mod web;

use std::sync::Arc;

use clap::Parser;
use culvert_crds::Savepoint;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::cluster::Cluster;
use crate::settings::Settings;

/// Runs Culvert's controllers.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// The workers' defaults and other settings, as JSON. The chart makes it from its values
    #[arg(long, env = "CULVERT_SETTINGS", value_parser = Settings::parse)]
    settings: Settings,
    /// The Lease, in the operator's own namespace, that its replicas elect a leader with
    #[arg(long, env = "CULVERT_LEASE", default_value = "culvert-operator")]
    lease: String,
    /// The name of this replica's pod
    #[arg(long, env = "HOSTNAME")]
    identity: String,
    /// How much to log: error, warn, info or debug
    #[arg(long, env = "CULVERT_LOG", default_value = "info")]
    log: Level,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> anyhow::Result<()> {
    let Cli { settings, lease, identity, log } = Cli::parse();
    // At their lower levels, libraries log the replies that they get, and those can be Secrets.
    let filter = Targets::new().with_target("culvert", log).with_default(Level::ERROR);
    let json = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_current_span(false)
        .with_span_list(false);
    tracing_subscriber::registry().with(json).with(filter).init();

    let cluster = Arc::new(Cluster::connect(settings, &identity).await?);
    web::start(cluster.clone()).await?;
    tracing::info!("started");
    let controllers = async {
        cluster.metrics.lead();
        let (savepoints, savepoint_changes) = control::cached(cluster.watched::<Savepoint>(), ());
        let (jobs, job_controller) = job::start(cluster.clone(), savepoints, savepoint_changes);
        tokio::join!(
            job_controller,
            rule::run(cluster.clone(), jobs.clone()),
            savepoint::run(cluster.clone(), jobs)
        );
    };
    leader::lead(cluster.client.clone(), &lease, &identity, controllers).await
}
