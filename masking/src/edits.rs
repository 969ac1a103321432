//! The changes to make to one record, in order.

use std::ops::Range;

use crate::json::{RawOffsets, RawStr, escape_into, next_special};

/// Of working memory, between records.
pub(crate) const KEPT_BYTES: usize = 4 << 20;

#[derive(Clone, Debug)]
struct Edit {
    span: Range<usize>,
    /// Where the new text lies in [`Edits::texts`].
    text: Range<usize>,
    /// The new text needs no escapes, unless the string that it was found in has some.
    plain: bool,
}

/// Edits start out relative to the decoded value that they were found in, and are then moved
/// outwards, one layer of quoting at a time, until they are relative to the record.
#[derive(Clone, Debug)]
pub(crate) struct Edits {
    list: Vec<Edit>,
    texts: String,
    pub most_bytes: usize,
    /// Some were left out for want of memory, so the record must be refused.
    pub is_incomplete: bool,
}

/// How much of a stretch some edits replace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Overlap {
    None,
    Part,
    Whole,
}

impl Default for Edits {
    fn default() -> Edits {
        Edits { list: Vec::new(), texts: String::new(), most_bytes: usize::MAX, is_incomplete: false }
    }
}

impl Edits {
    pub fn clear(&mut self) {
        self.list.clear();
        self.texts.clear();
        self.is_incomplete = false;
    }

    /// Gives back the memory that a large record took.
    pub fn shrink(&mut self) {
        if self.list.capacity() * size_of::<Edit>() + self.texts.capacity() > KEPT_BYTES {
            (self.list, self.texts) = Default::default();
        }
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// Each span, and its new text.
    pub fn iter(&self) -> impl Iterator<Item = (Range<usize>, &str)> {
        self.list.iter().map(|edit| (edit.span.clone(), &self.texts[edit.text.clone()]))
    }

    /// Whether the edits from `first` on begin by cutting the start off their text.
    pub fn cuts_start(&self, first: usize) -> bool {
        self.list.get(first).is_some_and(|edit| edit.span.start == 0 && edit.text.is_empty())
    }

    /// Moves the edits from `first` on out of a part of a text, which is at `start`.
    #[inline(always)]
    pub fn shift(&mut self, first: usize, start: usize) {
        for Edit { span, .. } in &mut self.list[first..] {
            *span = start + span.start..start + span.end;
        }
    }

    /// Puts in order the edits of two passes over one text, which start at `first` and `second`.
    /// Returns false if they conflict: an edit of the first pass gives way only to one that covers it.
    pub fn merge(&mut self, first: usize, second: usize) -> bool {
        let later = self.list.split_off(second);
        let mut earlier = self.list.split_off(first);
        earlier.retain(|edit| {
            let covering = later.get(later.partition_point(|other| other.span.end < edit.span.end));
            covering.is_none_or(|other| other.span.start > edit.span.start)
        });
        self.list.extend(earlier.into_iter().chain(later));
        self.list[first..].sort_by_key(|edit| (edit.span.start, edit.span.end));
        self.list[first..].windows(2).all(|pair| pair[0].span.end <= pair[1].span.start)
    }

    pub fn overlap(&self, edits: Range<usize>, span: &Range<usize>) -> Overlap {
        let edits = &self.list[edits];
        match edits.get(edits.partition_point(|edit| edit.span.end <= span.start)).map(|edit| &edit.span) {
            Some(edited) if edited.start <= span.start && span.end <= edited.end => Overlap::Whole,
            Some(edited) if edited.start < span.end => Overlap::Part,
            _ => Overlap::None,
        }
    }

    pub fn truncate(&mut self, len: usize) {
        self.list.truncate(len);
    }

    #[inline]
    pub fn push(&mut self, span: Range<usize>, write: impl FnOnce(&mut String)) {
        self.push_known(span, false, write);
    }

    /// Saves a look at the new text if it is known to be [`Edit::plain`].
    #[inline(always)]
    pub fn push_known(&mut self, span: Range<usize>, plain: bool, write: impl FnOnce(&mut String)) {
        // Each has its hit too.
        if self.list.len() * (size_of::<Edit>() + size_of::<usize>()) + self.texts.len() > self.most_bytes {
            self.is_incomplete = true;
            return;
        }
        let text = self.write(write);
        self.list.push(Edit { span, text, plain });
    }

    pub fn set_text(&mut self, index: usize, text: &str) {
        if !self.is_incomplete {
            self.list[index].text = self.write(|out| out.push_str(text));
        }
    }

    #[inline]
    fn write(&mut self, write: impl FnOnce(&mut String)) -> Range<usize> {
        let start = self.texts.len();
        write(&mut self.texts);
        start..self.texts.len()
    }

    /// Moves the edits from `first` on out of a decoded string, which is written at `start`.
    #[inline(always)]
    pub fn move_out_of_string(&mut self, first: usize, string: RawStr, start: usize) {
        if string.escaped || self.list[first..].iter().any(|edit| !edit.plain) {
            self.escape(first, string);
        }
        self.shift(first, start);
    }

    fn escape(&mut self, first: usize, string: RawStr) {
        let mut offsets = RawOffsets::new(string.raw);
        for Edit { span, text, .. } in &mut self.list[first..] {
            if string.escaped {
                *span = offsets.advance_to(span.start)..offsets.advance_to(span.end);
            }
            if next_special(&self.texts.as_bytes()[..text.end], text.start) < text.end {
                let (unescaped, start) = (self.texts[text.clone()].to_owned(), self.texts.len());
                escape_into(&unescaped, &mut self.texts);
                *text = start..self.texts.len();
            }
        }
    }

    /// Drops the edits from `first` on and, if there were any, gives `text` with them made to it.
    pub fn take_applied(&mut self, first: usize, text: &str) -> Option<String> {
        (self.len() > first).then(|| {
            let mut masked = String::new();
            self.apply(first, text, &mut masked);
            self.truncate(first);
            masked
        })
    }

    /// Appends `text` with the edits from `first` on made to it.
    pub fn apply(&self, first: usize, text: &str, out: &mut String) {
        let mut at = 0;
        for edit in &self.list[first..] {
            out.push_str(&text[at..edit.span.start]);
            out.push_str(&self.texts[edit.text.clone()]);
            at = edit.span.end;
        }
        out.push_str(&text[at..]);
    }
}
