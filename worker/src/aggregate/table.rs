//! A shard's totals: recent changes in memory, over the rest in RocksDB.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use culvert_state::{Changes, Db, Position, StateError};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::clock::Clock;
use super::{Group, Totals};

/// Holds [`Header`]. The layout of keys and values is covered by the database's format version.
const HEADER_KEY: &[u8] = b"h";
const GROUP_TAG: u8 = b'g';

#[derive(Serialize, Deserialize)]
struct Header {
    clock: Clock,
    /// Every group before this one has fired. Windows fire in order, so one mark is enough.
    unfired: Group,
}

pub(super) struct Table {
    header: Header,
    /// Whole totals, newer than the database's.
    changed: BTreeMap<Group, Totals>,
    pub changed_bytes: usize,
    /// Where `unfired` stands in the database.
    stored_unfired: Group,
}

/// About how much memory a group takes in a map.
pub(super) fn footprint(group: &Group, totals: &Totals) -> usize {
    let spilled = if totals.0.spilled() { size_of_val(totals.0.as_slice()) } else { 0 };
    size_of::<(Group, Totals)>() * 3 / 2 + group.values.len() + spilled
}

impl Table {
    pub fn load(db: &Db) -> Result<Table, StateError> {
        let header = match db.get(HEADER_KEY)? {
            Some(bytes) => decode(&bytes)?,
            None => Header { clock: Clock::default(), unfired: Group::first_of(i64::MIN) },
        };
        Ok(Table {
            stored_unfired: header.unfired.clone(),
            header,
            changed: BTreeMap::new(),
            changed_bytes: 0,
        })
    }

    pub fn clock(&mut self) -> &mut Clock {
        &mut self.header.clock
    }

    /// Adds `part` to a group, and gives its new totals.
    pub fn add(&mut self, db: &Db, group: Group, mut part: Totals) -> Result<&Totals, StateError> {
        Ok(match self.changed.entry(group) {
            Entry::Occupied(entry) => {
                let totals = entry.into_mut();
                totals.add(&part);
                totals
            }
            Entry::Vacant(entry) => {
                if let Some(stored) = db.get(&key_of(entry.key()))? {
                    part.add(&decode(&stored)?);
                }
                self.changed_bytes += footprint(entry.key(), &part);
                entry.insert(part)
            }
        })
    }

    /// Removes and returns, in order, the first `limit` groups that sort before `end`.
    pub fn take_before(
        &mut self,
        db: &Db,
        end: &Group,
        limit: usize,
    ) -> Result<Vec<(Group, Totals)>, StateError> {
        if self.header.unfired >= *end {
            return Ok(Vec::new());
        }
        let mut stored = Vec::new();
        db.scan(&key_of(&self.header.unfired)..&key_of(end), |key, value| {
            stored.push(group_of(key).and_then(|group| Ok((group, decode::<Totals>(value)?))));
            stored.len() < limit
        })?;
        let mut stored = stored.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().peekable();
        let mut taken = Vec::new();
        while taken.len() < limit {
            let changed = self.changed.first_entry().filter(|entry| entry.key() < end);
            let next = match changed {
                Some(entry) if stored.peek().is_none_or(|(group, _)| entry.key() <= group) => {
                    stored.next_if(|(group, _)| group == entry.key());
                    self.changed_bytes =
                        self.changed_bytes.saturating_sub(footprint(entry.key(), entry.get()));
                    Some(entry.remove_entry())
                }
                _ => stored.next(),
            };
            let Some(next) = next else {
                self.header.unfired = end.clone();
                return Ok(taken);
            };
            taken.push(next);
        }
        if let Some((last, _)) = taken.last() {
            // The very next string after the last one taken.
            self.header.unfired =
                Group { window_start: last.window_start, values: format!("{}\0", last.values) };
        }
        Ok(taken)
    }

    pub fn save(&mut self, db: &Db, position: Position) -> Result<(), StateError> {
        let mut changes = Changes::default();
        if self.stored_unfired < self.header.unfired {
            changes.delete_range(&key_of(&self.stored_unfired)..&key_of(&self.header.unfired));
        }
        for (group, totals) in &self.changed {
            changes.put(&key_of(group), &encode(totals));
        }
        changes.put(HEADER_KEY, &encode(&self.header));
        db.write(changes, position)?;
        self.stored_unfired.clone_from(&self.header.unfired);
        self.changed.clear();
        self.changed_bytes = 0;
        Ok(())
    }
}

/// Bytes that sort as the groups do.
fn key_of(group: &Group) -> Vec<u8> {
    let window = (group.window_start ^ i64::MIN).to_be_bytes();
    [&[GROUP_TAG], window.as_slice(), group.values.as_bytes()].concat()
}

fn group_of(key: &[u8]) -> Result<Group, StateError> {
    let group = key.get(1..).and_then(<[u8]>::split_first_chunk).and_then(|(window, values)| {
        Some(Group {
            window_start: i64::from_be_bytes(*window) ^ i64::MIN,
            values: str::from_utf8(values).ok()?.to_owned(),
        })
    });
    group.ok_or_else(|| StateError::damaged("local state", "a key is malformed"))
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data always encodes")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, StateError> {
    postcard::from_bytes(bytes).map_err(|error| StateError::damaged("local state", error))
}
