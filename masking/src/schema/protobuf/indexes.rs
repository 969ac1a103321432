//! Which message a record's indexes name.
//!
//! A `map<>` has a hidden message for its entries. Confluent's Java client counts only the messages that
//! the schema's text has, and those for Python, Go and .NET count the hidden ones too, in the order of the
//! producer's own file. So an index can name several messages.

use super::Messages;

impl Messages {
    /// Those of `file` that the indexes can name, the likeliest first.
    pub(in crate::schema) fn at(&self, file: usize, indexes: &[usize]) -> Vec<usize> {
        let Some((first, rest)) = indexes.split_first() else { return Vec::new() };
        let outermost = Vec::from_iter(self.files[file].get(*first).copied());
        rest.iter()
            .fold(outermost, |outer, index| outer.iter().flat_map(|it| self.inside(*it, *index)).collect())
    }

    fn inside(&self, outer: usize, index: usize) -> Vec<usize> {
        let nested = &self.all[outer].nested;
        let written = Vec::from_iter(nested.iter().copied().filter(|it| !self.all[*it].is_entry));
        let places = index.saturating_sub(nested.len() - written.len())..=index;
        let mut named = Vec::from_iter(places.rev().filter_map(|place| written.get(place).copied()));
        named.sort_by_key(|it| self.entries_are_written && nested.get(index) != Some(it));
        named
    }
}
