//! Runs rules over one decoded value, and settles overlapping matches into edits.

use std::cmp::Reverse;
use std::ops::Range;

use regex_automata::util::captures::Captures;
use regex_automata::{Input, hybrid, meta};

use crate::action::{Effect, Piece, Template, hidden_of, is_hideable, partial_range};
use crate::edits::{Edits, KEPT_BYTES};
use crate::json::leading_digits;
use crate::pattern::Effort;
use crate::rule::{Finder, Rule};
use crate::sieve::{Active, Sieve};
use crate::{DEFAULT_REPLACEMENT, Detector, detect};

#[derive(Clone, Debug)]
struct Match {
    span: Range<usize>,
    rule: usize,
    detector: Option<Detector>,
    /// The groups that its replacement inserts, in order, within [`Matcher::groups`].
    groups: Range<usize>,
}

/// Working memory that is kept between values, so that a value costs no allocation.
#[derive(Clone, Default)]
pub(crate) struct Matcher {
    /// A rule whose regex was given up on, which leaves the record unmasked.
    pub too_costly: Option<usize>,
    /// For one value. More leave the record unmasked too.
    most_matches: usize,
    pub has_too_many: bool,
    sieve: Option<Box<Sieve>>,
    matches: Vec<Match>,
    groups: Vec<Range<usize>>,
    searchers: Vec<Option<(meta::Cache, Captures, Option<hybrid::dfa::Cache>)>>,
}

impl Matcher {
    pub fn new(rules: &[Rule]) -> Matcher {
        Matcher { sieve: Sieve::new(rules), most_matches: usize::MAX, ..Matcher::default() }
    }

    pub fn limit_memory(&mut self, bytes: usize) {
        self.most_matches = bytes / size_of::<Match>();
    }

    pub fn reset(&mut self) {
        (self.too_costly, self.has_too_many) = (None, false);
        if self.matches.capacity() * size_of::<Match>() > KEPT_BYTES {
            (self.matches, self.groups) = Default::default();
        }
    }

