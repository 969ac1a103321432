//! Steps and event time, through `culvert run` on a file.

#[path = "../common/mod.rs"]
mod common;
mod late;

use common::{Folder, Outcome};
use serde_json::{Value, json};

const TIME: &str = "{field: t, format: UnixMillis, outOfOrder: 0s}";

/// `steps` and `time` are YAML. `time` may be empty.
fn job(time: &str, steps: &[&str]) -> Folder {
    let (folder, steps) = (Folder::new(), steps.join(", "));
    let time = if time.is_empty() { String::new() } else { format!(", eventTime: {time}") };
    let state =
        "state: {storage: {url: 's3://b'}, encryption: {secret: {name: example-master-key, key: key}}},";
    let state = if steps.contains("name:") { state } else { "" };
    let ends =
        format!("kafka: {{bootstrapServers: ['k:1']}}, source: {{topics: [a]{time}}}, sink: {{topic: b}}");
    let head = "apiVersion: culvert.dev/v1alpha1\nkind: StreamJob\nmetadata: {name: job}";
    folder.write("job.yaml", format!("{head}\nspec: {{{ends}, {state} steps: [{steps}]}}"));
    folder
}

fn run(folder: &Folder, records: &[Value], options: &str) -> Outcome {
    folder.write("in", records.iter().map(|record| format!("{record}\n")).collect::<String>());
    folder.culvert(
        format!("run job.yaml payments.yaml word-count.yaml --job job --input in {options}").trim_end(),
    )
}

/// These fields of each line.
fn pick(lines: &str, fields: &[&str]) -> Value {
    let rows = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    rows.map(|row| Value::from_iter(fields.iter().map(|name| row[name].clone()))).collect()
}

fn counting(window: &str) -> String {
    format!(
        "{{aggregate: {{name: w, window: {{{window}}}, compute: {{count: count(*)}}, late: {{topic: late}}}}}}"
    )
}

fn at(times: &[impl Into<Value> + Clone]) -> Vec<Value> {
    times.iter().map(|time| json!({"t": time.clone().into()})).collect()
}

#[test]
fn stateless_steps_follow_one_another() {
    let steps = [
        "{explode: {values: items, as: item}}",
        "{filter: {where: item.n > 1}}",
        "{select: {fields: {id: id, twice: item.n * 2}}}",
    ];
    let records = [json!({"id": "a", "items": [{"n": 1}, {"n": 2}, {}, {"n": 3}]}), json!({"id": "b"})];
    assert_eq!(
        run(&job("", &steps), &records, "").output(),
        "{\"id\":\"a\",\"twice\":4}\n{\"id\":\"a\",\"twice\":6}\n"
    );
}

#[test]
fn every_aggregate_skips_nulls() {
    let compute = "a: count(*), b: count(v), c: count(DISTINCT v), d: sum(v), e: avg(v), f: min(v), g: max(v), \
        h: count(*) FILTER (WHERE v > 2), i: 'round(sum(v) / count(*), 1)'";
    let folder = job(
        "",
        &[&format!("{{aggregate: {{name: all, groupBy: [upper(k) AS k], compute: {{{compute}}}}}}}")],
    );
    let values = [json!(1), json!(1.0), json!("10"), json!(null), json!(9)];
    let records = Vec::from_iter(values.iter().map(|v| json!({"k": "x", "v": v})).chain([json!({})]));
    assert_eq!(
        run(&folder, &records, "").output(),
        r#"{"k":"X","a":5,"b":4,"c":3,"d":21.0,"e":5.25,"f":1,"g":"10","h":2,"i":4.2}
{"k":null,"a":1,"b":0,"c":0,"d":null,"e":null,"f":null,"g":null,"h":0,"i":null}
"#
    );
}

#[test]
fn a_sum_that_overflows_is_an_error_and_spares_the_other_groups() {
    let folder = job("", &["{aggregate: {name: sums, groupBy: [k], compute: {total: sum(v)}}}"]);
    let records = [("a", "9e37"), ("b", "9e37"), ("a", "9e37")].map(|(k, v)| json!({"k": k, "v": v}));
    let cause = "a result of the step `sums`: steps[0].aggregate.compute.total: a value overflows";
    run(&folder, &records, "").assert_fails(1, cause);
    assert_eq!(
        run(&folder, &records, "--dead-letter dead").output(),
        format!("{{\"k\":\"b\",\"total\":9{:037}}}\n", 0)
    );
    assert_eq!(pick(&folder.read("dead"), &["step", "reason"]), json!([["sums", "NumberOutOfRange"]]));
}

