//! The totals that a source stage gathers between two commits.

use indexmap::IndexMap;

use super::{Contribution, Group, Totals};

/// A source stage commits early once its partial totals take this much memory.
const FULL_BYTES: usize = 16 << 20;

/// Keeps the order of first appearance, so that running totals come out in the input's order.
#[derive(Default)]
pub struct Partials {
    groups: IndexMap<Group, Totals, foldhash::fast::RandomState>,
    bytes: usize,
}

impl Partials {
    pub fn add(&mut self, Contribution { group, totals }: &Contribution) {
        if let Some(sum) = self.groups.get_mut(group) {
            return sum.add(totals);
        }
        self.bytes += super::table::footprint(group, totals);
        self.groups.insert(group.clone(), totals.clone());
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= FULL_BYTES
    }

    pub fn drain(&mut self) -> impl Iterator<Item = (Group, Totals)> {
        self.bytes = 0;
        self.groups.drain(..)
    }
}
