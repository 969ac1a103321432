//! Remembers the entries of recent dictionaries and lists of patterns, to tell when one has only grown.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Mutex, PoisonError};

use culvert_plan::digest_of_bytes;
use culvert_plan::rules::Entries;

/// An edit of a list that has been forgotten, as after a restart, takes a canary.
const MOST_BYTES: usize = 16 << 20;
const MOST_LISTS: usize = 4096;

struct Known {
    /// The namespace, the object and the key.
    place: String,
    digest: String,
    entries: Entries,
    outgrown: BTreeSet<String>,
}

/// The most recently seen comes first.
#[derive(Default)]
pub struct Lists(Mutex<VecDeque<Known>>);

impl Lists {
    /// The digests of the earlier contents of this `place` whose entries `content` has all.
    pub fn outgrown_by(&self, place: String, content: &[u8]) -> BTreeSet<String> {
        let (digest, mut all) =
            (digest_of_bytes(content), self.0.lock().unwrap_or_else(PoisonError::into_inner));
        let newest = all.iter().position(|it| it.place == place).filter(|at| all[*at].digest == digest);
        let known = newest.and_then(|at| all.remove(at)).unwrap_or_else(|| {
            all.retain(|it| (&it.place, &it.digest) != (&place, &digest));
            let entries = Entries::of(content);
            let earlier = all.iter().filter(|it| it.place == place && entries.has_all_of(&it.entries));
            Known { outgrown: earlier.map(|it| it.digest.clone()).collect(), place, digest, entries }
        });
        let outgrown = known.outgrown.clone();
        all.push_front(known);
        let room = all
            .iter()
            .scan(MOST_BYTES, |room, it| room.checked_sub(it.entries.bytes()).map(|left| *room = left));
        let kept = room.take(MOST_LISTS).count();
        all.truncate(kept);
        outgrown
    }
}

#[test]
fn a_list_outgrows_only_those_of_its_place_whose_entries_it_has_all() {
    let lists = Lists::default();
    let outgrown =
        |place: &str, content: &str| Vec::from_iter(lists.outgrown_by(place.into(), content.as_bytes()));
    assert!(outgrown("a", "x\ny").is_empty() && outgrown("a", "x\nz").is_empty());
    assert_eq!(outgrown("a", "w\r\ny\r\nx\r\n"), [digest_of_bytes(b"x\ny")]);
    assert_eq!(outgrown("a", "w\r\ny\r\nx\r\n"), [digest_of_bytes(b"x\ny")]);
    assert!(outgrown("b", "x\ny\nz").is_empty());
}
