//! The same rows as Flink's.

use bigdecimal::BigDecimal;

use super::*;

/// Flink writes 100.00 as `1E+2`.
fn number(text: &str) -> Option<String> {
    text.parse::<BigDecimal>().ok().map(|it| format!("#{}", it.normalized().to_plain_string()))
}

/// A key or a value, without what two writers may spell in different ways: numbers, the order of a map, and CSV's quotes.
fn meaning(text: &str) -> String {
    if !text.starts_with('{') {
        return Vec::from_iter(
            text.replace('"', "").split(',').map(|cell| number(cell).unwrap_or(cell.to_owned())),
        )
        .join(",");
    }
    let (mut json, mut rest) = (String::new(), text);
    while !rest.is_empty() {
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
        let length = match rest.starts_with('"') && strings.next().is_some() {
            true => strings.byte_offset(),
            false => rest.find(['"', ',', ':', '[', ']', '{', '}']).unwrap().max(1),
        };
        json += &number(&rest[..length]).map_or(rest[..length].to_owned(), |it| json!(it).to_string());
        rest = &rest[length..];
    }
    let mut value = serde_json::from_str::<Value>(&json).unwrap();
    value.sort_all_objects();
    value.to_string()
}

fn meanings<'a>(rows: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut rows = Vec::from_iter(rows.map(|row| Vec::from_iter(row.split('\t').map(meaning)).join(" ")));
    rows.sort();
    rows
}

fn run(case: &SqlCase, broker: &Broker, registry: &Registry) -> Result<(), String> {
    let expected = meanings(std::fs::read_to_string(case.expected_file()).unwrap().lines());
    assert!(!expected.is_empty(), "{} expects nothing", case.name);
    let (manifest, id) = (sql_job(&case.for_culvert(registry)), case.topic("job"));
    let stages = manifest.culvert(&["explain"])?;
    case.prepare(broker, registry);
    if ["windows", "sessions", "keeping the earliest"].iter().any(|it| stages.contains(it)) {
        case.close(broker);
    }
    let mut worker = Process::start(&manifest, &id, 0);
    let names = stages.lines().filter_map(|line| Some(line.strip_prefix("  stage ")?.split_once('-')?.1));
    // A stage commits its output with its offsets, and the next one then has all its input.
    for (index, name) in names.enumerate() {
        let group = if index == 0 { id.clone() } else { format!("{id}.{name}") };
        wait_for(&format!("the end of {group}"), || {
            let topic =
                if index == 0 { Some(case.topic("in")) } else { broker.internal_topics(&group).pop() };
            holds(
                !worker.is_running()
                    || worker.log().contains("waits at")
                    || topic.is_some_and(|it| broker.lag(&group, &it) == 0),
                "it lags",
            )
        });
    }
    let deadline = Instant::now() + Duration::from_secs(20);
    let found = || meanings(case.rows(registry).iter().map(String::as_str));
    // News of a watermark alone can come a second later.
    while found() != expected && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(200));
    }
    worker.stop();
    let (found, only) = (found(), |these: &[String], those: &[String]| {
        String::from_iter(these.iter().filter(|it| !those.contains(it)).take(4).map(|it| format!("\n  {it}")))
    });
    let set_aside = ["late", "invalid"].map(|role| {
        (
            Reader::new(&case.topic(role)).catch_up().records.len() as u64,
            case.settings[role].as_u64().unwrap_or(0),
        )
    });
    match found == expected && set_aside.iter().all(|(found, expected)| found == expected) {
        true => Ok(()),
        false => Err(format!(
            "{} rows for {}, set aside {set_aside:?}\n only Culvert:{}\n only Flink:{}",
            found.len(),
            expected.len(),
            only(&found, &expected),
            only(&expected, &found)
        )),
    }
}

#[test]
fn every_query_gives_the_rows_that_flink_gives() {
    let (cases, registry) = (SqlCase::all(), &Registry::start());
    assert!(cases.len() >= 25);
    let failures = std::thread::scope(|threads| {
        let run_all =
            |cases: &[SqlCase]| {
                let broker = Broker::connect();
                String::from_iter(cases.iter().filter_map(|case| {
                    Some(format!("{}: {}\n", case.name, run(case, &broker, registry).err()?))
                }))
            };
        let running = Vec::from_iter(
            cases.chunks(cases.len().div_ceil(4)).map(|cases| threads.spawn(move || run_all(cases))),
        );
        String::from_iter(running.into_iter().map(|it| it.join().unwrap()))
    });
    assert!(failures.is_empty(), "{failures}");
}
