//! E-mail addresses, found outwards from each `@`.

use std::ops::Range;

const FULL_WIDTH_AT: &str = "＠";
/// Scripts from here up are written without spaces, so their letters end an address.
const FIRST_UNSPACED: char = '\u{2e80}';

pub(super) fn find(text: &str, found: &mut impl FnMut(Range<usize>)) {
    for at in memchr::memchr2_iter(b'@', FULL_WIDTH_AT.as_bytes()[0], text.as_bytes()) {
        let rest = &text[at..];
        let Some(rest) = rest.strip_prefix('@').or(rest.strip_prefix(FULL_WIDTH_AT)) else {
            continue;
        };
        let local = local_part(&text[..at]);
        if let Some(domain) = domain(rest).filter(|_| !local.is_empty()) {
            found(at - local.len()..text.len() - rest.len() + domain.len());
        }
    }
}

fn is_letter_or_digit(character: char) -> bool {
    character < FIRST_UNSPACED && character.is_alphanumeric()
        || matches!(character, '０'..='９' | 'Ａ'..='Ｚ' | 'ａ'..='ｚ')
}

fn local_part(before: &str) -> &str {
    let ending = |belongs: fn(char) -> bool| &before[before.trim_end_matches(belongs).len()..];
    match ending(|c| is_letter_or_digit(c) || matches!(c, '.' | '_' | '%' | '+' | '-' | '\'')) {
        // Nothing marks where a name in an unspaced script starts, so its whole run is taken.
        "" => ending(char::is_alphanumeric),
        local => local.trim_start_matches(['.', '\'']),
    }
}

/// The labels at the start of `after`, up to the last one that can be a top-level domain.
fn domain(after: &str) -> Option<&str> {
    let belongs = |c| is_letter_or_digit(c) || matches!(c, '.' | '-' | '_');
    let labels = &after[..after.len() - after.trim_start_matches(belongs).len()];
    let (mut start, mut end) = (0, None);
    for label in labels.split('.').take_while(|label| !label.is_empty()) {
        let letters = label.len() - label.trim_start_matches(char::is_alphabetic).len();
        if start > 0 && letters >= 2 {
            end = Some(start + letters);
        }
        start += label.len() + 1;
    }
    end.map(|end| &labels[..end])
}
