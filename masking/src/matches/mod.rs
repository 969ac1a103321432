//! Runs rules over one decoded value.

mod regexes;
mod settle;

use std::ops::Range;

use regex_automata::util::captures::Captures;
use regex_automata::{hybrid, meta};

use crate::action::{Effect, hidden_of};
use crate::detect::{self, Detector, Names};
use crate::edits::{Edits, KEPT_BYTES};
use crate::json::leading_digits;
use crate::rule::{Finder, Rule};
use crate::sieve::{Active, Sieve};
use crate::view::{Opaque, View};

#[derive(Clone, Debug)]
struct Match {
    span: Range<usize>,
    rule: usize,
    detector: Option<Detector>,
    /// The groups that its replacement inserts, in order, within [`Matcher::groups`].
    groups: Range<usize>,
    /// Those groups would show all of it, so it has none and is hidden whole.
    is_given_back: bool,
}

impl Match {
    fn new(rule: usize, detector: Option<Detector>, span: Range<usize>) -> Match {
        Match { span, rule, detector, groups: 0..0, is_given_back: false }
    }
}

/// Why a record was left unmasked, and so must be refused.
#[derive(Clone, Copy)]
pub(crate) enum GaveUp {
    CostlyRegex { rule: usize },
    OutOfMemory,
    TooManyLayers,
}

/// Working memory that is kept between values, so that a value costs no allocation.
#[derive(Clone, Default)]
pub(crate) struct Matcher {
    pub gave_up: Option<GaveUp>,
    /// For one value.
    most_matches: usize,
    most_layer_bytes: usize,
    sieve: Option<Box<Sieve>>,
    matches: Vec<Match>,
    groups: Vec<Range<usize>>,
    searchers: Vec<Option<(meta::Cache, Captures, Option<hybrid::dfa::Cache>)>>,
}

impl Matcher {
    pub fn new(rules: &[Rule]) -> Matcher {
        let (most_matches, most_layer_bytes) = (usize::MAX, usize::MAX);
        Matcher { sieve: Sieve::new(rules), most_matches, most_layer_bytes, ..Matcher::default() }
    }

    pub fn limit_memory(&mut self, bytes: usize) {
        (self.most_matches, self.most_layer_bytes) = (bytes / 2 / size_of::<Match>(), 2 * bytes);
    }

    pub fn reset(&mut self) {
        self.gave_up = None;
        if self.matches.capacity() * size_of::<Match>() > KEPT_BYTES {
            (self.matches, self.groups) = Default::default();
        }
    }

    /// Returns false if it gives up.
    #[inline(always)]
    pub fn decode(&mut self, view: &mut View) -> bool {
        let Err(why) = view.decode(self.most_layer_bytes) else { return true };
        self.gave_up =
            Some(if why == Opaque::TooLarge { GaveUp::OutOfMemory } else { GaveUp::TooManyLayers });
        false
    }

    /// Applies the rules numbered in `active` to `text`, and notes in `hits` each match's rule.
    #[inline(always)]
    pub fn mask(
        &mut self,
        rules: &[Rule],
        active: &Active,
        text: &str,
        names: Names,
        edits: &mut Edits,
        hits: &mut Vec<usize>,
    ) {
        if edits.is_incomplete {
            return;
        }
        // The commonest case of all: one rule keeps the ends of a field of digits.
        if let [rule] = **active
            && !active.searches()
            && let Effect::Partial { keep_first, keep_last } = rules[rule].effect
            && !text.is_empty()
            && leading_digits(text.as_bytes()) == text.len()
        {
            let hidden = hidden_of(text.len(), keep_first, keep_last);
            edits.push_known(hidden.clone(), true, |out| settle::push_stars(hidden.len(), out));
            return hits.push(rule);
        }
        self.clear();
        self.add_for_text(rules, active, text, names);
        self.settle(rules, text, edits, hits);
    }

    /// Whether a rule may have something to mask in a key.
    pub fn finds_any(&mut self, rules: &[Rule], active: &Active, key: &str) -> bool {
        let earlier = self.gave_up.take();
        self.clear();
        self.add_for_text(rules, active, key, Names::default());
        std::mem::replace(&mut self.gave_up, earlier).is_some() || !self.matches.is_empty()
    }

    /// Starts on a value, with rules that all search. [`Matcher::settle`] ends it.
    #[inline(always)]
    pub fn find(&mut self, rules: &[Rule], active: &Active, view: &View, names: Names) {
        self.clear();
        self.add_found(rules, active, view, names);
    }

    /// Takes a part of the value in hand for a value of its own, of a field called `name`.
    pub fn find_within(
        &mut self,
        rules: &[Rule],
        active: &Active,
        text: &str,
        part: Range<usize>,
        name: &str,
    ) {
        let (first, first_group) = (self.matches.len(), self.groups.len());
        self.add_for_text(rules, active, &text[part.clone()], Names::of(name));
        let spans = self.matches[first..].iter_mut().map(|found| &mut found.span);
        for span in spans.chain(&mut self.groups[first_group..]) {
            *span = part.start + span.start..part.start + span.end;
        }
    }

    fn clear(&mut self) {
        self.matches.clear();
        self.groups.clear();
    }

    #[inline]
    fn add(&mut self, found: Match) {
        match self.matches.len() < self.most_matches {
            true => self.matches.push(found),
            false => self.gave_up = Some(GaveUp::OutOfMemory),
        }
    }

    fn add_for_text(&mut self, rules: &[Rule], active: &Active, text: &str, names: Names) {
        active.whole.iter().for_each(|&rule| self.add(Match::new(rule, None, 0..text.len())));
        if active.searches() {
            let view = &mut View::undecoded(text);
            if self.decode(view) {
                self.add_found(rules, active, view, names);
            }
        }
    }

    #[inline(always)]
    fn add_found(&mut self, rules: &[Rule], active: &Active, view: &View, names: Names) {
        for &rule in &active.dictionaries {
            if let Finder::Dictionary(words) = &rules[rule].finder {
                words.find(view, |span| self.add(Match::new(rule, None, span)));
            }
        }
        if !active.detecting.is_empty() {
            detect::find(active.detectors, view, names, &mut |by, span| {
                let asking = active.detecting.iter().filter(|(_, detectors)| detectors.has(by));
                asking.for_each(|(rule, _)| self.add(Match::new(*rule, Some(by), span.clone())));
            });
        }
        if !active.regexes.is_empty() {
            self.find_regexes(rules, active, view);
        }
    }
}
