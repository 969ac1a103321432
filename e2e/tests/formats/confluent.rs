//! Records that Confluent's own serializers write and read.

use rdkafka::message::{Header, OwnedHeaders};

use super::*;

const EMAIL: &str = "li@example.com";
const ID_HEADER: &str = "__value_schema_id";
const NESTED: &str = r#"syntax = "proto3"; message Event { map<string, string> tags = 1;
    message Order { string id = 1; int32 cents = 2; } message Customer { string email = 1; } }"#;

fn rules() -> Value {
    json!({"rules": [{"name": "email", "fields": ["$.email"], "action": {"replace": "hidden"}}]})
}

fn avro(field: &str) -> Value {
    let schema = json!({"type": "record", "name": "R", "fields": [{"name": field, "type": "string"}]});
    json!({"schemaType": "AVRO", "schema": schema.to_string()})
}

/// One of Confluent's serializers, with its deserializer.
struct Client(Value);

impl Client {
    fn new(url: &str, mut request: Value) -> Client {
        request["url"] = json!(url);
        Client(request)
    }

    fn ask(&self, topic: &str, verb: &str, records: Value) -> Vec<Value> {
        let mut request = self.0.clone();
        (request["topic"], request[verb]) = (json!(topic), records);
        serializers(request)
    }

    fn send(&self, broker: &Broker, topic: &str, record: Value) {
        let written = self.ask(topic, "write", json!([record])).remove(0);
        let [value, header] =
            ["value", "header"].map(|it| written[it].as_str().map(|it| hex::decode(it).unwrap()));
        let headers = header
            .iter()
            .fold(OwnedHeaders::new(), |all, it| all.insert(Header { key: ID_HEADER, value: Some(it) }));
        broker.send_bytes([BaseRecord::to(topic).partition(0).payload(&value.unwrap()[..]).headers(headers)]);
    }

    fn read(&self, topic: &str, record: &Record) -> Value {
        // These ids are so small that their bytes are text.
        let header =
            record.headers.iter().find(|(name, _)| name == ID_HEADER).map(|(_, value)| hex::encode(value));
        let value = hex::encode(record.value.as_ref().unwrap());
        self.ask(topic, "read", json!([{"value": value, "header": header}])).remove(0)
    }
}

#[test]
fn records_of_confluents_serializers_are_masked_under_their_own_schemas() {
    let registries = [Registry::start(), Registry::start()];
    let front = registries[0].with_other_context(&registries[1]);
    let job = |name: &str, format: &str| {
        let (mut manifest, broker, topics) = typed_job(name, format, rules());
        manifest.spec_mut()["source"]["schemaRegistry"] = json!({"url": front.url});
        (manifest, broker, topics)
    };

    // One number names a schema in each context.
    let (mut manifest, broker, topics) = job("contexts", "Avro");
    broker.create_topics(&["elsewhere"]);
    manifest.spec_mut()["source"]["topics"] = json!([topics[0], "elsewhere"]);
    let [notes, people] = ["note", "email"].map(|field| Client::new(&front.url, avro(field)));
    notes.send(&broker, &topics[0], json!({"note": "kept"}));
    let (process, mut sink) = (Process::start(&manifest, "contexts", 0), Reader::new(&topics[1]));
    assert_eq!(notes.read(&topics[1], &sink.wait_for(1).records[0]), json!({"note": "kept"}));
    people.send(&broker, "elsewhere", json!({"email": EMAIL}));
    let mut values = Vec::from_iter(sink.wait_for(2).values());
    values.sort_by_key(|it| std::cmp::Reverse(it.len()));
    assert_eq!(values, [&b"\0\0\0\0\x01\x0chidden"[..], b"\0\0\0\0\x01\x08kept"]);
    assert!(
        registries[1].get(&format!("subjects/{}-value/versions", topics[1])).is_ok(),
        "the copy is in its context"
    );
    drop(process);

    let json_schema =
        json!({"title": "Person", "type": "object", "properties": {"email": {"type": "string"}}});
    let nested =
        |name: &str| json!({"schemaType": "PROTOBUF", "schema": NESTED, "message": format!("Event.{name}")});
    let person = [json!({"email": EMAIL}), json!({"email": "hidden"})];
    let order = [(); 2].map(|()| json!({"id": "kept", "cents": 7}));
    for (format, cases) in [
        ("Avro", vec![(avro("email"), &person)]),
        ("Json", vec![(json!({"schemaType": "JSON", "schema": json_schema.to_string()}), &person)]),
        ("Protobuf", vec![(nested("Customer"), &person), (nested("Order"), &order)]),
    ] {
        let name = format!("confluent-{}", format.to_lowercase());
        let (manifest, broker, topics) = job(&name, format);
        let (_process, mut sink) = (Process::start(&manifest, &name, 0), Reader::new(&topics[1]));
        for ((mut request, [record, masked]), in_header) in
            cases.iter().flat_map(|it| [false, true].map(|way| (it.clone(), way)))
        {
            request["inHeader"] = json!(in_header);
            let (client, count) = (Client::new(&front.url, request), sink.records.len());
            client.send(&broker, &topics[0], record.clone());
            let written = &sink.wait_for(count + 1).records[count];
            assert_eq!(written.headers.iter().any(|(name, _)| name == ID_HEADER), in_header);
            assert_eq!(client.read(&topics[1], written), *masked, "{format}");
        }
        assert_lacks(sink.bytes(), &[EMAIL]);
    }
}

#[test]
fn indexes_that_count_no_hidden_entries_name_the_message_in_the_text() {
    let (registry, (mut manifest, broker, topics)) =
        (Registry::start(), typed_job("indexes", "Protobuf", rules()));
    manifest.spec_mut()["source"]["schemaRegistry"] = json!({"url": registry.url});
    let frame = registry.register("indexes-payments-value", NESTED, &[]);
    let second = |text: &str| [&frame[..5], &[4, 0, 2, 0x0a, text.len() as u8], text.as_bytes()].concat();
    send(&broker, &topics[0], 0, &[second(EMAIL)]);
    let process = Process::start(&manifest, "indexes", 0);
    assert_eq!(Vec::from_iter(Reader::new(&topics[1]).wait_for(1).values()), [second("hidden")]);
    process.stop();

    // The same bytes are an Order from another client, and now that has something to hide.
    manifest.spec_of("MaskingRule")["rules"][0]["fields"] = json!(["$.id"]);
    send(&broker, &topics[0], 0, &[second(EMAIL)]);
    let _process = Process::start(&manifest, "indexes", 0);
    assert_eq!(reasons(&topics[2], 1), ["NotOfSchema"]);
    assert_lacks(Reader::new(&topics[1]).catch_up().bytes(), &[EMAIL]);
}
