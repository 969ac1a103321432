//! Reads a compressed batch of any size in pieces. Pure.
//!
//! librdkafka expands all the batches of a fetch at once, and one megabyte can hold gigabytes. So a batch that
//! would take much memory passes through the library as one record, a stand-in, whose value is the batch
//! as it came. The library still checks it, and drops it if its transaction was aborted.

#[cfg(test)]
mod tests;

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};
use std::sync::LazyLock;

use integer_encoding::{VarIntReader, VarIntWriter};

use super::client::{KAFKA_FAILED, RECORD_OVERHEAD_BYTES};
use crate::fault::Fault;
use crate::stage::Header;

/// A fetch takes at most so many times its size in the library's queue. Snappy's format cannot reach that.
pub(super) const MOST_EXPANSION: usize = 64;
/// A broker sends its first batch whole, however little is asked for, so a batch has a limit of its own.
const MOST_EXPANDED_BYTES: usize = 2 << 20;
const BATCH_HEADER_BYTES: usize = 61;

/// It starts a stand-in's key. No producer can know it.
static MARK: LazyLock<[u8; 16]> = LazyLock::new(culvert_keys::random);

#[derive(Clone, Copy, Debug)]
pub(super) enum Codec {
    Gzip,
    Lz4,
    Zstd,
}

impl Codec {
    const ALL: [Codec; 3] = [Codec::Gzip, Codec::Lz4, Codec::Zstd];

    fn decoder<'a>(self, input: impl BufRead + 'a) -> io::Result<Box<dyn BufRead + 'a>> {
        Ok(match self {
            Codec::Gzip => Box::new(BufReader::new(flate2::bufread::MultiGzDecoder::new(input))),
            Codec::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(input)),
            Codec::Zstd => Box::new(BufReader::new(zstd::Decoder::with_buffer(input)?)),
        })
    }
}

/// The records of a batch, or their stand-in, in Kafka's format.
pub(super) fn expand(codec: Codec, compressed: &[u8]) -> io::Result<Vec<u8>> {
    let room = (MOST_EXPANSION * (compressed.len() + BATCH_HEADER_BYTES)).min(MOST_EXPANDED_BYTES);
    let (mut decoder, mut start) = (codec.decoder(compressed)?, Vec::new());
    decoder.by_ref().take(room as u64).read_to_end(&mut start)?;
    let (mut records, mut taken, mut last) = (start.as_slice().chain(decoder), 0, 0);
    while let Some(head) = Head::read(&mut records)? {
        head.skip_body(&mut records)?;
        (taken, last) = (taken + head.body_bytes + RECORD_OVERHEAD_BYTES, head.offset_delta);
    }
    if taken <= room { Ok(start) } else { stand_in(codec, compressed, last) }
}

/// It has the offset of the `last` record, so that the library keeps it for a reader that starts inside the batch.
fn stand_in(codec: Codec, compressed: &[u8], last: i32) -> io::Result<Vec<u8>> {
    let (key, mut fields, mut record) =
        ([&MARK[..], &[codec as u8], &last.to_be_bytes()].concat(), vec![0, 0], Vec::new());
    fields.write_varint(last)?;
    fields.write_varint(key.len() as i64)?;
    fields.extend(key);
    fields.write_varint(compressed.len() as i64)?;
    let no_headers = [0];
    record.write_varint((fields.len() + compressed.len() + no_headers.len()) as i64)?;
    Ok([&record, &fields, compressed, &no_headers].concat())
}

/// What a record has before its key.
struct Head {
    timestamp_delta: i64,
    offset_delta: i32,
    body_bytes: usize,
}

impl Head {
    fn read(records: &mut impl BufRead) -> io::Result<Option<Head>> {
        if records.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let length = read_length(records)?.ok_or(ErrorKind::InvalidData)?;
        let (mut record, mut unused_attributes) = (records.take(length as u64), [0]);
        record.read_exact(&mut unused_attributes)?;
        let (timestamp_delta, offset_delta) = (record.read_varint()?, record.read_varint()?);
        Ok(Some(Head { timestamp_delta, offset_delta, body_bytes: record.limit() as usize }))
    }

