//! Finds runs of digits, plain or grouped, that could be one number.

use std::ops::Range;

/// The shortest and longest numbers that any detector accepts.
const FEWEST_DIGITS: usize = 11;
const MOST_DIGITS: usize = 19;
/// Hexadecimal words of this length and more are hashes and object ids.
const SHORTEST_HASH: usize = 24;
const TRACE_ID_LENGTH: usize = 16;
const UUID_LENGTH: usize = 36;

/// Whole groups of digits that follow one another, with one separator between each two.
pub(super) struct Number<'a> {
    pub text: &'a str,
    /// The value of each digit.
    pub digits: &'a [u8],
    /// The number of digits in each group.
    pub groups: &'a [u8],
    pub span: Range<usize>,
}

impl Number<'_> {
    pub fn value(&self, digits: Range<usize>) -> u32 {
        self.digits[digits].iter().fold(0, |value, &digit| value * 10 + u32::from(digit))
    }
}

/// Visits every sequence of whole groups that has a plausible count of digits. A group is never
/// split, so a piece of a longer number is not a candidate.
pub(super) fn candidates(text: &str, mut visit: impl FnMut(&Number)) {
    let bytes = text.as_bytes();
    // 0xEF starts every full-width digit. Most text has too few digits to look any closer.
    let could_be_digit = |byte: &u8| byte.is_ascii_digit() | (*byte == 0xEF);
    if bytes.len() < FEWEST_DIGITS || bytes.iter().filter(|byte| could_be_digit(byte)).count() < FEWEST_DIGITS
    {
        return;
    }
    let mut at = 0;
    while at < bytes.len() {
        if digit_at(bytes, at).is_none() {
            at += 1;
            continue;
        }
        candidates_from(text, at, &mut visit);
        while let Some((_, width)) = digit_at(bytes, at) {
            at += width;
        }
    }
}

fn candidates_from(text: &str, start: usize, visit: &mut impl FnMut(&Number)) {
    let (mut digits, mut groups) = ([0; MOST_DIGITS], [0; MOST_DIGITS]);
    let (mut count, mut at) = (0, start);
    for group in 0..MOST_DIGITS {
        while let Some((digit, width)) = digit_at(text.as_bytes(), at) {
            if count == MOST_DIGITS {
                return;
            }
            digits[count] = digit;
            groups[group] += 1;
            count += 1;
            at += width;
        }
        if groups[group] == 0 {
            return;
        }
        if count >= FEWEST_DIGITS {
            visit(&Number { text, digits: &digits[..count], groups: &groups[..=group], span: start..at });
        }
        match text[at..].chars().next() {
            Some(separator) if is_separator(separator) => at += separator.len_utf8(),
            _ => return,
        }
    }
}

/// The value and width of the ASCII or full-width digit at `at`.
#[inline]
fn digit_at(bytes: &[u8], at: usize) -> Option<(u8, usize)> {
    match bytes[at..] {
        [digit @ b'0'..=b'9', ..] => Some((digit - b'0', 1)),
        [0xEF, 0xBC, digit @ 0x90..=0x99, ..] => Some((digit - 0x90, 3)),
        _ => None,
    }
}

/// Spaces and dashes, in the forms that keyboards and word processors produce.
fn is_separator(character: char) -> bool {
    matches!(
        character,
        ' ' | '-' | '\u{a0}' | '\u{2009}' | '\u{202f}' | '\u{3000}' | '\u{2010}'..='\u{2014}' | '\u{ff0d}'
    )
}

/// Whether the digits at `span` belong to a decimal, a hash or a UUID.
pub(super) fn is_part_of_something_else(text: &str, span: &Range<usize>) -> bool {
    let bytes = text.as_bytes();
    let hex_word = widen(bytes, span, |byte| byte.is_ascii_alphanumeric());
    let is_hash = hex_word.iter().all(u8::is_ascii_hexdigit)
        && hex_word.len() > span.len()
        && (hex_word.len() >= SHORTEST_HASH
            || hex_word.len() == TRACE_ID_LENGTH && span.len() == FEWEST_DIGITS);
    is_hash || is_in_decimal(bytes, span) || is_in_uuid(bytes, span)
}

/// `span` and the bytes around it that `belong`, as far as the length of a UUID on each side.
fn widen<'a>(bytes: &'a [u8], span: &Range<usize>, belong: impl Fn(&u8) -> bool) -> &'a [u8] {
    let before = bytes[..span.start].iter().rev().take(UUID_LENGTH).take_while(|b| belong(b)).count();
    let after = bytes[span.end..].iter().take(UUID_LENGTH).take_while(|b| belong(b)).count();
    &bytes[span.start - before..span.end + after]
}

fn is_in_decimal(bytes: &[u8], span: &Range<usize>) -> bool {
    if !bytes[span.clone()].iter().all(u8::is_ascii_digit) {
        return false;
    }
    let is_fraction = matches!(bytes[..span.start], [.., b'0'..=b'9', b'.']);
    // `.0` is what a spreadsheet or a data frame makes of an identifier, so it is no decimal.
    let has_fraction = bytes[span.end..]
        .strip_prefix(b".")
        .is_some_and(|rest| rest.iter().take_while(|byte| byte.is_ascii_digit()).any(|&digit| digit != b'0'));
    is_fraction || has_fraction
}

fn is_in_uuid(bytes: &[u8], span: &Range<usize>) -> bool {
    let is_uuid = |text: &[u8]| {
        text.iter().enumerate().all(|(at, byte)| match at {
            8 | 13 | 18 | 23 => *byte == b'-',
            _ => byte.is_ascii_hexdigit(),
        })
    };
    // Every window of this slice contains the whole span.
    let around = span.end.saturating_sub(UUID_LENGTH)..bytes.len().min(span.start + UUID_LENGTH);
    bytes.get(around).is_some_and(|around| around.windows(UUID_LENGTH).any(is_uuid))
}
