//! Finds the epoch that a revision runs in, and opens a new one where an upgrade, a restore or a
//! discard asks for it. Nothing here changes what the revision before would come back to.

use std::collections::BTreeMap;
use std::time::Duration;

use culvert_crds::{Opening, OpeningCause};
use culvert_keys::KeyRing;
use culvert_plan::{Plan, State};
use culvert_state::{Epoch, History, Lineage, Savepoint, Store};
use rdkafka::Offset;
use serde::{Deserialize, Serialize};

use super::positions::{self, Recorded};
use super::topics::are_different;
use super::{Job, Worker};
use crate::fault::Fault;
use crate::savepoint::{self, About, Place, Source, UNUSABLE};
use crate::stage::Input;

const LOOK_AGAIN: Duration = Duration::from_millis(200);

/// Stored as [`Epoch::origin`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Origin {
    /// The last value of `state.restoreFrom` that was acted on.
    restored: Option<String>,
    /// Without them, the sources carry on from the epoch before.
    starts: Option<Vec<Source>>,
}

impl Origin {
    fn of(epoch: &Epoch) -> Origin {
        Origin::deserialize(&epoch.origin).unwrap_or_default()
    }

    pub fn starts(epoch: &Epoch, topics: &[String]) -> Option<BTreeMap<Input, Place>> {
        Origin::of(epoch).starts.map(|sources| places(&sources, topics))
    }
}

fn places(sources: &[Source], topics: &[String]) -> BTreeMap<Input, Place> {
    let known =
        sources.iter().filter_map(|source| Some((topics.iter().position(|it| *it == source.topic)?, source)));
    let of_topic = |(topic, source): (usize, &Source)| {
        Vec::from_iter(
            source.partitions.iter().map(|(&partition, place)| (Input { topic, partition }, *place)),
        )
    };
    known.flat_map(of_topic).collect()
}

pub(super) enum Found<'a> {
    Epoch(Lineage),
    /// The job starts for the first time.
    Nothing,
    ToOpen(Draft<'a>),
}

pub(super) struct Draft<'a> {
    opening: &'a Opening,
    number: u32,
    current: Option<Lineage>,
}

impl<'a> Job<'a> {
    pub(super) fn lineage(
        &self,
        state: &State,
        store: &Store,
        keys: &KeyRing,
    ) -> Result<Option<Lineage>, Fault> {
        let Worker { runtime, ordinal, .. } = self.worker;
        while !self.is_stopping() {
            let seen = runtime.block_on(History::read(store))?.recorded;
            match self.find_lineage(state, store, keys)? {
                Found::Epoch(lineage) => return Ok(Some(lineage)),
                Found::Nothing => {
                    let epoch = Epoch::first(self.shards(state, None), self.fit.shape.clone());
                    runtime.block_on(Lineage { epoch, keys: keys.clone() }.record(store))?;
                }
                Found::ToOpen(draft) if *ordinal == 0 => self.open(draft, state, store, keys)?,
                Found::ToOpen(_) => {
                    tracing::info!("waiting for worker 0 to open the new epoch");
                    while !self.is_stopping() && runtime.block_on(History::read(store))?.recorded == seen {
                        self.worker.stop.sleep(LOOK_AGAIN);
                    }
                }
            }
        }
        Ok(None)
    }

    fn shards(&self, state: &State, earlier: Option<u32>) -> u32 {
        let partitions = self.setups[0].topics.iter().map(|topic| topic.partitions).max();
        state.shards.or(earlier).or(partitions).unwrap_or(1)
    }

