//! Runs the rules' regexes over a value.

use std::ops::Range;

use regex_automata::Input;

use super::{GaveUp, Match, Matcher};
use crate::action::{Effect, Hides};
use crate::edits::Edits;
use crate::pattern::Effort;
use crate::rule::{Finder, Rule};
use crate::sieve::Active;
use crate::view::{Prefer, View};

impl Matcher {
    /// As [`Matcher::mask`], for what regexes find in the raw text of JSON that they could not find
    /// in any one value, such as `"password":"…"`.
    pub fn mask_members(
        &mut self,
        rules: &[Rule],
        active: &Active,
        json: &str,
        edits: &mut Edits,
        hits: &mut Vec<usize>,
    ) {
        if active.regexes.is_empty() {
            return;
        }
        self.clear();
        self.find_in_plain(rules, active, json);
        self.find_past_escaped_quotes(rules, active, json);
        self.matches.retain(|found| {
            let Finder::Regex(pattern) = &rules[found.rule].finder else { return false };
            let member = &json[found.span.clone()];
            // An empty value has nothing to hide, and its JSON stays whole.
            is_member(member)
                && !found.is_given_back
                && !member.split('"').any(|it| pattern.regex.is_match(it))
        });
        self.settle(rules, json, edits, hits);
    }

    #[inline(always)]
    pub(super) fn find_regexes(&mut self, rules: &[Rule], active: &Active, view: &View) {
        if view.is_plain() {
            self.find_in_plain(rules, active, view.text)
        } else {
            self.find_in_layers(rules, active, view)
        }
    }

    #[inline(always)]
    fn find_in_plain(&mut self, rules: &[Rule], active: &Active, text: &str) {
        let mut sieve = self.sieve.take_if(|_| active.regexes.len() > 1);
        match sieve.as_mut().and_then(|sieve| sieve.sift(text)) {
            Some(found) => found
                .filter(|rule| active.regexes.contains(rule))
                .for_each(|rule| self.find_regex(rule, &rules[rule], text)),
            None => active.regexes.iter().for_each(|&rule| self.find_regex(rule, &rules[rule], text)),
        }
        if sieve.is_some() {
            self.sieve = sieve;
        }
    }

    /// A regex was written for the text as it stands, so what it finds there comes first.
    fn find_in_layers(&mut self, rules: &[Rule], active: &Active, view: &View) {
        let mut sieve = self.sieve.as_mut().filter(|_| active.regexes.len() > 1);
        let sifted = view.texts().map(|text| Some(Vec::from_iter(sieve.as_mut()?.sift(text)?)));
        let sifted = Option::<Vec<_>>::from_iter(sifted).map(|layers| layers.concat());
        for &rule in active.regexes.iter().filter(|rule| sifted.as_ref().is_none_or(|it| it.contains(rule))) {
            view.search(Prefer::Written, |layer| {
                let (first, first_group) = (self.matches.len(), self.groups.len());
                self.find_regex(rule, &rules[rule], layer.text);
                self.groups[first_group..]
                    .iter_mut()
                    .for_each(|group| *group = layer.original(group.clone()));
                let unclaimed = |found: &mut Match| {
                    layer.claim(found.span.clone()).map(|span| found.span = span).is_none()
                };
                self.matches.extract_if(first.., unclaimed).for_each(drop);
            });
        }
        self.find_past_escaped_quotes(rules, active, view.text);
    }

    /// `"password":"[^"]*"` is meant to take the whole string, also one with `\"` in it.
    fn find_past_escaped_quotes(&mut self, rules: &[Rule], active: &Active, text: &str) {
        if !text.contains("\\\"") {
            return;
        }
        let (first, unquoted) = (self.matches.len(), text.replace(r"\\", "__").replace("\\\"", "__"));
        self.find_in_plain(rules, active, &unquoted);
        let is_no_news = |found: &mut Match| {
            !is_member(&unquoted[found.span.clone()]) || !text[found.span.clone()].contains("\\\"")
        };
        self.matches.extract_if(first.., is_no_news).for_each(drop);
    }

