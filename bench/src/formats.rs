//! The benchmark's events in Avro and Protobuf, and with a lookup. Its encoders owe nothing to Culvert's.

use culvert_e2e::{Database, Manifest, Payments, Registry};
use serde_json::{Value, json};

use crate::workload::Recast;

const CACHED_KEYS: usize = 100;

fn varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Events hold only objects, strings and whole numbers from zero up.
fn avro(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Object(fields) => fields.values().for_each(|field| avro(field, out)),
        Value::String(text) => {
            varint(2 * text.len() as u64, out);
            out.extend(text.bytes());
        }
        number => varint(2 * number.as_u64().unwrap_or_default(), out),
    }
}

fn protobuf(message: &Value, out: &mut Vec<u8>) {
    for (number, field) in
        (1_u8..).zip(message.as_object().into_iter().flat_map(|it| it.values())).filter(|(_, it)| **it != 0)
    {
        let mut bytes = Vec::from(field.as_str().unwrap_or_default());
        protobuf(field, &mut bytes);
        out.push(number << 3 | if field.is_number() { 0 } else { 2 });
        varint(field.as_u64().unwrap_or(bytes.len() as u64), out);
        out.extend(bytes);
    }
}

fn avro_schema(name: &str, value: &Value) -> Value {
    let Value::Object(fields) = value else {
        return json!(if value.is_number() { "long" } else { "string" });
    };
    json!({"type": "record", "name": name, "fields": Vec::from_iter(fields.iter().map(|(name, it)| json!({"name": name, "type": avro_schema(name, it)})))})
}

fn protobuf_schema(name: &str, value: &Value) -> String {
    let field = |(number, (name, it)): (u8, (&String, &Value))| match it {
        Value::Object(_) => {
            format!("{} Of_{name} {name} = {number};", protobuf_schema(&format!("Of_{name}"), it))
        }
        _ => format!("{} {name} = {number};", if it.is_number() { "int64" } else { "string" }),
    };
    format!(
        "message {name} {{ {} }}",
        String::from_iter((1..).zip(value.as_object().into_iter().flatten()).map(field))
    )
}

fn parse(line: &str) -> Value {
    serde_json::from_str(line).expect("the generator writes JSON")
}

pub fn in_format(format: &'static str, payments: &Payments, registry: &Registry) -> Option<Recast> {
    let first = parse(&payments.events[0]);
    let (schema, write): (_, fn(&Value, &mut Vec<u8>)) = match format {
        "Avro" => (avro_schema("Payment", &first).to_string(), avro),
        "Protobuf" => (format!("syntax = \"proto3\"; {}", protobuf_schema("Payment", &first)), protobuf),
        _ => return None,
    };
    let (frame, url) = (registry.register(format, &schema, &[]), registry.url.clone());
    let encode = |line: &String| {
        let mut bytes = frame.clone();
        write(&parse(line), &mut bytes);
        bytes
    };
    let edit = move |manifest: &mut Manifest| {
        let source = &mut manifest.spec_mut()["source"];
        (source["format"], source["schemaRegistry"]) = (json!(format), json!({"url": url}));
    };
    Some(Recast {
        events: payments.events.iter().map(encode).collect(),
        results: payments.masked.iter().map(encode).collect(),
        edit: Box::new(edit),
    })
}

/// Every tenth event has a key of its own. An event's id is its index.
pub fn with_lookup(payments: &Payments, database: &Database) -> Recast {
    let rows = database.numbers(payments.events.len() / 10 + CACHED_KEYS);
    database.sql(&format!("CREATE TABLE shops (id BIGINT PRIMARY KEY, name TEXT); INSERT INTO shops SELECT seq, CONCAT('shop ', seq) FROM {rows}"));
    let key = |id: usize| if id.is_multiple_of(10) { CACHED_KEYS + id / 10 } else { id % CACHED_KEYS };
    let result = |(id, masked): (usize, &String)| {
        format!(r#"{},"shop":{{"name":"shop {}"}}}}"#, &masked[..masked.len() - 1], key(id)).into_bytes()
    };
    let mut secret = Manifest(Vec::new());
    let lookup = json!({"lookup": {
        "database": database.settings(&mut secret),
        "query": format!("SELECT name FROM shops WHERE id = {}", database.placeholder()),
        "arguments": [format!("CASE WHEN id % 10 = 0 THEN CAST({CACHED_KEYS} + id / 10 AS BIGINT) ELSE id % {CACHED_KEYS} END")],
        "as": "shop",
    }});
    let edit = move |manifest: &mut Manifest| {
        manifest.0.extend(secret.0.clone());
        manifest.spec_mut()["steps"].as_array_mut().into_iter().for_each(|steps| steps.push(lookup.clone()));
        // With the default, the wait for a commit would alone be longer than the aim.
        manifest.spec_mut()["sink"]["commitInterval"] = json!("20ms");
    };
    let events = payments.events.iter().map(|it| it.clone().into_bytes()).collect();
    Recast { events, results: payments.masked.iter().enumerate().map(result).collect(), edit: Box::new(edit) }
}