    fn skip_body(&self, records: &mut impl BufRead) -> io::Result<()> {
        let mut left = self.body_bytes;
        while left > 0 {
            let step = left.min(records.fill_buf()?.len());
            if step == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            records.consume(step);
            left -= step;
        }
        Ok(())
    }
}

/// `None` is null.
fn read_length(input: &mut impl Read) -> io::Result<Option<usize>> {
    Ok(input.read_varint::<i32>()?.try_into().ok())
}

fn read_bytes<'a>(body: &mut &'a [u8]) -> io::Result<Option<&'a [u8]>> {
    read_length(body)?
        .map(|length| body.split_off(..length).ok_or(ErrorKind::UnexpectedEof.into()))
        .transpose()
}

/// What the library gives as a record's timestamp.
#[derive(Clone, Copy)]
pub(super) enum BatchTime {
    /// Each record says how far from this it is.
    Created(i64),
    /// The broker's, for all records.
    Appended(i64),
}

impl BatchTime {
    pub fn of_record(self, delta: i64) -> Option<i64> {
        let millis = match self {
            BatchTime::Created(base) => base.wrapping_add(delta),
            BatchTime::Appended(time) => time,
        };
        (millis != -1).then_some(millis)
    }
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Unpacked<'a> {
    pub offset: i64,
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// A name that is not UTF-8, which Kafka's protocol forbids, is passed over.
    pub headers: Vec<Header<'a>>,
    /// Its key, value and headers have not been read.
    pub is_too_large: bool,
}

/// The records of a stand-in that have not been read yet.
pub(super) struct Packed {
    records: Box<dyn BufRead>,
    base_offset: i64,
    time: BatchTime,
    body: Vec<u8>,
}

impl Packed {
    /// `None` for a record that is no stand-in.
    #[inline]
    pub fn open(
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        offset: i64,
        time: impl FnOnce() -> BatchTime,
    ) -> Option<io::Result<Packed>> {
        let (codec, last) = key?.strip_prefix(&*MARK)?.split_first()?;
        let base_offset = offset - i64::from(i32::from_be_bytes(last.try_into().ok()?));
        let records = Codec::ALL[usize::from(*codec)].decoder(Cursor::new(value?.to_vec()));
        Some(records.map(|records| Packed { records, base_offset, time: time(), body: Vec::new() }))
    }

    /// The next record whose offset is at least `from`.
    pub fn next(&mut self, from: i64, most_bytes: usize) -> io::Result<Option<Unpacked<'_>>> {
        while let Some(head) = Head::read(&mut self.records)? {
            let mut record = Unpacked {
                offset: self.base_offset + i64::from(head.offset_delta),
                timestamp: self.time.of_record(head.timestamp_delta),
                is_too_large: head.body_bytes > most_bytes,
                ..Unpacked::default()
            };
            if record.offset < from || record.is_too_large {
                head.skip_body(&mut self.records)?;
                if record.offset < from {
                    continue;
                }
                return Ok(Some(record));
            }
            self.body.resize(head.body_bytes, 0);
            self.records.read_exact(&mut self.body)?;
            let body = &mut self.body.as_slice();
            (record.key, record.value) = (read_bytes(body)?, read_bytes(body)?);
            for _ in 0..read_length(body)?.unwrap_or(0) {
                let (name, value) = (read_bytes(body)?.unwrap_or_default(), read_bytes(body)?);
                record.headers.extend(str::from_utf8(name).ok().map(|name| (name, value)));
            }
            return Ok(Some(record));
        }
        Ok(None)
    }
}

pub(super) fn unreadable(topic: &str, error: &io::Error) -> Fault {
    Fault::passing(KAFKA_FAILED, format!("Kafka: a batch of `{topic}` is damaged: {error}"))
}
