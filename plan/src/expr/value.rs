//! Reads fields out of a record without building a tree.

use std::borrow::Cow;

use culvert_masking::json::{self, RawStr};
use culvert_masking::{Format, Rejection};
use smallvec::{SmallVec, smallvec};

use super::Column;

/// A missing field is `Null`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    /// As it is written.
    Number(&'a str),
    Text(Cow<'a, str>),
    /// An object or array, as it is written.
    Nested(&'a str),
}

pub type Values<'a> = SmallVec<[Value<'a>; 8]>;

impl<'a> Value<'a> {
    /// `json` has been validated.
    fn of(json: &'a str) -> Value<'a> {
        match json.as_bytes().first() {
            None | Some(b'n') => Value::Null,
            Some(b't') => Value::Bool(true),
            Some(b'f') => Value::Bool(false),
            Some(b'{' | b'[') => Value::Nested(json),
            Some(b'"') => {
                let raw = &json[1..json.len() - 1];
                Value::Text(RawStr { raw, escaped: raw.contains('\\') }.decode())
            }
            Some(_) => Value::Number(json),
        }
    }
}

/// Validates `record` and reads `columns` from it, or gives `None` if it is JSON but no object.
/// Of duplicate keys, the last counts.
pub fn read_columns<'a>(
    format: Format,
    record: &'a str,
    columns: &[Column],
) -> Result<Option<Values<'a>>, Rejection> {
    if format == Format::Text {
        // The plan lets a step name no other field of a line.
        return Ok(Some(smallvec![Value::Text(record.into()); columns.len()]));
    }
    let mut found: SmallVec<[&str; 8]> = smallvec![""; columns.len()];
    let is_object = json::members(record, |name, value| {
        let name = name.decode();
        for (column, slot) in columns.iter().zip(&mut found) {
            if column.0[0] == name {
                *slot = value;
            }
        }
    })?;
    let mut values = Values::new();
    for (column, outer) in columns.iter().zip(found) {
        let inner = column.0[1..].iter().try_fold(outer, |object, name| member(object, name))?;
        values.push(Value::of(inner));
    }
    Ok(is_object.then_some(values))
}

fn member<'a>(object: &'a str, wanted: &str) -> Result<&'a str, Rejection> {
    let mut found = "";
    if object.starts_with('{') {
        json::members(object, |name, value| {
            if name.decode() == wanted {
                found = value;
            }
        })?;
    }
    Ok(found)
}
