//! Sorted maps in a shard: recent changes in memory, over the rest in its database.
//!
//! The layout of keys and values is covered by the format versions of the database and of savepoints.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Bound;

use culvert_state::{Changes, Db, StateError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// One step's part of a database. Each table and cell in it has a tag of its own.
#[derive(Clone, Copy)]
pub(super) struct Space<'a> {
    pub db: &'a dyn Db,
    pub step: u8,
}

impl Space<'_> {
    pub fn cell<T: DeserializeOwned + Default>(self, tag: u8) -> Result<Cell<T>, StateError> {
        let key = cell_key(self.step, tag);
        Ok(Cell { key, value: self.db.get(&key)?.map_or(Ok(T::default()), |bytes| decode(&bytes))? })
    }

    pub fn table<V>(self, tag: u8) -> Result<Table<V>, StateError> {
        let stored: Cell<Bounds> = self.cell(tag)?;
        Ok(Table {
            prefix: [self.step, tag],
            changed: BTreeMap::new(),
            bytes: 0,
            floor: stored.value.floor.clone(),
            stored,
        })
    }
}

pub(super) fn cell_key(step: u8, tag: u8) -> [u8; 3] {
    [step, 0, tag]
}

/// One value, which is written with every save.
pub(super) struct Cell<T> {
    key: [u8; 3],
    pub value: T,
}

impl<T: Serialize> Cell<T> {
    pub fn save(&self, changes: &mut dyn Changes) {
        changes.put(&self.key, &encode(&self.value));
    }
}

pub(super) trait Stored: Clone + Serialize + DeserializeOwned {
    fn heap_bytes(&self) -> usize {
        0
    }
}

impl Stored for () {}
impl Stored for i64 {}

/// The database has no key of a table outside these, which saves most reads of a new window.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Bounds {
    floor: Vec<u8>,
    ceiling: Option<Vec<u8>>,
}

impl Bounds {
    pub fn up_to(ceiling: Vec<u8>) -> Bounds {
        Bounds { floor: Vec::new(), ceiling: Some(ceiling) }
    }
}

struct Change<V> {
    /// `None` is a removal.
    value: Option<V>,
    may_be_stored: bool,
}

pub(super) struct Table<V> {
    prefix: [u8; 2],
    changed: BTreeMap<Vec<u8>, Change<V>>,
    /// About how much memory `changed` takes.
    pub bytes: usize,
    /// Every key before it has been dropped.
    floor: Vec<u8>,
    stored: Cell<Bounds>,
}

pub(super) type Entry<'a, V> = Result<(Cow<'a, [u8]>, V), StateError>;

fn footprint<V: Stored>(key: &[u8], value: &Option<V>) -> usize {
    size_of::<(Vec<u8>, Change<V>)>() * 2 + key.len() + 16 + value.as_ref().map_or(0, V::heap_bytes)
}

impl<V: Stored> Table<V> {
    fn full_key(&self, key: &[u8]) -> Vec<u8> {
        [&self.prefix, key].concat()
    }

    fn may_be_stored(&self, key: &[u8]) -> bool {
        Some(key) <= self.stored.value.ceiling.as_deref() && *key >= *self.floor
    }

    fn load(&self, db: &dyn Db, key: &[u8]) -> Result<Option<V>, StateError> {
        let bytes = if self.may_be_stored(key) { db.get(&self.full_key(key))? } else { None };
        bytes.map(|bytes| decode(&bytes)).transpose()
    }

    pub fn get(&self, db: &dyn Db, key: &[u8]) -> Result<Option<V>, StateError> {
        self.changed.get(key).map_or_else(|| self.load(db, key), |change| Ok(change.value.clone()))
    }

    pub fn update<T>(
        &mut self,
        db: &dyn Db,
        key: Vec<u8>,
        change: impl FnOnce(&mut Option<V>) -> T,
    ) -> Result<T, StateError> {
        if let Some(Change { value, .. }) = self.changed.get_mut(&key) {
            self.bytes -= footprint(&key, value);
            let outcome = change(value);
            self.bytes += footprint(&key, value);
            return Ok(outcome);
        }
        let mut value = self.load(db, &key)?;
        let (may_be_stored, outcome) = (value.is_some(), change(&mut value));
        self.set(key, value, may_be_stored);
        Ok(outcome)
    }

    pub fn put(&mut self, key: Vec<u8>, value: V) {
        self.set(key, Some(value), true);
    }

    /// For a key that the table is known not to have. Removing it before a save then leaves no trace.
    pub fn put_new(&mut self, key: Vec<u8>, value: V) {
        self.set(key, Some(value), false);
    }

