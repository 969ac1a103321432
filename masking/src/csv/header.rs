//! A file's first row. A header passes on almost unmasked, so values must never be taken for one.

use super::{Csv, split};
use crate::{Format, Rejection, detect, names};

const MOST_COLUMNS: usize = 16_384;
/// A name may have a year and a month in it, but not a whole date or an account's number.
const MOST_DIGITS: usize = 6;
const OTHER_DELIMITERS: [u8; 3] = [b';', b'\t', b'|'];
const COLUMN_WORDS: &str = "id key no number name firstname lastname surname username first last email mail phone \
    mobile tel address street city state country zip postcode code date time timestamp ts at dob birth age gender \
    card account iban ssn ip amount price total count quantity currency type kind status note notes comment text \
    message description title value user customer company password 姓名 电话 手机 手机号 地址 邮箱 身份证号 备注 金额 日期 编号";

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
    #[error(
        "the first row may hold values, which would pass unmasked as a header; set source.csv.columns, \
         whether the file has a header or not"
    )]
    MayHoldValues,
}

/// What a job asks of a file's columns.
#[derive(Default)]
pub struct Wanted<'a> {
    pub names: Vec<&'a str>,
    /// It hides a column whatever its name, so the first row's values would pass unmasked as a header.
    pub hides_any: bool,
}

/// Whether a path that starts with `name` covers a column, or leads into it.
pub fn is_column_for(name: &str, column: &str) -> bool {
    names::same_name(column, name)
        || names::segments(column).next().is_some_and(|it| names::same_name(it, name))
}

fn same_name(one: &str, other: &str) -> bool {
    names::equal_but_for_case(one.trim(), other.trim())
}

/// Nothing but their words tells `Name,City` from `Mara,Oslo`, so most must be such as columns have.
fn look_like_columns(names: &[String]) -> bool {
    let is_usual = |name: &&String| {
        let last =
            detect::words(name).next().unwrap_or_default().trim_end_matches(|c: char| c.is_ascii_digit());
        let has_digits_apart = detect::words(name).any(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        !has_digits_apart && COLUMN_WORDS.split(' ').any(|word| same_name(word, last))
    };
    2 * names.iter().filter(is_usual).count() > names.len()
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
    pub fn read_header(&mut self, row: &[u8], wanted: &Wanted) -> Result<bool, HeaderError> {
        let Wanted { names: wanted, hides_any } = wanted;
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
        if wanted.is_empty() && *hides_any && !look_like_columns(&names) {
            return Err(HeaderError::MayHoldValues);
        }
        let is_wanted = |column: &String| wanted.iter().any(|name| is_column_for(name, column));
        let any_wanted = wanted.is_empty() || names.iter().any(is_wanted);
        for name in names.iter_mut().filter(|name| !wanted.contains(&name.as_str())) {
            // Steps spell a name exactly, and a file's letter case should make no difference to them.
            if let Some(spelling) = wanted.iter().find(|wanted| same_name(wanted, name)) {
                *name = (*spelling).to_owned();
            }
        }
        self.columns = names;
        if any_wanted { Ok(true) } else { Err(HeaderError::NoKnownColumn) }
    }
}
