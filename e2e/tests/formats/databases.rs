use super::*;

const MERCHANTS: usize = 500;
const QUOTE: &str = "x' OR '1'='1";

fn prepare(name: &str, is_postgres: bool) -> (Database, Manifest, Broker, Vec<String>) {
    let (database, (mut manifest, broker, topics)) = (Database::start(is_postgres), open_job("lookup", name));
    database.sql(&format!(
        "CREATE TABLE watched_names (word TEXT); INSERT INTO watched_names VALUES ('Müller'), (NULL), ('Ann Lee');
         CREATE TABLE merchants (id VARCHAR(40) PRIMARY KEY, name TEXT, fee DECIMAL(5, 2), number BIGINT);
         INSERT INTO merchants SELECT CONCAT('m', seq), CONCAT('Café \"', seq, '\"'), 1.50, seq FROM {}",
        database.numbers(MERCHANTS - 1)
    ));
    let settings = database.settings(&mut manifest);
    let list = &mut manifest.spec_of("MaskingRule")["rules"][0]["dictionary"];
    (list["database"], list["interval"]) = (settings.clone(), json!("1s"));
    let lookup = &mut manifest.spec_mut()["steps"][0]["lookup"];
    (lookup["database"], lookup["cacheFor"]) = (settings, json!("200ms"));
    lookup["query"] =
        json!(format!("SELECT name, fee FROM merchants WHERE id = {} -- by key\n;", database.placeholder()));
    (database, manifest, broker, topics)
}

/// The last merchant is not in the table, and one is an attempt at SQL.
fn merchant(id: usize) -> String {
    if id % 997 == 1 { QUOTE.to_owned() } else { format!("m{}", id % (MERCHANTS + 1)) }
}

fn event(id: usize, note: &str) -> String {
    json!({"id": id, "merchant": merchant(id), "note": note}).to_string()
}

