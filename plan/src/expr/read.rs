//! Reads fields out of a record without building a tree.

use culvert_masking::json::{self, Picker};
use culvert_masking::{Format, Rejection};
use smallvec::{SmallVec, smallvec};

use super::{Column, Value};

pub type Values<'a> = SmallVec<[Value<'a>; 4]>;

/// Reads the same columns from one record after another.
#[derive(Clone)]
pub struct Columns {
    /// Each with the index of its first name among the picker's.
    columns: Vec<(Column, usize)>,
    picker: Picker,
}

impl Columns {
    pub fn new<'a>(columns: impl IntoIterator<Item = &'a Column>) -> Columns {
        let mut names = indexmap::IndexSet::new();
        let columns =
            columns.into_iter().map(|column| (column.clone(), names.insert_full(column.0[0].clone()).0));
        Columns { columns: columns.collect(), picker: Picker::new(names.into_iter().collect()) }
    }

    /// Validates `record` and adds its `values`, or returns false if it is JSON but no object.
    /// Of duplicate keys, the last counts.
    pub fn read<'a>(
        &mut self,
        format: &Format,
        record: &'a str,
        values: &mut Values<'a>,
    ) -> Result<bool, Rejection> {
        match format {
            // The plan lets a step name no other field of a line.
            Format::Text => values.extend(self.columns.iter().map(|_| Value::Text(record.into()))),
            Format::Csv(csv) => {
                let cells = csv.cells(record)?;
                values.extend(self.columns.iter().map(|(column, _)| {
                    match csv.columns.iter().rposition(|name| column.0 == std::slice::from_ref(name)) {
                        Some(at) if !cells[at].value.is_empty() => Value::Text(cells[at].value.clone()),
                        _ => Value::Null,
                    }
                }));
            }
            Format::Json | Format::Typed(_) => {
                let mut found: SmallVec<[&str; 8]> = smallvec![""; self.columns.len()];
                if !self.picker.pick(record, &mut found)? {
                    return Ok(false);
                }
                for (column, index) in &self.columns {
                    let inner =
                        column.0[1..].iter().try_fold(found[*index], |object, name| member(object, name))?;
                    values.push(Value::of_json(inner));
                }
            }
        }
        Ok(true)
    }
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
