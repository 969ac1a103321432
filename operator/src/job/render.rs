//! The objects that a status calls for, and what it takes to get from those that are there.

use culvert_crds::{Revision, UpgradePhase};
use culvert_plan::digest;
use culvert_plan::protocol::{CONFIG_VERSION, KeyOrders, Orders, WorkerConfig};
use culvert_plan::rules::Rules;

use super::admit::{Desired, materials};
use super::decide::{Action, Pass};
use super::observe::Stored;
use super::rollout::{Rollout, generations};
use crate::objects::{self, Kind, Mounts, Object, Workload};

impl Pass<'_> {
    /// Returns whether the workers have all that their ConfigMap says. The order of the actions is
    /// that of their urgency, as one that fails holds up those after it.
    pub(super) fn render(&mut self, desired: Option<&Desired>, rollout: &Rollout, is_refused: bool) -> bool {
        let (seen, owner, upgrade) = (self.seen, &self.job.owner, self.status.upgrade.clone());
        let phase = upgrade.as_ref().map(|upgrade| upgrade.phase);
        let is_stopped =
            self.status.suspension.is_some() && phase.is_none_or(|phase| phase == UpgradePhase::Checking);
        self.status.workers =
            if is_stopped || self.status.revision.is_none() { 0 } else { self.status.scaling.workers };
        let (delete, later) = (self.delete_savepoints(is_refused), std::mem::take(&mut self.actions));
        let (keys, audit) = (self.key_orders(), self.status.audit.clone());
        let orders = Orders {
            waits: false,
            hold: self.hold_order(),
            released: self.status.released_hold,
            delete,
            held_back: self.status.held_back_lists.clone(),
            keys,
            audit,
        };
        let running = self.status.revision.clone().and_then(|revision| {
            let mut next = self.stored_or_new(&revision, desired, rollout)?;
            let rules = rollout.rules_within(&next);
            next.config.trial = rollout.trial_for(&next, &rules);
            Some(self.publish(&revision, next, rules, orders))
        });
        let Some((running, mut is_delivered)) = running else {
            self.actions.extend(later);
            return false;
        };
        self.status.rules_generation = running.config.rules_generation;
        if is_delivered {
            self.status.masking_rules = generations(&running.config.rules);
        }
        let target = upgrade.and_then(|upgrade| {
            let next = self.stored_or_new(&upgrade.to, desired, rollout)?;
            // The versions of a job without state are those of its audit log.
            let keys = if running.plan.state.is_some() { keys } else { KeyOrders::default() };
            let (rules, orders) = (
                rollout.rules_for(&next.plan),
                Orders {
                    waits: true,
                    keys,
                    held_back: self.status.held_back_lists.clone(),
                    audit: self.status.audit.clone(),
                    ..Orders::default()
                },
            );
            let (target, has_arrived) = self.publish(&upgrade.to, next, rules, orders);
            is_delivered &= has_arrived;
            Some(target)
        });
        if seen.foreign.is_none() {
            self.ensure(objects::service(owner), false);
            self.run_workers(
                &target
                    .as_ref()
                    .filter(|_| phase == Some(UpgradePhase::Restoring))
                    .unwrap_or(&running)
                    .workload,
            );
            self.ensure(objects::disruption_budget(owner), false);
        }
        self.remove_leftovers();
        self.actions.extend(later);
        if let Some(target) =
            target.filter(|_| phase == Some(UpgradePhase::Checking) && seen.check_pod.is_none())
        {
            self.actions.push(Action::Apply(objects::check_pod(owner, &target.workload)));
        }
        is_delivered
    }

    fn stored_or_new(
        &self,
        revision: &Revision,
        desired: Option<&Desired>,
        rollout: &Rollout,
    ) -> Option<Stored> {
        let desired = desired.filter(|desired| desired.digest == revision.digest);
        if let Some(mut stored) = self.seen.revisions.get(&revision.name).cloned() {
            if let Some(Desired { checked, .. }) = desired {
                (stored.config.spec, stored.plan) = (checked.spec.clone(), checked.plan.clone());
            }
            return Some(stored);
        }
        let Desired { checked, newest, .. } = desired?;
        let (job, rules) = (self.job.owner.job.clone(), rollout.rules_for(&checked.plan));
        // Both those in use and those that a canary is to try.
        let mounts = Mounts {
            materials: [materials(&rules), materials(newest)]
                .into_iter()
                .flatten()
                .chain(checked.plan.schemas.descriptors.iter().map(|it| it.source.clone()))
                .collect(),
            earlier_keys: self.earlier_master_keys(&checked.spec),
        };
        let workload = Workload::new(
            (&self.job.owner, revision),
            (&checked.spec, &checked.plan),
            &mounts,
            self.defaults,
        );
        // Workers whose ConfigMap was deleted may have any rules, and take only a higher generation.
        let in_use =
            self.seen.reports(&revision.name).map(|worker| worker.rules_generation.saturating_add(1)).max();
        let rules_generation = in_use.unwrap_or(1).max(self.status.rules_generation);
        let (spec, orders) = (checked.spec.clone(), Orders::default());
        let config = WorkerConfig {
            version: CONFIG_VERSION,
            job,
            spec,
            earlier_keys: Vec::new(),
            secrets_version: String::new(),
            settings: Default::default(),
            opening: None,
            rules,
            rules_generation,
            trial: None,
            orders,
        };
        Some(Stored { config, plan: checked.plan.clone(), workload })
    }

    /// Also says whether all its pods that answer have it.
    fn publish(
        &mut self,
        revision: &Revision,
        mut next: Stored,
        rules: Rules,
        orders: Orders,
    ) -> (Stored, bool) {
        let config = &mut next.config;
        let [new, old] = [&rules, &config.rules].map(|it| (&it.specs, &it.materials, it.keeps_state));
        config.rules_generation += i64::from(new != old);
        (config.rules, config.orders, config.opening) = (rules, orders, revision.opening.clone());
        (config.earlier_keys, config.secrets_version) =
            (self.earlier_keys(&config.spec), digest(&self.seen.secret_versions));
        // Another place has another log.
        if self.running().is_some_and(|running| running.plan.audit_place() != next.plan.audit_place()) {
            config.orders.audit = None;
        }
        if let Ok(checked) = &self.job.checked {
            config.settings = checked.settings.clone();
        }
        let is_edited = self.seen.revisions.get(&revision.name).is_none_or(|stored| stored.config != *config);
        self.ensure(objects::config_map(&self.job.owner, &revision.name, config, &next.workload), is_edited);
        let (digest, mut is_delivered) = (digest(config), true);
        for pod in self.seen.pods.iter().chain(&self.seen.check_pod).filter(|pod| pod.is_of(&revision.name)) {
            let Some(worker) = &pod.status else { continue };
            // Dictionaries are mounted apart, so the rules can be behind a config that has arrived.
            let awaits_trial = worker.on_trial.as_ref() != config.trial.as_ref().map(|trial| &trial.id);
            let is_behind = worker.config != digest || worker.rules_generation < config.rules_generation;
            is_delivered &= !is_behind;
            if is_behind || awaits_trial {
                // Each touch brings the job round again, so the stamp limits their rate.
                let is_urgent = self.status.hold.is_some() || worker.restored > 0;
                let stamp =
                    format!("{digest}-{}", self.now.as_millisecond() / if is_urgent { 250 } else { 1000 });
                self.actions.push(Action::TouchPod { name: pod.name.clone(), stamp });
            }
        }
        (next, is_delivered)
    }

    fn ensure(&mut self, object: Object, is_edited: bool) {
        if is_edited || self.seen.applied.get(&(object.kind, object.name.clone())) != Some(&object.digest) {
            self.actions.push(Action::Apply(object));
        }
    }

    fn run_workers(&mut self, workload: &Workload) {
        let (owner, set) = (&self.job.owner, self.seen.stateful_set.as_ref());
        let revision = self.active().map(|revision| revision.name.clone());
        // A claim template cannot be changed, so the set goes, with its pods and claims, and is made again.
        if set.is_some_and(|set| set.claim.as_deref() != workload.claim()) {
            self.actions.push(Action::Delete(Kind::StatefulSet, owner.name()));
        }
        let is_edited = set
            .is_some_and(|set| set.replicas != Some(self.status.workers.into()) || set.revision != revision);
        self.ensure(objects::stateful_set(owner, workload, self.status.workers), is_edited);
        let checked = self
            .status
            .upgrade
            .as_ref()
            .filter(|it| it.phase == UpgradePhase::Checking)
            .map(|it| &it.to.name);
        let outdated = self.seen.pods.iter().filter(|pod| pod.revision != revision);
        let outdated =
            outdated.chain(self.seen.check_pod.iter().filter(|pod| pod.revision.as_ref() != checked));
        let delete = outdated
            .filter(|pod| !pod.terminating)
            .map(|pod| Action::DeletePod { name: pod.name.clone(), uid: pod.uid.clone() });
        self.actions.extend(delete);
    }

    fn remove_leftovers(&mut self) {
        let recorded = self
            .status
            .revision
            .iter()
            .chain(self.status.upgrade.as_ref().map(|it| &it.to))
            .map(|it| &it.name);
        let mounted = self.seen.pods.iter().chain(&self.seen.check_pod).flat_map(|pod| &pod.revision);
        let needed =
            Vec::from_iter(recorded.chain(mounted).map(|revision| self.job.owner.config_name(revision)));
        let leftovers = self
            .seen
            .applied
            .keys()
            .filter(|(kind, name)| *kind == Kind::ConfigMap && !needed.contains(name));
        self.actions.extend(leftovers.map(|(kind, name)| Action::Delete(*kind, name.clone())));
    }
}
