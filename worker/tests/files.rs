//! `culvert run` on files, and `culvert validate`.

mod common;

use std::process::Command;

use common::Folder;
use serde_json::{Value, json};

/// With `events` and their `expected` masked form.
fn payments(count: usize) -> Folder {
    let (folder, mut generator) = (Folder::new(), Command::new("python3"));
    generator.args(["../bench/payments.py", &count.to_string(), "--masked"]).arg(folder.path("expected"));
    folder.write("events", generator.output().unwrap().stdout);
    assert_eq!(folder.read("expected").lines().count(), count);
    folder
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn masking_gives_the_generators_file_byte_for_byte() {
    let folder = payments(20_000);
    assert!(folder.culvert("run payments.yaml --input events").output() == folder.read("expected"));
}

#[test]
fn threads_give_what_one_thread_gives_up_to_the_first_invalid_record() {
    let folder = payments(8_000);
    let mut events = Vec::from_iter(folder.read("events").lines().map(str::to_owned));
    [1_500, 1_501, 7_000].into_iter().for_each(|line| events[line].truncate(9));
    folder.write("events", events.join("\n"));
    for (option, status, written) in [("", 1, 1_500), (" --dead-letter invalid", 0, 7_997)] {
        let [one, three] = [1, 3].map(|threads| {
            folder.write("invalid", "");
            let ended =
                folder.culvert(&format!("run payments.yaml --input events --threads {threads}{option}"));
            (ended.status, ended.stdout, ended.stderr, folder.read("invalid"))
        });
        assert_eq!((three.0, three.1.lines().count()), (status, written));
        assert!(one == three, "{} {}", one.2, three.2);
    }
    folder.culvert("run spend.yaml --input events --threads 2").assert_fails(2, "--threads needs");
}

#[test]
fn a_file_as_an_editor_saves_it_gives_the_clean_files_result() {
    let folder = payments(3);
    let events = folder.read("events");
    for saved in [format!("\u{feff}{events}"), events.replace('\n', "\r\n\r\n"), events.trim_end().to_owned()]
    {
        folder.write("saved", saved);
        assert_eq!(folder.culvert("run payments.yaml --input saved").output(), folder.read("expected"));
    }
}

#[test]
fn an_invalid_line_ends_the_run_or_is_listed_but_is_never_shown() {
    let folder = payments(2);
    let bad = [
        r#"{"card":{"number":"5555555555554444""#,
        r#"{"cadr":{"number":"5555555555554444"}}"#,
        &"5".repeat(17 << 20),
    ];
    folder.write("events", folder.read("events").replacen('\n', &format!("\n{}\n", bad.join("\n")), 1));
    let stopped = folder.culvert("run payments.yaml --input events");
    stopped.assert_fails(1, "events, line 2: the record is not valid JSON");
    assert!(!format!("{stopped:?}").contains("55555555"));

    assert_eq!(
        folder.culvert("run payments.yaml --input events --dead-letter dead").output(),
        folder.read("expected")
    );
    let letters = lines(&folder.read("dead"));
    let listed: Vec<_> = letters.iter().map(|letter| json!([letter["line"], letter["reason"]])).collect();
    assert_eq!(json!(listed), json!([[2, "InvalidJson"], [3, "RequiredRuleUnmatched"], [4, "TooLarge"]]));
    assert!(!folder.read("dead").contains("55555555"));
}

#[test]
fn windows_close_at_the_end_and_a_late_record_is_never_lost_in_silence() {
    let folder = Folder::new();
    let event =
        |time: i64, cents: &str| format!("{{\"ts\":{time},\"account\":\"a\",\"amountCents\":{cents}}}\n");
    let events = [(59_999, "0.1"), (64_999, "7"), (0, "0.2"), (65_000, "null"), (1, "9")];
    folder.write("events", events.map(|(time, cents)| event(time, cents)).concat());
    folder.culvert("run spend.yaml --input events").assert_fails(1, "line 5: the record is late");
    assert_eq!(
        folder.culvert("run spend.yaml --input events --late late").output(),
        r#"{"windowStart":"1970-01-01T00:00:00Z","windowEnd":"1970-01-01T00:01:00Z","account":"a","payments":2,"cents":0.3}
{"windowStart":"1970-01-01T00:01:00Z","windowEnd":"1970-01-01T00:02:00Z","account":"a","payments":2,"cents":7}
"#
    );
    assert_eq!(folder.read("late"), event(1, "9"));
}

#[test]
fn a_mask_before_an_aggregate_also_covers_groups_and_late_records() {
    let folder = Folder::new();
    folder.edit("payments.yaml", "required: true", "required: false");
    folder.edit(
        "spend.yaml",
        "  steps:\n",
        "  steps:\n    - mask: {rules: [payments-pii], recordKey: Drop}\n",
    );
    folder.edit("spend.yaml", "[account]", "[card.number]");
    let event = |time| json!({"ts": time, "card": {"number": "5555555555554444"}}).to_string() + "\n";
    folder.write("events", event(200_000) + &event(0));
    let results =
        folder.culvert("run payments.yaml spend.yaml --job spend --input events --late late").output();
    assert_eq!(lines(&results)[0]["number"], "555555******4444");
    assert_eq!(lines(&folder.read("late"))[0]["card"]["number"], "555555******4444");
}

#[test]
fn a_wrong_call_changes_no_file() {
    let folder = payments(1);
    let events = folder.read("events");
    folder.culvert("run payments.yaml --input events --output ./events").assert_fails(2, "named twice");
    folder.culvert("run payments.yaml --input absent --output events").assert_fails(2, "absent");
    folder.culvert("run payments.yaml spend.yaml --input events").assert_fails(2, "payments, spend");
    folder.culvert("run payments.yaml --input events --state-dir state").assert_fails(2, "keeps no state");
    folder.culvert("run payments.yaml").assert_fails(2, "--id");
    folder.culvert("run payments.yaml --id trial").assert_fails(2, "the Secret `kafka-ca`");
    assert_eq!(folder.read("events"), events);
}

#[test]
fn validate_passes_the_examples_and_names_a_mistake() {
    let folder = Folder::new();
    assert_eq!(
        folder
            .culvert("validate customers.yaml payments.yaml spend.yaml visits.yaml word-count.yaml")
            .output(),
        ""
    );
    folder.edit("payments.yaml", "deadLetterTopic", "deadletterTopic");
    let cause = "payments.yaml:48: StreamJob payments: spec.sink.deadletterTopic: unknown field; did you mean `deadLetterTopic`?";
    folder.culvert("validate payments.yaml spend.yaml").assert_fails(2, cause);
}

#[test]
fn indented_json_is_refused_whole() {
    let folder = Folder::new();
    folder.write("events", format!("{:#}", json!({"card": {"number": ["5555555555554444"]}})));
    folder.culvert("run payments.yaml --input events --dead-letter dead").assert_fails(1, "as `jq -c` does");
}

#[test]
fn the_examples_are_valid_together() {
    let folder = Folder::new();
    let examples = std::fs::read_dir("../examples").unwrap().map(|entry| entry.unwrap().path());
    let copy = |path: std::path::PathBuf| {
        let name = path.file_name()?.to_str().filter(|name| name.ends_with(".yaml"))?.to_owned();
        folder.write(&name, std::fs::read(&path).unwrap());
        Some(name)
    };
    folder.culvert(&format!("validate {}", Vec::from_iter(examples.filter_map(copy)).join(" "))).output();
}
