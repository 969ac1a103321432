//! What is known of one place in a record.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::ScopeId;
use super::routes::{Progress, Role, Routes, takes_first_item};
use crate::action::Effect;
use crate::filter::Filter;
use crate::json::KnownName;
use crate::path::{Selector, Step};
use crate::sieve::Active;
use crate::{Rule, names};

#[derive(Clone, Default)]
pub(crate) struct Scope {
    /// The rules that cover this place.
    pub rules: Active,
    /// Those of them that search inside values.
    pub searching: Active,
    pub for_keys: Active,
    /// Rules look inside a string here: none masks all of it, and some search it or await a field.
    pub is_searched: bool,
    /// Each rule that could still match further in, and whether it has a name on its way there.
    pub awaited: Vec<(usize, bool)>,
    pub labels: Labels,
    /// The [counted](Routes::counted) paths that cover this place.
    pub paths: Vec<usize>,
    /// A value here is removed, unless something inside it stays.
    pub drops: bool,
    /// The filters that an object here is tested with, and whether each must be exact.
    pub filters: Vec<(Filter, bool)>,
    pub last_members: Vec<Option<(KnownName, ScopeId)>>,
    pub(super) progress: BTreeSet<Progress>,
    /// Those that must match exactly come first, so that the first to match decides. The others are keys.
    pub(super) names: Vec<(String, bool, Option<ScopeId>)>,
    pub(super) other_name: Option<ScopeId>,
    /// By the place of a flat key in `names`, and the scope of the path that it spells.
    pub(super) flat: HashMap<(Option<usize>, ScopeId), ScopeId>,
    pub(super) indexes: Vec<(usize, Option<ScopeId>)>,
    pub(super) other_index: Option<ScopeId>,
    pub(super) awaits_list: bool,
    pub(super) single: Option<ScopeId>,
    pub(super) tested: HashMap<Vec<bool>, ScopeId>,
}

/// The last names of the paths that go on from a place. Text there may label a value with one.
#[derive(Clone, Default)]
pub(crate) struct Labels {
    pub keys: Vec<String>,
    /// One for each key.
    pub rules: Vec<Label>,
}

#[derive(Clone, Default)]
pub(crate) struct Label {
    pub active: Active,
    pub paths: Vec<usize>,
    /// One of its paths has another name before this one.
    pub is_nested: bool,
}

impl Scope {
    pub(super) fn new(rules: &[Rule], routes: &Routes, progress: BTreeSet<Progress>) -> Scope {
        let (mut scope, mut covering, mut awaited) = (Scope::default(), Vec::new(), Vec::new());
        for (role, ahead) in progress.iter().map(|&path| routes.ahead(path)) {
            let exact = role.is_exact();
            match ahead.first().map(|step| &step.selector) {
                Some(Selector::Name(name)) if exact => scope.names.push((name.clone(), true, None)),
                Some(Selector::Name(name)) => scope.names.push((names::key(name), false, None)),
                Some(Selector::Index(index)) => scope.indexes.push((*index, None)),
                Some(Selector::Test(filter)) => scope.filters.push((filter.clone(), exact)),
                Some(Selector::Any | Selector::Each) | None => {}
            }
            scope.awaits_list |= !exact && ahead.first().is_some_and(takes_first_item);
            match role {
                Role::Covers { rule, counted } if ahead.is_empty() => {
                    covering.push(rule);
                    scope.paths.extend(counted);
                }
                Role::Covers { rule, counted } => awaited.push((rule, counted, ahead)),
                _ => {}
            }
        }
        covering.dedup();
        scope.names.sort_by(|a, b| (!a.1, &a.0).cmp(&(!b.1, &b.0)));
        scope.names.dedup();
        scope.awaited =
            awaited.iter().map(|(rule, _, ahead)| (*rule, names_in(ahead).next().is_some())).collect();
        awaited.retain(|(rule, ..)| !covering.contains(rule));
        scope.labels = Labels::new(rules, &awaited);
        let (whole, searching): (Vec<_>, Vec<_>) =
            covering.iter().partition(|&&rule| rules[rule].masks_whole_value());
        scope.is_searched = whole.is_empty() && !(searching.is_empty() && awaited.is_empty());
        scope.for_keys = Active::for_keys(rules, covering.clone());
        (scope.rules, scope.searching) = (Active::new(rules, covering), Active::new(rules, searching));
        let keeps = |list| routes.finished(&progress).any(|role| role == Role::Keeps { list });
        scope.drops = whole.iter().any(|&rule| matches!(rules[rule].effect, Effect::Remove))
            || whole.is_empty() && !(0..routes.allow_lists).all(keeps);
        Scope { progress, ..scope }
    }

    /// The keys of the names that masking paths take next.
    pub fn next_keys(&self) -> impl Iterator<Item = &str> {
        self.names.iter().filter(|(_, exact, _)| !exact).map(|(key, ..)| key.as_str())
    }
}

impl Labels {
    fn new(rules: &[Rule], awaited: &[(usize, Option<usize>, &[Step])]) -> Labels {
        let mut by_key = BTreeMap::<_, (Vec<_>, Label)>::new();
        for (rule, counted, ahead) in awaited {
            let Some(name) = names_in(ahead).next_back() else { continue };
            let (own, label) = by_key.entry(names::key(name)).or_default();
            own.extend(Some(*rule).filter(|rule| own.last() != Some(rule)));
            label.paths.extend(*counted);
            label.is_nested |= names_in(ahead).count() > 1;
        }
        let label = |(key, (own, label))| (key, Label { active: Active::new(rules, own), ..label });
        let (keys, rules) = by_key.into_iter().map(label).unzip();
        Labels { keys, rules }
    }
}

fn names_in(steps: &[Step]) -> impl DoubleEndedIterator<Item = &str> {
    steps
        .iter()
        .filter_map(|step| if let Selector::Name(name) = &step.selector { Some(name.as_str()) } else { None })
}
