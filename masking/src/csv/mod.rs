//! Rows as RFC 4180 has them, read in place as spans of their text.

mod header;

use std::borrow::Cow;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};

pub use header::{HeaderError, Wanted, is_column_for};

use crate::Rejection;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Csv {
    pub delimiter: u8,
    /// Whether a header may show it to be another.
    default_delimiter: bool,
    encoding: &'static Encoding,
    /// Empty until a file's header has named them.
    pub columns: Vec<String>,
}

/// A line break ends a row unless it is `Inside` quotes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Quoting {
    /// At the start of a cell, or after a quote that may be the first of a pair.
    #[default]
    MayOpen,
    Inside,
    Outside,
}

pub struct Cell<'a> {
    pub value: Cow<'a, str>,
    /// With its quotes.
    pub(crate) span: Range<usize>,
}

impl Csv {
    /// An error has the setting's name, and what is wrong with it.
    pub fn new(
        delimiter: Option<&str>,
        encoding: Option<&str>,
        columns: Vec<String>,
    ) -> Result<Csv, (&'static str, &'static str)> {
        let default_delimiter = delimiter.is_none();
        let delimiter = match delimiter.unwrap_or(",").as_bytes() {
            br"\t" => b'\t',
            [byte] if !byte.is_ascii_alphanumeric() && !b"\"\r\n\0".contains(byte) => *byte,
            _ => return Err(("delimiter", r"must be one ASCII character such as `;`, or `\t` for a tab")),
        };
        let encoding = encoding.map_or(Some(UTF_8), |label| Encoding::for_label(label.as_bytes()));
        let encoding =
            encoding.ok_or(("encoding", "is not a known name, such as GB18030 or windows-1252"))?;
        if !encoding.is_ascii_compatible() {
            return Err(("encoding", "must be one that extends ASCII; convert UTF-16 to UTF-8 first"));
        }
        Ok(Csv { delimiter, default_delimiter, encoding, columns })
    }

    pub(crate) fn decode<'a>(&self, row: &'a [u8]) -> Result<Cow<'a, str>, Rejection> {
        let text = self.encoding.decode_without_bom_handling_and_without_replacement(row);
        text.ok_or(Rejection::WrongEncoding { encoding: self.encoding.name() })
    }

    pub(crate) fn encode<'a>(&self, row: &'a str) -> Result<Cow<'a, [u8]>, Rejection> {
        match self.encoding.encode(row) {
            (bytes, _, false) => Ok(bytes),
            _ => Err(Rejection::NotEncodable { encoding: self.encoding.name() }),
        }
    }

    /// Follows the quotes through the next `bytes` of a row.
    pub fn follow(&self, quoting: Quoting, bytes: &[u8]) -> Quoting {
        bytes.iter().fold(quoting, |quoting, &byte| match (quoting, byte) {
            (Quoting::Inside, b'"') => Quoting::MayOpen,
            (Quoting::Inside, _) | (Quoting::MayOpen, b'"') => Quoting::Inside,
            _ if byte == self.delimiter => Quoting::MayOpen,
            (Quoting::MayOpen, b' ') => Quoting::MayOpen,
            _ => Quoting::Outside,
        })
    }

    /// One cell for each column.
    pub fn cells<'a>(&self, row: &'a str) -> Result<Vec<Cell<'a>>, Rejection> {
        let columns = self.columns.len();
        let cells = split(row, self.delimiter, columns + 1)?;
        if cells.len() == columns { Ok(cells) } else { Err(Rejection::WrongCellCount { columns }) }
    }

    /// Appends a cell that was `quoted` or has to be.
    pub fn write_cell(&self, value: &str, quoted: bool, out: &mut String) {
        let blank_row = value.is_empty() && self.columns.len() == 1;
        if quoted || blank_row || value.contains(['"', '\r', '\n', char::from(self.delimiter)]) {
            out.extend(["\"", &value.replace('"', "\"\""), "\""]);
        } else {
            out.push_str(value);
        }
    }
}

/// Stops after `most` cells. A line break at the end is no part of the last.
fn split(row: &str, delimiter: u8, most: usize) -> Result<Vec<Cell<'_>>, Rejection> {
    let row = row.trim_end_matches(['\r', '\n']);
    let (bytes, mut cells, mut start) = (row.as_bytes(), Vec::new(), 0);
    while start <= row.len() && cells.len() < most {
        let spaces =
            |at: usize| bytes[at..].iter().take_while(|byte| **byte == b' ' && delimiter != b' ').count();
        // Spaces may stand around a quoted cell.
        let is_quoted = |start: &usize| {
            let end = after_closing_quote(bytes, *start).filter(|end| end > start);
            end.is_some_and(|end| bytes.get(end + spaces(end)).is_none_or(|next| *next == delimiter))
        };
        start = Some(start + spaces(start)).filter(|at| *at > start && is_quoted(at)).unwrap_or(start);
        let (value, end) = if bytes.get(start) == Some(&b'"') {
            let end = after_closing_quote(bytes, start).ok_or(Rejection::InvalidCsv { at: start })?;
            let inner = &row[start + 1..end - 1];
            (if inner.contains('"') { inner.replace("\"\"", "\"").into() } else { inner.into() }, end)
        } else {
            let length = bytes[start..].iter().position(|byte| [delimiter, b'\r', b'\n'].contains(byte));
            let end = length.map_or(row.len(), |length| start + length);
            (row[start..end].into(), end)
        };
        let after = end + spaces(end);
        if bytes.get(after).is_some_and(|next| *next != delimiter) {
            return Err(Rejection::InvalidCsv { at: end });
        }
        cells.push(Cell { value, span: start..end });
        start = after + 1;
    }
    Ok(cells)
}

fn after_closing_quote(bytes: &[u8], mut at: usize) -> Option<usize> {
    while bytes.get(at) == Some(&b'"') {
        at += 2 + memchr::memchr(b'"', &bytes[at + 1..])?;
    }
    Some(at)
}
