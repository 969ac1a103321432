//! The one pass over a record: it validates the JSON, follows the paths and collects edits.

mod free_text;
mod keys;
mod row;
mod shortcut;
mod strings;

use std::sync::Arc;

use keys::SearchedKey;
pub(crate) use shortcut::Spot;

use crate::detect::Names;
use crate::edits::Edits;
use crate::json::{Cursor, KnownName, Layout, Malformed, RawStr, Token, quote};
use crate::matches::Matcher;
use crate::names::same_name;
use crate::record::MAX_DECODED_BYTES;
use crate::schema::DECLARED;
use crate::scope::{ScopeId, Scopes};
use crate::{AllowList, Rule};

/// Where a value stands.
#[derive(Clone, Copy)]
struct Place<'a> {
    scope: ScopeId,
    depth: usize,
    names: Names<'a>,
}

/// Whoever holds a value that is removed takes it out, and discards the edits inside it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Stays,
    Removed,
}

#[derive(Clone)]
pub(crate) struct Walk {
    pub rules: Arc<[Rule]>,
    pub edits: Edits,
    /// The rule of each match in this record.
    pub hits: Vec<usize>,
    /// For each counted path, whether this record has a value there.
    pub reached: Vec<bool>,
    pub matcher: Matcher,
    pub scopes: Scopes,
    /// The record is from a schema, whose own names are no data.
    pub knows_names: bool,
    keys: Vec<SearchedKey>,
    /// The size of the decoded strings that the walk is inside.
    decoded_bytes: usize,
}

/// An object or array, while its items are walked.
struct Items {
    close: u8,
    any_stay: bool,
    previous_end: usize,
}

impl Walk {
    pub fn new(rules: Vec<Rule>, lists: &[AllowList]) -> Walk {
        let rules: Arc<[Rule]> = rules.into();
        let scopes = Scopes::new(rules.clone(), lists);
        Walk {
            reached: vec![false; scopes.counted_paths().len()],
            scopes,
            matcher: Matcher::new(&rules),
            rules,
            edits: Edits::default(),
            hits: Vec::new(),
            knows_names: false,
            keys: Vec::new(),
            decoded_bytes: 0,
        }
    }

    pub fn reset(&mut self) {
        self.edits.clear();
        self.hits.clear();
        self.reached.iter_mut().for_each(|reached| *reached = false);
        self.keys.clear();
        self.matcher.reset();
    }

    /// A record cannot be removed, so an object or array is left empty and anything else is `null`.
    pub fn json(&mut self, layout: &mut Layout<Spot>, record: &str) -> Result<(), Malformed> {
        if self.follow(layout, record) {
            return Ok(());
        }
        self.reset();
        let fate =
            self.document(record, Place { scope: ScopeId::ROOT, depth: 0, names: Names::default() })?;
        self.learn(layout, record);
        if fate == Fate::Removed && !record.trim_ascii_start().starts_with(['{', '[']) {
            self.replace_record(record, "null");
        }
        Ok(())
    }

    pub fn line(&mut self, record: &str) -> Result<(), Malformed> {
        if self.text(record, Place { scope: ScopeId::TEXT_ROOT, depth: 0, names: Names::default() })?
            == Fate::Removed
        {
            self.replace_record(record, "");
        }
        Ok(())
    }

    fn replace_record(&mut self, record: &str, text: &str) {
        self.edits.clear();
        self.edits.push(0..record.len(), |out| out.push_str(text));
    }

    fn document(&mut self, text: &str, place: Place) -> Result<Fate, Malformed> {
        let mut cursor = Cursor::new(text);
        let fate = self.value(&mut cursor, place)?;
        cursor.finish().map(|()| fate)
    }

    #[inline(always)]
    fn reach(&mut self, scope: ScopeId) {
        self.scopes[scope].paths.iter().for_each(|path| self.reached[*path] = true);
    }

    /// Of a value that has nothing inside it that stays.
    fn fate(&self, scope: ScopeId) -> Fate {
        if self.scopes[scope].drops { Fate::Removed } else { Fate::Stays }
    }

    #[inline(always)]
    fn value(
        &mut self,
        cursor: &mut Cursor,
        Place { scope, depth, names }: Place,
    ) -> Result<Fate, Malformed> {
        if scope == ScopeId::NONE {
            return cursor.skip_value(depth).map(|()| Fate::Stays);
        }
        let place = || Place { scope, depth, names };
        match cursor.peek()? {
            b'{' => self.object(cursor, place()),
            b'[' => self.array(cursor, place()),
            b'"' => self.string(cursor, place()),
            first => self.scalar(cursor, first, place()),
        }
    }

    fn object(
        &mut self,
        cursor: &mut Cursor,
        Place { scope, depth, names }: Place,
    ) -> Result<Fate, Malformed> {
        let mut scope = self.scopes.single(scope);
        if !self.scopes[scope].filters.is_empty() {
            scope = self.apply_filters(*cursor, scope, depth)?;
        }
        self.reach(scope);
        let is_declared =
            || self.knows_names && self.decoded_bytes == 0 && cursor.text[cursor.at..].starts_with(DECLARED);
        let search_keys = !self.scopes[scope].for_keys.is_empty() && !is_declared();
        let (first_key, mut items) =
            (self.keys.len(), Items { close: b'}', any_stay: false, previous_end: 0 });
        let mut more = cursor.open(b'}', depth)?;
        let mut index = 0;
        while more {
            let (first_edit, (token, inner)) = (self.edits.len(), self.member(cursor, scope, index)?);
            index += 1;
            let fate = if inner == ScopeId::NONE && !search_keys {
                cursor.skip_value(depth + 1).map(|()| Fate::Stays)?
            } else {
                let name = token.as_raw(cursor.text).decode();
                if search_keys {
                    self.key(cursor.text, token, &name, scope);
                }
                self.value(cursor, Place { scope: inner, depth: depth + 1, names: names.member(&name) })?
            };
            if search_keys && fate == Fate::Removed {
                self.keys.pop();
            }
            more = self.end_item(cursor, &mut items, fate, token.start - 1, first_edit)?;
        }
        if search_keys {
            self.keep_keys_apart(cursor.text, first_key);
        }
        Ok(if items.any_stay { Fate::Stays } else { self.fate(scope) })
    }

