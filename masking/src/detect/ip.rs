//! IPv4 and IPv6 addresses.

use std::net::{IpAddr, Ipv6Addr};
use std::ops::Range;

use super::digits::run;
use super::words::Words;
use super::{Found, cue, email};

static VERSION_CUES: Words = Words::new("version ver firmware");
/// What providers put before the address in a host's name.
static HOST_PREFIXES: Words = Words::new("ip ec2 dhcp host pool static dynamic cpe client");
static PRIVATE_ENDINGS: Words = Words::new("internal local localdomain lan home corp svc pod");
/// With an IPv4 tail, and a label or port on each side.
const LONGEST_V6: usize = 64;
const LONGEST_HOST: usize = 253;

pub(super) fn v4_at(text: &str, start: usize, name: &str) -> Option<Found> {
    let (bytes, mut end) = (text.as_bytes(), start);
    let separator = *bytes.get(start + run(bytes, start)).filter(|byte| matches!(byte, b'.' | b'-'))?;
    for octet in 0..4 {
        if octet > 0 {
            end += bytes.get(end).filter(|byte| **byte == separator).map(|_| 1)?;
        }
        let length = Some(run(bytes, end)).filter(|length| (1..=3).contains(length))?;
        text[end..end + length].parse::<u8>().ok()?;
        end += length;
    }
    let goes_on = |at: usize| bytes.get(at) == Some(&separator) && run(bytes, at + 1) > 0;
    if separator == b'-' {
        return (!goes_on(end) && is_in_host_name(text, start..end)).then_some(Found::Likely(start..end));
    } else if matches!(bytes[..start], [.., b'0'..=b'9', b'.']) || is_version(text, start..end, name) {
        return None;
    } else if !goes_on(end) {
        return Some(Found::Sure(start..end));
    }
    // As tcpdump and BSD's netstat write a port. An OID starts with 0, 1 or 2, and a phone with 0.
    let port = &text[end + 1..][..run(bytes, end + 1)];
    let is_oid = text[start..].starts_with('0')
        || ["1.2.", "1.3.", "2.5.", "2.16."].iter().any(|it| text[start..].starts_with(it));
    let is_port = port.parse::<u16>().is_ok_and(|port| port >= 20) && !goes_on(end + 1 + port.len());
    (is_port && !is_oid).then_some(Found::Likely(start..end))
}

/// As in `dhcp-203-0-113-7.example.net` and `ip-10-0-0-7`.
fn is_in_host_name(text: &str, span: Range<usize>) -> bool {
    let prefix = cue::words(&text[text.ceil_char_boundary(span.start.saturating_sub(16))..span.start]).next();
    let is_tied = text[..span.start].ends_with('-')
        && prefix.is_some_and(|it| it.bytes().all(|it| it.is_ascii_digit()));
    let rest = &text[span.end..text.floor_char_boundary(span.end + LONGEST_HOST)];
    let host = rest
        .split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '.' | '-'))
        .next()
        .unwrap_or_default();
    let labels = Vec::from_iter(host.trim_end_matches('.').split('.').skip(1));
    let has_domain = labels
        .last()
        .is_some_and(|last| labels.len() > 1 && email::is_top_level(last) || PRIVATE_ENDINGS.has(last));
    let has_prefix = !text[..span.start].ends_with(' ') && prefix.is_some_and(|it| HOST_PREFIXES.has(it));
    !is_tied && (has_domain || has_prefix)
}

/// As in `v1.2.3.4`, `version 1.2.3.4` and a user agent's `Chrome/120.0.0.0`.
fn is_version(text: &str, span: Range<usize>, name: &str) -> bool {
    let before = &text[..span.start];
    let last_word =
        |text: &str| text.bytes().rev().take(32).take_while(u8::is_ascii_alphabetic).collect::<Vec<_>>();
    let is_product = |before: &str| {
        let word = last_word(before);
        // Java writes a host as `Kafka/203.0.113.7`, often with a port.
        let is_agent = || {
            text[span.clone()].ends_with(".0")
                || text[text.ceil_char_boundary(span.start.saturating_sub(512))..span.start]
                    .contains("Mozilla/")
        };
        matches!(word[..], [b'a'..=b'z', .., b'A'..=b'Z'])
            && !before[..before.len() - word.len()].ends_with('/')
            && !matches!(text.as_bytes()[span.end..], [b':', b'0'..=b'9', ..])
            && is_agent()
    };
    last_word(before).eq_ignore_ascii_case(b"v")
        || before.strip_suffix('/').is_some_and(is_product)
        || !before.ends_with(" at ")
            && !before.ends_with(" on ")
            && cue::precedes(&VERSION_CUES, text, span.start, name)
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
        let octets =
            address.split(['.', '-']).map(|octet| octet.parse::<u8>().unwrap_or_default().to_string());
        octets.collect::<Vec<_>>().join(".")
    };
    address.parse::<IpAddr>().map_or_else(|_| without_zeros(), |it| it.to_canonical().to_string())
}
