//! Turns the matches in a value into edits. Where they overlap, only what all of them show stays.

use std::cmp::Reverse;
use std::ops::Range;

use super::{Match, Matcher};
use crate::DEFAULT_REPLACEMENT;
use crate::action::{Effect, Hides, Piece, Template, partial_range};
use crate::edits::Edits;
use crate::rule::Rule;

impl Match {
    #[inline(always)]
    fn hides_something(&self, rules: &[Rule], text: &str) -> bool {
        !matches!(rules[self.rule].effect, Effect::Partial { .. })
            || text[self.span.clone()].contains(|it| Hides::SymbolsToo.character(it))
    }

    fn hides(&self, text: &str) -> Hides {
        if self.detector.is_some() {
            Hides::LettersAndDigits
        } else {
            Hides::in_value(&text[self.span.clone()])
        }
    }
}

impl Matcher {
    /// Notes in `hits` the rule of each match.
    #[inline(always)]
    pub fn settle(&mut self, rules: &[Rule], text: &str, edits: &mut Edits, hits: &mut Vec<usize>) {
        match &self.matches[..] {
            [] => return,
            [only] => return self.settle_one(only, rules, text, edits, hits),
            _ => self.matches.retain(|found| found.hides_something(rules, text)),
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

    #[inline(always)]
    pub(super) fn settle_one(
        &self,
        found: &Match,
        rules: &[Rule],
        text: &str,
        edits: &mut Edits,
        hits: &mut Vec<usize>,
    ) {
        if found.hides_something(rules, text) {
            hits.push(found.rule);
            self.edit_one(found, &rules[found.rule].effect, text, edits);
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
                star(text, hidden, found.hides(text), |_| true, edits);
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
            let hides = matches.iter().map(|found| found.hides(text)).max().unwrap_or(Hides::SymbolsToo);
            return star(text, span.clone(), hides, is_hidden, edits);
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
        if found.is_given_back {
            return out.push_str(DEFAULT_REPLACEMENT);
        }
        let mut groups = self.groups[found.groups.clone()].iter();
        for piece in &template.pieces {
            match piece {
                Piece::Text(text) => out.push_str(text),
                Piece::Group(_) => write_group(groups.next().cloned().unwrap_or_default(), out),
            }
        }
    }
}

pub(super) fn push_stars(count: usize, out: &mut String) {
    const STARS: &str = "********************************";
    (0..count / STARS.len()).for_each(|_| out.push_str(STARS));
    out.push_str(&STARS[..count % STARS.len()]);
}

fn partial_span(found: &Match, keep_first: usize, keep_last: usize, text: &str) -> Range<usize> {
    let within = partial_range(&text[found.span.clone()], keep_first, keep_last, found.hides(text));
    found.span.start + within.start..found.span.start + within.end
}

/// Stars each run of characters in `span` that is `hidden`. Separators are not rewritten.
fn star(text: &str, span: Range<usize>, hides: Hides, hidden: impl Fn(usize) -> bool, edits: &mut Edits) {
    let (mut run_start, mut stars) = (span.start, 0);
    let characters = text[span.clone()].char_indices().map(|(at, c)| (span.start + at, c));
    for (at, character) in characters.chain([(span.end, ' ')]) {
        if hides.character(character) && hidden(at) {
            stars += 1;
            continue;
        }
        if stars > 0 {
            edits.push(run_start..at, |out| push_stars(stars, out));
        }
        (run_start, stars) = (at + character.len_utf8(), 0);
    }
}
