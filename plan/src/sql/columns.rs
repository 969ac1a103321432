//! The columns of a table, as they are read from its records.

use culvert_crds::Format;
use sqlparser::ast::{BinaryOperator, Expr, Ident};

use super::connector::{Encoding, Field};
use super::lower::{Lowering, Role, Val, interval_millis};
use super::relation::{Clock, Column};
use super::settings::Settings;
use super::syntax::{ColumnKind, Table};
use super::{Outcome, Type, ensure, place, refuse};
use crate::{KeyColumns, duration, expr};

pub(super) struct Watermark {
    pub name: Ident,
    pub val: Val,
    pub delay_millis: i64,
}

pub(super) fn columns(
    table: &Table,
    (key, value): (Option<&Encoding>, &Encoding),
    is_upsert: bool,
    settings: &Settings,
) -> Outcome<Vec<Column>> {
    let named = |index: usize, val| Column {
        table: Some(table.name.value.clone()),
        name: table.columns[index].name.value.clone(),
        val,
    };
    let mut stored = Vec::new();
    for (index, column) in table.columns.iter().enumerate() {
        let in_key = key.and_then(|key| Some((key, key.fields.iter().position(|it| it.column == index)?)));
        let mut val = match (&column.kind, in_key) {
            (ColumnKind::Computed(_), _) => continue,
            (ColumnKind::Metadata { of, key, .. }, _) => {
                metadata(key, of, settings).map_err(|it| it.or_at(column.name.span.start))?
            }
            (ColumnKind::Physical(of), Some((key, _))) => field(&column.name.value, of, key),
            (ColumnKind::Physical(of), None) if value.format == Format::Text => {
                field(&value.fields[0].name, of, value)
            }
            (ColumnKind::Physical(of), None) => field(&column.name.value, of, value),
        };
        if column.is_required {
            val.text = format!("sql_required({})", val.text);
        }
        val.role = in_key.filter(|_| is_upsert).map_or(Role::Plain, |(_, number)| Role::Key(number));
        stored
            .push((index, named(index, settings.spend(val).map_err(|it| it.or_at(column.name.span.start))?)));
    }
    let inputs = Vec::from_iter(stored.iter().map(|(_, column)| column.clone()));
    for (index, column) in table.columns.iter().enumerate() {
        if let ColumnKind::Computed(expr) = &column.kind {
            let val = Lowering::new(&inputs, settings)
                .value(expr)
                .map_err(|it| it.or_at(column.name.span.start))?;
            stored.push((index, named(index, val)));
        }
    }
    stored.sort_by_key(|(index, _)| *index);
    Ok(stored.into_iter().map(|(_, column)| column).collect())
}

fn field(name: &str, of: &Type, encoding: &Encoding) -> Val {
    let val = Val::stored(name, of.clone(), encoding.form);
    match (encoding.format, of) {
        (Format::Csv, Type::String) => Val { text: format!("coalesce({}, '')", val.text), ..val },
        _ => val,
    }
}

fn metadata(key: &str, of: &Type, settings: &Settings) -> Outcome<Val> {
    let own =
        match key {
            "timestamp" => Type::Instant(3),
            "topic" => Type::String,
            "partition" => Type::Int(32),
            "offset" => Type::Int(64),
            _ => return Err(format!(
                "the metadata '{key}' is not supported; it can be 'timestamp', 'topic', 'partition', 'offset'"
            )
            .into()),
        };
    if key == "timestamp" && *of == Type::Int(64) {
        return Ok(Val::new("unix_millis(sql_timestamp())".to_owned(), of.clone()));
    }
    Val::new(format!("sql_{key}()"), own).cast(of, &settings.zone)
}

pub(super) fn watermark(name: &Ident, expr: &Expr, columns: &mut [Column]) -> Outcome<Watermark> {
    let (at, is_own) =
        (name.span.start, |expr: &Expr| matches!(expr, Expr::Identifier(it) if it.value == name.value));
    let Some(Column { val, .. }) = columns.iter_mut().find(|it| it.name == name.value) else {
        return refuse(at, format!("the table has no column `{name}`"));
    };
    let example = "add a column such as `t AS TO_TIMESTAMP_LTZ(millis, 3)`";
    ensure(
        matches!(val.of, Type::Timestamp(..=3) | Type::Instant(..=3)),
        at,
        format!(
            "a WATERMARK needs a TIMESTAMP(3) or TIMESTAMP_LTZ(3), and `{name}` is {}; {example}",
            val.of
        ),
    )?;
    ensure(val.role != Role::Time(Clock::Processing), at, "PROCTIME() takes no WATERMARK")?;
    let delay_millis = match unbracketed(expr) {
        Expr::BinaryOp { left, op: BinaryOperator::Minus, right } if is_own(left) => {
            interval_millis(right).map_err(|it| it.or_at(at))?
        }
        expr if is_own(expr) => 0,
        _ => {
            return refuse(
                at,
                format!("this WATERMARK is not supported; write `{name} - INTERVAL '5' SECOND`"),
            );
        }
    };
    duration::length("", &format!("{delay_millis}ms"), "0s")
        .or_else(|_| refuse(at, "a WATERMARK must be from 0 seconds to 3650 days behind its column"))?;
    val.role = if val.role == Role::Plain { Role::Time(Clock::Event) } else { val.role };
    Ok(Watermark { name: name.clone(), val: val.clone(), delay_millis })
}

fn unbracketed(expr: &Expr) -> &Expr {
    if let Expr::Nested(inner) = expr { unbracketed(inner) } else { expr }
}

/// Of a table that is written, whose computed columns and watermark have no effect, in Flink either. Gives a remark on that.
pub(super) fn check_for_reading(
    table: &Table,
    value: &Encoding,
    settings: &Settings,
) -> Outcome<Vec<String>> {
    let mut columns =
        columns(table, (None, &Encoding { format: Format::Json, ..value.clone() }), false, settings)?;
    table.watermark.iter().try_for_each(|(name, expr)| watermark(name, expr, &mut columns).map(drop))?;
    let computed =
        table.columns.iter().filter(|it| matches!(it.kind, ColumnKind::Computed(_))).map(|it| &it.name);
    let first = computed.chain(table.watermark.iter().map(|(name, _)| name)).take(1);
    Ok(first
        .map(|name| {
            format!(
                "{}: computed columns and a WATERMARK act only when a table is read",
                place(name.span.start)
            )
        })
        .collect())
}

pub(super) fn key_columns(table: &Table, key: &Encoding, has_deletes: bool) -> Outcome<KeyColumns> {
    let fields = key
        .fields
        .iter()
        .map(|it| (table.columns[it.column].name.value.clone(), expr::Column::named(&it.name)));
    Ok(KeyColumns { format: key.masking_format()?, fields: fields.collect(), has_deletes })
}

/// See [`crate::Tables::other_names`].
pub(super) fn other_names(table: &Table, key: Option<&Encoding>, value: &Encoding) -> Vec<[String; 2]> {
    let column = |field: &Field| table.columns[field.column].name.value.clone();
    let in_key = key
        .iter()
        .filter(|key| key.format != Format::Text)
        .flat_map(|key| &key.fields)
        .map(|it| [it.name.clone(), column(it)]);
    in_key
        .chain(value.fields.iter().map(|it| [column(it), it.name.clone()]))
        .filter(|[other, own]| other != own)
        .collect()
}
