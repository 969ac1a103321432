//! Which rules a job is to run. An edit goes live at once, after its canary, or once it is confirmed.

use std::collections::{BTreeMap, BTreeSet};

use culvert_crds::{CanaryPhase, RuleGeneration, UpgradeMode};
use culvert_plan::Plan;
use culvert_plan::protocol::{Trial, Trouble};
use culvert_plan::rules::{CanaryLimits, Edit, KeptState, Rules, check_masks, sources};
use culvert_plan::upgrade::{Version, masking_change};

use super::canary::{Terms, trial_id};
use super::decide::Pass;
use super::observe::Stored;
use crate::acceptance::Accepted;

const MOST_HELD_BACK: usize = 64;

#[derive(Default)]
pub(super) struct Rollout {
    /// Of every rule that the job names or runs: the newest that is accepted, and has passed any canary.
    cleared: Rules,
    /// Those of them that the state is to follow, though they may feed it.
    followed: BTreeSet<String>,
    /// Edits that have not passed their canary, with the trial's id and share while it runs.
    guarded: Rules,
    trial: Option<(String, u32)>,
    /// Why an edit waits for the user.
    pub refusal: Option<Trouble>,
}

impl Rollout {
    pub fn rules_for(&self, plan: &Plan) -> Rules {
        Rules {
            keeps_state: self.cleared.keeps_state,
            ..Rules::pick(plan.rule_names(), |_| [&self.cleared; 2])
        }
    }

    /// The rules that the state of a revision counts as made with.
    pub fn rules_of_state(&self, stored: &Stored) -> Rules {
        let own = &stored.config.rules;
        Rules::pick(stored.plan.rule_names(), |name| {
            [if self.followed.contains(name) { &self.cleared } else { own }, own]
        })
    }

    /// As far as a running revision can take them. The rest is for an upgrade to bring, or to refuse.
    pub fn rules_within(&self, stored: &Stored) -> Rules {
        let (plan, mut rules) = (&stored.plan, stored.config.rules.clone());
        for name in plan.rule_names() {
            let next = with_edit(plan, &rules, name, &self.cleared);
            if (self.followed.contains(name) || !may_feed_state(plan, &rules, &next)) && fits(stored, &next) {
                rules = next;
            }
        }
        Rules { keeps_state: self.cleared.keeps_state, ..rules }
    }

    pub fn trial_for(&self, stored: &Stored, in_use: &Rules) -> Option<Trial> {
        let (id, percent) = self.trial.clone()?;
        let rules = Rules::pick(stored.plan.rule_names(), |_| [&self.guarded, in_use]);
        fits(stored, &rules).then_some(Trial { id, percent, rules })
    }
}

fn with_edit(plan: &Plan, rules: &Rules, name: &str, edited: &Rules) -> Rules {
    Rules::pick(plan.rule_names(), |it| [if it == name { edited } else { rules }, rules])
}

fn may_feed_state(plan: &Plan, before: &Rules, after: &Rules) -> bool {
    masking_change(Version { plan, rules: before }, Version { plan, rules: after }).is_some()
}

fn fits(stored: &Stored, rules: &Rules) -> bool {
    rules.materials.keys().all(|path| stored.workload.materials.contains(path))
        && check_masks(&stored.plan, &rules.specs).is_ok()
}

/// What an edit has to do before it goes live.
#[derive(Default)]
struct Hurdles {
    /// A new `tokenKey` has to be confirmed, by this fingerprint.
    token_key: Option<String>,
    canary: Option<Terms>,
    may_feed_state: bool,
}

/// `keeps_state` is false where the job is about to give its state up.
fn hurdles(name: &str, rule: &Accepted, Stored { plan, config, .. }: &Stored, keeps_state: bool) -> Hurdles {
    let (before, revision) = (&config.rules, rule.rules.revision(name));
    // A rule that reads a database has its tests and limits in its revision, and those need no trial.
    let effect = |rules: &Rules| {
        let mut own = Rules::pick([name], |_| [rules; 2]);
        own.specs.values_mut().for_each(|spec| (spec.tests, spec.canary) = (None, None));
        own.revision(name)
    };
    if effect(before).is_none_or(|old| Some(old) == effect(&rule.rules)) {
        return Hurdles::default();
    }
    let edit = Edit { name, plan, before, after: &rule.rules, outgrown: &rule.outgrown };
    let may_feed_state =
        keeps_state && may_feed_state(plan, before, &with_edit(plan, before, name, &rule.rules));
    let (may_expose, spares_state) =
        (rule.confirm.exposure == revision, may_feed_state && rule.confirm.keep_state != revision);
    let is_due = spares_state || !may_expose && !edit.only_hides_more();
    let limits = rule.canary.or(is_due.then(CanaryLimits::default));
    let limits = limits
        .map(|it| CanaryLimits { max_exposed: if may_expose { u32::MAX } else { it.max_exposed }, ..it });
    Hurdles {
        token_key: edit.new_token_key().filter(|key| rule.confirm.token_key.as_ref() != Some(key)),
        canary: limits.map(|limits| Terms { limits, spares_state }),
        may_feed_state,
    }
}