    /// Reads the name of an object's member, and finds its scope.
    #[inline(always)]
    fn member(
        &mut self,
        cursor: &mut Cursor,
        scope: ScopeId,
        index: usize,
    ) -> Result<(Token, ScopeId), Malformed> {
        if let Some(Some((known, inner))) = self.scopes[scope].last_members.get(index)
            && let Some(token) = cursor.known_name(known)
        {
            return Ok((token, *inner));
        }
        let token = cursor.name()?;
        let inner = self.scopes.member(scope, &token.as_raw(cursor.text).decode());
        self.scopes.remember(scope, index, KnownName::of(token, cursor), inner);
        Ok((token, inner))
    }

    fn array(&mut self, cursor: &mut Cursor, place: Place) -> Result<Fate, Malformed> {
        self.reach(place.scope);
        let (mut index, mut items) = (0, Items { close: b']', any_stay: false, previous_end: 0 });
        // In a record from a schema, the spaces before an item belong to it.
        let (mut after_comma, mut more) = (cursor.at + 1, cursor.open(b']', place.depth)?);
        while more {
            cursor.peek()?;
            let (start, first_edit) =
                (if self.knows_names { after_comma } else { cursor.at }, self.edits.len());
            let inner =
                Place { scope: self.scopes.element(place.scope, index), depth: place.depth + 1, ..place };
            let fate = self.value(cursor, inner)?;
            more = self.end_item(cursor, &mut items, fate, start, first_edit)?;
            (index, after_comma) = (index + 1, cursor.at);
        }
        Ok(if items.any_stay { Fate::Stays } else { self.fate(place.scope) })
    }

    /// Steps past an item, and takes it out if it is removed. Returns whether another follows.
    #[inline(always)]
    fn end_item(
        &mut self,
        cursor: &mut Cursor,
        items: &mut Items,
        fate: Fate,
        start: usize,
        first_edit: usize,
    ) -> Result<bool, Malformed> {
        let (end, more) = (cursor.at, cursor.next_item(items.close)?);
        if fate == Fate::Removed {
            // It takes the comma before it along or, if nothing before it stays, the one after.
            let span = match (items.any_stay, more) {
                (true, _) => items.previous_end..end,
                (false, true) if self.knows_names => start..cursor.at,
                (false, true) => start..cursor.peek().map(|_| cursor.at)?,
                (false, false) => start..end,
            };
            self.edits.truncate(first_edit);
            self.edits.push(span, |_| {});
        }
        items.any_stay |= fate == Fate::Stays;
        items.previous_end = end;
        Ok(more)
    }

    /// Reads ahead through the object at `cursor`, as a member may follow the one that it decides on.
    #[cold]
    fn apply_filters(
        &mut self,
        mut cursor: Cursor,
        scope: ScopeId,
        depth: usize,
    ) -> Result<ScopeId, Malformed> {
        let mut siblings = Vec::new();
        let mut more = cursor.open(b'}', depth)?;
        while more {
            let (name, value) = (cursor.name()?.as_raw(cursor.text).decode(), cursor.take_value(depth + 1)?);
            let mut wanted = self.scopes[scope].filters.iter().flat_map(|(filter, _)| filter.names());
            if wanted.any(|wanted| same_name(&name, wanted)) {
                siblings.push((name, RawStr::of(value).map_or(value.into(), RawStr::decode)));
            }
            more = cursor.next_item(b'}')?;
        }
        Ok(self.scopes.tested(scope, &siblings))
    }

    #[inline(always)]
    fn string(
        &mut self,
        cursor: &mut Cursor,
        Place { scope, depth, names }: Place,
    ) -> Result<Fate, Malformed> {
        let token = cursor.string()?;
        let string = token.as_raw(cursor.text);
        if self.decoded_bytes + string.raw.len() > MAX_DECODED_BYTES {
            return Err(Malformed::TooOftenEncoded);
        }
        let first = self.edits.len();
        self.decoded_bytes += string.raw.len();
        let fate = self.text(&string.decode(), Place { scope, depth, names });
        self.decoded_bytes -= string.raw.len();
        if fate.is_ok() && self.edits.len() > first {
            self.edits.move_out_of_string(first, string, token.start);
        }
        fate
    }

    /// A number or Boolean that a rule changes becomes a string.
    fn scalar(&mut self, cursor: &mut Cursor, first: u8, place: Place) -> Result<Fate, Malformed> {
        let (start, place) = (cursor.at, Place { scope: self.scopes.single(place.scope), ..place });
        cursor.scalar(first)?;
        self.reach(place.scope);
        let (text, first_edit) = (&cursor.text[start..cursor.at], self.edits.len());
        if first != b'n' {
            self.plain_text(text, place);
        }
        if let Some(masked) = self.edits.take_applied(first_edit, text) {
            self.edits.push(start..cursor.at, |out| quote(&masked, out));
        }
        Ok(self.fate(place.scope))
    }

    #[inline(always)]
    fn plain_text(&mut self, text: &str, place: Place) {
        let active = &self.scopes[place.scope].rules;
        if !active.is_empty() {
            self.matcher.mask(&self.rules, active, text, place.names, &mut self.edits, &mut self.hits);
        }
    }
}
