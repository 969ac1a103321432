//! What to do next about a job. Pure, so that a test can stop an upgrade at any step.
//!
//! The next status is worked out first, and the objects follow from it. It is written before any
//! of them, so a new operator finds each step either not begun or recorded.

use std::sync::Arc;
use std::time::Duration;

use culvert_crds::{Revision, Savepoint, SavepointStatus, StreamJobStatus, UpgradePhase};
use culvert_plan::Plan;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;

use super::Job;
use super::admit::admit;
use super::observe::{Observed, Stored};
use crate::objects::{Kind, Object};
use crate::settings::WorkerDefaults;

#[derive(Debug)]
pub enum Action {
    Apply(Object),
    Delete(Kind, String),
    DeletePod {
        name: String,
        uid: String,
    },
    /// A change to a pod makes the kubelet refresh its mounted files now, and not a minute later.
    TouchPod {
        name: String,
        stamp: String,
    },
    CreateSavepoint(Box<Savepoint>),
    ReportSavepoint(Arc<Savepoint>, SavepointStatus),
    /// Its files are gone. It is deleted or, if it has been, loses its finalizer.
    DropSavepoint(Arc<Savepoint>),
}

#[derive(Debug)]
pub struct Decision {
    pub status: StreamJobStatus,
    pub actions: Vec<Action>,
    /// Secrets and workers' answers are not watched, so every job is looked at again.
    pub look_again: Duration,
}

/// One decision in the making. Each of the other modules adds its part.
pub(super) struct Pass<'a> {
    pub job: &'a Job,
    pub seen: &'a Observed,
    pub defaults: &'a WorkerDefaults,
    pub now: Timestamp,
    pub status: StreamJobStatus,
    pub actions: Vec<Action>,
}

pub fn decide(job: &Job, seen: &Observed, defaults: &WorkerDefaults, now: Timestamp) -> Decision {
    let status = StreamJobStatus {
        observed_generation: job.generation,
        selector: job.owner.selector_text(),
        ..job.status.clone()
    };
    let mut pass = Pass { job, seen, defaults, now, status, actions: Vec::new() };
    pass.note_progress();
    let (desired, rollout) = (admit(job, seen), pass.roll_out());
    let refusal = pass.follow_spec(desired.as_ref(), &rollout).err();
    pass.follow_suspension(refusal.is_none() && pass.runs(desired.as_ref().ok(), &rollout));
    pass.take_savepoints();
    pass.release_stray_pauses();
    pass.scale();
    pass.follow_keys();
    let is_delivered = pass.render(desired.as_ref().ok(), &rollout, refusal.is_some());
    let look_again = pass.judge_health(refusal.or(rollout.refusal), is_delivered);
    pass.count();
    pass.judge_protection();
    Decision { status: pass.status, actions: pass.actions, look_again }
}

impl<'a> Pass<'a> {
    /// Of the spec as it is now, whether or not it runs.
    pub fn plan(&self) -> Option<&'a Plan> {
        self.job.checked.as_ref().ok().map(|checked| &checked.plan)
    }

    pub fn running(&self) -> Option<&'a Stored> {
        self.seen.revisions.get(&self.status.revision.as_ref()?.name)
    }

    /// The revision that the StatefulSet is to make pods from.
    pub fn active(&self) -> Option<&Revision> {
        let restoring = self.status.upgrade.as_ref().filter(|it| it.phase == UpgradePhase::Restoring);
        restoring.map(|upgrade| &upgrade.to).or(self.status.revision.as_ref())
    }

    pub fn running_name(&self) -> &str {
        self.status.revision.as_ref().map_or("", |revision| &revision.name)
    }

    /// Of the running revision's workers.
    pub fn reports(&self) -> impl Iterator<Item = &culvert_plan::protocol::WorkerStatus> + Clone {
        self.seen.reports(self.running_name())
    }

    pub fn is_steady(&self) -> bool {
        self.status.suspension.is_none()
            && self.seen.is_steady(self.running_name(), self.status.scaling.workers.max(1))
    }

    /// In whole seconds, as the API server keeps it.
    pub fn time(&self) -> Time {
        Time(Timestamp::from_second(self.now.as_second()).unwrap_or(self.now))
    }

    pub fn age(&self, since: &Time) -> Duration {
        self.now.duration_since(since.0).try_into().unwrap_or_default()
    }
}
