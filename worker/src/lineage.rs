//! Finds a job's state in storage, or starts it.

use culvert_keys::{KeyService, WrappedKey};
use culvert_plan::{Plan, SecretValues, State};
use culvert_state::{Lineage, Store};

use crate::fault::Fault;

/// What a job starts with, if storage has nothing for it.
pub struct FirstStart {
    pub shards: u32,
    /// The operator's. Without an operator, a new one is made.
    pub key: Option<WrappedKey>,
}

/// `first_start` is `None` for a job that is known to have run before. A run `on_file` has no log,
/// so its positions and a Kafka run's mean nothing to each other.
pub async fn open_lineage(
    plan: &Plan,
    state: &State,
    secrets: &SecretValues,
    store: &Store,
    first_start: Option<FirstStart>,
    on_file: bool,
) -> Result<Lineage, Fault> {
    let mut shape = plan.state_shape();
    shape["onFile"] = on_file.into();
    let keys = KeyService::new(&plan.job, &state.master_key, secrets).await?;
    let lineage = match (Lineage::load(store, &keys).await?, first_start) {
        (Some(lineage), _) => lineage,
        (None, Some(FirstStart { shards, key })) => {
            let key = match key {
                Some(key) => key,
                None => keys.generate().await?,
            };
            Lineage::start(store, &keys, key, shards, shape).await?
        }
        (None, None) => {
            let message = format!(
                "the job `{}` has run before, but state.storage has no state for it; \
                 point it at the storage that it used, or start over with a new id",
                plan.id
            );
            return Err(Fault::lasting("StateLost", message));
        }
    };
    let other_kind = (lineage.epoch.shape["onFile"] != on_file)
        .then(|| "runs on a file and on Kafka cannot share state".to_owned());
    let shards = lineage.epoch.shards;
    let other_shards = (!on_file && state.shards.is_some_and(|wanted| wanted != shards))
        .then(|| format!("it has {shards} shards"));
    match other_kind.or_else(|| plan.shape_change(&lineage.epoch.shape)).or(other_shards) {
        None => Ok(lineage),
        Some(change) => {
            let message = format!(
                "the stored state does not fit this job: {change}; undo that, or start over with new state"
            );
            Err(Fault::lasting("IncompatibleState", message))
        }
    }
}
