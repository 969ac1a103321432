use super::*;

const CARD_FILE: &str = r#"syntax = "proto3"; package bank; message Card { string number = 1; }"#;
const SSN: &str = "078-05-1120";

fn payment_file(more: &str) -> String {
    let known = String::from_iter(
        ["any", "struct", "timestamp", "wrappers"]
            .map(|it| format!(r#"import "google/protobuf/{it}.proto";"#)),
    );
    format!(
        r#"syntax = "proto3"; package bank; import "card.proto"; {known}
        message Payment {{
          enum Tier {{ BASIC = 0; GOLD = 1; }}
          sint32 id = 1;
          oneof method {{ Card card = 2; string voucher = 3; }}
          repeated Card others = 4;
          map<string, string> notes = 5;
          repeated fixed32 codes = 6;
          google.protobuf.Timestamp born = 7;
          google.protobuf.StringValue phone = 8;
          google.protobuf.Struct extra = 9;
          google.protobuf.Any attached = 10;
          Tier tier = 11;
          optional double score = 12;
          {more}
        }}"#
    )
}

fn payment(id: i32, is_masked: bool) -> Value {
    let [card, found, born] = if is_masked {
        [MASKED_CARD, "[REDACTED]", "1985-07-01T00:00:00Z"]
    } else {
        [CARD, CARD, "1985-07-04T01:02:03.500Z"]
    };
    json!({
        "id": -id,
        "card": {"number": card},
        "others": [{"number": card}, {"number": card}],
        "notes": {format!("of {found}"): format!("{} {found}", "long ".repeat(id as usize))},
        "codes": [0, 4_000_000_000_u32],
        "born": born,
        "phone": found,
        "extra": {"a": [{"number": card}, null, 1.5, true]},
        "attached": {"@type": "type.googleapis.com/bank.Card", "number": card},
        "tier": "GOLD",
        "score": 0.0,
    })
}

fn rules() -> Value {
    json!({
        "keepOnly": ["$.id", "$.codes", "$.notes", "$.phone", "$.extra", "$.attached", "$.tier", "$.score"],
        "rules": [
            {"name": "card", "fields": ["$..number"], "action": {"partial": {"keepFirst": 6, "keepLast": 4}}},
            {"name": "born", "fields": ["$.born"], "action": {"generalize": {"date": "Month"}}},
            {"name": "anywhere", "fields": ["$.notes", "$.phone"], "detect": ["PaymentCard"]},
        ],
    })
}

fn with_ssn(range: std::ops::Range<i32>) -> Vec<Value> {
    range.map(|id| payment(id, false)).map(|mut it| (it["ssn"] = json!(SSN), it).1).collect()
}

#[test]
fn records_are_masked_across_a_schema_change_and_unknown_fields_are_dropped() {
    let (registry, (mut manifest, broker, topics)) =
        (Registry::start(), typed_job("proto", "Protobuf", rules()));
    let front = registry.front("Bearer open-sesame");
    behind(&front, json!({"token": {"name": "registry", "key": "secret"}}), &mut manifest);
    registry.register("card", CARD_FILE, &[]);
    let register =
        |more| registry.register("proto-payments-value", &payment_file(more), &[("card.proto", "card")]);
    let (first, process, mut sink) =
        (register(""), Process::start(&manifest, "proto", 0), Reader::new(&topics[1]));
    send(
        &broker,
        &topics[0],
        0,
        &registry.write(&first, &Vec::from_iter((1..101).map(|id| payment(id, false)))),
    );
    sink.wait_for(100);
    let newer = registry.write(&register("string ssn = 13;"), &with_ssn(101..301));
    let under_the_old_id = Vec::from_iter(newer[100..].iter().map(|it| [&first[..], &it[6..]].concat()));
    send(&broker, &topics[0], 0, &[&newer[..100], &under_the_old_id].concat());
    assert_eq!(
        registry.read(sink.wait_for(300).values()),
        Vec::from_iter((1..301).map(|id| payment(id, true)))
    );
    assert_lacks([sink.bytes(), process.log().into()].concat(), &[CARD, SSN, "open-sesame"]);
}

#[test]
fn a_descriptor_set_needs_no_registry() {
    let mut rules = rules();
    rules["keepOnly"].take();
    let (mut manifest, broker, topics) = typed_job("described", "Protobuf", rules);
    let ask = |more, mut request: Value| {
        (request["schemaType"], request["schema"], request["texts"]) =
            (json!("PROTOBUF"), json!(payment_file(more)), json!({"card.proto": CARD_FILE}));
        library(request)
    };
    let bytes = |digits: &Value| hex::decode(digits.as_str().unwrap()).unwrap();
    manifest.set_secret_files("types", &[("set", &bytes(&ask("", json!({}))[0]))]);
    let set = |message| json!({"secret": {"name": "types", "key": "set"}, "message": message});
    manifest.spec_mut()["source"]["descriptorSet"] = set("Payment");
    assert!(manifest.culvert(&["validate"]).unwrap_err().contains("has no message `Payment`"));
    manifest.spec_mut()["source"]["descriptorSet"] = set("bank.Payment");
    let mut unfit = manifest.clone();
    unfit.spec_of("MaskingRule")["rules"][0]["fields"] = json!(["$.codes"]);
    assert!(unfit.culvert(&["validate"]).unwrap_err().contains("`$.codes` cannot hold"));

    send(
        &broker,
        &topics[0],
        0,
        &Vec::from_iter(ask("string ssn = 13;", json!({"write": with_ssn(1..51)})).iter().map(bytes)),
    );
    let (_process, mut sink) = (Process::start(&manifest, "described", 0), Reader::new(&topics[1]));
    let read = ask("", json!({"read": Vec::from_iter(sink.wait_for(50).values().map(hex::encode))}));
    assert_eq!(read, Vec::from_iter((1..51).map(|id| payment(id, true))));
    assert_lacks(sink.bytes(), &[CARD, SSN]);
}
