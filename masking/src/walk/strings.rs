//! A decoded string, which may be JSON itself.

use std::ops::Range;

use super::free_text::may_have_label;
use super::{Fate, Place, Walk};
use crate::action::Effect;
use crate::json::{Cursor, Malformed, looks_like_json};
use crate::view::View;
use crate::{DEFAULT_REPLACEMENT, Generalization, MAX_DEPTH};

/// How many edits and hits the walk had at some point.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub edits: usize,
    pub hits: usize,
}

impl Walk {
    pub(super) fn mark(&self) -> Mark {
        Mark { edits: self.edits.len(), hits: self.hits.len() }
    }

    /// The edits are relative to `text`.
    #[inline(always)]
    pub(super) fn text(
        &mut self,
        text: &str,
        Place { scope, depth, names }: Place,
    ) -> Result<Fate, Malformed> {
        // Each call gets a place of its own. One that is shared stays in memory, at a cost to the commonest.
        if looks_like_json(text) {
            return self.encoded_json(text, Place { scope, depth, names });
        }
        let scope = self.scopes.single(scope);
        self.reach(scope);
        if self.scopes[scope].is_searched {
            self.searched_text(text, Place { scope, depth, names })?;
        } else {
            self.plain_text(text, Place { scope, depth, names });
        }
        Ok(self.fate(scope))
    }

    /// Most text has nothing inside it that paths could reach, and is only searched.
    #[inline(always)]
    fn searched_text(&mut self, text: &str, Place { scope, depth, names }: Place) -> Result<(), Malformed> {
        let own = &self.scopes[scope];
        if own.awaited.is_empty()
            && self.matcher.mask_if_stenciled(
                &self.rules,
                &own.searching,
                text,
                &mut self.edits,
                &mut self.hits,
            )
        {
            return Ok(());
        }
        let view = &mut View::undecoded(text);
        if !self.matcher.decode(view) {
            return Ok(());
        }
        if view.may_have_inner_values() || !own.awaited.is_empty() && may_have_label(view) {
            return self.free_text(view, Place { scope, depth, names });
        } else if !own.searching.is_empty() {
            self.matcher.find(&self.rules, &own.searching, view, names);
            self.matcher.settle(&self.rules, text, &mut self.edits, &mut self.hits);
        }
        Ok(())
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
                self.reach(place.scope);
                let view = &mut View::undecoded(text);
                if !self.hides_whole(text, place) && self.matcher.decode(view) {
                    self.free_text(view, place)?;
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
        self.reach(place.scope);
        // For the other rules' hits.
        self.plain_text(text, place);
        self.hide_all(text, rule, before);
        true
    }

    /// Joins the edits of a search through raw text to those, from `second` on, of a walk through
    /// its JSON. If they cannot be joined, gives a rule that is to blame.
    pub(super) fn conflict(&mut self, before: Mark, second: usize) -> Option<usize> {
        (second > before.edits && !self.edits.merge(before.edits, second)).then(|| self.hits[before.hits])
    }

    pub(super) fn hide_all(&mut self, text: &str, rule: usize, before: Mark) {
        self.edits.truncate(before.edits);
        self.hide(text, 0..text.len(), rule);
        self.hits.push(rule);
    }

    /// What a rule would keep of one value is not safe to keep of several.
    pub(super) fn hide(&mut self, text: &str, span: Range<usize>, rule: usize) {
        self.edits.push(span.clone(), |out| match &self.rules[rule].effect {
            Effect::Token(tokenizer) => tokenizer.write(text[span].as_bytes(), out),
            Effect::Encrypt(cipher) => cipher.write(&text[span], out),
            // An IPv6 address in brackets starts as JSON does.
            Effect::Generalize(how @ Generalization::Network { .. }) => {
                out.push_str(how.apply(&text[span]).as_deref().unwrap_or(DEFAULT_REPLACEMENT));
            }
            other => out.push_str(other.fixed_text().unwrap_or(DEFAULT_REPLACEMENT)),
        });
    }
}