    /// Applies the rules numbered in `active` to `text`, the value of a field called `name`, and
    /// notes in `hits` each match's rule.
    #[inline(always)]
    pub fn mask(
        &mut self,
        rules: &[Rule],
        active: &Active,
        text: &str,
        name: &str,
        edits: &mut Edits,
        hits: &mut Vec<usize>,
    ) {
        if edits.is_incomplete {
            return;
        }
        // The commonest case of all: one rule keeps the ends of a field of digits.
        if let [rule] = **active
            && let Rule {
                finder: Finder::WholeValue, effect: Effect::Partial { keep_first, keep_last }, ..
            } = rules[rule]
            && !text.is_empty()
            && leading_digits(text.as_bytes()) == text.len()
        {
            let hidden = hidden_of(text.len(), keep_first, keep_last);
            edits.push_known(hidden.clone(), true, |out| push_stars(hidden.len(), out));
            return hits.push(rule);
        }
        self.search(rules, active, text, name, edits, hits);
    }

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
        self.clear();
        self.find_regexes(rules, active, json);
        self.matches.retain(|found| {
            let pieces = || json[found.span.clone()].split('"');
            let Finder::Regex(pattern) = &rules[found.rule].finder else { return false };
            pieces().skip(1).any(|piece| piece.trim_start().starts_with(':'))
                && !pieces().any(|piece| pattern.regex.is_match(piece))
        });
        self.settle(rules, json, edits, hits);
    }

    fn search(
        &mut self,
        rules: &[Rule],
        active: &Active,
        text: &str,
        name: &str,
        edits: &mut Edits,
        hits: &mut Vec<usize>,
    ) {
        self.find_all(rules, active, text, name);
        self.settle(rules, text, edits, hits);
    }

    /// Whether a rule may have something to mask in a key.
    pub fn finds_any(&mut self, rules: &[Rule], active: &Active, key: &str) -> bool {
        let (too_costly, has_too_many) = (self.too_costly.take(), std::mem::take(&mut self.has_too_many));
        self.find_all(rules, active, key, "");
        let gave_up = self.too_costly.is_some() || self.has_too_many;
        (self.too_costly, self.has_too_many) = (too_costly, has_too_many);
        gave_up || !self.matches.is_empty()
    }

    fn clear(&mut self) {
        self.matches.clear();
        self.groups.clear();
    }

    #[inline(always)]
    fn find_all(&mut self, rules: &[Rule], active: &Active, text: &str, name: &str) {
        self.clear();
        let mut add = |rule, detector, span| match self.matches.len() < self.most_matches {
            true => self.matches.push(Match { span, rule, detector, groups: 0..0 }),
            false => self.has_too_many = true,
        };
        for &rule in &active.others {
            match &rules[rule].finder {
                Finder::Dictionary(words) => words.find(text, |span| add(rule, None, span)),
                _ => add(rule, None, 0..text.len()),
            }
        }
        if !active.detecting.is_empty() {
            detect::find(active.detectors, text, name, &mut |by, span| {
                let asking = active.detecting.iter().filter(|(_, detectors)| detectors.has(by));
                asking.for_each(|(rule, _)| add(*rule, Some(by), span.clone()));
            });
        }
        self.find_regexes(rules, active, text);
        if self.matches.len() > 1 {
            self.matches.sort_by_key(|found| found.rule);
        }
    }

    #[inline(always)]
    fn find_regexes(&mut self, rules: &[Rule], active: &Active, text: &str) {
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

    #[inline(always)]
    fn settle(&mut self, rules: &[Rule], text: &str, edits: &mut Edits, hits: &mut Vec<usize>) {
        let hides_something = |found: &Match| {
            !matches!(rules[found.rule].effect, Effect::Partial { .. })
                || text[found.span.clone()].contains(is_hideable)
        };
        match &self.matches[..] {
            [] => return,
            [only] if hides_something(only) => {
                hits.push(only.rule);
                return self.edit_one(only, &rules[only.rule].effect, text, edits);
            }
            _ => self.matches.retain(hides_something),
        }
        hits.extend(self.matches.iter().map(|found| found.rule));
        self.matches.sort_unstable_by_key(|found| found.span.start);

        let mut rest = self.matches.as_slice();
        while let Some(first) = rest.first() {
            let mut span = first.span.clone();
            let mut count = 1;
            while let Some(next) = rest.get(count)
                && (next.span.start < span.end || next.span.start == span.start)
            {
                span.end = span.end.max(next.span.end);
                count += 1;
            }
            match &rest[..count] {
                [only] => self.edit_one(only, &rules[only.rule].effect, text, edits),
                several => self.edit_overlapping(several, span, rules, text, edits),
            }
            rest = &rest[count..];
        }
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
        while !input.get_span().is_empty() && self.too_costly.is_none() && !self.has_too_many {
            self.too_costly = (!effort.allows(pattern, stepping, &input)).then_some(rule);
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
                for group in template.groups() {
                    self.groups.push(match &pattern.fixed_groups {
                        Some(fixed) => found.start() + fixed[group].start..found.start() + fixed[group].end,
                        None => captures.get_group(group).map_or(0..0, |span| span.range()),
                    });
                }
            }
            let groups = first..self.groups.len();
            self.matches.push(Match { span: found.range(), rule, detector: None, groups });
            self.has_too_many = self.matches.len() > self.most_matches;
            input.set_start(found.end());
        }
    }

    fn edit_one(&self, found: &Match, effect: &Effect, text: &str, edits: &mut Edits) {
        let value = &text[found.span.clone()];
        match effect {
            Effect::Replace(template) => edits.push_known(found.span.clone(), template.is_plain, |out| {
                self.expand(found, template, out, |group, out| out.push_str(&text[group]));
            }),
            Effect::Partial { keep_first, keep_last } => {
                let hidden = partial_span(found, *keep_first, *keep_last, text);
                star(text, hidden, |_| true, edits);
            }
            Effect::Token(tokenizer) => edits.push(found.span.clone(), |out| match found.detector {
                Some(detector) => tokenizer.write(detector.normal_form(value).as_bytes(), out),
                None => tokenizer.write(value.as_bytes(), out),
            }),
            Effect::Encrypt(cipher) => edits.push(found.span.clone(), |out| cipher.write(value, out)),
            Effect::Generalize(how) => edits.push(found.span.clone(), |out| {
                out.push_str(how.apply(value).as_deref().unwrap_or(DEFAULT_REPLACEMENT));
            }),
            Effect::Remove => edits.push(found.span.clone(), |_| {}),
        }
    }

    /// Leaves visible only what every one of `matches` would. Together they cover `span`.
    fn edit_overlapping(
        &self,
        matches: &[Match],
        span: Range<usize>,
        rules: &[Rule],
        text: &str,
        edits: &mut Edits,
    ) {
        let mut hidden = vec![false; span.len()];
        let mut hide = |part: Range<usize>| {
            hidden[part.start - span.start..part.end - span.start].fill(true);
        };
        let mut replacements = Vec::new();
        for found in matches {
            match &rules[found.rule].effect {
                Effect::Partial { keep_first, keep_last } => {
                    hide(partial_span(found, *keep_first, *keep_last, text));
                }
                _ => {
                    replacements.push(found);
                    let mut shown = self.groups[found.groups.clone()].to_vec();
                    shown.sort_by_key(|group| group.start);
                    let mut at = found.span.start;
                    for group in shown {
                        hide(at..group.start.max(at));
                        at = at.max(group.end);
                    }
                    hide(at..found.span.end);
                }
            }
        }
        let is_hidden = |at: usize| hidden[at - span.start];
        let rank = |found: &&Match| (Reverse(found.span.len()), found.rule, found.detector);
        let Some(winner) = replacements.into_iter().min_by_key(rank) else {
            return star(text, span.clone(), is_hidden, edits);
        };
        match &rules[winner.rule].effect {
            Effect::Replace(template) => edits.push(span.clone(), |out| {
                self.expand(winner, template, out, |group, out| {
                    let characters = text[group.clone()].char_indices();
                    out.extend(characters.map(|(at, c)| if is_hidden(group.start + at) { '*' } else { c }));
                });
            }),
            // It would show a part of what the other match hides.
            Effect::Generalize(_) => edits.push(span, |out| out.push_str(DEFAULT_REPLACEMENT)),
            effect => {
                let detector = winner.detector.filter(|_| winner.span == span);
                self.edit_one(&Match { span, detector, ..winner.clone() }, effect, text, edits);
            }
        }
    }

    fn expand(
        &self,
        found: &Match,
        template: &Template,
        out: &mut String,
        write_group: impl Fn(Range<usize>, &mut String),
    ) {
        let mut groups = self.groups[found.groups.clone()].iter();
        for piece in &template.pieces {
            match piece {
                Piece::Text(text) => out.push_str(text),
                Piece::Group(_) => write_group(groups.next().cloned().unwrap_or_default(), out),
            }
        }
    }
}

fn push_stars(count: usize, out: &mut String) {
    const STARS: &str = "********************************";
    (0..count / STARS.len()).for_each(|_| out.push_str(STARS));
    out.push_str(&STARS[..count % STARS.len()]);
}

fn partial_span(found: &Match, keep_first: usize, keep_last: usize, text: &str) -> Range<usize> {
    let within = partial_range(&text[found.span.clone()], keep_first, keep_last);
    found.span.start + within.start..found.span.start + within.end
}

/// Stars each run of letters and digits in `span` that is `hidden`. Separators are not rewritten.
fn star(text: &str, span: Range<usize>, hidden: impl Fn(usize) -> bool, edits: &mut Edits) {
    let (mut run_start, mut stars) = (span.start, 0);
    let characters = text[span.clone()].char_indices().map(|(at, c)| (span.start + at, c));
    for (at, character) in characters.chain([(span.end, ' ')]) {
        if is_hideable(character) && hidden(at) {
            stars += 1;
            continue;
        }
        if stars > 0 {
            edits.push(run_start..at, |out| push_stars(stars, out));
        }
        (run_start, stars) = (at + character.len_utf8(), 0);
    }
}
