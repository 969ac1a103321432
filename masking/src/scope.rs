//! Which rules cover a place in a record.
//!
//! All paths run as one automaton. Its states are built when a record first needs them, because
//! descendant steps make the full set exponential while real records reach only a few.

use std::collections::{BTreeSet, HashMap};

use crate::TEXT_FIELD;
use crate::path::{Selector, Step};
use crate::rule::Rule;

/// Past this many states, all are dropped before the next record.
const MOST_STATES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ScopeId(usize);

impl ScopeId {
    /// No rule covers this place, nor can one cover anything inside it.
    pub const NONE: ScopeId = ScopeId(0);
    pub const JSON_ROOT: ScopeId = ScopeId(1);
    pub const TEXT_ROOT: ScopeId = ScopeId(2);
}

/// A path of which `done` steps have matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Progress {
    rule: usize,
    path: usize,
    done: usize,
}

impl Progress {
    fn remaining(self, rules: &[Rule]) -> &[Step] {
        &rules[self.rule].paths[self.path][self.done..]
    }
}

/// A step into a container. `None` is any name or index that no path mentions.
#[derive(Clone, Copy)]
enum Move<'a> {
    Member(Option<&'a str>),
    Element(Option<usize>),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    /// The rules that cover this place, in the order they were written.
    pub rules: Vec<usize>,
    /// Those of them that search inside values, and so search object keys too.
    pub searching: Vec<usize>,
    progress: BTreeSet<Progress>,
    names: Vec<(String, Option<ScopeId>)>,
    other_name: Option<ScopeId>,
    indexes: Vec<(usize, Option<ScopeId>)>,
    other_index: Option<ScopeId>,
}

impl Scope {
    fn new(rules: &[Rule], progress: BTreeSet<Progress>) -> Scope {
        let mut scope = Scope::default();
        for path in &progress {
            match path.remaining(rules).first().map(|step| &step.selector) {
                None => scope.rules.push(path.rule),
                Some(Selector::Name(name)) => scope.names.push((name.to_ascii_lowercase(), None)),
                Some(Selector::Index(index)) => scope.indexes.push((*index, None)),
                Some(Selector::Any) => {}
            }
        }
        scope.rules.dedup();
        scope.names.sort_by(|a, b| a.0.cmp(&b.0));
        scope.names.dedup();
        scope.searching.clone_from(&scope.rules);
        scope.searching.retain(|&rule| !rules[rule].masks_whole_value());
        Scope { progress, ..scope }
    }

    /// Each rule that could still match further in, with the last name on its way there.
    pub fn awaited<'a>(&'a self, rules: &'a [Rule]) -> impl Iterator<Item = (usize, Option<&'a str>)> {
        let unfinished = self.progress.iter().filter(|path| !path.remaining(rules).is_empty());
        unfinished.map(|path| {
            let name = path.remaining(rules).iter().rev().find_map(|step| match &step.selector {
                Selector::Name(name) => Some(name.as_str()),
                _ => None,
            });
            (path.rule, name)
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Scopes {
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
    pub fn new(rules: &[Rule]) -> Scopes {
        let paths = |(rule, compiled): (usize, &Rule)| {
            (0..compiled.paths.len()).map(move |path| Progress { rule, path, done: 0 })
        };
        let root: BTreeSet<_> = rules.iter().enumerate().flat_map(paths).collect();
        // A line of text is both the record and its one field.
        let text = &root | &advance(rules, &root, Move::Member(Some(TEXT_FIELD)));
        let states = [BTreeSet::new(), root, text].map(|progress| Scope::new(rules, progress));
        Scopes { states: states.into(), known: HashMap::from([(BTreeSet::new(), ScopeId::NONE)]) }
    }

    pub fn shrink(&mut self, rules: &[Rule]) {
        if self.states.len() > MOST_STATES {
            *self = Scopes::new(rules);
        }
    }

    #[inline]
    pub fn member(&mut self, rules: &[Rule], from: ScopeId, name: &str) -> ScopeId {
        let scope = &self[from];
        let slot = scope.names.iter().position(|(known, _)| known.eq_ignore_ascii_case(name));
        if let Some(next) = slot.map_or(scope.other_name, |slot| scope.names[slot].1) {
            return next;
        }
        let next = self.build(rules, from, Move::Member(slot.map(|_| name)));
        let scope = &mut self.states[from.0];
        *slot.map_or(&mut scope.other_name, |slot| &mut scope.names[slot].1) = Some(next);
        next
    }

    #[inline]
    pub fn element(&mut self, rules: &[Rule], from: ScopeId, index: usize) -> ScopeId {
        let scope = &self[from];
        let slot = scope.indexes.iter().position(|(known, _)| *known == index);
        if let Some(next) = slot.map_or(scope.other_index, |slot| scope.indexes[slot].1) {
            return next;
        }
        let next = self.build(rules, from, Move::Element(slot.map(|_| index)));
        let scope = &mut self.states[from.0];
        *slot.map_or(&mut scope.other_index, |slot| &mut scope.indexes[slot].1) = Some(next);
        next
    }

    #[cold]
    fn build(&mut self, rules: &[Rule], from: ScopeId, into: Move) -> ScopeId {
        let progress = advance(rules, &self[from].progress, into);
        *self.known.entry(progress).or_insert_with_key(|progress| {
            self.states.push(Scope::new(rules, progress.clone()));
            ScopeId(self.states.len() - 1)
        })
    }
}

fn advance(rules: &[Rule], from: &BTreeSet<Progress>, into: Move) -> BTreeSet<Progress> {
    let mut next = BTreeSet::new();
    for &path in from {
        let Some(step) = path.remaining(rules).first() else {
            // A finished path covers everything inside the place where it ended.
            next.insert(path);
            continue;
        };
        let (matches, passes_through) = match (&step.selector, into) {
            (Selector::Any, _) => (true, false),
            (Selector::Name(want), Move::Member(Some(name))) => (want.eq_ignore_ascii_case(name), false),
            (Selector::Name(_), Move::Element(_)) => (false, true),
            (Selector::Index(want), Move::Element(index)) => (index == Some(*want), false),
            _ => (false, false),
        };
        if matches {
            next.insert(Progress { done: path.done + 1, ..path });
        }
        if passes_through || step.descendant {
            next.insert(path);
        }
    }
    next
}
