//! `filter`, `select` and `explode`.

use std::collections::BTreeSet;

use culvert_masking::json::{self, quote};
use culvert_masking::{Format, TEXT_FIELD};
use culvert_plan::expr::{Columns, Row, Values};
use culvert_plan::{Compute, ComputeKind, Explode};

use super::Batch;
use crate::invalid::Invalid;

#[inline(always)]
pub fn read<'a>(
    columns: &mut Columns,
    format: &Format,
    record: &'a str,
    values: &mut Values<'a>,
) -> Result<(), Invalid> {
    if columns.read(format, record, values)? { Ok(()) } else { Err(Invalid::NotAnObject) }
}

/// `row` has all but the record's values.
pub(super) fn compute(
    step: &Compute,
    columns: &mut Columns,
    format: &Format,
    record: &str,
    row: &Row,
    out: &mut Batch,
) -> Result<(), Invalid> {
    let mut values = Values::new();
    read(columns, format, record, &mut values)?;
    let row = &Row { values: &values, ..*row };
    match &step.kind {
        ComputeKind::Filter(condition) if condition.holds(row)? => {
            out.text.push_str(record);
            out.end_record();
        }
        ComputeKind::Filter(_) => {}
        ComputeKind::Select(fields) => {
            for (index, (name, expr)) in fields.iter().enumerate() {
                out.text.push(if index == 0 { '{' } else { ',' });
                quote(name, &mut out.text);
                out.text.push(':');
                expr.value(row)?.write_json(&mut out.text);
                out.check_size()?;
            }
            out.text.push('}');
            out.end_record();
        }
        ComputeKind::Explode(step) => {
            explode(step, &opening(&step.alias, step.needed.as_ref(), format, record)?, row, out)?
        }
        ComputeKind::Lookup(_) => unreachable!("it has a step of its own"),
    }
    Ok(())
}

fn explode(step: &Explode, opening: &str, row: &Row, out: &mut Batch) -> Result<(), Invalid> {
    let array = step.values.value(row)?;
    if !array.is_null() {
        let each = array.each_element(|element| {
            if out.check_size().is_ok() {
                out.text.extend([opening, element, "}"]);
                out.end_record();
            }
        });
        each.map_err(|flaw| step.values.error(flaw))?;
    }
    out.check_size()
}

/// What each new record starts with: the fields that it keeps, then the new field's name.
pub(super) fn opening(
    alias: &str,
    needed: Option<&BTreeSet<String>>,
    format: &Format,
    record: &str,
) -> Result<String, Invalid> {
    let kept = |name: &str| name != alias && needed.is_none_or(|needed| needed.contains(name));
    let mut text = open_object(kept, format, record)?;
    quote(alias, &mut text);
    text.push(':');
    Ok(text)
}

/// The start of a JSON object with the fields that are `kept`, each with a comma after it.
pub fn open_object(kept: impl Fn(&str) -> bool, format: &Format, record: &str) -> Result<String, Invalid> {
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
        Format::Json | Format::Typed(_) => {
            let is_object = json::members(record, |name, value| {
                if kept(&name.decode()) {
                    text.extend(["\"", name.raw, "\":", value, ","]);
                }
            })?;
            is_object.then_some(()).ok_or(Invalid::NotAnObject)?;
        }
    }
    Ok(text)
}
