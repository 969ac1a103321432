//! Every path of a masker, and how each advances through a record.

use std::collections::BTreeSet;

use crate::filter::Sibling;
use crate::names::same_name;
use crate::path::{Path, Selector, Step};
use crate::{AllowList, Rule};

/// What it means for a place that a path ends at or above it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// `counted` is its place in [`Routes::counted`].
    Covers {
        rule: usize,
        counted: Option<usize>,
    },
    Exempts {
        rule: usize,
    },
    Keeps {
        list: usize,
    },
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
    /// The rule and the index in its `fields` of each path that is not the only one there.
    pub counted: Vec<(usize, usize)>,
}

impl Routes {
    pub fn new(rules: &[Rule], lists: &[AllowList]) -> Routes {
        let (mut routes, mut counted) = (Vec::new(), Vec::new());
        for (rule, Rule { paths, except, continues, .. }) in rules.iter().enumerate() {
            let is_counted = !continues && paths.iter().any(|(field, _)| *field > 0);
            for (field, path) in paths {
                if is_counted && counted.last() != Some(&(rule, *field)) {
                    counted.push((rule, *field));
                }
                routes.push((
                    Role::Covers { rule, counted: is_counted.then(|| counted.len() - 1) },
                    path.clone(),
                ));
            }
            routes.extend(except.iter().map(|path| (Role::Exempts { rule }, path.clone())));
        }
        for (list, AllowList(paths)) in lists.iter().enumerate() {
            routes.extend(paths.iter().map(|path| (Role::Keeps { list }, path.clone())));
        }
        Routes { routes, allow_lists: lists.len(), counted }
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
                    (want == name || !exact && same_name(name, want), false)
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
        self.exempt(&mut next);
        next
    }

    /// Ends the paths of each rule that has reached one of its exemptions.
    pub fn exempt(&self, progress: &mut BTreeSet<Progress>) {
        let finished: Vec<_> = self.finished(progress).collect();
        progress.retain(|&path| match self.ahead(path).0 {
            Role::Covers { rule, .. } => !finished.contains(&Role::Exempts { rule }),
            _ => true,
        });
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
