//! What counts as a record, and why one is refused.

use std::borrow::Cow;
use std::sync::Arc;

use crate::csv::Csv;
use crate::schema::Kind;

/// The largest record that is read.
pub const MAX_RECORD_BYTES: usize = 16 << 20;
/// The deepest nesting that is read. JSON inside a string adds to the depth of its string.
pub const MAX_DEPTH: usize = 128;
/// The most that a string and the strings inside it, all decoded, may take at once.
pub(crate) const MAX_DECODED_BYTES: usize = 8 * MAX_RECORD_BYTES;
/// How many layers of escapes a value may have, such as those of a URL inside a URL.
pub(crate) const MAX_ESCAPE_LAYERS: usize = 8;
/// The one field of a [`Format::Text`] record.
pub const TEXT_FIELD: &str = "line";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Text,
    Csv(Arc<Csv>),
    /// The JSON form that a [`crate::schema::Codec`] gives a record.
    Typed(Kind),
}

impl Format {
    /// Whether the record's own names are those of a schema, and it can carry marks that say so.
    pub fn is_binary(&self) -> bool {
        matches!(self, Format::Typed(Kind::Avro | Kind::Protobuf))
    }

    /// The record as text. Its syntax is checked later, by the pass that reads it.
    #[inline(always)]
    pub fn decode<'a>(&self, record: &'a [u8]) -> Result<Cow<'a, str>, Rejection> {
        if record.len() > MAX_RECORD_BYTES {
            return Err(Rejection::TooLarge);
        }
        match self {
            Format::Json | Format::Typed(_) => Ok(utf8(record)?.into()),
            Format::Text => refuse_binary(record, b'\t').and(utf8(record)).map(Cow::from),
            Format::Csv(csv) => refuse_binary(record, csv.delimiter).and_then(|()| csv.decode(record)),
        }
    }

    /// Whether a file's line is to be passed over. In text, none is.
    pub fn is_blank(&self, line: &[u8]) -> bool {
        match self {
            Format::Json | Format::Typed(_) => line.trim_ascii_start().is_empty(),
            Format::Text => false,
            Format::Csv(csv) => line.trim_ascii_start().is_empty() && !line.contains(&csv.delimiter),
        }
    }

    /// The reverse of [`Format::decode`].
    #[inline]
    pub fn encode<'a>(&self, record: &'a str) -> Result<Cow<'a, [u8]>, Rejection> {
        match self {
            Format::Csv(csv) => csv.encode(record),
            Format::Json | Format::Typed(_) | Format::Text => Ok(record.as_bytes().into()),
        }
    }
}

fn utf8(record: &[u8]) -> Result<&str, Rejection> {
    simdutf8::basic::from_utf8(record).map_err(|_| Rejection::InvalidUtf8 {
        at: record.utf8_chunks().next().map_or(0, |chunk| chunk.valid().len()),
    })
}

/// UTF-16, Avro and Protobuf can be valid UTF-8, but rules would miss their values. They give
/// themselves away by control characters other than white space and a terminal's escape.
fn refuse_binary(record: &[u8], delimiter: u8) -> Result<(), Rejection> {
    let is_binary = |byte: &u8| matches!(byte, 0..=8 | 0x0e..=0x1a | 0x1c..=0x1f) & (*byte != delimiter);
    match record.iter().fold(false, |any, byte| any | is_binary(byte)) {
        true => Err(Rejection::Binary { at: record.iter().position(is_binary).unwrap_or_default() }),
        false => Ok(()),
    }
}

/// Why a record could not be masked. It has no field that could hold content.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("the record is larger than {} MiB", MAX_RECORD_BYTES >> 20)]
    TooLarge,
    #[error("the record, or what is made of it, is too large for the worker's memory limit")]
    TooLargeForMemory,
    #[error("the record is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("the record's layers of encoding add up to more than {} MiB", MAX_DECODED_BYTES >> 20)]
    TooOftenEncoded,
    #[error("a value has more than {MAX_ESCAPE_LAYERS} layers of escapes")]
    TooOftenEscaped,
    #[error("the regex of the rule `{rule}` would read the record too many times; bound its `*` and `+`")]
    TooCostly { rule: String },
    #[error("the record is not UTF-8 at byte {at}")]
    InvalidUtf8 { at: usize },
    #[error("the row is not in {encoding}; set source.csv.encoding to its encoding")]
    WrongEncoding { encoding: &'static str },
    #[error("the masked row has a character that cannot be written in {encoding}")]
    NotEncodable { encoding: &'static str },
    #[error("the record has a control character at byte {at}, so it is binary or UTF-16 and not text")]
    Binary { at: usize },
    #[error("the record is not valid JSON at byte {at}")]
    InvalidJson { at: usize },
    #[error(
        "the row has a quote that is not closed, text after a closing quote, or a CR or LF outside quotes, at byte {at}"
    )]
    InvalidCsv { at: usize },
    #[error(
        "the row does not have one cell for each of the {columns} columns; check the delimiter, and that no title stands above the header"
    )]
    WrongCellCount { columns: usize },
    #[error("the record has no schema id at its start or in a header, as in the Confluent wire format")]
    NotFramed,
    #[error("the record names a message that is not the one of its schema")]
    WrongMessage,
    #[error(
        "the record fits several messages that its indexes can name, and they are masked differently; \
         declare its message at the top level of the schema"
    )]
    AmbiguousMessage,
    #[error("the record does not fit its {kind:?} schema at byte {at}")]
    NotOfSchema { kind: Kind, at: usize },
    /// The path has only names from the schema.
    #[error("the field `{path}` cannot hold what is to be written there: its type is {type_name}")]
    CannotHold { path: String, type_name: &'static str },
    #[error("the required rule `{rule}` masked nothing")]
    RequiredRuleUnmatched { rule: String },
}
