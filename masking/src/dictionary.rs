//! A list of words to mask.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use unicode_normalization::UnicodeNormalization;

use crate::view::{Folded, Prefer, View, base_letter, is_accent, is_spaced_letter, is_unspaced, variant};

const LONGEST_WORD: usize = 256;
const UMLAUTS: [(char, &str); 7] =
    [('ä', "ae"), ('ö', "oe"), ('ü', "ue"), ('Ä', "Ae"), ('Ö', "Oe"), ('Ü', "Ue"), ('ß', "ss")];

/// It has no `Debug`, so that its words cannot be logged.
#[derive(Clone)]
pub struct Dictionary(AhoCorasick);

impl Dictionary {
    /// Reads one word or phrase from each line. An error quotes none of them.
    pub fn parse(file: &[u8]) -> Result<Dictionary, String> {
        let text =
            str::from_utf8(file).ok().filter(|text| !text.contains('\0')).ok_or("is not UTF-8 text")?;
        let mut words = Vec::new();
        for (number, line) in (1..).zip(text.lines()) {
            let phrases = line.split('\r').map(|word| word.trim_start_matches('\u{feff}').trim());
            for word in phrases.filter(|word| !word.is_empty()) {
                if word.len() > LONGEST_WORD {
                    return Err(format!(
                        "has more than {LONGEST_WORD} bytes on line {number}; put one word on each line"
                    ));
                }
                let word = Folded::by(word, |at| variant(word.get(at..)?)).map_or(word.into(), |it| it.text);
                // A mark may be a character of its own or a part of its letter, and German can do without.
                let german = UMLAUTS
                    .iter()
                    .fold(word.nfc().collect(), |word: String, (umlaut, pair)| word.replace(*umlaut, pair));
                let forms = if word.is_ascii() {
                    vec![word]
                } else {
                    vec![word.nfc().collect(), word.nfd().collect(), german, word]
                };
                for form in &forms {
                    let readings = [spaced(form), loose(form)];
                    let readings =
                        readings.iter().map(|it| it.as_ref().map_or(form.as_str(), |it| &it.text).trim());
                    words.extend(
                        readings.filter(|it| !it.is_empty()).map(|it| small_letters(it).into_owned()),
                    );
                }
            }
        }
        if words.is_empty() {
            return Err("has no words, so nothing would be masked".to_owned());
        }
        words.sort_unstable();
        words.dedup();
        AhoCorasick::new(&words).map(Dictionary).map_err(|_| "is too large".to_owned())
    }

    /// Reports each whole word that is not inside another one.
    pub(crate) fn find(&self, view: &View, found: impl FnMut(Range<usize>)) {
        let mut spans = Vec::new();
        view.search(Prefer::Decoded, |layer| {
            let (text, first) = (layer.text, spans.len());
            let (spaced, loose) = (spaced(text), loose(text));
            let loose = loose.filter(|loose| loose.text != spaced.as_ref().map_or(text, |it| &it.text));
            for folded in [Some(spaced), loose.map(Some)].into_iter().flatten() {
                let found = self.find_in(folded.as_ref().map_or(text, |it| &it.text));
                spans.extend(
                    found
                        .into_iter()
                        .map(|span| folded.as_ref().map_or(span.clone(), |it| it.original(span))),
                );
            }
            spans[first..].iter_mut().for_each(|span| *span = layer.original(span.clone()));
        });
        spans.sort_unstable_by_key(|span| (span.start, Reverse(span.end)));
        spans.dedup_by(|next, kept| next.end <= kept.end);
        spans.into_iter().for_each(found);
    }

    fn find_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans: Vec<Range<usize>> = Vec::new();
        // They come in the order of their ends.
        for span in self.0.find_overlapping_iter(&*small_letters(text)).map(|word| word.range()) {
            let inside_last =
                spans.last().is_some_and(|last| last.start <= span.start && last.end == span.end);
            if !inside_last && is_boundary(text, span.start) && is_boundary(text, span.end) {
                spans.truncate(spans.partition_point(|earlier| earlier.start < span.start));
                spans.push(span);
            }
        }
        spans
    }
}

fn white_space(text: &str, at: usize) -> Option<usize> {
    let rest = text.get(at..).filter(|rest| !rest.as_bytes()[0].is_ascii_graphic())?;
    Some(rest.len() - rest.trim_start().len()).filter(|length| *length > 0)
}

/// Any run of white space is one space.
fn spaced(text: &str) -> Option<Folded> {
    Folded::by(text, |at| {
        white_space(text, at).filter(|length| &text[at..at + length] != " ").map(|it| (it, Some(' ')))
    })
}

/// As [`spaced`], and letters have no accents, a `+`, `_`, `.` or `-` inside a word is a space, and
/// Chinese has no spaces.
fn loose(text: &str) -> Option<Folded> {
    Folded::by(text, |at| {
        let bytes = text.as_bytes();
        if bytes[at].is_ascii_alphanumeric() && bytes.get(at + 1).is_none_or(u8::is_ascii) {
            return None;
        }
        let (before, character) = (text.get(..at)?, text[at..].chars().next()?);
        let is_between =
            |length: usize, is: fn(char) -> bool| before.ends_with(is) && text[at + length..].starts_with(is);
        let joiner = "+_.-·・".contains(character).then_some(character.len_utf8());
        let is_in_word = |it: char| it.is_alphabetic() || is_accent(it);
        if let Some(length) = white_space(text, at).or(joiner.filter(|it| is_between(*it, is_in_word))) {
            let space = (!is_between(length, |it| is_unspaced(it) && it.is_alphabetic())).then_some(' ');
            return (space.is_none() || &text[at..at + length] != " ").then_some((length, space));
        }
        let marks = &text[at + character.len_utf8()..];
        let length = character.len_utf8() + marks.len() - marks.trim_start_matches(is_accent).len();
        let (base, small) = (base_letter(character), character.to_lowercase().next());
        // Capitals stay, as they can start a word.
        let capital =
            base.to_uppercase().next().filter(|it| character.is_uppercase() && it.len_utf8() <= length);
        (length > character.len_utf8() || Some(base) != small).then_some((length, capital.or(Some(base))))
    })
}

/// Every character keeps its length, and so its place.
fn small_letters(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        let has_capital = text.bytes().any(|byte| byte.is_ascii_uppercase());
        return if has_capital { text.to_ascii_lowercase().into() } else { text.into() };
    }
    let small = |letter: char| match letter {
        'ς' => 'σ',
        _ => letter
            .to_lowercase()
            .next()
            .filter(|small| small.len_utf8() == letter.len_utf8())
            .unwrap_or(letter),
    };
    text.chars().map(small).collect()
}

/// Scripts without spaces have a boundary everywhere, and `JohnSmith42` has two inside it.
fn is_boundary(text: &str, at: usize) -> bool {
    let (Some(before), Some(after)) = (text[..at].chars().next_back(), text[at..].chars().next()) else {
        return true;
    };
    let one_word = is_spaced_letter(before)
        && is_spaced_letter(after)
        && !(before.is_lowercase() && after.is_uppercase());
    !(one_word || before.is_ascii_digit() && after.is_ascii_digit())
}
