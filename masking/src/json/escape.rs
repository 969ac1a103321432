//! JSON string escapes, in both directions.

use std::fmt::Write;

use super::special::next_special;

/// Appends `text` as a JSON string.
pub fn quote(text: &str, out: &mut String) {
    out.push('"');
    escape_into(text, out);
    out.push('"');
}

/// Appends `text` as the content of a JSON string, escaping only what must be.
pub(crate) fn escape_into(text: &str, out: &mut String) {
    let mut at = 0;
    loop {
        let special = next_special(text.as_bytes(), at);
        out.push_str(&text[at..special]);
        match text.as_bytes().get(special) {
            None => return,
            Some(b'"') => out.push_str("\\\""),
            Some(b'\\') => out.push_str("\\\\"),
            Some(b'\n') => out.push_str("\\n"),
            Some(b'\r') => out.push_str("\\r"),
            Some(b'\t') => out.push_str("\\t"),
            Some(control) => drop(write!(out, "\\u{control:04x}")),
        }
        at = special + 1;
    }
}

/// Resolves the escapes in a string's content. Half a surrogate pair becomes U+FFFD, and a
/// backslash that starts no escape stays.
pub(crate) fn unescape(mut raw: &str) -> String {
    let mut out = String::with_capacity(raw.len());
    while let Some(at) = raw.find('\\') {
        let (character, length) = leading_escape(&raw.as_bytes()[at..]);
        out.push_str(&raw[..at]);
        out.push(character);
        raw = &raw[at + length..];
    }
    out + raw
}

/// The character that the escape at the start of `bytes` stands for, and the escape's length.
fn leading_escape(bytes: &[u8]) -> (char, usize) {
    let simple = match bytes.get(1) {
        Some(b'b') => '\u{8}',
        Some(b'f') => '\u{c}',
        Some(b'n') => '\n',
        Some(b'r') => '\r',
        Some(b't') => '\t',
        Some(&same @ (b'"' | b'\\' | b'/')) => char::from(same),
        _ => {
            let Some(first) = code_unit(bytes) else {
                return ('\\', 1);
            };
            let units = std::iter::once(first).chain(code_unit(&bytes[6..]));
            return match char::decode_utf16(units).next() {
                Some(Ok(character)) => (character, 6 * character.len_utf16()),
                _ => (char::REPLACEMENT_CHARACTER, 6),
            };
        }
    };
    (simple, 2)
}

fn code_unit(bytes: &[u8]) -> Option<u16> {
    let digits = bytes.strip_prefix(b"\\u")?.first_chunk::<4>()?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}

/// Turns rising offsets in a decoded string into offsets in the string as it was written.
pub(crate) struct RawOffsets<'a> {
    raw: &'a [u8],
    raw_at: usize,
    decoded_at: usize,
}

impl<'a> RawOffsets<'a> {
    pub fn new(raw: &'a str) -> Self {
        RawOffsets { raw: raw.as_bytes(), raw_at: 0, decoded_at: 0 }
    }

    pub fn advance_to(&mut self, decoded: usize) -> usize {
        while self.decoded_at < decoded {
            let (written, meant) = if self.raw[self.raw_at] == b'\\' {
                let (character, length) = leading_escape(&self.raw[self.raw_at..]);
                (length, character.len_utf8())
            } else {
                (1, 1)
            };
            self.raw_at += written;
            self.decoded_at += meant;
        }
        self.raw_at
    }
}
