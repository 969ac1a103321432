//! What SQL expressions give, and what is refused before any record.

use culvert_masking::Format;
use culvert_plan::expr::{Columns, Row, Values};
use culvert_plan::{ComputeKind, JobName, Step, check_job, read_spec};
use serde_json::json;

const RECORD: &str = r#"{"n":7,"price":10.50,"big":9007199254740993,"s":" Ünï ","quoted":"10","nine":"9","yes":true,
    "none":null,"ts":1774746000123,"seconds":1774746000,"at":"2026-03-29T03:00:00+02:00","tags":["a",{"b":2}],"o":{"x":1}}"#;

/// The value as JSON, or an error.
fn value(sql: &str) -> Result<String, String> {
    let spec = json!({
        "kafka": {"bootstrapServers": ["kafka:9093"]},
        "source": {"topics": ["in"], "eventTime": {"field": "ts", "format": "UnixMillis"}},
        "steps": [{"select": {"fields": {"x": sql, "y": "event_time()"}}}],
        "sink": {"topic": "out"},
    });
    let name = JobName { namespace: "bank".into(), name: "job".into() };
    let plan =
        check_job(&name, &read_spec(&spec).unwrap()).map_err(|problem| format!("refused: {problem}"))?;
    let Step::Compute(step) = &plan.stateless[0][0] else { panic!() };
    let ComputeKind::Select(fields) = &step.kind else { panic!() };
    let (mut values, mut json) = (Values::new(), String::new());
    assert!(Columns::new(&step.columns).read(&Format::Json, RECORD, &mut values).unwrap());
    let row = Row {
        values: &values,
        time: Some(1_774_746_000_123),
        watermark: Some(1_774_746_001_000),
        ..Row::default()
    };
    fields[0].1.value(&row).map_err(|error| format!("invalid: {error}"))?.write_json(&mut json);
    Ok(json)
}

