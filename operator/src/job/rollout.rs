//! Which rules a job is to run: edits go live at once, or after their canary.

use culvert_crds::{CanaryPhase, CanaryStatus, RuleGeneration};
use culvert_plan::protocol::{Trial, TrialCounts};
use culvert_plan::rules::{CanaryLimits, Rules, check_masks, sources};
use culvert_plan::upgrade::{Version, masking_change};
use culvert_plan::{Plan, digest};

use super::decide::Pass;
use super::observe::Stored;

#[derive(Default)]
pub(super) struct Rollout {
    /// Of every rule that the job names or runs: the newest that is accepted, and has passed any canary.
    cleared: Rules,
    /// Edits that have not, with the trial's id and share while it runs.
    guarded: Rules,
    trial: Option<(String, u32)>,
}

impl Rollout {
    pub fn rules_for(&self, plan: &Plan) -> Rules {
        Rules::pick(plan.rule_names(), |_| [&self.cleared; 2])
    }

    /// As far as a running revision can take them. The rest is for an upgrade to bring, or to refuse.
    pub fn rules_within(&self, stored: &Stored) -> Rules {
        let (plan, mut rules) = (&stored.plan, stored.config.rules.clone());
        for name in plan.rule_names() {
            let next = Rules::pick(plan.rule_names(), |it| {
                [if it == name { &self.cleared } else { &rules }, &rules]
            });
            let keeps_state =
                masking_change(Version { plan, rules: &rules }, Version { plan, rules: &next }).is_none();
            if keeps_state && fits(stored, &next) {
                rules = next;
            }
        }
        rules
    }

    pub fn trial_for(&self, stored: &Stored, in_use: &Rules) -> Option<Trial> {
        let (id, percent) = self.trial.clone()?;
        let rules = Rules::pick(stored.plan.rule_names(), |_| [&self.guarded, in_use]);
        fits(stored, &rules).then_some(Trial { id, percent, rules })
    }
}

fn fits(stored: &Stored, rules: &Rules) -> bool {
    rules.materials.keys().all(|path| stored.workload.materials.contains(path))
        && check_masks(&stored.plan, &rules.specs).is_ok()
}

pub(super) fn generations(rules: &Rules) -> Vec<RuleGeneration> {
    rules
        .generations
        .iter()
        .map(|(name, &generation)| RuleGeneration { name: name.clone(), generation })
        .collect()
}

impl Pass<'_> {
    pub(super) fn roll_out(&mut self) -> Rollout {
        let in_use = self.running().map(|stored| stored.config.rules.clone()).unwrap_or_default();
        let (mut accepted, mut guarded, mut limits) = (Rules::default(), Rules::default(), None);
        for (name, rule) in
            self.seen.rules.iter().filter_map(|(name, rule)| Some((name, rule.as_ref().ok()?)))
        {
            accepted.adopt(name, &rule.rules);
            let is_edit = in_use.revision(name).is_some_and(|old| Some(old) != rule.rules.revision(name));
            if let Some(own) = rule.canary.filter(|_| is_edit && self.status.has_run) {
                guarded.adopt(name, &rule.rules);
                limits = Some(limits.map_or(own, |others| own.strictest(others)));
            }
        }
        // A dictionary or key has one content in a pod, so all rules that share an edited one wait together.
        let edited = Vec::from_iter(
            guarded
                .materials
                .clone()
                .into_iter()
                .filter(|(path, it)| in_use.materials.get(path).is_some_and(|old| old != it)),
        );
        for (name, spec) in accepted.specs.iter().filter(|(name, _)| in_use.specs.contains_key(*name)) {
            if sources(spec).iter().any(|source| edited.iter().any(|(path, _)| *path == source.path())) {
                guarded.adopt(name, &accepted);
            }
        }
        match limits {
            Some(limits) => self.judge_canary(&guarded, limits),
            None => drop(self.status.canary.take_if(|canary| canary.phase != CanaryPhase::Promoted)),
        }
        let canary = self.status.canary.as_ref();
        if canary.is_some_and(|canary| canary.phase == CanaryPhase::Promoted) {
            guarded = Rules::default();
        }
        let names = accepted.specs.keys().chain(in_use.specs.keys()).map(String::as_str);
        let cleared = Rules::pick(names, |name| {
            [if guarded.specs.contains_key(name) { &in_use } else { &accepted }, &in_use]
        });
        let trial = canary
            .filter(|canary| canary.phase == CanaryPhase::Running)
            .map(trial_id)
            .zip(limits.map(|it| it.percent));
        Rollout { cleared, guarded, trial }
    }

    fn judge_canary(&mut self, guarded: &Rules, limits: CanaryLimits) {
        let digest = digest(&(guarded, limits));
        let mut canary =
            self.status.canary.take().filter(|it| it.digest == digest).unwrap_or_else(|| CanaryStatus {
                digest,
                masking_rules: generations(guarded),
                phase: CanaryPhase::Running,
                since: self.time(),
                duration_seconds: limits.duration.as_secs().cast_signed(),
                min_records: limits.min_records.into(),
                records: 0,
                exposed: 0,
                rejected: 0,
                time_percent: 0,
                message: String::new(),
            });
        if canary.phase == CanaryPhase::Running {
            let (id, mut sum) = (trial_id(&canary), TrialCounts::default());
            self.reports().filter(|worker| worker.trial.id == id).for_each(|worker| sum.add(&worker.trial));
            // A worker that restarts counts from zero, and what it had found must not be forgotten.
            let counted = [
                (&mut canary.records, sum.records),
                (&mut canary.exposed, sum.exposed),
                (&mut canary.rejected, sum.rejected),
            ];
            counted
                .into_iter()
                .for_each(|(figure, now)| *figure = (*figure).max(now.try_into().unwrap_or(i64::MAX)));
            if sum.nanos[0] > 0 {
                canary.time_percent = (100.0 * sum.nanos[1] as f64 / sum.nanos[0] as f64) as i64;
            }
            (canary.phase, canary.message) =
                verdict(&canary, limits, self.age(&canary.since) >= limits.duration);
        }
        self.status.canary = Some(canary);
    }
}

fn trial_id(canary: &CanaryStatus) -> String {
    digest(&(&canary.digest, canary.since.0.as_second()))
}

fn verdict(canary: &CanaryStatus, limits: CanaryLimits, is_over: bool) -> (CanaryPhase, String) {
    let CanaryStatus { records, exposed, rejected, time_percent, .. } = *canary;
    let held_back = |finding: String, limit: &str| {
        (
            CanaryPhase::HeldBack,
            format!("{finding}; mend the rule or, if that is meant, raise canary.{limit}"),
        )
    };
    if exposed > limits.max_exposed.into() {
        held_back(
            format!("in {exposed} of {records} records it showed a value that the rules in use hide"),
            "maxExposed",
        )
    } else if rejected > limits.max_rejected.into() {
        held_back(
            format!("it rejected {rejected} of {records} records that the rules in use accept"),
            "maxRejected",
        )
    } else if !is_over {
        (CanaryPhase::Running, "it is being tried on live records".to_owned())
    } else if records < limits.min_records.into() {
        let needed = limits.min_records;
        (
            CanaryPhase::Running,
            format!(
                "it waits until it has been tried on {needed} records; to go on without, lower canary.minRecords"
            ),
        )
    } else if time_percent > limits.max_time_percent.into() {
        held_back(format!("it took {time_percent}% of the time of the rules in use"), "maxTimePercent")
    } else {
        (CanaryPhase::Promoted, format!("it kept to its limits on {records} records"))
    }
}