    pub fn remove(&mut self, key: Vec<u8>) {
        self.set(key, None, true);
    }

    fn set(&mut self, key: Vec<u8>, value: Option<V>, may_be_stored: bool) {
        use std::collections::btree_map::Entry;
        self.bytes += footprint(&key, &value);
        match self.changed.entry(key) {
            Entry::Vacant(entry) => drop(entry.insert(Change { value, may_be_stored })),
            Entry::Occupied(mut entry) => {
                self.bytes -= footprint(entry.key(), &entry.get().value);
                entry.get_mut().value = value;
                if let Change { value: None, may_be_stored: false } = entry.get() {
                    self.bytes -= footprint::<V>(&entry.remove_entry().0, &None);
                }
            }
        }
    }

    /// The entries from `from` and before `to`, in order.
    pub fn scan<'a>(
        &'a self,
        db: &'a dyn Db,
        from: &[u8],
        to: &[u8],
    ) -> impl Iterator<Item = Entry<'a, V>> + use<'a, V> {
        let from = from.max(&self.floor).min(to);
        let mut changed =
            self.changed.range::<[u8], _>((Bound::Included(from), Bound::Excluded(to))).peekable();
        let stored = (from < to && self.may_be_stored(from))
            .then(|| db.scan(&self.full_key(from)..&self.full_key(to)));
        let (mut stored, skip) = (stored.into_iter().flatten().peekable(), self.prefix.len());
        std::iter::from_fn(move || {
            loop {
                let order = match (changed.peek(), stored.peek()) {
                    (Some((key, _)), Some(Ok((other, _)))) => key.as_slice().cmp(&other[skip..]),
                    (Some(_), None) => Ordering::Less,
                    _ => Ordering::Greater,
                };
                if order.is_gt() {
                    let read = |(mut key, value): (Vec<u8>, Vec<u8>)| {
                        key.drain(..skip);
                        Ok((key.into(), decode(&value)?))
                    };
                    return stored.next().map(|entry| entry.and_then(read));
                }
                stored.next_if(|_| order.is_eq());
                if let (key, Change { value: Some(value), .. }) = changed.next()? {
                    return Some(Ok((key.into(), value.clone())));
                }
            }
        })
    }

    /// No key before `floor` may be put afterwards.
    pub fn drop_before(&mut self, floor: Vec<u8>) {
        while let Some(entry) = self.changed.first_entry().filter(|entry| *entry.key() < floor) {
            let (key, change) = entry.remove_entry();
            self.bytes -= footprint(&key, &change.value);
        }
        self.floor = floor.max(std::mem::take(&mut self.floor));
    }

    pub fn save(&mut self, changes: &mut dyn Changes) {
        let dropped = std::mem::replace(&mut self.stored.value.floor, self.floor.clone());
        if dropped < self.floor && Some(&dropped) <= self.stored.value.ceiling.as_ref() {
            changes.delete_range(&self.full_key(&dropped)..&self.full_key(&self.floor));
        }
        let last = self.changed.last_key_value().map(|(key, _)| key.clone());
        self.stored.value.ceiling = self.stored.value.ceiling.take().max(last);
        for (key, change) in std::mem::take(&mut self.changed) {
            match change.value {
                Some(value) => changes.put(&self.full_key(&key), &encode(&value)),
                None => changes.delete(&self.full_key(&key)),
            }
        }
        self.stored.save(changes);
        self.bytes = 0;
    }
}

pub(super) const TIME_BYTES: usize = 8;

/// Bytes that sort as the times do.
pub(super) fn time_key(time: i64) -> [u8; TIME_BYTES] {
    (time ^ i64::MIN).to_be_bytes()
}

/// A key that sorts by time first.
pub(super) fn timed(time: i64, rest: &[u8]) -> Vec<u8> {
    [&time_key(time), rest].concat()
}

/// The time that `bytes` start with.
pub(super) fn time_of(bytes: &[u8]) -> Result<i64, StateError> {
    Ok(i64::from_be_bytes(*bytes.first_chunk().ok_or_else(malformed)?) ^ i64::MIN)
}

pub(super) fn text_of(bytes: &[u8]) -> Result<&str, StateError> {
    str::from_utf8(bytes).map_err(|_| malformed())
}

pub(super) fn malformed() -> StateError {
    StateError::RocksDb("a malformed entry".to_owned())
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always encodes")
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StateError> {
    postcard::from_bytes(bytes).map_err(|_| malformed())
}
