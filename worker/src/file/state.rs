//! The state of a file run: one database for all its stateful steps, so that they move on together.
//!
//! A run works on a temporary copy of the state, and `--state-dir` holds checkpoints of it. Only
//! a run that succeeds adds one, so a run that fails can be repeated without counting twice.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use culvert_plan::memory::Budget;
use culvert_plan::{Plan, SecretValues, State};
use culvert_state::{
    Changes, Db, Epoch, FIRST_EPOCH_FILE, History, Lineage, Position, Rocks, ShardState, Shards, Store,
};
use tempfile::TempDir;

use crate::access::Access;
use crate::fault::Fault;
use crate::lineage::Fit;
use crate::local_dir;
use crate::steps::Program;

/// In place of a step's name.
const ALL_STEPS: &str = "file";
/// The steps' keys start with their index.
const WATERMARK_KEY: &[u8] = b"watermark";

pub(super) struct FileState {
    state: Arc<ShardState>,
    /// The offset counts runs.
    this_run: Position,
    shards: Shards,
    // These two outlive the database above.
    _local: TempDir,
    _lock: Option<File>,
}

impl FileState {
    pub async fn open(
        (plan, program): (&Plan, &Program),
        settings: &State,
        budget: &Budget,
        kept: Option<(&Path, &SecretValues)>,
    ) -> Result<FileState, Fault> {
        let has = |name| kept.is_some_and(|(folder, _)| has_entry(folder, name));
        let is_new = !has(FIRST_EPOCH_FILE);
        if is_new && has(ALL_STEPS) {
            return Err(damaged());
        }
        let (store, lineage, lock) = match kept {
            None => (Store::throwaway(), Lineage::throwaway(), None),
            Some((folder, secrets)) => {
                let store = Store::folder(folder)?;
                let lock = local_dir::lock(folder)?;
                let keys = Access::new(plan, secrets.clone())
                    .state_keys(&store, &settings.master_key, true)
                    .await?
                    .ring;
                let fit = Fit::new(plan, program, true);
                let lineage = match History::read(&store).await?.current {
                    Some(number) => Lineage::load(&store, number, &keys).await?,
                    None => {
                        Lineage { epoch: Epoch::first(1, fit.shape.clone()), keys }.record(&store).await?
                    }
                };
                fit.check(settings, &lineage.epoch)?;
                (store, lineage, Some(lock))
            }
        };
        let local = local_dir::temporary()?;
        let disk = Rocks::new(&lineage.keys, &settings.rocksdb, budget).disk(local.path())?;
        let shards = Shards::new(store, lineage, ALL_STEPS, disk, settings.checkpoints.retain);
        let newest =
            shards.newest_checkpoint(0).await?.or(is_new.then(Default::default)).ok_or_else(damaged)?;
        let state = Arc::new(shards.recover(0, 0, newest).await?);
        // There is no log to replay, so an older checkpoint would lose a run's counts.
        if state.db.position()? != newest {
            return Err(damaged());
        }
        // From now on, state without a checkpoint is state that has lost it.
        if is_new && kept.is_some() {
            shards.checkpoint(state.clone()).await?;
        }
        let this_run = Position { offset: newest.offset + 1, fired: 0 };
        Ok(FileState { state, this_run, shards, _local: local, _lock: lock })
    }

    pub fn db(&self) -> &(dyn Db + 'static) {
        &*self.state.db
    }

    pub fn save(&self, fill: impl FnMut(&mut dyn Changes)) -> Result<(), Fault> {
        Ok(self.db().advance(self.this_run, fill)?)
    }

    /// Where an earlier run left the file's watermark.
    pub fn watermark(&self) -> Result<Option<i64>, Fault> {
        let read = |bytes: Vec<u8>| bytes.try_into().map(i64::from_be_bytes).map_err(|_| damaged());
        self.db().get(WATERMARK_KEY)?.map(read).transpose()
    }

    pub async fn keep(&self, watermark: Option<i64>) -> Result<(), Fault> {
        self.save(|changes| {
            watermark.iter().for_each(|watermark| changes.put(WATERMARK_KEY, &watermark.to_be_bytes()))
        })?;
        self.shards.checkpoint(self.state.clone()).await?;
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
