//! One line of the list of jobs.

use culvert_crds::{Phase, StreamJobStatus};
use culvert_plan::JobName;
use culvert_plan::protocol::Trouble;
use serde::Serialize;

/// Each is the one condition that is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Health {
    Ready,
    Reconciling,
    Stalled,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JobSummary {
    #[serde(flatten)]
    pub job: JobName,
    pub phase: Phase,
    pub health: Health,
    /// Why it is not ready.
    pub cause: Option<Trouble>,
    pub warnings: Vec<Trouble>,
    pub workers: i32,
    pub ready_workers: i32,
}

impl JobSummary {
    pub fn of(job: JobName, status: &StreamJobStatus) -> JobSummary {
        let find = |name: &str, value: &str| {
            let condition = status.conditions.iter().find(|it| it.type_ == name && it.status == value)?;
            Some(Trouble::new(&condition.reason, &condition.message))
        };
        let health = match (find("Ready", "True"), find("Stalled", "True")) {
            (Some(_), _) => Health::Ready,
            (_, Some(_)) => Health::Stalled,
            _ => Health::Reconciling,
        };
        JobSummary {
            job,
            phase: status.phase.unwrap_or(Phase::Pending),
            health,
            cause: find("Ready", "False"),
            warnings: ["RulesMatch", "Protected"].iter().filter_map(|name| find(name, "False")).collect(),
            workers: status.workers,
            ready_workers: status.ready_workers,
        }
    }
}
