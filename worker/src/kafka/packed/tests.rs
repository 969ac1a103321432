use std::io::Write;

use super::*;

/// One record, as Kafka's protocol guide gives it.
fn record(offset_delta: i32, key: Option<&[u8]>, value: Option<&[u8]>, headers: &[Header]) -> Vec<u8> {
    let bytes = |out: &mut Vec<u8>, bytes: Option<&[u8]>| {
        out.write_varint(bytes.map_or(-1, |it| it.len() as i32)).unwrap();
        out.extend(bytes.unwrap_or_default());
    };
    let (mut fields, mut record) = (vec![0], Vec::new());
    fields.write_varint(i64::from(-offset_delta)).and_then(|_| fields.write_varint(offset_delta)).unwrap();
    [key, value].into_iter().for_each(|it| bytes(&mut fields, it));
    fields.write_varint(headers.len() as i32).unwrap();
    headers
        .iter()
        .flat_map(|(name, value)| [Some(name.as_bytes()), *value])
        .for_each(|it| bytes(&mut fields, it));
    bytes(&mut record, Some(&fields));
    record
}

fn compress(codec: Codec, records: &[u8]) -> Vec<u8> {
    match codec {
        Codec::Gzip => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(records).and_then(|()| encoder.finish()).unwrap()
        }
        Codec::Lz4 => {
            let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
            encoder.write_all(records).unwrap();
            encoder.finish().unwrap()
        }
        Codec::Zstd => zstd::encode_all(records, 1).unwrap(),
    }
}

/// Reads the one record of `expanded` as the library would, in a batch at offset 100.
fn open(expanded: Vec<u8>, time: BatchTime) -> Packed {
    let mut outer =
        Packed { records: Box::new(Cursor::new(expanded)), base_offset: 100, time, body: Vec::new() };
    let stand_in = outer.next(0, usize::MAX).unwrap().unwrap();
    let packed = Packed::open(stand_in.key, stand_in.value, stand_in.offset, || time).unwrap().unwrap();
    assert_eq!(outer.next(0, usize::MAX).unwrap(), None);
    packed
}

#[test]
fn an_ordinary_batch_is_expanded_and_one_that_is_not_records_is_an_error() {
    let records = [record(0, None, Some(b"{}"), &[]), record(1, Some(b"k"), None, &[])].concat();
    for codec in Codec::ALL {
        assert_eq!(expand(codec, &compress(codec, &records)).unwrap(), records);
        assert_eq!(expand(codec, &compress(codec, &[])).unwrap(), [0_u8; 0]);
        // The second starts as the format before Kafka 0.11 does, with an offset.
        for other in [&records[..records.len() - 1], &[0; 40]] {
            assert!(expand(codec, &compress(codec, other)).is_err());
        }
    }
}

#[test]
fn a_large_batch_stays_compressed_and_is_read_from_any_offset() {
    let (large, headers) = (vec![b'x'; 3 << 20], [("a", Some(&b"1"[..])), ("b", None)]);
    // Compaction has left gaps.
    let records = [
        record(1, None, Some(&large), &[]),
        record(4, Some(b"k"), None, &headers),
        record(5, None, Some(&large), &[]),
        record(9, None, Some(b""), &[]),
    ];
    for codec in Codec::ALL {
        let expanded = expand(codec, &compress(codec, &records.concat())).unwrap();
        assert!(expanded.len() < 100_000);
        let mut packed = open(expanded.clone(), BatchTime::Created(8));
        let at = |offset, timestamp| Unpacked { offset, timestamp, ..Unpacked::default() };
        for expected in [
            Some(Unpacked { key: Some(b"k"), headers: headers.to_vec(), ..at(104, Some(4)) }),
            Some(Unpacked { is_too_large: true, ..at(105, Some(3)) }),
            Some(Unpacked { value: Some(b""), ..at(109, None) }),
            None,
        ] {
            assert_eq!(packed.next(102, 1 << 20).unwrap(), expected);
        }
        let mut packed = open(expanded, BatchTime::Appended(8));
        assert!(
            packed.next(0, 4 << 20).unwrap() == Some(Unpacked { value: Some(&large), ..at(101, Some(8)) })
        );
    }
}

#[test]
fn many_small_records_count_with_what_the_library_keeps_for_each() {
    let records = Vec::from_iter((0..10_000).flat_map(|index| record(index, None, None, &[])));
    open(expand(Codec::Lz4, &compress(Codec::Lz4, &records)).unwrap(), BatchTime::Created(0));
}
