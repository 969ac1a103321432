//! What to do next about a job. Pure, so that a test can put it in any situation.

use std::time::Duration;

use culvert_crds::{Phase, StreamJobSpec, StreamJobStatus};
use culvert_plan::digest;
use culvert_plan::protocol::{CONFIG_VERSION, Trouble, WorkerConfig};
use k8s_openapi::jiff::Timestamp;

use super::admit::{Checked, Rules, admit};
use super::observe::{Key, Observed, SeenPod};
use super::{Job, counts};
use crate::conditions::{self, Health, conditions};
use crate::objects::{self, Kind, Object};
use crate::settings::WorkerDefaults;

const REFUSED: &str = "ApplyFailed";

#[derive(Debug, PartialEq)]
pub enum Action {
    Apply(Object),
    DeletePod(String),
    /// Its claim template cannot be changed, so it goes, with its pods and claims, and is made again.
    DeleteStatefulSet(String),
    /// A change to a pod makes the kubelet refresh its mounted files now, and not a minute later.
    TouchPod {
        name: String,
        stamp: String,
    },
}

#[derive(Debug)]
pub struct Decision {
    pub status: StreamJobStatus,
    pub actions: Vec<Action>,
    /// Secrets and workers' troubles are not watched, so every job is looked at again.
    pub look_again: Duration,
}

pub fn decide(job: &Job, seen: &Observed, defaults: &WorkerDefaults, now: Timestamp) -> Decision {
    let mut status = StreamJobStatus { observed_generation: job.generation, ..job.status.clone() };
    let mut actions = Vec::new();
    let admitted = admit(job, seen).map(|(checked, rules)| {
        let config = worker_config(job, checked, rules, seen);
        status.rules_generation = config.rules_generation;
        if seen.applied.contains_key(&Kind::StatefulSet) && seen.claim != objects::claim_name(&checked.plan) {
            actions.push(Action::DeleteStatefulSet(job.owner.name()));
        }
        actions.extend(changed_objects(job, checked, &config, seen, defaults).into_iter().map(Action::Apply));
        checked
    });

    // While objects change, it is not yet known which pods are current.
    let settled = seen.pod_revision.is_some()
        && !actions.iter().any(|it| matches!(it, Action::Apply(it) if it.kind == Kind::StatefulSet));
    let pods = seen.pods.iter().filter(|pod| settled && !pod.terminating);
    let (current, outdated): (Vec<_>, Vec<_>) = pods.partition(|pod| pod.revision == seen.pod_revision);
    let behind: Vec<_> = current
        .iter()
        .filter(|pod| pod.status.as_ref().is_some_and(|it| it.rules_generation < status.rules_generation))
        .collect();
    // A pod that is deleted while a Secret is missing could not come back.
    actions
        .extend(outdated.iter().filter(|_| admitted.is_ok()).map(|pod| Action::DeletePod(pod.name.clone())));
    actions.extend(
        behind
            .iter()
            .map(|pod| Action::TouchPod { name: pod.name.clone(), stamp: now.as_second().to_string() }),
    );
    status.ready_workers =
        current.iter().filter(|pod| pod.status.as_ref().is_some_and(|it| it.ready)).count() as i32;
    status.has_run |= status.ready_workers > 0;

    let (phase, health, why) = match (admitted, current.iter().find_map(|pod| trouble_of(pod))) {
        (Err(why), _) if !seen.applied.contains_key(&Kind::StatefulSet) => {
            (Phase::Pending, Health::Stalled, why)
        }
        (Err(Trouble { reason, message }), _) => {
            let message = format!("{message}. The workers keep the last accepted spec and rules");
            (Phase::Degraded, Health::Stalled, Trouble { reason, message })
        }
        (Ok(_), Some(why)) => (Phase::Degraded, Health::Stalled, why),
        (Ok(checked), None) if status.ready_workers != checked.plan.workers || !outdated.is_empty() => {
            let (ready, wanted, name) = (status.ready_workers, checked.plan.workers, job.owner.name());
            let message = format!(
                "{ready} of {wanted} workers are ready; if this lasts, see the events of the StatefulSet `{name}` and its pods"
            );
            (Phase::Starting, Health::Reconciling, Trouble::new("WorkersStarting", message))
        }
        (Ok(_), None) if !behind.is_empty() => (
            Phase::Running,
            Health::Reconciling,
            Trouble::new("RulesChanging", "the workers are taking the new rules"),
        ),
        (Ok(_), None) => (
            Phase::Running,
            Health::Ready,
            Trouble::new("Running", "all workers run the current spec and rules"),
        ),
    };
    // A refusal stands until a retry has worked. Otherwise each retry would write status twice.
    let was_refused = conditions::ready(&job.status.conditions).is_some_and(|ready| ready.reason == REFUSED);
    if !(was_refused && job.status.observed_generation == job.generation && !actions.is_empty()) {
        status.phase = Some(phase);
        status.conditions = conditions(health, &why, job.generation, &job.status.conditions, now);
    }
    counts::update(&mut status, job, seen, now);
    let look_again = match health {
        Health::Reconciling => Duration::from_secs(1),
        Health::Stalled => Duration::from_secs(5),
        Health::Ready => Duration::from_secs(10),
    };
    Decision { status, actions, look_again }
}

