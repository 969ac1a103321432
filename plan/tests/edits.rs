//! Which edits of a MaskingRule are sure to hide no less.

use std::collections::BTreeSet;

use culvert_crds::SecretRef;
use culvert_plan::rules::{Edit, Materials, Rules, Source};
use culvert_plan::{JobName, check_job, digest_of_bytes, read_spec};
use serde_json::{Value, json};

/// Each is a rule with no name, whose `keepOnly` and `words` stand for those of its MaskingRule.
fn only_hides_more(before: &Value, after: &Value) -> bool {
    let job = json!({
        "kafka": {"bootstrapServers": ["kafka:9092"]},
        "source": {"topics": ["in"]},
        "steps": [{"mask": {"rules": ["pii"], "recordKey": "Keep"}}],
        "sink": {"topic": "out"},
    });
    let plan =
        check_job(&JobName { namespace: "bank".into(), name: "job".into() }, &read_spec(&job).unwrap());
    let rules = |rule: &Value| {
        let (mut rule, mut materials) = (rule.as_object().unwrap().clone(), Materials::default());
        if let Some(words) = rule.remove("words") {
            let list = SecretRef { name: "words".into(), key: "list".into() };
            rule.insert("dictionary".into(), json!({"secret": list}));
            materials.insert(Source::Secret(list), words.as_str().unwrap().into());
        }
        let keep_only = rule.remove("keepOnly");
        rule.insert("name".into(), json!("rule"));
        let spec = read_spec(&json!({"rules": [rule], "keepOnly": keep_only})).unwrap();
        Rules::of(&[("pii".to_owned(), spec)].into(), &materials)
    };
    let outgrown = &BTreeSet::from([digest_of_bytes(b"a")]);
    Edit { name: "pii", plan: &plan.unwrap(), before: &rules(before), after: &rules(after), outgrown }
        .only_hides_more()
}

#[test]
fn a_wider_rule_hides_more_and_the_way_back_does_not() {
    let partial = |first: i32| json!({"action": {"partial": {"keepFirst": first, "keepLast": 4}}});
    for [before, after] in [
        [json!({"fields": ["$.a"]}), json!({"fields": ["$.b", "$.a"]})],
        [json!({"fields": ["$.a"]}), json!({})],
        [json!({"except": ["$.a"]}), json!({})],
        [json!({"detect": ["Email"]}), json!({"detect": ["Phone", "Email"]})],
        [json!({"regex": "a+"}), json!({})],
        [json!({"regex": "(a)b", "action": {"replace": "$1"}}), json!({"regex": "(a)b"})],
        [partial(6), partial(4)],
        [partial(6), json!({"action": {"remove": {}}})],
        [json!({"keepOnly": ["$.a", "$.b"]}), json!({"keepOnly": ["$.a"]})],
        [json!({}), json!({"keepOnly": ["$.a"]})],
        [json!({"words": "a"}), json!({"words": "a\nb"})],
        [json!({}), json!({"action": {"remove": {}}})],
    ] {
        assert!(only_hides_more(&before, &after) && !only_hides_more(&after, &before), "{before} to {after}");
    }
}

#[test]
fn a_part_of_a_field_that_an_allow_list_removed_is_more_than_was_shown() {
    let rule =
        |fields| json!({"fields": fields, "keepOnly": ["$.id"], "action": {"partial": {"keepLast": 4}}});
    assert!(!only_hides_more(&rule(json!(["$.a"])), &rule(json!(["$.a", "$.b"]))));
}

#[test]
fn another_path_or_requirement_is_no_sure_thing() {
    let (optional, required) = (json!({}), json!({"required": true}));
    assert!(!only_hides_more(&optional, &required) && !only_hides_more(&required, &optional));
    assert!(!only_hides_more(&json!({"fields": ["$.card"]}), &json!({"fields": ["$.cadr"]})));
}
