//! E-mail addresses, found outwards from each `@`.

use std::ops::Range;

use super::words::Words;
use crate::view::{Folded, escape, fold, is_accent, is_spaced_letter, is_unspaced, variant};

const LONGEST_DOMAIN: usize = 253;
/// Of a top-level domain in a script without spaces, in characters.
const LONGEST_ENDING: usize = 6;
/// Any other ending that is no top-level domain may be an address's on a private network, or mistyped.
static FILE_ENDINGS: Words = Words::new(
    "png jpg jpeg gif svg webp avif ico bmp css js mjs cjs ts tsx jsx json html xml yaml \
    yml txt log pdf jar tgz gz tar whl wasm woff ttf",
);
static UNIT_ENDINGS: Words = Words::new("service socket timer mount automount slice scope path device swap");

pub(super) fn find(text: &str, found: &mut impl FnMut(Range<usize>)) {
    for at in memchr::memchr_iter(b'@', text.as_bytes()) {
        let (local, after) = (local_part(&text[..at]), &text[at + 1..]);
        let domain = domain(after).or_else(|| unspaced_domain(after));
        if let Some(domain) = domain.filter(|domain| !local.is_empty() && !is_another_name(domain)) {
            found(at - local.len()..at + 1 + domain.len());
        }
    }
}

pub(crate) fn is_address(text: &str) -> bool {
    let mut is_whole = false;
    find(text, &mut |span| is_whole |= span.len() == text.len());
    is_whole
}

/// A `%` may belong to an address. So if it reads as one with only its punctuation decoded, the rest stays.
pub(super) fn normal_form(address: &str) -> String {
    let punctuation = Folded::by(address, |at| match address.as_bytes()[at..] {
        [b'%', b'2', b'5', ..] => Some((3, Some('%'))),
        [b'%', b'0'..=b'7', ..] => {
            escape(address, at).filter(|(_, it)| it.is_some_and(|it| it.is_ascii_punctuation()))
        }
        _ => variant(address.get(at..)?),
    });
    let spelled = punctuation.as_ref().map_or(address, |folded| &folded.text);
    if is_address(spelled) { spelled.to_lowercase() } else { fold(address).to_lowercase() }
}

fn is_letter_or_digit(character: char) -> bool {
    character.is_ascii_digit() || is_spaced_letter(character) || is_accent(character)
}

fn local_part(before: &str) -> &str {
    let ending = |belongs: fn(char) -> bool| &before[before.trim_end_matches(belongs).len()..];
    match ending(|c| is_letter_or_digit(c) || matches!(c, '.' | '_' | '%' | '+' | '-' | '\'')) {
        // Nothing marks where a name in an unspaced script starts, so its whole run is taken.
        "" => ending(char::is_alphanumeric),
        local => local.trim_start_matches(['.', '\'']),
    }
}

/// Each label at the start of `text` but the first, with its place.
fn later_labels(text: &str, belongs: fn(char) -> bool) -> impl Iterator<Item = (usize, &str)> {
    let rest = text.trim_start_matches(|c| belongs(c) || matches!(c, '.' | '-' | '_'));
    let labels = text[..text.len() - rest.len()].split('.').take_while(|label| !label.is_empty());
    labels.scan(0, |start, label| Some((std::mem::replace(start, *start + label.len() + 1), label))).skip(1)
}

/// The labels at the start of `after`, up to the last one that can be a top-level domain.
fn domain(after: &str) -> Option<&str> {
    let ends = later_labels(after, is_letter_or_digit).filter_map(|(start, label)| {
        let is_punycode = label.get(..4).is_some_and(|it| it.eq_ignore_ascii_case("xn--"));
        let letters = label.len() - label.trim_start_matches(char::is_alphabetic).len();
        (letters >= 2)
            .then_some(start + if is_punycode { label.trim_end_matches(['-', '_']).len() } else { letters })
    });
    ends.last().map(|end| &after[..end])
}

/// Text may go on right after it, so it ends with the last top-level domain that is known.
fn unspaced_domain(after: &str) -> Option<&str> {
    let after = &after[..after.floor_char_boundary(LONGEST_DOMAIN)];
    let ends = later_labels(after, char::is_alphanumeric).filter_map(|(start, label)| {
        let latin = label.len() - label.trim_start_matches(|c| !is_unspaced(c)).len();
        let lengths = label.char_indices().take(LONGEST_ENDING).map(|(at, c)| at + c.len_utf8());
        let lengths = lengths.filter(|_| latin == 0).chain([latin]);
        lengths.filter(|length| is_top_level(&label[..*length])).max().map(|length| start + length)
    });
    ends.last().map(|end| &after[..end])
}

pub(super) fn is_top_level(label: &str) -> bool {
    psl::suffix(label.to_lowercase().as_bytes()).is_some_and(|suffix| suffix.is_known())
}

/// As in `logo@2x.png`, `user@1000.service` and `react@18.2.0-rc.canary`.
fn is_another_name(domain: &str) -> bool {
    let ending = domain.rsplit('.').next().unwrap_or_default();
    let is_number = |label: &str| label.bytes().all(|byte| byte.is_ascii_digit());
    let is_version = || domain.split('.').take(2).all(is_number);
    // A file can be named after an address, as `mara@example.org_1.json` is.
    let may_end_one =
        |label: &str| label.split(|c: char| !c.is_alphabetic()).next().is_some_and(is_top_level);
    let is_file = domain.starts_with(|c: char| c.is_ascii_digit()) && FILE_ENDINGS.has(ending);
    (is_file || UNIT_ENDINGS.has(ending) || is_version()) && !domain.split('.').skip(1).any(may_end_one)
}
