//! Follows the trial of edited rules on live records, up to its verdict.

use culvert_crds::{CanaryPhase, CanaryStatus};
use culvert_plan::digest;
use culvert_plan::protocol::TrialCounts;
use culvert_plan::rules::{CanaryLimits, Rules};

use super::decide::Pass;
use super::rollout::generations;

/// The reasons of a partition that stands at a record until the rules are mended.
const WAITS_FOR_RULES: [&str; 2] = ["InvalidRecord", "ActionUnfit"];

#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub limits: CanaryLimits,
    /// The edits may change no field that a stateful step reads.
    pub spares_state: bool,
}

impl Terms {
    /// For edits that are tried together.
    pub fn strictest(self, other: Terms) -> Terms {
        Terms {
            limits: self.limits.strictest(other.limits),
            spares_state: self.spares_state || other.spares_state,
        }
    }
}

impl Pass<'_> {
    pub(super) fn judge_canary(&mut self, guarded: &Rules, Terms { mut limits, spares_state }: Terms) {
        let in_use = self
            .running()
            .map(|it| Vec::from_iter(guarded.specs.keys().map(|name| it.config.rules.revision(name))));
        let digest = digest(&(guarded, in_use, limits, spares_state));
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
                altered: 0,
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
                (&mut canary.altered, if spares_state { sum.altered } else { 0 }),
            ];
            counted
                .into_iter()
                .for_each(|(figure, now)| *figure = (*figure).max(now.try_into().unwrap_or(i64::MAX)));
            canary.time_percent = sum.time_percent().unwrap_or(canary.time_percent);
            // No further record would come, and the edit may be the remedy.
            if self
                .reports()
                .flat_map(|it| &it.troubles)
                .any(|it| WAITS_FOR_RULES.contains(&it.reason.as_str()))
            {
                limits.min_records = limits.min_records.min(1);
            }
            (canary.phase, canary.message) = verdict(
                &canary,
                guarded,
                Terms { limits, spares_state },
                self.age(&canary.since) >= limits.duration,
            );
        }
        self.status.canary = Some(canary);
    }
}

fn verdict(
    canary: &CanaryStatus,
    tried: &Rules,
    Terms { limits, spares_state }: Terms,
    is_over: bool,
) -> (CanaryPhase, String) {
    let &CanaryStatus { records, exposed, rejected, altered, time_percent, .. } = canary;
    let confirm = |field: &str| format!("set confirm.{field} to {}", tried.revisions().join(" and "));
    let (phase, message) = limits.verdict([records, exposed, rejected, time_percent], is_over);
    if exposed > limits.max_exposed.into() {
        (phase, format!("{message}, or for this edit alone {}", confirm("exposure")))
    } else if altered > 0 {
        let message = format!(
            "in {altered} of {records} records it changed a field that the job keeps state by; to keep the state, \
             with those values under two spellings, {}; or set upgrade.mode to DiscardState",
            confirm("keepState")
        );
        (CanaryPhase::HeldBack, message)
    } else if phase == CanaryPhase::Running && spares_state {
        (phase, format!("{message}. To keep the state whatever it changes, {}", confirm("keepState")))
    } else {
        (phase, message)
    }
}

pub(super) fn trial_id(canary: &CanaryStatus) -> String {
    digest(&(&canary.digest, canary.since.0.as_second()))
}
