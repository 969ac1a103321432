//! Decides whether a job's spec may reach its workers. Pure.

use std::collections::BTreeMap;

use culvert_crds::StreamJobSpec;
use culvert_plan::protocol::{MOUNT_ROOT, Trouble};
use culvert_plan::rules::{RuleSpecs, check_masks};
use culvert_plan::{JobName, MasterKey, Plan, Problem, Storage, check_job, read_spec};

use super::Job;
use super::observe::{Key, Observed};
use crate::settings::Settings;

pub struct Checked {
    pub spec: StreamJobSpec,
    pub plan: Plan,
}

/// A job's MaskingRules, and the digests of what they read.
#[derive(Default)]
pub struct Rules {
    pub specs: RuleSpecs,
    pub materials: BTreeMap<String, String>,
}

/// The offline checks, and those that only a cluster needs.
pub fn check(name: &JobName, spec: &serde_json::Value, settings: &Settings) -> Result<Checked, Trouble> {
    let checked = read_spec(spec).and_then(|spec| {
        let plan = check_job(name, &spec)?;
        plan.check_for_kafka()?;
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

/// The job's rules, if it has all that it needs and its state can follow.
pub fn admit<'a>(job: &'a Job, seen: &Observed) -> Result<(&'a Checked, Rules), Trouble> {
    let checked = job.checked.as_ref().map_err(Clone::clone)?;
    let plan = &checked.plan;
    let running = seen
        .config
        .as_ref()
        .filter(|_| job.status.has_run)
        .and_then(|config| check_job(&config.job, &config.spec).ok());
    if let Some(change) = running.and_then(|running| plan.state_conflict(&running)) {
        let message = format!(
            "the job's state cannot follow this change: {change}; undo it, or apply it as a new StreamJob"
        );
        return Err(Trouble::new("IncompatibleChange", message));
    }
    let mut rules = Rules::default();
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
        rules.specs.insert(name.to_owned(), accepted.spec.clone());
        rules.materials.extend(accepted.materials.clone());
    }
    check_masks(plan, &rules.specs).map_err(|problem| Trouble::new("InvalidSpec", problem))?;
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
        _ => Ok((checked, rules)),
    }
}
