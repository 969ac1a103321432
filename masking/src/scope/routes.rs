//! Every path of a masker, and how each advances through a record.

use std::collections::BTreeSet;

use crate::filter::Sibling;
use crate::path::{Path, Selector, Step};
use crate::{AllowList, Rule};

/// What it means for a place that a path ends at or above it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Covers { rule: usize },
    Exempts { rule: usize },
    Keeps { list: usize },
}

impl Role {
    /// A path that lets a value out must not err, and one that masks errs towards masking.
    pub fn is_exact(self) -> bool {
        !matches!(self, Role::Covers { .. })
    }
}

/// A path of which `done` steps have matched.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Progress {
    route: usize,
    done: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Move<'a> {
    Member(&'a str),
    Element(usize),
    /// Stays on a value that is no array. Converters from XML write a list of one that way.
    Single,
    /// Stays on an object, which has these members.
    Test(&'a [Sibling<'a>]),
}

pub(super) struct Routes {
    routes: Vec<(Role, Path)>,
    pub allow_lists: usize,
}

impl Routes {
    pub fn new(rules: &[Rule], lists: &[AllowList]) -> Routes {
        let mut routes = Vec::new();
        let mut add = |role, paths: &[Path]| routes.extend(paths.iter().map(|path| (role, path.clone())));
        for (rule, Rule { paths, except, .. }) in rules.iter().enumerate() {
            add(Role::Covers { rule }, paths);
            add(Role::Exempts { rule }, except);
        }
        for (list, AllowList(paths)) in lists.iter().enumerate() {
            add(Role::Keeps { list }, paths);
        }
        Routes { routes, allow_lists: lists.len() }
    }

    pub fn start(&self) -> BTreeSet<Progress> {
        (0..self.routes.len()).map(|route| Progress { route, done: 0 }).collect()
    }

    /// The path's role, and the steps that it has yet to take.
    pub fn ahead(&self, progress: Progress) -> (Role, &[Step]) {
        let (role, path) = &self.routes[progress.route];
        (*role, &path[progress.done..])
    }

    pub fn advance(&self, from: &BTreeSet<Progress>, into: Move) -> BTreeSet<Progress> {
        let mut next = BTreeSet::new();
        for &path in from {
            let (role, ahead) = self.ahead(path);
            let Some(step) = ahead.first() else {
                // A finished path covers everything inside the place where it ended.
                next.insert(path);
                continue;
            };
            let exact = role.is_exact();
            let (matches, passes_through) = match (&step.selector, into) {
                (Selector::Test(filter), Move::Test(siblings)) => (filter.holds(exact, siblings), false),
                (_, Move::Test(_) | Move::Single) => (false, true),
                (Selector::Any | Selector::Each, _) => (true, false),
                (Selector::Name(want), Move::Member(name)) => {
                    (want == name || !exact && want.eq_ignore_ascii_case(name), false)
                }
                (Selector::Name(_) | Selector::Test(_), Move::Element(_)) => (false, !exact),
                (Selector::Index(want), Move::Element(index)) => (index == *want, false),
                _ => (false, false),
            };
            if matches!(into, Move::Single) && !exact {
                let skipped = ahead.iter().take_while(|step| takes_first_item(step)).count();
                next.extend((1..=skipped).map(|steps| Progress { done: path.done + steps, ..path }));
            }
            if matches {
                next.insert(Progress { done: path.done + 1, ..path });
            }
            if passes_through || step.descendant {
                next.insert(path);
            }
        }
        let exempt: Vec<_> = self.finished(&next).collect();
        next.retain(|&path| !matches!(self.ahead(path).0, Role::Covers { rule } if exempt.contains(&Role::Exempts { rule })));
        next
    }

    pub fn finished(&self, progress: &BTreeSet<Progress>) -> impl Iterator<Item = Role> {
        progress
            .iter()
            .map(|&path| self.ahead(path))
            .filter(|(_, ahead)| ahead.is_empty())
            .map(|(role, _)| role)
    }
}

pub(super) fn takes_first_item(step: &Step) -> bool {
    matches!(step.selector, Selector::Each | Selector::Index(0)) && !step.descendant
}
