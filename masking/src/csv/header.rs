//! A file's first row. A header passes on almost unmasked, so values must never be taken for one.

use super::{Csv, split};
use crate::{Format, Rejection, detect};

const MOST_COLUMNS: usize = 16_384;
/// A name may have a year and a month in it, but not a whole date or an account's number.
const MOST_DIGITS: usize = 6;
const OTHER_DELIMITERS: [u8; 3] = [b';', b'\t', b'|'];

/// It has no field that could hold content.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HeaderError {
    #[error(transparent)]
    Unreadable(#[from] Rejection),
    #[error("the header has more than {MOST_COLUMNS} columns")]
    TooWide,
    #[error(
        "the header has only one column, but holds delimiters; set source.csv.delimiter to the right one"
    )]
    UnclearDelimiter,
    #[error("the first row holds values, not column names; add a header, or set source.csv.columns")]
    HoldsValues,
    #[error(
        "the first row has some of source.csv.columns but not all; correct them, or leave them out to use the header, or add one"
    )]
    OtherColumns,
    #[error(
        "the first row names no column that the job reads; remove any title above the header, \
         or set source.csv.columns for a file without one"
    )]
    NoKnownColumn,
}

fn same_name(one: &str, other: &str) -> bool {
    one.trim().eq_ignore_ascii_case(other.trim())
}

impl Csv {
    /// Takes the delimiter from a file's first row, unless one was set.
    fn choose_delimiter(&mut self, line: &[u8]) -> Result<(), HeaderError> {
        let unquoted: Vec<u8> = line.split(|byte| *byte == b'"').step_by(2).flatten().copied().collect();
        let count = |delimiter: &u8| unquoted.iter().filter(|byte| *byte == delimiter).count();
        let mut others = OTHER_DELIMITERS.iter().filter(|other| count(other) > 0);
        match (others.next(), others.next()) {
            _ if !self.default_delimiter || self.columns.len() == 1 || count(&b',') > 0 => {}
            (None, _) => {}
            (Some(only), None) => self.delimiter = *only,
            _ => return Err(HeaderError::UnclearDelimiter),
        }
        Ok(())
    }

    /// Takes the columns from a file's first row, and says whether that is a header. It must be one
    /// unless columns were set, and must then have one of the names in `wanted`, if there are any.
    pub fn read_header(&mut self, row: &[u8], wanted: &[&str]) -> Result<bool, HeaderError> {
        self.choose_delimiter(row)?;
        let row = Format::Csv(self.clone().into()).decode(row);
        let cells = row.and_then(|row| {
            let cells = split(&row, self.delimiter, MOST_COLUMNS + 1)?;
            Ok(cells.iter().map(|cell| cell.value.trim().to_owned()).collect::<Vec<_>>())
        });
        if !self.columns.is_empty() {
            let names = cells.unwrap_or_default();
            let set = |name: &String| self.columns.iter().find(|column| same_name(column, name)).cloned();
            let known: Vec<_> = names.iter().filter_map(set).collect();
            if known.len() == names.len() && self.columns.iter().all(|column| known.contains(column)) {
                self.columns = known;
                return Ok(true);
            }
            return if !known.is_empty() { Err(HeaderError::OtherColumns) } else { Ok(false) };
        }
        let mut names = cells?;
        if names.len() > MOST_COLUMNS {
            return Err(HeaderError::TooWide);
        } else if names.iter().any(|name| {
            detect::finds_any(name) || name.bytes().filter(u8::is_ascii_digit).count() > MOST_DIGITS
        }) {
            return Err(HeaderError::HoldsValues);
        }
        let mut any_wanted = wanted.is_empty();
        for name in &mut names {
            // Steps spell a name exactly, and a file's letter case should make no difference to them.
            if let Some(spelling) = wanted.iter().find(|wanted| same_name(wanted, name)) {
                any_wanted = true;
                if !wanted.contains(&name.as_str()) {
                    *name = (*spelling).to_owned();
                }
            }
        }
        self.columns = names;
        if any_wanted { Ok(true) } else { Err(HeaderError::NoKnownColumn) }
    }
}
