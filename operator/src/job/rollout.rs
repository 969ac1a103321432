//! Which rules a job is to run: edits go live at once, or after their canary.

use culvert_crds::{CanaryPhase, CanaryStatus, RuleGeneration};
use culvert_plan::protocol::{Trial, TrialCounts};
use culvert_plan::rules::{CanaryLimits, Rules, check_masks, sources};
use culvert_plan::upgrade::{Version, masking_change};
use culvert_plan::{Plan, digest};

use super::decide::Pass;
use super::observe::Stored;

const MOST_HELD_BACK: usize = 64;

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
        self.remember_held_back();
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

    /// Workers try the changes of a database's lists by themselves, and would forget the outcome in a restart.
    fn remember_held_back(&mut self) {
        let reported = self
            .reports()
            .flat_map(|worker| worker.held_back.iter().take(MOST_HELD_BACK))
            .filter(|id| id.len() == 16);
        for id in Vec::from_iter(reported.cloned()) {
            if !self.status.held_back_lists.contains(&id) {
                self.status.held_back_lists.insert(0, id);
            }
        }
        self.status.held_back_lists.truncate(MOST_HELD_BACK);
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
            canary.time_percent = sum.time_percent().unwrap_or(canary.time_percent);
            (canary.phase, canary.message) = limits.verdict(
                [canary.records, canary.exposed, canary.rejected, canary.time_percent],
                self.age(&canary.since) >= limits.duration,
            );
        }
        self.status.canary = Some(canary);
    }
}

fn trial_id(canary: &CanaryStatus) -> String {
    digest(&(&canary.digest, canary.since.0.as_second()))
}
