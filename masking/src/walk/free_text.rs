//! Text that rules search. It may hold JSON objects, broken JSON, labelled values and base64 or hex.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Place, Walk};
use crate::MAX_DEPTH;
use crate::edits::Overlap;
use crate::json::{Cursor, Malformed, looks_like_json};
use crate::labelled::{self, Labelled, Quoting, ends_in_name};
use crate::record::MAX_DECODED_BYTES;
use crate::view::{Blob, Prefer, View, blobs};

/// The JSON in a text.
#[derive(Default)]
struct Outline {
    objects: Vec<Range<usize>>,
    /// From here on it has no structure to follow.
    broken_from: Option<usize>,
}

impl Outline {
    #[inline]
    fn of(View { text, census, .. }: &View, depth: usize) -> Result<Outline, Malformed> {
        let (mut outline, mut at) =
            (Outline { broken_from: is_open_json(text).then_some(0), ..Outline::default() }, 0);
        while let Some(start) = (census.may_have_object() && outline.broken_from.is_none())
            .then(|| next_object(text, at))
            .flatten()
        {
            let mut cursor = Cursor { text, at: start };
            match cursor.skip_value(depth) {
                Ok(()) => outline.objects.push(start..cursor.at),
                Err(Malformed::Syntax { .. }) => outline.broken_from = Some(at),
                Err(other) => return Err(other),
            }
            at = cursor.at;
        }
        Ok(outline)
    }

    fn object_at(&self, at: usize) -> Option<&Range<usize>> {
        self.objects.get(self.objects.partition_point(|it| it.end <= at)).filter(|it| it.start <= at)
    }
}

impl Walk {
    /// Text such as `[main] got {"ssn":"…"}`. Rules search all of it, and paths are followed into
    /// each whole object and blob. If broken JSON in it may hold a masked field, all of the text goes.
    pub(super) fn free_text(&mut self, view: &View, place: Place) -> Result<(), Malformed> {
        let text = view.text;
        let (before, outline) = (self.mark(), Outline::of(view, place.depth)?);
        let scope = &self.scopes[place.scope];
        self.matcher.find(&self.rules, &scope.searching, view, place.names);
        let hidden = if scope.awaited.is_empty() || !may_have_label(view) && outline.broken_from.is_none() {
            None
        } else {
            self.find_labelled(view, &outline, place)
        };
        self.matcher.settle(&self.rules, text, &mut self.edits, &mut self.hits);
        let (second, blobs) = (self.edits.len(), blobs(view));
        if hidden.is_none() && blobs.is_empty() && outline.objects.is_empty() {
            return Ok(());
        }
        let mut blobs = blobs.into_iter().filter(|it| outline.object_at(it.span.start).is_none()).peekable();
        let mut blamed = hidden;
        for object in outline.objects.iter().map(Some).chain([None]) {
            while let Some(blob) = blobs.next_if(|blob| object.is_none_or(|it| blob.span.start < it.start)) {
                blamed = blamed.or(self.blob(text, blob, before.edits..second, place)?);
            }
            if let Some(object) = object {
                let first = self.edits.len();
                self.document(&text[object.clone()], place)?;
                self.edits.shift(first, object.start);
            }
        }
        if let Some(rule) = blamed.or_else(|| self.conflict(before, second)) {
            self.hide_all(text, rule, before);
        }
        Ok(())
    }

