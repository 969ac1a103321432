//! When two spellings are one name, for a path that errs towards masking.

use unicode_normalization::UnicodeNormalization;

/// Snake, kebab and camel case, and words with spaces, spell one name. At its ends these count, as in `_id`.
pub(crate) fn is_joiner(character: char) -> bool {
    matches!(character, '_' | '-' | ' ')
}

/// `ß` is `SS` in capitals, and Turkish has two of each `i`.
pub(crate) fn caseless(character: char) -> impl DoubleEndedIterator<Item = char> {
    let character = if character == 'İ' { 'i' } else { character };
    character.to_uppercase().flat_map(char::to_lowercase)
}

/// The same for all spellings of a name.
pub(crate) fn key(name: &str) -> String {
    let name = String::from_iter(name.trim().nfc());
    let (start, end) =
        (name.len() - name.trim_start_matches(is_joiner).len(), name.trim_end_matches(is_joiner).len());
    let kept = name.char_indices().filter(|(at, it)| !is_joiner(*it) || !(start..end).contains(at));
    kept.flat_map(|(_, character)| caseless(character)).collect()
}

/// Whether `name` has this [`key`].
#[inline]
pub(crate) fn has_key(name: &str, key: &str) -> bool {
    match (name.as_bytes(), key.as_bytes()) {
        ([first, ..], [wanted, ..]) if first.is_ascii_alphanumeric() && name.is_ascii() => {
            let last = name.trim_end().trim_end_matches(is_joiner).len();
            let bytes = name.trim_end().bytes().enumerate();
            let kept = bytes.filter(|(at, byte)| *at >= last || !is_joiner(char::from(*byte)));
            first.to_ascii_lowercase() == *wanted
                && kept.map(|(_, it)| it.to_ascii_lowercase()).eq(key.bytes())
        }
        _ => self::key(name) == key,
    }
}

pub(crate) fn same_name(one: &str, other: &str) -> bool {
    one == other || has_key(one, &key(other))
}

pub(crate) fn equal_but_for_case(one: &str, other: &str) -> bool {
    one.chars().flat_map(caseless).eq(other.chars().flat_map(caseless))
}

/// Whether it may be a path that was written as one key, such as `user.email` or `users[0][email]`.
#[inline]
pub(crate) fn is_flat(name: &str) -> bool {
    name.bytes().any(|byte| matches!(byte, b'.' | b'['))
}

/// The names and indexes of a flat key.
pub(crate) fn segments(name: &str) -> impl Iterator<Item = &str> {
    name.split(['.', '[', ']']).map(|it| it.trim_matches(['\'', '"'])).filter(|it| !it.is_empty())
}

#[test]
fn the_quick_comparison_agrees_with_the_key() {
    let names =
        ["first_name", "firstName", "FIRST-NAME", " First Name ", "_id", "id", "id_", "ID_ ", "i_d", "", "_"];
    for (one, other) in names.iter().flat_map(|one| names.iter().map(move |other| (one, other))) {
        assert_eq!(has_key(one, &key(other)), key(one) == key(other), "{one}, {other}");
    }
    assert!(
        same_name("STRASSE", "straße") && same_name("pre\u{301}nom", "PRÉNOM") && !same_name("_id", "id")
    );
}
