//! E-mail addresses, found outwards from each `@`.

use std::ops::Range;

use super::is_spaced_letter;

pub(super) fn find(text: &str, found: &mut impl FnMut(Range<usize>)) {
    for at in memchr::memchr_iter(b'@', text.as_bytes()) {
        let local = local_part(&text[..at]);
        if let Some(domain) = domain(&text[at + 1..]).filter(|_| !local.is_empty()) {
            found(at - local.len()..at + 1 + domain.len());
        }
    }
}

fn is_letter_or_digit(character: char) -> bool {
    character.is_ascii_digit() || is_spaced_letter(character) || matches!(character, '\u{300}'..='\u{36f}')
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
