//! Finds the values that a text labels with a name: `name=value`, `name: value`, `--name value` and XML.

mod pairs;
mod xml;

use std::ops::Range;

use crate::names::{caseless, is_joiner};
use crate::view::is_unspaced;

pub(crate) struct Labelled {
    /// Which of the keys its name has.
    pub key: usize,
    pub name_end: usize,
    pub value: Range<usize>,
    pub quoting: Quoting,
}

/// Of a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quoting {
    Bare,
    Quoted,
    /// `"name":`, as in JSON.
    Member,
}

/// `keys` are [`crate::names::key`]s. A name inside the value of the same name is passed over, which keeps this linear.
pub(crate) fn find(text: &str, keys: &[String], mut found: impl FnMut(Labelled)) {
    let (bytes, mut reached) = (text.as_bytes(), Vec::new());
    let flags = memchr::memchr_iter(b'-', bytes).filter(|at| bytes.get(at + 1) == Some(&b'-'));
    let mut previous = 0;
    for at in memchr::memchr3_iter(b'=', b':', b'<', bytes).chain(flags) {
        if std::mem::replace(&mut previous, at) > at {
            reached.clear();
        }
        let name = match bytes[at] {
            b'<' => xml::name(text, at),
            b'-' => pairs::flag(text, at),
            _ => pairs::name(text, at),
        };
        let Some((name_end, quoting)) = name else { continue };
        for key in (0..keys.len()).filter(|key| ends_in_name(&text[..name_end], &keys[*key])) {
            reached.resize(keys.len(), 0);
            if at < reached[key] {
                continue;
            }
            let mut report = |value: Range<usize>| {
                reached[key] = value.end;
                found(Labelled { key, name_end, value, quoting });
            };
            match bytes[at] {
                b'<' => xml::values(text, at + 1..name_end, &mut report),
                b'-' => report(pairs::argument(text, name_end)),
                _ => report(pairs::value(text, at)),
            }
        }
    }
}

/// Whether a whole name with this key ends `text`. `db.password` ends in `password`, and `db_password` does not.
pub(crate) fn ends_in_name(text: &str, key: &str) -> bool {
    let (mut wanted, mut characters) = (key.chars().rev().peekable(), text.chars().rev());
    let mut joiners = 0;
    while let Some(next) = wanted.peek().copied() {
        let Some(character) = characters.next() else { return false };
        if is_joiner(character) && character != next && joiners < 2 {
            joiners += 1;
        } else if caseless(character).rev().all(|it| wanted.next() == Some(it)) {
            joiners = 0;
        } else {
            return false;
        }
    }
    let is_in_word = |it: char| it.is_alphanumeric() && !is_unspaced(it) || it == '_';
    let starts_unspaced = key.starts_with(is_unspaced);
    match (characters.next(), characters.next()) {
        _ if key.is_empty() => false,
        (Some('-'), Some(before)) => starts_unspaced || !is_in_word(before),
        (before, _) => starts_unspaced || !before.is_some_and(is_in_word),
    }
}
