//! Reads fields out of a record without building a tree.

use culvert_masking::{Format, Rejection, json};
use smallvec::{SmallVec, smallvec};

use super::{Column, Value};

pub type Values<'a> = SmallVec<[Value<'a>; 8]>;

/// Validates `record` and reads `columns` from it, or gives `None` if it is JSON but no object.
/// Of duplicate keys, the last counts.
pub fn read_columns<'a>(
    format: &Format,
    record: &'a str,
    columns: &[Column],
) -> Result<Option<Values<'a>>, Rejection> {
    match format {
        // The plan lets a step name no other field of a line.
        Format::Text => return Ok(Some(smallvec![Value::Text(record.into()); columns.len()])),
        Format::Csv(csv) => {
            let cells = csv.cells(record)?;
            let read = |column: &Column| match csv
                .columns
                .iter()
                .rposition(|name| column.0 == std::slice::from_ref(name))
            {
                Some(at) if !cells[at].value.is_empty() => Value::Text(cells[at].value.clone()),
                _ => Value::Null,
            };
            return Ok(Some(columns.iter().map(read).collect()));
        }
        Format::Json => {}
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
        values.push(Value::of_json(inner));
    }
    Ok(is_object.then_some(values))
}

pub(super) fn member<'a>(object: &'a str, wanted: &str) -> Result<&'a str, Rejection> {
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
