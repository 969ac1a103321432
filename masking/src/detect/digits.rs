//! Finds runs of digits, plain or grouped, that could be one number.

use std::ops::Range;

/// The shortest and longest [`Number`].
pub(super) const FEWEST_DIGITS: usize = 11;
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
    /// That of its rarest separator.
    pub spacing: Spacing,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Spacing {
    Usual,
    /// Other numbers use it more: a point, a plus or two spaces.
    Loose,
    /// A slash, an underscore, a tab, or a line break with what may stand around one.
    Rare,
}

/// The length of the separator at `at`.
#[inline]
pub(super) fn separator(bytes: &[u8], at: usize) -> Option<(usize, Spacing)> {
    let usual = match bytes.get(at..)? {
        [b' ', b'-', b' ', ..] => (3, Spacing::Usual),
        [b' ', b' ', ..] => (2, Spacing::Loose),
        [b' ' | b'-', ..] => (1, Spacing::Usual),
        [b'.' | b'+', ..] => (1, Spacing::Loose),
        [b'/' | b'_' | b'\t', ..] => (1, Spacing::Rare),
        [b'\r' | b'\n', ..] => (0, Spacing::Rare),
        [0xc2, 0xb7, ..] => (2, Spacing::Rare),
        _ => return None,
    };
    let next = at + usual.0;
    Some(line_break(&bytes[next..]).map_or(usual, |length| (usual.0 + length, Spacing::Rare)))
}

/// With the next line's indentation, or its marks of quoted mail.
pub(super) fn line_break(bytes: &[u8]) -> Option<usize> {
    let length = match bytes {
        [b'\r', b'\n', ..] => 2,
        [b'\r' | b'\n', ..] => 1,
        _ => return None,
    };
    Some(length + bytes[length..].iter().take(16).take_while(|byte| b" \t>".contains(byte)).count())
}

impl Number<'_> {
    /// Whether capitals touch it, as they do a waybill's number.
    pub fn follows_a_code(&self) -> bool {
        matches!(self.text.as_bytes()[..self.span.start], [.., b'A'..=b'Z', b'A'..=b'Z'])
    }

    /// Whether it starts with the date or the time of `240611 140522`.
    pub fn starts_in_timestamp(&self) -> bool {
        let (bytes, start) = (self.text.as_bytes(), self.span.start);
        let is_stamp = |at: usize| {
            let pair = |at: usize| (bytes[at] - b'0') * 10 + bytes[at + 1] - b'0';
            [run(bytes, at), run(bytes, at + 7)] == [6, 6]
                && bytes[at + 6] == b' '
                && matches!([2, 4, 7, 9, 11].map(|it| pair(at + it)), [1..=12, 1..=31, ..24, ..60, ..60])
        };
        self.groups[0] == 6 && (is_stamp(start) || start.checked_sub(7).is_some_and(is_stamp))
    }

    pub fn value(&self, digits: Range<usize>) -> u32 {
        self.digits[digits].iter().fold(0, |value, &digit| value * 10 + u32::from(digit))
    }
}

/// Where each run of digits starts.
pub(super) fn starts(bytes: &[u8]) -> impl Iterator<Item = usize> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + bytes[at..].iter().position(u8::is_ascii_digit)?;
        at = start + run(bytes, start);
        Some(start)
    })
}

/// How many digits stand in a row at `at`.
pub(super) fn run(bytes: &[u8], at: usize) -> usize {
    crate::json::leading_digits(bytes.get(at..).unwrap_or_default())
}

/// Visits every sequence of whole groups from `start` that has a plausible count of digits. A group
/// is never split, so a piece of a longer number is not a candidate.
pub(super) fn candidates(text: &str, start: usize, mut visit: impl FnMut(&Number)) {
    let (bytes, mut digits, mut groups) = (text.as_bytes(), [0; MOST_DIGITS], [0; MOST_DIGITS]);
    let (mut count, mut at, mut spacing) = (0, start, Spacing::Usual);
    for group in 0..MOST_DIGITS {
        let length = run(bytes, at);
        if length == 0 || count + length > MOST_DIGITS {
            return;
        }
        digits[count..]
            .iter_mut()
            .zip(&bytes[at..at + length])
            .for_each(|(digit, byte)| *digit = byte - b'0');
        (groups[group], count, at) = (length as u8, count + length, at + length);
        if count >= FEWEST_DIGITS {
            visit(&Number {
                text,
                digits: &digits[..count],
                groups: &groups[..=group],
                span: start..at,
                spacing,
            });
        }
        let Some((length, next)) = separator(bytes, at) else { return };
        (at, spacing) = (at + length, spacing.max(next));
    }
}

