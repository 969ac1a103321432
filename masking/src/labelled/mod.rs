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
    let flags = memchr::memchr_iter(b'-', bytes)
        .filter(|at| matches!(bytes[at + 1..], [b'-', ..] | [b'>', b' ', ..]));
    let mut previous = 0;
    for at in memchr::memchr3_iter(b'=', b':', b'<', bytes).chain(flags) {
        if std::mem::replace(&mut previous, at) > at {
            reached.clear();
        }
        let name = match bytes[at] {
            b'<' => xml::name(text, at),
            b'-' if bytes[at + 1] == b'-' => pairs::flag(text, at),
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
                b'-' if bytes[at + 1] == b'-' => report(pairs::argument(text, name_end)),
                _ => report(pairs::value(text, at)),
            }
        }
    }
}

/// The end of each name that stands as a key may in any notation, with its key. A part of a longer name counts.
pub(crate) fn mentions<'a>(text: &'a str, keys: &'a [String]) -> impl Iterator<Item = (usize, usize)> + 'a {
    let marks = text.match_indices(['"', '\'', '\\', ':', '=']).map(|(at, _)| text[..at].trim_end());
    marks.flat_map(move |name| {
        let is_named = move |key: &usize| {
            before_name(name, &keys[*key])
                .is_some_and(|it| !it.ends_with(|c: char| c.is_ascii_alphanumeric()))
        };
        (0..keys.len()).filter(is_named).map(|key| (name.len(), key))
    })
}

/// Whether a whole name with this key ends `text`. `db.password` ends in `password`, and `db_password` does not.
pub(crate) fn ends_in_name(text: &str, key: &str) -> bool {
    let is_in_word = |it: char| it.is_alphanumeric() && !is_unspaced(it) || it == '_';
    before_name(text, key).is_some_and(|before| {
        // Java's `-Dname=value`
        let before = before.strip_suffix("-D").unwrap_or(before);
        key.starts_with(is_unspaced) || !before.strip_suffix('-').unwrap_or(before).ends_with(is_in_word)
    })
}

fn before_name<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let (mut wanted, mut characters, mut joiners) = (key.chars().rev().peekable(), text.chars(), 0);
    while let Some(next) = wanted.peek().copied() {
        let character = characters.next_back()?;
        if is_joiner(character) && character != next && joiners < 2 {
            joiners += 1;
        } else if caseless(character).rev().all(|it| wanted.next() == Some(it)) {
            joiners = 0;
        } else {
            return None;
        }
    }
    (!key.is_empty()).then_some(characters.as_str())
}
