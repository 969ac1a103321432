//! Lets many rules share one look at a value.

use std::ops::Deref;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::{Input, MatchKind, PatternSet};

use crate::action::Effect;
use crate::detect::Detectors;
use crate::rule::{Finder, Rule};

/// The rules that apply at some place, in the order they were written, and sorted by how they search.
#[derive(Clone, Default)]
pub(crate) struct Active {
    all: Vec<usize>,
    /// Those of all the `detecting` rules.
    pub detectors: Detectors,
    pub detecting: Vec<(usize, Detectors)>,
    pub regexes: Vec<usize>,
    pub dictionaries: Vec<usize>,
    pub whole: Vec<usize>,
}

impl Active {
    pub fn new(rules: &[Rule], all: Vec<usize>) -> Active {
        let mut active = Active::default();
        for &rule in &all {
            match rules[rule].finder {
                Finder::Detect(detectors) => {
                    active.detectors = active.detectors.and(detectors);
                    active.detecting.push((rule, detectors));
                }
                Finder::Regex(_) => active.regexes.push(rule),
                Finder::Dictionary(_) => active.dictionaries.push(rule),
                Finder::WholeValue => active.whole.push(rule),
            }
        }
        Active { all, ..active }
    }

    /// A rule that masks each value of an object also masks the keys that a detector finds.
    pub fn for_keys(rules: &[Rule], mut all: Vec<usize>) -> Active {
        all.retain(|&rule| !rules[rule].masks_whole_value() || !matches!(rules[rule].effect, Effect::Remove));
        let mut active = Active::new(rules, all);
        for rule in std::mem::take(&mut active.whole) {
            active.detectors = Detectors::ALL;
            active.detecting.push((rule, Detectors::ALL));
        }
        active
    }

    #[inline(always)]
    pub fn searches(&self) -> bool {
        self.whole.len() < self.all.len()
    }
}

impl Deref for Active {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.all
    }
}

/// One automaton for the regexes of all rules. It tells in one pass which are worth running.
#[derive(Clone)]
pub(crate) struct Sieve {
    automaton: DFA,
    cache: Cache,
    /// Of each of its patterns.
    rules: Vec<usize>,
    found: PatternSet,
}

impl Sieve {
    /// `None` if there is nothing to share, or too much for one automaton.
    pub fn new(rules: &[Rule]) -> Option<Box<Sieve>> {
        let patterns = rules.iter().enumerate().filter_map(|(index, rule)| match &rule.finder {
            Finder::Regex(pattern) => Some((index, pattern.text.as_str())),
            _ => None,
        });
        let (rules, patterns): (Vec<_>, Vec<_>) = patterns.unzip();
        // It gives up when it keeps running out of room for its states, and is then slower than no sieve.
        let config = DFA::config().match_kind(MatchKind::All).unicode_word_boundary(true);
        let config = config.minimum_cache_clear_count(Some(3)).minimum_bytes_per_state(Some(10));
        let automaton =
            DFA::builder().configure(config).build_many(Some(&patterns).filter(|it| it.len() > 1)?).ok()?;
        Some(Box::new(Sieve {
            cache: automaton.create_cache(),
            found: PatternSet::new(rules.len()),
            automaton,
            rules,
        }))
    }

    /// The rules whose regexes match somewhere in `text`, if it can tell.
    pub fn sift(&mut self, text: &str) -> Option<impl Iterator<Item = usize>> {
        self.found.clear();
        self.automaton
            .try_which_overlapping_matches(&mut self.cache, &Input::new(text), &mut self.found)
            .ok()?;
        Some(self.found.iter().take(self.found.len()).map(|pattern| self.rules[pattern.as_usize()]))
    }
}
