//! Records behind the watermark, in each kind of window and in `deduplicate`.

use super::*;

/// Each is a key and a second.
fn records(records: &[(&str, i64)]) -> Vec<Value> {
    records.iter().map(|(key, second)| json!({"k": key, "t": second * 1000})).collect()
}

fn by_key(window: &str) -> String {
    let compute = "{'n': count(*), kinds: count(DISTINCT t)}";
    format!(
        "{{aggregate: {{name: w, window: {{{window}}}, groupBy: [k], compute: {compute}, late: {{topic: late}}}}}}"
    )
}

fn seconds(lines: &str) -> Vec<i64> {
    pick(lines, &["t"]).as_array().unwrap().iter().map(|it| it[0].as_i64().unwrap() / 1000).collect()
}

/// Gives each result as `key start-end count`, the late records' seconds, and the summary.
fn windows(window: &str, input: &[(&str, i64)]) -> (Vec<String>, Vec<i64>, String) {
    let folder = job(TIME, &[&by_key(window)]);
    let outcome = run(&folder, &records(input), "--late late");
    let second = |time: &Value| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    let brief = |line: &str| {
        let row: Value = serde_json::from_str(line).unwrap();
        assert_eq!(row["n"], row["kinds"]);
        let [start, end] = ["windowStart", "windowEnd"].map(|name| second(&row[name]));
        format!("{} {start}-{end} {}", row["k"].as_str().unwrap(), row["n"])
    };
    (outcome.stdout.lines().map(brief).collect(), seconds(&folder.read("late")), outcome.stderr)
}

#[test]
fn a_record_counts_in_the_cumulating_windows_that_are_still_open() {
    let window = "cumulating: {size: 30s, step: 10s}";
    let (rows, late, summary) =
        windows(window, &[("a", 1), ("a", 12), ("a", 2), ("b", 3), ("c", 55), ("a", 4)]);
    assert_eq!(rows, ["a 0-10 1", "a 0-20 3", "b 0-20 1", "a 0-30 3", "b 0-30 1", "c 30-60 1"]);
    assert!(late == [4] && summary.contains("1 late\n2 missed some of their windows"), "{summary}");
}

#[test]
fn a_record_counts_in_the_hopping_windows_that_are_still_open() {
    let window = "hopping: {size: 30s, slide: 10s}";
    let (rows, late, _) = windows(window, &[("b", 45), ("a", 35), ("a", 25), ("a", 15)]);
    assert_eq!(rows, ["a 20-50 2", "b 20-50 1", "a 30-60 1", "b 30-60 1", "b 40-70 1"]);
    assert_eq!(late, [15]);
}

#[test]
fn a_record_is_late_only_if_the_session_that_it_would_join_or_start_has_ended() {
    let records =
        [("a", 100), ("a", 95), ("a", 78), ("a", 87), ("a", 79), ("b", 115), ("a", 108), ("c", 104)];
    let (rows, late, _) = windows("session: {gap: 10s}", &records);
    assert_eq!(rows, ["a 79-110 4", "a 108-118 1", "b 115-125 1"]);
    assert_eq!(late, [78, 104]);
}

#[test]
fn late_records_of_one_key_that_are_far_apart_are_no_duplicates() {
    let folder = job(TIME, &["{deduplicate: {name: once, by: [k], within: 1s, keep: Earliest}}"]);
    let kept = run(&folder, &records(&[("b", 100), ("a", 10), ("a", 50), ("b", 100)]), "").output();
    assert_eq!(seconds(&kept), [10, 50, 100]);
}

#[test]
fn a_late_record_counts_once_however_many_rows_it_explodes_to() {
    for (window, told) in
        [("session: {gap: 1s}", " 1 late\n"), ("hopping: {size: 1m, slide: 1s}", " 0 late\n1 missed")]
    {
        let folder = job(TIME, &["{explode: {values: ks, as: k}}", &by_key(window)]);
        let input = [60_000, 30_000].map(|time| json!({"t": time, "ks": [1, 2, 3]}));
        let summary = run(&folder, &input, "--late late").stderr;
        assert!(summary.contains(told), "{summary}");
    }
}
