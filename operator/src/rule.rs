//! The MaskingRule controller: it says on each rule whether it is valid.

use std::sync::Arc;
use std::time::Duration;

use culvert_crds::{MaskingRule, MaskingRuleSpec, MaskingRuleStatus};
use culvert_plan::protocol::Trouble;
use culvert_plan::{Problem, compile_rules, read_strictly};
use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::DynamicObject;
use kube::runtime::controller::{Action, Controller};

use crate::cluster::{Cluster, status_of, untyped};
use crate::conditions::{Health, conditions};

const RETRY_AFTER: Duration = Duration::from_secs(5);

pub fn accept(spec: &serde_json::Value) -> Result<MaskingRuleSpec, Problem> {
    let spec = read_strictly("spec", spec)?;
    compile_rules(&spec).map(|_| spec)
}

pub async fn run(cluster: Arc<Cluster>) {
    let kind = untyped::<MaskingRule>();
    Controller::new_with(Api::all_with(cluster.client.clone(), &kind), Default::default(), kind)
        .shutdown_on_signal()
        .run(reconcile, |_, _, _| Action::requeue(RETRY_AFTER), cluster)
        .for_each(crate::job::log_failure)
        .await;
}

async fn reconcile(rule: Arc<DynamicObject>, cluster: Arc<Cluster>) -> kube::Result<Action> {
    let (health, why) = match accept(&rule.data["spec"]) {
        Ok(_) => (Health::Ready, Trouble::new("Valid", "the rules are valid")),
        Err(problem) => (Health::Stalled, Trouble::new("InvalidRule", problem)),
    };
    let before: MaskingRuleStatus = status_of(&rule);
    let generation = rule.metadata.generation.unwrap_or_default();
    let after = MaskingRuleStatus {
        observed_generation: generation,
        conditions: conditions(health, &why, generation, &before.conditions, Timestamp::now()),
    };
    cluster.report(&untyped::<MaskingRule>(), &rule, [&before, &after], |status| &status.conditions).await?;
    Ok(Action::await_change())
}
