//! Social Security numbers of the United States. They have no check digit.

use super::Found;
use super::cue::{self, Cues, List, Names};
use super::digits::{Spacing, is_joined_to_more, run, separator};
use super::words::Words;

static CUES: Cues = Cues {
    sure: Words::new("ssn ssns social"),
    likely: Words::new("socialsecuritynumber ssnumber"),
    vague: Words::new("social"),
};

pub(super) fn at(text: &str, start: usize, names: Names, list: &List) -> Option<Found> {
    let bytes = text.as_bytes();
    let is_cued = || cue::precedes(&CUES.sure, text, start, names.own);
    let may_be_cued = || CUES.point_to(text, list.head(text, start), names);
    let (group, serial, is_sure) = match run(bytes, start) {
        9 if is_cued() => (start + 3, start + 5, true),
        9 if may_be_cued() => (start + 3, start + 5, false),
        3 => {
            let (first, first_spacing) = separator(bytes, start + 3)?;
            let group = Some(start + 3 + first).filter(|at| run(bytes, *at) == 2)?;
            let (second, second_spacing) = separator(bytes, group + 2)?;
            let serial = Some(group + 2 + second).filter(|at| run(bytes, *at) == 4)?;
            let between = [&text[start + 3..group], &text[group + 2..serial]];
            let is_whole = text.trim().len() == serial + 4 - start;
            let is_in_path = text[..start].ends_with('/') || text[serial + 4..].starts_with('/');
            // Three numbers in a row are common, so spaces need more to go on: a cue, or nothing else.
            let is_sure = between == ["-"; 2] || between == [" "; 2] && (is_whole || is_cued());
            let is_wrapped = [first_spacing, second_spacing].contains(&Spacing::Rare)
                && between.iter().any(|it| it.starts_with('-'));
            let is_plain = is_wrapped || (between == ["."; 2] || between == ["/"; 2]) && !is_in_path;
            (is_sure || is_plain || is_whole || may_be_cued()).then_some((group, serial, is_sure))?
        }
        _ => return None,
    };
    let span = start..serial + 4;
    let never_issued = matches!(&bytes[start..start + 3], b"000" | b"666" | [b'9', ..])
        || &bytes[group..group + 2] == b"00"
        || &bytes[serial..span.end] == b"0000";
    (!never_issued && !is_joined_to_more(bytes, &span)).then(|| Found::new(span, is_sure))
}
