//! A job's Savepoints: taking those that are asked for, the schedule, and deleting their files.

use std::sync::Arc;

use culvert_crds::{
    HoldPurpose, Savepoint, SavepointOutcome, SavepointPhase, SavepointSpec, SavepointStatus,
};
use culvert_plan::protocol::Trouble;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::decide::{Action, Pass};
use super::hold::CATCH_UP_WITHIN;
use crate::conditions::Health;
use crate::objects::JOB_LABEL;
use crate::savepoint::{is_guarded, status};

/// On those that the operator has made, and so may delete. They have no owner, and outlive their job.
const CAUSE_LABEL: &str = "culvert.dev/cause";
const SCHEDULE: &str = "schedule";
const UPGRADE: &str = "upgrade";

fn has_ended(savepoint: &Savepoint) -> bool {
    savepoint.status.as_ref().is_some_and(SavepointStatus::has_ended)
}

fn has_cause(savepoint: &Savepoint, cause: &str) -> bool {
    savepoint.labels().get(CAUSE_LABEL).is_some_and(|it| it == cause)
}

fn url(savepoint: &Savepoint) -> Option<&str> {
    savepoint.status.as_ref()?.url.as_deref()
}

impl<'a> Pass<'a> {
    fn own_savepoints(&self) -> impl DoubleEndedIterator<Item = &'a Arc<Savepoint>> + Clone + use<'a> {
        let job = &self.job.owner.job.name;
        self.seen.savepoints.iter().filter(move |savepoint| savepoint.spec.job == *job)
    }

    /// Those of upgrades are made after the fact.
    fn asked_for(&self) -> impl Iterator<Item = &'a Arc<Savepoint>> + use<'a> {
        self.own_savepoints().filter(|it| {
            !has_ended(it) && !has_cause(it, UPGRADE) && it.metadata.deletion_timestamp.is_none()
        })
    }

    pub(super) fn take_savepoints(&mut self) {
        let state = self.running().and_then(|running| running.plan.state.as_ref());
        if let Some(hold) = self.status.hold.clone().filter(|hold| hold.purpose == HoldPurpose::Savepoint) {
            let timeout = state
                .filter(|_| self.asked_for().any(|it| it.uid() == hold.savepoint_uid))
                .map(|it| it.checkpoints.timeout);
            if timeout.is_none_or(|timeout| self.follow_hold(CATCH_UP_WITHIN + timeout).is_some()) {
                self.drop_hold();
            }
        }
        self.record_outcome();
        self.follow_schedule();
        for savepoint in self.asked_for() {
            let is_own = |uid: &Option<String>| *uid == savepoint.uid();
            if self.status.unrecorded_savepoint.as_ref().is_some_and(|outcome| is_own(&outcome.uid)) {
                continue;
            } else if self.obstacle().is_none() {
                self.begin_hold(HoldPurpose::Savepoint, Some(savepoint.name_any()), savepoint.uid());
            }
            let (phase, (health, why)) = match self.obstacle() {
                Some(obstacle)
                    if !self.status.hold.as_ref().is_some_and(|hold| is_own(&hold.savepoint_uid)) =>
                {
                    (SavepointPhase::Pending, obstacle)
                }
                _ => (
                    SavepointPhase::InProgress,
                    (Health::Reconciling, Trouble::new("Saving", "the workers are writing it")),
                ),
            };
            self.report(savepoint, status(savepoint, phase, health, &why, self.now));
        }
    }

    fn obstacle(&self) -> Option<(Health, Trouble)> {
        let (health, reason, message) = if self.running().is_some_and(|running| running.plan.state.is_none())
        {
            (
                Health::Stalled,
                "JobHasNoState",
                "the job keeps no state, and carries on from its offsets without a savepoint",
            )
        } else if self.job.suspends || self.status.suspension.is_some() {
            (Health::Stalled, "JobSuspended", "only running workers can take it; resume the job")
        } else if self.status.hold.is_some() || self.status.unrecorded_savepoint.is_some() {
            (Health::Reconciling, "JobBusy", "it waits for another savepoint")
        } else if self.running().is_none()
            || !self.is_steady()
            || self.active() != self.status.revision.as_ref()
        {
            (
                Health::Reconciling,
                "JobNotReady",
                "it waits for all workers to be ready; see the job's conditions",
            )
        } else {
            return None;
        };
        Some((health, Trouble::new(reason, message)))
    }

    fn report(&mut self, savepoint: &Arc<Savepoint>, status: SavepointStatus) {
        if savepoint.status.as_ref() != Some(&status) {
            self.actions.push(Action::ReportSavepoint(savepoint.clone(), status));
        }
    }

    fn create(&mut self, name: &str, cause: &str) {
        let job = self.job.owner.job.name.clone();
        let mut savepoint = Savepoint::new(name, SavepointSpec { job: job.clone(), deletion_policy: None });
        savepoint
            .labels_mut()
            .extend([(JOB_LABEL.to_owned(), job), (CAUSE_LABEL.to_owned(), cause.to_owned())]);
        self.actions.push(Action::CreateSavepoint(savepoint.into()));
    }

