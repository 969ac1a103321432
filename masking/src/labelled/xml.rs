//! Elements of XML or HTML in a text, which need not be well-formed. Attributes are pairs.

use std::ops::Range;

use memchr::{memchr, memchr2, memmem};

use super::Quoting;

const CDATA: [&str; 2] = ["<![CDATA[", "]]>"];

/// Where the name of a start tag at `at` ends.
pub(super) fn name(text: &str, at: usize) -> Option<(usize, Quoting)> {
    let rest = text[at + 1..].trim_start_matches(|c: char| c.is_alphanumeric() || "_-.:".contains(c));
    let end = text.len() - rest.len();
    (end > at + 1 && rest.starts_with(['>', '/', ' ', '\t', '\r', '\n'])).then_some((end, Quoting::Bare))
}

/// The content of the element with the name at `name`, or its attributes' values if it has none.
pub(super) fn values(text: &str, name: Range<usize>, found: &mut impl FnMut(Range<usize>)) {
    let Some((tag_end, attributes)) = rest_of_tag(text, name.end) else { return };
    let end = if text[..tag_end].ends_with("/>") { tag_end } else { content_end(text, &text[name], tag_end) };
    let content = text[tag_end..end].trim_start();
    let (start, content) = (end - content.len(), content.trim_end());
    match content.strip_prefix(CDATA[0]).and_then(|it| it.strip_suffix(CDATA[1])) {
        Some(inner) if !inner.contains(CDATA[1]) => {
            found(start + CDATA[0].len()..start + CDATA[0].len() + inner.len())
        }
        _ if content.is_empty() => attributes.into_iter().for_each(found),
        _ => found(start..start + content.len()),
    }
}

/// Where a tag ends, and its attributes' values. No tag holds a `<`.
fn rest_of_tag(text: &str, mut at: usize) -> Option<(usize, Vec<Range<usize>>)> {
    let (bytes, mut values) = (text.as_bytes(), Vec::new());
    loop {
        let next = at + bytes[at..].iter().position(|byte| b"<>\"'".contains(byte))?;
        match bytes[next] {
            b'>' => return Some((next + 1, values)),
            b'<' => return None,
            quote => {
                let end = next + 1 + memchr2(quote, b'<', &bytes[next + 1..])?;
                if bytes[end] == b'<' {
                    return None;
                } else if !text[at..next].contains("xmlns") && !text[at..next].contains("xsi:") {
                    values.push(next + 1..end);
                }
                at = end + 1;
            }
        }
    }
}

/// An element that is not closed takes all the rest.
fn content_end(text: &str, own: &str, mut at: usize) -> usize {
    let (bytes, mut depth) = (text.as_bytes(), 0_usize);
    let is_own =
        |at: usize| name(text, at).is_some_and(|(end, _)| text[at + 1..end].eq_ignore_ascii_case(own));
    while let Some(tag) = memchr(b'<', &bytes[at..]).map(|it| at + it) {
        at = tag + 1;
        if text[tag..].starts_with(CDATA[0]) {
            at = memmem::find(&bytes[tag..], CDATA[1].as_bytes()).map_or(text.len(), |it| tag + it);
        } else if text[at..].starts_with('/') && is_own(at) {
            let Some(outer) = depth.checked_sub(1) else { return tag };
            depth = outer;
        } else if is_own(tag) && rest_of_tag(text, at).is_some_and(|(end, _)| !text[..end].ends_with("/>")) {
            depth += 1;
        }
    }
    text.len()
}
