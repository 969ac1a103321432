//! Every change that a user can make to a running job, on the cluster and under load.

mod gitops;
mod lists;
mod rules;
mod savepoints;
mod scaling;
mod sql;
mod upgrades;

use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use culvert_e2e::*;
use serde_json::json;

const JOB: &str = "streamjob/spend";
/// A few hundred events a second, as several jobs share two cores.
const BATCH: usize = 60;

static CLUSTER: RwLock<()> = RwLock::new(());

fn beside_others() -> RwLockReadGuard<'static, ()> {
    CLUSTER.read().unwrap_or_else(PoisonError::into_inner)
}

/// For a test that disturbs the operator, or must not be disturbed.
fn alone() -> RwLockWriteGuard<'static, ()> {
    CLUSTER.write().unwrap_or_else(PoisonError::into_inner)
}

/// The ledger's job, which has two stateful steps, in a namespace of its own.
struct Running {
    cluster: Namespace,
    ledger: Ledger,
    manifest: Manifest,
    broker: Broker,
    id: String,
}

impl Running {
    fn prepare(name: &'static str, workers: i32) -> Running {
        let (cluster, (ledger, broker)) = (Namespace::create(name), Ledger::new(name, 4));
        let mut manifest = ledger.manifest.clone();
        manifest.spec_mut()["parallelism"] = json!({"workers": workers});
        manifest.spec_mut()["state"]["checkpoint"] = json!({"interval": "10s"});
        Running { id: cluster.id("spend"), cluster, ledger, manifest, broker }
    }

    fn start(name: &'static str, workers: i32) -> (Running, Feeder) {
        let job = Running::prepare(name, workers);
        let feeder = job.ledger.feed_from(0, BATCH);
        job.cluster.apply(&job.manifest);
        job.cluster.kubectl(&["wait", "--for=condition=Ready", "--timeout=180s", JOB]).unwrap();
        job.ledger.wait_for_results();
        (job, feeder)
    }

    /// Applies an edit, and waits until it runs and results flow.
    #[track_caller]
    fn change(&mut self, edit: impl FnOnce(&mut serde_json::Value)) {
        edit(self.manifest.spec_mut());
        self.cluster.apply(&self.manifest);
        self.flows();
    }

    #[track_caller]
    fn flows(&self) {
        self.cluster.wait_for_reason(JOB, "Running");
        self.ledger.wait_for_results();
    }

    /// Applies an edit that is not kept, and gives the message that comes with this reason.
    #[track_caller]
    fn attempt(&self, reason: &str, edit: impl FnOnce(&mut serde_json::Value)) -> String {
        let mut manifest = self.manifest.clone();
        edit(manifest.spec_mut());
        self.cluster.apply(&manifest);
        self.cluster.wait_for_reason(JOB, reason)
    }

    fn delete(&self) {
        self.cluster.kubectl(&["delete", JOB]).unwrap();
        wait_for("its pods to go", || holds(self.cluster.get("pods")["items"][0].is_null(), "some remain"));
    }
}
