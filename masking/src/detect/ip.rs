//! IPv4 and IPv6 addresses.

use std::net::{IpAddr, Ipv6Addr};
use std::ops::Range;

use super::cue;
use super::digits::run;

const VERSION_CUES: [&str; 3] = ["version", "ver", "firmware"];
/// With an IPv4 tail, and a label or port on each side.
const LONGEST_V6: usize = 64;

pub(super) fn v4_at(text: &str, start: usize, name: &str) -> Option<Range<usize>> {
    let (bytes, mut end) = (text.as_bytes(), start);
    for octet in 0..4 {
        if octet > 0 {
            end += bytes.get(end).filter(|byte| **byte == b'.').map(|_| 1)?;
        }
        let length = Some(run(bytes, end)).filter(|length| (1..=3).contains(length))?;
        text[end..end + length].parse::<u8>().ok()?;
        end += length;
    }
    let has_more_parts =
        matches!(bytes[..start], [.., b'0'..=b'9', b'.']) || matches!(bytes[end..], [b'.', b'0'..=b'9', ..]);
    (!has_more_parts && !is_version(text, start, name)).then_some(start..end)
}

/// As in `v1.2.3.4`, `version 1.2.3.4` and a user agent's `Chrome/120.0.0.0`.
fn is_version(text: &str, start: usize, name: &str) -> bool {
    let before = &text[..start];
    let last_word =
        |text: &str| text.bytes().rev().take(32).take_while(u8::is_ascii_alphabetic).collect::<Vec<_>>();
    let is_product = |before: &str| {
        let word = last_word(before);
        matches!(word[..], [b'a'..=b'z', .., b'A'..=b'Z'])
            && !before[..before.len() - word.len()].ends_with('/')
    };
    last_word(before).eq_ignore_ascii_case(b"v")
        || before.strip_suffix('/').is_some_and(is_product)
        || !before.ends_with(" at ")
            && !before.ends_with(" on ")
            && cue::precedes(&VERSION_CUES, text, start, name)
}

pub(super) fn find_v6(text: &str, found: &mut impl FnMut(Range<usize>)) {
    let (bytes, mut end) = (text.as_bytes(), 0);
    let belongs = |byte: &&u8| byte.is_ascii_hexdigit() || matches!(byte, b':' | b'.');
    while let Some(colon) = memchr::memchr(b':', &bytes[end..]).map(|at| end + at) {
        let start = colon - bytes[..colon].iter().rev().take_while(belongs).count();
        end = colon + bytes[colon..].iter().take_while(belongs).count();
        let run = text[start..end].trim_end_matches('.');
        if run.len() > LONGEST_V6 || run.matches(':').count() < 2 {
            continue;
        }
        // A label may lead up to it, as in `src:2001:db8::1`, and a port or a word may follow it.
        let starts = [start + run.len() - run.trim_start_matches('.').len(), colon + 1];
        let ends = [Some(run.len()), run.rfind(':'), run.rfind('.')].map(|length| Some(start + length?));
        let spans =
            starts.into_iter().flat_map(|start| ends.into_iter().flatten().map(move |end| start..end));
        spans.filter(|span| is_v6(text, span)).take(1).for_each(&mut *found);
    }
}

fn is_v6(text: &str, span: &Range<usize>) -> bool {
    let Some(address) = text.get(span.clone()) else { return false };
    let touches = |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    // `Face::add` and a fingerprint's pairs of digits would parse too.
    let has_number = |group: &str| matches!(group.as_bytes(), [b'0'..=b'9', _, _, ..] | [b'f' | b'F', b'c'..=b'f' | b'C'..=b'F', _, _]);
    (address == "::1" || address.split(':').any(has_number))
        && !touches(text.as_bytes()[..span.start].last())
        && !touches(text.as_bytes().get(span.end))
        && address.parse::<Ipv6Addr>().is_ok()
}

pub(super) fn normal_form(address: &str) -> String {
    let without_zeros = || {
        let octets = address.split('.').map(|octet| octet.parse::<u8>().unwrap_or_default().to_string());
        octets.collect::<Vec<_>>().join(".")
    };
    address.parse::<IpAddr>().map_or_else(|_| without_zeros(), |it| it.to_canonical().to_string())
}
