//! SQL on files, and `culvert explain`.

mod common;

use common::Folder;
use serde_json::json;

const TABLE: &str = "WITH ('connector' = 'kafka', 'topic' = 'in', 'format' = 'json'";

/// Writes `job.yaml`, whose table `b` has these columns.
fn job(folder: &Folder, source: &str, (columns, format): (&str, &str), query: &str) {
    let sql = format!(
        "{source}); CREATE TABLE b ({columns}) WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = '{format}'); INSERT INTO b {query}"
    );
    let state = json!({"storage": {"url": "s3://bucket"}, "encryption": {"secret": {"name": "master", "key": "key"}}});
    let state = (query.contains("GROUP BY") || query.contains("ROW_NUMBER")).then_some(state);
    let spec = json!({"kafka": {"bootstrapServers": ["broker:9092"]}, "sql": sql, "state": state});
    let job = json!({"apiVersion": "culvert.dev/v1alpha1", "kind": "StreamJob", "metadata": {"name": "job"}, "spec": spec});
    let key = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "master"}, "stringData": {"key": "k".repeat(44)}});
    folder.write("job.yaml", format!("{job}\n---\n{key}"));
}

#[test]
fn the_example_groups_by_masked_values() {
    let folder = Folder::new();
    let payment =
        |card, cents| json!({"ts": 1_767_225_600_000_i64, "amountCents": cents, "card": {"number": card}});
    folder.write("in", format!("{}\n{}", payment("5555555555554444", 150), payment("5555550000094444", 1)));
    assert_eq!(
        folder.culvert("run sql.yaml --input in").output(),
        "{\"minute\":\"2026-01-01 00:00:00\",\"card\":\"555555******4444\",\"payments\":2,\"total\":1.51}\n"
    );
}

