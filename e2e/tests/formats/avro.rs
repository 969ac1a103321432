use nix::sys::signal::Signal;

use super::*;

const CARD_SCHEMA: &str =
    r#"{"type":"record","name":"bank.Card","fields":[{"name":"number","type":"string"}]}"#;

fn payment_schema(more: Value) -> String {
    let transfer = json!({"type": "record", "name": "Transfer", "fields": [{"name": "number", "type": "string"}, {"name": "bank", "type": "string"}]});
    let fields = json!([
        {"name": "id", "type": "long"},
        {"name": "method", "type": ["null", "bank.Card", transfer]},
        {"name": "born", "type": {"type": "int", "logicalType": "date"}},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
        {"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
        {"name": "notes", "type": {"type": "map", "values": {"type": "array", "items": ["long", "string"]}}},
        {"name": "raw", "type": "bytes"},
    ]);
    json!({"type": "record", "name": "Payment", "namespace": "bank", "fields": ([&fields, &more].map(|it| it.as_array().unwrap().clone()).concat())}).to_string()
}

fn payment(id: usize, is_masked: bool) -> Value {
    let [card, found, born] =
        if is_masked { [MASKED_CARD, "[REDACTED]", "1985-01-01"] } else { [CARD, CARD, "1985-07-04"] };
    json!({
        "id": id,
        "method": ([json!(null), json!({"number": card}), json!({"number": card, "bank": "Ünion"})][id % 3]),
        "born": {"$date": born},
        "at": {"$time": "2026-03-04T05:06:07.000008+00:00"},
        "amount": {"$decimal": format!("-{id}.50")},
        "notes": {format!("of {found}"): [7, format!("card {found}"), "7"]},
        "raw": {"$bytes": format!("ff20{}20fe", hex::encode(found))},
    })
}

fn rules() -> Value {
    json!({
        "keepOnly": ["$.id", "$.method", "$.at", "$.amount", "$.notes", "$.raw"],
        "rules": [
            {"name": "card", "fields": ["$.method.number"], "action": {"partial": {"keepFirst": 6, "keepLast": 4}}},
            {"name": "born", "fields": ["$.born"], "action": {"generalize": {"date": "Year"}}},
            {"name": "anywhere", "except": ["$.method"], "detect": ["PaymentCard"]},
        ],
    })
}

#[test]
fn records_are_masked_across_a_schema_change_and_an_outage() {
    let (registry, (mut manifest, broker, topics)) = (Registry::start(), typed_job("avro", "Avro", rules()));
    let mut front = registry.front("Basic Y3VsdmVydDpvcGVuLXNlc2FtZQ==");
    let login = |key| json!({"username": "culvert", "password": {"name": "registry", "key": key}});
    behind(&front, login("wrong"), &mut manifest);
    assert!(manifest.culvert(&["check", "--id", "avro"]).unwrap_err().contains("401"));
    behind(&front, login("secret"), &mut manifest);
    registry.register("card", CARD_SCHEMA, &[]);
    let register =
        |more| registry.register("avro-payments-value", &payment_schema(more), &[("bank.Card", "card")]);
    let (first, all) = (register(json!([])), |range: std::ops::Range<usize>, is_masked| {
        Vec::from_iter(range.map(|id| payment(id, is_masked)))
    });
    manifest.culvert(&["check", "--id", "avro"]).unwrap();
    send(&broker, &topics[0], 0, &registry.write(&first, &all(1..301, false)));
    let (process, mut sink) = (Process::start(&manifest, "avro", 0), Reader::new(&topics[1]));
    assert_eq!(registry.read(sink.wait_for(300).values()), all(1..301, true));

    front.stop(Signal::SIGKILL);
    let second =
        register(json!([{"name": "ssn", "type": "string"}, {"name": "pin", "type": ["null", "int"]}]));
    let with = |mut records: Vec<Value>, ssn: &str, pin: Value| {
        records.iter_mut().for_each(|it| (it["ssn"], it["pin"]) = (json!(ssn), pin.clone()));
        records
    };
    send(
        &broker,
        &topics[0],
        1,
        &registry.write(&second, &with(all(401..501, false), "078-05-1120", json!(1234))),
    );
    process.wait_for_log("partition 1 waits at offset 0: the schema registry");
    send(&broker, &topics[0], 0, &registry.write(&first, &all(301..401, false)));
    assert_eq!(registry.read(sink.wait_for(400).values()), all(1..401, true), "the known schema flows");
    assert!(Reader::new(&topics[2]).catch_up().records.is_empty(), "an outage makes nothing invalid");
    front.start_again();
    assert_eq!(
        registry.read(sink.wait_for(500).values().skip(400)),
        with(all(401..501, true), "", json!(null))
    );
    assert_eq!(registry.get("subjects/avro-payments.masked-value/versions").unwrap(), json!([1, 2]));

    let whole = registry.write(&first, &all(1..2, false)).remove(0);
    let broken = [
        CARD.into(),
        [&[0, 0, 0, 9, 9], &whole[5..]].concat(),
        whole[..whole.len() - 1].into(),
        [&whole, CARD.as_bytes()].concat(),
    ];
    send(&broker, &topics[0], 2, &broken);
    assert_eq!(reasons(&topics[2], 4), ["NotOfSchema"; 4]);
    assert_eq!(sink.catch_up().records.len(), 500);
    assert_lacks(
        [sink.bytes(), Reader::new(&topics[2]).catch_up().bytes(), process.log().into()].concat(),
        &[CARD, "078-05", "open-sesame"],
    );
}

#[test]
fn an_action_that_a_type_cannot_hold_is_refused_and_loses_nothing() {
    let rule = |action| json!({"rules": [{"name": "id", "fields": ["$.id"], "action": action}]});
    let (registry, (mut manifest, broker, topics)) =
        (Registry::start(), typed_job("unfit", "Avro", rule(json!({"replace": "gone"}))));
    manifest.spec_mut()["source"]["schemaRegistry"] = json!({"url": registry.url});
    // Its records keep their schema through a shuffle topic.
    manifest.spec_mut()["steps"]
        .as_array_mut()
        .unwrap()
        .push(json!({"deduplicate": {"name": "once", "by": ["n"], "within": "1m"}}));
    let mut other = Manifest::example("spend");
    manifest.spec_mut()["state"] = other.spec_mut()["state"].take();
    manifest.0.extend(other.0.into_iter().filter(|it| it["metadata"]["name"] == "aws"));
    let frame = registry.register(
        "unfit-payments-value",
        r#"{"type":"record","name":"R","fields":[{"name":"id","type":"long"},{"name":"n","type":"int"}]}"#,
        &[],
    );
    let refusal = manifest.culvert(&["check", "--id", "unfit"]).unwrap_err();
    assert!(refusal.contains("`$.id` cannot hold"), "{refusal}");

    let mut direct = manifest.clone();
    (direct.spec_mut()["state"], _) = (json!(null), direct.spec_mut()["steps"].as_array_mut().unwrap().pop());
    send(
        &broker,
        &topics[0],
        0,
        &registry.write(&frame, &[json!({"id": 37, "n": 1}), json!({"id": 37, "n": 1})]),
    );
    for (manifest, id) in [(&direct, "unfit-direct"), (&manifest, "unfit-state")] {
        let process = Process::start(manifest, id, 0);
        process.wait_for_log("`$.id` cannot hold what is to be written there: its type is long");
        process.stop();
    }
    assert_eq!([1, 2].map(|it| Reader::new(&topics[it]).catch_up().records.len()), [0, 0]);
    *manifest.spec_of("MaskingRule") = rule(json!({"generalize": {"bucket": 10}}));
    let _process = Process::start(&manifest, "unfit", 0);
    assert_eq!(registry.read(Reader::new(&topics[1]).wait_for(1).values()), [json!({"id": 30, "n": 1})]);
}

#[test]
fn debezium_rows_keys_and_tombstones_agree() {
    let (registry, (mut manifest, broker, topics)) = (Registry::start(), open_job("debezium", "cdc"));
    manifest.spec_mut()["source"]["schemaRegistry"] = json!({"url": registry.url});
    let row = json!({"type": "record", "name": "Value", "fields": [{"name": "email", "type": "string"}, {"name": "phone", "type": ["null", "string"], "default": null}]});
    let fields = json!([{"name": "before", "type": ["null", row], "default": null}, {"name": "after", "type": ["null", "Value"], "default": null}, {"name": "op", "type": "string"}]);
    let envelope =
        json!({"type": "record", "name": "Envelope", "namespace": "shop.public.customers", "fields": fields});
    let key = json!({"type": "record", "name": "Key", "fields": [{"name": "email", "type": "string"}]});
    let [key_frame, frame] = [("key", key), ("value", envelope)]
        .map(|(part, it)| registry.register(&format!("{}-{part}", topics[0]), &it.to_string(), &[]));
    let changes = |email: &Value, [old, new]: [&str; 2]| {
        let [old, new] = [old, new].map(|phone| json!({"email": email, "phone": phone}));
        [
            json!({"before": null, "after": old, "op": "c"}),
            json!({"before": old, "after": new, "op": "u"}),
            json!({"before": new, "after": null, "op": "d"}),
        ]
    };
    let email = json!("li@example.com");
    let (key, values) = (
        registry.write(&key_frame, &[json!({"email": email})]).remove(0),
        registry.write(&frame, &changes(&email, ["202-555-0143", "202-555-0199"])),
    );
    let keyed = || BaseRecord::to(&topics[0]).key(&key[..]);
    broker.send_bytes(values.iter().map(|value| keyed().payload(&value[..])).chain([keyed()]));

    let (_process, mut sink) = (Process::start(&manifest, "cdc", 0), Reader::new(&topics[1]));
    let records = sink.wait_for(4).records.clone();
    assert!(
        records
            .iter()
            .all(|it| (&it.key_bytes, it.partition) == (&records[0].key_bytes, records[0].partition))
            && records[3].value.is_none()
    );
    let token = registry.read(records[0].key_bytes.as_deref())[0]["email"].take();
    assert!(token.as_str().unwrap().starts_with("tok1_"));
    assert_eq!(registry.read(sink.values()), changes(&token, ["***-***-0143", "***-***-0199"]));
    assert_lacks(sink.bytes(), &["li@example", "202-555"]);
}

#[test]
fn window_results_and_their_keys_are_written_in_either_format() {
    let (registry, time) = (Registry::start(), json!({"type": "long", "logicalType": "timestamp-millis"}));
    let source = json!({"type": "record", "name": "P", "fields": [{"name": "ts", "type": time}, {"name": "account", "type": "string"}, {"name": "amountCents", "type": "long"}]});
    let keys = [
        json!({"name": "windowStart", "type": time}),
        json!({"name": "windowEnd", "type": time}),
        json!({"name": "account", "type": "string"}),
    ];
    let totals = [
        json!({"name": "cents", "type": "long"}),
        json!({"name": "payments", "type": "int"}),
        json!({"name": "unit", "type": "string", "default": "EUR"}),
    ];
    let avro = |name, fields: &[Value]| json!({"type": "record", "name": name, "fields": fields}).to_string();
    let proto = |more| {
        format!(
            r#"syntax = "proto3"; import "google/protobuf/timestamp.proto"; message R {{ google.protobuf.Timestamp windowStart = 1; google.protobuf.Timestamp windowEnd = 2; string account = 3; {more} }}"#
        )
    };
    let at = |time: &str| json!({"$time": format!("2026-03-04T05:{time}+00:00")});
    for (format, [schema, key_schema], key, total) in [
        (
            "Avro",
            [avro("R", &[keys.clone(), totals].concat()), avro("K", &keys)],
            json!({"windowStart": at("06:00"), "windowEnd": at("07:00"), "account": "a"}),
            json!({"cents": 12, "payments": 2, "unit": "EUR"}),
        ),
        (
            "Protobuf",
            [proto("sint32 cents = 4; uint32 payments = 5;"), proto("")],
            json!({"windowStart": "2026-03-04T05:06:00Z", "windowEnd": "2026-03-04T05:07:00Z", "account": "a"}),
            json!({"cents": 12, "payments": 2}),
        ),
    ] {
        let id = format!("windows-{format}");
        let (mut manifest, broker, topics) = open_job("spend", &id);
        let spec = manifest.spec_mut();
        (spec["source"]["format"], spec["source"]["schemaRegistry"]) =
            (json!("Avro"), json!({"url": registry.url}));
        spec["source"]["eventTime"] = json!({"field": "ts", "format": "Rfc3339", "idleAfter": "1s"});
        (spec["sink"]["format"], spec["sink"]["schema"], spec["sink"]["keySchema"]) =
            (json!(format), json!(schema), json!(key_schema));
        let events = [("06:07", 5), ("06:59", 7), ("09:00", 1), ("06:30", 100)]
            .map(|(time, cents)| json!({"ts": at(time), "account": "a", "amountCents": cents}));
        send(
            &broker,
            &topics[0],
            0,
            &registry.write(
                &registry.register(&format!("{}-value", topics[0]), &source.to_string(), &[]),
                &events,
            ),
        );
        let (_process, mut sink) = (Process::start(&manifest, &id, 0), Reader::new(&topics[1]));
        let whole =
            Value::from_iter([&key, &total].into_iter().flat_map(|it| it.as_object().unwrap().clone()));
        assert_eq!(registry.read(sink.wait_for(1).values()), [whole]);
        assert_eq!(registry.read(sink.records[0].key_bytes.as_deref()), [key]);
        assert_eq!(
            registry.read(Reader::new(&topics[2]).wait_for(1).values()),
            events[3..],
            "a late record keeps its own schema"
        );
    }
}
