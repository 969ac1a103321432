//! Whether one set of edits shows a part of a record that another hides.

use std::ops::Range;

use memchr::memmem;

use crate::edits::Edits;
use crate::keyed::without_keyed;
use crate::view::decode_base64;

/// How far ahead in a value a piece of its replacement is looked for. It keeps the work linear.
const SEARCH_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Shown,
    Replaced,
    Removed,
}

pub(crate) fn exposes(record: &str, before: &Edits, after: &Edits) -> bool {
    if before.iter().eq(after.iter()) {
        return false;
    }
    let (then, now) = (fates(record, before), fates(record, after));
    let revealed = |at: usize| then[at] != Fate::Shown && now[at] == Fate::Shown;
    runs(record).any(|run| {
        // A member that was removed, and is now masked, shows its name or a null.
        let is_value = || then[run.start] != Fate::Removed || !is_name_or_null(record, run.clone());
        run.clone().any(revealed) && is_value()
    })
}

fn is_name_or_null(record: &str, run: Range<usize>) -> bool {
    let rest = &record[run.end..record.floor_char_boundary(run.end + SEARCH_BYTES)];
    let ends_name = rest.split_once('"').is_some_and(|(_, after)| after.trim_start().starts_with(':'));
    ends_name || &record[run] == "null"
}

/// For each byte of the record. A replacement can repeat parts of what it replaces, as `$1` does.
fn fates(record: &str, edits: &Edits) -> Vec<Fate> {
    let mut fates = vec![Fate::Shown; record.len()];
    for (span, text) in edits.iter() {
        let (value, own) = (&record[span.clone()], &mut fates[span]);
        match decode_base64(value).zip(decode_base64(text)) {
            // Four characters of base64 are three bytes.
            Some((value, text)) => {
                let mut inner = vec![Fate::Replaced; value.len()];
                mark_shown(value.as_bytes(), &text, &mut inner);
                (0..)
                    .zip(own)
                    .for_each(|(at, fate)| *fate = *inner.get(at * 3 / 4).unwrap_or(&Fate::Replaced));
            }
            None => {
                own.fill(if text.is_empty() { Fate::Removed } else { Fate::Replaced });
                mark_shown(value.as_bytes(), text, own);
            }
        }
    }
    fates
}

fn mark_shown(value: &[u8], replacement: &str, fates: &mut [Fate]) {
    // Tokens and ciphertexts are random, so pieces of them would be found in a value by chance.
    let (text, mut from) = (without_keyed(replacement.trim_matches('"')), 0);
    for run in runs(&text) {
        let piece = &text.as_bytes()[run.clone()];
        let found = match run.end == text.len() && run.start > 0 {
            true => memmem::rfind(&value[from..], piece),
            false => memmem::find(&value[from..value.len().min(from + piece.len() + SEARCH_BYTES)], piece),
        };
        if let Some(at) = found {
            fates[from + at..][..piece.len()].fill(Fate::Shown);
            from += at + piece.len();
        }
    }
}

/// The stretches of digits, and those of letters.
fn runs(text: &str) -> impl Iterator<Item = Range<usize>> {
    let kind = |c: char| c.is_alphanumeric().then_some(c.is_numeric());
    let mut characters = text.char_indices().peekable();
    std::iter::from_fn(move || {
        let (start, first) = characters.find(|(_, c)| kind(*c).is_some())?;
        while characters.next_if(|(_, c)| kind(*c) == kind(first)).is_some() {}
        Some(start..characters.peek().map_or(text.len(), |(at, _)| *at))
    })
}
