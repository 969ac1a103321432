//! What counts as a record, and why one is refused.

/// The largest record that is read.
pub const MAX_RECORD_BYTES: usize = 16 << 20;
/// The deepest nesting that is read. JSON inside a string adds to the depth of its string.
pub const MAX_DEPTH: usize = 128;
/// The one field of a [`Format::Text`] record.
pub const TEXT_FIELD: &str = "line";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Text,
}

impl Format {
    /// The record as text. JSON syntax is checked later, by the pass that reads it.
    pub fn decode(self, record: &[u8]) -> Result<&str, Rejection> {
        if record.len() > MAX_RECORD_BYTES {
            return Err(Rejection::TooLarge);
        }
        let text = simdutf8::compat::from_utf8(record)
            .map_err(|error| Rejection::InvalidUtf8 { at: error.valid_up_to() })?;
        // UTF-16 and most binary formats can be valid UTF-8, but no rule would see their values.
        if self == Format::Text
            && let Some(at) = memchr::memchr(0, record)
        {
            return Err(Rejection::Binary { at });
        }
        Ok(text)
    }
}

/// Why a record could not be masked. It has no field that could hold content.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("the record is larger than {} MiB", MAX_RECORD_BYTES >> 20)]
    TooLarge,
    #[error("the record is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("the record is not UTF-8 at byte {at}")]
    InvalidUtf8 { at: usize },
    #[error("the record has a zero at byte {at}, so it is binary or UTF-16 and not UTF-8 text")]
    Binary { at: usize },
    #[error("the record is not valid JSON at byte {at}")]
    InvalidJson { at: usize },
    #[error("the required rule `{rule}` masked nothing")]
    RequiredRuleUnmatched { rule: String },
}
