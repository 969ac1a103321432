//! Pausing a job's workers: for a savepoint, an upgrade or a suspension.

use std::time::Duration;

use culvert_crds::{HoldPurpose, HoldStatus, SavepointOutcome, Suspension, UpgradePhase};
use culvert_plan::protocol::{Hold, Holding};

use super::decide::Pass;

/// How long a try at a savepoint waits for all workers to be ready for it, and for the stateful steps to catch up.
pub(super) const CATCH_UP_WITHIN: Duration = Duration::from_secs(120);
/// The same where what comes next does not depend on it.
const TRY_FOR: Duration = Duration::from_secs(30);
const ATTEMPTS: i32 = 3;
/// Its tries are short, and an evicted pod can spoil two.
const ATTEMPTS_AT_A_SAVEPOINT: i32 = 8;
/// Far more than can pile up while worker 0 is at work.
const MOST_ABANDONED: usize = 100;

pub(super) enum Ending {
    /// With the savepoint's URL.
    Saved(String),
    Failed(String),
    /// These two are of a hold without a savepoint.
    Paused,
    NotPaused,
}

/// Each attempt has its own, so that the files of two never mix.
fn folder(hold: &HoldStatus) -> Option<String> {
    hold.savepoint.as_ref().map(|name| format!("{name:.100}-{}", hold.id))
}

