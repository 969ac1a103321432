//! Base64 of either alphabet, with or without padding, on one line or wrapped.

use std::ops::Range;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD};

use super::blobs::{Blob, is_of_text, text_of};

/// With its padding.
const SHORTEST: usize = 8;
/// Words and names that are shorter decode to some text by chance, so more is asked of them.
const SHORTEST_SURE: usize = 16;
/// PEM wraps at 64 characters, MIME at 76 and Ruby at 60.
const SHORTEST_WRAPPED_LINE: usize = 60;
const NO_VALUE: u8 = 0xff;

static VALUES: [u8; 256] = {
    let (mut values, mut byte) = ([NO_VALUE; 256], 0_u8);
    while byte < 128 {
        values[byte as usize] = match byte {
            b'A'..=b'Z' => byte - b'A',
            b'a'..=b'z' => byte - b'a' + 26,
            b'0'..=b'9' => byte - b'0' + 52,
            b'+' | b'-' => 62,
            b'/' | b'_' => 63,
            _ => NO_VALUE,
        };
        byte += 1;
    }
    values
};

fn value(byte: u8) -> Option<u8> {
    Some(VALUES[usize::from(byte)]).filter(|value| *value != NO_VALUE)
}

#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    is_url_safe: bool,
    is_padded: bool,
    /// Its `+`, `/` and `=` are written with `%`.
    pub(super) is_in_url: bool,
}

impl Dialect {
    fn of(text: &str, span: &Range<usize>) -> Dialect {
        let written = &text[span.clone()];
        let is_in_jwt = text[..span.start].ends_with('.') || text[span.end..].starts_with(".ey");
        let is_padded = written.ends_with('=') || written.len().is_multiple_of(4) && !is_in_jwt;
        let is_url_safe = written.contains(['-', '_']) || !is_padded && !written.contains(['+', '/', '\n']);
        Dialect { is_url_safe, is_padded: is_padded || written.contains('\n'), is_in_url: false }
    }

    pub fn encode(self, text: &str) -> String {
        let encoded = match (self.is_url_safe, self.is_padded) {
            (true, true) => BASE64_URL_SAFE.encode(text),
            (true, false) => BASE64_URL_SAFE_NO_PAD.encode(text),
            (false, true) => BASE64_STANDARD.encode(text),
            (false, false) => BASE64_STANDARD_NO_PAD.encode(text),
        };
        if self.is_in_url {
            encoded.replace('+', "%2B").replace('/', "%2F").replace('=', "%3D")
        } else {
            encoded
        }
    }
}

/// If all of `text` is base64 of text.
pub(crate) fn decode(text: &str) -> Option<String> {
    let (end, bytes) = read(text.as_bytes(), 0);
    text_of(bytes).filter(|_| end > 0 && text[end..].bytes().all(|byte| byte == b'='))
}

/// Decodes from `start` for as long as that gives text, and then goes back to the end of a word: a
/// path or a name may go on after a `/`, `+`, `-`, `_` or line break.
fn read(text: &[u8], start: usize) -> (usize, Vec<u8>) {
    let (mut bytes, mut bits, mut bit_count, mut owed) = (smallvec::SmallVec::<[u8; 64]>::new(), 0_u32, 0, 0);
    let (mut at, mut line_start, mut word_end) = (start, start, (start, 0));
    loop {
        if !text.get(at).is_some_and(u8::is_ascii_alphanumeric) {
            word_end = (at, bytes.len());
        }
        let Some(sextet) = text.get(at).and_then(|byte| value(*byte)) else {
            let (line, rest) = (at - line_start, &text[at..]);
            let is_full = line >= SHORTEST_WRAPPED_LINE && line.is_multiple_of(4);
            match rest.strip_prefix(b"\r\n").or(rest.strip_prefix(b"\n")).filter(|_| is_full) {
                Some(next @ [first, ..]) if value(*first).is_some() => at = text.len() - next.len(),
                _ => break,
            }
            line_start = at;
            continue;
        };
        (bits, bit_count, at) = (bits << 6 | u32::from(sextet), bit_count + 6, at + 1);
        if bit_count >= 8 {
            bit_count -= 8;
            let byte = (bits >> bit_count) as u8;
            // The count of the bytes that a character of UTF-8 still has to get.
            owed = match (byte.leading_ones(), owed) {
                _ if !is_of_text(byte) => break,
                (1, 1..) => owed - 1,
                (length @ (0 | 2..), 0) => length.saturating_sub(1),
                _ => break,
            };
            bytes.push(byte);
        }
    }
    let enough = word_end.0 - start + 2 >= SHORTEST;
    (word_end.0, if enough { bytes[..word_end.1].to_vec() } else { Vec::new() })
}

pub(super) fn find(text: &str, found: &mut impl FnMut(Blob)) {
    let (bytes, mut at) = (text.as_bytes(), 0);
    while let Some(mut start) = next_run(bytes, at) {
        // Tries the run's start, and then each of its words that no try has read through.
        loop {
            let (end, decoded) =
                if may_start(&bytes[start..]) { read(bytes, start) } else { (start, Vec::new()) };
            let padding = bytes[end..].iter().take(2).take_while(|byte| **byte == b'=').count();
            let span = start..end + padding;
            if !decoded.is_empty()
                && let Some(decoded) = text_of(decoded).filter(|it| is_meant(&bytes[span.clone()], it))
            {
                found(Blob { base64: Some(Dialect::of(text, &span)), span, text: decoded });
            }
            at = end + bytes[end..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
            if bytes.get(at).is_none_or(|byte| value(*byte).is_none()) {
                break;
            }
            start = at + 1;
        }
    }
}

/// Whether the first three bytes can start text, which few words pass.
#[inline]
fn may_start(text: &[u8]) -> bool {
    let Some(quad) = text.first_chunk::<4>() else { return false };
    let [_, bytes @ ..] =
        quad.iter().fold(0, |bits, it| bits << 6 | u32::from(VALUES[usize::from(*it)] & 63)).to_be_bytes();
    match bytes {
        [0..0x80, 0..0x80, last] => bytes.into_iter().all(is_of_text) && last.leading_ones() != 1,
        [0..0x80, 0xc2..=0xf4, 0x80..0xc0] | [0xc2..=0xf4, 0x80..0xc0, _] => true,
        _ => false,
    }
}

/// The start of the next run of the alphabet that is long enough, if padding is added.
#[inline]
fn next_run(bytes: &[u8], from: usize) -> Option<usize> {
    let mut length = 0;
    let last = bytes[from..].iter().position(|byte| {
        length = if VALUES[usize::from(*byte)] == NO_VALUE { 0 } else { length + 1 };
        length == SHORTEST - 2
    });
    last.map(|last| from + last + 1 - length)
}

fn is_meant(written: &[u8], text: &str) -> bool {
    let is_plain =
        |it: char| it.is_ascii_alphanumeric() || " @._-+:=".contains(it) || matches!(it, '一'..='龥');
    let is_word = || written[1..].iter().all(u8::is_ascii_lowercase);
    let ends_cleanly = || {
        let unpadded = written.iter().take_while(|byte| **byte != b'=').count();
        let spare_bits = unpadded * 6 - text.len() * 8;
        spare_bits < 6
            && value(written[unpadded - 1]).is_some_and(|last| last.trailing_zeros() as usize >= spare_bits)
    };
    match written.len() {
        _ if text.is_empty() => false,
        SHORTEST_SURE.. => true,
        SHORTEST.. => !is_word() && ends_cleanly() && (written.ends_with(b"=") || text.chars().all(is_plain)),
        _ => false,
    }
}
