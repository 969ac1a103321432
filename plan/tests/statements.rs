//! What SQL is refused with, and what it compiles to. `./dev e2e sql` compares results with Flink's.

use culvert_plan::{JobName, Plan, StartFrom, check_job, read_spec};
use serde_json::json;

const SQL: &str = "\
CREATE TABLE a (id BIGINT, name STRING, t AS TO_TIMESTAMP_LTZ(id, 3), WATERMARK FOR t AS t - INTERVAL '5' SECOND)
WITH ('connector' = 'kafka', 'topic' = 'in', 'format' = 'json', 'culvert.late' = 'drop');
CREATE TABLE b (name STRING, n BIGINT)
WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = 'json');
INSERT INTO b SELECT name, SUM(id)
FROM TABLE(TUMBLE(TABLE a, DESCRIPTOR(t), INTERVAL '1' MINUTE))
WHERE id > 0 GROUP BY window_start, window_end, name;
";

fn plan(sql: &str) -> Result<Plan, String> {
    let state =
        json!({"storage": {"url": "s3://bucket"}, "encryption": {"secret": {"name": "a", "key": "b"}}});
    let spec = json!({"kafka": {"bootstrapServers": ["one:9092", "two:9092"]}, "sql": sql, "state": state});
    let name = JobName { namespace: "team".to_owned(), name: "job".to_owned() };
    check_job(&name, &read_spec(&spec).unwrap()).map_err(|problem| problem.to_string())
}

fn edited(old: &str, new: &str) -> Result<Plan, String> {
    assert!(SQL.contains(old), "{old}");
    plan(&SQL.replacen(old, new, 1))
}

fn with_option(option: &str) -> Result<Plan, String> {
    edited("'in',", &format!("'in', {option},"))
}

