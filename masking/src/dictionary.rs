//! A list of words to mask.

use std::borrow::Cow;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use unicode_normalization::UnicodeNormalization;

use crate::detect::{Folded, is_spaced_letter, reading};

const LONGEST_WORD: usize = 256;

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
                let folded = fold(word);
                let word = folded.as_ref().map_or(word, |folded| folded.text.trim());
                words.extend((!word.is_empty()).then(|| small_letters(word).into_owned()));
                // An accent may be a character of its own, or a part of its letter.
                if !word.is_ascii() {
                    words.extend(
                        [word.nfc().collect::<String>(), word.nfd().collect()]
                            .map(|form| small_letters(&form).into_owned()),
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
    pub(crate) fn find(&self, text: &str, found: impl FnMut(Range<usize>)) {
        let folded = fold(text);
        let text = folded.as_ref().map_or(text, |folded| &folded.text);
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
            .into_iter()
            .map(|span| folded.as_ref().map_or(span.clone(), |folded| folded.original(span)))
            .for_each(found);
    }
}

/// As for the detectors, and any run of white space is one space.
fn fold(text: &str) -> Option<Folded> {
    Folded::by(text, |at| {
        let rest = text.get(at..).filter(|rest| !rest.as_bytes()[0].is_ascii_alphanumeric())?;
        match rest.len() - rest.trim_start().len() {
            0 => reading(rest),
            length => (&rest[..length] != " ").then_some((length, Some(' '))),
        }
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
