//! Records at and past the limits. Work that grew faster than the record would keep these from ending.

mod common;

use common::{mask, masker};
use culvert_masking::{Detector, Dictionary, Find, MAX_DEPTH, MAX_RECORD_BYTES, Rejection};
use serde_json::json;

fn detectors() -> Find {
    Find::Detect(Detector::ALL.into())
}

#[test]
fn a_record_works_up_to_each_limit_and_is_refused_past_it() {
    let nested = |depth, value| format!("{}\"{value}\"{}", "[".repeat(depth), "]".repeat(depth));
    let padded = |length: usize| format!("\"li@example.com{}\"", " ".repeat(length - 16));
    let mut reading = masker(&[], detectors());
    assert_eq!(mask(&mut reading, nested(MAX_DEPTH, "li@example.com")), Ok(nested(MAX_DEPTH, "#")));
    assert!(mask(&mut reading, padded(MAX_RECORD_BYTES)).unwrap().starts_with("\"# "));
    for masker in &mut [reading, masker(&["$.absent"], Find::WholeValue)] {
        assert_eq!(mask(masker, nested(MAX_DEPTH + 1, "")), Err(Rejection::TooDeep));
        assert_eq!(mask(masker, json!(nested(100_000, "")).to_string()), Err(Rejection::TooDeep));
        assert_eq!(mask(masker, padded(MAX_RECORD_BYTES + 1)), Err(Rejection::TooLarge));
    }
}

#[test]
fn a_large_value_in_many_layers_of_strings_is_refused() {
    let layer = |inner: String| format!("[\"{}\"]", inner.replace('\\', r"\u005c").replace('"', r"\u0022"));
    let record = (0..12).fold(json!(["x".repeat(15 << 20)]).to_string(), |inner, _| layer(inner));
    assert_eq!(mask(&mut masker(&[], detectors()), record), Err(Rejection::TooOftenEncoded));
}

#[test]
fn text_that_repeats_one_awkward_piece_is_read_once() {
    let words = Find::Dictionary(Dictionary::parse("a\naa\na a\n张\n张张".as_bytes()).unwrap());
    let mut maskers = [
        masker(&[], detectors()),
        masker(&[], words),
        masker(&["$..ssn", "$..[?(@.a == 1)].b"], Find::WholeValue),
    ];
    let pieces = [
        "1",
        "1 ",
        "1.",
        "1:",
        "a",
        "a@",
        "%40",
        "%20",
        "a.",
        "１",
        "张",
        "+1 (",
        "DE89 ",
        "\\",
        "{\"",
        "x{\"a\":1}",
        "ssn ",
        "ssn=",
        "ssn=(",
        "ssn:,",
        "ssn: | ",
        "ssn -> ",
        " \"",
        "ssn: \"",
        "ssn:\n ",
        "<ssn>",
        "<ssn a='",
        "--ssn ",
        "]=",
        "%25",
        "\\u005c",
        "&amp;",
        "&#1",
        "YWFh",
        "YWFh/",
        "6161",
        "61 ",
        "1.2e9 ",
        "1-",
        "tel 1234567, ",
        "+6512345 ",
        "x{\"\\",
    ];
    for (piece, start) in pieces.into_iter().flat_map(|piece| [(piece, "x"), (piece, "{")]) {
        let record = json!(start.to_owned() + &piece.repeat((512 << 10) / piece.len())).to_string();
        for masker in &mut maskers {
            assert!(mask(masker, &record).is_ok(), "{piece}");
        }
    }
}

#[test]
fn escapes_are_read_up_to_their_limit_and_within_the_memory_limit() {
    let layer = |text: String, turn| {
        if turn % 2 == 0 { text.replace('&', "%26") } else { text.replace('%', "&#37;") }
    };
    let record = |layers| json!((1..layers).fold("li%40example.com".to_owned(), layer)).to_string();
    let mut masker = masker(&[], detectors());
    assert_eq!(mask(&mut masker, record(8)).unwrap(), "\"#\"");
    assert_eq!(mask(&mut masker, record(9)), Err(Rejection::TooOftenEscaped));
    masker.limit_memory(10_000);
    let invisible = "\u{ad}".repeat(2000);
    assert_eq!(mask(&mut masker, format!("\"{invisible}li@example.com\"")), Ok(format!("\"{invisible}#\"")));
    assert_eq!(mask(&mut masker, json!("%20".repeat(2000)).to_string()), Err(Rejection::TooLargeForMemory));
}

#[test]
fn many_keys_that_become_equal_are_numbered_in_one_pass() {
    let keys: serde_json::Value = (0..100_000).map(|index| (format!("u{index}@example.com"), 0)).collect();
    assert!(mask(&mut masker(&[], detectors()), keys.to_string()).unwrap().ends_with("\"#_100000\":0}"));
}

#[test]
fn a_regex_that_would_read_a_value_again_for_each_match_is_refused() {
    let digits = json!("1".repeat(1 << 20)).to_string();
    assert!(
        mask(&mut masker(&[], Find::Regex(r"\d{1,9}x|\d".into())), &digits).unwrap().starts_with("\"###")
    );
    let rereading = &mut masker(&[], Find::Regex(r"\d+x|\d".into()));
    assert_eq!(mask(rereading, &digits), Err(Rejection::TooCostly { rule: "rule".into() }));
    assert_eq!(mask(rereading, "\"12\""), Ok("\"##\"".to_owned()));
}

#[test]
fn layers_that_are_each_nearly_json_are_walked_once() {
    let layer =
        |inner: String| format!("{{\"a\":\"{}\"}} x", inner.replace('\\', r"\u005c").replace('"', r"\u0022"));
    let record = json!((0..60).fold("li@example.com".to_owned(), |inner, _| layer(inner))).to_string();
    assert!(!mask(&mut masker(&[], detectors()), record).unwrap().contains("li@"));
}

#[test]
fn a_record_with_more_matches_than_memory_is_refused_and_the_next_is_masked_whole() {
    let record = |value: serde_json::Value| json!({"A1": "x", "v": value}).to_string();
    for too_dense in [json!("A2 ".repeat(1000)), json!(vec!["A2"; 1000])] {
        let mut masker = masker(&[], Find::Regex(r"A\d".into()));
        masker.limit_memory(10_000);
        assert_eq!(mask(&mut masker, record(too_dense)), Err(Rejection::TooLargeForMemory));
        assert_eq!(mask(&mut masker, record(json!("A2"))).unwrap(), r##"{"#":"x","v":"#"}"##);
    }
}
