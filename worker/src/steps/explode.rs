//! `explode`: one record for each element of an array.

use culvert_masking::json::{self, quote};
use culvert_masking::{Format, TEXT_FIELD};
use culvert_plan::Explode;
use culvert_plan::expr::{ArrayExpr, Value, read_columns};

use super::Batch;
use crate::invalid::{Invalid, MAX_EXPANSION_BYTES};

pub(super) fn explode(step: &Explode, format: &Format, record: &str, out: &mut Batch) -> Result<(), Invalid> {
    let column = step.values.column();
    let values = read_columns(format, record, std::slice::from_ref(column))?.ok_or(Invalid::NotAnObject)?;
    let opening = opening(step, format, record)?;
    let mut emit = |write_element: &dyn Fn(&mut String)| {
        if out.text.len() <= MAX_EXPANSION_BYTES {
            out.text.push_str(&opening);
            write_element(&mut out.text);
            out.text.push('}');
            out.end_record();
        }
    };
    let wrong_type = |expected| Invalid::WrongType { field: column.clone(), expected };
    match (&step.values, &values[0]) {
        (_, Value::Null) => {}
        (ArrayExpr::Split { .. }, Value::Text(text)) if text.is_empty() => {}
        (ArrayExpr::Split { separator, .. }, Value::Text(text)) => {
            text.split(separator.as_str()).for_each(|piece| emit(&|out| quote(piece, out)));
        }
        (ArrayExpr::Split { .. }, _) => return Err(wrong_type("a string")),
        (ArrayExpr::Column(_), Value::Nested(array)) if array.starts_with('[') => {
            json::elements(array, |element| emit(&|out| out.push_str(element)))?;
        }
        (ArrayExpr::Column(_), _) => return Err(wrong_type("an array")),
    }
    if out.text.len() > MAX_EXPANSION_BYTES { Err(Invalid::ExpandsTooMuch) } else { Ok(()) }
}

/// What each new record starts with: the fields that it keeps, then the new field's name.
fn opening(step: &Explode, format: &Format, record: &str) -> Result<String, Invalid> {
    let kept =
        |name: &str| name != step.alias && step.needed.as_ref().is_none_or(|needed| needed.contains(name));
    let mut text = String::from("{");
    let mut add_text = |name: &str, value: &str| {
        if kept(name) {
            quote(name, &mut text);
            text.push(':');
            quote(value, &mut text);
            text.push(',');
        }
    };
    match format {
        Format::Text => add_text(TEXT_FIELD, record),
        Format::Csv(csv) => {
            let cells = csv.columns.iter().zip(csv.cells(record)?).filter(|(_, cell)| !cell.value.is_empty());
            cells.for_each(|(name, cell)| add_text(name, &cell.value));
        }
        Format::Json => {
            json::members(record, |name, value| {
                if kept(&name.decode()) {
                    text.extend(["\"", name.raw, "\":", value, ","]);
                }
            })?;
        }
    }
    quote(&step.alias, &mut text);
    text.push(':');
    Ok(text)
}
