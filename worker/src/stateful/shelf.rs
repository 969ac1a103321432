//! What a shard has in its database.
//!
//! The layout of keys and values is covered by the format versions of the database and of savepoints.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;

use culvert_state::{Changes, Db, StateError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::stage::Input;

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

    pub fn shelf(self, tag: u8) -> Result<Shelf, StateError> {
        let stored: Cell<Bounds> = self.cell(tag)?;
        Ok(Shelf { prefix: [self.step, tag], floor: stored.value.floor.clone(), stored, dropped: Vec::new() })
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

pub(super) trait Stored: Clone + Serialize + DeserializeOwned + 'static {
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

/// The stored part of a sorted map. Its owner keeps the recent changes.
pub(super) struct Shelf {
    prefix: [u8; 2],
    /// Every key before it has been dropped.
    floor: Vec<u8>,
    stored: Cell<Bounds>,
    /// Keys that the next save deletes. No two of these ranges touch.
    dropped: Vec<Range<Vec<u8>>>,
}

pub(super) type Entry<'a, V> = Result<(Cow<'a, [u8]>, Cow<'a, V>), StateError>;

impl Shelf {
    fn full_key(&self, key: &[u8]) -> Vec<u8> {
        [&self.prefix, key].concat()
    }

    #[inline]
    fn may_have(&self, key: &[u8]) -> bool {
        Some(key) <= self.stored.value.ceiling.as_deref() && *key >= *self.floor
    }

    #[inline]
    fn is_dropped(&self, key: &[u8]) -> bool {
        self.dropped.iter().any(|keys| *keys.start <= *key && *key < *keys.end)
    }

    #[inline]
    pub fn load<V: Stored>(&self, db: &dyn Db, key: &[u8]) -> Result<Option<V>, StateError> {
        let bytes =
            if self.may_have(key) && !self.is_dropped(key) { db.get(&self.full_key(key))? } else { None };
        bytes.map(|bytes| decode(&bytes)).transpose()
    }

    /// The entries from `from` and before `to`, in order, as the `changed` ones in that range leave them.
    pub fn scan<'a, V: Stored, C: Iterator<Item = (&'a [u8], Option<&'a V>)>>(
        &self,
        db: &'a dyn Db,
        (from, to): (&[u8], &[u8]),
        changed: C,
    ) -> impl Iterator<Item = Entry<'a, V>> + use<'a, V, C> {
        debug_assert!(self.dropped.is_empty(), "a table that drops ranges is never scanned");
        let from = from.max(&self.floor);
        let stored =
            (from < to && self.may_have(from)).then(|| db.scan(&self.full_key(from)..&self.full_key(to)));
        let (mut stored, skip) = (stored.into_iter().flatten().peekable(), self.prefix.len());
        let mut changed = changed.peekable();
        std::iter::from_fn(move || {
            loop {
                let order = match (changed.peek(), stored.peek()) {
                    (Some((key, _)), Some(Ok((other, _)))) => (**key).cmp(&other[skip..]),
                    (Some(_), None) => Ordering::Less,
                    _ => Ordering::Greater,
                };
                if order.is_gt() {
                    let read = |(mut key, value): (Vec<u8>, Vec<u8>)| {
                        key.drain(..skip);
                        Ok((key.into(), Cow::Owned(decode(&value)?)))
                    };
                    return stored.next().map(|entry| entry.and_then(read));
                } else if order.is_eq() {
                    stored.next();
                }
                if let (key, Some(value)) = changed.next()? {
                    return Some(Ok((key.into(), Cow::Borrowed(value))));
                }
            }
        })
    }

    /// No key before `floor` may be put afterwards.
    pub fn drop_before(&mut self, floor: Vec<u8>) {
        self.floor = floor.max(std::mem::take(&mut self.floor));
    }

    /// Lets keys be put anywhere again. Only for a shelf that has just been loaded.
    pub fn lower_floor(&mut self) {
        self.floor.clear();
    }

    /// These keys may be put again, but the shelf can no longer be scanned.
    pub fn drop_range(&mut self, mut keys: Range<Vec<u8>>) {
        let touching =
            self.dropped.extract_if(.., |other| other.start <= keys.end && keys.start <= other.end);
        for other in Vec::from_iter(touching) {
            keys = keys.start.min(other.start)..keys.end.max(other.end);
        }
        self.dropped.push(keys);
    }

    /// `changed` is in order, and `None` is a removal.
    pub fn save<'a, V: Stored>(
        &mut self,
        changes: &mut dyn Changes,
        changed: impl Iterator<Item = (&'a [u8], Option<&'a V>)>,
    ) {
        let below_floor =
            std::mem::replace(&mut self.stored.value.floor, self.floor.clone())..self.floor.clone();
        for Range { start, end } in std::mem::take(&mut self.dropped).into_iter().chain([below_floor]) {
            if start < end && Some(&start) <= self.stored.value.ceiling.as_ref() {
                changes.delete_range(&self.full_key(&start)..&self.full_key(&end));
            }
        }
        let (mut last, mut bytes) = (None, self.prefix.to_vec());
        for (key, value) in changed {
            bytes.truncate(self.prefix.len());
            bytes.extend_from_slice(key);
            match value {
                Some(value) => {
                    bytes = postcard::to_extend(value, bytes).expect("plain data always encodes");
                    let (key, value) = bytes.split_at(self.prefix.len() + key.len());
                    changes.put(key, value);
                }
                None => changes.delete(&bytes),
            }
            last = Some(key);
        }
        self.stored.value.ceiling = self.stored.value.ceiling.take().max(last.map(<[u8]>::to_vec));
        self.stored.save(changes);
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

/// The least key that is greater.
pub(super) fn just_after(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// Bytes that sort as the inputs do.
pub(super) fn input_key(input: Input) -> [u8; 8] {
    ((input.topic as u64) << 32 | u64::from(input.partition.unsigned_abs())).to_be_bytes()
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
