//! Avro and Protobuf, on bytes that are written out by hand. `./dev e2e formats` has their own libraries.

#[path = "common/codecs.rs"]
mod codecs;

use culvert_masking::schema::{Codec, Frame, Kind, Schema, SchemaId, Texts};
use culvert_masking::{Action, Dictionary, Find, Format, Masker, Rejection, Rule, RuleSpec};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

fn codec(own: &str) -> Codec {
    let kind = if own.starts_with("syntax") { Kind::Protobuf } else { Kind::Avro };
    Schema::parse(kind, Texts { own, references: &[] }).unwrap().codec(&[0]).unwrap()
}

fn decode(codec: &Codec, bytes: &[u8], is_to_return: bool) -> Result<String, Rejection> {
    let mut json = String::new();
    codec.decode(bytes, is_to_return, &mut json).map(|()| json)
}

fn encode(codec: &Codec, json: &str) -> Result<Vec<u8>, Rejection> {
    let mut bytes = Vec::new();
    codec.encode(json, &mut bytes).map(|()| bytes)
}

fn mask(
    codec: &Codec,
    (fields, find, action): (&[&str], Find, Action),
    bytes: &[u8],
) -> Result<Vec<u8>, Rejection> {
    let fields = fields.iter().map(ToString::to_string).collect();
    let rule = Rule::compile(RuleSpec {
        name: "rule".into(),
        fields,
        except: Vec::new(),
        find,
        action,
        required: false,
    });
    let mut masked = String::new();
    Masker::new(vec![rule.unwrap()], &[]).mask(
        &Format::Typed(Kind::Avro),
        &decode(codec, bytes, true)?,
        &mut masked,
    )?;
    encode(codec, &masked)
}

const TWINS: &str = r#"[{"type":"record","name":"A","fields":[{"name":"n","type":"int"}]},{"type":"record","name":"B","fields":[{"name":"n","type":"int"}]},{"type":"map","values":"int"}]"#;
const PROTO: &str = r#"syntax = "proto3"; import "google/protobuf/any.proto"; import "google/protobuf/struct.proto"; import "google/protobuf/timestamp.proto";
    message M { int32 a = 1; repeated sint64 b = 2; M c = 3; oneof o { string d = 4; bool e = 5; } map<int32, bytes> f = 6;
    google.protobuf.Any g = 7; google.protobuf.Value h = 8; google.protobuf.Timestamp i = 9; }"#;
const AVRO: &str = r#"{"type":"record","name":"R","fields":[{"name":"a","type":["null","R","int","long",{"type":"array","items":["bytes","string","R"]}]},
    {"name":"b","type":{"type":"long","logicalType":"timestamp-nanos"}},{"name":"c","type":{"type":"fixed","name":"F","size":1,"logicalType":"decimal","precision":3,"scale":1}}]}"#;

