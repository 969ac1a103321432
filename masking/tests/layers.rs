//! Values under arbitrary layers of encoding.

mod common;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use common::{mask, masker, spec};
use culvert_masking::{Action, Detector, Dictionary, Find, Masker, Rule, RuleSpec, TokenKey};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

const DETECTED: [&str; 6] = [
    "5555555555554444",
    "13912345678",
    "li.wei@example.com",
    "123-45-6709",
    "203.0.113.7",
    "+44 20 7946 0958",
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layer {
    Url,
    Html,
    Unicode,
    Base64,
    UrlSafeBase64,
}

impl Layer {
    /// An escape is used where it must be, and where the bits of `dice` say.
    fn write(self, text: &str, dice: u64) -> String {
        let escaped = |escape: fn(char) -> String| {
            let spell = |(at, it): (usize, char)| {
                if it.is_ascii_alphanumeric() && dice >> (at % 64) & 7 > 0 { it.into() } else { escape(it) }
            };
            text.chars().enumerate().map(spell).collect()
        };
        match self {
            Layer::Url => escaped(|it| it.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect()),
            Layer::Html => escaped(|it| format!("&#{};", u32::from(it))),
            Layer::Unicode => escaped(|it| format!("\\u{:04x}", u32::from(it))),
            Layer::Base64 => BASE64_STANDARD.encode(text),
            Layer::UrlSafeBase64 => BASE64_URL_SAFE_NO_PAD.encode(text),
        }
    }
}

fn escapes() -> impl Strategy<Value = Vec<Layer>> {
    prop::collection::vec(select(vec![Layer::Url, Layer::Html, Layer::Unicode]), 0..4)
}

fn written(layers: &[Layer], text: &str, dice: u64) -> String {
    layers.iter().fold(text.to_owned(), |text, layer| layer.write(&text, dice))
}

fn masked(masker: &mut Masker, text: &str) -> String {
    serde_json::from_str(&mask(masker, json!(text).to_string()).unwrap()).unwrap()
}

/// A text's start, the value that [`all_rules`] hide in it, and its end.
fn cases() -> impl Strategy<Value = [&'static str; 3]> {
    let detected =
        (select(vec!["", "to ", "手机号", "a="]), select(&DETECTED[..]), select(vec!["", " ok", "号"]));
    let others = select(vec![
        ["by ", "José Núñez", "."],
        ["u=1&password=", "s3 cr3t", "&a=2"],
        ["<Password>", "s3", "</Password>"],
    ]);
    prop_oneof![3 => detected.prop_map(<[_; 3]>::from), 1 => others]
}

fn all_rules() -> Masker {
    culvert_masking::use_vectors(true);
    let words = Find::Dictionary(Dictionary::parse("José Núñez".as_bytes()).unwrap());
    let specs = [
        spec(&[], Find::Detect(Detector::ALL.into())),
        spec(&[], words),
        spec(&["$..password"], Find::WholeValue),
    ];
    Masker::new(specs.map(|spec| Rule::compile(spec).unwrap()).into(), &[])
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Config::default() })]

    #[test]
    fn under_any_escapes_the_value_goes_and_all_else_stays(parts in cases(), layers in escapes(), dice: u64) {
        let [start, value, end] = parts.map(|part| written(&layers, part, dice));
        prop_assert_eq!(masked(&mut all_rules(), &format!("{start}{value}{end}")), format!("{start}#{end}"));
    }

    #[test]
    fn base64_decodes_to_the_masked_text(
        parts in cases(), inner in escapes(), outer in prop::collection::vec(select(vec![Layer::Base64, Layer::UrlSafeBase64]), 1..4), dice: u64
    ) {
        let [start, value, end] = parts.map(|part| written(&inner, part, dice));
        let mut text = masked(&mut all_rules(), &written(&outer, &format!("{start}{value}{end}"), dice));
        for _ in &outer {
            let plain = text.trim_end_matches('=').replace('+', "-").replace('/', "_");
            text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(plain).unwrap()).unwrap();
        }
        prop_assert_eq!(text, format!("{start}#{end}"));
    }

    #[test]
    fn hex_goes_whole(parts in cases(), inner in escapes(), dice: u64) {
        let dump = hex::encode(written(&inner, &parts.concat(), dice));
        prop_assert_eq!(masked(&mut all_rules(), &format!("got {dump}.")), "got #.");
    }

    #[test]
    fn a_number_has_one_token_under_any_escapes(value in select(&DETECTED[..]), layers in escapes(), dice: u64) {
        prop_assume!(!value.contains('@'));
        let action = Action::Token(TokenKey::new(&[1; 32]).unwrap().tokenizer("").into());
        let rule = Rule::compile(RuleSpec { action, ..spec(&[], Find::Detect(Detector::ALL.into())) });
        let masker = &mut Masker::new(vec![rule.unwrap()], &[]);
        prop_assert_eq!(masked(masker, &written(&layers, value, dice)), masked(masker, value));
    }

    #[test]
    fn text_without_a_value_keeps_its_bytes(text in "[a-zA-Z &%;#\\\\=/+é王]{0,40}", layers in escapes(), dice: u64) {
        let text = written(&layers, &text, dice);
        prop_assert_eq!(masked(&mut masker(&[], Find::Detect(vec![Detector::PaymentCard])), &text), text);
    }
}
