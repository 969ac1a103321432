//! A decoded string, which may hold JSON: whole, broken, or in the middle of other text.

use super::{Fate, Place, Walk};
use crate::action::Effect;
use crate::json::{Cursor, Malformed, looks_like_json, unescape};
use crate::{DEFAULT_REPLACEMENT, MAX_DEPTH};

/// How many layers of escapes are looked through in text that cannot be parsed.
const ESCAPE_LAYERS: usize = 8;

/// How many edits, hits and searched keys the walk had at some point.
#[derive(Clone, Copy)]
struct Mark(usize, usize, usize);

impl Walk {
    fn mark(&self) -> Mark {
        Mark(self.edits.len(), self.hits.len(), self.keys.len())
    }

    fn go_back(&mut self, Mark(edits, hits, keys): Mark) {
        self.edits.truncate(edits);
        self.hits.truncate(hits);
        self.keys.truncate(keys);
    }

    /// The edits are relative to `text`.
    #[inline(always)]
    pub(super) fn text(&mut self, text: &str, place: Place) -> Result<Fate, Malformed> {
        let scope = &self.scopes[place.scope];
        if looks_like_json(text) {
            return self.encoded_json(text, place);
        } else if (!scope.awaited.is_empty() || !scope.searching.is_empty()) && next_object(text, 0).is_some()
        {
            self.mixed_text(text, place)?;
        } else {
            self.plain_text(text, place);
        }
        Ok(self.fate(place.scope))
    }

    fn encoded_json(&mut self, text: &str, place: Place) -> Result<Fate, Malformed> {
        if place.depth >= MAX_DEPTH {
            return Err(Malformed::TooDeep);
        }
        let whole = self.scopes[place.scope].rules.iter().find(|&&rule| self.rules[rule].masks_whole_value());
        let (whole, before) = (whole.copied(), self.mark());
        if let Some(rule) = whole {
            // For the other rules' hits.
            self.plain_text(text, place);
            self.hide_all(text, rule, before);
            return Ok(self.fate(place.scope));
        }
        let depth = place.depth + usize::from(text.trim_start().starts_with('"'));
        match self.document(text, Place { depth, ..place }) {
            Err(Malformed::Syntax { .. }) => {
                self.go_back(before);
                self.mixed_text(text, place).map(|()| self.fate(place.scope))
            }
            other => other,
        }
    }

    /// Text such as `[main] got {"ssn":"…"}`. Rules search all of it, and paths are followed into
    /// each whole object. The rest has no structure to follow, so if that may hold a masked field,
    /// or a match that only its escapes hide, all of the text goes.
    #[cold]
    fn mixed_text(&mut self, text: &str, place: Place) -> Result<(), Malformed> {
        let before = self.mark();
        self.plain_text(text, place);
        if self.scopes[place.scope].rules.len() > self.scopes[place.scope].searching.len() {
            return Ok(());
        }
        let (after_search, mut rest, mut at) = (self.mark(), String::new(), 0);
        // An object inside broken JSON is not at the start of a path.
        let mut top_level = !is_open_json(text);
        while let Some(start) = next_object(text, at).filter(|_| top_level) {
            let (mut cursor, first) = (Cursor { text, at: start }, self.edits.len());
            match cursor.take_value(place.depth) {
                Ok(object) => {
                    self.document(object, place)?;
                    self.edits.shift(first, start);
                    rest.extend([&text[at..start], "\n"]);
                    at = cursor.at;
                }
                Err(Malformed::Syntax { .. }) => top_level = false,
                Err(other) => return Err(other),
            }
        }
        rest.push_str(&text[at..]);
        let conflict = !self.edits.merge(before.0, after_search.0);
        let conflicting = conflict.then(|| self.hits.get(before.1).copied()).flatten();
        if let Some(rule) = conflicting.or_else(|| self.hidden_in(&rest, place, !top_level)) {
            self.hide_all(text, rule, before);
        }
        Ok(())
    }

    /// A rule that may have something to mask in `text`, where it cannot get at it.
    fn hidden_in(&mut self, text: &str, place: Place, is_broken_json: bool) -> Option<usize> {
        let mut decoded = text.to_owned();
        for _ in 0..ESCAPE_LAYERS {
            if decoded.contains('\\') {
                decoded = unescape(&decoded);
            }
        }
        let lower = decoded.to_ascii_lowercase();
        let mut awaited = self.scopes[place.scope].awaited.iter();
        let named =
            awaited.find(|(_, name)| name.as_ref().map_or(is_broken_json, |name| names_field(&lower, name)));
        named.map(|(rule, _)| *rule).or_else(|| {
            let before = (decoded != text).then(|| self.mark())?;
            self.plain_text(text, place);
            let (visible, mut found) = (self.hits.split_off(before.1), vec![0_isize; self.rules.len()]);
            self.plain_text(&decoded, place);
            self.hits[before.1..].iter().for_each(|&rule| found[rule] += 1);
            visible.iter().for_each(|&rule| found[rule] -= 1);
            self.go_back(before);
            found.iter().position(|&more| more > 0)
        })
    }

    /// Replaces all of `text`. What a rule would keep of one value is not safe to keep of several.
    fn hide_all(&mut self, text: &str, rule: usize, before: Mark) {
        self.edits.truncate(before.0);
        self.edits.push(0..text.len(), |out| match &self.rules[rule].effect {
            Effect::Token(tokenizer) => tokenizer.write(text.as_bytes(), out),
            Effect::Encrypt(cipher) => cipher.write(text, out),
            other => out.push_str(other.fixed_text().unwrap_or(DEFAULT_REPLACEMENT)),
        });
        self.hits.push(rule);
    }
}

/// Where the next `{` is that a quote follows, perhaps escaped.
#[inline]
fn next_object(text: &str, from: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut braces = memchr::memchr_iter(b'{', &bytes[from..]).map(|at| from + at);
    braces.find(|at| matches!(bytes[at + 1..].trim_ascii_start(), [b'"' | b'\'' | b'\\', ..]))
}

/// Whether `text`, which does not parse, starts as JSON does and not as `[main] …` does.
fn is_open_json(text: &str) -> bool {
    match text.trim_ascii_start().as_bytes() {
        [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [b'"' | b'\'' | b'\\' | b'[' | b'{', ..]),
        [b'{', ..] => Cursor::new(text).take_value(0).is_err(),
        _ => looks_like_json(text),
    }
}

/// Whether `name` stands in `text` as a key would: before a closing quote, a colon or `=`.
fn names_field(text: &str, name: &str) -> bool {
    text.match_indices(name).any(|(at, _)| {
        let after =
            text.as_bytes()[at + name.len()..].iter().take(64).find(|byte| !byte.is_ascii_whitespace());
        !text[..at].ends_with(|c: char| c.is_ascii_alphanumeric())
            && after.is_some_and(|byte| b"\"'\\:=".contains(byte))
    })
}
