//! `name=value` and its kin. Where the end of a value is in doubt, the later one is taken.

use std::ops::Range;

use super::Quoting;

/// How far a name, its padding or the start of its URL is looked for.
const REACH: usize = 256;

fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn is_of_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.[]".contains(byte) || !byte.is_ascii()
}

fn count(bytes: &[u8], belongs: impl Fn(&u8) -> bool) -> usize {
    bytes.iter().take(REACH).take_while(|byte| belongs(byte)).count()
}

fn count_back(bytes: &[u8], belongs: impl Fn(&u8) -> bool) -> usize {
    bytes.iter().rev().take(REACH).take_while(|byte| belongs(byte)).count()
}

/// Where the name ends that the `=`, `:` or `->` at `at` follows.
pub(super) fn name(text: &str, at: usize) -> Option<(usize, Quoting)> {
    let (before, rest) = text.as_bytes().split_at(at);
    if rest.starts_with(b"::") || rest.starts_with(b"://") {
        return None;
    }
    let mut name = &before[..at - count_back(before, is_blank)];
    // `user[password]`, `tags[]` and `tags[0]`
    while let Some(inside) = name.strip_suffix(b"]").filter(|_| at - name.len() < REACH) {
        let index = &inside[..inside.len() - count_back(inside, u8::is_ascii_digit)];
        name = index.strip_suffix(b"[").unwrap_or(inside);
    }
    let quoting = match (name.last()?, rest[0]) {
        (b'"', b':') => Quoting::Member,
        (b'"' | b'\'' | b'`', _) => Quoting::Quoted,
        // The prefix of a tag.
        (_, b':')
            if matches!(name[..name.len() - count_back(name, is_of_name)], [.., b'<'] | [.., b'<', b'/']) =>
        {
            return None;
        }
        _ => return Some((name.len(), Quoting::Bare)),
    };
    let name = &name[..name.len() - 1];
    Some((name.len() - count_back(name, |byte| *byte == b'\\'), quoting))
}

/// Where the name of a command's `--flag` at `at` ends, if a space follows it.
pub(super) fn flag(text: &str, at: usize) -> Option<(usize, Quoting)> {
    let bytes = text.as_bytes();
    let starts_word = bytes[..at].last().is_none_or(u8::is_ascii_whitespace);
    let end = starts_word.then(|| at + count(&bytes[at..], is_of_name))?;
    (bytes.get(end) == Some(&b' ')).then_some((end, Quoting::Bare))
}

pub(super) fn argument(text: &str, name_end: usize) -> Range<usize> {
    let bytes = text.as_bytes();
    let start = name_end + count(&bytes[name_end..], is_blank);
    let word = || bytes[start..].iter().take_while(|byte| !byte.is_ascii_whitespace()).count();
    quoted(bytes, start)
        .unwrap_or_else(|| start..start + if text[start..].starts_with("--") { 0 } else { word() })
}

/// The value after the `=`, `:` or `->` at `at`.
pub(super) fn value(text: &str, at: usize) -> Range<usize> {
    let bytes = text.as_bytes();
    let after = at
        + if matches!(&bytes[at..], [b'=' | b'-', b'>', ..] | [b':', b'=', ..] | [b'=', b'=', b' ', ..]) {
            2
        } else {
            1
        };
    let start = after + count(&bytes[after..], is_blank);
    let style = match (bytes[at], start > after) {
        (b':', true) => Style::SpacedColon,
        (b':', false) => Style::Colon,
        _ if bytes[at - count_back(&bytes[..at], |it| !it.is_ascii_whitespace())..at].contains(&b'?') => {
            Style::Query
        }
        _ => Style::Equals,
    };
    let is_left_empty = start > after && !bytes[..at].ends_with(b" ") && style != Style::SpacedColon;
    if is_left_empty && (style == Style::Query || starts_pair(&bytes[start..], style)) {
        return after..after;
    }
    quoted(bytes, start).unwrap_or_else(|| {
        let end = start + bare_length(&bytes[start..], style);
        match &bytes[start..end] {
            b"" | b"|" | b">" | b"|-" | b">-" if bytes[at] == b':' => block(bytes, at, end),
            value => start..end - count_back(value, |byte| is_blank(byte) || b",;".contains(byte)),
        }
    })
}

