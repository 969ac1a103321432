//! The MaskingRule controller: it says on each rule whether it was accepted, and how often it matches.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use culvert_crds::{MaskingRule, MaskingRuleStatus, RuleGeneration, RuleStatus, RuleUser, StreamJobStatus};
use culvert_plan::protocol::Trouble;
use culvert_plan::rules::remarks;
use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::reflector::Store;

use crate::acceptance;
use crate::cluster::{Cluster, status_of, untyped};
use crate::conditions::{Health, conditions};
use crate::control::{cached, log_failure, never_fails};

/// Its dictionaries, its key and its jobs' counts are not watched.
const LOOK_AGAIN: Duration = Duration::from_secs(10);

pub async fn run(cluster: Arc<Cluster>, jobs: Store<DynamicObject>) {
    let kind = untyped::<MaskingRule>();
    let (rules, changes) = cached(cluster.watched_untyped(&kind), kind.clone());
    let pass = |rule: Arc<DynamicObject>, cluster: Arc<Cluster>| {
        let jobs = jobs.clone();
        async move { cluster.pass("MaskingRule", &*rule, reconcile(&rule, &cluster, &jobs)).await }
    };
    Controller::for_stream_with(changes, rules, kind)
        .run(pass, never_fails, cluster)
        .for_each(log_failure)
        .await;
}

async fn reconcile(
    rule: &DynamicObject,
    cluster: &Cluster,
    jobs: &Store<DynamicObject>,
) -> kube::Result<Action> {
    // Otherwise it would first report that no job uses the rule.
    jobs.wait_until_ready().await.ok();
    let (_turn, name) = (cluster.turn().await, rule.name_any());
    let (health, why) = match acceptance::judge(cluster, rule).await? {
        Ok(accepted) => {
            let remarks =
                accepted.rules.specs.values().flat_map(remarks).take(3).map(|it| format!(". But {it}"));
            let message = format!("the rules are valid, and no test fails{}", String::from_iter(remarks));
            (Health::Ready, Trouble::new("Valid", message))
        }
        Err(why) => (
            Health::Stalled,
            Trouble::new(&why.reason, format!("{}. Running jobs keep the last accepted rules", why.message)),
        ),
    };
    let before: MaskingRuleStatus = status_of(rule);
    let generation = rule.metadata.generation.unwrap_or_default();
    let runs_it = |job: &&Arc<DynamicObject>| {
        let mut running = job.data["status"]["maskingRules"].as_array().into_iter().flatten();
        job.metadata.namespace == rule.metadata.namespace && running.any(|it| it["name"] == name)
    };
    let users = BTreeMap::from_iter(
        jobs.state().iter().filter(runs_it).map(|job| (job.name_any(), status_of::<StreamJobStatus>(job))),
    );
    let user = |(job, status): (&String, &StreamJobStatus)| {
        let on_trial = RuleGeneration { name: name.clone(), generation };
        Some(RuleUser {
            name: job.clone(),
            generation: status.masking_rules.iter().find(|it| it.name == name)?.generation,
            canary: status
                .canary
                .as_ref()
                .filter(|it| it.masking_rules.contains(&on_trial))
                .map(|it| it.phase),
        })
    };
    let after = MaskingRuleStatus {
        observed_generation: generation,
        jobs: users.iter().filter_map(user).collect(),
        rules: sums(users.into_values().flat_map(|job| job.rules).filter(|it| it.masking_rule == name)),
        conditions: conditions(health, &why, generation, &before.conditions, Timestamp::now()),
    };
    if after != before {
        cluster
            .report(&untyped::<MaskingRule>(), &rule.metadata, [&before, &after], |status| &status.conditions)
            .await?;
    }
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
            for (sum, next) in sum.paths.iter_mut().zip(&next.paths) {
                sum.matches = sum.matches.saturating_add(next.matches);
                sum.never_matched &= next.never_matched;
            }
        }
        same
    });
    sums
}