#[test]
fn a_local_day_has_23_hours_when_the_clocks_go_forward() {
    let folder =
        job("{field: t, format: Rfc3339}", &[&counting("tumbling: {size: 1d, timeZone: Europe/Berlin}")]);
    let records = at(&[
        "2026-03-28T22:59:59Z",
        "2026-03-28T23:00:00Z",
        "2026-03-29T21:59:59.999Z",
        "2026-03-29T22:00:00Z",
    ]);
    assert_eq!(
        pick(&run(&folder, &records, "").output(), &["windowStart", "windowEnd", "count"]),
        json!([
            ["2026-03-28T00:00:00+01:00", "2026-03-29T00:00:00+01:00", 1],
            ["2026-03-29T00:00:00+01:00", "2026-03-30T00:00:00+02:00", 2],
            ["2026-03-30T00:00:00+02:00", "2026-03-31T00:00:00+02:00", 1],
        ])
    );
}

#[test]
fn sessions_that_touch_merge() {
    let folder = job("{field: t, format: UnixSeconds, outOfOrder: 1m}", &[&counting("session: {gap: 10s}")]);
    assert_eq!(
        pick(
            &run(&folder, &at(&[0.0, 20.0, 30.001, 10.0]), "").output(),
            &["windowStart", "windowEnd", "count"]
        ),
        json!([
            ["1970-01-01T00:00:00Z", "1970-01-01T00:00:30Z", 3],
            ["1970-01-01T00:00:30.001Z", "1970-01-01T00:00:40.001Z", 1],
        ])
    );
}

#[test]
fn each_time_format_is_read_and_another_unit_is_named() {
    let first_window = |format: &str, time: Value| {
        let folder = job(&format!("{{field: t, format: {format}}}"), &[&counting("tumbling: {size: 1ms}")]);
        run(&folder, &[json!({"t": time})], "")
    };
    for (format, time) in [
        ("Rfc3339", json!("2026-01-01T01:00:00.1239+01:00")),
        ("Sql", json!("2026-01-01 00:00:00.123")),
        ("UnixSeconds", json!(1767225600.123)),
        ("UnixMillis", json!("1767225600123")),
        ("UnixMicros", json!(1767225600123999_i64)),
    ] {
        assert_eq!(
            pick(&first_window(format, time).output(), &["windowStart"]),
            json!([["2026-01-01T00:00:00.123Z"]])
        );
    }
    for (format, time, cause) in [
        ("UnixMillis", json!(1767225600), "`t` looks like seconds since 1970, and not like milliseconds"),
        ("UnixSeconds", json!(1767225600123_i64), "looks like milliseconds"),
        ("UnixMillis", json!(null), "`t` is missing"),
        ("UnixMillis", json!("soon"), "`t` is not a number"),
        ("UnixMillis", json!(1e30), "between the years"),
        ("Rfc3339", json!("2026-01-01T00:00:00"), "with an offset"),
        ("Sql", json!("2026-02-30 00:00:00"), "is not a time"),
        ("Rfc3339", json!("2999-01-01T00:00:00Z"), "maxFuture"),
    ] {
        first_window(format, time).assert_fails(1, cause);
    }
}

#[test]
fn one_time_from_a_fast_clock_does_not_make_the_rest_late() {
    let folder = job("{field: t, format: UnixMillis, maxFuture: 90d}", &[&counting("tumbling: {size: 1m}")]);
    let in_hours = |hours: i64| jiff::Timestamp::now().as_millisecond() + hours * 3_600_000;
    assert_eq!(run(&folder, &at(&[in_hours(1000), in_hours(1)]), "").output().lines().count(), 2);
}

#[test]
fn the_watermark_is_the_one_before_the_record() {
    let folder = job(TIME, &["{filter: {where: t < CURRENT_WATERMARK()}}"]);
    assert_eq!(run(&folder, &at(&[5, 9, 7, 9]), "").output(), "{\"t\":7}\n");
}

#[test]
fn duplicates_are_dropped_for_a_while_but_records_without_an_id_never() {
    let folder = job(TIME, &["{deduplicate: {name: once, by: [id], within: 10ms}}"]);
    let records = [(1, Some("a")), (10, Some("a")), (10, None), (10, None), (11, Some("a")), (12, Some("a"))];
    let kept = run(&folder, &records.map(|(t, id)| json!({"t": t, "id": id})), "").output();
    assert_eq!(pick(&kept, &["t"]), json!([[1], [10], [10], [11]]));
}

