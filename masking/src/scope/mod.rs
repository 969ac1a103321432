//! Which rules cover a place in a record, and whether the place is kept.
//!
//! All paths run as one automaton. Its states are built when a record first needs them, because
//! descendant steps make the full set exponential while real records reach only a few.

mod routes;
mod state;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use routes::{Move, Progress, Routes};
use state::Scope;

use crate::filter::Sibling;
use crate::json::KnownName;
use crate::names::{has_key, is_flat, segments};
use crate::path::Selector;
use crate::{AllowList, Rule, TEXT_FIELD};

/// Past this many states, all are dropped before the next record.
const MOST_STATES: usize = 4096;
const MOST_REMEMBERED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ScopeId(usize);

impl ScopeId {
    /// Nothing at or inside this place can change.
    pub const NONE: ScopeId = ScopeId(0);
    pub const ROOT: ScopeId = ScopeId(1);
    pub const TEXT_ROOT: ScopeId = ScopeId(2);
}

#[derive(Clone)]
pub(crate) struct Scopes {
    rules: Arc<[Rule]>,
    routes: Arc<Routes>,
    states: Vec<Scope>,
    known: HashMap<BTreeSet<Progress>, ScopeId>,
}

impl std::ops::Index<ScopeId> for Scopes {
    type Output = Scope;

    fn index(&self, id: ScopeId) -> &Scope {
        &self.states[id.0]
    }
}

impl Scopes {
    pub fn new(rules: Arc<[Rule]>, lists: &[AllowList]) -> Scopes {
        let routes = Arc::new(Routes::new(&rules, lists));
        let mut scopes = Scopes { rules, routes, states: Vec::new(), known: HashMap::new() };
        scopes.reset();
        scopes
    }

    fn reset(&mut self) {
        let root = self.routes.start();
        // A line of text is both the record and its one field.
        let text = &root | &self.routes.advance(&root, Move::Member(TEXT_FIELD));
        let [root, text] = [root, text].map(|progress| Scope::new(&self.rules, &self.routes, progress));
        let none =
            Scope { other_name: Some(ScopeId::NONE), other_index: Some(ScopeId::NONE), ..Scope::default() };
        self.states = vec![none, root, text];
        self.known.clear();
    }

    /// Returns whether earlier ids have lost their meaning.
    pub fn shrink(&mut self) -> bool {
        (self.states.len() > MOST_STATES).then(|| self.reset()).is_some()
    }

    /// The names that paths ask of a record's own fields.
    pub fn root_names(&self) -> impl Iterator<Item = &str> {
        let first_names = self[ScopeId::ROOT].progress.iter().filter_map(|&path| {
            let (_, steps) = self.routes.ahead(path);
            steps
                .iter()
                .find_map(|step| if let Selector::Name(name) = &step.selector { Some(name) } else { None })
        });
        first_names.map(String::as_str)
    }

    /// Notes which member an object had at this `index`, as the next one here is likely to have it too.
    pub fn remember(&mut self, at: ScopeId, index: usize, name: Option<KnownName>, inner: ScopeId) {
        let members = &mut self.states[at.0].last_members;
        if index < MOST_REMEMBERED {
            members.resize(members.len().max(index + 1), None);
            members[index] = name.map(|name| (name, inner));
        }
    }

    pub fn counted_paths(&self) -> &[(usize, usize)] {
        &self.routes.counted
    }

    /// Whether a record's own member is masked whole or removed even if no path names it.
    pub fn hides_any_member(&mut self) -> bool {
        let member = self.member(ScopeId::ROOT, "\0");
        self[member].drops || !self[member].rules.whole.is_empty()
    }

    pub fn member(&mut self, from: ScopeId, name: &str) -> ScopeId {
        match !self[from].awaited.is_empty() && is_flat(name) {
            true => self.flat_member(from, name),
            false => self.named_member(from, name),
        }
    }

    fn slot(&self, from: ScopeId, name: &str) -> Option<usize> {
        self[from]
            .names
            .iter()
            .position(|(known, exact, _)| if *exact { known == name } else { has_key(name, known) })
    }

    /// A key such as `user.email` is also covered by all that covers the path which it spells.
    fn flat_member(&mut self, from: ScopeId, name: &str) -> ScopeId {
        let mut nested = from;
        for segment in segments(name) {
            nested = match segment.parse() {
                Ok(index) => self.element(nested, index),
                Err(_) => {
                    let object = self.single(nested);
                    self.named_member(object, segment)
                }
            };
        }
        let known = (self.slot(from, name), nested);
        if let Some(next) = self[from].flat.get(&known) {
            return *next;
        }
        let mut progress = self.routes.advance(&self[from].progress, Move::Member(name));
        progress.extend(self[nested].progress.iter().filter(|path| !self.routes.ahead(**path).0.is_exact()));
        self.routes.exempt(&mut progress);
        let next = self.intern(progress);
        self.states[from.0].flat.insert(known, next);
        next
    }

    fn named_member(&mut self, from: ScopeId, name: &str) -> ScopeId {
        let (scope, slot) = (&self[from], self.slot(from, name));
        if let Some(next) = slot.map_or(scope.other_name, |slot| scope.names[slot].2) {
            return next;
        }
        let next = self.build(from, Move::Member(name));
        let scope = &mut self.states[from.0];
        *slot.map_or(&mut scope.other_name, |slot| &mut scope.names[slot].2) = Some(next);
        next
    }

    #[inline]
    pub fn element(&mut self, from: ScopeId, index: usize) -> ScopeId {
        let scope = &self[from];
        let slot = scope.indexes.iter().position(|(known, _)| *known == index);
        if let Some(next) = slot.map_or(scope.other_index, |slot| scope.indexes[slot].1) {
            return next;
        }
        let next = self.build(from, Move::Element(index));
        let scope = &mut self.states[from.0];
        *slot.map_or(&mut scope.other_index, |slot| &mut scope.indexes[slot].1) = Some(next);
        next
    }

    /// The scope of a value that has turned out to be no array.
    #[inline(always)]
    pub fn single(&mut self, from: ScopeId) -> ScopeId {
        if self[from].awaits_list && self[from].single.is_none() {
            self.states[from.0].single = Some(self.build(from, Move::Single));
        }
        self[from].single.unwrap_or(from)
    }

    /// The scope of an object with these members, once its filters have been applied.
    pub fn tested(&mut self, from: ScopeId, siblings: &[Sibling]) -> ScopeId {
        let results: Vec<_> =
            self[from].filters.iter().map(|(filter, exact)| filter.holds(*exact, siblings)).collect();
        if let Some(next) = self[from].tested.get(&results) {
            return *next;
        }
        let next = self.build(from, Move::Test(siblings));
        self.states[from.0].tested.insert(results, next);
        next
    }

    #[cold]
    fn build(&mut self, from: ScopeId, into: Move) -> ScopeId {
        self.intern(self.routes.advance(&self[from].progress, into))
    }

    fn intern(&mut self, progress: BTreeSet<Progress>) -> ScopeId {
        *self.known.entry(progress).or_insert_with_key(|progress| {
            let scope = Scope::new(&self.rules, &self.routes, progress.clone());
            if !scope.drops && scope.rules.is_empty() && scope.awaited.is_empty() {
                return ScopeId::NONE;
            }
            self.states.push(scope);
            ScopeId(self.states.len() - 1)
        })
    }
}
