//! What a canary takes for the exposure of a value.

use culvert_crds::{Csv, Format, MaskingRuleSpec};
use culvert_plan::read_spec;
use culvert_plan::rules::{Materials, RuleSet};
use serde_json::{Value, json};

/// Whether `after` shows some of a card that `before` hides, in each of three kinds of record.
fn exposes(before: &Value, after: &Value) -> [bool; 3] {
    let masker = |rule: &Value| {
        let (mut rule, key) = (rule.clone(), json!({"name": "key", "key": "key"}));
        let keep_only = rule.as_object_mut().unwrap().remove("keepOnly");
        rule["name"] = json!("rule");
        rule["fields"] = rule.get("fields").cloned().unwrap_or(json!(["$.card"]));
        let spec: MaskingRuleSpec =
            read_spec(&json!({"rules": [rule], "keepOnly": keep_only, "tokenKey": key})).unwrap();
        RuleSet::masker(&[RuleSet::compile(&spec, &Materials::default().or_stand_ins(&spec)).unwrap()])
    };
    let columns = Csv { columns: Some(vec!["id".into(), "card".into()]), ..Csv::default() };
    let records = [
        (None, r#"{"id":7,"card":"4111111111111111"}"#),
        (None, r#"{"id":7,"card":4111111111111111}"#),
        (Some(Format::Csv), "7,4111111111111111"),
    ];
    records.map(|(format, record)| {
        let (format, mut maskers) =
            (culvert_plan::format(format, columns.clone()).unwrap(), [before, after].map(masker));
        maskers.iter_mut().for_each(|masker| masker.mask(&format, record, &mut String::new()).unwrap());
        maskers[1].exposes(&maskers[0], record)
    })
}

#[test]
fn a_value_that_is_shown_inside_base64_is_exposed() {
    // `li@example.com has 4111111111111111`
    const RECORD: &str = r#""bGlAZXhhbXBsZS5jb20gaGFzIDQxMTExMTExMTExMTExMTE=""#;
    let masker = |detect| {
        let spec: MaskingRuleSpec =
            read_spec(&json!({"rules": [{"name": "rule", "detect": detect}]})).unwrap();
        let mut masker = RuleSet::masker(&[RuleSet::compile(&spec, &Materials::default()).unwrap()]);
        masker.mask(&culvert_masking::Format::Json, RECORD, &mut String::new()).unwrap();
        masker
    };
    let [both, one] = [json!(["Email", "PaymentCard"]), json!(["Email"])].map(masker);
    assert!(one.exposes(&both, RECORD) && !both.exposes(&one, RECORD));
}

#[test]
fn a_looser_rule_exposes_and_a_tighter_or_equal_one_does_not() {
    let partial =
        |first: i32, last: i32| json!({"action": {"partial": {"keepFirst": first, "keepLast": last}}});
    let groups = |count: i32| json!({"regex": format!(r"^(\d{{{count}}})\d+(\d{{4}})$"), "action": {"replace": "$1XXXX$2"}});
    let hiding = ["token", "encrypt", "remove"].map(|action| json!({"action": {action: {}}}));
    let hiding = [&hiding[..], &[json!({}), json!({"fields": ["$.other"], "keepOnly": ["$.id"]})]].concat();
    // Each level shows more than the one before.
    let levels = [
        hiding,
        vec![partial(0, 4)],
        vec![partial(4, 4), groups(4)],
        vec![partial(6, 4), groups(6)],
        vec![
            json!({"fields": ["$.cadr"]}),
            json!({"fields": ["$.*"], "except": ["$.card", "$.id"]}),
            json!({"detect": ["Email"]}),
        ],
    ];
    let rules = Vec::from_iter(
        levels.iter().enumerate().flat_map(|(level, rules)| rules.iter().map(move |rule| (level, rule))),
    );
    for ((old_level, before), (new_level, after)) in
        rules.iter().flat_map(|old| rules.iter().map(move |new| (old, new)))
    {
        assert_eq!(exposes(before, after), [new_level > old_level; 3], "{before} to {after}");
    }
    assert_eq!(exposes(&partial(4, 0), &partial(0, 4)), [true; 3], "as many digits, but others");
}