/// A dictionary or key has one content in a pod, so all rules that share an edited one wait together.
fn add_sharers(waiting: &mut Rules, accepted: &Rules, in_use: &Rules) {
    let is_edited = |(path, it): &(String, String)| in_use.materials.get(path).is_some_and(|old| old != it);
    let edited = BTreeMap::from_iter(waiting.materials.clone().into_iter().filter(is_edited));
    for (name, spec) in accepted.specs.iter().filter(|(name, _)| in_use.specs.contains_key(*name)) {
        if sources(spec).iter().any(|source| edited.contains_key(&source.path())) {
            waiting.adopt(name, accepted);
        }
    }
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
        let (running, keeps_state) = (self.running().filter(|_| self.status.has_run), self.keeps_state());
        let [mut accepted, mut guarded, mut refused] = [(); 3].map(|()| Rules::default());
        let (mut terms, mut refusal, mut followed, mut is_confirmed) = (None, None, BTreeSet::new(), false);
        for (name, rule) in
            self.seen.rules.iter().filter_map(|(name, rule)| Some((name, rule.as_ref().ok()?)))
        {
            accepted.adopt(name, &rule.rules);
            is_confirmed |= rule.confirm.keep_state == rule.rules.revision(name);
            let hurdles =
                running.map(|running| hurdles(name, rule, running, keeps_state)).unwrap_or_default();
            followed.extend(hurdles.may_feed_state.then(|| name.clone()));
            if let Some(key) = hurdles.token_key {
                refused.adopt(name, &rule.rules);
                refusal = Some(other_token_key(name, &key));
            } else if let Some(own) = hurdles.canary {
                guarded.adopt(name, &rule.rules);
                terms = Some(terms.map_or(own, |others| own.strictest(others)));
            }
        }
        add_sharers(&mut refused, &accepted, &in_use);
        add_sharers(&mut guarded, &accepted, &in_use);
        let tried =
            guarded.specs.keys().map(String::as_str).filter(|name| !refused.specs.contains_key(*name));
        let mut guarded = Rules::pick(tried, |_| [&guarded; 2]);
        match terms.filter(|_| !guarded.specs.is_empty()) {
            Some(terms) => self.judge_canary(&guarded, terms),
            None => drop(self.status.canary.take_if(|canary| canary.phase != CanaryPhase::Promoted)),
        }
        let canary = self.status.canary.as_ref();
        if canary.is_some_and(|canary| canary.phase == CanaryPhase::Promoted) {
            guarded = Rules::default();
        }
        let waits = |name: &str| guarded.specs.contains_key(name) || refused.specs.contains_key(name);
        let names = accepted.specs.keys().chain(in_use.specs.keys()).map(String::as_str);
        let mut cleared = Rules::pick(names, |name| [if waits(name) { &in_use } else { &accepted }, &in_use]);
        let trial = canary
            .filter(|canary| canary.phase == CanaryPhase::Running)
            .map(trial_id)
            .zip(terms.map(|it| it.limits.percent));
        followed.retain(|name| !waits(name));
        self.status.state_kept |= is_confirmed || !followed.is_empty();
        cleared.keeps_state = match (is_confirmed, self.status.state_kept) {
            (true, _) => KeptState::Any,
            (false, true) => KeptState::Own,
            (false, false) => KeptState::None,
        };
        Rollout { cleared, followed, guarded, trial, refusal }
    }

    fn keeps_state(&self) -> bool {
        let Some((plan, running)) = self.plan().zip(self.running()) else { return true };
        plan.upgrade_mode != UpgradeMode::DiscardState && self.new_restore(running, plan).is_none()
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
}

fn other_token_key(name: &str, fingerprint: &str) -> Trouble {
    let message = format!(
        "the MaskingRule `{name}` has another tokenKey, under which joins would fail and tombstones would miss their \
         rows; put the key back or, if that is meant, set confirm.tokenKey to {fingerprint:?}"
    );
    Trouble::new("TokenKeyChanged", message)
}
