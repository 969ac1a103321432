//! The cases in `e2e/sql`, set up alike for Culvert and for Flink.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

use crate::{Broker, Reader, Registry, checkout, env};

/// The Kafka timestamp of a topic's first record. They are a second apart.
const FIRST_WRITTEN: i64 = 1_790_000_000_000;
const CLOSED_AT: i64 = 1_794_000_000_000;
const SINKS: [(&str, &str); 2] = [
    (" APPEND;", " WITH ('connector' = 'kafka', 'topic' = 'out', 'format' = 'json');"),
    (
        " UPSERT;",
        " WITH ('connector' = 'upsert-kafka', 'topic' = 'out', 'key.format' = 'json', 'value.format' = 'json');",
    ),
];

pub struct SqlCase {
    pub name: String,
    pub settings: Value,
    source: Value,
}

fn read(name: &str) -> String {
    std::fs::read_to_string(checkout().join("e2e/sql").join(name))
        .unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn bytes(value: &Value) -> Option<Vec<u8>> {
    (!value.is_null()).then(|| value.as_str().map_or(value.to_string(), str::to_owned).into_bytes())
}

impl SqlCase {
    pub fn all() -> Vec<SqlCase> {
        let [cases, sources] = ["cases.yaml", "sources.yaml"]
            .map(|name| serde_saphyr::from_str::<BTreeMap<String, Value>>(&read(name)).unwrap());
        let case = |(name, settings): (String, Value)| SqlCase {
            name,
            source: sources[settings["reads"].as_str().unwrap()].clone(),
            settings,
        };
        cases.into_iter().map(case).collect()
    }

    /// `in`, `out`, `late` or `invalid`.
    pub fn topic(&self, role: &str) -> String {
        format!("sql-{}-{role}", self.name)
    }

    pub fn expected_file(&self) -> PathBuf {
        checkout().join(format!("e2e/sql/expected/{}.txt", self.name))
    }

    pub fn for_culvert(&self, registry: &Registry) -> String {
        self.script(self.settings["sql"].as_str().unwrap(), &self.settings["ownOptions"], registry)
    }

    /// Its input ends.
    pub fn for_flink(&self, registry: &Registry) -> String {
        let own = self.settings["sql"].as_str().unwrap();
        let sql = self.settings["inFlink"]
            .as_str()
            .map_or(own.to_owned(), |insert| own.split("INSERT").next().unwrap().to_owned() + insert);
        let more = self.settings["flinkOptions"].as_str().map(|it| format!(", {it}")).unwrap_or_default();
        self.script(&sql, &json!(format!("'scan.bounded.mode' = 'latest-offset'{more}")), registry)
    }

    fn script(&self, sql: &str, options: &Value, registry: &Registry) -> String {
        let options = String::from_iter(
            [&self.settings["options"], options].iter().filter_map(|it| Some(format!(", {}", it.as_str()?))),
        );
        let script = self.source["sql"].as_str().unwrap().replace(" ...", &options) + sql;
        let script = SINKS.iter().fold(script, |script, (word, options)| script.replace(word, options));
        let servers =
            format!("'properties.bootstrap.servers' = '{}', 'topic' =", env("CULVERT_E2E_KAFKA_PLAIN"));
        let script = script.replace("'topic' =", &servers).replace("REGISTRY", &registry.url);
        let name = |script: String, role| {
            script.replace(&format!("topic' = '{role}'"), &format!("topic' = '{}'", self.topic(role)))
        };
        ["in", "out", "late", "invalid"].into_iter().fold(script, name)
    }

    fn partitions(&self) -> i32 {
        self.source["partitions"].as_i64().unwrap_or(1) as i32
    }

    /// Makes its topics, and sends its input. Runs of four records go to one partition.
    pub fn prepare(&self, broker: &Broker, registry: &Registry) {
        let (topic, settings) = (self.topic("in"), [("retention.ms", "-1")]);
        broker.create_sized(&[&topic], self.partitions(), &settings);
        broker.create_sized(&["out", "late", "invalid"].map(|role| self.topic(role)), 1, &settings);
        let file = read(&format!(
            "input/{}.jsonl",
            self.source["input"].as_str().or(self.settings["reads"].as_str()).unwrap()
        ));
        let lines = Vec::from_iter(file.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        let values = Vec::from_iter(lines.iter().map(|line| line["value"].clone()));
        let values: Vec<_> = match &self.source["avro"] {
            Value::Null => values.iter().map(bytes).collect(),
            schema => registry
                .write(&registry.register(&format!("{topic}-value"), &schema.to_string(), &[]), &values)
                .into_iter()
                .map(Some)
                .collect(),
        };
        let keys = Vec::from_iter(lines.iter().map(|line| bytes(&line["key"])));
        broker.send_bytes((0..).zip(keys.iter().zip(&values)).map(|(index, (key, value))| {
            BaseRecord {
                key: key.as_deref(),
                payload: value.as_deref(),
                ..BaseRecord::to(&topic)
                    .partition(index / 4 % self.partitions())
                    .timestamp(FIRST_WRITTEN + 1000 * i64::from(index))
            }
        }));
        if self.settings["options"].to_string().contains("'earlier'") {
            broker.set_offsets("earlier", &topic, &[3, 16, 9]);
        }
    }

    pub fn close(&self, broker: &Broker) {
        let (topic, record) = (self.topic("in"), self.source["closing"].to_string());
        broker.send((0..self.partitions()).map(|partition| {
            BaseRecord::to(&topic).partition(partition).timestamp(CLOSED_AT).payload(record.as_str())
        }));
    }

    /// A line for each, sorted: its key and its value, with a tab between them. Of an upsert sink, the last for each key that is not deleted.
    pub fn rows(&self, registry: &Registry) -> Vec<String> {
        let text = |bytes: &Option<Vec<u8>>| match bytes.as_deref() {
            None => "null".to_owned(),
            Some(framed @ [0, ..]) => registry.read([framed])[0].to_string(),
            Some(bytes) => String::from_utf8(bytes.to_vec()).unwrap(),
        };
        let (is_table, mut rows) = (
            self.for_culvert(registry).rsplit("CREATE TABLE").next().unwrap().contains("upsert-kafka"),
            BTreeMap::new(),
        );
        for (index, record) in Reader::new(&self.topic("out")).catch_up().records.iter().enumerate() {
            let stamp = record
                .timestamp
                .filter(|_| self.settings["hasTimestamps"] == true)
                .map(|it| format!("\t{it}"));
            let (key, value) = (text(&record.key_bytes), record.value.as_ref().map(|_| text(&record.value)));
            let row = value.map(|value| format!("{key}\t{value}{}", stamp.unwrap_or_default()));
            rows.insert(
                if is_table { key } else { index.to_string() },
                row.or((!is_table).then(|| "tombstone".to_owned())),
            );
        }
        let mut rows = Vec::from_iter(rows.into_values().flatten());
        rows.sort();
        rows
    }
}