#[test]
fn what_is_not_supported_is_refused_by_name_and_place() {
    let query = "name, SUM(id)\nFROM TABLE(TUMBLE(TABLE a, DESCRIPTOR(t), INTERVAL '1' MINUTE))\nWHERE id > 0 GROUP BY window_start, window_end, name";
    let numbered = |order: &str, filter: &str| {
        format!(
            "name, id FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY {order}) AS n FROM a) {filter}"
        )
    };
    let mistakes = [
        ("name;", "name ORDER BY name;", "line 7, column 54: `ORDER` is not supported"),
        ("name;", "name LIMIT 1;", "line 7, column 54: `LIMIT` is not supported"),
        ("name;", "name UNION ALL SELECT * FROM b;", "line 7, column 54: `UNION` is not supported"),
        ("name;", "ROLLUP (name);", "line 7, column 49: `ROLLUP` is not supported"),
        ("name;", "name; INSERT INTO b SELECT 1", "line 7, column 55: a job ends with its one INSERT"),
        ("WHERE", "JOIN b ON TRUE WHERE", "line 7, column 1: a JOIN is not supported"),
        ("WHERE", "/*+ OPTIONS('a'='b') */ WHERE", "line 7, column 1: hints are not supported"),
        ("id > 0", "id IN (SELECT n FROM b)", "line 7, column 7: a subquery is supported only in FROM"),
        ("id > 0", "idd > 0", "line 7, column 7: there is no column `idd`; did you mean `id`?"),
        ("id > 0", "name > 0", "line 7, column 7: STRING and INT do not go together"),
        ("id > 0", "name = \"x\"", "line 7, column 14: write a string in single quotes"),
        ("id > 0", "id", "line 7, column 7: `id` is BIGINT, and not true or false"),
        ("id > 0", "id > ", "line 7, column 19: `BY` is not supported"),
        ("id > 0", "REGEXP(name, '(?=a)')", "line 7, column 7: the regex of `regexp`"),
        ("id > 0", "DATE_FORMAT(t, 'Q') = ''", "line 7, column 7: `Q` is not a pattern"),
        (
            "id > 0",
            "window_start IS NULL",
            "line 7, column 7: `window_start` has a value only after GROUP BY",
        ),
        ("id > 0", "sql_topic() = ''", "line 7, column 7: the function SQL_TOPIC is not supported"),
        ("SUM(id)", "STDDEV_POP(id)", "line 5, column 28: the function STDDEV_POP is not supported"),
        ("SUM(id)", "SUM(id) OVER (ORDER BY t)", "line 5, column 28: SUM with OVER is not supported"),
        ("SUM(id)", "id", "line 5, column 28: `id` must be in GROUP BY"),
        (
            "SUM(id)",
            "MAX(name)",
            "line 5, column 13: `n` is BIGINT, and cannot take `EXPR$1`, which is STRING",
        ),
        ("SUM(id)", "CAST(1 AS TIME)", "line 5, column 38: the type TIME is not supported"),
        ("n BIGINT)", "n BIGINT, z AS q)", "line 3, column 45: there is no column `q`"),
        ("SUM(id)", "1, 2", "line 5, column 13: the query has 3 columns, and `b` takes 2"),
        ("window_end, ", "", "line 6, column 12: the rows of a window function must be aggregated"),
        ("MINUTE)", "MINUTE, INTERVAL '1' SECOND)", "line 6, column 62: a window's offset is not supported"),
        ("'1' MINUTE", "'1' MONTH", "is not an INTERVAL of seconds"),
        (
            "TUMBLE(TABLE a, DESCRIPTOR(t),",
            "CUMULATE(TABLE a, DESCRIPTOR(t), INTERVAL '7' SECOND,",
            "line 6, column 12: the window's step: must fit",
        ),
        (
            "DESCRIPTOR(t)",
            "DESCRIPTOR(id)",
            "line 6, column 39: a window needs a time attribute, and `id` is none; declare one in CREATE TABLE as in \"t AS TO_TIMESTAMP_LTZ(`id`, 3), WATERMARK FOR",
        ),
        (
            ", WATERMARK FOR t AS t - INTERVAL '5' SECOND",
            "",
            "WATERMARK FOR `t` AS `t` - INTERVAL '5' SECOND",
        ),
        (", 'culvert.late' = 'drop'", "", "line 6, column 12: say what becomes of late records"),
        ("'out',", "'in',", "line 5, column 13: the job names the topic `in` twice"),
        (
            "'out',",
            "'out', 'culvert.mask' = 'x',",
            "line 4, column 47: the option 'culvert.mask' is not supported on a table that is written",
        ),
        ("'kafka'", "'jdbc'", "line 2, column 7: 'connector' = 'jdbc' is not supported"),
        ("'json'", "'debezium-json'", "line 2, column 46: 'format' = 'debezium-json' is not supported"),
        ("n BIGINT)", "n BIGINT) PARTITIONED BY (n)", "line 3, column 40: `PARTITIONED` is not supported"),
        (
            "n BIGINT)",
            "n BIGINT PRIMARY KEY NOT ENFORCED)",
            "line 3, column 30: a PRIMARY KEY needs 'connector' = 'upsert-kafka'",
        ),
        (
            "id BIGINT,",
            "id BIGINT, h STRING METADATA FROM 'headers',",
            "line 1, column 28: the metadata 'headers' is not supported",
        ),
        (
            "INSERT",
            "SET 'pipeline.name' = 'x'; INSERT",
            "line 5, column 5: the option 'pipeline.name' is not supported in SET",
        ),
        (
            "INSERT",
            "SET 'table.exec.state.ttl' = '1 h'; INSERT",
            "line 5, column 5: 'table.exec.state.ttl' has no use",
        ),
        (
            "INSERT",
            "SET 'table.local-time-zone' = 'Mars'; INSERT",
            "line 5, column 5: 'table.local-time-zone' is not a time zone",
        ),
        (
            "INSERT",
            "CREATE TABLE c (x INT) WITH ('a' = 'b'); INSERT",
            "line 5, column 14: the INSERT neither reads nor writes the table `c`",
        ),
        ("INSERT", "DROP TABLE c; INSERT", "line 5, column 1: `DROP` is not supported"),
        (query, "name, id FROM a", "line 2, column 65: 'culvert.late' has no use without a window"),
        (query, "name, COUNT(*) FROM a GROUP BY name", "line 5, column 13: these rows replace each other"),
        (
            query,
            "name, COUNT(*) FROM a GROUP BY name, TUMBLE(t, INTERVAL '1' DAY)",
            "the group window TUMBLE is not supported; write a table function",
        ),
        (query, &numbered("t DESC", "WHERE n = 1"), "`t DESC` is not supported"),
        (query, &numbered("id", "WHERE n = 1"), "needs a time attribute, and `id` is none"),
        (query, &numbered("t", "WHERE n <= 2"), "`n` is a ROW_NUMBER(), which can only be held to `= 1`"),
        (query, &numbered("t", "WHERE n = 1 OR id = 1"), "`n` is a ROW_NUMBER()"),
        (query, &numbered("t", ""), "ROW_NUMBER() is supported only to deduplicate"),
    ];
    let wrong = |(old, new, cause): &(&str, &str, &str)| {
        let error = edited(old, new).err().unwrap_or_default();
        (!error.starts_with("spec.sql: line ") || !error.contains(cause)).then(|| format!("{new}: {error}\n"))
    };
    let wrong = String::from_iter(mistakes.iter().filter_map(wrong));
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn options_keep_their_meanings() {
    let start = |options| with_option(options).unwrap().start_from;
    assert_eq!(start("'properties.group.id' = 'old'"), Some(StartFrom::Group("old".to_owned())));
    assert_eq!(start("'scan.startup.mode' = 'latest-offset'"), Some(StartFrom::Latest));
    let overruled =
        with_option("'properties.group.id' = 'old', 'scan.startup.mode' = 'earliest-offset'").unwrap();
    assert_eq!(
        (overruled.start_from, overruled.tables.unwrap().remarks.len()),
        (Some(StartFrom::Earliest), 1)
    );
    let idle_after = |plan: Result<Plan, _>| plan.unwrap().time.unwrap().idle_after.as_secs();
    assert_eq!(idle_after(with_option("'scan.watermark.idle-timeout' = '2 min'")), 120);
    assert_eq!(idle_after(plan(SQL)), 3650 * 86_400);
    assert!(with_option("'properties.bootstrap.servers' = 'TWO:9092, one:9092'").is_ok());
    for (option, cause) in [
        (
            "'properties.bootstrap.servers' = 'one:9092'",
            "must name the same brokers as spec.kafka.bootstrapServers",
        ),
        ("'scan.startup.mode' = 'group-offsets'", "needs 'properties.group.id'"),
        ("'properties.security.protocol' = 'SSL'", "belong in spec.kafka"),
        ("'json.ignore-parse-errors' = 'true'", "use 'culvert.dead-letter-topic'"),
        ("'culvert.masks' = 'x'", "did you mean 'culvert.mask'?"),
        ("'culvert.record-key' = 'token'", "needs 'culvert.mask'"),
        ("'culvert.late-topic' = 'x'", "has no use beside 'culvert.late'"),
        ("'scan.watermark.idle-timeout' = 'soon'", "must be a duration"),
    ] {
        let error = with_option(option).unwrap_err();
        assert!(error.starts_with("spec.sql: line 2, column 46: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_password_is_refused_before_all_else_and_never_quoted() {
    for (option, secret) in [
        (
            r#"'properties.sasl.jaas.config' = 'Module required password="hunter2";'"#,
            "spec.kafka.sasl.jaasConfig",
        ),
        ("'properties.ssl.truststore.password' = 'hunter2'", "spec.kafka.tls.trustStorePassword"),
        ("'properties.ssl.key.password' = hunter2", "spec.kafka.tls.keyPassword"),
        ("'PASSWORD' = 'hunter2'", "spec.kafka.sasl.password"),
        ("'avro-confluent.basic-auth.user-info' = 'me:hunter2'", "'culvert.registry.password-secret'"),
        ("'avro-confluent.url' = 'https://me:hunter2@registry'", "'culvert.registry.password-secret'"),
    ] {
        let error = with_option(&format!("'unknown' = 'x' {option}")).unwrap_err();
        assert!(error.contains(secret) && !error.contains("hunter2"), "{error}");
    }
    assert!(!with_option("'x' 'hunter2'").unwrap_err().contains("hunter2"));
}

/// Epochs and savepoints store it, so a job that has not changed must keep it in every release.
#[test]
fn the_shape_of_state_follows_only_what_the_state_is_made_of() {
    let step = json!({
        "name": "window",
        "kind": "aggregate",
        "groupBy": ["sql_conform(`name`, 'STRING', 'Sql', 'Own')"],
        "compute": ["sum(sql_conform(`id`, 'BIGINT', 'Sql', 'Own'))"],
        "window": {"sizeMillis": 60_000, "slideMillis": 60_000, "timeZone": null},
    });
    let shape = json!({"topics": ["in"], "steps": [step]});
    assert_eq!(plan(SQL).unwrap().state_shape(), shape);
    for (old, new) in [
        ("id > 0", "name <> ''"),
        ("SUM(id)", "sum( a.id ) * 2"),
        ("name;", "name HAVING SUM(id) > 1;"),
        ("'1' MINUTE", "'60' SECONDS"),
    ] {
        assert_eq!(edited(old, new).unwrap().state_shape(), shape, "{new}");
    }
    for (old, new) in [("SUM(id)", "SUM(id + 1)"), ("id BIGINT", "id INT"), ("'1' MINUTE", "'2' MINUTE")] {
        assert!(edited(old, new).unwrap().shape_conflict(&shape).is_some(), "{new}");
    }
    let saved = format!(
        "\u{feff}-- A title\r\n\r\n{}",
        SQL.replace('\n', "\r\n").replace("SELECT", "select").trim_end_matches([';', '\r', '\n'])
    );
    assert_eq!(plan(&saved).unwrap().state_shape(), shape);
}

#[test]
fn state_follows_what_a_column_is_made_of_and_not_its_name() {
    let conflict = |query: &str, old: &str, new: &str| {
        let tables = SQL.split("INSERT").next().unwrap().replace(
            ", 'culvert.late' = 'drop'",
            if query.contains("TUMBLE") { ", 'culvert.late' = 'drop'" } else { "" },
        );
        let [before, after] = [query, &query.replace(old, new)]
            .map(|query| plan(&format!("{tables} INSERT INTO b {query}")).unwrap());
        after.shape_conflict(&before.state_shape())
    };
    let window = |input: &str, time: &str| {
        format!(
            "FROM TABLE(TUMBLE(({input}), DESCRIPTOR({time}), INTERVAL '1' DAY)) GROUP BY window_start, window_end, window_time"
        )
    };
    let words = window("SELECT t, word FROM a, UNNEST(SPLIT(name, ' ')) AS u (word)", "t");
    let twice = format!(
        "SELECT word, MAX(n) {}, word",
        window(&format!("SELECT window_time AS w, word, COUNT(*) AS n {words}, word"), "w")
    );
    assert_eq!(conflict(&twice, "word", "other"), None);
    assert_eq!(conflict(&twice, "COUNT(*)", "COUNT(1)"), None);
    assert!(conflict(&twice, "' '", "','").is_some());

    let first = "SELECT 'x', id FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY t) AS n FROM a) WHERE n = 1";
    assert_eq!(conflict(first, "n = 1", "n = 1 AND id > 5"), None);
    assert!(
        conflict(first, "'x'", "name").unwrap().contains("holds records"),
        "they were not masked for that"
    );
}

#[test]
fn sql_that_is_too_large_or_too_deep_is_refused() {
    let wide =
        format!("CAST(NULL AS ROW<{}a INT>)", String::from_iter((0..900).map(|n| format!("a{n} INT, "))));
    let views = |first: &str, next: &str| {
        let later = (1..55).map(|n| format!("CREATE VIEW v{n} AS SELECT {next} AS x FROM v{};", n - 1));
        format!("CREATE VIEW v0 AS SELECT {first} AS x FROM a; {} INSERT", String::from_iter(later))
    };
    let doubling = String::from_iter(
        (1..60).map(|n| format!("CREATE VIEW v{n} AS SELECT id + id AS id FROM v{};", n - 1)),
    );
    for (old, new) in [
        ("id > 0", format!("id{} > 0", " + 1".repeat(900))),
        ("id > 0", format!("id{} > 0", "+1".repeat(60_000))),
        ("id > 0", format!("{}id{} > 0", "(".repeat(10_000), ")".repeat(10_000))),
        ("id > 0", format!("{}id{} > 0", "CAST(".repeat(5000), " AS INT)".repeat(5000))),
        ("id > 0", format!("{}id > 0", "NOT ".repeat(1500))),
        ("SUM(id)", format!("SUM(id){}", " + 1".repeat(900))),
        ("id BIGINT", format!("id {}INT{}", "ARRAY<".repeat(200), ">".repeat(200))),
        ("TABLE a,", format!("{}SELECT * FROM a{},", "(".repeat(1000), ")".repeat(1000))),
        ("INSERT", format!("CREATE VIEW v0 AS SELECT id FROM a; {doubling} INSERT")),
        ("INSERT", views(&wide, &format!("ROW({}x)", "x, ".repeat(99)))),
        ("INSERT", views("id", &format!("{}x{}", "ROW(".repeat(40), ")".repeat(40)))),
        ("INSERT", format!("{} INSERT", " ".repeat(200_000))),
    ] {
        assert!(edited(old, &new).is_err_and(|error| error.starts_with("spec.sql: line ")), "{}", &new[..40]);
    }
    assert!(edited("id > 0", &format!("id IN (0{})", ", 1".repeat(5000))).is_ok());
}

#[test]
fn no_sql_that_lacks_a_part_panics() {
    let words = Vec::from_iter(SQL.split_inclusive([' ', '(', ')', ',', '\'']));
    let without = |from: usize, count: usize| {
        [&words[..from], &words[(from + count).min(words.len())..]].concat().concat()
    };
    let errors = Vec::from_iter(
        (0..words.len())
            .flat_map(|from| [1, 2, 3, 1000].map(|count| plan(&without(from, count)).err()))
            .flatten(),
    );
    assert!(errors.len() > words.len());
    assert_eq!(errors.iter().find(|it| !it.starts_with("spec.sql: line ") || it.contains("line 0")), None);
}
