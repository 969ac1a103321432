//! Decides whether a job's spec may reach its workers. Pure.

use std::collections::BTreeSet;

use culvert_crds::StreamJobSpec;
use culvert_plan::protocol::{MOUNT_ROOT, Trouble};
use culvert_plan::rules::{Rules, Source, check_masks, sources};
use culvert_plan::{JobName, Plan, Problem, RestoreSource, Storage, check_job, digest, read_spec};

use super::Job;
use super::observe::Observed;

pub struct Checked {
    /// Without what can change while the same pods run.
    pub spec: StreamJobSpec,
    pub plan: Plan,
    /// What was taken out.
    pub settings: serde_json::Value,
}

/// A spec that has all that it needs.
pub struct Desired<'a> {
    pub checked: &'a Checked,
    /// Of all that takes other pods to change. A pod's mounts cannot, so it covers where dictionaries and keys are.
    pub digest: String,
    /// As last applied, whatever their canaries say.
    pub newest: Rules,
}

pub fn materials(rules: &Rules) -> BTreeSet<Source> {
    rules.specs.values().flat_map(sources).collect()
}

/// The offline checks, and those that only a cluster needs.
pub fn check(name: &JobName, spec: &serde_json::Value) -> Result<Checked, Trouble> {
    let checked = read_spec(spec).and_then(|mut spec| {
        let plan = check_job(name, &spec)?;
        plan.check_for_kafka()?;
        let savepoints = spec.state.as_mut().and_then(|state| state.savepoints.take());
        let (parallelism, suspend, upgrade) = (spec.parallelism.take(), spec.suspend.take(), spec.upgrade.take());
        let settings = serde_json::json!({"parallelism": parallelism, "suspend": suspend, "upgrade": upgrade, "savepoints": savepoints});
        cluster_problem(&plan).map_or(Ok(Checked { spec, plan, settings }), Err)
    });
    checked.map_err(|problem| Trouble::new("InvalidSpec", problem))
}

fn cluster_problem(plan: &Plan) -> Option<Problem> {
    let (state, audit) = (plan.state.as_ref(), plan.audit.as_ref());
    let storages = state
        .map(|it| ("spec.state.storage", &it.storage))
        .into_iter()
        .chain(audit.map(|it| ("spec.audit.storage", &it.storage)));
    for (field, storage) in storages {
        match storage {
            Storage::Folder { claim_name: None, .. } => {
                return Some(
                    Problem::new("claimName", "file:// needs a volume that all workers share").under(field),
                );
            }
            Storage::Folder { path, .. } if path.starts_with(MOUNT_ROOT) => {
                return Some(
                    Problem::new("url", format!("{MOUNT_ROOT} holds the worker's own files")).under(field),
                );
            }
            _ => {}
        }
    }
    let (storage @ Storage::Folder { path, .. }, RestoreSource::Url(url)) =
        (&state?.storage, &plan.restore()?.from)
    else {
        return None;
    };
    let is_inside =
        matches!(storage.at(url), Ok(Storage::Folder { path: inner, .. }) if inner.starts_with(path));
    (!is_inside).then(|| {
        Problem::new(
            "spec.state.restoreFrom.url",
            "must lie under state.storage.url, as workers mount nothing else",
        )
    })
}

/// Master keys change under running pods, as long as those have the mounts for it.
fn revision_digest(Checked { spec, plan, .. }: &Checked, rules: &Rules) -> String {
    let mut spec = serde_json::json!(spec);
    ["/state/encryption", "/audit/encryption"]
        .into_iter()
        .for_each(|field| drop(spec.pointer_mut(field).map(serde_json::Value::take)));
    digest(&(spec, plan.secrets(), plan.needs_pod_token(), Vec::from_iter(rules.materials.keys())))
}

/// Whether two ids would share a topic, a group or a transactional id.
pub fn ids_clash(one: &str, other: &str) -> bool {
    let extends = |long: &str, short: &str| {
        long.strip_prefix(short).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    extends(one, other) || extends(other, one)
}

pub fn admit<'a>(job: &'a Job, seen: &Observed) -> Result<Desired<'a>, Trouble> {
    let checked = job.checked.as_ref().map_err(Clone::clone)?;
    let (plan, mut newest) = (&checked.plan, Rules::default());
    for name in plan.rule_names() {
        let missing = || {
            Trouble::new(
                "RuleMissing",
                format!("the MaskingRule `{name}` does not exist in this namespace; apply it"),
            )
        };
        let accepted =
            seen.rules.get(name).ok_or_else(missing)?.as_ref().map_err(|Trouble { reason, message }| {
                Trouble::new(reason, format!("the MaskingRule `{name}` was not accepted: {message}"))
            })?;
        newest.adopt(name, &accepted.rules);
    }
    check_masks(plan, &newest.specs).map_err(|problem| Trouble::new("InvalidSpec", problem))?;
    for secret in plan.secrets() {
        if seen.missing_secrets.contains(&secret.name) {
            let message = format!("the Secret `{}` does not exist in this namespace; create it", secret.name);
            return Err(Trouble::new("SecretMissing", message));
        }
        seen.secrets.check(plan, secret).map_err(|error| Trouble::new("InvalidSecret", error))?;
    }
    if let Some(object) = &seen.foreign {
        return Err(Trouble::new(
            "NameTaken",
            format!("the {object} is not this job's; remove it, or rename the job"),
        ));
    }
    if seen.is_id_taken {
        // The other job may be another tenant's, so it is not named.
        let message = format!(
            "the id `{}` is, starts or continues that of another StreamJob, or a default one; apply this one with another spec.id",
            plan.id
        );
        return Err(Trouble::new("IdTaken", message));
    }
    Ok(Desired { checked, digest: revision_digest(checked, &newest), newest })
}
