//! The MaskingRule controller: it says on each rule whether it was accepted, and how often it matches.

use std::sync::Arc;
use std::time::Duration;

use culvert_crds::{MaskingRule, MaskingRuleStatus, RuleStatus, StreamJobStatus};
use culvert_plan::protocol::Trouble;
use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use kube::api::DynamicObject;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::reflector::Store;
use kube::{Api, ResourceExt};

use crate::acceptance;
use crate::cluster::{Cluster, status_of, untyped};
use crate::conditions::{Health, conditions};

/// Its dictionaries, its key and its jobs' counts are not watched.
const LOOK_AGAIN: Duration = Duration::from_secs(10);

pub async fn run(cluster: Arc<Cluster>, jobs: Store<DynamicObject>) {
    let kind = untyped::<MaskingRule>();
    Controller::new_with(Api::all_with(cluster.client.clone(), &kind), Default::default(), kind)
        .shutdown_on_signal()
        .run(
            |rule, cluster| reconcile(rule, cluster, jobs.clone()),
            |_, _, _| Action::requeue(LOOK_AGAIN),
            cluster,
        )
        .for_each(crate::job::log_failure)
        .await;
}

async fn reconcile(
    rule: Arc<DynamicObject>,
    cluster: Arc<Cluster>,
    jobs: Store<DynamicObject>,
) -> kube::Result<Action> {
    let namespace = rule.namespace().unwrap_or_default();
    let (health, why) = match acceptance::judge(&cluster, &namespace, &rule.data["spec"]).await? {
        Ok(_) => (Health::Ready, Trouble::new("Valid", "the rules are valid, and no test fails")),
        Err(why) => (
            Health::Stalled,
            Trouble::new(&why.reason, format!("{}. Running jobs keep the last accepted rules", why.message)),
        ),
    };
    let before: MaskingRuleStatus = status_of(&rule);
    let generation = rule.metadata.generation.unwrap_or_default();
    let neighbours = jobs.state().into_iter().filter(|job| job.metadata.namespace == rule.metadata.namespace);
    let counts = neighbours.flat_map(|job| status_of::<StreamJobStatus>(&job).rules);
    let after = MaskingRuleStatus {
        observed_generation: generation,
        rules: sums(counts.filter(|it| it.masking_rule == rule.name_any())),
        conditions: conditions(health, &why, generation, &before.conditions, Timestamp::now()),
    };
    cluster.report(&untyped::<MaskingRule>(), &rule, [&before, &after], |status| &status.conditions).await?;
    Ok(Action::requeue(LOOK_AGAIN))
}

fn sums(counts: impl Iterator<Item = RuleStatus>) -> Vec<RuleStatus> {
    let mut sums: Vec<_> = counts.collect();
    sums.sort_by(|a, b| (&a.name, &a.revision).cmp(&(&b.name, &b.revision)));
    sums.dedup_by(|next, sum| {
        let same = next.revision == sum.revision;
        if same {
            sum.records = sum.records.saturating_add(next.records);
            sum.matches = sum.matches.saturating_add(next.matches);
            sum.never_matched &= next.never_matched;
        }
        same
    });
    sums
}