/// Whether a dash or a point ties `span` to further digits, or it starts or ends inside a time.
pub(super) fn is_joined_to_more(bytes: &[u8], span: &Range<usize>) -> bool {
    let (before, own, after) = (&bytes[..span.start], &bytes[span.clone()], &bytes[span.end..]);
    let is_listed = follows_list_number(before) && !own.contains(&b'.');
    let was_float = after.starts_with(b".0") && run(after, 1) == 1 && run(own, 0) == own.len();
    matches!(before, [.., b'0'..=b'9', b'-' | b'.']) && !is_listed
        || matches!(after, [b'-' | b'.', b'0'..=b'9', ..]) && !was_float
        || matches!(before, [.., b'0'..=b'9', b':']) && run(bytes, span.start) == 2
        || matches!(bytes[span.end - 3..], [b' ', _, _, b':', b'0'..=b'9', ..])
}

fn follows_list_number(before: &[u8]) -> bool {
    match before {
        [rest @ .., b'1'..=b'9', b'0'..=b'9', b'.'] | [rest @ .., b'1'..=b'9', b'.'] => starts_in_prose(rest),
        _ => false,
    }
}

/// Whether a number after this is not a piece of another, or the value of a member or setting.
fn starts_in_prose(before: &[u8]) -> bool {
    !matches!(
        before,
        [.., b'0'..=b'9' | b'.' | b'-' | b'+' | b'=' | b'[' | b'$']
            | [.., b'"' | b'0'..=b'9', b':']
            | [.., b'"', b':', b' ']
    )
}

/// Whether what makes a decimal of `span` may be a list's number before it or a full stop after it.
pub(super) fn has_points_of_prose(text: &str, span: &Range<usize>) -> bool {
    let (before, after) = (&text.as_bytes()[..span.start], &text.as_bytes()[span.end..]);
    let is_fraction = matches!(before, [.., b'0'..=b'9', b'.']);
    // `1.13812345678.2.13912345678` has a whole value before its point.
    let follows_value =
        || before.iter().rev().take(24).filter(|it| it.is_ascii_digit()).count() > FEWEST_DIGITS;
    let is_only_a_number = text.len() < 64 && crate::json::is_number(text.trim());
    let has_unit = after.first().is_some_and(|byte| byte.is_ascii_alphabetic() || *byte == b'%');
    let is_listed =
        || follows_list_number(before) || matches!(before, [.., b'.', _, b'.']) && follows_value();
    !is_only_a_number && !has_unit && if is_fraction { is_listed() } else { starts_in_prose(before) }
}

/// Whether the digits at `span` belong to a hash, a memory address or a UUID.
pub(super) fn is_in_identifier(text: &str, span: &Range<usize>) -> bool {
    let bytes = text.as_bytes();
    let hex_word = widen(bytes, span, |byte| byte.is_ascii_alphanumeric());
    let is_hex = |word: &[u8]| word.iter().all(u8::is_ascii_hexdigit);
    let is_hash = hex_word.len() > span.len()
        && match hex_word {
            [b'0', b'x', address @ ..] => is_hex(address),
            word => is_hex(word) && (word.len() >= SHORTEST_HASH || word.len() == TRACE_ID_LENGTH),
        };
    // A card's second track is its number, a `D` and more digits.
    let is_track = || hex_word.iter().filter(|byte| !byte.is_ascii_digit()).eq([&b'D']);
    is_hash && !is_track() || is_in_uuid(bytes, span)
}

/// `span` and the bytes around it that `belong`, as far as the length of a UUID on each side.
fn widen<'a>(bytes: &'a [u8], span: &Range<usize>, belong: impl Fn(&u8) -> bool) -> &'a [u8] {
    let before = bytes[..span.start].iter().rev().take(UUID_LENGTH).take_while(|b| belong(b)).count();
    let after = bytes[span.end..].iter().take(UUID_LENGTH).take_while(|b| belong(b)).count();
    &bytes[span.start - before..span.end + after]
}

pub(super) fn is_in_decimal(bytes: &[u8], span: &Range<usize>) -> bool {
    let first_group = run(bytes, span.start);
    if first_group < span.len() {
        // A point before a grouped number may be a list's, unless it ends the seconds of a time.
        let after_seconds = matches!(bytes[..span.start], [.., b':', _, _, b':', _, _, b'.']);
        return after_seconds && matches!(first_group, 3 | 6 | 9) && bytes[span.start + first_group] == b' ';
    }
    let is_fraction = matches!(bytes[..span.start], [.., b'0'..=b'9', b'.']);
    // `.0` is what a spreadsheet makes of an identifier, and `.12/29` is an expiry date.
    let has_fraction = bytes[span.end..].strip_prefix(b".").is_some_and(|rest| {
        let (fraction, after) = rest.split_at(run(rest, 0));
        fraction.iter().any(|&digit| digit != b'0') && !after.starts_with(b"/")
    });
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
