//! Reads and writes JSON in place, as spans of the text it came in.

mod cursor;
mod escape;
mod layout;
mod picker;
mod prefix;
mod special;

pub(crate) use cursor::{Cursor, KnownName, Malformed, Token};
pub use escape::quote;
pub(crate) use escape::{RawOffsets, escape_into, unescape};
pub(crate) use layout::Layout;
pub use picker::Picker;
pub(crate) use special::{leading_digits, next_special};

use crate::Rejection;

/// A string as it is written, without its quotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawStr<'a> {
    pub raw: &'a str,
    pub escaped: bool,
}

impl<'a> RawStr<'a> {
    /// The string that the valid value `json` is, if it is one.
    #[inline]
    pub fn of(json: &'a str) -> Option<RawStr<'a>> {
        let raw = json.strip_prefix('"')?.strip_suffix('"')?;
        Some(RawStr { raw, escaped: next_special(json.as_bytes(), 1) <= raw.len() })
    }

    #[inline]
    pub fn decode(self) -> std::borrow::Cow<'a, str> {
        if self.escaped { unescape(self.raw).into() } else { self.raw.into() }
    }
}

/// Validates `text` and calls `visit` with the name and the text of each member of its object.
/// Returns false, having visited nothing, if it is valid JSON of another kind.
pub fn members<'a>(text: &'a str, mut visit: impl FnMut(RawStr<'a>, &'a str)) -> Result<bool, Rejection> {
    container(text, b'{', b'}', |cursor| {
        let name = cursor.name()?;
        visit(name.as_raw(text), cursor.take_value(1)?);
        Ok(())
    })
}

pub fn is_number(text: &str) -> bool {
    let mut cursor = Cursor::new(text);
    cursor.scalar(b'0').is_ok() && cursor.at == text.len()
}

/// As [`members`], for the elements of an array.
pub fn elements<'a>(text: &'a str, mut visit: impl FnMut(&'a str)) -> Result<bool, Rejection> {
    container(text, b'[', b']', |cursor| {
        visit(cursor.take_value(1)?);
        Ok(())
    })
}

/// Appends `text` without the white space between its tokens.
pub fn compact(text: &str, out: &mut String) {
    let (mut in_string, mut is_escaped) = (false, false);
    out.extend(text.chars().filter(|character| {
        in_string ^= *character == '"' && !is_escaped;
        is_escaped = *character == '\\' && !is_escaped;
        in_string || !character.is_ascii_whitespace()
    }));
}

fn container<'a>(
    text: &'a str,
    open: u8,
    close: u8,
    mut item: impl FnMut(&mut Cursor<'a>) -> Result<(), Malformed>,
) -> Result<bool, Rejection> {
    let mut cursor = Cursor::new(text);
    let found = cursor.peek()? == open;
    if found {
        let mut more = cursor.open(close, 0)?;
        while more {
            item(&mut cursor)?;
            more = cursor.next_item(close)?;
        }
    } else {
        cursor.skip_value(0)?;
    }
    cursor.finish()?;
    Ok(found)
}

/// Whether `text` starts like an object or array, perhaps inside further layers of quoting.
#[inline]
pub(crate) fn looks_like_json(text: &str) -> bool {
    match text.trim_ascii_start().as_bytes() {
        [b'{' | b'[', ..] => true,
        [b'"', rest @ ..] => matches!(rest.trim_ascii_start(), [b'{' | b'[' | b'\\', ..]),
        _ => false,
    }
}
