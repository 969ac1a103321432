//! The entries of fixed windows, by pane and then by key. Recent ones are found by their hash, and
//! are sorted only when their pane is read or saved.

use std::collections::BTreeMap;
use std::ops::Range;

use culvert_state::{Changes, Db, StateError};
use indexmap::IndexMap;
use indexmap::map::Entry::{Occupied, Vacant};
use smallvec::SmallVec;

use super::Totals;
use super::shelf::{Entry, Shelf, Space, Stored, TIME_BYTES, time_key, time_of, timed};

/// It starts with its pane, as [`timed`] has it.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Key(SmallVec<[u8; 32]>);

impl Key {
    #[inline]
    pub fn new(pane: i64, rest: &[u8]) -> Key {
        let mut bytes = [0; 32];
        let Some(short) = bytes.get_mut(TIME_BYTES..TIME_BYTES + rest.len()) else {
            return Key(timed(pane, rest).into());
        };
        short.copy_from_slice(rest);
        bytes[..TIME_BYTES].copy_from_slice(&time_key(pane));
        Key(SmallVec::from_buf_and_len(bytes, TIME_BYTES + rest.len()))
    }
}

/// With its hash, its place in the index and in the order, and the map's spare room.
const ENTRY_BYTES: usize = 2 * (size_of::<(Key, Totals)>() + 16);

#[derive(Default)]
struct Pane {
    /// None is ever removed.
    entries: IndexMap<Key, Totals, foldhash::fast::RandomState>,
    /// The index of each entry, by key. It is out of date if it is shorter.
    order: Vec<usize>,
    bytes: usize,
}

impl Pane {
    fn at(&self, index: usize) -> (&[u8], Option<&Totals>) {
        let (key, totals) = self.entries.get_index(index).expect("entries are never removed");
        (&key.0, Some(totals))
    }

    /// Keys mostly start alike, so the bytes after that start decide, and compare as one number.
    fn sort(&mut self) {
        let Some((Key(first), _)) = self.entries.first().filter(|_| self.order.len() < self.entries.len())
        else {
            return;
        };
        let shared = self.entries.keys().fold(&first[..], |shared, Key(key)| match key.starts_with(shared) {
            true => shared,
            false => &shared[..shared.iter().zip(key).take_while(|(a, b)| a == b).count()],
        });
        let rank = |Key(key): &Key| {
            let (rest, mut start) = (&key[shared.len()..], [0; 8]);
            start.iter_mut().zip(rest).for_each(|(to, byte)| *to = *byte);
            u64::from_be_bytes(start)
        };
        let mut ranked = Vec::from_iter(self.entries.keys().map(rank).zip(0..));
        ranked.sort_unstable_by_key(|(rank, _)| *rank);
        for tied in ranked.chunk_by_mut(|a, b| a.0 == b.0) {
            tied.sort_unstable_by_key(|(_, index)| self.at(*index).0);
        }
        self.order = ranked.into_iter().map(|(_, index)| index).collect();
    }

    /// It must be sorted.
    fn entries_from<'a>(
        &'a self,
        from: &[u8],
    ) -> impl Iterator<Item = (&'a [u8], Option<&'a Totals>)> + use<'a> {
        let start = self.order.partition_point(|index| self.at(*index).0 < from);
        self.order[start..].iter().map(|index| self.at(*index))
    }
}

pub(super) struct PaneTable {
    shelf: Shelf,
    recent: BTreeMap<i64, Pane>,
    /// About how much memory `recent` takes.
    pub bytes: usize,
}

impl PaneTable {
    pub fn load(space: Space, tag: u8) -> Result<PaneTable, StateError> {
        Ok(PaneTable { shelf: space.shelf(tag)?, recent: BTreeMap::new(), bytes: 0 })
    }

