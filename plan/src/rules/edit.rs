//! What can be told of an edit of a MaskingRule without trying it on records.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use culvert_crds::{Action, MaskingRuleSpec, Rule};

use super::{Rules, Source, Table};
use crate::{Plan, digest};

/// One MaskingRule of a job, before and after.
pub struct Edit<'a> {
    pub name: &'a str,
    pub plan: &'a Plan,
    pub before: &'a Rules,
    pub after: &'a Rules,
    /// The digests of earlier lists, all of whose entries are still in the new ones.
    pub outgrown: &'a BTreeSet<String>,
}

impl Edit<'_> {
    /// Whether it is sure to hide all that was hidden, and to set the same records aside.
    pub fn only_hides_more(&self) -> bool {
        let (old, new) = (&self.before.specs[self.name], &self.after.specs[self.name]);
        let is_kept = |old: &Rule| new.rules.iter().any(|new| self.hides_all_of(new, old));
        let asks_no_more = |new: &Rule| {
            new.required != Some(true)
                || old.rules.iter().any(|old| old.required == Some(true) && self.hides_all_of(new, old))
        };
        // A part that a new rule shows may be of a field that an allow-list removed, or a later mask found whole.
        let is_alone =
            self.plan.masks().count() == 1 && self.before.specs.values().all(|it| it.keep_only.is_none());
        let shows_no_more = |new: &Rule| {
            is_alone
                || shows_nothing(new)
                || old.rules.iter().any(|old| {
                    old.fields == new.fields && old.except == new.except && self.hides_all_of(new, old)
                })
        };
        let keeps_no_more = old
            .keep_only
            .as_ref()
            .is_none_or(|old| new.keep_only.as_ref().is_some_and(|new| is_within(new, old)));
        keeps_no_more
            && old.rules.iter().all(is_kept)
            && new.rules.iter().all(|it| asks_no_more(it) && shows_no_more(it))
    }

    fn hides_all_of(&self, new: &Rule, old: &Rule) -> bool {
        let covers =
            new.fields.as_ref().is_none_or(|new| old.fields.as_ref().is_some_and(|old| is_within(old, new)));
        let exempts_no_more =
            is_within(new.except.as_deref().unwrap_or_default(), old.except.as_deref().unwrap_or_default());
        let is_whole = new.detect.is_none() && new.regex.is_none() && new.list().is_none();
        let detects = match (&new.detect, &old.detect) {
            (Some(new), Some(old)) => is_within(old, new),
            (new, old) => new == old,
        };
        let finds_alike = detects && new.regex == old.regex && self.lists_all_of(new, old);
        let acts_alike = new.action == old.action || keeps_less(new.action.as_ref(), old.action.as_ref());
        // Masking leaves an object's keys, and a record that a rule misses.
        let removes = |rule: &Rule| rule.action.as_ref().is_some_and(|it| it.remove.is_some());
        let is_as_strict =
            removes(new) >= removes(old) && new.required.unwrap_or(false) >= old.required.unwrap_or(false);
        covers
            && is_as_strict
            && exempts_no_more
            && (finds_alike && acts_alike || (finds_alike || is_whole) && shows_nothing(new))
    }

    fn lists_all_of(&self, new: &Rule, old: &Rule) -> bool {
        let content = |rule: &Rule, rules: &Rules| {
            let list = rule.list()?;
            let table = Table::of(list).ok().flatten().map(|table| table.path);
            table.or_else(|| rules.materials.get(&Source::of(list)?.path()).cloned())
        };
        let (now, before) = (content(new, self.after), content(old, self.before));
        new.dictionary.is_some() == old.dictionary.is_some()
            && (now == before || now.is_some() && before.is_some_and(|it| self.outgrown.contains(&it)))
    }

    /// The fingerprint of its `tokenKey`, if that is another.
    pub fn new_token_key(&self) -> Option<String> {
        let [old, new] = [self.before, self.after].map(|rules| token_key(&rules.specs[self.name], rules));
        old.zip(new).filter(|(old, new)| old != new).map(|(_, new)| new)
    }
}

fn token_key(spec: &MaskingRuleSpec, rules: &Rules) -> Option<String> {
    rules.materials.get(&Source::Secret(spec.token_key.clone()?).path()).map(digest)
}

fn is_within<T: PartialEq>(some: &[T], all: &[T]) -> bool {
    some.iter().all(|it| all.contains(it))
}

fn shows_nothing(rule: &Rule) -> bool {
    let has_groups =
        |text: &String| text.contains('$') && (rule.regex.is_some() || rule.regex_from.is_some());
    rule.action.as_ref().is_none_or(|Action { replace, partial, generalize, .. }| {
        let keeps = partial.as_ref().is_some_and(|it| it.keep_first > Some(0) || it.keep_last > Some(0));
        !keeps && generalize.is_none() && !replace.as_ref().is_some_and(has_groups)
    })
}

fn keeps_less(new: Option<&Action>, old: Option<&Action>) -> bool {
    let ends = |action: Option<&Action>| {
        action?.partial.as_ref().map(|it| [it.keep_first, it.keep_last].map(Option::unwrap_or_default))
    };
    ends(new).zip(ends(old)).is_some_and(|(new, old)| new[0] <= old[0] && new[1] <= old[1])
}

/// The lines of a list, as hashes.
pub struct Entries(Vec<u64>);

impl Entries {
    pub fn of(list: &[u8]) -> Entries {
        let lines = list.strip_prefix("\u{feff}".as_bytes()).unwrap_or(list).split(|byte| *byte == b'\n');
        let lines =
            lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).filter(|line| !line.is_empty());
        let hash = |line| BuildHasherDefault::<DefaultHasher>::default().hash_one(line);
        let mut hashes = Vec::from_iter(lines.map(hash));
        hashes.sort_unstable();
        Entries(hashes)
    }

    pub fn has_all_of(&self, other: &Entries) -> bool {
        other.0.iter().all(|entry| self.0.binary_search(entry).is_ok())
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.0.as_slice())
    }
}
