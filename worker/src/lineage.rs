//! Finds a job's state in storage, or starts it.

use culvert_keys::{KeyService, WrappedKey};
use culvert_plan::{Plan, SecretValues, State};
use culvert_state::{Epoch, History, Lineage, Store};
use serde_json::Value;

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
    let keys = KeyService::new(&plan.job, &state.master_key, secrets).await?;
    let lineage = match (History::read(store).await?.current, first_start) {
        (Some(number), _) => Lineage::load(store, number, &keys).await?,
        (None, Some(FirstStart { shards, key })) => {
            let epoch = Epoch::first(shards, stored_shape(plan, on_file));
            new_lineage(epoch, key, &keys).await?.record(store, &keys).await?
        }
        (None, None) => return Err(state_lost(plan)),
    };
    check_fit(plan, state, &lineage.epoch, on_file).map(|()| lineage)
}

pub async fn new_lineage(epoch: Epoch, key: Option<WrappedKey>, keys: &KeyService) -> Result<Lineage, Fault> {
    let key = match key {
        Some(key) => key,
        None => keys.generate().await?,
    };
    Ok(Lineage::new(epoch, key, keys).await?)
}

pub fn stored_shape(plan: &Plan, on_file: bool) -> Value {
    let mut shape = plan.state_shape();
    shape["onFile"] = on_file.into();
    shape
}

pub fn state_lost(plan: &Plan) -> Fault {
    let message = format!(
        "the job `{}` has run before, but state.storage has no state for it; \
         point it at the storage that it used, set state.restoreFrom, or start over with a new id",
        plan.id
    );
    Fault::lasting("StateLost", message)
}

pub fn check_fit(plan: &Plan, state: &State, epoch: &Epoch, on_file: bool) -> Result<(), Fault> {
    let other_kind = (epoch.shape["onFile"] != on_file)
        .then(|| "runs on a file and on Kafka cannot share state".to_owned());
    let other_shards = (!on_file && state.shards.is_some_and(|wanted| wanted != epoch.shards))
        .then(|| format!("it has {} shards", epoch.shards));
    other_kind.or_else(|| plan.shape_change(&epoch.shape)).or(other_shards).map_or(Ok(()), |change| {
        let way_out = "undo that, or start over with new state (on a cluster: upgrade.mode DiscardState)";
        Err(Fault::lasting(
            "IncompatibleState",
            format!("the stored state does not fit this job: {change}; {way_out}"),
        ))
    })
}