    fn find_regex(&mut self, rule: usize, Rule { finder, effect, .. }: &Rule, text: &str) {
        let Finder::Regex(pattern) = finder else { return };
        let regex = &pattern.regex;
        if self.searchers.len() <= rule {
            self.searchers.resize(rule + 1, None);
        }
        let (cache, captures, stepping) =
            self.searchers[rule].get_or_insert_with(|| (regex.create_cache(), regex.create_captures(), None));
        let (mut input, mut effort) = (Input::new(text), Effort::default());
        while !input.get_span().is_empty() && self.gave_up.is_none() {
            self.gave_up =
                (!effort.allows(pattern, stepping, &input)).then_some(GaveUp::CostlyRegex { rule });
            let found = if input.start() == 0 && pattern.stencil.as_ref().is_some_and(|it| it.fits(text)) {
                Some(regex_automata::Match::must(0, 0..text.len()))
            } else if pattern.fixed_groups.is_some() {
                regex.search_with(cache, &input)
            } else {
                regex.search_captures_with(cache, &input, captures);
                captures.get_match()
            };
            let Some(found) = found else { return };
            if found.is_empty() {
                input.set_start(text.ceil_char_boundary(found.end() + 1));
                continue;
            }
            let first = self.groups.len();
            if let Effect::Replace(template) = effect {
                self.groups.extend(template.groups().map(|group| match &pattern.fixed_groups {
                    Some(fixed) => found.start() + fixed[group].start..found.start() + fixed[group].end,
                    None => captures.get_group(group).map_or(0..0, |span| span.range()),
                }));
            }
            self.matches.push(with_groups(rule, found.range(), &self.groups, first, text));
            if self.matches.len() > self.most_matches {
                self.gave_up = Some(GaveUp::OutOfMemory);
            }
            input.set_start(found.end());
        }
    }

    /// Masks a value that one rule's regex is seen to match whole, which then needs no other look.
    #[inline(always)]
    pub fn mask_if_stenciled(
        &mut self,
        rules: &[Rule],
        active: &Active,
        text: &str,
        edits: &mut Edits,
        hits: &mut Vec<usize>,
    ) -> bool {
        let [rule] = **active else { return false };
        let Rule { finder: Finder::Regex(pattern), effect, .. } = &rules[rule] else { return false };
        let (Some(stencil), Some(fixed)) = (&pattern.stencil, &pattern.fixed_groups) else { return false };
        if text.is_empty() || !stencil.fits(text) {
            return false;
        }
        self.groups.clear();
        if let Effect::Replace(template) = effect {
            self.groups.extend(template.groups().map(|group| fixed[group].clone()));
        }
        self.settle_one(&with_groups(rule, 0..text.len(), &self.groups, 0, text), rules, text, edits, hits);
        true
    }
}

/// Its groups are those from `first` on.
#[inline(always)]
fn with_groups(rule: usize, span: Range<usize>, groups: &[Range<usize>], first: usize, text: &str) -> Match {
    let is_given_back = hold_all(&groups[first..], span.clone(), text);
    Match {
        groups: first..if is_given_back { first } else { groups.len() },
        is_given_back,
        ..Match::new(rule, None, span)
    }
}

fn is_member(text: &str) -> bool {
    text.split('"').skip(1).any(|piece| piece.trim_start().starts_with(':'))
}

/// Whether `groups` hold all of `span` but its separators.
#[inline]
fn hold_all(groups: &[Range<usize>], span: Range<usize>, text: &str) -> bool {
    let Some(first) = groups.first() else { return false };
    let is_hidden = |part: Range<usize>| {
        let mut characters = text[part.clone()].char_indices();
        characters.any(|(at, it)| {
            Hides::SymbolsToo.character(it) && !groups.iter().any(|it| it.contains(&(part.start + at)))
        })
    };
    // What is hidden nearly always follows the first group.
    let middle = first.end.clamp(span.start, span.end);
    let is_plainly_hidden = middle < span.end
        && text.as_bytes()[middle].is_ascii_alphanumeric()
        && !groups.iter().any(|it| it.contains(&middle));
    !is_plainly_hidden && !is_hidden(middle..span.end) && !is_hidden(span.start..middle)
}