fn enriched(id: usize, note: &str) -> String {
    let number = merchant(id)[1..].parse().ok().filter(|it: &usize| *it < MERCHANTS);
    let shop = number.map_or("null".to_owned(), |it| format!(r#"{{"name":"Café \"{it}\"","fee":1.50}}"#));
    format!(r#"{},"shop":{shop}}}"#, event(id, note).trim_end_matches('}'))
}

fn restarts_under_load(name: &str, is_postgres: bool) {
    let (mut database, manifest, _broker, topics) = prepare(name, is_postgres);
    manifest.culvert(&["check", "--id", name]).unwrap();
    let (source, mut sink) = (topics[0].clone(), Reader::new(&topics[1]));
    let load =
        Load::start(0, 100, move |broker, range| {
            let events =
                Vec::from_iter(range.map(|id| (id as i32 % PARTITIONS, event(id, "for müller, Ann Lee"))));
            broker.send(events.iter().map(|(partition, event)| {
                BaseRecord::to(&source).partition(*partition).payload(event.as_str())
            }));
        });
    let mut process = Process::start(&manifest, name, 0);
    for round in 0..2 {
        let (count, told) = (sink.catch_up().records.len(), process.log().matches("waits at offset").count());
        sink.wait_for(count + 1000);
        database.crash();
        process.wait_for_more("waits at offset", told);
        process.wait_for_log("The last list stays in use");
        if round == 1 {
            assert!(Process::start(&manifest, "never-loaded", 0).error().contains("the database"));
        }
        database.start_again();
        if round == 1 {
            drop(process);
            process = Process::start(&manifest, name, 0);
        }
    }
    let sent = load.stop();
    sink.wait_for(sent);
    for partition in 0..PARTITIONS {
        let found =
            Vec::from_iter(sink.records.iter().filter(|it| it.partition == partition).map(Record::text));
        let ids = (partition as usize..sent).step_by(PARTITIONS as usize);
        assert_eq!(
            found,
            Vec::from_iter(ids.map(|id| enriched(id, "for [REDACTED], [REDACTED]"))),
            "each once, and in order"
        );
    }
    assert!(Reader::new(&topics[2]).catch_up().records.is_empty());
    assert_lacks(process.log(), &["ller", "Café", QUOTE, "database-password"]);
}

#[test]
fn postgres_restarts_under_load() {
    restarts_under_load("postgres", true);
}

#[test]
fn mariadb_restarts_under_load() {
    restarts_under_load("mariadb", false);
}

#[test]
fn a_changed_list_goes_live_only_if_it_compiles_and_passes_its_tests() {
    let (database, mut manifest, broker, topics) = prepare("lists", false);
    database
        .sql("CREATE TABLE patterns (pattern TEXT); INSERT INTO patterns VALUES ('AB[0-9]'), ('B[0-9]C')");
    let spec = manifest.spec_of("MaskingRule");
    let mut patterns = spec["rules"][0]["dictionary"].clone();
    patterns["query"] = json!("SELECT pattern FROM patterns");
    spec["rules"].as_array_mut().unwrap().push(
        json!({"name": "codes", "fields": ["$.note"], "regexFrom": patterns, "action": {"replace": "#"}}),
    );
    spec["tests"] =
        json!([{"name": "a name", "input": r#"{"note":"Ann Lee"}"#, "output": r#"{"note":"[REDACTED]"}"#}]);
    assert!(manifest.culvert(&["test"]).unwrap().contains("1 passed"));
    let (process, mut sink, mut sent) = (Process::start(&manifest, "lists", 0), Reader::new(&topics[1]), 0);
    let mut gives = |note: &str| {
        wait_for(note, || {
            broker.send([BaseRecord::to(&topics[0])
                .partition(0)
                .payload(event(0, "Ann Lee Kim AB1C Z9").as_str())]);
            sent += 1;
            let last = sink.wait_for(sent).records[sent - 1].clone();
            holds(last.text() == enriched(0, note), last.text()).map(|()| last.headers)
        })
    };
    let first = gives("[REDACTED] Kim # Z9");
    database.sql("INSERT INTO patterns VALUES ('secret(?=x)'); INSERT INTO watched_names VALUES ('Kim')");
    process.wait_for_log("that is not valid");
    assert_ne!(gives("[REDACTED] [REDACTED] # Z9"), first, "the header names the revision");
    database.sql("UPDATE patterns SET pattern = 'Z[0-9]' WHERE pattern LIKE 'secret%'; DELETE FROM watched_names WHERE word = 'Ann Lee'");
    process.wait_for_log("the test `a name` fails");
    database.sql("DELETE FROM watched_names");
    process.wait_for_log("has no words");
    gives("[REDACTED] [REDACTED] # #");
    assert_lacks(process.log(), &["secret(", "Kim"]);
}

#[test]
fn a_lookup_is_concurrent_cached_read_only_and_encrypted_and_quotes_no_argument() {
    let (database, manifest, ..) = prepare("queries", true);
    let folder = tempfile::tempdir().unwrap();
    let run = |edit: &dyn Fn(&mut Value), merchants: &[&str]| {
        let (mut manifest, input) = (manifest.clone(), folder.path().join("input"));
        edit(&mut manifest.spec_mut()["steps"][0]["lookup"]);
        std::fs::write(
            &input,
            String::from_iter(merchants.iter().map(|it| format!("{}\n", json!({"merchant": it})))),
        )
        .unwrap();
        manifest.culvert(&["run", "--input", input.to_str().unwrap()])
    };
    let query = |text: &'static str| {
        move |lookup: &mut Value| (lookup["query"], lookup["cacheFor"]) = (json!(text), json!("1m"))
    };
    let slow = query("SELECT $1::int AS n, now() AS began, clock_timestamp() AS ended FROM pg_sleep(1)");
    let rows = Vec::from_iter(
        run(&slow, &["1", "2", "3", "1"])
            .unwrap()
            .lines()
            .map(|it| serde_json::from_str::<Value>(it).unwrap()["shop"].take()),
    );
    assert!(
        rows.iter().map(|it| &it["n"]).eq(&[1, 2, 3, 1].map(Value::from)) && rows[0] == rows[3],
        "{rows:?}"
    );
    assert!(rows.iter().all(|it| it["began"].as_str() < rows[0]["ended"].as_str()), "{rows:?}");

    let by_number = query("SELECT name FROM merchants WHERE number = $1");
    assert!(run(&by_number, &["7"]).unwrap().contains("Café \\\"7"));
    let refused = run(&by_number, &[CARD, "5555-4444"]).unwrap_err();
    assert!(
        refused.contains("line 2") && refused.contains("SQLSTATE 22P02") && !refused.contains("5555-4444"),
        "{refused}"
    );
    database
        .sql("CREATE FUNCTION wipe(text) RETURNS int AS 'DELETE FROM merchants RETURNING 1' LANGUAGE SQL");
    for (edit, cause) in [
        (&query("SELECT name FROM merchants WHERE id > $1") as &dyn Fn(&mut Value), "more than one row"),
        (&query("SELECT wipe($1)"), "SQLSTATE 25006"),
        (&query("SELECT nmae FROM merchants WHERE id = $1"), "nmae"),
        (&|it| (slow(it), it["timeout"] = json!("50ms")).1, "the database"),
        (&|it| it["database"]["tls"] = json!(null), "certificate verify failed"),
        (&|it| it["database"]["tls"] = json!({"disabled": true}), "no encryption"),
    ] {
        let error = run(edit, &["1"]).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
