//! What both formats are made of: varints, lengths, and Confluent's frame before a record.

use smallvec::{SmallVec, smallvec};

use super::{Kind, Unreadable};
use crate::{MAX_DEPTH, Rejection};

/// The bytes that are left.
pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn flaw(&self) -> Unreadable {
        Unreadable::At(self.0.as_ptr().addr())
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u64, Unreadable> {
        let mut value = 0;
        for (index, byte) in self.0.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if *byte < 0x80 {
                self.0 = &self.0[index + 1..];
                return Ok(value);
            }
        }
        Err(self.flaw())
    }

    pub fn signed(&mut self) -> Result<i64, Unreadable> {
        self.varint().map(unzigzag)
    }

    #[inline]
    pub fn take(&mut self, length: impl TryInto<usize>) -> Result<&'a [u8], Unreadable> {
        length.try_into().ok().and_then(|length| self.0.split_off(..length)).ok_or_else(|| self.flaw())
    }

    /// Little-endian.
    pub fn fixed(&mut self, length: usize) -> Result<u64, Unreadable> {
        Ok(self.take(length)?.iter().rfold(0, |value, byte| value << 8 | u64::from(*byte)))
    }
}

#[inline]
pub(super) fn utf8(bytes: &[u8]) -> Result<&str, Unreadable> {
    simdutf8::basic::from_utf8(bytes).map_err(|_| Reader(bytes).flaw())
}

pub(super) fn unzigzag(value: u64) -> i64 {
    (value >> 1).cast_signed() ^ -(value & 1).cast_signed()
}

pub(super) fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63).cast_unsigned()
}

#[inline]
pub(super) fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Puts a varint in the place of the one byte that was left for it.
#[inline]
pub(super) fn fill_in(at: usize, value: u64, out: &mut Vec<u8>) {
    if value < 0x80 {
        out[at] = value as u8;
    } else {
        let mut varint = Vec::new();
        write_varint(value, &mut varint);
        out.splice(at..=at, varint);
    }
}

/// How a registry knows a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    /// Unique only within one of the registry's contexts.
    Number(u32),
    Guid([u8; 16]),
}

/// A zero byte and a schema's number, or a one and its GUID. For Protobuf, the indexes of the message in
/// its file follow. It stands before a record or in one of its headers.
#[derive(Debug, PartialEq, Eq)]
pub struct Frame {
    pub id: SchemaId,
    pub indexes: SmallVec<[usize; 4]>,
    pub length: usize,
}

impl Frame {
    /// No JSON and no Protobuf message starts as a frame does.
    pub fn may_start(record: &[u8]) -> bool {
        matches!(record, [0 | 1, ..])
    }

    pub fn read(kind: Kind, record: &[u8]) -> Result<Frame, Rejection> {
        let id = match record {
            [0, rest @ ..] => {
                rest.split_first_chunk().map(|(id, rest)| (SchemaId::Number(u32::from_be_bytes(*id)), rest))
            }
            [1, rest @ ..] => rest.split_first_chunk().map(|(guid, rest)| (SchemaId::Guid(*guid), rest)),
            _ => None,
        };
        let (id, rest) = id.ok_or(Rejection::NotFramed)?;
        let mut rest = Reader(rest);
        let mut next =
            || rest.signed().ok().and_then(|it| usize::try_from(it).ok()).ok_or(Rejection::NotFramed);
        let indexes = match if kind == Kind::Protobuf { next()? } else { 0 } {
            0 => smallvec![0],
            MAX_DEPTH.. => return Err(Rejection::NotFramed),
            count => (0..count).map(|_| next()).collect::<Result<_, _>>()?,
        };
        Ok(Frame { id, indexes, length: record.len() - rest.0.len() })
    }

    /// For Protobuf, of the first message.
    pub fn write(kind: Kind, id: u32) -> Vec<u8> {
        [0].into_iter().chain(id.to_be_bytes()).chain((kind == Kind::Protobuf).then_some(0)).collect()
    }
}
