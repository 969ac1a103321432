//! A local disk with RocksDB's habits: immutable table files, and recent writes that a crash loses.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use culvert_state::{Changes, Db, Disk, Entries, Incoming, Position, Snapshot, StateError};

use super::broker::Offsets;
use super::dice::Dice;
use crate::stage::Input;

type Map = BTreeMap<Vec<u8>, Vec<u8>>;
type Files = BTreeMap<String, Vec<u8>>;
/// A range of keys, and the value that replaces them under the first, if any.
type Change = (Vec<u8>, Vec<u8>, Option<Vec<u8>>);
/// By stage and shard. It outlives the process.
pub type Volume = Arc<Mutex<BTreeMap<(usize, u32), Files>>>;

#[derive(Clone)]
pub struct ModelDisk {
    pub volume: Volume,
    pub stage: usize,
    pub is_alive: Arc<AtomicBool>,
    pub offsets: Offsets,
    pub violation: Arc<Mutex<Option<String>>>,
    pub dice: Dice,
}

impl ModelDisk {
    fn may_fail(&self, odds: usize) -> Result<(), StateError> {
        let fails = !self.is_alive.load(Ordering::Relaxed) || self.dice.mishap(odds, "disk failed");
        if fails { Err(StateError::RocksDb("a failure".to_owned())) } else { Ok(()) }
    }
}

fn apply(changes: &[Change], map: &mut Map) {
    for (from, to, value) in changes {
        map.extract_if(from.clone()..to.clone(), |_, _| true).for_each(drop);
        map.extend(value.clone().map(|value| (from.clone(), value)));
    }
}

fn entries(files: &Files) -> Map {
    let mut map = Map::new();
    files
        .values()
        .for_each(|content| apply(&postcard::from_bytes::<Vec<Change>>(content).unwrap(), &mut map));
    map
}

impl Disk for ModelDisk {
    fn open(&self, shard: u32) -> Result<Box<dyn Db>, StateError> {
        self.may_fail(100)?;
        let map = entries(self.volume.lock().unwrap().entry((self.stage, shard)).or_default());
        Ok(Box::new(Open { disk: self.clone(), shard, memory: Mutex::new((map, Batch::default())) }))
    }

    fn wipe(&self, shard: u32) -> Result<(), StateError> {
        self.may_fail(100).map(|()| drop(self.volume.lock().unwrap().remove(&(self.stage, shard))))
    }

    fn incoming(&self, shard: u32) -> Result<Box<dyn Incoming>, StateError> {
        Ok(Box::new(Copy { disk: self.clone(), shard, files: Files::new() }))
    }
}

#[derive(Default)]
struct Batch(Vec<Change>);

impl Changes for Batch {
    fn put(&mut self, key: &[u8], value: &[u8]) {
        self.0.push((key.to_vec(), key.to_vec(), Some(value.to_vec())));
    }

    fn delete(&mut self, key: &[u8]) {
        self.delete_range(key..&[key, &[0]].concat());
    }

    fn delete_range(&mut self, keys: Range<&[u8]>) {
        self.0.push((keys.start.to_vec(), keys.end.to_vec(), None));
    }
}

struct Open {
    disk: ModelDisk,
    shard: u32,
    /// All entries, and the changes that no file has.
    memory: Mutex<(Map, Batch)>,
}

impl Open {
    fn flush(&self) -> Files {
        let ((map, unflushed), mut volume) =
            (&mut *self.memory.lock().unwrap(), self.disk.volume.lock().unwrap());
        let (files, mut batch) =
            (volume.entry((self.disk.stage, self.shard)).or_default(), std::mem::take(unflushed));
        let number = files.last_key_value().map_or(0, |(name, _)| name[..6].parse::<u32>().unwrap() + 1);
        if self.disk.dice.one_in(3) {
            batch.0.clear();
            map.iter().for_each(|(key, value)| batch.put(key, value));
            files.clear();
        }
        files.insert(format!("{number:06}.sst"), postcard::to_stdvec(&batch.0).unwrap());
        files.clone()
    }
}

impl Db for Open {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StateError> {
        self.disk.may_fail(2000).map(|()| self.memory.lock().unwrap().0.get(key).cloned())
    }

    fn scan(&self, keys: Range<&[u8]>) -> Entries<'_> {
        let map = &self.memory.lock().unwrap().0;
        let entries = Vec::from_iter(
            map.range(keys.start.to_vec()..keys.end.to_vec())
                .map(|(key, value)| (key.clone(), value.clone())),
        );
        Box::new(entries.into_iter().map(|entry| self.disk.may_fail(2000).map(|()| entry)))
    }

    fn write(&self, fill: &mut dyn FnMut(&mut dyn Changes)) -> Result<(), StateError> {
        let mut batch = Batch::default();
        fill(&mut batch);
        self.disk.may_fail(300)?;
        apply(&batch.0, &mut self.memory.lock().unwrap().0);
        self.memory.lock().unwrap().1.0.extend(batch.0);
        let place = (self.disk.stage, Input { topic: 0, partition: self.shard.cast_signed() });
        let committed = self.disk.offsets.lock().unwrap().get(&place).copied().unwrap_or_default();
        if <dyn Db>::position(self)? > committed.applied {
            *self.disk.violation.lock().unwrap() = Some("state on disk is ahead of Kafka".to_owned());
        }
        if self.disk.dice.one_in(4) {
            self.flush();
        }
        Ok(())
    }

    fn rewrite_one(&self) -> Result<bool, StateError> {
        Ok(false)
    }

    fn snapshot(&self) -> Result<(Position, Box<dyn Snapshot>), StateError> {
        self.disk.may_fail(100)?;
        Ok((
            <dyn Db>::position(self)?,
            Box::new(Copy { disk: self.disk.clone(), shard: self.shard, files: self.flush() }),
        ))
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if self.disk.is_alive.load(Ordering::Relaxed) && !self.memory.lock().unwrap().1.0.is_empty() {
            self.flush();
        }
    }
}

struct Copy {
    disk: ModelDisk,
    shard: u32,
    files: Files,
}

impl Snapshot for Copy {
    fn names(&self) -> Result<Vec<String>, StateError> {
        Ok(self.files.keys().cloned().collect())
    }

    fn read(&self, name: &str, offset: u64, length: u64) -> Result<Vec<u8>, StateError> {
        let content = &self.files[name][offset as usize..];
        Ok(content[..content.len().min(length as usize)].to_vec())
    }

    fn scan(&self, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<(), StateError> {
        self.disk
            .may_fail(100)
            .map(|()| _ = entries(&self.files).range(from.to_vec()..).all(|(key, value)| visit(key, value)))
    }

    fn verify(&self, _: &str) -> Result<(), StateError> {
        self.disk.may_fail(100)
    }
}

impl Incoming for Copy {
    fn append(&mut self, name: &str, bytes: &[u8]) -> Result<(), StateError> {
        self.disk.may_fail(100).map(|()| self.files.entry(name.to_owned()).or_default().extend(bytes))
    }

    fn install(self: Box<Self>) -> Result<(), StateError> {
        self.disk.dice.note("restore");
        self.disk.volume.lock().unwrap().insert((self.disk.stage, self.shard), self.files);
        Ok(())
    }
}
