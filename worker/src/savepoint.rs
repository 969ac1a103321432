//! What a savepoint says beside its state, and how it fills a new epoch.

use std::collections::BTreeMap;

use culvert_keys::KeyRing;
use culvert_plan::{JobName, MasterKey, Plan, State, digest, step_names};
use culvert_state::{Cut, Lineage, Savepoint, SealedSavepoint, Seeder, StateError, Store};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::access::Access;
use crate::fault::Fault;
use crate::stage::{Bookmark, Input, PartitionClock, Surveyed};
use crate::stateful::Resharder;

pub const UNUSABLE: &str = "SavepointUnusable";

/// Part of the savepoint's stored format.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct About {
    pub job: JobName,
    pub id: String,
    /// In milliseconds since 1970.
    pub time: i64,
    /// See [`crate::lineage::Fit`].
    pub shape: Value,
    pub sources: Vec<Source>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub topic: String,
    pub topic_id: String,
    pub partitions: BTreeMap<i32, Place>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Place {
    pub offset: i64,
    pub watermark: Option<i64>,
    /// Since version 2 of the savepoint's parts.
    #[serde(default, skip_serializing_if = "PartitionClock::is_unset")]
    pub clock: PartitionClock,
}

impl From<Place> for Bookmark {
    fn from(Place { offset, watermark, clock }: Place) -> Bookmark {
        Bookmark { offset, watermark, clock, ..Bookmark::default() }
    }
}

/// Gives the job as it is now, as its rules can change while it runs.
pub type Describe = std::sync::Arc<dyn Fn() -> About + Send + Sync>;

impl About {
    /// With no offsets yet. `topic_ids` go with the plan's topics.
    pub fn new(plan: &Plan, shape: Value, topic_ids: impl IntoIterator<Item = String>) -> About {
        let source = |(topic, topic_id): (&String, _)| Source {
            topic: topic.clone(),
            topic_id,
            partitions: BTreeMap::new(),
        };
        let sources = plan.topics.iter().zip(topic_ids).map(source).collect();
        About { job: plan.job.clone(), id: plan.id.clone(), time: 0, shape, sources }
    }

    pub fn cut(&self, folder: &str, time: i64, paused: &BTreeMap<Input, Surveyed>) -> Cut {
        let (mut about, mut offsets) = (About { time, ..self.clone() }, Vec::new());
        for (input, bookmark) in paused.iter().filter_map(|(input, seen)| Some((input, seen.bookmark?))) {
            let place =
                Place { offset: bookmark.offset, watermark: bookmark.watermark, clock: bookmark.clock };
            about.sources[input.topic].partitions.insert(input.partition, place);
            offsets.push((input, place.offset));
        }
        let steps = step_names(&self.shape).into_iter();
        Cut {
            folder: folder.to_owned(),
            steps: steps.map(str::to_owned).collect(),
            offsets: digest(&offsets),
            about: json!(about),
        }
    }

    pub fn of(savepoint: &Savepoint) -> Result<About, Fault> {
        Ok(About::deserialize(&savepoint.manifest.about)
            .map_err(|error| StateError::damaged("the manifest", error))?)
    }
}

/// With the job's own master key, or with `other_key`, which may be that of any job. `own_keys` open one
/// of the job's own that has not been wrapped again since its master key changed.
pub async fn open(
    url: &str,
    state: &State,
    other_key: Option<&MasterKey>,
    access: &Access,
    own_keys: Option<&KeyRing>,
) -> Result<Savepoint, Fault> {
    let unusable =
        |cause: &dyn std::fmt::Display| Fault::lasting(UNUSABLE, format!("the savepoint {url}: {cause}"));
    let failed = |error| match error {
        StateError::Storage(_) => Fault::from(error),
        StateError::Key(culvert_keys::KeyError::AnotherJob(job)) => unusable(&format!(
            "it is of the job {job}; name that job's master key in state.restoreFrom.encryption"
        )),
        StateError::Key(
            culvert_keys::KeyError::WrongMasterKey | culvert_keys::KeyError::AnotherService(_),
        ) => unusable(&"it was made under another master key; name that in state.restoreFrom.encryption"),
        error => unusable(&error),
    };
    let store = Store::visit(&state.storage.at(url).map_err(|problem| unusable(&problem))?, &access.secrets)?;
    let sealed = SealedSavepoint::find(store).await.map_err(failed)?;
    let sealed =
        sealed.ok_or_else(|| unusable(&"there is none; check the URL, and that it was completed"))?;
    if let Some(savepoint) = own_keys.and_then(|keys| sealed.open(keys.clone()).ok()) {
        return Ok(savepoint);
    }
    let services = match other_key {
        Some(key) => vec![access.service(key).await?.for_any_job()],
        None => access.services(&state.master_key).await?,
    };
    sealed.open(sealed.keys(&services).await.map_err(failed)?).map_err(failed)
}

/// Writes the seeds of all steps. One that the savepoint lacks starts empty.
pub async fn seed(
    savepoint: &Savepoint,
    plan: &Plan,
    lineage: &Lineage,
    store: &Store,
) -> Result<(), StateError> {
    let shards = lineage.epoch.shards as usize;
    for (index, step) in plan.stateful.iter().enumerate() {
        let (mut seeder, mut resharder) =
            (Seeder::new(store, lineage, &step.name), Resharder::new(step, index, shards));
        for old_shard in savepoint.manifest.steps.get(&step.name).into_iter().flatten() {
            resharder.begin_shard();
            let deal = async |part: culvert_state::Part| {
                for (key, value) in part.entries() {
                    resharder.deal(key, value)?.inspect(|(shard, key)| seeder.push(*shard, key, value));
                }
                seeder.relieve().await
            };
            savepoint.read(old_shard, deal).await?;
        }
        for (key, value) in resharder.finish() {
            (0..shards).for_each(|shard| seeder.push(shard, &key, &value));
        }
        seeder.finish().await?;
    }
    Ok(())
}
