//! `culvert test`, `reveal` and `scan`.

mod common;

use common::Folder;
use serde_json::{Value, json};

fn with_cases() -> (Folder, Vec<String>) {
    let (folder, mut names) = (Folder::new(), Vec::new());
    for file in std::fs::read_dir("tests/cases").unwrap().map(Result::unwrap) {
        names.push(file.file_name().into_string().unwrap());
        std::fs::copy(file.path(), folder.path(&names[names.len() - 1])).unwrap();
    }
    (folder, names)
}

#[test]
fn every_case_passes() {
    let (folder, names) = with_cases();
    let cases: usize = names.iter().map(|name| folder.read(name).matches("  input: ").count()).sum();
    let outcome = folder.culvert(&format!("test {}", names.join(" ")));
    assert!(
        outcome.stdout.ends_with(&format!("\n{cases} passed, 0 failed\n")),
        "{}{}",
        outcome.stdout,
        outcome.stderr
    );
    outcome.output();
}

#[test]
fn a_failing_test_is_shown_with_its_line_and_difference_and_stops_a_run() {
    let folder = Folder::new();
    let tests = "  tests:\n    - {name: tail, format: Text, input: 电话 li@example.com, output: \"电话 [REDACTED\\n\"}\n  rules:\n";
    folder.edit("payments.yaml", "  rules:\n    - name: card", &format!("{tests}    - name: card"));
    folder.edit("payments.yaml", "required: true", "required: false");
    folder.edit("payments.yaml", "$.note", "$.line");
    let outcome = folder.culvert("test payments.yaml");
    let report = "FAILED  payments.yaml:8: MaskingRule payments-pii: tail
  expected: 电话 [REDACTED\\n
  actual:   电话 [REDACTED]
                          ^
0 passed, 1 failed
";
    assert_eq!((outcome.status, outcome.stdout.as_str()), (1, report));
    folder.culvert("validate payments.yaml").assert_fails(1, "the test `tail` fails");
    folder.culvert("run payments.yaml --input /dev/null").assert_fails(1, "the test `tail` fails");
}

#[test]
fn validate_runs_every_test_that_it_can_without_the_key_and_the_words() {
    let validate = |input: &str, output: &str| {
        let (folder, secret) = (Folder::new(), json!({"name": "absent", "key": "key"}));
        let rules = json!([
            {"name": "id", "fields": ["$.id"], "action": {"token": {}}},
            {"name": "card", "fields": ["$.cadr"]},
            {"name": "names", "fields": ["$.note"], "dictionary": {"secret": secret}},
        ]);
        let spec = json!({"tokenKey": secret, "rules": rules, "tests": [{"name": "one", "input": input, "output": output}]});
        let rule = json!({"apiVersion": "culvert.dev/v1alpha1", "kind": "MaskingRule", "metadata": {"name": "pii"}, "spec": spec});
        folder.write("rule.yaml", rule.to_string());
        folder.culvert("validate rule.yaml")
    };
    validate(r#"{"card":1}"#, r#"{"card":"[REDACTED]"}"#).assert_fails(1, "the test `one` fails");
    validate(r#"{"di":1}"#, r#"{"di":"tok1_00"}"#).assert_fails(1, "the test `one` fails");
    assert!(validate(r#"{"id":1}"#, r#"{"id":"tok1_00"}"#).stderr.contains("1 of 1 tests were run"));
    assert!(
        validate(r#"{"note":"Li"}"#, r#"{"note":"[REDACTED]"}"#).stderr.contains("0 of 1 tests were run")
    );
}

#[test]
fn a_key_that_kubectl_would_rename_is_refused_unless_it_is_quoted() {
    let folder = Folder::new();
    let validate = |key: &str| {
        folder.write(
            "words.yaml",
            format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata: {{{key}: x}}\n"),
        );
        folder.culvert("validate payments.yaml words.yaml")
    };
    for (key, other) in
        [("n", "`false`"), ("Yes", "`true`"), ("off", "`false`"), ("010", "a number"), ("1_0", "a number")]
    {
        validate(key).assert_fails(2, &format!("data.{key}: kubectl reads this key as {other}"));
        validate(&format!("'{key}'")).output();
    }
    ["nO", "10", "e1", "infinity"].into_iter().for_each(|key| drop(validate(key).output()));
}

#[test]
fn a_run_warns_of_a_misspelt_path_an_ascii_regex_and_a_file_without_a_valid_record() {
    let folder = Folder::new();
    folder.edit("payments.yaml", "[$.card.number]", "[$.card.number, $.crad.pan]");
    folder.edit("payments.yaml", r"^(\d{4})\d{10}(\w{4})$", r"^(\d{4})\d{10}(\w+)$");
    let run = |event: Value| {
        folder.write("events", event.to_string());
        folder.culvert("run payments.yaml --input events --dead-letter dead").stderr
    };
    let told = run(json!({"card": {"number": "1"}, "customer": {"residentId": "11010519491231002X"}}));
    assert!(told.contains("$.card.number is in 1") && told.contains("no record has `$.crad.pan`"), "{told}");
    assert!(
        told.contains(r"spec.rules[1].regex: `\w` takes only ASCII") && !told.contains("set aside"),
        "{told}"
    );
    assert!(run(json!({})).contains("every record was set aside"));
}

#[test]
fn any_line_ends_give_the_same_records() {
    let folder = Folder::new();
    folder.edit("payments.yaml", "required: true", "required: false");
    let events = "{\"note\":\"li@example.com\"}\n\n{\"note\":1}\n{\n{}\n";
    let outcomes = ["\n", "\r\n", "\r"].map(|end| {
        folder.write("events", events.replace('\n', end));
        (folder.culvert("run payments.yaml --input events --dead-letter dead").output(), folder.read("dead"))
    });
    assert_eq!(outcomes[0].0, "{\"note\":\"[REDACTED]\"}\n{\"note\":1}\n{}\n");
    assert!(outcomes.iter().all(|it| *it == outcomes[0]), "{outcomes:?}");
}

#[test]
fn reveal_undoes_encrypt_and_refuses_anything_else() {
    let (folder, _) = with_cases();
    folder.edit("payments.yaml", "[payments-pii]", "[actions]");
    folder.write("events", "{\"encrypt\":\"李 \\\"Wei\\\"\",\"token\":1}\n");
    let masked: Value =
        serde_json::from_str(&folder.culvert("run payments.yaml actions.yaml --input events").output())
            .unwrap();
    let reveal = |value: &str| {
        folder.write("values", format!("{value}\r\n"));
        folder.culvert("reveal actions.yaml --input values")
    };
    let encrypted = masked["encrypt"].to_string();
    assert_eq!(reveal(&encrypted).output(), "李 \"Wei\"\n");
    reveal(&encrypted.replace("(", "(AAAA")).assert_fails(1, "the value was changed");
    reveal(masked["token"].as_str().unwrap()).assert_fails(1, "a token cannot be reversed");
    folder.edit("actions.yaml", "key: 0123", "key: 3210");
    reveal(&encrypted).assert_fails(1, "another tokenKey");
}

#[test]
fn a_dictionary_of_100_000_words_works_and_is_never_quoted() {
    let folder = Folder::new();
    let write_words = |words: String| {
        folder.write("words.yaml", json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "words"}, "stringData": {"list": words}}).to_string());
    };
    folder.edit(
        "payments.yaml",
        "detect: [ChinaResidentId, PaymentCard, ChinaMobile, Email]",
        "dictionary: {secret: {name: words, key: list}}",
    );
    folder.edit("payments.yaml", "required: true", "required: false");
    folder.write("events", "{\"note\":\"zq0 zq99999 zq100000\"}\n");
    folder
        .culvert("run payments.yaml --input events")
        .assert_fails(2, "none of the files has the Secret `words`");
    let run = || folder.culvert("run payments.yaml words.yaml --input events --log debug");
    write_words((0..100_000).map(|index| format!("zq{index}\n")).collect());
    let outcome = run();
    assert!(
        outcome.stderr.contains("payments-pii/free-text matched in 1 of 1") && !outcome.stderr.contains("zq")
    );
    assert!(outcome.stderr.contains("warning: the rule payments-pii/card never matched"));
    assert_eq!(outcome.output(), "{\"note\":\"[REDACTED] [REDACTED] zq100000\"}\n");

    write_words("zq,".repeat(100));
    run().assert_fails(2, "has more than 256 bytes on line 1");
    assert!(!run().stderr.contains("zq"));
    write_words("\n \n".to_owned());
    run().assert_fails(2, "has no words");
}

#[test]
fn scan_shows_no_value_and_its_draft_masks_what_it_found() {
    let folder = Folder::new();
    let event = json!({
        "pay ment": {"pan": "5555555555554444"},
        "scores": {"li@example.com": {"ip": "203.0.113.7"}},
        "body": json!({"lastName": "Wei", "note": ["ring +44 20 7946 0958 today", "ok"]}).to_string(),
        "host_name": "db",
    });
    folder.write("events", format!("{event}\n{{\n{event}\n"));
    let outcome = folder.culvert("scan --input events");
    assert!(outcome.stderr.contains("1 records were not scanned. The first is events, line 2"));
    let draft = outcome.output();
    let table = r#"# Records scanned: 2
#   Field              Found            In
#   $.body.lastName    (by its name)
#   $.body.note        Phone            2 of 4 values
#   $["pay ment"].pan  PaymentCard      2 of 2 values
#   $.scores           Email            2 keys
#   $.scores.*.ip      IpAddress        2 of 2 values
"#;
    assert!(draft.starts_with(table), "{draft}");
    folder.write("draft.yaml", &draft);
    folder.edit("payments.yaml", "[payments-pii]", "[draft]");
    let masked = folder.culvert("run payments.yaml draft.yaml --input events --dead-letter dead").output();
    for value in ["5555", "li@", "203.", "Wei", "7946"] {
        assert!(masked.contains("\"db\"") && !masked.contains(value) && !draft.contains(value), "{value}");
    }
}

#[test]
fn scan_takes_many_different_keys_for_data() {
    let folder = Folder::new();
    let name = |index: u32| index.to_string().bytes().map(|digit| char::from(digit + 49)).collect::<String>();
    folder.write(
        "events",
        (0..300)
            .map(|index| format!("{{\"by\":{{\"zq{}\":\"li@example.com\"}}}}\n", name(index)))
            .collect::<String>(),
    );
    let report = folder.culvert("scan --input events").output();
    assert!(
        report.contains("$.by.*  Email            300 of 300 values") && !report.contains("zq"),
        "{report}"
    );
}