#[test]
fn a_late_record_is_masked_by_every_step_before_its_window() {
    let steps = [
        "{deduplicate: {name: once, by: [t], within: 1d}}",
        "{mask: {rules: [payments-pii], recordKey: Drop}}",
    ];
    let folder = job(TIME, &[steps[0], steps[1], &counting("tumbling: {size: 1s}")]);
    folder.edit("payments.yaml", "required: true", "required: false");
    let records = [5000, 1, 1].map(|t| json!({"t": t, "card": {"number": "5555555555554444"}}));
    let summary = run(&folder, &records, "--late late").stderr;
    assert!(summary.contains("3 read, 1 written, 0 invalid, 1 late"), "{summary}");
    assert_eq!(folder.read("late"), "{\"t\":1,\"card\":{\"number\":\"555555******4444\"}}\n");
}

#[test]
fn stateful_steps_in_a_row_carry_on_in_the_next_run() {
    let steps = [
        "{deduplicate: {name: once, by: [t], within: 1h}}",
        &counting("session: {gap: 1s}"),
        "{filter: {where: count > 1}}",
        "{aggregate: {name: all, compute: {sessions: count(*), longest: max(count)}}}",
    ];
    let folder = job(TIME, &steps);
    let totals = |times: &[i64]| {
        pick(&run(&folder, &at(times), "--state-dir state").output(), &["sessions", "longest"])
    };
    assert_eq!(totals(&[0, 500]), json!([]));
    assert_eq!(totals(&[500, 900, 5000]), json!([[1, 3]]));
    assert_eq!(totals(&[5001, 7000, 9000]), json!([[2, 3]]));
}

#[test]
fn csv_stays_csv_through_a_filter_and_deduplicate() {
    let folder = job("", &["{filter: {where: n > 9}}", "{deduplicate: {name: once, by: [id], within: 1h}}"]);
    folder.edit("job.yaml", "topics: [a]", "topics: [a], format: Csv");
    folder.write("rows", "id;n\na;10\nb;9\na;11\n");
    assert_eq!(folder.culvert("run job.yaml --input rows").output(), "id;n\na;10\n");
}

#[test]
fn the_visits_example_counts_visits_by_day() {
    let clicks = [
        (1, "10:00", "/a"),
        (1, "10:01", "/copy"),
        (2, "10:20", "/b"),
        (3, "10:45", "/health"),
        (4, "11:00", "/a"),
    ];
    let click = |(id, time, page)| json!({"id": id, "time": format!("2026-01-01T{time}:00Z"), "user": 7, "country": "de", "page": page});
    let folder = Folder::new();
    folder.write("clicks", clicks.map(|it| format!("{}\n", click(it))).concat());
    let days = folder.culvert("run visits.yaml --input clicks").output();
    assert_eq!(pick(&days, &["country", "visits", "users", "pagesPerVisit"]), json!([["DE", 2, 1, 1.5]]));
}

#[test]
fn the_latest_time_is_not_the_last_in_the_alphabet() {
    let folder = job("", &["{aggregate: {name: all, compute: {first: min(t), last: max(t)}}}"]);
    let times = ["2026-01-01T01:00:00+01:00", "2026-01-01T00:00:01Z", "2026-01-01T00:00:01.250Z"];
    assert_eq!(
        pick(&run(&folder, &at(&times), "").output(), &["first", "last"]),
        json!([[times[0], times[2]]])
    );
}

#[test]
fn late_records_are_not_written_past_a_later_mask() {
    let window = counting("tumbling: {size: 1s}").replace("topic: late", "drop: {}");
    let folder = job(TIME, &[&window, "{mask: {rules: [payments-pii], recordKey: Drop}}"]);
    run(&folder, &at(&[5000, 1]), "--late late").assert_fails(2, "unmasked");
}

#[test]
fn a_record_with_one_invalid_element_counts_for_nothing() {
    let folder = job(
        "",
        &["{explode: {values: all, as: one}}", "{aggregate: {name: sums, compute: {total: sum(one)}}}"],
    );
    let records = [json!({"all": [1, 2]}), json!({"all": [10, "ten", 10]})];
    assert_eq!(run(&folder, &records, "--dead-letter dead").output(), "{\"total\":3}\n");
}

#[test]
fn the_watermark_carries_on_in_the_next_run_without_a_window_too() {
    let on_time = "{filter: {where: (t < CURRENT_WATERMARK()) IS NOT TRUE}}";
    let folder = job(TIME, &[on_time, "{aggregate: {name: all, compute: {total: count(*)}}}"]);
    assert_eq!(
        [5000, 1].map(|time| run(&folder, &at(&[time]), "--state-dir state").output()),
        ["{\"total\":1}\n", ""]
    );
}
