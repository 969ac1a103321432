//! The one pass over a record: it validates the JSON, follows the paths and collects edits.

use std::collections::{HashMap, HashSet};

use crate::edits::Edits;
use crate::json::{Cursor, Malformed, Token, quote, unescape};
use crate::matches::Matcher;
use crate::rule::Rule;
use crate::scope::{ScopeId, Scopes};
use crate::{DEFAULT_REPLACEMENT, MAX_DEPTH};

/// How many layers of escapes are looked through for a field's name in broken JSON.
const BROKEN_JSON_LAYERS: usize = 8;

/// An object key that a rule searched.
#[derive(Clone)]
struct SearchedKey {
    token: Token,
    /// What it became, and the empty edit at its end that can take a suffix.
    masked: Option<(String, usize)>,
}

#[derive(Clone)]
pub(crate) struct Walk {
    pub rules: Vec<Rule>,
    pub edits: Edits,
    /// The rule of each match in this record.
    pub hits: Vec<usize>,
    scopes: Scopes,
    matcher: Matcher,
    keys: Vec<SearchedKey>,
}

impl Walk {
    pub fn new(rules: Vec<Rule>) -> Walk {
        Walk {
            scopes: Scopes::new(&rules),
            rules,
            edits: Edits::default(),
            hits: Vec::new(),
            matcher: Matcher::default(),
            keys: Vec::new(),
        }
    }

    pub fn reset(&mut self) {
        self.edits.clear();
        self.hits.clear();
        self.keys.clear();
        self.scopes.shrink(&self.rules);
    }

    pub fn document(&mut self, text: &str, scope: ScopeId, depth: usize) -> Result<(), Malformed> {
        let mut cursor = Cursor::new(text);
        self.value(&mut cursor, scope, depth)?;
        cursor.finish()
    }

    #[inline(always)]
    fn value(&mut self, cursor: &mut Cursor, scope: ScopeId, depth: usize) -> Result<(), Malformed> {
        if scope == ScopeId::NONE {
            return cursor.skip_value(depth);
        }
        match cursor.peek()? {
            b'{' => self.object(cursor, scope, depth),
            b'[' => self.array(cursor, scope, depth),
            b'"' => self.string(cursor, scope, depth),
            first => self.scalar(cursor, first, scope),
        }
    }

    fn object(&mut self, cursor: &mut Cursor, scope: ScopeId, depth: usize) -> Result<(), Malformed> {
        let search_keys = !self.scopes[scope].searching.is_empty();
        let first_key = self.keys.len();
        let mut more = cursor.open(b'}', depth)?;
        while more {
            let token = cursor.name()?;
            let name = token.as_raw(cursor.text).decode();
            if search_keys {
                self.key(cursor.text, token, &name, scope);
            }
            let inner = self.scopes.member(&self.rules, scope, &name);
            self.value(cursor, inner, depth + 1)?;
            more = cursor.next_item(b'}')?;
        }
        if self.keys[first_key..].iter().any(|key| key.masked.is_some()) {
            self.keep_keys_apart(cursor.text, first_key);
        }
        self.keys.truncate(first_key);
        Ok(())
    }

    fn array(&mut self, cursor: &mut Cursor, scope: ScopeId, depth: usize) -> Result<(), Malformed> {
        let mut more = cursor.open(b']', depth)?;
        let mut index = 0;
        while more {
            let inner = self.scopes.element(&self.rules, scope, index);
            self.value(cursor, inner, depth + 1)?;
            more = cursor.next_item(b']')?;
            index += 1;
        }
        Ok(())
    }

    fn string(&mut self, cursor: &mut Cursor, scope: ScopeId, depth: usize) -> Result<(), Malformed> {
        let token = cursor.string()?;
        let string = token.as_raw(cursor.text);
        let first = self.edits.len();
        self.text(&string.decode(), scope, depth)?;
        self.edits.move_out_of_string(first, string, token.start);
        Ok(())
    }

    /// A number or Boolean that a rule changes becomes a string.
    fn scalar(&mut self, cursor: &mut Cursor, first: u8, scope: ScopeId) -> Result<(), Malformed> {
        let start = cursor.at;
        cursor.scalar(first)?;
        if first == b'n' {
            return Ok(());
        }
        let text = &cursor.text[start..cursor.at];
        let first_edit = self.edits.len();
        self.plain_text(text, scope);
        if self.edits.len() > first_edit {
            let mut masked = String::new();
            self.edits.apply(first_edit, text, &mut masked);
            self.edits.truncate(first_edit);
            self.edits.push(start..cursor.at, |out| quote(&masked, out));
        }
        Ok(())
    }