    /// Without a `part`, the entry has no totals, and so what is stored need not be read.
    #[inline]
    pub fn add(
        &mut self,
        db: &dyn Db,
        pane: i64,
        rest: &[u8],
        part: Option<Totals>,
    ) -> Result<(), StateError> {
        // A new pane will be about as large as the last.
        if let Some((_, last)) = self.recent.last_key_value().filter(|(last, _)| **last < pane) {
            let entries = IndexMap::with_capacity_and_hasher(last.entries.len(), Default::default());
            self.recent.insert(pane, Pane { entries, ..Pane::default() });
        }
        let recent = self.recent.entry(pane).or_default();
        let grown = match (recent.entries.entry(Key::new(pane, rest)), part) {
            (Occupied(_), None) => 0,
            (Occupied(entry), Some(part)) => entry.into_mut().add(&part),
            (Vacant(entry), None) => ENTRY_BYTES + rest.len() + entry.insert(Totals::default()).heap_bytes(),
            (Vacant(entry), Some(mut part)) => {
                self.shelf.load(db, &entry.key().0)?.inspect(|stored| _ = part.add(stored));
                ENTRY_BYTES + rest.len() + entry.insert(part).heap_bytes()
            }
        };
        (recent.bytes, self.bytes) = (recent.bytes + grown, self.bytes + grown);
        Ok(())
    }

    pub fn first_pane(&self, db: &dyn Db, times: Range<i64>) -> Result<Option<i64>, StateError> {
        let recent =
            self.recent.range(times.start..).next().map(|(pane, _)| *pane).filter(|pane| *pane < times.end);
        let before = (&time_key(times.start)[..], &time_key(recent.unwrap_or(times.end))[..]);
        let stored = self.shelf.scan::<Totals, _>(db, before, std::iter::empty()).next();
        Ok(stored.map(|entry| time_of(&entry?.0)).transpose()?.or(recent))
    }

    /// Must come before [`PaneTable::scan`].
    pub fn sort(&mut self, times: Range<i64>) {
        self.recent.range_mut(times).for_each(|(_, pane)| pane.sort());
    }

    /// A pane's entries, from the key that has `rest` after its pane.
    pub fn scan<'a>(
        &'a self,
        db: &'a dyn Db,
        pane: i64,
        rest: &[u8],
    ) -> impl Iterator<Item = Entry<'a, Totals>> + use<'a> {
        let from = timed(pane, rest);
        let recent = self.recent.get(&pane).map(|pane| pane.entries_from(&from));
        self.shelf.scan(db, (&from, &time_key(pane + 1)), recent.into_iter().flatten())
    }

    /// Nothing may be added to those panes afterwards.
    pub fn drop_before(&mut self, time: i64) {
        while let Some(entry) = self.recent.first_entry().filter(|entry| *entry.key() < time) {
            self.bytes -= entry.remove().bytes;
        }
        self.shelf.drop_before(timed(time, &[]));
    }

    pub fn save(&mut self, changes: &mut dyn Changes) {
        self.sort(i64::MIN..i64::MAX);
        self.shelf.save(changes, self.recent.values().flat_map(|pane| pane.entries_from(&[])));
        (self.recent, self.bytes) = Default::default();
    }
}

#[test]
fn a_pane_is_sorted_whatever_its_keys_share() {
    let rests = [
        "same-start-b",
        "same-start-",
        "same-start-a",
        "same-start-12345678z",
        "same-start-12345678a",
        "same-start-\0",
    ];
    let mut pane = Pane::default();
    for count in 1..=rests.len() + 1 {
        let mut rests = [&rests[..], &["a key too long to be kept inline"]].concat()[..count].to_vec();
        pane.entries.insert(Key::new(7, rests[count - 1].as_bytes()), Totals::default());
        pane.sort();
        rests.sort_unstable();
        assert!(
            pane.entries_from(&[])
                .map(|(key, _)| &key[TIME_BYTES..])
                .eq(rests.iter().map(|it| it.as_bytes()))
        );
    }
}
