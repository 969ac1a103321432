//! A job's phase and conditions, and how soon it needs another look.

use std::time::Duration;

use culvert_crds::{CanaryPhase, HoldPurpose, Phase, StreamJobStatus, UpgradePhase, UpgradeStatus};
use culvert_plan::protocol::{ALL_INVALID, Trouble};
use k8s_openapi::jiff::Timestamp;

use super::Job;
use super::decide::{Action, Pass};
use crate::conditions::{self, Health, conditions};

const REFUSED: &str = "ApplyFailed";
/// While the job's output stands still, each step counts.
const WHILE_PAUSED: Duration = Duration::from_millis(100);
/// After this, it is plain that a pause is not a short one.
const SHORT_PAUSE: Duration = Duration::from_secs(30);

impl Pass<'_> {
    pub(super) fn judge_health(&mut self, refusal: Option<Trouble>, is_delivered: bool) -> Duration {
        let active = self.active().map_or("", |revision| &revision.name);
        self.status.ready_workers = self.seen.reports(active).filter(|worker| worker.ready).count() as i32;
        let (phase, health, why) = self.verdict(refusal, is_delivered);
        // A refusal stands until a retry has worked. Otherwise each retry would write status twice.
        let Job { status: before, generation, .. } = self.job;
        let was_refused = conditions::ready(&before.conditions).is_some_and(|ready| ready.reason == REFUSED);
        if !(was_refused && before.observed_generation == *generation && !self.actions.is_empty()) {
            self.status.phase = Some(phase);
            self.status.conditions = conditions(health, &why, *generation, &before.conditions, self.now);
        }
        let restoring =
            self.status.upgrade.as_ref().filter(|it| it.phase == UpgradePhase::Restoring).map(|it| &it.since);
        let paused_since = self.status.hold.as_ref().map(|hold| &hold.since).or(restoring);
        match (paused_since, health) {
            (Some(since), _) if self.age(since) < SHORT_PAUSE => WHILE_PAUSED,
            // A touch can come before the kubelet has heard of the change.
            _ if self.actions.iter().any(|action| matches!(action, Action::Apply(_))) => 3 * WHILE_PAUSED,
            (Some(_), _) | (_, Health::Reconciling) => Duration::from_secs(1),
            _ if !self.actions.is_empty()
                || self.status.keys.as_ref().is_some_and(|keys| keys.next.is_some()) =>
            {
                Duration::from_secs(1)
            }
            (_, Health::Stalled) => Duration::from_secs(if phase == Phase::Suspended { 30 } else { 5 }),
            _ if phase == Phase::Suspended => Duration::from_secs(600),
            _ => Duration::from_secs(
                self.next_scheduled().map_or(5, |due| (due - self.now.as_second()).clamp(1, 5)) as u64,
            ),
        }
    }

    fn verdict(&self, refusal: Option<Trouble>, is_delivered: bool) -> (Phase, Health, Trouble) {
        let status = &self.status;
        let stalled = |phase, Trouble { reason, message }, rest: &str| {
            (phase, Health::Stalled, Trouble { reason, message: message + rest })
        };
        let on_its_way =
            |phase, reason, message: &str| (phase, Health::Reconciling, Trouble::new(reason, message));
        let is_suspending = status.hold.as_ref().is_some_and(|hold| hold.purpose == HoldPurpose::Suspend);
        if let Some(upgrade) = &status.upgrade {
            return self.upgrading(upgrade);
        } else if is_suspending
            || self.job.suspends && (status.suspension.is_none() || !self.seen.pods.is_empty())
        {
            return on_its_way(
                Phase::Suspending,
                "Suspending",
                "the workers are saving their offsets and stopping",
            );
        }
        match (refusal, &status.suspension) {
            (Some(why), Some(_)) => return stalled(Phase::Suspended, why, ". The job stays suspended"),
            (Some(why), _) if status.revision.is_none() => return stalled(Phase::Pending, why, ""),
            (Some(why), _) => {
                return stalled(Phase::Degraded, why, ". The workers keep the last accepted spec and rules");
            }
            (None, Some(suspension)) => {
                let message = match suspension.offsets_saved || !status.has_run {
                    true => "no worker runs; remove spec.suspend to go on",
                    false => {
                        "no worker runs, but they could not save their offsets; resume before Kafka lets those expire"
                    }
                };
                return (Phase::Suspended, Health::Ready, Trouble::new("Suspended", message));
            }
            (None, None) => {}
        }
        let canary = status.canary.as_ref().map(|canary| {
            let names = Vec::from_iter(canary.masking_rules.iter().map(|rule| rule.name.as_str())).join(", ");
            (canary.phase, format!("the edit of the MaskingRule {names}: {}", canary.message))
        });
        let alters_state = status.canary.as_ref().is_some_and(|it| it.altered > 0 && it.exposed == 0);
        let all_invalid =
            self.reports().flat_map(|it| &it.warnings).find(|it| it.reason == ALL_INVALID).cloned();
        match (self.seen.trouble_of(self.running_name()), canary) {
            (Some(why), _) => stalled(Phase::Degraded, why, ""),
            _ if !self.is_steady() || status.scaling.partitions == 0 => {
                let (ready, wanted, name) = (status.ready_workers, status.workers, self.job.owner.name());
                let message = format!(
                    "{ready} of {wanted} workers are ready; if this lasts, see the events of the StatefulSet `{name}` and its pods"
                );
                on_its_way(Phase::Starting, "WorkersStarting", &message)
            }
            _ if self.job.checked.as_ref().is_ok_and(|it| !self.earlier_keys(&it.spec).is_empty()) => {
                match self.warning() {
                    Some(why) => stalled(Phase::Degraded, why, ". The job still needs the master key before"),
                    None => on_its_way(
                        Phase::Running,
                        "Rewrapping",
                        "the data keys are being wrapped under the new master key",
                    ),
                }
            }
            (_, Some((CanaryPhase::HeldBack, message))) => stalled(
                Phase::Degraded,
                Trouble::new(if alters_state { "IncompatibleChange" } else { "CanaryHeldBack" }, message),
                ". The workers keep the rules in use",
            ),
            (_, Some((CanaryPhase::Running, message))) => {
                on_its_way(Phase::Running, "CanaryRunning", &message)
            }
            _ if self.reports().any(|worker| worker.rules_generation < status.rules_generation) => {
                on_its_way(Phase::Running, "RulesChanging", "the workers are taking the new rules")
            }
            _ if let Some(why) = all_invalid => stalled(Phase::Degraded, why, ""),
            // A savepoint is no news to GitOps, but the end of an upgrade or a suspension is.
            _ if !is_delivered && !matches!(self.job.status.phase, Some(Phase::Running | Phase::Paused)) => {
                on_its_way(Phase::Starting, "WorkersStarting", "the workers are being released")
            }
            _ if self.is_paused() => (
                Phase::Paused,
                Health::Ready,
                Trouble::new(
                    "PausedForSavepoint",
                    "the sources wait until each shard has caught up and has a snapshot",
                ),
            ),
            _ => (
                Phase::Running,
                Health::Ready,
                Trouble::new("Running", "all workers run the current spec and rules"),
            ),
        }
    }

    fn is_paused(&self) -> bool {
        let pauses = |id| self.reports().any(|worker| worker.holding.paused_by == id);
        self.status.hold.as_ref().is_some_and(|hold| pauses(hold.id))
    }

    fn upgrading(&self, upgrade: &UpgradeStatus) -> (Phase, Health, Trouble) {
        let name = &upgrade.to.name;
        let (reason, step, trouble) = match upgrade.phase {
            UpgradePhase::Checking => {
                let trouble =
                    self.seen.check_pod.as_ref().filter(|pod| pod.is_of(name)).and_then(|pod| pod.trouble());
                (
                    "UpgradeChecking",
                    "the new revision is being checked, and the one before is untouched",
                    trouble,
                )
            }
            UpgradePhase::Pausing => (
                "UpgradePausing",
                "the workers are pausing for the upgrade",
                self.seen.trouble_of(self.running_name()),
            ),
            UpgradePhase::Restoring => (
                "UpgradeRestoring",
                "the new workers are starting, and can still be rolled back",
                self.seen.trouble_of(name),
            ),
        };
        match trouble {
            Some(why) if upgrade.phase == UpgradePhase::Checking => (
                Phase::Upgrading,
                Health::Stalled,
                Trouble::new("CheckFailed", format!("{step}: {}: {}", why.reason, why.message)),
            ),
            Some(why) => (
                Phase::Upgrading,
                Health::Reconciling,
                Trouble::new(reason, format!("{step}: {}", why.message)),
            ),
            None => (Phase::Upgrading, Health::Reconciling, Trouble::new(reason, step)),
        }
    }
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
