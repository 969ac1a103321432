//! Which rules cover a place in a record, and whether the place is kept.
//!
//! All paths run as one automaton. Its states are built when a record first needs them, because
//! descendant steps make the full set exponential while real records reach only a few.

mod routes;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use routes::{Move, Progress, Role, Routes, takes_first_item};

use crate::action::Effect;
use crate::filter::{Filter, Sibling};
use crate::json::KnownName;
use crate::path::{Selector, Step};
use crate::sieve::Active;
use crate::{AllowList, Rule, TEXT_FIELD};

/// Past this many states, all are dropped before the next record.
const MOST_STATES: usize = 4096;
const MOST_REMEMBERED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ScopeId(usize);

impl ScopeId {
    /// Nothing at or inside this place can change.
    pub const NONE: ScopeId = ScopeId(0);
    pub const ROOT: ScopeId = ScopeId(1);
    pub const TEXT_ROOT: ScopeId = ScopeId(2);
}

#[derive(Clone, Default)]
pub(crate) struct Scope {
    /// The rules that cover this place.
    pub rules: Active,
    /// Those of them that search inside values, and so search object keys too.
    pub searching: Active,
    /// Each rule that could still match further in, with the last name on its way there.
    pub awaited: Vec<(usize, Option<String>)>,
    /// A value here is removed, unless something inside it stays.
    pub drops: bool,
    /// The filters that an object here is tested with, and whether each must be exact.
    pub filters: Vec<(Filter, bool)>,
    pub last_members: Vec<Option<(KnownName, ScopeId)>>,
    progress: BTreeSet<Progress>,
    /// Those that must match exactly come first, so that the first to match decides.
    names: Vec<(String, bool, Option<ScopeId>)>,
    other_name: Option<ScopeId>,
    indexes: Vec<(usize, Option<ScopeId>)>,
    other_index: Option<ScopeId>,
    awaits_list: bool,
    single: Option<ScopeId>,
    tested: HashMap<Vec<bool>, ScopeId>,
}

impl Scope {
    fn new(rules: &[Rule], routes: &Routes, progress: BTreeSet<Progress>) -> Scope {
        let (mut scope, mut covering) = (Scope::default(), Vec::new());
        for (role, ahead) in progress.iter().map(|&path| routes.ahead(path)) {
            let exact = role.is_exact();
            match ahead.first().map(|step| &step.selector) {
                Some(Selector::Name(name)) => scope.names.push((name.clone(), exact, None)),
                Some(Selector::Index(index)) => scope.indexes.push((*index, None)),
                Some(Selector::Test(filter)) => scope.filters.push((filter.clone(), exact)),
                Some(Selector::Any | Selector::Each) | None => {}
            }
            scope.awaits_list |= !exact && ahead.first().is_some_and(takes_first_item);
            match role {
                Role::Covers { rule } if ahead.is_empty() => covering.push(rule),
                Role::Covers { rule } => scope.awaited.push((rule, last_name(ahead))),
                _ => {}
            }
        }
        covering.dedup();
        scope.names.sort_by(|a, b| (!a.1, &a.0).cmp(&(!b.1, &b.0)));
        scope.names.dedup();
        let (whole, searching): (Vec<_>, _) =
            covering.iter().partition(|&&rule| rules[rule].masks_whole_value());
        (scope.rules, scope.searching) = (Active::new(rules, covering), Active::new(rules, searching));
        let keeps = |list| routes.finished(&progress).any(|role| role == Role::Keeps { list });
        scope.drops = whole.iter().any(|&rule: &usize| matches!(rules[rule].effect, Effect::Remove))
            || whole.is_empty() && !(0..routes.allow_lists).all(keeps);
        Scope { progress, ..scope }
    }
}

fn last_name(steps: &[Step]) -> Option<String> {
    steps.iter().rev().find_map(|step| match &step.selector {
        Selector::Name(name) => Some(name.to_ascii_lowercase()),
        _ => None,
    })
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

    pub fn member(&mut self, from: ScopeId, name: &str) -> ScopeId {
        let scope = &self[from];
        let slot = scope.names.iter().position(|(known, exact, _)| {
            known.len() == name.len() && (known == name || !exact && known.eq_ignore_ascii_case(name))
        });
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
        let progress = self.routes.advance(&self[from].progress, into);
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