/// Each line is an expression, ` => `, and its value or a part of its error.
fn check(cases: &str) {
    let is_wrong = |line: &str| {
        let (sql, expected) = line.trim().rsplit_once(" => ").unwrap();
        match (value(sql), expected.split_once(": ")) {
            (Ok(json), _) if json == expected => None,
            (Err(error), Some((kind, part))) if error.starts_with(kind) && error.contains(part) => None,
            (found, _) => Some(format!("{sql} => {found:?}")),
        }
    };
    assert_eq!(cases.lines().filter_map(is_wrong).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn nulls_follow_sql() {
    check(
        r#"none = none => null
        absent + 1 => null
        NOT none => null
        none AND false => false
        none AND true => null
        none OR true => true
        false OR none => null
        n IN (1, NULL) => null
        n IN (7, NULL) => true
        n NOT IN (1, NULL) => null
        n NOT IN (1, 2) => true
        n BETWEEN NULL AND 3 => false
        n BETWEEN NULL AND 9 => null
        n NOT BETWEEN 7 AND 7 => false
        none IS NOT DISTINCT FROM absent.inner => true
        n IS DISTINCT FROM none => true
        none IS NOT TRUE => true
        none IS FALSE => false
        o IS NOT NULL => true
        coalesce(none, absent, n, 1 / (n - 7)) => 7
        nullif(n, 7) => null
        nullif(n, '') => 7
        concat('a', none) => null
        concat_ws('-', 'a', none, n) => "a-7"
        greatest(1, none) => null
        none LIKE '%' => null
        CASE none WHEN none THEN 1 ELSE 2 END => 2
        CASE WHEN none THEN 1 END => null
        CASE n WHEN 6 THEN 'six' WHEN 7 THEN 'seven' END => "seven"
        if(n = 7, 'safe', 1 / (n - 7)) => "safe"
        n <> 7 AND 1 / (n - 7) > 0 => false"#,
    );
}

#[test]
fn numbers_are_exact() {
    check(
        r#"0.1 + 0.2 = 0.3 => true
        big + 1 => 9007199254740994
        big * big => 81129638414606699710187514626049
        big * big * big => invalid: overflows
        price => 10.50
        price * 2 - n => 14.00
        -n + 2 * 3 => -1
        n / 2 => 3.5
        2 / 3 => 0.666666666666666667
        n / (n - 7) => invalid: is zero
        -n % 4 => -3
        mod(price, 4) => 2.50
        round(2.5) => 3
        round(-price / 4, 2) => -2.63
        round(1250, -2) => 1300
        round(n, 2) => 7
        truncate(-1.99, 1) => -1.9
        floor(-price) => -11
        ceil(price) => 11
        abs(-price) => 10.50
        sign(-0.1) => -1
        power(2, 100) => 1267650600228229401496703205376
        power(2, -2) => 0.25
        sqrt(2) => 1.414213562373095049
        least(n, price, 9) => 7
        quoted + 1 => 11
        quoted = 10.0 => true
        quoted > nine => true
        quoted > '9' => false
        s = 5 => false
        '12e45678' = n => false
        quoted >= concat(quoted, '.00') => true
        quoted = concat(quoted, '.00') => false
        s > 5 => invalid: `s` is not a number
        o = 1 => invalid: `o` is not a string, number
        CAST(price AS INT) => 10
        CAST(big AS INT) => invalid: `big` overflows
        CAST(quoted AS DECIMAL(4, 2)) => 10.00
        CAST(quoted AS DECIMAL(3, 2)) => invalid: overflows
        CAST(price AS STRING) => "10.50"
        CAST('TRUE' AS BOOLEAN) => true
        TRY_CAST(s AS BIGINT) => null"#,
    );
}

#[test]
fn strings_count_characters() {
    check(
        r#"upper(trim(s)) || '''' => "ÜNÏ'"
        char_length(s) => 5
        TRIM(LEADING '0' FROM '00100') => "100"
        rtrim(s) => " Ünï"
        substring(s FROM 2 FOR 2) => "Ün"
        substr(s, -2) => "ï "
        substring(s, 9) => ""
        left(big, 4) || right(big, 2) => "900793"
        lpad(n, 3, '0') => "007"
        rpad(s, 2) => " Ü"
        lpad(s, 99999999999) => invalid: is longer than
        replace(s, 'n', '"') => " Ü\"ï "
        POSITION('ï' IN s) => 4
        starts_with(quoted, '1') => true
        s LIKE '_Ü%' => true
        s NOT LIKE '_ü%' => true
        s ILIKE '_ü%' => true
        'a.c' LIKE 'a!_c' ESCAPE '!' => false
        'abc' LIKE 'a.c' => false
        regexp(quoted, '^\d+$') => true
        regexp_extract('a@b.c', '@(\w+)', 1) => "b"
        regexp_replace('a1b22', '(\d)\d*', '<$1x>') => "a<1x>b<2x>"
        split('a,,b', ',') => ["a","","b"]
        split_index('a,b', ',', 1) => "b"
        cardinality(tags) => 2
        regexp_replace(lpad(n, 99999, '1'), '\d+@|\d', '') => invalid: too many times
        tags[1] => "a"
        tags[2].b => 2
        tags[3] => null
        o['x'] => 1
        o => {"x":1}
        lower(tags) => invalid: steps[0].select.fields.x: `tags` is not a string"#,
    );
}

#[test]
fn times_are_read_from_numbers_and_strings() {
    check(
        r#"to_timestamp(ts) => "2026-03-29T01:00:00.123Z"
        to_timestamp_ltz(seconds, 0) = at => true
        to_timestamp(seconds) => invalid: looks like seconds
        ts < CURRENT_WATERMARK() => true
        at > CURRENT_WATERMARK(ts) - INTERVAL '2' SECOND => true
        event_time() >= TIMESTAMP '2026-03-29 01:00:00' => true
        DATE '2026-01-31' + INTERVAL '1' MONTH => "2026-02-28T00:00:00Z"
        at < '2026-03-29T01:00:00.250Z' => true
        year(concat('2026', '0131')) => invalid: unless `to_timestamp` is given its pattern
        to_timestamp(concat('2026', '0131'), 'yyyyMMdd') => "2026-01-31T00:00:00Z"
        to_timestamp('31.01.2026 10:30', 'dd.MM.yyyy HH:mm', 'Europe/Berlin') => "2026-01-31T09:30:00Z"
        CAST(at AS DATE) => "2026-03-29"
        EXTRACT(HOUR FROM at) => 1
        hour(at, 'Europe/Berlin') => 3
        dayofweek(ts) => 1
        FLOOR(ts TO MINUTE) => "2026-03-29T01:00:00Z"
        date_trunc('day', ts, 'Europe/Berlin') => "2026-03-28T23:00:00Z"
        date_trunc('week', ts) => "2026-03-23T00:00:00Z"
        date_format(ts, 'yyyy-MM-dd''T''HH:mm:ss.SSSXXX 5%', 'Asia/Kolkata') => "2026-03-29T06:30:00.123+05:30 5%"
        from_unixtime(seconds) => "2026-03-29 01:00:00"
        unix_timestamp(at) => 1774746000
        timestampdiff(HOUR, ts, '2026-03-30 00:59:00') => 23
        timestampadd(DAY, n, at) => "2026-04-05T01:00:00Z"
        timestampadd(YEAR, big, at) => invalid: between the years
        CURRENT_TIMESTAMP => "1970-01-01T00:00:00Z""#,
    );
}

#[test]
fn a_mistake_is_refused_before_any_record() {
    check(
        r#"s = "US" => refused: single quotes
        lowr(s) => refused: did you mean `lower`?
        lower(s, s) => refused: cannot take 2 arguments
        n + 'one' => refused: `one` is not a number
        n / 0 => refused: is zero
        n + 1 AND yes => refused: is not true or false
        hour(ts, 'Berlin') => refused: is not a time zone
        date_format(ts, 'YYYY') => refused: is not a pattern
        TIMESTAMP 'noon' => refused: is not a time
        regexp(s, '(') => refused: the regex
        regexp(s, s) => refused: must be a string
        regexp_replace(s, 'a', '$1') => refused: is not a group
        ts + INTERVAL '1.5' SECOND => refused: needs a whole number
        now() - to_timestamp(ts) => refused: timestampdiff
        tags[0] => refused: count from 1
        sum(n) => refused: only in an aggregate's `compute`
        lower(s) OVER () => refused: is not supported
        lower(DISTINCT s) => refused: is not supported
        CAST(s AS VARCHAR(2)) => refused: there is no cast
        n IN (SELECT 1) => refused: is not supported
        n AS m => refused: has no use
        n; DROP => refused: Expected"#,
    );
    assert!(value(&["n"; 2000].join("+")).unwrap_err().contains("at most 100 operators deep"));
    assert!(value(&format!("{}n{}", "(".repeat(2000), ")".repeat(2000))).unwrap_err().starts_with("refused"));
}
