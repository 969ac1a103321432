//! Whether stored state fits a job.

use std::sync::Arc;

use culvert_plan::rules::{KeptState, Rules};
use culvert_plan::upgrade::stored_masking_change;
use culvert_plan::{Plan, State};
use culvert_state::Epoch;
use serde_json::Value;

use crate::fault::Fault;
use crate::steps::Program;

/// All that decides whether stored state fits a run.
pub struct Fit<'a> {
    plan: &'a Plan,
    /// As an epoch and a savepoint store it.
    pub shape: Value,
    rules: Arc<Rules>,
}

impl<'a> Fit<'a> {
    /// A run `on_file` has no log, so its positions and a Kafka run's mean nothing to each other.
    pub fn new(plan: &'a Plan, program: &Program, on_file: bool) -> Fit<'a> {
        let mut shape = plan.state_shape();
        (shape["onFile"], shape["masking"]) = (on_file.into(), program.masking.clone());
        Fit { plan, shape, rules: program.rules.clone() }
    }

    /// Names what keeps state of this shape from being used. It `is_own` unless it is from a savepoint to restore.
    pub fn conflict(&self, stored: &Value, is_own: bool) -> Option<String> {
        let is_kept = self.rules.keeps_state >= if is_own { KeptState::Own } else { KeptState::Any };
        self.plan.shape_conflict(stored).or_else(|| {
            let change =
                stored_masking_change(&stored["masking"], &self.shape["masking"]).filter(|_| !is_kept)?;
            let revisions = self.rules.revisions().join(" or ");
            Some(format!("{change} (to keep it all the same, set confirm.keepState to {revisions})"))
        })
    }

    pub fn check(&self, state: &State, epoch: &Epoch) -> Result<(), Fault> {
        let change = if epoch.shape["onFile"] != self.shape["onFile"] {
            Some("runs on a file and on Kafka cannot share state".to_owned())
        } else if self.shape["onFile"] == false && state.shards.is_some_and(|wanted| wanted != epoch.shards) {
            Some(format!("it has {} shards", epoch.shards))
        } else {
            self.conflict(&epoch.shape, true).or_else(|| self.plan.shape_change(&epoch.shape))
        };
        change.map_or(Ok(()), |change| {
            let way_out = "undo that, or start over with new state (on a cluster: upgrade.mode DiscardState)";
            Err(Fault::lasting(
                "IncompatibleState",
                format!("the stored state does not fit this job: {change}; {way_out}"),
            ))
        })
    }
}