/// What is inside the quotes at `start`, which may be escaped. One that is not closed takes all the rest.
fn quoted(bytes: &[u8], start: usize) -> Option<Range<usize>> {
    let escapes = count(&bytes[start..], |byte| *byte == b'\\');
    let quote = *bytes.get(start + escapes).filter(|byte| matches!(byte, b'"' | b'\''))?;
    let (inside, mut backslashes) = (start + escapes + 1, 0);
    let mut rest = (inside..).zip(&bytes[inside..]).peekable();
    while let Some((at, &byte)) = rest.next() {
        // In each layer of quoting, a backslash of the value is written twice as long.
        if byte == quote && backslashes % (2 * escapes + 2) == escapes {
            let is_doubled = rest.next_if(|(_, next)| **next == quote).is_some();
            if !is_doubled && !bytes.get(at + 1).is_some_and(u8::is_ascii_alphanumeric) {
                return Some(inside..at - escapes);
            }
        }
        backslashes = if byte == b'\\' { backslashes + 1 } else { 0 };
    }
    Some(inside..bytes.len())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Query,
    Equals,
    Colon,
    SpacedColon,
}

/// Up to the next pair, the end of the line, or what closes the brackets, quotes or element around it.
fn bare_length(bytes: &[u8], style: Style) -> usize {
    let (mut depth, mut has_quote) = (0_usize, false);
    let ends = |at: usize, byte: u8| {
        let is_last_of_word =
            || bytes.get(at + 1).is_none_or(|it| it.is_ascii_whitespace() || b",;.)]}>\"'".contains(it));
        let is_first_of_gap = at == 0 || !b"&,;| \t".contains(&bytes[at - 1]);
        match byte {
            _ if style == Style::Query => return byte.is_ascii_whitespace() || b"&\"".contains(&byte),
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            b'\r' | b'\n' => return true,
            b')' | b']' | b'}' => return is_last_of_word(),
            b'"' | b'\'' => return !std::mem::replace(&mut has_quote, true) && is_last_of_word(),
            b'<' => return bytes.get(at + 1) == Some(&b'/'),
            b'&' | b',' | b';' | b'|' | b' ' | b'\t' if is_first_of_gap => {
                let gap = count(&bytes[at..], |byte| b"&,;| \t".contains(byte));
                let next = &bytes[at + gap..];
                return starts_pair(next.strip_prefix(b"amp;").unwrap_or(next), style);
            }
            _ => {}
        }
        false
    };
    let mut ends = ends;
    (0..).zip(bytes).position(|(at, byte)| ends(at, *byte)).unwrap_or(bytes.len())
}

/// After a colon, `a=b` is a part of the value, as in `Cookie: a=1; b=2`.
fn starts_pair(bytes: &[u8], style: Style) -> bool {
    let bytes = bytes.strip_prefix(b"\"").unwrap_or(bytes);
    let (name, rest) = bytes.split_at(count(bytes, is_of_name));
    let is_name = name.first().is_some_and(|first| !first.is_ascii_digit());
    is_name
        && match (rest.strip_prefix(b"\"").unwrap_or(rest), style) {
            ([b'=', b'=', ..], _) => false,
            ([b'=', _, ..] | [b' ', b'=', b' ' | b'>', ..] | [b' ', b'-', b'>', ..], Style::Equals)
            | ([b':', b' ', ..], _) => true,
            ([b':', next, ..], Style::Colon) => *next != b'/',
            _ => false,
        }
}

/// The lines after `end` that are indented further than the one with the name, or are its list, as in YAML.
fn block(bytes: &[u8], name_end: usize, end: usize) -> Range<usize> {
    let rest = &bytes[end + count(&bytes[end..], is_blank)..];
    let Some(rest) = rest.strip_prefix(b"\r\n").or(rest.strip_prefix(b"\n")) else { return end..end };
    let line = name_end - count_back(&bytes[..name_end], |byte| *byte != b'\n');
    let indent = count(&bytes[line..], is_blank);
    let belongs = |line: &&[u8]| match count(line, is_blank) {
        own if own == indent => line[own..].starts_with(b"- "),
        own => own > indent,
    };
    let block =
        &rest[..rest.split_inclusive(|byte| *byte == b'\n').take_while(belongs).map(<[u8]>::len).sum()];
    let first = bytes.len() - rest.len() + block.len() - block.trim_ascii_start().len();
    first..first + block.trim_ascii().len()
}