#[test]
fn each_avro_value_has_its_json_form_and_comes_back_as_it_was() {
    let logical =
        |plain, name| format!(r#"{{"type":"{plain}","logicalType":"{name}","precision":30,"scale":2}}"#);
    for (schema, bytes, json) in [
        (r#"["int","long"]"#.to_owned(), &b"\x02\x0e"[..], "7"),
        (
            r#"["string","bytes"]"#.to_owned(),
            b"\x02\x0ca\xff\xef\x9e\x80\n",
            "\"a\u{f7ff}\u{f7ef}\u{f79e}\u{f780}\\n\"",
        ),
        (
            r#"{"type":"array","items":["float","double"]}"#.to_owned(),
            b"\x02\x02\0\0\0\0\0\0\xf0\xff\0",
            r#"["-Infinity"]"#,
        ),
        (TWINS.to_owned(), b"\x02\x02", r#"{"n":1}"#),
        (TWINS.to_owned(), b"\x04\x02\x02n\x02\0", r#"{"n":1}"#),
        (logical("bytes", "decimal"), b"\x02\xfb", "-0.05"),
        (logical("int", "date"), b"\x01", r#""1969-12-31""#),
        (logical("int", "date"), b"\xc0\x82\xe6\x02", r#""9999-12-31""#),
        (logical("string", "uuid"), b"\0", r#""""#),
        (
            r#"{"type":"record","name":"VariableScaleDecimal","fields":[{"name":"value","type":"bytes"}]}"#
                .to_owned(),
            b"\x04\x01\x00",
            r#"{"value":256}"#,
        ),
        (logical("int", "time-millis"), b"\x02", r#""00:00:00.001""#),
        (logical("long", "local-timestamp-micros"), b"\x01", r#""1969-12-31T23:59:59.999999""#),
        (
            logical("long", "timestamp-millis"),
            b"\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01",
            "9223372036854775807",
        ),
    ] {
        let codec = codec(&schema);
        assert_eq!(decode(&codec, bytes, false).unwrap(), json);
        assert_eq!(encode(&codec, &decode(&codec, bytes, true).unwrap()).unwrap(), bytes, "{schema}");
    }
}

#[test]
fn protobuf_is_read_as_its_own_parsers_read_it() {
    let empty = r#""a":0,"b":[],"f":{}"#;
    for (bytes, json) in [
        (&b"\x10\x01\x08\x01\x12\x02\x02\x04\x08\x02"[..], r#"{"a":2,"b":[-1,1,2],"f":{}}"#.to_owned()),
        (
            b"\x1a\x02\x08\x01\x1a\x02\x10\x02",
            r#"{"a":0,"b":[],"c":{"a":1,"b":[1],"f":{}},"f":{}}"#.to_owned(),
        ),
        (b"\x28\x01\x22\x01x\x28\x00", r#"{"a":0,"b":[],"e":false,"f":{}}"#.to_owned()),
        (b"\x32\x00", r#"{"a":0,"b":[],"f":{"0":""}}"#.to_owned()),
        (b"\x7a\x01x\x7b\x08\x01\x7c", format!("{{{empty}}}")),
        (b"\x3a\x08\x0a\x03a/Z\x12\x01x", format!(r#"{{{empty},"g":null}}"#)),
    ] {
        assert_eq!(decode(&codec(PROTO), bytes, false).unwrap(), json);
    }
    assert_eq!(
        decode(&codec(PROTO), b"\x08\x01\x0a\x01x", false),
        Err(Rejection::NotOfSchema { kind: Kind::Protobuf, at: 2 })
    );
    let frame = Frame::read(Kind::Protobuf, b"\0\0\0\x01\x02\x04\x02\x00rest").unwrap();
    assert_eq!((frame.id, &frame.indexes[..], frame.length), (SchemaId::Number(258), &[1, 0][..], 8));
}

#[test]
fn the_schemas_own_names_are_no_data_but_a_maps_keys_are() {
    let price =
        || (&[][..], Find::Dictionary(Dictionary::parse(b"price").unwrap()), Action::Replace("#".into()));
    let avro = codec(
        r#"{"type":"record","name":"R","fields":[{"name":"price","type":{"type":"map","values":"string"}}]}"#,
    );
    assert_eq!(
        mask(&avro, price(), b"\x02\x0aprice\x18{\t\"price\":1}\0").unwrap(),
        b"\x02\x02#\x10{\t\"#\":1}\0"
    );
}

#[test]
fn a_removed_field_that_must_be_there_is_empty_and_never_its_default() {
    let remove = || (&["$.a"][..], Find::WholeValue, Action::Remove);
    let avro =
        codec(r#"{"type":"record","name":"R","fields":[{"name":"a","type":"string","default":"EUR"}]}"#);
    assert_eq!(mask(&avro, remove(), b"\x06USD").unwrap(), b"\0");
    assert_eq!(
        mask(&codec(r#"syntax = "proto2"; message M { required string a = 1; }"#), remove(), b"\x0a\x03USD")
            .unwrap(),
        b"\x0a\0"
    );
}

#[test]
fn the_digits_of_a_protobuf_decimal_stand_as_a_number() {
    let codec = codec(
        r#"syntax = "proto3"; import "confluent/type/decimal.proto"; message M { confluent.type.Decimal a = 1; }"#,
    );
    let json = r#"{"a":{"value":4111111111111111,"precision":16,"scale":0}}"#;
    assert_eq!(decode(&codec, &encode(&codec, json).unwrap(), false).unwrap(), json);
}

#[test]
fn neither_spacing_nor_a_removed_neighbour_moves_a_value_to_another_branch() {
    let (codec, mut bytes) = (codec(r#"{"type":"array","items":["long","string"]}"#), Vec::new());
    codec.encode_plain(r#"[1, 2, "007"]"#, &mut bytes).unwrap();
    assert_eq!(decode(&codec, &bytes, false).unwrap(), r#"[1,2,"007"]"#);
    let masked = mask(&codec, (&["$[0]", "$[1]"], Find::WholeValue, Action::Remove), &bytes).unwrap();
    assert_eq!(decode(&codec, &masked, false).unwrap(), r#"["007"]"#);
}

#[test]
fn a_few_bytes_cannot_make_an_endless_record() {
    assert_eq!(
        decode(&codec(r#"{"type":"array","items":"null"}"#), b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f", true),
        Err(Rejection::TooLarge)
    );
    assert_eq!(decode(&codec(AVRO), &[2; 100_000], true), Err(Rejection::TooDeep));
    assert!(encode(&codec(r#""long""#), "1e999999999").is_err());
    assert!(encode(&codec(r#""float""#), "1e40").is_err());
}

#[test]
fn both_codecs_agree_with_their_formats_own_libraries() {
    let tag = (1..10_u8, 0..2_u8).prop_map(|(field, wire)| (field << 3) | (wire * 2));
    let byte = prop_oneof![6 => (0..4_u8).prop_map(|it| it * 2), 3 => tag, 1 => any::<u8>()];
    let (records, mut runner, mut compared) =
        (prop::collection::vec(byte, 2..12), TestRunner::deterministic(), [0; 2]);
    for _ in 0..100_000 {
        let outcome = codecs::agree_with_their_peers(&records.new_tree(&mut runner).unwrap().current());
        compared = [0, 1].map(|it| compared[it] + usize::from(outcome[it]));
    }
    assert!(compared.iter().all(|count| *count > 100), "{compared:?}");
}

const NESTED: &str = r#"syntax = "proto3"; message Event { map<string, string> tags = 1;
    message Order { string id = 1; int32 cents = 2; } message Customer { string email = 1; string town = 3; } }"#;

#[test]
fn a_nested_message_is_found_however_its_client_counts_and_is_refused_where_that_matters() {
    let schema = Schema::parse(Kind::Protobuf, Texts { own: NESTED, references: &[] }).unwrap();
    let read = |index, bytes: &[u8], hidden: &str| {
        let codec = schema.codec(&[0, index])?;
        let mask =
            |json: &str| Some(json.replace(&format!(r#""{hidden}":"x""#), &format!(r##""{hidden}":"#""##)));
        let json = decode(&*codec.for_record(bytes, mask)?, bytes, false)?;
        assert_eq!(encode(&codec, &json).unwrap(), bytes);
        Ok(json)
    };
    let (customer, order) = (r#"{"email":"x","town":""}"#, r#"{"id":"x","cents":0}"#);
    assert_eq!(read(0, b"\x0a\x01x", "id").unwrap(), order, "Java's first");
    assert_eq!(read(1, b"\x0a\x01x", "email").unwrap(), customer, "Java's second");
    assert_eq!(read(2, b"\x0a\x01x", "id").unwrap(), customer, "Python's second");
    assert_eq!(read(1, b"\x0a\x01x\x10\x07", "id").unwrap(), order.replace('0', "7"), "Python's first");
    assert_eq!(read(1, b"\x0a\x01x", "id"), Err(Rejection::AmbiguousMessage));
    assert_eq!(read(3, b"", "id"), Err(Rejection::WrongMessage));
}

#[test]
fn a_schema_may_import_what_confluent_builds_in_and_use_options_that_it_does_not_declare() {
    let google = "calendar_period color date datetime dayofweek decimal expr fraction interval latlng money month \
        phone_number postal_address quaternion timeofday";
    let files = google.split(' ').map(|it| format!("google/type/{it}"));
    let files = files.chain(["confluent/type/variant".into(), "confluent/meta".into()]);
    let imports = String::from_iter(files.map(|it| format!(r#"import "{it}.proto";"#)));
    let phone =
        codec(&format!(r#"syntax = "proto3"; {imports} message M {{ google.type.PhoneNumber a = 1; }}"#));
    assert_eq!(
        decode(&phone, b"\x0a\x03\x0a\x011", false).unwrap(),
        r#"{"a":{"e164_number":"1","extension":""}}"#
    );
    let debezium = codec(
        r#"syntax = "proto3"; message M { option (confluent.message_meta) = { doc: "x" };
        repeated int32 a = 1 [deprecated = true, (confluent.field_meta) = { params: [{ key: "connect.type", value: "int16" }] }]; }"#,
    );
    assert_eq!(encode(&debezium, r#"{"a":[1]}"#).unwrap(), b"\x0a\x01\x01");
}

#[test]
fn the_entries_of_a_map_may_be_written_out_as_confluents_registry_prints_them() {
    let own = r#"syntax = "proto3"; message M { repeated TagsEntry tags = 1;
        message TagsEntry { option map_entry = true; string key = 1; string value = 2; }
        message Order { string id = 1; } message Customer { string email = 1; } }"#;
    assert_eq!(decode(&codec(own), b"\x0a\x06\x0a\x01k\x12\x01v", false).unwrap(), r#"{"tags":{"k":"v"}}"#);
    let second =
        Schema::parse(Kind::Protobuf, Texts { own, references: &[] }).unwrap().codec(&[0, 1]).unwrap();
    let chosen = second.for_record(b"\x0a\x01x", |json| Some(json.to_owned())).unwrap();
    assert_eq!(decode(&chosen, b"\x0a\x01x", false).unwrap(), r#"{"id":"x"}"#);
}

proptest! {
    #![proptest_config(Config { cases: 20_000, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_can_be_read_is_json_and_is_written_back_with_the_same_meaning(
        bytes in prop::collection::vec(prop_oneof![0..10_u8, (1..10_u8).prop_map(|it| it << 3 | 2), any::<u8>()], 0..9),
    ) {
        static CODECS: std::sync::LazyLock<[Codec; 2]> = std::sync::LazyLock::new(|| [AVRO, PROTO].map(codec));
        for (codec, json) in CODECS.iter().filter_map(|codec| Some((codec, decode(codec, &bytes, true).ok()?))) {
            prop_assert!(serde_json::from_str::<serde_json::Value>(&json).is_ok(), "{json}");
            prop_assert_eq!(decode(codec, &encode(codec, &json).unwrap(), true).unwrap(), json.replace(r#","g":null"#, ""));
        }
    }
}
