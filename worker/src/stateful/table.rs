//! A sorted map in a shard: recent changes in memory, over the rest in its database.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};

use culvert_state::{Changes, Db, StateError};

use super::effort_of;
use super::shelf::{Entry, Shelf, Space, Stored};

struct Change<V> {
    /// `None` is a removal.
    value: Option<V>,
    may_be_stored: bool,
}

pub(super) struct Table<V> {
    shelf: Shelf,
    changed: BTreeMap<Vec<u8>, Change<V>>,
    /// About how much memory `changed` takes.
    pub bytes: usize,
}

fn footprint<V: Stored>(key: &[u8], value: &Option<V>) -> usize {
    size_of::<(Vec<u8>, Change<V>)>() * 2 + key.len() + 16 + value.as_ref().map_or(0, V::heap_bytes)
}

impl<V: Stored> Table<V> {
    pub fn load(space: Space, tag: u8) -> Result<Table<V>, StateError> {
        Ok(Table { shelf: space.shelf(tag)?, changed: BTreeMap::new(), bytes: 0 })
    }

    /// For a table that is emptied by [`Table::drop_range`].
    pub fn load_without_floor(space: Space, tag: u8) -> Result<Table<V>, StateError> {
        let mut table = Table::load(space, tag)?;
        table.shelf.lower_floor();
        Ok(table)
    }

    pub fn get(&self, db: &dyn Db, key: &[u8]) -> Result<Option<V>, StateError> {
        self.changed.get(key).map_or_else(|| self.shelf.load(db, key), |change| Ok(change.value.clone()))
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
        let mut value = self.shelf.load(db, &key)?;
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
        let changed = self.changed.range::<[u8], _>((Bound::Included(from.min(to)), Bound::Excluded(to)));
        self.shelf.scan(db, (from, to), changed.map(|(key, change)| (&key[..], change.value.as_ref())))
    }

    /// The first of those entries: as many as take `effort` to work through, and at least one.
    pub fn first_entries(
        &self,
        db: &dyn Db,
        (from, to): (&[u8], &[u8]),
        effort: usize,
    ) -> Result<Vec<(Vec<u8>, V)>, StateError> {
        let (mut found, mut planned) = (Vec::new(), 0);
        for entry in self.scan(db, from, to) {
            let (key, value) = entry?;
            planned += effort_of(key.len() + value.heap_bytes());
            found.push((key.into_owned(), value.into_owned()));
            if planned >= effort {
                break;
            }
        }
        Ok(found)
    }

    /// No key before `floor` may be put afterwards.
    pub fn drop_before(&mut self, floor: Vec<u8>) {
        while let Some(entry) = self.changed.first_entry().filter(|entry| *entry.key() < floor) {
            let (key, change) = entry.remove_entry();
            self.bytes -= footprint(&key, &change.value);
        }
        self.shelf.drop_before(floor);
    }

    /// See [`Shelf::drop_range`].
    pub fn drop_range(&mut self, keys: Range<Vec<u8>>) {
        for (key, change) in self.changed.extract_if(keys.clone(), |_, _| true) {
            self.bytes -= footprint(&key, &change.value);
        }
        self.shelf.drop_range(keys);
    }

    pub fn save(&mut self, changes: &mut dyn Changes) {
        self.shelf.save(changes, self.changed.iter().map(|(key, change)| (&key[..], change.value.as_ref())));
        (self.changed, self.bytes) = Default::default();
    }
}
