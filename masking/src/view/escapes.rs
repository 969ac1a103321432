//! The escapes of URLs, HTML, programming languages and terminals, each read as one character.

use html_escape::NAMED_ENTITIES;

use super::folding::{Reading, plain_form};

/// `%2525…` and `\u005cu005c…` lose all but this many repeats at once, so that they take few layers.
const KEPT_REPEATS: usize = 3;
/// `&CounterClockwiseContourIntegral;`
const LONGEST_ENTITY: usize = 32;

/// How the escape at `at` is read, if there is one.
pub(crate) fn escape(text: &str, at: usize) -> Option<Reading> {
    let (before, rest) = text.as_bytes().split_at(at);
    let (length, character) = match rest.first()? {
        b'%' => percent(rest),
        b'&' => reference(rest),
        // A run of them is read from its first.
        b'\\' if !before.ends_with(b"\\") => backslash(rest),
        0x1b => terminal(rest),
        _ => None,
    }?;
    Some((length, plain_form(character).unwrap_or(Some(character))))
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    let value =
        |value: u32, digit: &u8| value.checked_mul(radix)?.checked_add(char::from(*digit).to_digit(radix)?);
    digits.iter().try_fold(0, value).filter(|_| !digits.is_empty())
}

fn percent(bytes: &[u8]) -> Option<(usize, char)> {
    let repeats = bytes[1..].chunks(2).take_while(|pair| pair == b"25").count();
    if repeats > KEPT_REPEATS {
        return Some((1 + 2 * (repeats - KEPT_REPEATS), '%'));
    }
    utf8(bytes, |bytes| Some((3, number(bytes.strip_prefix(b"%")?.get(..2)?, 16)?)))
        .or_else(|| utf16(bytes, |bytes| Some((6, number(bytes.strip_prefix(b"%u")?.get(..4)?, 16)?))))
}

/// Any number of backslashes is one, as each layer of quoting doubles them.
fn after_backslashes(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let count = bytes.iter().take_while(|byte| **byte == b'\\').count();
    (count > 0).then(|| (count, &bytes[count..]))
}

fn backslash(bytes: &[u8]) -> Option<(usize, char)> {
    let (count, rest) = after_backslashes(bytes)?;
    let repeats = rest.chunks(5).take_while(|it| it == b"u005c").count();
    let (length, character) = match rest {
        _ if repeats > KEPT_REPEATS => (5 * (repeats - KEPT_REPEATS), '\\'),
        [b'n', ..] => (1, '\n'),
        [b'r', ..] => (1, '\r'),
        [b't', ..] => (1, '\t'),
        [b'U', digits @ ..] => (9, char::from_u32(number(digits.get(..8)?, 16)?)?),
        [b'u' | b'x', b'{', digits @ ..] => {
            let length = digits.iter().take(7).position(|byte| *byte == b'}')?;
            (length + 3, char::from_u32(number(&digits[..length], 16)?)?)
        }
        [b'u', ..] => {
            return utf16(bytes, |bytes| {
                let (count, rest) = after_backslashes(bytes)?;
                Some((count + 5, number(rest.strip_prefix(b"u")?.get(..4)?, 16)?))
            });
        }
        [b'x' | b'0'..=b'3', ..] => {
            let read = utf8(bytes, |bytes| match after_backslashes(bytes)? {
                (count, [b'x', digits @ ..]) => Some((count + 3, number(digits.get(..2)?, 16)?)),
                (count, digits) => Some((count + 3, number(digits.get(..3)?, 8)?)),
            });
            // `CORP\123456` is a login, so octal counts only for what has to be escaped.
            let is_needed = |it: char| it > 'ÿ' || it.is_ascii() && !it.is_ascii_alphanumeric();
            return read.filter(|(length, it)| rest[0] == b'x' || is_needed(*it) || *length > count + 3);
        }
        [other, ..] if other.is_ascii_punctuation() && !b"+(".contains(other) => (1, char::from(*other)),
        _ => return None,
    };
    Some((count + length, character))
}

/// A character whose bytes are each an escape. A byte that starts none in UTF-8 is read as Latin-1.
fn utf8(bytes: &[u8], byte_at: impl Fn(&[u8]) -> Option<(usize, u32)>) -> Option<(usize, char)> {
    let byte_at = |at: usize| {
        let (length, byte) = byte_at(&bytes[at..])?;
        Some((at + length, u8::try_from(byte).ok()?))
    };
    let (first_end, first) = byte_at(0)?;
    let whole = || {
        let (mut encoded, mut end) = ([first; 4], first_end);
        let encoded = encoded.get_mut(..first.leading_ones().max(1) as usize)?;
        for byte in &mut encoded[1..] {
            (end, *byte) = byte_at(end)?;
        }
        Some((end, str::from_utf8(encoded).ok()?.chars().next()?))
    };
    whole().or(Some((first_end, first.into())))
}

fn utf16(bytes: &[u8], unit_at: impl Fn(&[u8]) -> Option<(usize, u32)>) -> Option<(usize, char)> {
    let (length, first) = unit_at(bytes)?;
    let pair = || {
        let (more, second) = unit_at(&bytes[length..])?;
        Some((length + more, char::decode_utf16([first as u16, second as u16]).next()?.ok()?))
    };
    let single = char::from_u32(first).map(|character| (length, character));
    single.or_else(pair).or(Some((length, char::REPLACEMENT_CHARACTER)))
}

fn reference(bytes: &[u8]) -> Option<(usize, char)> {
    let numeric = |start: usize, radix| {
        let is_digit = |byte: &&u8| char::from(**byte).is_digit(radix);
        let end = start + bytes[start..].iter().take(9).take_while(is_digit).count();
        let character = char::from_u32(number(&bytes[start..end], radix)?)?;
        Some((end + usize::from(bytes.get(end) == Some(&b';')), character))
    };
    match bytes[1..].chunks(4).take_while(|name| name == b"amp;").count() {
        0 if matches!(bytes, [_, b'#', b'x' | b'X', ..]) => numeric(3, 16),
        0 if matches!(bytes, [_, b'#', ..]) => numeric(2, 10),
        0 => {
            let end =
                1 + bytes[1..].iter().take(LONGEST_ENTITY).position(|it| !it.is_ascii_alphanumeric())?;
            let name = Some(&bytes[1..end]).filter(|_| bytes[end] == b';')?;
            let index = NAMED_ENTITIES.binary_search_by(|(known, _)| (*known).cmp(name)).ok()?;
            Some((end + 1, NAMED_ENTITIES[index].1.chars().next()?))
        }
        repeats => Some((1 + 4 * repeats, '&')),
    }
}

/// A colour or a cursor's move sets words apart as a line break does.
fn terminal(bytes: &[u8]) -> Option<(usize, char)> {
    let rest = bytes.strip_prefix(b"\x1b[")?;
    let length = rest.iter().take(32).position(|byte| !matches!(byte, b'0'..=b'9' | b';'))?;
    rest[length].is_ascii_alphabetic().then_some((length + 3, '\n'))
}