    /// Has the matcher take each value that has the last name of an awaited path. Gives a rule that
    /// may have something to mask in broken JSON, where it cannot get at it.
    fn find_labelled(&mut self, view: &View, outline: &Outline, place: Place) -> Option<usize> {
        let (scope, mut hidden) = (&self.scopes[place.scope], None);
        // Such an object is not at the start of a path, so its members go by their names too.
        let is_inner = |object: &Range<usize>| {
            let before = view.text[..object.start].trim_end();
            let label = before.strip_suffix('[').unwrap_or(before).trim_end().strip_suffix([':', '=']);
            let is_step = |label: &str| scope.next_keys().any(|key| ends_in_name(label.trim_end(), key));
            before.ends_with("},") || label.is_some_and(|label| label.ends_with('"') || is_step(label))
        };
        let inner = Vec::from_iter(outline.objects.iter().filter(|it| is_inner(it)).map(|it| it.start));
        let mut resolved = BTreeSet::new();
        view.search(Prefer::Written, |layer| {
            labelled::find(layer.text, &scope.labels.keys, |Labelled { key, name_end, value, quoting }| {
                let (label, at) = (&scope.labels.rules[key], layer.original(name_end - 1..name_end).start);
                let object = outline.object_at(at);
                if object.is_some_and(|it| !label.is_nested || inner.binary_search(&it.start).is_err()) {
                    return;
                }
                label.paths.iter().for_each(|path| self.reached[*path] = true);
                resolved.extend((quoting == Quoting::Bare && !value.is_empty()).then_some(at));
                if quoting == Quoting::Member && object.is_none() {
                    hidden = hidden.or(label.active.first().copied());
                } else if let Some(span) =
                    Some(value).filter(|it| !it.is_empty()).and_then(|it| layer.claim(it))
                {
                    let name = &scope.labels.keys[key];
                    self.matcher.find_within(&self.rules, &label.active, view.text, span, name);
                }
            });
            let Some(broken_from) = outline.broken_from else { return };
            let unresolved = labelled::mentions(layer.text, &scope.labels.keys).find(|(name_end, _)| {
                let at = layer.original(name_end - 1..*name_end).start;
                at >= broken_from && !resolved.contains(&at)
            });
            hidden = hidden.or(unresolved.map(|(_, key)| scope.labels.rules[key].active[0]));
        });
        let unnamed =
            scope.awaited.iter().find(|(_, is_named)| !is_named).filter(|_| outline.broken_from.is_some());
        hidden.or(unnamed.map(|(rule, _)| *rule))
    }

    /// Masks the text that a blob decodes to. Gives a rule if one of the `earlier` edits is in the way.
    fn blob(
        &mut self,
        text: &str,
        blob: Blob,
        earlier: Range<usize>,
        place: Place,
    ) -> Result<Option<usize>, Malformed> {
        let overlap = self.edits.overlap(earlier, &blob.span);
        if overlap == Overlap::Whole {
            return Ok(None);
        } else if place.depth >= MAX_DEPTH {
            return Err(Malformed::TooDeep);
        } else if self.decoded_bytes + blob.text.len() > MAX_DECODED_BYTES {
            return Err(Malformed::TooOftenEncoded);
        }
        let before = self.mark();
        self.decoded_bytes += blob.text.len();
        let outcome = self.text(&blob.text, Place { depth: place.depth + 1, ..place });
        self.decoded_bytes -= blob.text.len();
        outcome?;
        let Some(masked) = self.edits.take_applied(before.edits, &blob.text) else { return Ok(None) };
        // A member that is removed has no hit.
        let awaited = self.scopes[place.scope].awaited.first().map(|(rule, _)| *rule);
        let rule = self.hits.get(before.hits).copied().or(awaited).unwrap_or_default();
        match blob.base64 {
            Some(dialect) => self.edits.push(blob.span, |out| out.push_str(&dialect.encode(&masked))),
            None => self.hide(text, blob.span, rule),
        }
        Ok((overlap == Overlap::Part).then_some(rule))
    }
}

#[inline]
pub(super) fn may_have_label(view: &View) -> bool {
    view.census.may_have_label() || !view.is_plain() || view.text.as_bytes().windows(2).any(|it| it == b"--")
}

/// Where the next `{` is that a quote follows, perhaps escaped.
#[inline]
fn next_object(text: &str, from: usize) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut braces = memchr::memchr_iter(b'{', &bytes[from..]).map(|at| from + at);
    braces.find(|at| matches!(bytes[at + 1..].trim_ascii_start(), [b'"' | b'\'' | b'\\', ..]))
}

/// Whether `text`, which does not parse, starts as JSON does and not as `[main] …` does.
#[inline]
fn is_open_json(text: &str) -> bool {
    match text.trim_ascii_start().as_bytes() {
        [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [b'"' | b'\'' | b'\\' | b'[' | b'{', ..]),
        [b'{', ..] => Cursor::new(text).take_value(0).is_err(),
        _ => looks_like_json(text),
    }
}
