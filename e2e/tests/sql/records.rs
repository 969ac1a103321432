//! What Flink has no counterpart of: masked keys, descriptor sets, and state across a restart.

use rdkafka::producer::BaseRecord;

use super::*;

const CARD: &str = "5555555555554444";

fn topics(name: &str) -> (Broker, [String; 2]) {
    let (broker, topics) = (Broker::connect(), ["in", "out"].map(|role| format!("{name}-{role}")));
    broker.create_sized(&topics, 1, &[]);
    (broker, topics)
}

fn pairs(topic: &str, count: usize) -> Vec<String> {
    let text = |record: &Record| {
        format!(
            "{} {}",
            record.key.as_deref().unwrap_or("-"),
            record.value.as_ref().map_or("-", |_| record.text())
        )
    };
    Reader::new(topic).wait_for(count).records.iter().map(text).collect()
}

#[test]
fn rules_see_the_columns_of_a_key_and_a_tombstone_deletes_the_masked_row() {
    let (broker, [source, sink]) = topics("sql-keys");
    let table = |name: &str, topic: &str, more: &str| {
        format!(
            "CREATE TABLE {name} (card STRING PRIMARY KEY NOT ENFORCED, n INT NOT NULL) WITH ('connector' = 'upsert-kafka', 'topic' = '{topic}',
            'key.format' = 'raw', 'value.format' = 'json', 'value.fields-include' = 'EXCEPT_KEY' {more});"
        )
    };
    let sql = table("a", &source, ", 'culvert.mask' = 'cards'")
        + &table("b", &sink, "")
        + "INSERT INTO b SELECT * FROM a";
    broker.send([BaseRecord::to(&source).key(CARD).payload(r#"{"n":1}"#), BaseRecord::to(&source).key(CARD)]);
    let _worker = Process::start(&sql_job(&sql), "sql-keys", 0);
    assert_eq!(pairs(&sink, 2), [r#"555555******4444 {"n":1}"#, "555555******4444 -"]);
}

#[test]
fn a_key_passes_only_if_the_table_says_so_and_a_header_never() {
    for (name, option, key) in [("sql-no-key", "", "-"), ("sql-key", ", 'culvert.record-key' = 'keep'", "k")]
    {
        let (broker, [source, sink]) = topics(name);
        let sql = format!(
            "CREATE TABLE a (n INT) WITH ('connector' = 'kafka', 'topic' = '{source}', 'format' = 'json' {option});
            CREATE TABLE b (n INT) WITH ('connector' = 'kafka', 'topic' = '{sink}', 'format' = 'json'); INSERT INTO b SELECT n FROM a"
        );
        let headers = rdkafka::message::OwnedHeaders::new()
            .insert(rdkafka::message::Header { key: "card", value: Some(CARD) });
        broker.send([BaseRecord::to(&source).key("k").payload(r#"{"n":1,"card":2}"#).headers(headers)]);
        let _worker = Process::start(&sql_job(&sql), name, 0);
        assert_eq!(pairs(&sink, 1), [format!(r#"{key} {{"n":1}}"#)]);
        assert_eq!(Reader::new(&sink).catch_up().records[0].headers, []);
    }
}

#[test]
fn a_group_that_leaves_having_is_deleted_once_and_one_that_never_passed_is_not_named() {
    let (broker, [source, sink]) = topics("sql-having");
    let manifest = sql_job(&format!(
        "CREATE TABLE a (k STRING) WITH ('connector' = 'kafka', 'topic' = '{source}', 'format' = 'raw');
        CREATE TABLE b (k STRING PRIMARY KEY NOT ENFORCED, n BIGINT)
        WITH ('connector' = 'upsert-kafka', 'topic' = '{sink}', 'key.format' = 'raw', 'value.format' = 'csv');
        INSERT INTO b SELECT k, COUNT(*) FROM a GROUP BY k HAVING COUNT(*) = 2 AND k <> 'hidden'"
    ));
    for (lines, count) in
        [(&["hidden", "x", "x"][..], 1), (&["hidden", "x"], 2), (&["hidden", "x", "y", "y"], 3)]
    {
        let worker = Process::start(&manifest, "sql-having", 0);
        broker.send(lines.iter().map(|line| BaseRecord::to(&source).payload(*line)));
        Reader::new(&sink).wait_for(count);
        worker.stop();
    }
    assert_eq!(pairs(&sink, 3), ["x x,2", "x -", "y y,2"]);
}

#[test]
fn protobuf_is_read_with_a_descriptor_set_and_written_under_a_schema() {
    let (broker, [source, sink]) = topics("sql-protobuf");
    let schema = r#"syntax = "proto3"; message Order { string card = 1; int64 cents = 2; }"#;
    let request = |more: (&str, Value)| {
        library(json!({"schemaType": "PROTOBUF", "schema": schema, "texts": {}, more.0: more.1}))
    };
    let bytes = |answers: Vec<Value>| hex::decode(answers[0].as_str().unwrap()).unwrap();
    let mut manifest = sql_job(&format!(
        "CREATE TABLE a (card STRING, cents BIGINT) WITH ('connector' = 'kafka', 'topic' = '{source}', 'format' = 'protobuf',
          'culvert.descriptor-set' = 'secret/orders/set', 'culvert.message' = 'Order', 'culvert.mask' = 'cards');
        CREATE TABLE b (card STRING, cents BIGINT) WITH ('connector' = 'kafka', 'topic' = '{sink}', 'format' = 'protobuf', 'culvert.schema' = '{schema}');
        INSERT INTO b SELECT card, cents / 2 FROM a"
    ));
    manifest.set_secret_files("orders", &[("set", &bytes(request(("", json!(null)))))]);
    broker
        .send_bytes([BaseRecord::to(&source)
            .payload(&bytes(request(("write", json!([{"card": CARD, "cents": 7}]))))[..])]);
    let _worker = Process::start(&manifest, "sql-protobuf", 0);
    let written = Vec::from_iter(Reader::new(&sink).wait_for(1).values().map(hex::encode));
    assert_eq!(request(("read", json!(written))), [json!({"card": "555555******4444", "cents": "3"})]);
}
