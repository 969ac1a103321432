//! The walk through a record that has the layout of those before it.

use super::{Fate, Place, Walk};
use crate::detect::telling_name;
use crate::json::Layout;
use crate::scope::ScopeId;

/// A [`Place`] that outlives its record.
#[derive(Clone)]
pub(crate) struct Spot {
    scope: ScopeId,
    depth: usize,
    name: Box<str>,
}

impl Walk {
    /// Whether the record fits. One that loses a value does not, as its commas have to change.
    pub(super) fn follow(&mut self, layout: &mut Layout<Spot>, record: &str) -> bool {
        layout.read(record, |cursor, Spot { scope, depth, name }| {
            matches!(self.value(cursor, Place { scope: *scope, depth: *depth, name }), Ok(Fate::Stays))
        })
    }

    /// An object stays one value if its walk depends on more than its names, or would change one.
    pub(super) fn learn(&mut self, layout: &mut Layout<Spot>, record: &str) {
        layout.learn(record, Spot { scope: ScopeId::ROOT, depth: 0, name: "".into() }, |object, name| {
            let scope = self.scopes.single(object.scope);
            let is_plain = scope != ScopeId::NONE
                && self.scopes[scope].filters.is_empty()
                && !self.matcher.finds_any(&self.rules, &self.scopes[scope].searching, name);
            is_plain.then(|| Spot {
                scope: self.scopes.member(scope, name),
                depth: object.depth + 1,
                name: telling_name(&object.name, name).into(),
            })
        });
    }
}
