//! `./dev fuzz`. Whatever the bytes: no panic, JSON is accepted as a tree parser accepts it, and a
//! masked record is as well-formed as it came. Avro and Protobuf mean what they do to other libraries.

#![no_main]

#[path = "../tests/common/codecs.rs"]
mod codecs;

use std::cell::RefCell;

use culvert_masking::csv::{Csv, Wanted};
use culvert_masking::survey::Survey;
use culvert_masking::*;

fn rule(fields: &[&str], except: &[&str], find: Find, action: Action) -> Rule {
    let [fields, except] = [fields, except].map(|paths| paths.iter().map(ToString::to_string).collect());
    Rule::compile(RuleSpec { name: "rule".into(), fields, except, find, action, required: false }).unwrap()
}

fn maskers() -> [Masker; 3] {
    let key = TokenKey::new(&[0; 32]).unwrap();
    let detect = || Find::Detect(Detector::ALL.into());
    let words = Dictionary::parse("ab\nb c\nÉ\n张".as_bytes()).unwrap();
    let all = vec![
        rule(&[], &["$.e"], detect(), Action::Partial { keep_first: 1, keep_last: 2 }),
        rule(&[], &[], Find::Dictionary(words), Action::Remove),
        rule(&["$..r"], &[], Find::Regex(r"(\d)(x)?\w*|\b".into()), Action::Replace("$2\"$1".into())),
        rule(&["$..[?(@.k == 1)].v", "$[1]"], &[], Find::WholeValue, Action::Encrypt(key.cipher(""))),
        rule(&["$..password", "$.user.email"], &[], Find::WholeValue, Action::Replace("#".into())),
        rule(&["$..x"], &["$..x.y"], Find::WholeValue, Action::Remove),
        rule(&["$.d"], &[], Find::WholeValue, Action::Generalize(Generalization::Year)),
        rule(&["$.n"], &[], Find::WholeValue, Action::Generalize(Generalization::Bucket(7))),
    ];
    let tokens = rule(&[], &[], detect(), Action::Token(key.tokenizer("").into()));
    let kept = AllowList::compile(&["$..a".into(), "$[0]".into()]).unwrap();
    [Masker::new(all.clone(), &[]), Masker::new(all, &[kept]), Masker::new(vec![tokens], &[])]
}

thread_local!(static MASKERS: RefCell<[Masker; 3]> = RefCell::new(maskers()));

fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    codecs::agree_with_their_peers(bytes);
    let csv = Csv::new(None, None, vec!["r".into(), "d".into()]).unwrap();
    Csv::new(None, None, Vec::new())
        .unwrap()
        .read_header(bytes, &Wanted { names: vec!["r"], hides_any: true })
        .ok();
    for format in [Format::Json, Format::Text, Format::Csv(csv.clone().into())] {
        let Ok(record) = format.decode(bytes) else { continue };
        Survey::default().add(&format, &record).ok();
        MASKERS.with_borrow_mut(|maskers| {
            for masker in maskers {
                let mut out = String::new();
                match (masker.mask(&format, &record, &mut out), &format) {
                    (Ok(()), Format::Json | Format::Typed(_)) => assert!(is_json(&record) && is_json(&out)),
                    (Ok(()), Format::Csv(_)) => assert!(csv.cells(&out).is_ok()),
                    (Ok(()), Format::Text) => {}
                    (Err(Rejection::InvalidJson { .. }), _) => {
                        assert!(format == Format::Json && !is_json(&record))
                    }
                    (Err(_), _) => assert!(out.is_empty()),
                }
            }
        });
    }
});
