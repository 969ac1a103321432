//! The changes to make to one record, in order.

use std::ops::Range;

use crate::json::{RawOffsets, RawStr, escape_into};

#[derive(Clone, Debug)]
struct Edit {
    span: Range<usize>,
    /// Where the new text lies in [`Edits::texts`].
    text: Range<usize>,
}

/// Edits start out relative to the decoded value that they were found in, and are then moved
/// outwards, one layer of quoting at a time, until they are relative to the record.
#[derive(Clone, Debug, Default)]
pub(crate) struct Edits {
    list: Vec<Edit>,
    texts: String,
}

impl Edits {
    pub fn clear(&mut self) {
        self.list.clear();
        self.texts.clear();
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn truncate(&mut self, len: usize) {
        self.list.truncate(len);
    }

    #[inline]
    pub fn push(&mut self, span: Range<usize>, write: impl FnOnce(&mut String)) {
        let text = self.write(write);
        self.list.push(Edit { span, text });
    }

    pub fn set_text(&mut self, index: usize, text: &str) {
        self.list[index].text = self.write(|out| out.push_str(text));
    }

    #[inline]
    fn write(&mut self, write: impl FnOnce(&mut String)) -> Range<usize> {
        let start = self.texts.len();
        write(&mut self.texts);
        start..self.texts.len()
    }

    /// Moves the edits from `first` on out of a decoded string, which is written at `start`.
    pub fn move_out_of_string(&mut self, first: usize, string: RawStr, start: usize) {
        let mut offsets = RawOffsets::new(string.raw);
        let mut place = |at| start + if string.escaped { offsets.advance_to(at) } else { at };
        for edit in &mut self.list[first..] {
            edit.span = place(edit.span.start)..place(edit.span.end);
            let text = &self.texts[edit.text.clone()];
            if text.bytes().fold(false, |any, byte| any | matches!(byte, b'"' | b'\\' | ..0x20)) {
                let (text, start) = (text.to_owned(), self.texts.len());
                escape_into(&text, &mut self.texts);
                edit.text = start..self.texts.len();
            }
        }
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
