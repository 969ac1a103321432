//! Social Security numbers of the United States. They have no check digit.

use std::ops::Range;

use super::cue;
use super::digits::{is_joined_to_more, run};

const CUES: [&str; 3] = ["ssn", "ssns", "social"];

pub(super) fn at(text: &str, start: usize, name: &str) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    let (area, group, serial, end) = match (run(bytes, start), bytes.get(start + 3)) {
        (9, _) if cue::precedes(&CUES, text, start, name) => (start, start + 3, start + 5, start + 9),
        (3, Some(separator @ (b'-' | b' '))) => {
            let grouped = run(bytes, start + 4) == 2
                && bytes.get(start + 6) == Some(separator)
                && run(bytes, start + 7) == 4;
            // Three numbers in a row are common, so spaces need more to go on: a cue, or nothing else.
            let meant =
                || *separator == b'-' || text.trim().len() == 11 || cue::precedes(&CUES, text, start, name);
            (grouped && meant()).then_some((start, start + 4, start + 7, start + 11))?
        }
        _ => return None,
    };
    let never_issued = matches!(&bytes[area..area + 3], b"000" | b"666" | [b'9', ..])
        || &bytes[group..group + 2] == b"00"
        || &bytes[serial..end] == b"0000";
    (!never_issued && !is_joined_to_more(bytes, &(start..end))).then_some(start..end)
}