impl Pass<'_> {
    /// The id is a time, so that it also lies above those of an earlier job of this name.
    pub(super) fn begin_hold(
        &mut self,
        purpose: HoldPurpose,
        savepoint: Option<String>,
        savepoint_uid: Option<String>,
    ) {
        self.release();
        let id = self.status.released_hold + 1;
        self.status.hold =
            Some(HoldStatus { id, purpose, since: self.time(), attempt: 1, savepoint, savepoint_uid });
    }

    pub(super) fn release(&mut self) {
        let paused = self.seen.pods.iter().flat_map(|pod| &pod.status).map(|it| it.holding.paused_by);
        // A job chooses its workers' image, so their answers are bounded.
        let paused = paused.max().unwrap_or(0).min(i64::MAX / 2);
        self.status.released_hold =
            (self.status.released_hold + 1).max(self.now.as_millisecond()).max(paused);
    }

    /// The job goes on, unless it is suspended.
    pub(super) fn drop_hold(&mut self) {
        self.abandon_files();
        self.status.hold = None;
        if self.status.suspension.is_none() {
            self.release();
        }
    }

    fn abandon_files(&mut self) {
        let abandoned = &mut self.status.abandoned_savepoints;
        abandoned.extend(self.status.hold.as_ref().and_then(folder));
        abandoned.drain(..abandoned.len().saturating_sub(MOST_ABANDONED));
    }

    /// Once it has ended, the hold is gone from status. The workers stay paused until they are released.
    pub(super) fn follow_hold(&mut self, timeout: Duration) -> Option<Ending> {
        let hold = self.status.hold.clone()?;
        let workers = Vec::from_iter(
            self.seen.reports(self.running_name()).filter(|it| it.ready).map(|it| it.holding.clone()),
        );
        let (age, rests) = (self.age(&hold.since), |worker: &Holding| worker.at_rest == hold.id);
        let all_rest =
            !workers.is_empty() && workers.iter().all(|worker| rests(worker) && !worker.is_checkpointing);
        let Some((name, folder)) = hold.savepoint.clone().zip(folder(&hold)) else {
            self.status.hold.take_if(|_| all_rest || age >= TRY_FOR.min(timeout))?;
            return Some(if workers.iter().any(rests) { Ending::Paused } else { Ending::NotPaused });
        };
        let saved =
            workers.iter().find_map(|worker| worker.saved.clone().filter(|saved| saved.hold == hold.id));
        let failure =
            workers.iter().find_map(|worker| worker.failed.clone().filter(|(id, _)| *id == hold.id));
        let is_stuck = match hold.purpose {
            HoldPurpose::Savepoint => workers.iter().any(|worker| worker.missed == hold.id),
            // The workers of a suspended job have to start first, and no output waits for them.
            _ => age >= CATCH_UP_WITHIN && self.status.suspension.is_none() && !workers.iter().any(rests),
        };
        let running =
            self.running().and_then(|it| Some(it.plan.state.as_ref()?.storage.savepoints_url(&it.plan.id)));
        let mut outcome = SavepointOutcome {
            name,
            uid: hold.savepoint_uid.clone(),
            time: hold.since.clone(),
            url: None,
            size_bytes: None,
            key_versions: Vec::new(),
            error: None,
        };
        let may_try_again = match hold.purpose {
            HoldPurpose::Savepoint => {
                hold.attempt < ATTEMPTS_AT_A_SAVEPOINT
                    && (failure.is_some() || is_stuck && age < CATCH_UP_WITHIN)
            }
            _ => hold.attempt < ATTEMPTS && failure.is_some(),
        };
        let ending = match (saved.zip(running), failure) {
            (Some((saved, root)), _)
                if all_rest || hold.purpose == HoldPurpose::Savepoint || age >= timeout =>
            {
                (outcome.url, outcome.size_bytes) =
                    (Some(format!("{root}{folder}")), saved.bytes.try_into().ok());
                outcome.key_versions = saved.key_versions;
                self.status.last_savepoint = Some(outcome.clone());
                Ending::Saved(format!("{root}{folder}"))
            }
            (Some(_), _) => return None,
            (None, _) if may_try_again && age < timeout => {
                self.abandon_files();
                self.begin_hold(hold.purpose, hold.savepoint, hold.savepoint_uid);
                self.status.hold.iter_mut().for_each(|next| next.attempt = hold.attempt + 1);
                return None;
            }
            (None, Some((_, cause))) => Ending::Failed(cause),
            (None, None) if is_stuck || age >= timeout => {
                let otherwise = if is_stuck {
                    "the workers did not all pause and catch up in time"
                } else {
                    "it took too long"
                };
                Ending::Failed(
                    self.seen.trouble_of(self.running_name()).map_or(otherwise.to_owned(), |it| it.message),
                )
            }
            (None, None) => return None,
        };
        if let Ending::Failed(cause) = &ending {
            outcome.error = Some(cause.chars().take(1000).collect());
            self.abandon_files();
        }
        self.status.unrecorded_savepoint = Some(outcome).filter(|it| it.uid.is_some() || it.url.is_some());
        self.status.hold = None;
        Some(ending)
    }

    /// `may_resume` is false while the spec is not the one that runs: whoever has suspended a job to
    /// mend it does not want the old one to go on.
    pub(super) fn follow_suspension(&mut self, may_resume: bool) {
        let is_pausing = self.status.hold.as_ref().map(|hold| hold.purpose == HoldPurpose::Suspend);
        let offsets_saved = match (self.job.suspends, self.status.suspension.is_some(), is_pausing) {
            (true, false, None) if !self.status.has_run => false,
            (true, false, None) => return self.begin_hold(HoldPurpose::Suspend, None, None),
            (true, false, Some(true)) => match self.follow_hold(TRY_FOR) {
                Some(ending) => matches!(ending, Ending::Paused),
                None => return,
            },
            (false, false, Some(true)) => return self.drop_hold(),
            (false, true, _) if may_resume => {
                self.status.suspension = None;
                return self.release();
            }
            _ => return,
        };
        self.status.suspension = Some(Suspension { since: self.time(), offsets_saved });
    }

    /// Whether the running revision is to stay paused, though no hold is followed any more.
    fn stays_paused(&self) -> bool {
        let is_replaced = self.status.upgrade.as_ref().is_some_and(|it| it.phase == UpgradePhase::Restoring);
        self.status.suspension.is_some()
            || is_replaced && self.running().is_some_and(|it| it.plan.state.is_some())
    }

    /// Such as that of an earlier job of this name, which was deleted while it was suspended.
    pub(super) fn release_stray_pauses(&mut self) {
        let is_stray = self.reports().any(|worker| worker.holding.paused_by > self.status.released_hold);
        if is_stray && self.status.hold.is_none() && !self.stays_paused() {
            self.release();
        }
    }

    /// For the running revision's workers.
    pub(super) fn hold_order(&self) -> Option<Hold> {
        let Some(hold) = &self.status.hold else {
            return self.stays_paused().then(|| Hold {
                id: self.status.released_hold + 1,
                savepoint: None,
                until: None,
            });
        };
        let until = (hold.purpose == HoldPurpose::Savepoint)
            .then(|| (hold.since.0 + CATCH_UP_WITHIN).as_millisecond());
        Some(Hold { id: hold.id, savepoint: folder(hold), until })
    }
}
