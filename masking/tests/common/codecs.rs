//! Both binary codecs beside apache-avro and prost-reflect, for the property tests and the fuzzer.

use std::sync::LazyLock;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use culvert_masking::schema::{Codec, Kind, Schema, Texts};
use protox::prost::Message;
use protox::prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};

const AVRO: &str = r#"{"type":"record","name":"R","fields":[
    {"name":"a","type":["null","long","string",{"type":"array","items":["boolean","bytes","int"]}]},
    {"name":"b","type":{"type":"map","values":{"type":"enum","name":"E","symbols":["X","Y"]}}},
    {"name":"c","type":["null","R",{"type":"fixed","name":"F","size":2}]}]}"#;
const PROTO: &str = r#"syntax = "proto3"; message M { enum E { X = 0; Y = 1; }
    int32 a = 1; repeated sint64 b = 2; M c = 3; oneof o { string d = 4; bool e = 5; } map<int32, bytes> f = 6;
    E g = 7; optional uint64 h = 8; repeated string i = 9; }"#;

struct Peers {
    codecs: [Codec; 2],
    avro: apache_avro::Schema,
    message: MessageDescriptor,
}

static PEERS: LazyLock<Peers> = LazyLock::new(|| {
    let codec =
        |(kind, own)| Schema::parse(kind, Texts { own, references: &[] }).unwrap().codec(&[0]).unwrap();
    let mut pool = DescriptorPool::new();
    pool.add_file_descriptor_proto(protox::file::File::from_source("m.proto", PROTO).unwrap().into())
        .unwrap();
    Peers {
        codecs: [(Kind::Avro, AVRO), (Kind::Protobuf, PROTO)].map(codec),
        avro: apache_avro::Schema::parse_str(AVRO).unwrap(),
        message: pool.get_message_by_name("M").unwrap(),
    }
});

fn through(codec: &Codec, bytes: &[u8]) -> Option<Vec<u8>> {
    let (mut json, mut again) = (String::new(), Vec::new());
    codec.decode(bytes, true, &mut json).ok()?;
    codec.encode(&json, &mut again).unwrap();
    Some(again)
}

fn avro(mut bytes: &[u8]) -> Option<Value> {
    let reader = GenericDatumReader::builder(&PEERS.avro).build().unwrap();
    reader.read_value(&mut bytes).ok().filter(|_| bytes.is_empty())
}

/// Without unknown fields and defaults that were written out.
fn protobuf(bytes: &[u8]) -> Option<DynamicMessage> {
    fn clean(message: &mut DynamicMessage) {
        message.take_unknown_fields().for_each(drop);
        message.fields_mut().filter_map(|(_, value)| value.as_message_mut()).for_each(clean);
    }
    let mut message = DynamicMessage::decode(PEERS.message.clone(), bytes).ok()?;
    clean(&mut message);
    DynamicMessage::decode(PEERS.message.clone(), &message.encode_to_vec()[..]).ok()
}

/// What both a codec and its peer read must mean the same to the peer once the codec has written it again.
/// Returns which of the two codecs were compared.
pub fn agree_with_their_peers(bytes: &[u8]) -> [bool; 2] {
    let [as_avro, as_protobuf] = PEERS.codecs.each_ref().map(|codec| through(codec, bytes));
    let as_avro =
        as_avro.and_then(|again| avro(bytes).map(|meant| assert_eq!(avro(&again), Some(meant), "{bytes:?}")));
    let as_protobuf = as_protobuf.and_then(|again| {
        protobuf(bytes).map(|meant| assert_eq!(protobuf(&again), Some(meant), "{bytes:?}"))
    });
    [as_avro.is_some(), as_protobuf.is_some()]
}