    /// It changes nothing.
    pub(super) fn find_lineage(
        &self,
        state: &State,
        store: &Store,
        keys: &KeyRing,
    ) -> Result<Found<'a>, Fault> {
        let Worker { plan, runtime, opening, .. } = *self.worker;
        // Read before storage is: a worker records positions only after it has stored the epoch.
        let Recorded { started, .. } = positions::recorded(&self.connection, &self.destinations.positions)?;
        let history = runtime.block_on(History::read(store))?;
        let load = |number| Ok::<_, Fault>(runtime.block_on(Lineage::load(store, number, keys))?);
        let current = history.current.map(load).transpose()?;
        let fitting =
            |lineage: Lineage| self.fit.check(state, &lineage.epoch).map(|()| Found::Epoch(lineage));
        let as_it_is = || match current.clone() {
            Some(lineage) => fitting(lineage),
            None if started.is_empty() => Ok(Found::Nothing),
            None => Err(state_lost(plan)),
        };
        let Some(opening) = opening else { return as_it_is() };
        let later = history.recorded.iter().filter(|number| Some(**number) > history.current);
        for lineage in current.clone().map(Ok).into_iter().chain(later.map(|number| load(*number))) {
            let lineage = lineage?;
            if lineage.epoch.cause == opening.request {
                return fitting(lineage);
            }
        }
        let restored = current.as_ref().and_then(|current| Origin::of(&current.epoch).restored);
        let is_done = match opening.cause {
            OpeningCause::Restore => {
                plan.restore().is_none_or(|restore| Some(restore.value()) == restored.as_deref())
            }
            OpeningCause::DiscardIfUnfit => as_it_is().is_ok(),
            OpeningCause::Upgrade | OpeningCause::Discard => false,
        };
        // If storage has lost the epoch that a request opened, opening another would hide that.
        if is_done || started.values().any(|record| record.cause.as_ref() == Some(&opening.request)) {
            return as_it_is();
        }
        let used = started.values().filter_map(|record| Epoch::number_of(record.epoch.as_ref()?));
        let number = used.chain(history.recorded).max().unwrap_or(0) + 1;
        Ok(Found::ToOpen(Draft { opening, number, current }))
    }

    /// The savepoint that a new epoch is to be filled from, and where that makes the sources start.
    pub(super) fn origin(
        &self,
        draft: &Draft,
        state: &State,
        keys: &KeyRing,
    ) -> Result<Option<(Savepoint, Vec<Source>)>, Fault> {
        let Worker { plan, runtime, .. } = *self.worker;
        let restore = plan.restore().filter(|_| draft.opening.cause == OpeningCause::Restore);
        let url = match (&draft.opening.savepoint, restore) {
            (Some(url), _) => url,
            (None, None) => return Ok(None),
            (None, Some(restore)) => {
                let message = format!("the Savepoint `{}` is not there, or is not complete", restore.value());
                return Err(Fault::lasting(
                    "SavepointMissing",
                    message + "; apply it, or use state.restoreFrom.url",
                ));
            }
        };
        let other_key = restore.and_then(|restore| restore.master_key.as_ref());
        let savepoint =
            runtime.block_on(savepoint::open(url, state, other_key, &self.worker.access(), Some(keys)))?;
        let about = About::of(&savepoint)?;
        let unusable = |cause: String| {
            Fault::lasting(UNUSABLE, format!("the savepoint {url} does not fit this job: {cause}"))
        };
        self.fit
            .conflict(&about.shape, restore.is_none())
            .map_or(Ok(()), |conflict| Err(unusable(conflict)))?;
        let starts = self.starts_from(about.sources, restore.is_some(), &unusable)?;
        Ok(Some((savepoint, starts)))
    }

    /// Offsets mean something only in the very topic that they were taken in.
    fn starts_from(
        &self,
        saved: Vec<Source>,
        restores: bool,
        unusable: &dyn Fn(String) -> Fault,
    ) -> Result<Vec<Source>, Fault> {
        let (plan, mut sources) = (self.worker.plan, Vec::new());
        for (index, topic) in self.setups[0].topics.iter().enumerate() {
            match (saved.iter().find(|source| source.topic == topic.name), &plan.start_from) {
                (Some(source), _) if !are_different(&source.topic_id, &topic.id) => {
                    sources.push(source.clone())
                }
                // An upgrade has added it, so it is read from its beginning.
                (None, _) if !restores => {}
                (_, Some(start_from)) if restores => {
                    let offsets = self.first_offsets(start_from, |topic| topic == index)?.into_iter();
                    let partitions = offsets
                        .map(|(input, offset)| (input.partition, Place { offset, ..Place::default() }));
                    sources.push(Source {
                        topic: topic.name.clone(),
                        topic_id: topic.id.clone(),
                        partitions: partitions.collect(),
                    });
                }
                _ => {
                    return Err(unusable(format!(
                        "it has no offsets in `{}`, which is another topic or has been made again; set source.startFrom",
                        topic.name
                    )));
                }
            }
        }
        let places = places(&sources, &plan.topics);
        for (input, first) in self.source_offsets(places.keys().copied(), Offset::Beginning)? {
            let (topic, partition, offset) =
                (&plan.topics[input.topic], input.partition, places[&input].offset);
            if offset < first {
                return Err(unusable(format!(
                    "it is at offset {offset} in {topic} partition {partition}, but the records before {first} have been deleted; use a later one"
                )));
            }
        }
        Ok(sources)
    }

    fn open(&self, draft: Draft, state: &State, store: &Store, keys: &KeyRing) -> Result<(), Fault> {
        let Worker { plan, runtime, .. } = self.worker;
        if draft.opening.cause == OpeningCause::Upgrade && draft.opening.savepoint.is_none() {
            return Err(Fault::passing(
                "SavepointMissing",
                "the upgrade's savepoint has not reached this pod's files yet",
            ));
        }
        let (savepoint, starts) = self.origin(&draft, state, keys)?.unzip();
        let Draft { opening, number, current } = draft;
        let saved_shards =
            savepoint.as_ref().and_then(|it| it.manifest.steps.values().next()).map(|it| it.len() as u32);
        let shards = self.shards(state, saved_shards.or(current.as_ref().map(|it| it.epoch.shards)));
        let restored = match plan.restore().filter(|_| opening.cause == OpeningCause::Restore) {
            Some(restore) => Some(restore.value().to_owned()),
            None => current.as_ref().and_then(|current| Origin::of(&current.epoch).restored),
        };
        let epoch = Epoch {
            is_seeded: savepoint.is_some(),
            origin: serde_json::json!(Origin { restored, starts }),
            ..Epoch::new(number, &opening.request, shards, self.fit.shape.clone())
        };
        tracing::info!(epoch = epoch.name, shards, cause = ?opening.cause, "opening a new epoch");
        runtime.block_on(async {
            let lineage = Lineage { epoch, keys: keys.clone() };
            if let Some(savepoint) = &savepoint {
                savepoint::seed(savepoint, plan, &lineage, store).await?;
            }
            Ok(lineage.record(store).await.map(drop)?)
        })
    }
}

fn state_lost(plan: &Plan) -> Fault {
    let message = format!(
        "the job `{}` has run before, but state.storage has no state for it; \
         point it at the storage that it used, set state.restoreFrom, or start over with a new id",
        plan.id
    );
    Fault::lasting("StateLost", message)
}
