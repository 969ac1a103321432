//! The one-pass reader, against a tree parser and a public corpus.

mod common;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use common::{mask, masker};
use culvert_masking::{Detector, Find, Masker};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

const CARD: &str = "5555555555554444";

/// One reads every value, and the other steps over nearly all.
fn both_paths() -> [Masker; 2] {
    [masker(&[], Find::Detect(Detector::ALL.into())), masker(&["$.absent"], Find::WholeValue)]
}

#[test]
fn json_test_suite_is_accepted_unchanged_or_rejected_as_it_says() {
    let Ok(corpus) = std::fs::read_to_string("../../shared/data/jsontestsuite_y_n.jsonl") else {
        return eprintln!("skipped: ../shared/data is absent");
    };
    for line in corpus.lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let (name, text) = (
            case["name"].as_str().unwrap(),
            BASE64_STANDARD.decode(case["base64"].as_str().unwrap()).unwrap(),
        );
        for masker in &mut both_paths() {
            assert_eq!(
                mask(masker, &text).ok().map(String::into_bytes),
                name.starts_with("y_").then(|| text.clone()),
                "{name}"
            );
        }
    }
}

/// Trees in which `secret` and a card number turn up anywhere, also in JSON inside strings.
fn trees() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i16>().prop_map(Value::from),
        "t[a-z\"\\\\\n/é😀 ]{0,12}".prop_map(Value::from),
        "t[\n😀é]{0,9}".prop_map(|before| json!(format!("{before} {CARD}\t{before}"))),
    ];
    leaf.prop_recursive(5, 40, 5, |inner| {
        let names = prop::sample::select(vec!["secret", "SECRET", "a", "b\"", "é"]);
        let members = prop::collection::vec((names, inner.clone()), 0..5);
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            members.prop_map(Value::from_iter),
            inner.prop_map(|inner| json!(json!({"secret": inner, "a": CARD}).to_string())),
        ]
    })
}

/// What masking means, on a tree. `covered` is whether a `secret` lies above.
fn model(value: &Value, covered: bool, leaf: &impl Fn(&str, bool) -> Option<String>) -> Value {
    let changed = |text: &str| leaf(text, covered).map_or(value.clone(), Value::from);
    match value {
        Value::Null => Value::Null,
        Value::Array(items) => items.iter().map(|item| model(item, covered, leaf)).collect(),
        Value::Object(members) => {
            let member = |(name, item): (&String, _)| {
                (name.clone(), model(item, covered || name.eq_ignore_ascii_case("secret"), leaf))
            };
            members.iter().map(member).collect()
        }
        Value::String(text) if text.starts_with('{') && leaf("", covered).is_none() => {
            json!(model(&serde_json::from_str(text).unwrap(), covered, leaf).to_string())
        }
        Value::String(text) => changed(text),
        other => changed(&other.to_string()),
    }
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_field_rule_gives_the_bytes_that_masking_a_tree_gives(tree in trees()) {
        let expected = model(&tree, false, &|_, covered| covered.then(|| "#".to_owned()));
        let masked = mask(&mut masker(&["$..secret"], Find::WholeValue), format!("{tree:#}").as_bytes());
        prop_assert_eq!(masked, Ok(format!("{expected:#}")));
    }

    #[test]
    fn a_detector_gives_the_bytes_that_masking_a_tree_gives(tree in trees()) {
        let expected = model(&tree, false, &|text, _| text.contains(CARD).then(|| text.replace(CARD, "#")));
        prop_assert_eq!(mask(&mut both_paths()[0], tree.to_string().as_bytes()), Ok(expected.to_string()));
    }

    #[test]
    fn damaged_json_is_refused_when_a_tree_parser_refuses_it(
        tree in trees(),
        at in any::<prop::sample::Index>(),
        byte in prop::sample::select(b"{}[]\",:\\0-.eu \n\x01\xff".to_vec()),
    ) {
        let mut text = tree.to_string().into_bytes();
        *at.get_mut(&mut text) = byte;
        let valid = str::from_utf8(&text).is_ok_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok());
        for masker in &mut both_paths() {
            prop_assert_eq!(mask(masker, &text).is_ok(), valid);
        }
    }
}
