//! The words before a number or in its field's name, which say what it is where its shape cannot.

use std::ops::Range;

use super::words::Words;
use crate::view::{is_accent, is_unspaced};

/// How far back a cue may be.
const REACH: usize = 48;
/// Words that may stand between a cue and its number.
static FILLERS: Words = Words::new(
    "number numbers num no nr security is are was s me us him her at on to my the \
    nummer ist numero n de di es est номер",
);
const UNSPACED_FILLERS: [char; 10] = ['号', '码', '是', '为', '號', '碼', '為', '番', '번', '호'];
/// A field with such a word in its name holds something about a phone or card, and not its number.
static OTHER_QUANTITIES: Words = Words::new(
    "id ids uid count total time timestamp ts at on date created updated modified \
    verified expires duration ms seconds size bytes version price amount balance limit imei serial",
);
static QUALIFIERS: Words = Words::new(
    "home work office private personal business primary secondary main other alt old new \
    national international e raw formatted",
);
static LIST_WORDS: Words = Words::new("or and oder und ou et o y e 或 或者 和 及 或是");

pub(super) struct Cues {
    /// What these lead up to is [sure](super::Found::Sure).
    pub sure: Words,
    pub likely: Words,
    /// These have other meanings, so in a name they count only at its end, or beside one of the [`QUALIFIERS`].
    pub vague: Words,
}

/// The names of the field that a value is in, and of the one above that.
#[derive(Clone, Copy, Default)]
pub(crate) struct Names<'a> {
    pub own: &'a str,
    pub parent: &'a str,
}

impl<'a> Names<'a> {
    pub fn of(own: &'a str) -> Names<'a> {
        Names { own, parent: "" }
    }

    /// In `{"ssn": {"value": …}}` only the outer name says what the member holds.
    #[inline]
    pub fn member(self, name: &'a str) -> Names<'a> {
        if matches!(name, "value" | "number") { self } else { Names { own: name, parent: self.own } }
    }
}

/// The words of `home_phone`, `homePhone` or `home phone`, last first.
pub(crate) fn words(mut text: &str) -> impl Iterator<Item = &str> {
    let belongs = |c: char| c.is_alphanumeric() || is_accent(c);
    std::iter::from_fn(move || {
        let whole = text.trim_end_matches(|c| !belongs(c));
        let mut next = whole.chars().next_back()?;
        let mut characters = whole.char_indices().rev();
        let boundary = characters.find(|&(_, c)| {
            let after = std::mem::replace(&mut next, c);
            !belongs(c) || is_unspaced(c) != is_unspaced(after) || c.is_lowercase() && after.is_uppercase()
        });
        let word;
        (text, word) = whole.split_at(boundary.map_or(0, |(at, c)| at + c.len_utf8()));
        Some(word)
    })
}

fn ends_in(cues: &Words, word: &str) -> bool {
    match word.starts_with(is_unspaced) {
        true => cues.unspaced().any(|cue| word.trim_end_matches(UNSPACED_FILLERS).ends_with(cue)),
        false => cues.has(word),
    }
}

fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(REACH))..]
}

fn last_word(text: &str) -> Option<&str> {
    words(tail(text)).find(|word| !FILLERS.has(word))
}

/// `phone2` is a phone too.
fn unnumbered(word: &str) -> &str {
    word.trim_end_matches(|c: char| c.is_ascii_digit())
}

/// Whether one of `cues` leads up to `at`, in `text` or else in the `name` of its field.
pub(super) fn precedes(cues: &Words, text: &str, at: usize, name: &str) -> bool {
    last_word(&text[..at]).or_else(|| last_word(unnumbered(name))).is_some_and(|word| ends_in(cues, word))
}

impl Cues {
    /// Whether any of them is about the value at `at`. A name counts if no other word stands in between.
    pub fn point_to(&self, text: &str, at: usize, names: Names) -> bool {
        let is_cue = |word: &str| ends_in(&self.sure, word) || ends_in(&self.likely, word);
        let has_cue = |name: &str, own: &str| {
            let is_inside = |word: &str| {
                let mut cues = self.sure.unspaced().chain(self.likely.unspaced());
                word.starts_with(is_unspaced) && cues.any(|cue| cue.len() > 3 && word.contains(cue))
            };
            let is_qualified = || {
                let is_known = |word: &str| is_cue(word) || FILLERS.has(word) || QUALIFIERS.has(word);
                words(tail(own)).map(unnumbered).all(|word| word.is_empty() || is_known(word))
            };
            words(tail(name))
                .map(unnumbered)
                .filter(|word| !word.is_empty())
                .any(|word| (is_cue(word) || is_inside(word)) && (!self.vague.has(word) || is_qualified()))
        };
        let is_other = |name: &str| words(tail(name)).any(|word| OTHER_QUANTITIES.has(word));
        let names_it = |Names { own, parent }| {
            last_word(unnumbered(own)).is_some_and(is_cue)
                || (has_cue(own, own) || has_cue(parent, own)) && !is_other(own)
        };
        let before = tail(&text[..at]);
        let Some(word) = last_word(before) else { return names_it(names) };
        // In `phone_home=…` or `"phone_home": …`, the name is in the text.
        let label = before.trim_end_matches([' ', '"', '\'', '[']).strip_suffix([':', '=']).map(|label| {
            let label = label.trim_end_matches([' ', '"', '\'', ']']);
            &label[label.trim_end_matches(|c: char| c.is_alphanumeric() || "_-.[".contains(c)).len()..]
        });
        is_cue(word) || label.is_some_and(|label| names_it(Names::of(label)))
    }
}

/// The values of one kind that were last found in a row. A cue before the first is about them all.
#[derive(Default)]
pub(super) struct List(Option<Range<usize>>);

impl List {
    /// Where the list starts that a value at `start` would belong to.
    pub fn head(&self, text: &str, start: usize) -> usize {
        let joins = |gap: &str| gap.len() <= 16 && words(gap).all(|word| LIST_WORDS.has(word));
        let list = self.0.as_ref().filter(|list| text.get(list.end..start).is_some_and(joins));
        list.map_or(start, |list| list.start)
    }

    pub fn add(&mut self, text: &str, span: &Range<usize>) {
        if self.0.as_ref().is_none_or(|list| list.end <= span.start) {
            self.0 = Some(self.head(text, span.start)..span.end);
        }
    }
}