    /// The outcome stays in the job's status until its Savepoint is seen to have it.
    fn record_outcome(&mut self) {
        let Some(SavepointOutcome { name, uid, time, url, size_bytes, key_versions, error }) =
            self.status.unrecorded_savepoint.clone()
        else {
            return;
        };
        match self.own_savepoints().find(|it| it.name_any() == name && (uid.is_none() || it.uid() == uid)) {
            None if uid.is_none() => self.create(&name, UPGRADE),
            Some(savepoint) if !has_ended(savepoint) => {
                let ended = match error {
                    None => status(
                        savepoint,
                        SavepointPhase::Completed,
                        Health::Ready,
                        &Trouble::new("Completed", "it can be restored"),
                        self.now,
                    ),
                    Some(error) => {
                        let why = Trouble::new(
                            "SavepointFailed",
                            format!("{error}; apply another Savepoint to try again"),
                        );
                        status(savepoint, SavepointPhase::Failed, Health::Stalled, &why, self.now)
                    }
                };
                self.report(
                    savepoint,
                    SavepointStatus { time: Some(time), url, size_bytes, key_versions, ..ended },
                );
            }
            _ => self.status.unrecorded_savepoint = None,
        }
    }

    /// In seconds since 1970.
    pub(super) fn next_scheduled(&self) -> Option<i64> {
        self.plan()?
            .state
            .as_ref()?
            .savepoint_schedule
            .as_ref()?
            .first_after(self.status.scheduled_after.as_ref()?.0.as_second())
    }

    /// Times that were missed make up one savepoint, and so do those that come while one is waiting.
    fn follow_schedule(&mut self) {
        let Some(plan) = self.plan() else { return };
        let is_on = plan.state.as_ref().is_some_and(|it| it.savepoint_schedule.is_some())
            && self.status.suspension.is_none();
        self.status.scheduled_after =
            self.status.scheduled_after.take().or(Some(self.time())).filter(|_| is_on);
        let Some(due) = self.next_scheduled().filter(|due| *due <= self.now.as_second()) else { return };
        let name = format!("{}-{due}", self.job.owner.job.name);
        if self.own_savepoints().any(|it| it.name_any() == name || has_cause(it, SCHEDULE) && !has_ended(it))
        {
            self.status.scheduled_after = Some(self.time());
        } else {
            self.create(&name, SCHEDULE);
        }
    }

    fn expired(&self, cause: &str) -> Vec<&'a Arc<Savepoint>> {
        let Some(state) = self.plan().and_then(|plan| plan.state.as_ref()) else { return Vec::new() };
        let is_named = |savepoint: &Savepoint| {
            state
                .restore
                .as_ref()
                .is_some_and(|it| it.value() == savepoint.name_any() || Some(it.value()) == url(savepoint))
        };
        let mut ended = Vec::from_iter(
            self.own_savepoints().filter(|it| has_cause(it, cause) && has_ended(it) && !is_named(it)),
        );
        ended.sort_by_key(|it| {
            std::cmp::Reverse(
                it.status.as_ref().and_then(|status| status.time.as_ref().map(|Time(time)| *time)),
            )
        });
        let mut completed = 0;
        let is_expired = |(index, savepoint): &(usize, &Arc<Savepoint>)| {
            completed += usize::from(url(savepoint).is_some());
            if url(savepoint).is_some() { completed > state.savepoints_retained } else { *index > 0 }
        };
        ended.into_iter().enumerate().filter(is_expired).map(|(_, savepoint)| savepoint).collect()
    }

    /// Gives the folders for worker 0 to delete. A resource goes only after its files. A spec that
    /// `is_refused` has no say in how many are kept.
    pub(super) fn delete_savepoints(&mut self, is_refused: bool) -> Vec<String> {
        let deleted = Vec::from_iter(self.reports().flat_map(|worker| worker.deleted.clone()));
        self.status.abandoned_savepoints.retain(|folder| !deleted.contains(folder));
        let mut folders = self.status.abandoned_savepoints.clone();
        let Some(running) = self.running() else { return folders };
        let root = running.plan.state.as_ref().map(|state| state.storage.savepoints_url(&running.plan.id));
        let going =
            self.own_savepoints().filter(|it| it.metadata.deletion_timestamp.is_some() && is_guarded(it));
        let expired =
            [SCHEDULE, UPGRADE].into_iter().filter(|_| !is_refused).flat_map(|cause| self.expired(cause));
        for savepoint in
            Vec::from_iter(going.chain(expired.filter(|it| it.metadata.deletion_timestamp.is_none())))
        {
            let folder = url(savepoint).zip(root.as_ref()).and_then(|(url, root)| url.strip_prefix(root));
            match folder.filter(|folder| !folder.contains('/') && folder.starts_with(char::is_alphanumeric)) {
                // One that an upgrade has yet to restore from waits for it.
                Some(_)
                    if self
                        .status
                        .upgrade
                        .iter()
                        .flat_map(|it| &it.to.opening)
                        .any(|it| it.savepoint.as_deref() == url(savepoint)) => {}
                Some(folder) if !deleted.iter().any(|it| it == folder) => {
                    folders.push(folder.to_owned());
                    if savepoint.metadata.deletion_timestamp.is_some() {
                        let why = Trouble::new(
                            "Deleting",
                            "it waits for the job's worker 0 to delete its files, so the job must run",
                        );
                        self.report(
                            savepoint,
                            status(savepoint, SavepointPhase::Completed, Health::Reconciling, &why, self.now),
                        );
                    }
                }
                _ => self.actions.push(Action::DropSavepoint(savepoint.clone())),
            }
        }
        folders
    }
}
