//! The one shard of a file run.
//!
//! A run works on a temporary copy of the state, and `--state-dir` holds checkpoints of it. Only
//! a run that succeeds adds one, so a run that fails can be repeated without counting twice.

use std::fs::File;
use std::path::Path;

use culvert_plan::protocol::Counts;
use culvert_plan::{Aggregate, Plan, SecretValues};
use culvert_state::{FIRST_EPOCH_FILE, Lineage, Shards, Store};
use tempfile::TempDir;

use super::outputs::Outputs;
use crate::aggregate::Shard;
use crate::fault::Fault;
use crate::lineage::{FirstStart, open_lineage};
use crate::local_dir;
use crate::shuffle::Shuffle;
use crate::stage::CACHE_BYTES;

pub(super) struct FileState {
    pub shard: Shard,
    pub shuffle: Shuffle,
    shards: Shards,
    // These two outlive the database above.
    _local: TempDir,
    _lock: Option<File>,
}

impl FileState {
    pub async fn open(
        plan: &Plan,
        step: &Aggregate,
        kept: Option<(&Path, &SecretValues)>,
    ) -> Result<FileState, Fault> {
        let has = |name| kept.is_some_and(|(folder, _)| has_entry(folder, name));
        let is_new = !has(FIRST_EPOCH_FILE);
        if is_new && has("shard-0") {
            return Err(damaged());
        }
        let (store, lineage, lock) = match kept {
            None => (Store::throwaway(), Lineage::throwaway(), None),
            Some((folder, secrets)) => {
                let store = Store::folder(folder)?;
                let lock = local_dir::lock(folder)?;
                let first_start = Some(FirstStart { shards: 1, key: None });
                let lineage = open_lineage(plan, &step.state, secrets, &store, first_start, true).await?;
                (store, lineage, Some(lock))
            }
        };
        let local = local_dir::temporary()?;
        let shuffle = Shuffle::new(plan, &lineage);
        let shards = Shards::new(store, lineage, local.path())?;
        let newest =
            shards.newest_checkpoint(0).await?.or(is_new.then(Default::default)).ok_or_else(damaged)?;
        let shard = Shard::new(step, shards.recover(0, newest).await?, newest)?;
        // There is no log to replay, so an older checkpoint would lose a run's counts.
        if shard.position() != newest {
            return Err(damaged());
        }
        // From now on, state without a checkpoint is state that has lost it.
        if is_new && kept.is_some() {
            shards.checkpoint(shard.state()).await?;
        }
        Ok(FileState { shard, shuffle, shards, _local: local, _lock: lock })
    }

    pub fn apply_frames(&mut self, counts: &mut Counts, outputs: &mut Outputs) -> Result<(), Fault> {
        for sealed in std::mem::take(&mut outputs.frames) {
            let offset = self.shard.position().offset;
            self.shard.apply(offset, self.shuffle.open(0, offset, &sealed)?, counts, outputs)?;
            while self.shard.fire(counts, outputs)? {}
        }
        self.shard.mark_committed();
        if self.shard.unsaved_bytes() >= CACHE_BYTES { self.shard.save() } else { Ok(()) }
    }

    pub fn close_windows(&mut self, counts: &mut Counts, outputs: &mut Outputs) -> Result<(), Fault> {
        self.shard.end_time();
        while self.shard.fire(counts, outputs)? {}
        Ok(())
    }

    pub async fn keep(mut self) -> Result<(), Fault> {
        self.shard.save()?;
        self.shards.checkpoint(self.shard.state()).await?;
        Ok(())
    }
}

/// Whether some folder in `folder` has an entry of this name.
fn has_entry(folder: &Path, name: &str) -> bool {
    std::fs::read_dir(folder).into_iter().flatten().flatten().any(|inner| inner.path().join(name).exists())
}

fn damaged() -> Fault {
    let message = "the state in --state-dir is damaged or incomplete; restore the folder from a copy, or empty it to start over";
    Fault::lasting("StateDamaged", message)
}