    /// Masks a decoded string, as JSON if it holds some. The edits are relative to `text`.
    pub fn text(&mut self, text: &str, scope: ScopeId, depth: usize) -> Result<(), Malformed> {
        if !looks_like_json(text) {
            self.plain_text(text, scope);
            return Ok(());
        }
        if depth >= MAX_DEPTH {
            return Err(Malformed::TooDeep);
        }
        let covering = &self.scopes[scope].rules;
        if let Some(&rule) = covering.iter().find(|&&rule| self.rules[rule].masks_whole_value()) {
            self.hide_all(text, rule);
            return Ok(());
        }
        let before = (self.edits.len(), self.hits.len(), self.keys.len());
        match self.document(text, scope, depth + usize::from(text.trim_start().starts_with('"'))) {
            Err(Malformed::Syntax { .. }) => {
                self.edits.truncate(before.0);
                self.hits.truncate(before.1);
                self.keys.truncate(before.2);
                self.broken_json(text, scope);
                Ok(())
            }
            other => other,
        }
    }

    fn plain_text(&mut self, text: &str, scope: ScopeId) {
        let active = &self.scopes[scope].rules;
        if !active.is_empty() {
            self.matcher.mask(&self.rules, active, text, &mut self.edits, &mut self.hits);
        }
    }

    /// Broken JSON has no structure to follow, so it goes whole if it may hold a masked field,
    /// or a match that only its escapes hide.
    fn broken_json(&mut self, text: &str, scope: ScopeId) {
        let mut decoded = text.to_owned();
        for _ in 0..BROKEN_JSON_LAYERS {
            if decoded.contains('\\') {
                decoded = unescape(&decoded);
            }
        }
        let lower = decoded.to_ascii_lowercase();
        let named = self.scopes[scope].awaited(&self.rules).find(|(_, name)| match name {
            Some(name) => names_field(&lower, &name.to_ascii_lowercase()),
            None => true,
        });
        if let Some((rule, _)) = named {
            return self.hide_all(text, rule);
        }
        let (first_edit, first_hit) = (self.edits.len(), self.hits.len());
        self.plain_text(text, scope);
        if decoded != text {
            let (edits, hits) = (self.edits.len(), self.hits.len());
            self.plain_text(&decoded, scope);
            let hidden_match = self.hits.get(hits + (hits - first_hit)).copied();
            self.edits.truncate(edits);
            self.hits.truncate(hits);
            if let Some(rule) = hidden_match {
                self.edits.truncate(first_edit);
                self.hide_all(text, rule);
            }
        }
    }

    /// Replaces all of `text`. What a rule would keep of one value is not safe to keep of several.
    fn hide_all(&mut self, text: &str, rule: usize) {
        let replacement = self.rules[rule].effect.fixed_text().unwrap_or(DEFAULT_REPLACEMENT);
        self.edits.push(0..text.len(), |out| out.push_str(replacement));
        self.hits.push(rule);
    }

    fn key(&mut self, document: &str, token: Token, name: &str, scope: ScopeId) {
        let first = self.edits.len();
        let active = &self.scopes[scope].searching;
        self.matcher.mask(&self.rules, active, name, &mut self.edits, &mut self.hits);
        let masked = (self.edits.len() > first).then(|| {
            let mut masked = String::new();
            self.edits.apply(first, name, &mut masked);
            self.edits.move_out_of_string(first, token.as_raw(document), token.start);
            self.edits.push(token.end..token.end, |_| {});
            (masked, self.edits.len() - 1)
        });
        self.keys.push(SearchedKey { token, masked });
    }

    /// Numbers the masked keys that equal another, or readers would keep only one of their values.
    fn keep_keys_apart(&mut self, document: &str, first_key: usize) {
        let keys = &self.keys[first_key..];
        let untouched = keys.iter().filter(|key| key.masked.is_none());
        let mut taken: HashSet<_> =
            untouched.map(|key| key.token.as_raw(document).decode().into_owned()).collect();
        let mut last_number = HashMap::new();
        for (name, edit) in keys.iter().filter_map(|key| key.masked.as_ref()) {
            let mut suffix = String::new();
            while !taken.insert(format!("{name}{suffix}")) {
                let number = last_number.entry(name).or_insert(1_usize);
                *number += 1;
                suffix = format!("_{number}");
            }
            self.edits.set_text(*edit, &suffix);
        }
    }
}

/// Whether `text` starts like an object or array, perhaps inside further layers of quoting.
#[inline]
fn looks_like_json(text: &str) -> bool {
    match text.trim_ascii_start().as_bytes() {
        [b'{' | b'[', ..] => true,
        [b'"', rest @ ..] => matches!(rest.trim_ascii_start(), [b'{' | b'[' | b'\\', ..]),
        _ => false,
    }
}

/// Whether `name` stands in `text` as a key would: before a closing quote, a colon or `=`.
fn names_field(text: &str, name: &str) -> bool {
    text.match_indices(name).any(|(at, _)| {
        !text[..at].ends_with(|c: char| c.is_ascii_alphanumeric())
            && text[at + name.len()..].trim_start().starts_with(['"', '\'', '\\', ':', '='])
    })
}
