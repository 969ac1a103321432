//! The walk through a record that has the layout of those before it.

use super::{Fate, Place, Walk};
use crate::detect::Names;
use crate::json::Layout;
use crate::scope::ScopeId;

/// A [`Place`] that outlives its record.
#[derive(Clone)]
pub(crate) struct Spot {
    scope: ScopeId,
    depth: usize,
    own_name: Box<str>,
    parent_name: Box<str>,
}

impl Spot {
    fn new(scope: ScopeId, depth: usize, names: Names) -> Spot {
        Spot { scope, depth, own_name: names.own.into(), parent_name: names.parent.into() }
    }

    #[inline(always)]
    fn place(&self) -> Place<'_> {
        Place {
            scope: self.scope,
            depth: self.depth,
            names: Names { own: &self.own_name, parent: &self.parent_name },
        }
    }
}

impl Walk {
    /// Whether the record fits. One that loses a value does not, as its commas have to change.
    pub(super) fn follow(&mut self, layout: &mut Layout<Spot>, record: &str) -> bool {
        layout.read(record, |cursor, spot| matches!(self.value(cursor, spot.place()), Ok(Fate::Stays)))
    }

    /// An object stays one value if its walk depends on more than its names, or would change one.
    pub(super) fn learn(&mut self, layout: &mut Layout<Spot>, record: &str) {
        layout.learn(record, Spot::new(ScopeId::ROOT, 0, Names::default()), |object, name| {
            let scope = self.scopes.single(object.scope);
            let is_plain = scope != ScopeId::NONE
                && self.scopes[scope].filters.is_empty()
                && !self.matcher.finds_any(&self.rules, &self.scopes[scope].for_keys, name);
            let names = object.place().names.member(name);
            is_plain.then(|| Spot::new(self.scopes.member(scope, name), object.depth + 1, names))
        });
    }
}