/// The status after the API server has refused an action.
pub fn refused(job: &Job, status: &StreamJobStatus, error: &kube::Error, now: Timestamp) -> StreamJobStatus {
    let cause = match error {
        kube::Error::Api(reply) => reply.message.clone(),
        other => other.to_string(),
    };
    let why = Trouble::new(REFUSED, format!("Kubernetes refused one of the job's objects: {cause}"));
    let conditions = conditions(Health::Stalled, &why, job.generation, &status.conditions, now);
    StreamJobStatus {
        phase: Some(if status.has_run { Phase::Degraded } else { Phase::Pending }),
        conditions,
        ..status.clone()
    }
}

fn worker_config(job: &Job, checked: &Checked, rules: Rules, seen: &Observed) -> WorkerConfig {
    // The count of workers is left out, so that changing it restarts none.
    let spec = StreamJobSpec { parallelism: None, ..checked.spec.clone() };
    let reported = seen.pods.iter().filter_map(|pod| Some(pod.status.as_ref()?.rules_generation));
    let in_use = reported.max().unwrap_or_default();
    let rules_generation = match &seen.config {
        Some(config) if config.rules == rules.specs && config.materials == rules.materials => {
            config.rules_generation
        }
        Some(config) => config.rules_generation.max(in_use).saturating_add(1),
        None if seen.pods.is_empty() => job.status.rules_generation.max(1),
        None => job.status.rules_generation.max(in_use).saturating_add(1),
    };
    WorkerConfig {
        version: CONFIG_VERSION,
        job: job.owner.job.clone(),
        // A pod's mounts cannot change, so other dictionaries or keys need other pods.
        revision: digest(&(&spec, Vec::from_iter(rules.materials.keys()))),
        spec,
        rules: rules.specs,
        materials: rules.materials,
        rules_generation,
    }
}

/// In the order that pods need them.
fn changed_objects(
    job: &Job,
    checked: &Checked,
    config: &WorkerConfig,
    seen: &Observed,
    defaults: &WorkerDefaults,
) -> Vec<Object> {
    let (owner, plan) = (&job.owner, &checked.plan);
    let mut objects = Vec::new();
    if let (Key::Generated(key), Some(state)) = (&seen.key, plan.state.as_ref()) {
        objects.push(objects::key_secret(owner, &state.master_key, key));
    }
    objects.extend([
        objects::config_map(owner, config),
        objects::service(owner),
        objects::stateful_set(owner, plan, config, defaults),
    ]);
    objects.retain(|object| {
        let edited = match object.kind {
            Kind::ConfigMap => seen.config.as_ref() != Some(config),
            Kind::StatefulSet => seen.replicas != Some(plan.workers.into()),
            Kind::Secret | Kind::Service => false,
        };
        edited || seen.applied.get(&object.kind) != Some(&object.digest)
    });
    objects
}

fn trouble_of(pod: &SeenPod) -> Option<Trouble> {
    let trouble = pod.stuck.as_ref().or(pod.status.as_ref().and_then(|status| status.troubles.first()))?;
    Some(Trouble::new(&trouble.reason, format!("{}: {}", pod.name, trouble.message)))
}