#[test]
fn a_value_that_flink_would_get_wrong_makes_its_record_invalid() {
    let folder = Folder::new();
    let source = format!("CREATE TABLE a (n INT NOT NULL, t TIMESTAMP, d DECIMAL(3, 1)) {TABLE}");
    job(
        &folder,
        &source,
        ("n INT, t TIMESTAMP, d DECIMAL(3, 1)", "json"),
        "SELECT 2147483647 / n * 2, t, d FROM a",
    );
    for (record, cause) in [
        (r#"{"n":1}"#, "for `n`: a value overflows"),
        (r#"{"n":0}"#, "is zero"),
        (r#"{"n":"secret"}"#, "is not a number"),
        ("{}", "`n` is not there, although its column is NOT NULL"),
        (r#"{"n":9,"d":100}"#, "`d` overflows"),
        (r#"{"n":9,"t":"2026-01-01 00:00:00.000001"}"#, "`t` is not a whole millisecond"),
        (r#"{"n":9,"t":"2026-01-01T00:00:00"}"#, "see json.timestamp-format.standard"),
    ] {
        folder.write("in", record);
        let outcome = folder.culvert("run job.yaml --input in");
        outcome.assert_fails(1, cause);
        assert!(!outcome.stderr.contains("secret") && outcome.stdout.is_empty());
    }
}

#[test]
fn a_cell_of_csv_is_quoted_where_it_has_to_be() {
    let folder = Folder::new();
    job(
        &folder,
        &format!("CREATE TABLE a (s STRING) {TABLE}"),
        ("a STRING, b INT, c STRING", "csv"),
        "SELECT s, NULL, 'x' FROM a",
    );
    folder.write("in", r#"{"s":"a,\"b\"\nc"}"#);
    assert_eq!(folder.culvert("run job.yaml --input in").output(), "\"a,\"\"b\"\"\nc\",,x\n");
}

#[test]
fn the_earliest_row_waits_in_state_for_the_watermark_and_a_late_one_is_not_lost() {
    let folder = Folder::new();
    let source = format!(
        "CREATE TABLE a (k STRING, s INT, t AS TO_TIMESTAMP_LTZ(s, 0), WATERMARK FOR t AS t - INTERVAL '5' SECOND) {TABLE}"
    );
    let query =
        "SELECT k, s FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k ORDER BY t) AS n FROM a) WHERE n = 1";
    job(&folder, &source, ("k STRING, s INT", "csv"), query);
    for (records, kept) in [
        (&[("x", 13)][..], ""),
        (&[("x", 11), ("y", 30)], "x,11\n"),
        (&[("z", 1), ("x", 2), ("w", 99)], "z,1\ny,30\n"),
    ] {
        folder.write(
            "in",
            String::from_iter(records.iter().map(|(k, s)| format!("{}\n", json!({"k": k, "s": s})))),
        );
        assert_eq!(folder.culvert("run job.yaml --input in --state-dir state").output(), kept);
    }
}

#[test]
fn a_timestamp_in_local_time_is_ahead_of_the_clock_only_by_its_zone() {
    let (folder, ahead) = (Folder::new(), jiff::Timestamp::now() + jiff::SignedDuration::from_hours(8));
    folder.write("in", json!({"t": ahead.strftime("%F %T").to_string()}).to_string());
    let query = "SELECT COUNT(*) FROM TABLE(TUMBLE(TABLE a, DESCRIPTOR(t), INTERVAL '1' DAY)) GROUP BY window_start, window_end";
    let source =
        format!("CREATE TABLE a (t TIMESTAMP(3), WATERMARK FOR t AS t) {TABLE}, 'culvert.late' = 'drop'");
    job(&folder, &source, ("n BIGINT", "csv"), query);
    folder.culvert("run job.yaml --input in").assert_fails(1, "needs table.local-time-zone");
    job(
        &folder,
        &format!("SET 'table.local-time-zone' = 'Asia/Shanghai'; {source}"),
        ("n BIGINT", "csv"),
        query,
    );
    assert_eq!(folder.culvert("run job.yaml --input in").output(), "1\n");
    folder.edit("job.yaml", "t TIMESTAMP(3), WATERMARK FOR t AS t", "n INT, t AS PROCTIME()");
    assert_eq!(folder.culvert("run job.yaml --input in").output(), "1\n");
}

#[test]
fn explain_prints_the_stages_and_what_an_upgrade_keeps() {
    let folder = Folder::new();
    let stages = folder.culvert("explain sql.yaml spend.yaml").output();
    let sql = "  stage 0-source\n    mask with cards\n    filter\n    pre-aggregate\n  stage 1-window\n    windows of 1m\n    select\n  writes card-spend\n";
    assert!(
        stages.contains(sql) && stages.contains("StreamJob spend\n") && !stages.contains("Upgrade"),
        "{stages}"
    );
    let explain = |edits: &[(&str, &str)]| {
        folder.write("new.yaml", folder.read("sql.yaml"));
        edits.iter().for_each(|(old, new)| folder.edit("new.yaml", old, new));
        folder.culvert("explain new.yaml --previous sql.yaml")
    };
    assert!(explain(&[("> 0", "> 5")]).output().contains("Upgrade\n  `window` keeps its state\n"));
    for (edit, cause) in [
        (("'1' MINUTE", "'2' MINUTE"), "window changed"),
        (("keepLast: 4", "keepLast: 2"), "the rule cards/card"),
    ] {
        let outcome = explain(&[edit]);
        outcome.assert_fails(1, "the upgrade of card-spend would be refused");
        assert!(outcome.stdout.contains(cause), "{outcome:?}");
        let discarded = explain(&[edit, ("  state:", "  upgrade: {mode: DiscardState}\n  state:")]).output();
        assert!(
            discarded.contains("`window` loses its state\n  `window` starts with empty state\n"),
            "{discarded}"
        );
    }
    let edit = ("keepLast: 4", "keepLast: 2");
    let asked = explain(&[edit]).stdout;
    let confirm =
        format!("spec:\n  confirm: {{keepState: '{}'}}\n  rules:", asked.split('"').nth(1).unwrap());
    assert!(explain(&[edit, ("spec:\n  rules:", &confirm)]).output().contains("`window` keeps its state"));
}

#[test]
fn a_rule_that_names_a_column_which_rules_see_under_another_name_is_refused() {
    let folder = Folder::new();
    folder.write("rule.yaml", folder.read("sql.yaml").split("---").next().unwrap());
    let key = "'key.format' = 'json', 'key.fields' = 'k_card', 'key.fields-prefix' = 'k_', 'value.fields-include' = 'EXCEPT_KEY'";
    for (source, own) in [
        (format!("CREATE TABLE a (card STRING) {}", TABLE.replace("json", "raw")), "line"),
        (format!("CREATE TABLE a (k_card STRING, n INT) {TABLE}, {key}"), "k_card"),
    ] {
        job(&folder, &format!("{source}, 'culvert.mask' = 'cards'"), ("n INT", "json"), "SELECT 1 FROM a");
        folder
            .culvert("validate job.yaml rule.yaml")
            .assert_fails(2, &format!("add `$.{own}` to its fields"));
    }
}
