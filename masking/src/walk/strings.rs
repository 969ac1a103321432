//! A decoded string, which may hold JSON: whole, broken, or in the middle of other text.

use super::{Fate, Place, Walk};
use crate::action::Effect;
use crate::json::{Cursor, Malformed, looks_like_json, unescape};
use crate::scope::Scope;
use crate::{DEFAULT_REPLACEMENT, MAX_DEPTH};

/// How many layers of escapes are looked through in text that cannot be parsed.
const ESCAPE_LAYERS: usize = 8;

/// How many edits and hits the walk had at some point.
#[derive(Clone, Copy)]
struct Mark {
    edits: usize,
    hits: usize,
}

impl Walk {
    fn mark(&self) -> Mark {
        Mark { edits: self.edits.len(), hits: self.hits.len() }
    }

    /// The edits are relative to `text`.
    #[inline(always)]
    pub(super) fn text(
        &mut self,
        text: &str,
        Place { scope, depth, name }: Place,
    ) -> Result<Fate, Malformed> {
        // Each call gets a place of its own. One that is shared stays in memory, at a cost to the commonest.
        if looks_like_json(text) {
            return self.encoded_json(text, Place { scope, depth, name });
        }
        let scope = self.scopes.single(scope);
        let Scope { awaited, searching, .. } = &self.scopes[scope];
        if (!awaited.is_empty() || !searching.is_empty()) && next_object(text, 0).is_some() {
            self.mixed_text(text, Place { scope, depth, name })?;
        } else {
            self.plain_text(text, Place { scope, depth, name });
        }
        Ok(self.fate(scope))
    }

    fn encoded_json(&mut self, text: &str, place: Place) -> Result<Fate, Malformed> {
        if place.depth >= MAX_DEPTH {
            return Err(Malformed::TooDeep);
        } else if self.hides_whole(text, place) {
            return Ok(self.fate(place.scope));
        }
        let depth = place.depth + usize::from(text.trim_start().starts_with('"'));
        // Checked first: to find out by walking it would walk each inner layer twice as often.
        let mut cursor = Cursor::new(text);
        match cursor.skip_value(depth).and_then(|()| cursor.finish()) {
            Err(Malformed::Syntax { .. }) => {
                let place = Place { scope: self.scopes.single(place.scope), ..place };
                if !self.hides_whole(text, place) {
                    self.mixed_text(text, place)?;
                }
                return Ok(self.fate(place.scope));
            }
            other => other?,
        }
        let (before, active) = (self.mark(), &self.scopes[place.scope].searching);
        self.matcher.mask_members(&self.rules, active, text, &mut self.edits, &mut self.hits);
        let second = self.edits.len();
        let fate = self.document(text, Place { depth, ..place })?;
        if let Some(rule) = self.conflict(before, second) {
            self.hide_all(text, rule, before);
        }
        Ok(fate)
    }

    /// Applies a rule that masks whole values, if one covers this place.
    fn hides_whole(&mut self, text: &str, place: Place) -> bool {
        let mut covering = self.scopes[place.scope].rules.iter().copied();
        let Some(rule) = covering.find(|&rule| self.rules[rule].masks_whole_value()) else { return false };
        let before = self.mark();
        // For the other rules' hits.
        self.plain_text(text, place);
        self.hide_all(text, rule, before);
        true
    }

    /// Joins the edits of a search through raw text to those, from `second` on, of a walk through
    /// its JSON. If they cannot be joined, gives a rule that is to blame.
    fn conflict(&mut self, before: Mark, second: usize) -> Option<usize> {
        (second > before.edits && !self.edits.merge(before.edits, second)).then(|| self.hits[before.hits])
    }

    /// Text such as `[main] got {"ssn":"…"}`. Rules search all of it, and paths are followed into
    /// each whole object. Broken JSON has no structure to follow, so if it may hold a masked field,
    /// or a match that only its escapes hide, all of the text goes.
    #[cold]
    fn mixed_text(&mut self, text: &str, place: Place) -> Result<(), Malformed> {
        let before = self.mark();
        self.plain_text(text, place);
        if self.scopes[place.scope].rules.len() > self.scopes[place.scope].searching.len() {
            return Ok(());
        }
        // An object inside broken JSON is not at the start of a path.
        let (second, mut at, mut broken) = (self.edits.len(), 0, is_open_json(text));
        while let Some(start) = next_object(text, at).filter(|_| !broken) {
            let (mut cursor, first) = (Cursor { text, at: start }, self.edits.len());
            match cursor.take_value(place.depth) {
                Ok(object) => {
                    self.document(object, place)?;
                    self.edits.shift(first, start);
                    at = cursor.at;
                }
                Err(Malformed::Syntax { .. }) => broken = true,
                Err(other) => return Err(other),
            }
        }
        let hidden = broken.then(|| self.hidden_in(&text[at..], place)).flatten();
        if let Some(rule) = hidden.or_else(|| self.conflict(before, second)) {
            self.hide_all(text, rule, before);
        }
        Ok(())
    }

    /// A rule that may have something to mask in broken JSON, where it cannot get at it.
    fn hidden_in(&mut self, text: &str, place: Place) -> Option<usize> {
        let mut decoded = text.to_owned();
        for _ in 0..ESCAPE_LAYERS {
            if decoded.contains('\\') {
                decoded = unescape(&decoded);
            }
        }
        let lower = decoded.to_ascii_lowercase();
        let mut awaited = self.scopes[place.scope].awaited.iter();
        let named = awaited.find(|(_, name)| name.as_ref().is_none_or(|name| names_field(&lower, name)));
        named.map(|(rule, _)| *rule).or_else(|| {
            let (before, mut more) =
                ((decoded != text).then(|| self.mark())?, vec![0_isize; self.rules.len()]);
            for (text, sign) in [(text, -1), (&decoded, 1)] {
                self.plain_text(text, place);
                self.hits.drain(before.hits..).for_each(|rule| more[rule] += sign);
                self.edits.truncate(before.edits);
            }
            more.iter().position(|&more| more > 0)
        })
    }

    /// Replaces all of `text`. What a rule would keep of one value is not safe to keep of several.
    fn hide_all(&mut self, text: &str, rule: usize, before: Mark) {
        self.edits.truncate(before.edits);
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
