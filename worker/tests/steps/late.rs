//! Records behind the watermark, in each kind of window and in `deduplicate`.

use serde_json::{Value, json};

use crate::common::Folder;

/// Runs a step on records, each a key and a second, with no allowance for disorder.
fn run(step: Value, records: &[(&str, i64)]) -> (Vec<Value>, Vec<Value>, String) {
    let (folder, secret) = (Folder::new(), json!({"name": "example-master-key", "key": "key"}));
    let spec = json!({
        "kafka": {"bootstrapServers": ["kafka:9092"]},
        "source": {"topics": ["in"], "eventTime": {"field": "t", "format": "UnixSeconds", "outOfOrder": "0s"}},
        "steps": [step],
        "sink": {"topic": "out"},
        "state": {"storage": {"url": "s3://state"}, "encryption": {"secret": secret}},
    });
    let job = json!({"apiVersion": "culvert.dev/v1alpha1", "kind": "StreamJob", "metadata": {"name": "job"}, "spec": spec});
    folder.write("job.yaml", job.to_string());
    folder.write("late", "");
    folder.write(
        "in",
        String::from_iter(records.iter().map(|(k, t)| format!("{}\n", json!({"k": k, "t": t})))),
    );
    let late = if spec["steps"][0]["aggregate"].is_null() { "" } else { " --late late" };
    let outcome = folder.culvert(&format!("run job.yaml --input in{late}"));
    let rows = |text: &str| text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let summary = outcome.stderr.clone();
    (rows(&outcome.output()), rows(&folder.read("late")), summary)
}

/// Gives each result as `key start-end count`, the late records' seconds, and the summary.
fn windows(window: Value, records: &[(&str, i64)]) -> (Vec<String>, Vec<i64>, String) {
    let compute = json!({"n": "count(*)", "kinds": "count(DISTINCT t)"});
    let step = json!({"name": "w", "window": window, "groupBy": ["k"], "compute": compute, "late": {"topic": "late"}});
    let (rows, late, summary) = run(json!({"aggregate": step}), records);
    let second = |time: &Value| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    let brief = |row: &Value| {
        assert_eq!(row["n"], row["kinds"]);
        let (key, start, end) =
            (row["k"].as_str().unwrap(), second(&row["windowStart"]), second(&row["windowEnd"]));
        format!("{key} {start}-{end} {}", row["n"])
    };
    (rows.iter().map(brief).collect(), late.iter().map(|it| it["t"].as_i64().unwrap()).collect(), summary)
}

#[test]
fn a_record_counts_in_the_cumulating_windows_that_are_still_open() {
    let window = json!({"cumulating": {"size": "30s", "step": "10s"}});
    let (rows, late, summary) =
        windows(window, &[("a", 1), ("a", 12), ("a", 2), ("b", 3), ("c", 55), ("a", 4)]);
    assert_eq!(rows, ["a 0-10 1", "a 0-20 3", "b 0-20 1", "a 0-30 3", "b 0-30 1", "c 30-60 1"]);
    assert!(late == [4] && summary.contains("1 late\n2 missed some of their windows"), "{summary}");
}

#[test]
fn a_record_counts_in_the_hopping_windows_that_are_still_open() {
    let window = json!({"hopping": {"size": "30s", "slide": "10s"}});
    let (rows, late, _) = windows(window, &[("b", 45), ("a", 35), ("a", 25), ("a", 15)]);
    assert_eq!(rows, ["a 20-50 2", "b 20-50 1", "a 30-60 1", "b 30-60 1", "b 40-70 1"]);
    assert_eq!(late, [15]);
}

#[test]
fn a_record_is_late_only_if_the_session_that_it_would_join_or_start_has_ended() {
    let records =
        [("a", 100), ("a", 95), ("a", 78), ("a", 87), ("a", 79), ("b", 115), ("a", 108), ("c", 104)];
    let (rows, late, _) = windows(json!({"session": {"gap": "10s"}}), &records);
    assert_eq!(rows, ["a 79-110 4", "a 108-118 1", "b 115-125 1"]);
    assert_eq!(late, [78, 104]);
}

#[test]
fn late_records_of_one_key_that_are_far_apart_are_no_duplicates() {
    let step = json!({"deduplicate": {"name": "once", "by": ["k"], "within": "1s", "keep": "Earliest"}});
    let (rows, ..) = run(step, &[("b", 100), ("a", 10), ("a", 50), ("b", 100)]);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["t"])), [10, 50, 100]);
}
