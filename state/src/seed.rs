//! What the shards of a restored epoch start from, in place of empty state.
//!
//! One worker deals a savepoint's entries out to the new shards, under the job's own key. From
//! then on the job needs neither the savepoint nor its key.

use tokio::task::block_in_place;

use crate::parts::{Index, PART_BYTES, Part, Parts};
use crate::{Db, Lineage, StateError, Store};

/// For all shards together.
const MOST_GATHERED: usize = 16 << 20;

fn folder(lineage: &Lineage, step: &str, shard: usize) -> String {
    format!("{}/{step}/shard-{shard}/seed/", lineage.epoch.name)
}

const INDEX: &str = "index.json";

/// Writes the seeds of one step.
pub struct Seeder<'a> {
    store: &'a Store,
    lineage: &'a Lineage,
    step: &'a str,
    shards: Vec<(Part, Index)>,
}

impl<'a> Seeder<'a> {
    pub fn new(store: &'a Store, lineage: &'a Lineage, step: &'a str) -> Seeder<'a> {
        Seeder {
            store,
            lineage,
            step,
            shards: (0..lineage.epoch.shards).map(|_| Default::default()).collect(),
        }
    }

    pub fn push(&mut self, shard: usize, key: &[u8], value: &[u8]) {
        self.shards[shard].0.push(key, value);
    }

    /// Stores enough of what was pushed to keep memory bounded.
    pub async fn relieve(&mut self) -> Result<(), StateError> {
        self.store_from(PART_BYTES.min(MOST_GATHERED / self.shards.len())).await
    }

    async fn store_from(&mut self, bytes: usize) -> Result<(), StateError> {
        for (shard, (part, index)) in
            self.shards.iter_mut().enumerate().filter(|(_, (part, _))| part.bytes() >= bytes)
        {
            let folder = &folder(self.lineage, self.step, shard);
            Parts { store: self.store, keys: &self.lineage.keys, folder }
                .write(std::mem::take(part), index)
                .await?;
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<(), StateError> {
        self.store_from(1).await?;
        for (shard, (_, index)) in self.shards.iter().enumerate() {
            let path = folder(self.lineage, self.step, shard) + INDEX;
            self.lineage.store(self.store, &path, index).await?;
        }
        Ok(())
    }
}

/// Fills an empty shard.
pub(crate) async fn plant(
    (store, lineage): (&Store, &Lineage),
    (step, shard): (&str, u32),
    db: &dyn Db,
) -> Result<(), StateError> {
    let folder = &folder(lineage, step, shard as usize);
    let index: Index = lineage.load_file(store, &format!("{folder}{INDEX}")).await?;
    for name in &index.parts {
        let _leave = store.transfer().await;
        let part = Parts { store, keys: &lineage.keys, folder }.read(name).await?;
        block_in_place(|| {
            db.write(&mut |changes| part.entries().for_each(|(key, value)| changes.put(key, value)))
        })?;
    }
    Ok(())
}
