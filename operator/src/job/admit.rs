//! Decides whether a job's spec may reach its workers. Pure.

use std::collections::BTreeSet;

use culvert_crds::StreamJobSpec;
use culvert_plan::protocol::{MOUNT_ROOT, Trouble};
use culvert_plan::rules::{Rules, Source, check_masks, sources};
use culvert_plan::{JobName, MasterKey, Plan, Problem, RestoreSource, Storage, check_job, digest, read_spec};

use super::Job;
use super::observe::{Key, Observed};
use crate::settings::Settings;

pub struct Checked {
    /// Without what can change while the same pods run.
    pub spec: StreamJobSpec,
    pub plan: Plan,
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
pub fn check(name: &JobName, spec: &serde_json::Value, settings: &Settings) -> Result<Checked, Trouble> {
    let checked = read_spec(spec).and_then(|mut spec| {
        let plan = check_job(name, &spec)?;
        plan.check_for_kafka()?;
        (spec.parallelism, spec.suspend, spec.upgrade) = (None, None, None);
        spec.state.iter_mut().for_each(|state| state.savepoints = None);
        cluster_problem(&plan, settings).map_or(Ok(Checked { spec, plan }), Err)
    });
    checked.map_err(|problem| Trouble::new("InvalidSpec", problem))
}

fn cluster_problem(plan: &Plan, settings: &Settings) -> Option<Problem> {
    let state = plan.state.as_ref()?;
    match (&state.storage, &state.master_key) {
        (Storage::Folder { claim_name: None, .. }, _) => Some(Problem::new(
            "spec.state.storage.claimName",
            "file:// needs a volume that all workers share",
        )),
        (Storage::Folder { path, .. }, _) if path.starts_with(MOUNT_ROOT) => {
            Some(Problem::new("spec.state.storage.url", format!("{MOUNT_ROOT} holds the worker's own files")))
        }
        (Storage::Folder { path, .. }, _)
            if state.restore.as_ref().is_some_and(|restore| match &restore.from {
                RestoreSource::Url(url) => !matches!(state.storage.at(url), Ok(Storage::Folder { path: inner, .. }) if inner.starts_with(path)),
                RestoreSource::Savepoint(_) => false,
            }) =>
        {
            Some(Problem::new("spec.state.restoreFrom.url", "must lie under state.storage.url, as workers mount nothing else"))
        }
        // Requests signed by the operator could be replayed by whoever runs the endpoint.
        (_, MasterKey::AwsKms(kms))
            if kms.credentials.is_none()
                && kms.endpoint.as_ref().is_some_and(|url| !settings.allowed_kms_endpoints.contains(url)) =>
        {
            let message =
                "needs `credentials` of the job's own, or an entry in the chart's allowedKmsEndpoints";
            Some(Problem::new("spec.state.encryption.awsKms.endpoint", message))
        }
        _ => None,
    }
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
    match &seen.key {
        Key::Failed(cause) => Err(Trouble::new("KeyUnavailable", cause)),
        _ => Ok(Desired {
            checked,
            digest: digest(&(&checked.spec, Vec::from_iter(newest.materials.keys()))),
            newest,
        }),
    }
}
