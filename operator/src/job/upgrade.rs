//! From one revision to the next: check, pause, restore, release. Until the release the new workers
//! commit nothing, so giving up is no more than forgetting the upgrade.

use std::time::Duration;

use culvert_crds::{
    FailedUpgrade, HoldPurpose, Opening, OpeningCause, Revision, UpgradeMode, UpgradePhase, UpgradeStatus,
};
use culvert_plan::protocol::Trouble;
use culvert_plan::upgrade::{Version, masking_change, succession};
use culvert_plan::{Plan, Restore, RestoreSource, digest};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::admit::Desired;
use super::decide::Pass;
use super::hold::Ending;
use super::observe::Stored;
use super::rollout::Rollout;

/// New workers may be in trouble for this long before they are given up.
const GRACE: Duration = Duration::from_secs(20);
/// A check disturbs nothing, and a pause does.
const RECHECK_AFTER: Duration = Duration::from_secs(60);
const PAUSE_AGAIN_AFTER: Duration = Duration::from_secs(600);

impl Pass<'_> {
    /// Takes note of what the running revision has done. A request for an epoch that stayed would be
    /// acted on again if storage were lost. A job without state needs it to know whose offsets it takes over.
    pub(super) fn note_progress(&mut self) {
        let (is_ready, is_released) =
            (self.reports().any(|it| it.ready), self.reports().any(|it| it.is_released));
        self.status.has_run |= is_ready;
        let Some(plan) = self.running().map(|running| &running.plan).filter(|_| is_ready && is_released)
        else {
            return;
        };
        self.status.restored_from =
            plan.restore().map(|it| it.value().to_owned()).or(self.status.restored_from.take());
        if let Some(revision) = self.status.revision.as_mut().filter(|_| plan.state.is_some()) {
            revision.opening = None;
        }
    }

    /// Whether the running revision is the one that is desired.
    pub(super) fn runs(&self, desired: Option<&Desired>, rollout: &Rollout) -> bool {
        let Some((desired, revision)) = desired.zip(self.status.revision.as_ref()) else { return false };
        let (plan, rules) = (&desired.checked.plan, &rollout.rules_for(&desired.checked.plan));
        let changes_state = |stored: &Stored| {
            let before = Version { plan: &stored.plan, rules: &rollout.rules_of_state(stored) };
            masking_change(before, Version { plan, rules }).is_some()
        };
        revision.digest == desired.digest && !self.running().is_some_and(changes_state)
    }

    /// An error says why the spec is not on its way.
    pub(super) fn follow_spec(
        &mut self,
        desired: Result<&Desired, &Trouble>,
        rollout: &Rollout,
    ) -> Result<(), Trouble> {
        let desired = desired.map_err(Clone::clone).inspect_err(|_| self.give_up())?;
        let Some(running) = self.running().filter(|_| self.status.has_run) else {
            self.give_up();
            self.start_directly(desired, rollout);
            return Ok(());
        };
        if self.runs(Some(desired), rollout) {
            self.give_up();
            self.status.failed_upgrade = None;
            return Ok(());
        }
        let (plan, rules) = (&desired.checked.plan, &rollout.rules_for(&desired.checked.plan));
        let before = Version { plan: &running.plan, rules: &rollout.rules_of_state(running) };
        // An edit of a rule that only needs other mounts is no reason to discard.
        let is_unchanged = running.config.spec == desired.checked.spec
            && masking_change(before, Version { plan, rules }).is_none();
        let mode = Some(plan.upgrade_mode)
            .filter(|mode| *mode != UpgradeMode::DiscardState || !is_unchanged)
            .unwrap_or_default();
        let cause =
            self.cause(running, [before, Version { plan, rules }], mode).inspect_err(|_| self.give_up())?;
        let is_as_planned = |upgrade: &UpgradeStatus| {
            (&upgrade.to.digest, upgrade.mode, own_cause(&upgrade.to)) == (&desired.digest, mode, cause)
        };
        if self.job.suspends || !self.status.upgrade.as_ref().is_some_and(is_as_planned) {
            self.give_up();
        }
        let attempt = digest(&(&desired.digest, &rules.specs, &rules.materials));
        self.status.failed_upgrade.take_if(|failed| {
            (failed.generation, &failed.digest) != (self.job.generation, &attempt)
                || failed.retry_at.as_ref().is_some_and(|at| at.0 <= self.now)
        });
        match self.status.upgrade.clone() {
            Some(upgrade) => {
                if let Err((why, retry_after)) = self.advance(upgrade, plan, running) {
                    self.give_up();
                    let (Trouble { reason, message }, retry_at) =
                        (why, retry_after.map(|wait| Time(self.time().0 + wait)));
                    self.status.failed_upgrade = Some(FailedUpgrade {
                        generation: self.job.generation,
                        digest: attempt,
                        reason,
                        message,
                        retry_at,
                    });
                }
            }
            None if self.job.suspends || self.status.failed_upgrade.is_some() => {}
            None => {
                let mut to = self.new_revision(desired, cause);
                // The workers before may never have got as far as acting on theirs.
                to.opening = to.opening.or(self.status.revision.as_ref().and_then(|it| it.opening.clone()));
                self.status.upgrade = Some(UpgradeStatus {
                    to,
                    mode,
                    troubled_since: None,
                    phase: UpgradePhase::Checking,
                    since: self.time(),
                });
            }
        }
        self.status
            .failed_upgrade
            .as_ref()
            .map_or(Ok(()), |failed| Err(Trouble::new(&failed.reason, &failed.message)))
    }

    /// Nothing has run, or nothing is known of what did. The workers themselves refuse state that does not fit.
    fn start_directly(&mut self, desired: &Desired, rollout: &Rollout) {
        let plan = &desired.checked.plan;
        let discards =
            (plan.upgrade_mode == UpgradeMode::DiscardState).then_some(OpeningCause::DiscardIfUnfit);
        let fresh = self.new_revision(desired, plan.restore().map(|_| OpeningCause::Restore).or(discards));
        let request =
            |revision: &Revision| revision.opening.as_ref().map(|it| (it.cause, it.savepoint.clone()));
        let is_current = self.runs(Some(desired), rollout)
            && (self.status.has_run || self.status.revision.as_ref().map(request) == Some(request(&fresh)));
        if !is_current && !self.job.suspends {
            self.status.revision = Some(fresh);
        }
    }

    fn new_revision(&self, desired: &Desired, cause: Option<OpeningCause>) -> Revision {
        let name =
            digest(&(&self.job.owner.uid, &desired.digest, self.now.as_millisecond()))[..10].to_owned();
        let restore = desired.checked.plan.restore().filter(|_| cause == Some(OpeningCause::Restore));
        let opening = cause.map(|cause| Opening {
            request: name.clone(),
            cause,
            savepoint: restore.and_then(|it| self.url_of(it)),
        });
        let image = desired.checked.spec.image.as_ref().unwrap_or(&self.defaults.image).clone();
        Revision { name, digest: desired.digest.clone(), image, opening }
    }

    fn url_of(&self, restore: &Restore) -> Option<String> {
        match &restore.from {
            RestoreSource::Url(url) => Some(url.clone()),
            RestoreSource::Savepoint(name) => {
                self.seen.savepoints.iter().find(|it| it.name_any() == *name)?.status.as_ref()?.url.clone()
            }
        }
    }

    /// One that has not been acted on.
    pub(super) fn new_restore<'p>(&self, running: &Stored, plan: &'p Plan) -> Option<&'p Restore> {
        let last = running.plan.restore().map(Restore::value).or(self.status.restored_from.as_deref());
        plan.restore().filter(|it| Some(it.value()) != last)
    }

    fn cause(
        &self,
        running: &Stored,
        [before, next]: [Version; 2],
        mode: UpgradeMode,
    ) -> Result<Option<OpeningCause>, Trouble> {
        let restore = self.new_restore(running, next.plan);
        if let Some(restore) = restore.filter(|restore| self.url_of(restore).is_none()) {
            let message = format!(
                "the Savepoint `{}` does not exist in this namespace, or is not complete",
                restore.value()
            );
            return Err(Trouble::new("SavepointMissing", message));
        }
        succession(before, next, mode, restore.is_some()).map_err(|change| {
            Trouble::new("IncompatibleChange", format!("the job's state cannot follow this change: {change}"))
        })
    }

    fn give_up(&mut self) {
        if self.status.upgrade.take().is_some_and(|upgrade| upgrade.phase != UpgradePhase::Checking) {
            self.drop_hold();
        }
    }

    /// An error also says when to try again without a change of the spec.
    fn advance(
        &mut self,
        mut upgrade: UpgradeStatus,
        plan: &Plan,
        running: &Stored,
    ) -> Result<(), (Trouble, Option<Duration>)> {
        let (age, name, cause) = (self.age(&upgrade.since), upgrade.to.name.clone(), own_cause(&upgrade.to));
        let is_overdue = age >= plan.upgrade_timeout;
        let why = |trouble: Option<Trouble>, otherwise: &str| {
            trouble.map_or(otherwise.to_owned(), |trouble| trouble.message)
        };
        let phase = match upgrade.phase {
            UpgradePhase::Checking => {
                let pod = self.seen.check_pod.as_ref().filter(|pod| pod.is_of(&name));
                if !pod.and_then(|pod| pod.status.as_ref()).is_some_and(|status| status.ready) {
                    let cause = why(pod.and_then(|pod| pod.trouble()), "the check pod did not answer");
                    let message =
                        format!("the new revision did not pass its check within upgrade.timeout: {cause}");
                    return if is_overdue {
                        Err((Trouble::new("CheckFailed", message), Some(RECHECK_AFTER)))
                    } else {
                        Ok(())
                    };
                } else if self.status.hold.is_some()
                    || self.status.unrecorded_savepoint.is_some() && !is_overdue
                {
                    return Ok(());
                }
                let saves = upgrade.mode == UpgradeMode::Savepoint
                    && matches!(cause, None | Some(OpeningCause::Upgrade));
                let is_drained = self.status.suspension.as_ref().is_some_and(|it| it.offsets_saved || !saves);
                let keeps_state = running.plan.state.is_some()
                    && (upgrade.mode != UpgradeMode::LastState || cause.is_some());
                if keeps_state && (!is_drained || cause == Some(OpeningCause::Upgrade)) {
                    let savepoint = saves.then(|| format!("{}-upgrade-{name}", self.job.owner.job.name));
                    self.begin_hold(HoldPurpose::Upgrade, savepoint, None);
                    UpgradePhase::Pausing
                } else {
                    UpgradePhase::Restoring
                }
            }
            UpgradePhase::Pausing => match self.follow_hold(plan.upgrade_timeout) {
                None => return Ok(()),
                Some(Ending::Failed(cause)) => {
                    let message = format!(
                        "no savepoint could be taken: {cause}; to go on without one, set upgrade.mode to LastState"
                    );
                    return Err((Trouble::new("SavepointFailed", message), Some(PAUSE_AGAIN_AFTER)));
                }
                Some(Ending::Saved(url)) => {
                    upgrade
                        .to
                        .opening
                        .iter_mut()
                        .filter(|_| cause.is_some())
                        .for_each(|it| it.savepoint = Some(url.clone()));
                    UpgradePhase::Restoring
                }
                Some(Ending::Paused | Ending::NotPaused) => UpgradePhase::Restoring,
            },
            UpgradePhase::Restoring if self.is_restored(&name, plan) => {
                // The point of no return.
                self.status.audit.take_if(|_| plan.audit_place() != running.plan.audit_place());
                // The keys of a job without state are those of its audit log.
                self.status.keys.take_if(|_| plan.state.is_none() || running.plan.state.is_none());
                (self.status.revision, self.status.upgrade, self.status.suspension) =
                    (Some(upgrade.to), None, None);
                self.release();
                return Ok(());
            }
            UpgradePhase::Restoring => {
                let trouble = self.seen.trouble_of(&name);
                // A cluster may be adding a node for it.
                let is_troubled = trouble.as_ref().is_some_and(|it| it.reason != "Unschedulable");
                upgrade.troubled_since = upgrade.troubled_since.or(Some(self.time())).filter(|_| is_troubled);
                let has_failed =
                    upgrade.troubled_since.as_ref().is_some_and(|since| self.age(since) >= GRACE);
                self.status.upgrade = Some(upgrade);
                let cause = why(trouble, "they were not ready within upgrade.timeout");
                let message = format!(
                    "the new workers failed, and the upgrade was rolled back: {cause}; any change of the spec tries again"
                );
                return if has_failed || is_overdue {
                    Err((Trouble::new("RolledBack", message), None))
                } else {
                    Ok(())
                };
            }
        };
        self.status.upgrade = Some(UpgradeStatus { phase, since: self.time(), ..upgrade });
        Ok(())
    }

    fn is_restored(&self, revision: &str, plan: &Plan) -> bool {
        let workers = self.seen.reports(revision);
        let inputs = workers
            .clone()
            .find_map(|it| it.source)
            .map(|it| u64::from(it.partitions) + u64::from(it.shards) * plan.stateful.len() as u64);
        self.seen.is_steady(revision, self.status.scaling.workers)
            && self.seen.trouble_of(revision).is_none()
            && inputs.is_some_and(|inputs| workers.map(|it| u64::from(it.restored)).sum::<u64>() >= inputs)
    }
}

/// Not that of an opening which it has inherited.
fn own_cause(revision: &Revision) -> Option<OpeningCause> {
    revision.opening.as_ref().filter(|opening| opening.request == revision.name).map(|opening| opening.cause)
}
