//! A stateful stage's share of a savepoint. It outlasts the stage's failures and rebalances, as a
//! snapshot does not need its shard.

use std::collections::BTreeSet;
use std::sync::Arc;

use culvert_plan::protocol::{Holding, Saved};
use culvert_state::{Completed, Cut, Snapshot};

use super::task::Task;
use super::{Input, Keeping};
use crate::fault::Fault;

#[derive(Default)]
pub(super) struct Saving {
    /// Of the hold.
    id: i64,
    taken: BTreeSet<Input>,
    uploads: Vec<Task<Option<Completed>>>,
    saved: Option<Saved>,
    pub failure: Option<String>,
}

impl Saving {
    /// Gives up on an earlier one.
    pub fn turn_to(&mut self, id: i64) {
        if id != self.id {
            *self = Saving { id, ..Saving::default() };
        }
    }

    /// For a shard that has paused for a hold. Another worker may be uploading it, or may have died.
    pub fn expect(&mut self, input: Input, id: i64) {
        if id == self.id && id > 0 && !self.taken.contains(&input) {
            self.failure
                .get_or_insert("a worker stopped, or lost a shard, while it was being saved".to_owned());
        }
    }

    pub fn upload(&mut self, keeping: &Keeping, input: Input, cut: &Arc<Cut>, snapshot: Box<dyn Snapshot>) {
        let (shards, cut) = (keeping.shards.clone(), cut.clone());
        let upload = async move { shards.save(&cut, input.partition.unsigned_abs(), snapshot).await };
        self.taken.insert(input);
        self.uploads.push(Task::start(&keeping.spawn, upload));
    }

    pub fn follow(&mut self) {
        self.uploads.retain_mut(|upload| {
            let outcome: Option<Result<_, Fault>> = upload.finished();
            match &outcome {
                Some(Ok(Some((bytes, versions)))) => {
                    self.saved = Some(Saved { hold: self.id, bytes: *bytes, key_versions: versions.clone() })
                }
                Some(Err(fault)) => self.failure = Some(fault.to_string()),
                Some(Ok(None)) | None => {}
            }
            outcome.is_none()
        });
    }

    pub fn report(&self, holding: &mut Holding) {
        holding.saved.clone_from(&self.saved);
        holding.failed = self.failure.clone().map(|why| (self.id, why));
    }
}
